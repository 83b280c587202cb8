"""A piece of a network that owns parameters."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autograd import Tensor
from autograd.backend import to_device


class Module:
    """Its parameters are the Tensors in its attributes, also inside other Modules, lists, tuples and dictionaries."""

    def __repr__(self) -> str:
        return _tree(self) or f"{type(self).__name__}, 0 parameters"

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Each is named by the path that leads to it, such as `encoder.0.norm_1.gain`."""
        return _tensors_in(vars(self).items(), prefix="")

    def parameters(self) -> list[Tensor]:
        return [p for _, p in self.named_parameters()]

    def state_dict(self) -> dict[str, np.ndarray]:
        """The weights by name, as NumPy arrays. On the CPU they are the parameters' own memory, not copies."""
        return {name: to_device(p.data, "cpu") for name, p in self.named_parameters()}

    def load_state_dict(self, weights: Mapping[str, np.ndarray]) -> None:
        """Copy the weights into the parameters, which keep their device and type."""
        parameters = dict(self.named_parameters())
        ours, theirs = ({(name, x.shape) for name, x in named.items()} for named in (parameters, weights))
        if ours != theirs:
            raise ValueError(f"the weights do not fit this model: they differ at {min(ours ^ theirs)[0]}")
        for name, p in parameters.items():
            p.data[...] = to_device(weights[name], p.device)
            p.version.writes += 1

    def to(self, device: str) -> Self:
        for p in self.parameters():
            p.data, p.grad = to_device(p.data, device), None
        return self

    def astype(self, dtype: DTypeLike) -> Self:
        for p in self.parameters():
            p.data, p.grad = p.data.astype(dtype), None
        return self


def _tree(value: Any) -> str:
    """A Tensor's shape, or all that holds Tensors, indented. Neighbours that are alike, such as layers, stand once."""
    if isinstance(value, Tensor):
        return str(list(value.shape))
    if not (count := sum(p.size for p in {p for _, p in _tensors_in([("", value)], "")})):
        return ""
    inside = vars(value) if isinstance(value, Module) else value if isinstance(value, dict) else dict(enumerate(value))
    lines = [f"{', '.join(map(str, keys))}: {x}" for x, keys in groupby(inside, lambda key: _tree(inside[key])) if x]
    return "\n".join([f"{type(value).__name__}, {count:,} parameters", *lines]).replace("\n", "\n  ")


def _tensors_in(items: Iterable[tuple[object, object]], prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in items:
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Module):
            yield from ((f"{prefix}{key}.{inner}", p) for inner, p in value.named_parameters())
        elif isinstance(value, (list, tuple)):
            yield from _tensors_in(enumerate(value), f"{prefix}{key}.")
        elif isinstance(value, dict):
            yield from _tensors_in(value.items(), f"{prefix}{key}.")
