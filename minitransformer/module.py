"""A piece of a network that owns parameters."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from autograd import Tensor
from autograd.backend import to_device


class Module:
    """Its parameters are the Tensors in its attributes, also inside other Modules, lists, tuples and dictionaries.

    Each module and each parameter is named by the path that leads to it, such as `encoder.0.feed_forward.W_1`.
    """

    def __repr__(self) -> str:
        return _tree(self)

    def _contents(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()

    def named_contents(self) -> Iterator[tuple[str, Any]]:
        """All that it holds, at any depth."""
        return _walk(self, "")

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        return ((name, x) for name, x in self.named_contents() if isinstance(x, Module))

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, x) for name, x in self.named_contents() if isinstance(x, Tensor))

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
            p.data, p.grad = p.data.astype(dtype, copy=False), None
        return self


class Some(Module):
    """Some of a model's parameters, under the names that they have there."""

    def __init__(self, named: Iterable[tuple[str, Tensor]]) -> None:
        vars(self).update(named)


def normal(rng: np.random.Generator, shape: tuple[int, ...], std: float) -> Tensor:
    return Tensor(rng.standard_normal(shape, np.float32) * std, requires_grad=True)


def constant(size: int, value: float) -> Tensor:
    return Tensor(np.full(size, value, np.float32), requires_grad=True)


def projection(rng: np.random.Generator, d_in: int, d_out: int, has_bias: bool = True) -> tuple[Tensor, Any]:
    """W and b. The paper does not say how they start. A small W makes each layer start close to the identity."""
    return normal(rng, (d_in, d_out), std=0.5 / math.sqrt(d_in)), constant(d_out, 0) if has_bias else None


def _inside(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Module):
        return value._contents()
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()


def _walk(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, x in _inside(value):
        yield f"{prefix}{key}", x
        if isinstance(x, (Module, dict, list, tuple)):
            yield from _walk(x, f"{prefix}{key}.")


def _tree(value: Any) -> str:
    """A Tensor's shape, or a module and all that it holds, indented. Neighbours that are alike stand once."""
    if isinstance(value, Tensor):
        return str(list(value.shape))
    inside = groupby(_inside(value), lambda item: _tree(item[1]))
    lines = [f"{', '.join(str(key) for key, _ in items)}: {text}" for text, items in inside if text]
    if not lines and not isinstance(value, Module):
        return ""
    count = sum(p.size for p in {x for _, x in _walk(value, "") if isinstance(x, Tensor)})
    return "\n".join([type(value).__name__ + f", {count:,} parameters" * bool(count), *lines]).replace("\n", "\n  ")
