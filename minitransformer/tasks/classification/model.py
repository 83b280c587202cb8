"""The encoder alone, with a head that chooses one label for each text."""

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.call import current_call
from minitransformer.config import ModelConfig
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.packing import Packed
from minitransformer.model import EncoderModel
from minitransformer.module import Module, constant, normal


class MeanPool(Module):
    """The mean of each text's rows: [S, d] -> [B, d]."""

    def __call__(self, x: Tensor, lengths: np.ndarray) -> Tensor:
        shares = np.diag(1 / lengths).repeat(lengths, axis=1)  # [B, S]
        return to_device(shares, x.device) @ current_call().kernels.exact(x)


class Head(Module):
    """[B, d] -> [B, labels]. It stands where the projection to the vocabulary would, and has no use for the table."""

    def __init__(self, config: ModelConfig, rng: np.random.Generator) -> None:
        self.W, self.b = normal(rng, (config.d_model, len(config.labels)), std=0.02), constant(len(config.labels), 0)
        self.p = config.dropout

    def __call__(self, y: Tensor, embedding: Tensor) -> Tensor:
        return current_call().kernels.dropout(y, *current_call().drop(self.p)) @ self.W + self.b


class ClassifierModel(EncoderModel):
    """The source is the text. The target is one id for each text: its label's place in `config.labels`."""

    def __init__(self, config: ModelConfig, kernels: Kernels = PLAIN, seed: int = 0) -> None:
        super().__init__(config, kernels, seed)
        self.pool, self.output = MeanPool(), Head(config, np.random.default_rng([seed, 1]))  # type: ignore[assignment]

    def read(self, source: Packed, target: Packed) -> Tensor:
        with self.calling():
            return self.pool(super().read(source, source), source.lengths)
