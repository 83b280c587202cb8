"""Linear layers. The weights stay in float32, and are rounded afresh for each batch, so no copy can go stale."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import cupy
import numpy as np

from autograd.backend import Array, Backward
from minitransformer.fast.cuda.arrays import FLOAT32, Gradients, constants, dense, empty, product
from minitransformer.fast.cuda.gemm import gemm
from minitransformer.fast.cuda.launch import PACK, SLAB, THREADS, WARPS, blocks_for, kernel, multiprocessors
from minitransformer.fast.cuda.tape import recording


def linear(x: Array, W: Array, b: Array | None, relu: bool = False) -> tuple[Array, Backward]:
    """y = x W + b, or max(0, x W + b);  dx = dy W^T, dW = x^T dy, db = the sum of dy's rows."""
    x, W = dense(x), rounded(x.dtype, W)
    y = product(x, W, x.dtype)
    if b is not None:
        add_bias(y, b, relu)
    saved = y if relu else None

    def backward(dy: Array) -> list[Array | None]:
        gradients = Gradients(3)
        dy = dense(dy) if b is None else add_bias_gradient(dense(dy), gradients.sum_for(2, b.shape), saved)
        gradients.add_product(0, dy, W.T, x.dtype)
        gradients.add_product(1, x.T, dy, FLOAT32)
        return gradients.returned

    return y, backward


def adapted(
    x: Array, W: Array, b: Array | None, A: Array, B: Array, *, scale: float, relu: bool = False
) -> tuple[Array, Backward]:
    """LoRA: y = x W + b + h B, where h = scale x A; or max(0, y)."""
    x, dtype, factor = dense(x), x.dtype, constants(scale)
    W, A, B = (rounded(dtype, matrix) for matrix in (W, A, B))
    h = product(x, A, dtype)
    y = gemm(convert(h, h, factor), B, product(x, W, dtype), add=True)
    if b is not None:
        add_bias(y, b, relu)
    saved = y if relu else None

    def backward(dy: Array) -> list[Array | None]:
        gradients = Gradients(5)
        dy = dense(dy) if b is None else add_bias_gradient(dense(dy), gradients.sum_for(2, b.shape), saved)
        dh = product(dy, B.T, dtype)
        convert(dh, dh, factor)
        gradients.add_product(0, dy, W.T, dtype)
        gradients.add_product(0, dh, A.T, dtype)
        for position, left, right in ((1, x, dy), (3, x, dh), (4, h, dy)):
            gradients.add_product(position, left.T, right, FLOAT32)
        return gradients.returned

    return y, backward


def rounded(dtype: np.dtype, *Ws: Array, rows: int = 0) -> Array:
    """The matrices side by side, as `dtype`, with rows of zeros below them if `rows` asks for more."""
    height, columns = len(Ws[0]), sum(W.shape[1] for W in Ws)
    if len(Ws) == 1 and Ws[0].dtype == dtype and rows <= height:
        return dense(Ws[0])
    if tape := recording.get():  # it will do them all at once, before anything else
        out = cupy.zeros((max(rows, height), columns), dtype)
        tape.roundings += zip(map(dense, Ws), columns_of(out[:height], Ws), strict=True)
        return out
    out = empty(max(rows, height), columns, dtype)
    if rows > height:
        out[height:].fill(0)
    for W, place in zip(Ws, columns_of(out[:height], Ws), strict=True):
        convert(W, place)
    return out


def round_all(roundings: Sequence[tuple[Array, Array]]) -> None:
    """`convert` each (W, place), in one launch."""
    jobs, blocks = [], 0
    for W, place in roundings:
        jobs.append((blocks, W.data.ptr, place.data.ptr, place.strides[0] // place.itemsize, *W.shape))
        blocks += blocks_for(W.size, THREADS * PACK)
    launch = kernel("linear.cu", "convert_all", roundings[0][1].dtype)
    launch(blocks, THREADS, cupy.asarray(np.array(jobs, np.int64)), len(jobs))


def columns_of(joined: Array, Ws: Sequence[Array]) -> list[Array]:
    """Cut it into a view for each matrix, as wide as that is."""
    return [joined[:, start:end] for start, end in pairwise([0, *accumulate(W.shape[1] for W in Ws)])]


def add_columns(joined: Array, totals: Sequence[Array]) -> None:
    """Two or three gradients lie side by side. Add each to its total."""
    a, b, c, *_ = (*totals, None)
    kernel("linear.cu", "add_columns")(
        *(blocks_for(joined.size, THREADS * PACK), THREADS, joined, a, b, c),
        *(len(joined), totals[0].shape[1], totals[1].shape[1], 0 if c is None else c.shape[1]),
    )


def convert(x: Array, out: Array, scale: Array | None = None) -> Array:
    """out = x, or x * scale. The scale stays on the device, so nobody waits for it. `out` may be a slice of columns."""
    launch = kernel("linear.cu", "convert", x.dtype, out.dtype)
    launch(blocks_for(x.size, THREADS * PACK), THREADS, dense(x), out, scale, *x.shape)
    return out


def add_bias(y: Array, b: Array, relu: bool = False) -> None:
    launch = kernel("linear.cu", "bias_forward", y.dtype, relu)
    launch(blocks_for(y.size, THREADS * PACK), THREADS, y, dense(b), *y.shape)


def add_bias_gradient(dy: Array, db: Array, relu_output: Array | None = None) -> Array:
    """Add to db, and return the gradient from before the bias and the ReLU, if there was one."""
    rows, columns = dy.shape
    gated = None if relu_output is None else empty(rows, columns, dy.dtype)
    slabs = blocks_for(columns, SLAB)
    blocks = slabs * min(blocks_for(rows, 8 * WARPS), blocks_for(8 * multiprocessors(), slabs))
    launch = kernel("linear.cu", "bias_backward", dy.dtype, gated is not None)
    launch(blocks, THREADS, dy, relu_output, gated, db, rows, columns)
    return dy if gated is None else gated
