"""Rotary positions, and the sharing of keys and values among grouped queries."""

import functools

import numpy as np

from autograd.backend import Backward
from minitransformer.fast.parts import table_length, waves


def rotate(x: np.ndarray, positions: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, Backward]:
    """x is [T, h * d_k]. The backward turns the other way."""
    (T, width), half = x.shape, len(theta)
    cos, sin = _waves(theta.astype(float).tobytes(), table_length(positions), width // (2 * half), x.dtype)

    def turned(x: np.ndarray, combine: np.ufunc) -> np.ndarray:
        swapped = x.reshape(T, width // (2 * half), 2, half)[:, :, ::-1].copy().reshape(T, width)
        swapped *= sin.take(positions, axis=0)
        y = cos.take(positions, axis=0)
        y *= x
        return combine(y, swapped, out=y)

    return turned(x, np.add), lambda dy: (turned(dy, np.subtract),)


@functools.lru_cache(maxsize=16)
def _waves(theta: bytes, length: int, heads: int, dtype: np.dtype) -> np.ndarray:
    """[2, length, h * d_k]. Storing them for each head is quicker than broadcasting along short rows."""
    return np.tile(waves(theta, length).swapaxes(0, 1).astype(dtype), heads).copy()


def repeat_heads(x: np.ndarray, kv_heads: int, heads: int) -> tuple[np.ndarray, Backward]:
    """[T, kv_heads * width] -> [T, heads * width]. A head's gradient is the sum of its copies'."""
    T, copies, width = len(x), heads // kv_heads, x.shape[1] // kv_heads
    y = x.reshape(T, kv_heads, width).repeat(copies, axis=1).reshape(T, heads * width)
    return y, lambda dy: (dy.reshape(T, kv_heads, copies, width).sum(2).reshape(T, kv_heads * width),)
