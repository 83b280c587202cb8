"""Attention (section 3.2)."""

import math
from collections.abc import Callable
from typing import Any

from autograd import Tensor, array_module, concatenate, softmax, where
from autograd.backend import Array, to_device
from minitransformer.layers.packing import Group, Layout

Attention = Callable[..., Tensor]  # of (q, k, v, mask), and of any extras
Extras = Callable[[Group], dict[str, Any]]  # further keywords for attention; the paper's model has none


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Array | None = None,
    drop: Callable[[Tensor], Tensor] | None = None,
    bias: Tensor | Array | None = None,
) -> Tensor:
    """Attention(Q, K, V) = softmax(Q K^T / sqrt(d_k)) V  (equation 1).

    q is [..., Lq, d_k], k is [..., Lk, d_k] and v is [..., Lk, d_v]; the result is [..., Lq, d_v]. The mask broadcasts
    to [..., Lq, Lk], and is True where a query may see a key. A query that may see none gets zeros.
    The paper's translation models have neither `drop`, dropout for the weights, nor a `bias` for the scores.
    """
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])  # [..., Lq, Lk]
    if bias is not None:
        scores = scores + bias
    if mask is None:
        weights = softmax(scores)
    else:
        # exp(-inf) is exactly 0 in every precision, while -1e9 does not even fit in float16. A row of nothing but -inf
        # would give 0 / 0, so such a row is left as it is, and its weights are zeroed afterwards.
        sees_a_key = mask.any(-1, keepdims=True)
        weights = softmax(where(mask | ~sees_a_key, scores, -math.inf)) * sees_a_key
    return (drop(weights) if drop else weights) @ v


def multi_head(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    layout: Layout,
    heads: int,
    attend: Attention = attention,
    extras: Extras | None = None,
) -> Tensor:
    """Concat(head_1, ..., head_h), where head i attends with the i-th slice of the columns (section 3.2.2).

    q, k and v are packed and already projected. Sentences are unpacked a group at a time, and the result packed again.
    """
    rows = []
    for group in layout.groups:
        (B, Lq), (_, Lk) = group.query_rows.shape, group.key_rows.shape
        Q = q[group.query_rows].reshape(B, Lq, heads, -1).swapaxes(1, 2)  # [B, h, Lq, d_k]
        K = k[group.key_rows].reshape(B, Lk, heads, -1).swapaxes(1, 2)  # [B, h, Lk, d_k]
        V = v[group.key_rows].reshape(B, Lk, heads, -1).swapaxes(1, 2)  # [B, h, Lk, d_v]
        out = attend(Q, K, V, to_device(group.mask, q.device), **(extras(group) if extras else {}))  # [B, h, Lq, d_v]
        rows.append(out.swapaxes(1, 2).reshape(B * Lq, -1))  # [B * Lq, h * d_v]
    nothing = array_module(v.data).zeros((1, v.shape[1]), v.dtype)  # row -1, for the queries of a sentence without keys
    return concatenate([*rows, nothing])[layout.repack]  # [T, h * d_v]


def grouped(k: Tensor, v: Tensor, d_k: int, heads: int) -> tuple[Tensor, Tensor]:
    """Grouped queries (Ainslie et al., 2023): there are fewer heads of keys and values, and neighbours share one.

    The cache then holds less. With 2 for 4 heads, they are laid out here as 0, 0, 1, 1.  [T, 2 * d_k] -> [T, 4 * d_k].
    """
    kv_heads = k.shape[1] // d_k
    shared = [head * kv_heads // heads for head in range(heads)]

    def repeated(x: Tensor) -> Tensor:
        width = x.shape[1] // kv_heads
        return x.reshape(len(x), kv_heads, width)[:, shared].reshape(len(x), heads * width)

    return repeated(k), repeated(v)
