"""The later parts: GELU and Swish, alone or as a gate; rotary positions; and grouped queries."""

import functools

import cupy
import numpy as np

from autograd.backend import Array, Backward
from minitransformer.fast.cuda.arrays import constants, dense, empty, upload
from minitransformer.fast.cuda.launch import PACK, THREADS, blocks_for, kernel
from minitransformer.fast.parts import FLAT_BEYOND, Terms, table_length, waves


def activate(h: Array, g: Array | None, *, terms: Terms) -> tuple[Array, Backward]:
    """y = f(h) g, or f(h)."""
    factors = constants(*terms, *[0] * (7 - len(terms)), FLAT_BEYOND if terms[1:] else 100)
    h, g, y = dense(h), None if g is None else dense(g), empty(len(h), h.shape[1], h.dtype)
    first = blocks_for(h.size, THREADS * PACK), THREADS, h, g, factors
    kernel("parts.cu", "activate_forward", h.dtype)(*first, y, *h.shape)

    def backward(dy: Array) -> list[Array | None]:
        gradients = [None if x is None else empty(len(h), h.shape[1], h.dtype) for x in (h, g)]
        kernel("parts.cu", "activate_backward", h.dtype)(*first, dense(dy), *gradients, *h.shape)
        return gradients

    return y, backward


def rotate(x: Array, *, positions: np.ndarray, theta: np.ndarray) -> tuple[Array, Backward]:
    (places,), table = upload(positions), _waves(theta.astype(float).tobytes(), table_length(positions))

    def turned(x: Array, direction: int) -> Array:
        y, launch = empty(len(x), x.shape[1], x.dtype), kernel("parts.cu", "rotate", x.dtype)
        launch(blocks_for(x.size, THREADS), THREADS, dense(x), places, table, y, *x.shape, 2 * len(theta), direction)
        return y

    return turned(x, 1), lambda dy: (turned(dy, -1),)


@functools.lru_cache(maxsize=16)
def _waves(theta: bytes, length: int) -> Array:
    return cupy.asarray(waves(theta, length).astype(np.float32))


def repeat_heads(x: Array, kv_heads: int, heads: int) -> tuple[Array, Backward]:
    (rows, columns), copies, dtype = x.shape, heads // kv_heads, x.dtype
    grid, sizes = (blocks_for(x.size, THREADS * PACK), THREADS), (rows, columns, columns // kv_heads, copies)
    kernel("parts.cu", "repeat_forward", dtype)(*grid, dense(x), y := empty(rows, columns * copies, dtype), *sizes)

    def backward(dy: Array) -> tuple[Array]:
        kernel("parts.cu", "repeat_backward", dtype)(*grid, dense(dy), dx := empty(rows, columns, dtype), *sizes)
        return (dx,)

    return y, backward
