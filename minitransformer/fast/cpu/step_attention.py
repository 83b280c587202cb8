"""Attention for one step of decoding, straight from a cache that has a row for each sentence."""

import math

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.protocols import unwrap
from minitransformer.fast.cpu.short_attention import softmax
from minitransformer.layers.attention import Extras
from minitransformer.layers.packing import Layout


class StepLayout(Layout):
    """Its keys and values are [n, h, slots, width of a head]. `bias` is [n, h, beam, slots], and -inf hides a slot."""

    def __init__(self, query_lengths: ArrayLike, key_lengths: ArrayLike, causal: bool, bias: np.ndarray) -> None:
        super().__init__(query_lengths, key_lengths, causal)
        self.bias = bias
        self.slot_positions = np.zeros((0, 0), int)  # [n, slots]: where in its hypothesis each slot's token stands

    def with_bias_of(self, extras: Extras) -> np.ndarray:
        """Relative positions add to the scores. Every query is at one position, so they are asked for one sentence."""
        length, heads = int(self.key_lengths[0]), self.bias.shape[1]
        (group,) = Layout([1], [length], causal=True).groups
        by_position = np.broadcast_to(unwrap(extras(group)["bias"]), (1, heads, 1, length))[0, :, 0]  # [h, length]
        return self.bias + by_position[:, self.slot_positions].swapaxes(0, 1)[:, :, None]


def step_attention(q: Tensor, k: Tensor, v: Tensor, layout: StepLayout, heads: int, extras: Extras | None) -> Tensor:
    """[n * beam, d] -> [n * beam, d]. It has no backward."""
    n, out = len(k.data), np.empty((len(q.data), heads * v.shape[-1]), v.dtype)
    S, scale = split_heads(q.data, n, heads) @ k.data.mT, 1 / math.sqrt(k.shape[-1])
    P = softmax(S, scale, layout.with_bias_of(extras), shift=True) if extras else softmax(S, scale, layout.bias)
    np.matmul(P, v.data, out=split_heads(out, n, heads))
    return Tensor(out)


def split_heads(x: np.ndarray, n: int, heads: int) -> np.ndarray:
    """[n * L, h * d_k] -> [n, h, L, d_k]."""
    return x.reshape(n, -1, heads, x.shape[-1] // heads).transpose(0, 2, 1, 3)
