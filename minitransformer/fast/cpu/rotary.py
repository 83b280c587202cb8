"""Rotary positions, and the sharing of keys and values among grouped queries."""

import functools

import numpy as np

from autograd.backend import Backward


def rotate(x: np.ndarray, positions: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, Backward]:
    """y = x cos + swapped(x) sin, where the first half of `sin` is negated. The backward turns the other way."""
    (T, h, d_k), length = x.shape, 1 << max(int(positions.max(initial=0)), 63).bit_length()
    cos, sin = _waves(theta.astype(float).tobytes(), length, x.dtype)

    def turned(x: np.ndarray, combine: np.ufunc) -> np.ndarray:
        swapped = x.reshape(T, h, 2, d_k // 2)[:, :, ::-1].copy().reshape(x.shape)
        swapped *= sin.take(positions, axis=0)
        return combine(x * cos.take(positions, axis=0), swapped, out=swapped)

    return turned(x, np.add), lambda dy: (turned(dy, np.subtract),)


@functools.lru_cache(maxsize=16)
def _waves(theta: bytes, length: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Each is [length, 1, d_k]."""
    angles = np.arange(length)[:, None, None] * np.frombuffer(theta)
    cos, sin = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
    return np.dstack([cos, cos]), np.dstack([-sin, sin])


def repeat_heads(x: np.ndarray, kv_heads: int, heads: int) -> tuple[np.ndarray, Backward]:
    """[T, kv_heads * width] -> [T, heads * width]. A head's gradient is the sum of its copies'."""
    T, copies, width = len(x), heads // kv_heads, x.shape[1] // kv_heads
    y = x.reshape(T, kv_heads, width).repeat(copies, axis=1).reshape(T, heads * width)
    return y, lambda dy: (dy.reshape(T, kv_heads, copies, width).sum(2).reshape(T, kv_heads * width),)
