"""What belongs to one call of a model. It travels beside the arguments, so that no module has to pass it on.

A model opens the call, and any module inside it can ask for `current_call()`. Each thread has its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from autograd import Tensor
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.dropout import NO_DROP, Drop, Noise


@dataclass
class Call:
    model: Any = None  # None for a module that is called on its own
    kernels: Kernels = PLAIN
    noise: Noise | None = None  # dropout's keys; only training has them
    layer: int = 0  # the one that is running, counting from 0
    layout: Any = None  # the Layout of that layer's self-attention, which says where the sentences end
    terms: dict[str, Tensor] = field(default_factory=dict)  # what parts have added to the loss
    keeps_logits: bool = True  # False if only their loss is wanted, so that fused code need never store them
    obeys_edits: bool = True  # those of `model.editing`

    def drop(self, p: float) -> Drop:
        """Dropout for the next place in the model that asks for it."""
        return Drop(p, self.noise.next_key()) if self.noise and p else NO_DROP


_CALL = ContextVar("call", default=Call())  # noqa: B039
current_call = _CALL.get


@contextmanager
def calling(model: Any, noise: Noise | None = None, **changes: Any) -> Iterator[Call]:
    """Open a call of the model. If one is open already, go on with it, but for these changes."""
    outer = current_call()
    if outer.model is not model:
        outer = Call(model, model.kernels)
    changes |= {"noise": noise} if noise else {}
    call = Call(**vars(outer) | changes) if changes else outer
    token = _CALL.set(call)
    try:
        yield call
    finally:
        _CALL.reset(token)


def add_loss(name: str, values: Tensor) -> None:
    """Add a term to the training loss: a value for each token, [T]. Outside training, this does nothing.

    The values are summed, as the cross-entropy is. A mean would be over one shard, and so would depend on the shards.
    """
    if values.ndim != 1:
        raise ValueError(f"add_loss needs a value for each token, [T], and sums them itself; {name} is {values.shape}")
    if (call := current_call()).noise:
        call.terms[name] = call.terms.get(name, 0) + values.sum()
