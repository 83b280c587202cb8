"""What the three models of `model.py` share: the table of embeddings, the way from it to a loss, and editing."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.call import Call, calling
from minitransformer.config import ModelConfig
from minitransformer.editing import Edit, editing
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Packed, check_ids
from minitransformer.module import Module, normal
from minitransformer.positions import make_positions
from minitransformer.sublayers import Output


class Model(Module):
    """A tree of modules. Assign to any of them, or to `kernels`, and the next call obeys."""

    def __init__(self, config: ModelConfig, kernels: Kernels = PLAIN, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.config, self.kernels = config, kernels
        # One table embeds the source, embeds the target, and projects to the logits (section 3.4).
        std = config.embedding_init * config.d_model**-0.5
        self.embedding = normal(rng, (config.vocab_size, config.d_model), std)
        self.positions = make_positions(config, rng)
        self.build(config, rng)
        self.output = Output(config, rng)

    def build(self, config: ModelConfig, rng: np.random.Generator) -> None:
        """Make the stacks of layers."""
        raise NotImplementedError

    def read(self, source: Packed, target: Packed) -> Tensor:
        """[T, d]: for each target token, the vector from which it is predicted."""
        raise NotImplementedError

    def logits(self, y: Tensor) -> Tensor:
        """[T, d] -> [T, V]."""
        with self.calling():
            return self.output(y, self.embedding)

    def __call__(self, source: Packed, target: Packed, noise: Noise | None = None) -> Tensor:
        """[T, V]: the logits of each target token."""
        with self.calling(noise):
            return self.logits(self.read(source, target))

    def loss(self, source: Packed, target: Packed, smoothing: float = 0.0, noise: Noise | None = None) -> Tensor:
        """The cross-entropy, summed over the target's tokens. `noise` turns on dropout, and any part's own terms."""
        with self.calling(noise, keeps_logits=False) as call:
            call.terms.clear()
            cross_entropy = call.kernels.loss(*self._scored(source, target), smoothing)
            return sum(call.terms.values(), cross_entropy)

    def nats(self, source: Packed, target: Packed) -> Tensor:
        """-log P(target), which validation measures, whatever has been done to the loss."""
        with self.calling(keeps_logits=False) as call:
            return call.kernels.nats(*self._scored(source, target))

    def _scored(self, source: Packed, target: Packed) -> tuple[Tensor, np.ndarray]:
        """The logits and the ids of those target tokens that count."""
        check_ids(target.ids, 0, max(self.config.vocab_size, len(self.config.labels)))
        y = self.read(source, target)
        if target.scored is None:
            return self.logits(y), target.ids
        rows = np.flatnonzero(target.scored)
        return self.logits(y[rows]), target.ids[rows]

    def calling(self, noise: Noise | None = None, **changes: Any) -> AbstractContextManager[Call]:
        """Inside `with model.calling():`, any module runs with this model's kernels and positions; see `call.py`."""
        return calling(self, noise, **changes)

    def editing(self, edits: Mapping[str, Edit]) -> AbstractContextManager[None]:
        """Inside `with model.editing({"decoder.0.feed_forward": f}):`, that module's output y is replaced by f(y)."""
        return editing(self, edits)
