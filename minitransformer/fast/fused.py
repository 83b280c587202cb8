"""What the CPU's and the GPU's fused kernels share."""

import functools
from inspect import isfunction
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import Array, to_device
from minitransformer.call import current_call
from minitransformer.fast.deferred import Deferred
from minitransformer.fast.muon import StackedMuon
from minitransformer.fast.parts import ROTATE, WRITTEN
from minitransformer.fast.sizing import choose_shard_tokens
from minitransformer.fast.threads import Cores
from minitransformer.fast.twins import mention_edits, usable_twins
from minitransformer.kernels import Kernels
from minitransformer.layers.embedding import sinusoids
from minitransformer.optim import Adam
from minitransformer.threads import Threads
from minitransformer.variations.muon import Muon


class Fused(Kernels):
    device = "cpu"

    @functools.cached_property
    def twins(self) -> set[str]:
        """Those that may run."""
        mention_edits()
        return usable_twins(self)

    def intercepted(self, **methods: Any) -> Any:
        return super().intercepted(twins=self.twins, **methods)  # type: ignore[arg-type]

    def sinusoids(self, length: int, d_model: int) -> Array:
        """The table's length is a power of two, so that few are ever made."""
        return _sinusoids(1 << max(int(length) - 1, 255).bit_length(), d_model, self.device)[:length]

    def logits(self, x: Tensor, table: Tensor, bias: Tensor | None = None) -> Tensor:
        if current_call().keeps_logits or "logits" not in self.twins:
            return self._logits(x, table, bias)
        return Deferred("logits", self._logits, x, table, bias)

    _logits = Kernels.logits

    def part(self, written: Any, *inputs: Tensor) -> Tensor:
        function, part = getattr(written, "__func__", written), getattr(written, "__self__", written)
        name, terms = WRITTEN.get(function, ("", ())) if isfunction(function) else ("", ())
        if name not in self.twins:
            y = None
        elif name == "rms_norm":
            y = self._rms_norm(inputs[0], part.gain, part.epsilon)
        else:
            y = self._activate(inputs[0], self.linear(inputs[1], part.V, part.c) if name == "swiglu" else None, terms)
        return super().part(written, *inputs) if y is None else y

    def rotate(self, positions: Any, x: Tensor, where: np.ndarray, d_k: int) -> Tensor:
        is_written = "rotary" in self.twins and getattr(positions.rotate, "__func__", None) is ROTATE
        if is_written and d_k == 2 * len(theta := positions.rotate.__self__.theta):
            return self._rotate(x, where, theta)
        return super().rotate(positions, x, where, d_k)

    # Each device has these three. The first two give None for what they do not cover.
    _activate: Any
    _rms_norm: Any
    _rotate: Any

    def nats(self, logits: Tensor, targets: np.ndarray) -> Tensor:
        return self.loss(logits, targets, 0.0) if "loss" in self.twins else super().nats(logits, targets)

    def threads(self, wanted: int | None, device: str) -> Threads:
        return Cores(wanted, device)

    def shard_tokens(self, model: Any) -> int:
        return choose_shard_tokens(model)

    def twin_of(self, optimizer: Any, threads: Threads) -> Any:
        if optimizer is Muon and "muon" in self.twins:
            return functools.partial(StackedMuon, adam=self.twin_of(Adam, Threads(1))([Tensor(0.0)]), threads=threads)
        return self._adam(threads) if optimizer is Adam and "adam" in self.twins else optimizer

    def _adam(self, threads: Threads) -> Any:
        raise NotImplementedError


@functools.lru_cache(maxsize=16)
def _sinusoids(length: int, d_model: int, device: str) -> Array:
    table = sinusoids(np.arange(length), d_model)
    table.flags.writeable = False  # every model shares it
    return table if device == "cpu" else to_device(table.astype(np.float32), device)
