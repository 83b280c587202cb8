"""Multi-head attention over packed sentences, alone and together with the projections that make q, k and v."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autograd import is_grad_enabled
from autograd.backend import Array, Backward
from minitransformer.fast.cuda.arrays import BFLOAT16, FLOAT32, Gradients, dense, empty, product, upload
from minitransformer.fast.cuda.launch import THREADS, WARP, kernel
from minitransformer.fast.cuda.linear import add_bias, add_bias_gradient, add_columns, columns_of, rounded
from minitransformer.layers.packing import Layout, starts_of

TILE = 16  # as in attention.cuh
WIDEST_HEAD = 128  # wider ones do not fit in the registers
TENSOR_CORE_HEADS = (16, 32, 48, 64)  # likewise


def multi_head(q: Array, k: Array, v: Array, *, layout: Layout, heads: int) -> tuple[Array, Backward]:
    q, k, v = dense(q), dense(k), dense(v)
    out, write_gradients = _attend(q, k, v, layout, heads)

    def backward(dout: Array) -> list[Array]:
        gradients = [empty(len(x), x.shape[1], x.dtype) for x in (q, k, v)]
        write_gradients(dout, *gradients)
        return gradients

    return out, backward


def projected_multi_head(
    x: Array, memory: Array | None, *W_and_b: Array, layout: Layout, heads: int
) -> tuple[Array, Backward]:
    """The inputs go on with W_Q, b_Q, W_K, b_K, W_V, b_V. In self-attention, memory is None.

    Matrices that multiply the same input are laid side by side, so that each of the three products is made once.
    """
    dtype, Ws, (b_Q, b_K, b_V) = x.dtype, W_and_b[::2], W_and_b[1::2]
    inputs = [(dense(x), Ws)] if memory is None else [(dense(x), Ws[:1]), (dense(memory), Ws[1:])]

    joined_Ws, qkv = [rounded(dtype, *parts) for _, parts in inputs], []
    for (source, parts), W in zip(inputs, joined_Ws, strict=True):
        qkv += columns_of(product(source, W, dtype), parts)
    q, k, v = qkv
    for y, b in ((q, b_Q), (v, b_V)):  # b_K would add one amount to all of a query's scores, which softmax ignores
        if b is not None:
            add_bias(y, b)
    out, write_gradients = _attend(q, k, v, layout, heads)

    def backward(dout: Array) -> list[Array | None]:
        gradients = Gradients(8)
        joined = [empty(len(source), W.shape[1], dtype) for (source, _), W in zip(inputs, joined_Ws, strict=True)]
        dq, dk, dv = (part for d, (_, parts) in zip(joined, inputs, strict=True) for part in columns_of(d, parts))
        write_gradients(dout, dq, dk, dv)
        for position, (d, W) in enumerate(zip(joined, joined_Ws, strict=True)):
            gradients.add_product(position, d, W.T, dtype)
        if len(inputs) == 2:
            gradients.add_product(2, inputs[0][0].T, dq, FLOAT32)
        source, parts = inputs[-1]
        totals = [
            gradients.sum_for(position, W.shape) for position, W in zip((2, 4, 6)[-len(parts) :], parts, strict=True)
        ]
        add_columns(product(source.T, joined[-1], FLOAT32), totals)
        for position, d, b in ((3, dq, b_Q), (7, dv, b_V)):
            if b is not None:
                add_bias_gradient(d, gradients.sum_for(position, b.shape))
        if b_K is not None:
            gradients.sum_for(5, b_K.shape)  # nothing to add
        return gradients.returned

    return out, backward


def _attend(q: Array, k: Array, v: Array, layout: Layout, heads: int) -> tuple[Array, Callable[..., None]]:
    """Return the output, and a function of (dout, dq, dk, dv) that fills in the last three."""
    dtype, d_k, d_v = q.dtype, q.shape[1] // heads, v.shape[1] // heads
    on_tensor_cores = dtype == BFLOAT16 and d_k in TENSOR_CORE_HEADS and d_v in TENSOR_CORE_HEADS
    file, threads = ("attention_tensor_cores.cu", WARP) if on_tensor_cores else ("attention.cu", THREADS)

    def launch(name: str, of_keys: bool, *arrays: Any) -> None:
        tiles = _tiles(layout, of_keys)
        kernel(file, name, dtype, d_k, d_v)(
            len(tiles) * heads, threads, q, k, v, *arrays, tiles, heads, layout.causal, 1 / math.sqrt(d_k)
        )

    out = empty(len(q), v.shape[1], dtype)
    log_sum = empty(len(q), heads, FLOAT32) if is_grad_enabled() else None
    launch("attention_forward", False, out, log_sum)

    def write_gradients(dout: Array, dq: Array, dk: Array, dv: Array) -> None:
        dout, delta = dense(dout), empty(len(q), heads, FLOAT32)
        launch("attention_backward_queries", False, out, dout, log_sum, delta, dq)
        launch("attention_backward_keys", True, dout, log_sum, delta, dk, dv)

    return out, write_gradients


_uploaded: WeakKeyDictionary[Layout, dict[bool, Array]] = WeakKeyDictionary()


def _tiles(layout: Layout, of_keys: bool) -> Array:
    """Every layer that shares the layout shares them."""
    known = _uploaded.setdefault(layout, {})
    if of_keys not in known:
        (known[of_keys],) = upload(tiles_of(layout, of_keys))
    return known[of_keys]


def tiles_of(layout: Layout, of_keys: bool) -> np.ndarray:
    """The rows that `Task` in attention.cuh reads."""
    queries, keys = layout.query_lengths, layout.key_lengths
    counts = ((keys if of_keys else queries) + (TILE - 1)) // TILE
    sentences = np.array([starts_of(queries), queries, starts_of(keys), keys, starts_of(counts)], np.int32)
    tiles = sentences.T.repeat(counts, axis=0)
    tiles[:, 4] = TILE * (np.arange(len(tiles)) - tiles[:, 4])
    return tiles[::-1]  # a shard's longest sentences are its last; they should start first, so as not to end last
