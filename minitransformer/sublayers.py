"""The boxes of the paper's Figure 1. Each owns its weights, and calls the formulas in `layers/` through the kernels."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from autograd import Tensor
from minitransformer.call import calling, current_call
from minitransformer.config import ModelConfig
from minitransformer.heads import Heads, is_a_sublayer
from minitransformer.layers.packing import START, Layout, check_ids
from minitransformer.module import Module, constant, normal, projection
from minitransformer.parts import make_part, register
from minitransformer.positions import position_vectors


@register("attention", "dot-product")
class MultiHeadAttention(Module):
    """MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W_O, with head_i = Attention(Q W_Q_i, K W_K_i, V W_V_i).

    W_Q holds the h matrices W_Q_i side by side, and so do W_K and W_V (section 3.2.2).
    """

    owns_projections = True  # so as a part, it or a subclass is the whole sub-layer

    def __init__(self, config: ModelConfig, rng: Generator) -> None:
        d, h, (d_k, d_v) = config.d_model, config.heads, config.head_widths
        self.heads, kv_heads = h, config.kv_heads or h
        self.W_Q, self.b_Q = projection(rng, d, h * d_k, config.biases)
        self.W_K, self.b_K = projection(rng, d, kv_heads * d_k, config.biases)
        self.W_V, self.b_V = projection(rng, d, kv_heads * d_v, config.biases)
        self.W_O, self.b_O = projection(rng, h * d_v, d, config.biases)
        self.attention = Heads(config, rng)

    def __call__(self, x: Tensor, memory: Tensor, layout: Layout) -> Tensor:
        """The queries come from x [T, d], and the keys and values from memory. In self-attention, memory is x."""
        linear = current_call().kernels.linear
        q = linear(x, self.W_Q, self.b_Q)
        k = linear(memory, self.W_K, self.b_K)
        v = linear(memory, self.W_V, self.b_V)
        return linear(self.attention(q, k, v, layout), self.W_O, self.b_O)


@register("feed-forward", "dense")
class FeedForward(Module):
    """FFN(x) = max(0, x W_1 + b_1) W_2 + b_2  (section 3.3)."""

    def __init__(self, config: ModelConfig, rng: Generator) -> None:
        self.W_1, self.b_1 = projection(rng, config.d_model, config.d_ff, config.biases)
        self.W_2, self.b_2 = projection(rng, config.d_ff, config.d_model, config.biases)
        self.activation, self.p = make_part("activation", config, rng), config.relu_dropout

    def __call__(self, x: Tensor) -> Tensor:
        kernels, drop = current_call().kernels, current_call().drop(self.p)
        if self.activation is None:  # the paper's ReLU
            return kernels.feed_forward(x, self.W_1, self.b_1, self.W_2, self.b_2, drop)
        hidden = self.activation(kernels.linear(x, self.W_1, self.b_1), x)  # [T, d_ff]; a gate needs x too
        return kernels.linear(kernels.dropout(hidden, *drop), self.W_2, self.b_2)


@register("norm", "layer")
class LayerNorm(Module):
    def __init__(self, config: ModelConfig, rng: Generator, epsilon: float = 0.0) -> None:
        self.gain, self.bias = constant(config.d_model, 1), constant(config.d_model, 0)
        self.epsilon = epsilon  # 0 leaves it to the formula

    def __call__(self, x: Tensor) -> Tensor:
        return current_call().kernels.norm(x, self.gain, self.bias, self.epsilon)


class Residual(Module):
    """The connection around a sub-layer: LayerNorm(x + Dropout(Sublayer(x)))  (sections 3.1 and 5.4).

    Pre-norm, a later idea, moves the norm before the sub-layer: x + Dropout(Sublayer(LayerNorm(x))). Nothing then
    stands between a layer and the loss but sums, so deep models train with little warm-up (Xiong et al., 2020).
    """

    def __init__(self, config: ModelConfig, rng: Generator) -> None:
        self.norm, self.p, self.is_pre_norm = make_part("norm", config, rng), config.dropout, config.norm == "pre"

    def __call__(self, x: Tensor, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        call = current_call()
        if not self.is_pre_norm:
            return self.norm(call.kernels.add(x, sublayer(x), call.drop(self.p)))
        total = call.kernels.add(x, sublayer(self.norm(x)), call.drop(self.p))
        return call.kernels.exact(total)  # this one sum runs through all the layers, so a GPU must not round it


class Stack(Module):
    """N layers, one after another (section 3.1). Under pre-norm their sums grow, so one more norm stands last."""

    def __init__(self, layer: Callable[[ModelConfig, Generator], Any], config: ModelConfig, rng: Generator) -> None:
        self.layers = [layer(config, rng) for _ in range(config.layers)]
        self.norm: Any = make_part("norm", config, rng) if config.norm == "pre" else Identity()

    def __call__(self, x: Tensor, layout: Layout, *source: Any) -> Tensor:
        """A decoder's `source` is the memory, and the layout by which it is seen."""
        for n, layer in enumerate(self.layers):
            with calling(current_call().model, layer=n, layout=layout):  # for parts that ask where they are
                x = layer(x, layout, *source)
        return self.norm(x)

    # A layer goes by its number alone: `decoder[0]` in code, and "decoder.0" in names.

    def __getitem__(self, n: int) -> Any:
        return self.layers[n]

    def __setitem__(self, n: int, layer: Any) -> None:
        self.layers[n] = layer

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def _contents(self) -> Iterable[tuple[Any, Any]]:
        return [*enumerate(self.layers), *((name, x) for name, x in vars(self).items() if name != "layers")]


class Identity(Module):
    def __call__(self, x: Tensor) -> Tensor:
        return x


class Input(Module):
    """Dropout(embedding + positional encoding): [T] ids -> [T, d]  (sections 3.4 and 3.5)."""

    def __init__(self, config: ModelConfig) -> None:
        self.p, self.is_scaled, self.start_token = config.dropout, config.scale_embedding, config.start_token

    def __call__(self, table: Tensor, ids: np.ndarray, layout: Layout) -> Tensor:
        call, ids = current_call(), np.where(ids == START, self.start_token, ids)
        check_ids(ids, START, len(table))
        positions = layout.positions  # [T]
        vectors = position_vectors(call.model, positions.max(initial=0) + 1, has_start=START in ids)
        return call.kernels.embed(table, ids, positions, vectors, call.drop(self.p), self.is_scaled)


class Output(Module):
    """The projection before the softmax: [T, d] -> [T, V]. In the paper, it is the embedding table again."""

    def __init__(self, config: ModelConfig, rng: Generator) -> None:
        self.table = None if config.tied else normal(rng, (config.vocab_size, config.d_model), config.d_model**-0.5)
        self.is_scaled = config.scale_logits

    def __call__(self, y: Tensor, embedding: Tensor) -> Tensor:
        table = embedding if self.table is None else self.table
        return current_call().kernels.logits(y * y.shape[1] ** -0.5 if self.is_scaled else y, table)


def make_attention(config: ModelConfig, rng: Generator) -> Any:
    """A `MultiHeadAttention`, unless --attention names a whole sub-layer to take its place."""
    return make_part("attention", config, rng) if is_a_sublayer(config) else MultiHeadAttention(config, rng)
