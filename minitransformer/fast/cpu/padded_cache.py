"""A language model's cache with room to spare, so that a step writes one key for each text and moves none."""

from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import Array
from minitransformer.decoding.cache import BatchDecoder
from minitransformer.fast.cpu.step_attention import StepLayout, split_heads, step_attention
from minitransformer.layers.packing import Layout, Packed, ranges

ROOM = 64  # slots that are added at a time


class PaddedDecoder(BatchDecoder):
    """Does what `BatchDecoder` does, if each text is given its prompt and then one token at a time."""

    def __init__(self, model: Any, count: int) -> None:
        super().__init__(model, count)
        self.pools: list[list[np.ndarray]] = []  # each self-attention's k and v: [n, kv_heads, slots, width]

    def read(self, new: Packed) -> Array:
        self.place = 0
        return super().read(new)

    def keep_texts(self, texts: np.ndarray) -> None:
        self.lengths, self.pools = self.lengths[texts], [[x[texts] for x in kv] for kv in self.pools]

    def _layout(self, new: Packed) -> Layout:
        if not self.pools:
            return Layout(new.lengths, self.lengths, causal=True)
        sees = np.arange(self.lengths.max()) < self.lengths[:, None]
        bias = np.where(sees, np.float32(0), np.float32(-np.inf))[:, None, None].repeat(self.model.config.heads, 1)
        return StepLayout(new.lengths, self.lengths, True, bias)

    def _multi_head(self, q: Tensor, k: Tensor, v: Tensor, layout: Any, heads: int, *rest: Any) -> Tensor:
        n, slots, kv_heads = len(self.lengths), self.lengths.max(), k.shape[1] * heads // q.shape[1]
        if not isinstance(layout, StepLayout):
            self.pools.append([np.zeros((n, kv_heads, slots + ROOM, x.shape[1] // kv_heads), x.dtype) for x in (k, v)])
            for pool, x in zip(self.pools[-1], (k, v), strict=True):
                pool[np.arange(n).repeat(self.lengths), :, ranges(0 * self.lengths, self.lengths)] = x.data.reshape(
                    len(x), kv_heads, -1
                )
            return self.model.kernels.multi_head(q, k, v, layout, heads, *rest)
        pools, self.place = self.pools[self.place], self.place + 1
        for i, x in enumerate((k, v)):
            if pools[i].shape[2] < slots:
                pools[i] = np.pad(pools[i], ((0, 0), (0, 0), (0, ROOM + slots // 4), (0, 0)))
            pools[i][np.arange(n), :, self.lengths - 1] = split_heads(x.data, n, kv_heads)[:, :, 0]
        return Tensor(step_attention(q.data, pools[0][:, :, :slots], pools[1][:, :, :slots], layout, heads, None))
