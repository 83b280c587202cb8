"""How an op is fused with the one after it, while the model goes on calling one small thing at a time."""

from collections.abc import Callable
from typing import Any

from autograd import Tensor, context


class Deferred(Tensor):
    """compute(*parts), not yet computed. An op that can do that as part of its own work takes the parts instead.

    To anything else it is an ordinary Tensor, because the first look at its content computes it. So a module that is
    put between the two ops is obeyed, and nobody has to ask whether there is one.
    """

    def __init__(self, kind: str, compute: Callable[..., Tensor], *parts: Any) -> None:
        self.kind, self.compute, self.parts, self.is_recorded = kind, compute, parts, context.is_grad_enabled()

    def __getattr__(self, name: str) -> Any:  # called only for what is not there yet
        if name not in ("_data", "requires_grad", "grad", "node", "version"):
            raise AttributeError(name)
        with context.recording(self.is_recorded):
            computed = self.compute(*self.parts)
        vars(self).update(vars(computed) | vars(self), parts=())
        return vars(self)[name]


def parts_of(y: Tensor, kind: str) -> tuple[Any, ...]:
    """Empty, unless y is of this kind and is still to be computed."""
    return y.parts if isinstance(y, Deferred) and y.kind == kind else ()
