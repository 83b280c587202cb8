"""Rotary positions (Su et al., 2021), as in Llama.

Nothing is added to the embeddings. Instead, a query's or a key's features are taken in pairs, as points in a plane, and
each pair is turned by an angle that grows with the position. The dot product of two turned points depends only on the
difference of their angles, so the scores depend only on how far apart two tokens are.
"""

import numpy as np

from autograd import Tensor, concatenate
from autograd.backend import to_device
from minitransformer.config import ModelConfig
from minitransformer.errors import UserError
from minitransformer.parts import register
from minitransformer.positions import Positions


@register("positions", "rotary")
class Rotary(Positions):
    def __init__(self, config: ModelConfig, rng: np.random.Generator, base: float = 10_000.0) -> None:
        d_k, _ = config.head_widths
        if d_k % 2:
            raise UserError(f"--positions rotary turns pairs of features, so d_k must be even, not {d_k}; give --d-k")
        if base <= 0:
            raise UserError(f"--positions rotary: base must be above 0, not {base}")
        self.theta = base ** (-np.arange(0, d_k, 2) / d_k)  # [d_k / 2]: each pair's angle for one step

    def rotate(self, x: Tensor, positions: np.ndarray) -> Tensor:
        """x is [T, h, d_k], and positions [T]. Feature i is paired with feature i + d_k / 2."""
        angles = positions[:, None, None] * self.theta  # [T, 1, d_k / 2]
        cos, sin = to_device(np.cos(angles), x.device), to_device(np.sin(angles), x.device)
        a, b = x[..., : len(self.theta)], x[..., len(self.theta) :]
        return concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)
