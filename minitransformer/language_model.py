"""The decoder alone, which predicts each token of a text from those before it (Liu et al., 2018)."""

from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Layout, Packed
from minitransformer.model import Transformer
from minitransformer.sublayers import Cache


class LanguageModel(Transformer):
    """There is no source, so no encoder and no cross-attention. The `source` of its batches is empty, and ignored.

    What remains of a decoder layer is self-attention and a feed-forward network: an encoder layer, under a causal mask.
    """

    decoder: list[Any]  # of encoder layers, which attend to no source

    def continuing(
        self, previous: np.ndarray, causal: Layout, noise: Noise | None = None, cache: Cache | None = None
    ) -> Tensor:
        """[T] ids, each the token before the one to predict -> [T, d]."""
        y = self._embed(previous, causal, noise)
        for layer in self.decoder:
            y = layer(y, causal, noise, cache)
        return y

    def _encoder_layers(self, rng: np.random.Generator) -> list[Any]:
        return []

    def _decoder_layers(self, rng: np.random.Generator) -> list[Any]:
        return super()._encoder_layers(rng)

    def _teacher_forced(self, source: Packed, target: Packed, noise: Noise | None) -> Tensor:
        self._check(target.ids, lowest=0)
        return self.continuing(target.shifted_right(), Layout(target.lengths, target.lengths, causal=True), noise)
