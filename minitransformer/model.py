"""The Transformer (section 3, Figure 1), and its two halves alone.

This file wires the boxes together, and `sublayers.py` gives each box its weights. Where a box calls `kernels.f(...)`,
read the formula `f` in `layers/`. `base.py` adds the two ends: the table of embeddings, and `logits(read(...))`.

In shapes, S counts a batch's source tokens and T its target tokens, d is d_model, and V is the vocabulary's size.
"""

import numpy as np
from numpy.random import Generator

from autograd import Tensor
from minitransformer.base import Model
from minitransformer.config import ModelConfig
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Layout, Packed
from minitransformer.module import Module
from minitransformer.parts import make_part
from minitransformer.sublayers import Input, Residual, Stack, make_attention


class EncoderLayer(Module):
    """Two sub-layers. Around each stands a residual: LayerNorm(x + Dropout(Sublayer(x)))."""

    def __init__(self, config: ModelConfig, rng: Generator) -> None:
        self.self_attention = make_attention(config, rng)  # a MultiHeadAttention, unless the config names another
        self.feed_forward = make_part("feed-forward", config, rng)  # likewise, a FeedForward
        self.residual_1, self.residual_2 = (Residual(config, rng) for _ in range(2))

    def __call__(self, x: Tensor, layout: Layout) -> Tensor:
        x = self.residual_1(x, lambda x: self.self_attention(x, x, layout))
        return self.residual_2(x, self.feed_forward)


class DecoderLayer(Module):
    """Three sub-layers: it looks at the translation so far, then at the source, and then works on what it saw."""

    def __init__(self, config: ModelConfig, rng: Generator) -> None:
        self.self_attention = make_attention(config, rng)
        self.cross_attention = make_attention(config, rng)
        self.feed_forward = make_part("feed-forward", config, rng)
        self.residual_1, self.residual_2, self.residual_3 = (Residual(config, rng) for _ in range(3))

    def __call__(self, y: Tensor, causal: Layout, memory: Tensor, cross: Layout) -> Tensor:
        y = self.residual_1(y, lambda y: self.self_attention(y, y, causal))
        y = self.residual_2(y, lambda y: self.cross_attention(y, memory, cross))
        return self.residual_3(y, self.feed_forward)


class Transformer(Model):
    """The encoder-decoder. `model(source, target)` gives the logits [T, V], and `model.loss` their cross-entropy.

    Dropout is on only in a call that is given `noise`. A batch has no padding: its sentences lie end to end, and a
    `Layout` is the mask that keeps each one's attention to itself.
    """

    def build(self, config: ModelConfig, rng: Generator) -> None:
        self.encoder_input, self.encoder = Input(config), Stack(EncoderLayer, config, rng)
        self.decoder_input, self.decoder = Input(config), Stack(DecoderLayer, config, rng)

    def read(self, source: Packed, target: Packed) -> Tensor:
        """The decoder is fed the true translation, and not its own guesses, so that all positions run at once."""
        memory = self.encode(source)
        causal = Layout(target.lengths, target.lengths, causal=True)  # a token sees none after it
        cross = Layout(target.lengths, source.lengths, cross=True)  # but all of its source
        return self.decode(target.shifted_right(), memory, causal, cross)

    def encode(self, source: Packed, noise: Noise | None = None) -> Tensor:
        """[S] ids -> [S, d], the memory that the decoder attends to."""
        layout = Layout(source.lengths, source.lengths)
        with self.calling(noise):  # hands the kernels and dropout's keys to every box inside
            x = self.encoder_input(self.embedding, source.ids, layout)
            return self.encoder(x, layout)

    def decode(self, previous: np.ndarray, memory: Tensor, causal: Layout, cross: Layout) -> Tensor:
        """[T] ids, each the token before the one to predict -> [T, d]."""
        with self.calling():
            y = self.decoder_input(self.embedding, previous, causal)
            return self.decoder(y, causal, memory, cross)


class LanguageModel(Model):
    """The decoder alone, as in GPT: it predicts each token of the target from those before it. It ignores the source.

    Without cross-attention, what remains of a decoder layer is an encoder layer under a causal mask.
    """

    def build(self, config: ModelConfig, rng: Generator) -> None:
        self.decoder_input, self.decoder = Input(config), Stack(EncoderLayer, config, rng)

    def read(self, source: Packed, target: Packed) -> Tensor:
        return self.decode(target.shifted_right(), Layout(target.lengths, target.lengths, causal=True))

    def decode(self, previous: np.ndarray, causal: Layout) -> Tensor:
        with self.calling():
            y = self.decoder_input(self.embedding, previous, causal)
            return self.decoder(y, causal)


class EncoderModel(Model):
    """The encoder alone, as in BERT: at each position of the source, it predicts the target's token there."""

    def build(self, config: ModelConfig, rng: Generator) -> None:
        self.encoder_input, self.encoder = Input(config), Stack(EncoderLayer, config, rng)

    def read(self, source: Packed, target: Packed) -> Tensor:
        if not np.array_equal(source.lengths, target.lengths):
            raise ValueError("an encoder alone needs one target token for each source token")
        layout = Layout(source.lengths, source.lengths)
        with self.calling():
            return self.encoder(self.encoder_input(self.embedding, source.ids, layout), layout)
