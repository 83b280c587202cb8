"""A gated feed-forward layer (Shazeer, 2020), as in Llama: FFN(x) = (Swish(x W_1) ⊗ x V) W_2.

V is a third matrix. To keep the number of parameters, the paper takes two thirds of the usual d_ff.
"""

import numpy as np

from autograd import Tensor, sigmoid
from minitransformer.config import ModelConfig
from minitransformer.layers.feed_forward import linear
from minitransformer.module import Module, projection
from minitransformer.parts import register
from minitransformer.variations.gelu import gelu


class Gated(Module):
    def __init__(self, config: ModelConfig, rng: np.random.Generator) -> None:
        self.V, self.c = projection(rng, config.d_model, config.d_ff, config.biases)


@register("activation", "swiglu")
class SwiGLU(Gated):
    def __call__(self, h: Tensor, x: Tensor) -> Tensor:
        """x [T, d] is the layer's input, and h [T, d_ff] is x W_1 + b_1."""
        swish = h * sigmoid(h)
        return swish * linear(x, self.V, self.c)


@register("activation", "geglu")
class GEGLU(Gated):
    def __call__(self, h: Tensor, x: Tensor) -> Tensor:
        """T5 1.1's."""
        return gelu(h) * linear(x, self.V, self.c)
