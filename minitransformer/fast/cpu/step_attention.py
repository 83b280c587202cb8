"""Attention for one step of decoding, straight from a cache that has a row for each sentence."""

import math

import numpy as np
from numpy.typing import ArrayLike

from autograd.protocols import unwrap
from minitransformer.fast.cpu.short_attention import softmax
from minitransformer.layers.attention import Extras
from minitransformer.layers.packing import Layout


class StepLayout(Layout):
    """Its keys and values are [n, h, slots, width of a head]. `bias` is [n, h, beam, slots], and -inf hides a slot."""

    def __init__(self, query_lengths: ArrayLike, key_lengths: ArrayLike, causal: bool, bias: np.ndarray) -> None:
        super().__init__(query_lengths, key_lengths, causal, cross=not causal)
        self.bias = bias
        self.slot_positions = np.zeros((0, 0), int)  # [n, slots]: where in its hypothesis each slot's token stands

    def with_bias_of(self, extras: Extras) -> np.ndarray:
        """Relative positions add to the scores. Every query is at one position, so they are asked for one sentence."""
        length, heads = int(self.key_lengths[0]), self.bias.shape[1]
        (group,) = Layout([1], [length], causal=True).groups
        by_position = np.broadcast_to(unwrap(extras(group)["bias"]), (1, heads, 1, length))[0, :, 0]  # [h, length]
        return self.bias + by_position[:, self.slot_positions].swapaxes(0, 1)[:, :, None]


def step_attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, layout: StepLayout, heads: int, extras: Extras | None
) -> np.ndarray:
    """[n * beam, d] -> [n * beam, d]. It has no backward."""
    n, out = len(k), np.empty((len(q), heads * v.shape[-1]), v.dtype)
    Q, Out = split_heads(q, n, heads), split_heads(out, n, heads)
    bias, scale = layout.with_bias_of(extras) if extras else layout.bias, 1 / math.sqrt(k.shape[-1])
    if k.shape[1] < heads:  # grouped queries: a group's heads are simply more queries for its keys
        Q, bias = (x.reshape(n, k.shape[1], -1, x.shape[-1]) for x in (Q, bias))
        Out[...] = (softmax(Q @ k.mT, scale, bias, shift=bool(extras)) @ v).reshape(Out.shape)
    else:
        np.matmul(softmax(Q @ k.mT, scale, bias, shift=bool(extras)), v, out=Out)
    return out


def split_heads(x: np.ndarray, n: int, heads: int) -> np.ndarray:
    """[n * L, h * d_k] -> [n, h, L, d_k]."""
    return x.reshape(n, -1, heads, x.shape[-1] // heads).transpose(0, 2, 1, 3)
