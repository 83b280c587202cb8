"""What a model is made of at this moment, so that whatever relies on that can tell when it has been changed."""

import functools
from itertools import chain
from operator import is_
from typing import Any

from minitransformer.module import Module
from minitransformer.parts import is_ours


class Outline:
    """Everything that the model's modules, lists and dictionaries hold now, and each module's class."""

    def __init__(self, model: Module) -> None:
        inside = [model, *(x for _, x in model.named_contents())]
        self._modules = [x for x in inside if isinstance(x, Module)]
        holders = [x for x in inside if isinstance(x, dict | list)] + [vars(x) for x in self._modules]
        holders += [x for module in self._modules for x in vars(module).values() if isinstance(x, list)]  # a Stack's
        self._views = [x.values() if isinstance(x, dict) else x for x in holders]  # they follow any change
        self._held = self._now()

    def is_current(self) -> bool:
        return len(now := self._now()) == len(self._held) and all(map(is_, now, self._held))

    def _now(self) -> list[Any]:
        return [*chain.from_iterable(self._views), *map(type, self._modules)]


def behaviour(module: Module) -> list[type]:
    """The classes that say what a module does. A subclass that has no method but `__init__` is not among them."""
    return list(filter(_has_methods, type(module).__mro__[:-1]))


@functools.lru_cache(maxsize=256)
def _has_methods(kind: type) -> bool:
    return any(hasattr(x, "__get__") and name not in ("__init__", "__dict__") for name, x in vars(kind).items())


def own_code(model: Module) -> list[str]:
    """The names of the modules and functions in the model that are not the library's. The model's own name is ""."""
    inside = [("", model), *model.named_contents()]
    code = {name: behaviour(x) if isinstance(x, Module) else [x] * callable(x) for name, x in inside}
    return [name for name, written in code.items() if not all(map(is_ours, written))]
