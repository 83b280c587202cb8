"""The fused kernels for NumPy: few passes over memory, in place where possible, with gradients derived by hand."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from autograd import Tensor, is_grad_enabled, op
from autograd.backend import Array, ArrayOp
from autograd.functions import TensorOp
from autograd.protocols import unwrap
from minitransformer.fast.cpu import activations, attention, embedding, feed_forward, layer_norm, loss, rotary
from minitransformer.fast.cpu.adam import CpuAdam
from minitransformer.fast.cpu.bfloat16 import narrowing
from minitransformer.fast.deferred import parts_of
from minitransformer.fast.fused import Fused
from minitransformer.fast.parts import Terms
from minitransformer.layers.attention import Attention, Extras
from minitransformer.layers.dropout import NO_DROP, Drop
from minitransformer.layers.layer_norm import EPSILON
from minitransformer.layers.packing import Layout
from minitransformer.threads import Threads
from minitransformer.variations.lora import LoRA

FEW_ROWS = 32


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
_activate, _gate, _adapted = _fused(activations.activate), _fused(activations.gate), _fused(feed_forward.adapted)
_repeat_heads = _fused(rotary.repeat_heads)


@dataclass(frozen=True)
class CpuKernels(Fused):
    precision: Literal["bfloat16", "float32"] = "float32"  # of what goes into training's large products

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

    def linear(self, x: Tensor, W: Any, b: Tensor | None) -> Tensor:
        if type(W) is LoRA and "lora" in self.twins:
            y = _adapted(x, W.W, W.A, W.B, W.scale, narrowing(self.precision, x, W.W))
            return y if b is None else y + b
        if "linear" in self.twins and isinstance(W, Tensor):
            return _linear(x, W, b, not W.requires_grad, narrowing(self.precision, x, W))
        return super().linear(x, W, b)

    _rms_norm, _rotate = staticmethod(_fused(layer_norm.rms_norm)), staticmethod(_fused(rotary.rotate))

    def _activate(self, h: Tensor, gate: Tensor | None, terms: Terms) -> Tensor:
        return _activate(h, terms) if gate is None else _gate(h, gate, terms)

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
        if "multi_head" not in self.twins or attend or (drop.p and "dropout" not in self.twins):
            return super().multi_head(q, k, v, layout, heads, drop, attend, extras)
        if (kv_heads := k.shape[1] * heads // q.shape[1]) < heads:
            k, v = _repeat_heads(k, kv_heads, heads), _repeat_heads(v, kv_heads, heads)
        biases = (
            [extras(group)["bias"] for group in layout.groups] if extras else []
        )  # all that there is without a part
        return _multi_head(q, k, v, layout, heads, *drop, *biases)

    def feed_forward(
        self, x: Tensor, W_1: Tensor, b_1: Tensor, W_2: Tensor, b_2: Tensor, drop: Drop = NO_DROP
    ) -> Tensor:
        if not (isinstance(W_1, Tensor) and isinstance(W_2, Tensor)):
            if self.twins >= {"feed_forward", "lora"}:
                return self.linear(self.dropout(self.linear(x, W_1, b_1).relu(), *drop), W_2, b_2)
        elif "feed_forward" in self.twins and (not drop.p or "dropout" in self.twins):
            return _feed_forward(x, W_1, b_1, W_2, b_2, *drop, narrowing(self.precision, x, W_1))
        return super().feed_forward(x, W_1, b_1, W_2, b_2, drop)

    def add(self, x: Tensor, y: Tensor, drop: Drop = NO_DROP) -> Tensor:
        return _add(x, y, *drop) if "add" in self.twins else super().add(x, y, drop)

    def norm(self, x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = 0.0) -> Tensor:
        return (
            _norm(x, gain, bias, epsilon or EPSILON) if "norm" in self.twins else super().norm(x, gain, bias, epsilon)
        )

    def _logits(self, x: Tensor, table: Tensor, bias: Tensor | None = None) -> Tensor:
        """With only a few rows, BLAS is quicker if the table comes first."""
        if "logits" in self.twins and bias is None and x.ndim == 2 and len(x) <= FEW_ROWS and not is_grad_enabled():
            return Tensor(np.ascontiguousarray((unwrap(table) @ unwrap(x).T).T))
        return super()._logits(x, table, bias)

    def loss(self, logits: Tensor, targets: np.ndarray, smoothing: float) -> Tensor:
        if "loss" in self.twins and (parts := parts_of(logits, "logits")) and parts[2] is None:
            return _loss(
                *parts[:2], targets, smoothing, not parts[1].requires_grad, narrowing(self.precision, *parts[:2])
            )
        return super().loss(logits, targets, smoothing)

    def _adam(self, threads: Threads) -> Any:
        return functools.partial(CpuAdam, threads=threads.count)


FAST_CPU = CpuKernels()
