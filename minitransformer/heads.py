"""The middle of multi-head attention, between its projections. Most later ideas about attention enter here."""

import functools
import math
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.call import current_call
from minitransformer.config import ModelConfig
from minitransformer.layers.packing import Group, Layout
from minitransformer.module import Module
from minitransformer.parts import make_part, part_named
from minitransformer.positions import Place, Positions

NO_POSITIONS = Positions()


class Heads(Module):
    """Concat(head_1, ..., head_h), from the projected q, k and v: [T, h * d_v]."""

    def __init__(self, config: ModelConfig, rng: np.random.Generator) -> None:
        self.heads, self.p, self.is_scaled = config.heads, config.attention_dropout, config.scale_scores
        self.part = None if is_a_sublayer(config) else make_part("attention", config, rng)  # in the formula's place
        self.needs_positions = config.positions != ModelConfig.positions

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout) -> Tensor:
        call = current_call()
        if self.needs_positions and not call.model:
            raise ValueError("this attention needs its model's positions; call it inside `with model.calling():`")
        positions = call.model.positions if call.model and not layout.cross else NO_POSITIONS
        if self.part or self.p or not self.is_scaled or positions.rotate or positions.bias:
            return self._with_later_ideas(q, k, v, layout, positions)
        return call.kernels.multi_head(q, k, v, layout, self.heads)  # the paper's model takes only this line

    def _with_later_ideas(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout, positions: Positions) -> Tensor:
        call, d_k = current_call(), q.shape[1] // self.heads
        if call.layout and call.layout.causal and not (layout.causal or layout.cross):
            raise ValueError("in a decoder, the layout of the target against the source must say cross=True")
        if positions.rotate:
            q, k = (call.kernels.rotate(positions, x, layout.positions, d_k) for x in (q, k))
        if not self.is_scaled:
            q = call.kernels.exact(q) * math.sqrt(d_k)  # which the formula's division undoes
        extras = functools.partial(self._extras, positions, layout, q.device) if self.part or positions.bias else None
        return call.kernels.multi_head(q, k, v, layout, self.heads, call.drop(self.p), self.part, extras)

    def _extras(self, positions: Positions, layout: Layout, device: str, group: Group) -> dict[str, Any]:
        """What attention is given besides q, k, v and the mask."""
        kind = "cross" if layout.cross else "decoder" if layout.causal else "encoder"
        key_positions = np.arange(group.mask.shape[-1])[None, None, None]
        place = Place(kind, current_call().layer, group.query_positions, key_positions)
        extras: dict[str, Any] = {"place": place} if self.part else {}
        if positions.bias:
            bias = positions.bias(place)
            extras["bias"] = bias if isinstance(bias, Tensor) else to_device(np.asarray(bias), device)
        return extras


def is_a_sublayer(config: ModelConfig) -> bool:
    """--attention names either a whole sub-layer, such as the paper's, or a formula of (q, k, v, mask, place)."""
    return getattr(part_named("attention", config.attention), "owns_projections", False)
