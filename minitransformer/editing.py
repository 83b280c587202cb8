"""Reaching a module's output by the module's name: to replace it here, and to record it in `decoding/tracing.py`."""

import copy
import difflib
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.call import current_call
from minitransformer.errors import UserError
from minitransformer.module import Module

Edit = Callable[[Tensor], Any]
Run = Callable[[], Tensor]


def intercept(module: Module, instead: Callable[[Run], Tensor]) -> None:
    """From now on, calling the module gives `instead(run)`, where `run()` gives what it would have given.

    Python looks for `__call__` on an object's class. So the module is given a subclass, and otherwise stays as it is.
    """
    kind: Any = type(module)

    def call(self: Module, *arguments: Any, **options: Any) -> Tensor:
        return instead(lambda: kind.__call__(self, *arguments, **options))

    module.__class__ = type(kind.__name__, (kind,), {"__call__": call})


@contextmanager
def editing(model: Module, edits: Mapping[str, Edit]) -> Iterator[None]:
    modules = {name: module for name, module in model.named_modules() if callable(module)}
    with ExitStack() as undo:
        undo.callback((in_force := dict(edits)).clear)  # for any copy of the model that is made meanwhile
        for name in edits:
            if name not in modules:
                nearest = difflib.get_close_matches(name, modules, 1, cutoff=0)[0]
                raise UserError(f"no module called {name} has an output; is it {nearest}? print(model) shows them all")
            for other in (other for other in modules if modules[other] is modules[name] and other != name):
                raise UserError(f"{name} is the same module as {other}, so it cannot be edited alone")
            undo.callback(setattr, modules[name], "__class__", type(modules[name]))
            intercept(modules[name], functools.partial(_edited, name, in_force))
        yield


def _edited(name: str, edits: Mapping[str, Edit], run: Run) -> Tensor:
    if not (call := current_call()).obeys_edits or name not in edits:
        return run()
    y = call.kernels.exact(run())
    new = edits[name](y)
    if (shape := getattr(new, "shape", None)) != y.shape:
        raise UserError(f"the edit of {name} was given an output of shape {y.shape}, and must return that, not {shape}")
    if isinstance(new, np.ndarray):
        new = to_device(new, y.device)
    new = new if isinstance(new, Tensor) else Tensor(new)
    return new if new.dtype == y.dtype else new.astype(y.dtype)


def copied(value: Any) -> Any:
    """New modules around the same weights. What is done to them, or by them, leaves the model as it was."""
    if isinstance(value, Module):
        value = copy.copy(value)
        vars(value).update(copied(vars(value)))
    elif type(value) is dict:
        value = {key: copied(x) for key, x in value.items()}
    elif type(value) in (list, tuple):
        value = type(value)(map(copied, value))
    return value
