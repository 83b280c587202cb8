"""Arrays as the kernels need them, and the places where their gradients go."""

import functools
import math
from collections.abc import Iterable

import cupy
import ml_dtypes
import numpy as np

from autograd import grad_buffer, needs_grad
from autograd.backend import Array
from minitransformer.fast.cuda.gemm import gemm
from minitransformer.fast.cuda.tape import Unrecordable, recording

FLOAT32, BFLOAT16 = np.dtype(np.float32), np.dtype(ml_dtypes.bfloat16)
ALIGNMENT = 16  # bytes that a thread loads at once


def empty(rows: int, columns: int, dtype: np.dtype) -> Array:
    """Room for activations. No two batches have the same number of tokens, so large arrays are rounded up.

    CuPy's pool can then hand out the last step's blocks again, where asking the driver would wait for the device.
    """
    if tape := recording.get():
        return tape.empty((rows, columns), dtype)
    if rows <= 1024:
        return cupy.empty((rows, columns), dtype)
    return cupy.empty((rows + -rows % 1024, columns), dtype)[:rows]


@functools.cache
def constants(*numbers: float) -> Array:
    return cupy.asarray(np.array(numbers, FLOAT32))


def is_dense(x: Array) -> bool:
    return x.flags.c_contiguous and x.data.ptr % ALIGNMENT == 0


def dense(x: Array) -> Array:
    if is_dense(x):
        return x
    if recording.get():
        raise Unrecordable
    return x.copy()


def upload(*arrays: np.ndarray) -> list[Array]:
    """Integers, in one copy. It goes through pinned memory and in the stream's order, so the host does not wait."""
    if tape := recording.get():
        return [*map(tape.place_of, arrays)]
    places, size = sections(x.size for x in arrays)
    joined = np.zeros(size, np.int32)
    for place, x in zip(places, arrays, strict=True):
        joined[place] = x.ravel()
    on_device = cupy.asarray(joined)
    return [on_device[place].reshape(x.shape) for place, x in zip(places, arrays, strict=True)]


def sections(sizes: Iterable[int]) -> tuple[list[slice], int]:
    """Aligned places for arrays of these sizes in one array of int32, and its size."""
    places, start = [], 0
    for size in map(int, sizes):
        places.append(slice(start, start + size))
        start += size + -size % (ALIGNMENT // 4)
    return places, start


class Gradients:
    """What one backward returns. Where the engine has a buffer for an input, the gradient goes straight into that."""

    def __init__(self, inputs: int) -> None:
        self.returned: list[Array | None] = [None] * inputs

    def sum_for(self, position: int, shape: tuple[int, ...]) -> Array:
        """A float32 array for a kernel to add a parameter's gradient into. A frozen one's is never read."""
        if not needs_grad(position):
            return empty(1, math.prod(shape), FLOAT32).reshape(shape)
        buffer = self.buffer(position, FLOAT32)
        if buffer is None:
            if recording.get():
                raise Unrecordable
            buffer = self.returned[position] = cupy.zeros(shape, FLOAT32)
        return buffer

    def add_product(self, position: int, a: Array, b: Array, dtype: np.dtype) -> None:
        if not needs_grad(position):
            return
        total = self.buffer(position, dtype) if self.returned[position] is None else self.returned[position]
        if total is not None:
            gemm(a, b, total, add=True)
        else:
            self.returned[position] = product(a, b, dtype)

    def buffer(self, position: int, dtype: np.dtype) -> Array | None:
        buffer = grad_buffer(position)
        return buffer if buffer is not None and buffer.dtype == dtype and is_dense(buffer) else None


def product(a: Array, b: Array, dtype: np.dtype) -> Array:
    return gemm(a, b, empty(a.shape[0], b.shape[1], dtype))
