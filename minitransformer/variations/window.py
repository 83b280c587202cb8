"""Sliding-window attention (Beltagy et al., 2020), as in Mistral: a token sees only those that are near it.

News still travels far, by one window in each layer. Cross-attention is left alone: a word's source may be anywhere.
"""

from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import Array, to_device
from minitransformer.config import ModelConfig
from minitransformer.errors import UserError
from minitransformer.layers.attention import attention
from minitransformer.module import Module
from minitransformer.parts import register
from minitransformer.positions import Place


@register("attention", "window")
class Window(Module):
    def __init__(self, config: ModelConfig, rng: np.random.Generator, size: int = 16) -> None:
        """A token sees itself and `size` - 1 before it; and in the encoder, as many after it."""
        if size < 1:
            raise UserError(f"--attention window: size must be 1 or more, not {size}")
        self.size = size

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, mask: Array, place: Place, **extras: Any) -> Tensor:
        near = to_device(abs(place.key_positions - place.query_positions) < self.size, q.device)  # [1, 1, Lq, Lk]
        return attention(q, k, v, mask if place.kind == "cross" else mask & near, **extras)
