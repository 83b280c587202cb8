"""Root mean square normalisation (Zhang and Sennrich, 2019), as in T5 and Llama: layer norm without mean or bias."""

import numpy as np

from autograd import Tensor, sqrt
from minitransformer.config import ModelConfig
from minitransformer.module import Module, constant
from minitransformer.parts import register


@register("norm", "rms")
class RMSNorm(Module):
    def __init__(self, config: ModelConfig, rng: np.random.Generator, epsilon: float = 1e-6) -> None:
        self.gain, self.epsilon = constant(config.d_model, 1), epsilon

    def __call__(self, x: Tensor) -> Tensor:
        """gain * x / RMS(x), for each row of x [T, d]."""
        return self.gain * (x / sqrt((x * x).mean(-1, keepdims=True) + self.epsilon))
