"""A departure from the paper: x + Dropout(Sublayer(LayerNorm(x))), with the norm before the sub-layer.

Nothing then stands between a layer and the loss but sums, so deep models train with little warm-up (Xiong et al.,
2020). The sums grow from layer to layer, so each stack ends with one more norm.
"""

from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.config import ModelConfig
from minitransformer.kernels import Kernels
from minitransformer.layers.dropout import Noise, rate_and_key
from minitransformer.layers.packing import Layout
from minitransformer.module import Module
from minitransformer.sublayers import Cache, FeedForward, MultiHeadAttention, constant


class LayerNorm(Module):
    def __init__(self, config: ModelConfig, kernels: Kernels) -> None:
        self.kernels = kernels
        self.gain, self.bias = constant(config.d_model, 1), constant(config.d_model, 0)

    def __call__(self, x: Tensor, *what_a_layer_is_given: object) -> Tensor:
        """It ignores the other arguments, so that it can stand last in a stack of layers."""
        return self.kernels.norm(x, self.gain, self.bias)


class PreNormEncoderLayer(Module):
    def __init__(self, config: ModelConfig, kernels: Kernels, rng: np.random.Generator) -> None:
        self.kernels, self.p = kernels, config.dropout
        self.norm_1, self.self_attention = LayerNorm(config, kernels), MultiHeadAttention(config, kernels, rng)
        self.norm_2, self.feed_forward = LayerNorm(config, kernels), FeedForward(config, kernels, rng)

    def __call__(self, x: Tensor, layout: Layout, noise: Noise | None, cache: Cache | None = None) -> Tensor:
        h = self.norm_1(x)
        x = self.kernels.add(x, self.self_attention(h, h, layout, cache, noise), *rate_and_key(self.p, noise))
        h = self.norm_2(x)
        return self.kernels.add(x, self.feed_forward(h, noise), *rate_and_key(self.p, noise))


class PreNormDecoderLayer(Module):
    def __init__(self, config: ModelConfig, kernels: Kernels, rng: np.random.Generator) -> None:
        self.kernels, self.p = kernels, config.dropout
        self.norm_1, self.self_attention = LayerNorm(config, kernels), MultiHeadAttention(config, kernels, rng)
        self.norm_2, self.cross_attention = LayerNorm(config, kernels), MultiHeadAttention(config, kernels, rng)
        self.norm_3, self.feed_forward = LayerNorm(config, kernels), FeedForward(config, kernels, rng)

    def __call__(
        self, y: Tensor, memory: Tensor, causal: Layout, cross: Layout, noise: Noise | None, cache: Cache | None
    ) -> Tensor:
        h = self.norm_1(y)
        y = self.kernels.add(y, self.self_attention(h, h, causal, cache, noise), *rate_and_key(self.p, noise))
        h = self.norm_2(y)
        y = self.kernels.add(y, self.cross_attention(h, memory, cross, cache, noise), *rate_and_key(self.p, noise))
        h = self.norm_3(y)
        return self.kernels.add(y, self.feed_forward(h, noise), *rate_and_key(self.p, noise))


def pre_norm_stack(
    layer: type[PreNormEncoderLayer | PreNormDecoderLayer],
    config: ModelConfig,
    kernels: Kernels,
    rng: np.random.Generator,
) -> list[Any]:
    """N layers and the last norm. Each is called as the paper's layer is, so the model cannot tell them apart."""
    return [*(layer(config, kernels, rng) for _ in range(config.layers)), LayerNorm(config, kernels)]
