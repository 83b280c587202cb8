"""How a model learns where each token stands (section 3.5). A model has one such object, `model.positions`."""

from typing import Any, NamedTuple

import numpy as np

from autograd import Tensor
from minitransformer.call import current_call
from minitransformer.config import ModelConfig
from minitransformer.module import Module, normal
from minitransformer.parts import make_part, register


class Place(NamedTuple):
    """Where in the model attention is being computed. The positions are NumPy arrays, which count from 0."""

    kind: str  # "encoder", "decoder" or "cross"
    layer: int  # counting from 0
    query_positions: np.ndarray  # [1 or B, 1, Lq, 1]
    key_positions: np.ndarray  # [1, 1, 1, Lk]


class Positions(Module):
    """There are three ways to tell it. A subclass writes one or more of them, as methods."""

    vectors: Any = None  # (positions 0 ... L - 1) -> [L, d], to add to the embeddings
    rotate: Any = None  # (queries or keys [T, h, d_k], their positions [T]) -> the same, turned
    bias: Any = None  # (a Place) -> numbers to add to self-attention's scores


@register("positions", "sinusoidal")
class Sinusoids(Positions):
    def __init__(self, config: ModelConfig, rng: np.random.Generator) -> None:
        self.d_model = config.d_model

    def vectors(self, positions: np.ndarray) -> np.ndarray:
        return current_call().kernels.sinusoids(len(positions), self.d_model)


class LearnedPositions(Positions):
    """Table 3, row E. They start at the size of the sinusoids that they replace."""

    def __init__(self, config: ModelConfig, rng: np.random.Generator) -> None:
        self.table = normal(rng, (config.learned_positions, config.d_model), std=0.5**0.5)

    def vectors(self, positions: np.ndarray) -> Tensor:
        if len(positions) > len(self.table):
            raise ValueError(f"this model has learned {len(self.table)} positions, and a sentence is longer")
        return self.table[: len(positions)]


def position_vectors(model: Any, length: int, has_start: bool) -> Any:
    """[L, d]: what is added to the embedding at each position."""
    if model.positions.vectors:
        return model.positions.vectors(np.arange(length))
    vectors = np.zeros((length, model.config.d_model))
    if has_start:  # START's embedding is 0, where a norm's gradient is huge. So it keeps its sinusoid, 0 1 0 1 ...
        vectors[0, 1::2] = 1
    return vectors


def make_positions(config: ModelConfig, rng: np.random.Generator) -> Any:
    return LearnedPositions(config, rng) if config.learned_positions else make_part("positions", config, rng)
