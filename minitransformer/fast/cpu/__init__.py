"""The fused kernels for NumPy: few passes over memory, in place where possible, with gradients derived by hand."""

import functools
from typing import Any

import numpy as np

from autograd import Tensor, is_grad_enabled, op
from autograd.backend import Array, ArrayOp
from autograd.functions import TensorOp
from autograd.protocols import unwrap
from minitransformer.fast.cpu import attention, embedding, feed_forward, layer_norm, loss
from minitransformer.fast.cpu.adam import CpuAdam
from minitransformer.fast.deferred import parts_of
from minitransformer.fast.fused import Fused
from minitransformer.layers.attention import Attention, Extras, grouped
from minitransformer.layers.dropout import NO_DROP, Drop
from minitransformer.layers.layer_norm import EPSILON
from minitransformer.layers.packing import Layout
from minitransformer.threads import Threads


def _fused(function: ArrayOp) -> TensorOp:
    """With no graph to record, go round the engine: a step of decoding is some fifty small ops."""
    recorded = op(function, fused=True)

    def run(*arguments: Any) -> Tensor:
        if is_grad_enabled():
            return recorded(*arguments)
        return Tensor(function(*map(unwrap, arguments))[0])

    return run


_embed = _fused(embedding.embed)
_linear = _fused(feed_forward.linear)
_multi_head = _fused(attention.multi_head)
_feed_forward = _fused(feed_forward.feed_forward)
_add, _norm = _fused(layer_norm.add), _fused(layer_norm.norm)
_loss = _fused(loss.projected_loss)


class CpuKernels(Fused):
    def embed(
        self,
        table: Tensor,
        ids: np.ndarray,
        positions: np.ndarray,
        vectors: Tensor | Array,
        drop: Drop = NO_DROP,
        is_scaled: bool = True,
    ) -> Tensor:
        if "embed" in self.twins:
            return _embed(table, vectors, ids, positions, *drop, is_scaled)
        return super().embed(table, ids, positions, vectors, drop, is_scaled)

    def linear(self, x: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
        return _linear(x, W, b) if "linear" in self.twins else super().linear(x, W, b)

    def multi_head(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        layout: Layout,
        heads: int,
        drop: Drop = NO_DROP,
        attend: Attention | None = None,
        extras: Extras | None = None,
    ) -> Tensor:
        if k.shape[1] < q.shape[1]:
            k, v = grouped(k, v, q.shape[1] // heads, heads)
        if "multi_head" in self.twins and not (attend or extras) and (not drop.p or "dropout" in self.twins):
            return _multi_head(q, k, v, layout, heads, *drop)
        return super().multi_head(q, k, v, layout, heads, drop, attend, extras)

    def feed_forward(
        self, x: Tensor, W_1: Tensor, b_1: Tensor, W_2: Tensor, b_2: Tensor, drop: Drop = NO_DROP
    ) -> Tensor:
        if "feed_forward" in self.twins and (not drop.p or "dropout" in self.twins):
            return _feed_forward(x, W_1, b_1, W_2, b_2, *drop)
        return super().feed_forward(x, W_1, b_1, W_2, b_2, drop)

    def add(self, x: Tensor, y: Tensor, drop: Drop = NO_DROP) -> Tensor:
        return _add(x, y, *drop) if "add" in self.twins else super().add(x, y, drop)

    def norm(self, x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = 0.0) -> Tensor:
        return (
            _norm(x, gain, bias, epsilon or EPSILON) if "norm" in self.twins else super().norm(x, gain, bias, epsilon)
        )

    def loss(self, logits: Tensor, targets: np.ndarray, smoothing: float) -> Tensor:
        if "loss" in self.twins and (parts := parts_of(logits, "logits")) and parts[2] is None:
            return _loss(*parts[:2], targets, smoothing)
        return super().loss(logits, targets, smoothing)

    def _adam(self, threads: Threads) -> Any:
        return functools.partial(CpuAdam, threads=threads.count)


FAST_CPU = CpuKernels()
