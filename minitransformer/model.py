"""The Transformer (section 3, Figure 1). The shape letters are explained in `layers/__init__.py`."""

import numpy as np

from autograd import Tensor
from minitransformer.config import ModelConfig
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.dropout import Noise, rate_and_key
from minitransformer.layers.packing import START, Layout, Packed
from minitransformer.module import Module
from minitransformer.pre_norm import PreNormDecoderLayer, PreNormEncoderLayer, pre_norm_stack
from minitransformer.sublayers import AddNorm, Cache, FeedForward, MultiHeadAttention, normal


class EncoderLayer(Module):
    def __init__(self, config: ModelConfig, kernels: Kernels, rng: np.random.Generator) -> None:
        self.self_attention, self.norm_1 = MultiHeadAttention(config, kernels, rng), AddNorm(config, kernels)
        self.feed_forward, self.norm_2 = FeedForward(config, kernels, rng), AddNorm(config, kernels)

    def __call__(self, x: Tensor, layout: Layout, noise: Noise | None, cache: Cache | None = None) -> Tensor:
        x = self.norm_1(x, self.self_attention(x, x, layout, cache, noise), noise)
        return self.norm_2(x, self.feed_forward(x, noise), noise)


class DecoderLayer(Module):
    def __init__(self, config: ModelConfig, kernels: Kernels, rng: np.random.Generator) -> None:
        self.self_attention, self.norm_1 = MultiHeadAttention(config, kernels, rng), AddNorm(config, kernels)
        self.cross_attention, self.norm_2 = MultiHeadAttention(config, kernels, rng), AddNorm(config, kernels)
        self.feed_forward, self.norm_3 = FeedForward(config, kernels, rng), AddNorm(config, kernels)

    def __call__(
        self, y: Tensor, memory: Tensor, causal: Layout, cross: Layout, noise: Noise | None, cache: Cache | None
    ) -> Tensor:
        y = self.norm_1(y, self.self_attention(y, y, causal, cache, noise), noise)  # looks at the translation so far
        y = self.norm_2(y, self.cross_attention(y, memory, cross, cache, noise), noise)  # looks at the source
        return self.norm_3(y, self.feed_forward(y, noise), noise)


class Transformer(Module):
    """The encoder-decoder. Dropout is on only in a call that is given `noise`."""

    def __init__(self, config: ModelConfig, kernels: Kernels = PLAIN, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.config, self.kernels = config, kernels
        # One table embeds the source, embeds the target, and projects to the logits (section 3.4).
        self.embedding = normal(rng, (config.vocab_size, config.d_model), std=config.d_model**-0.5)
        self.encoder, self.decoder = self._encoder_layers(rng), self._decoder_layers(rng)
        # Table 3, row E. They start at the size of the sinusoids that they replace.
        rows = config.learned_positions
        self.positions = normal(rng, (rows, config.d_model), std=0.5**0.5) if rows else None

    def __call__(self, source: Packed, target: Packed, noise: Noise | None = None) -> Tensor:
        """[T, V]: the logits of each target token, given the source and the target tokens before it."""
        return self.logits(self._teacher_forced(source, target, noise))

    def loss(self, source: Packed, target: Packed, smoothing: float = 0.0, noise: Noise | None = None) -> Tensor:
        """The cross-entropy of the target, summed over its tokens."""
        return self.kernels.loss(self._teacher_forced(source, target, noise), self.embedding, target.ids, smoothing)

    def encode(self, source: Packed, noise: Noise | None = None) -> Tensor:
        """[S] ids -> [S, d], the memory that the decoder attends to."""
        layout = Layout(source.lengths, source.lengths)
        x = self._embed(source.ids, layout, noise)
        for layer in self.encoder:
            x = layer(x, layout, noise)
        return x

    def decode(
        self,
        previous: np.ndarray,
        memory: Tensor,
        causal: Layout,
        cross: Layout,
        noise: Noise | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """[T] ids, each the token before the one to predict -> [T, d]."""
        y = self._embed(previous, causal, noise)
        for layer in self.decoder:
            y = layer(y, memory, causal, cross, noise, cache)
        return y

    def logits(self, y: Tensor) -> Tensor:
        """[T, d] -> [T, V]."""
        return self.kernels.logits(y, self.embedding)

    def _encoder_layers(self, rng: np.random.Generator) -> list[EncoderLayer]:
        """N layers, alike in shape, each with weights of its own (section 3.1)."""
        if self.config.norm == "pre":
            return pre_norm_stack(PreNormEncoderLayer, self.config, self.kernels, rng)
        return [EncoderLayer(self.config, self.kernels, rng) for _ in range(self.config.layers)]

    def _decoder_layers(self, rng: np.random.Generator) -> list[DecoderLayer]:
        if self.config.norm == "pre":
            return pre_norm_stack(PreNormDecoderLayer, self.config, self.kernels, rng)
        return [DecoderLayer(self.config, self.kernels, rng) for _ in range(self.config.layers)]

    def _teacher_forced(self, source: Packed, target: Packed, noise: Noise | None) -> Tensor:
        """Feed the decoder the true translation, and not its own guesses, so that all positions run at once."""
        self._check(target.ids, lowest=0)
        causal = Layout(target.lengths, target.lengths, causal=True)
        cross = Layout(target.lengths, source.lengths)
        return self.decode(target.shifted_right(), self.encode(source, noise), causal, cross, noise)

    def _embed(self, ids: np.ndarray, layout: Layout, noise: Noise | None) -> Tensor:
        self._check(ids, lowest=START)
        positions = layout.positions
        if self.positions is not None and positions.max(initial=0) >= len(self.positions):
            raise ValueError(f"this model has learned {len(self.positions)} positions, and a sentence is longer")
        p, key = rate_and_key(self.config.dropout, noise)
        return self.kernels.embed(self.embedding, ids, positions, p, key, self.positions)

    def _check(self, ids: np.ndarray, lowest: int) -> None:
        """A GPU would not complain of an id outside the table; it would read something else."""
        if ids.size and not lowest <= ids.min() <= ids.max() < self.config.vocab_size:
            raise ValueError(f"token ids must be from 0 to {self.config.vocab_size - 1}")
