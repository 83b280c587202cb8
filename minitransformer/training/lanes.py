"""Summing the gradient of a batch, shard by shard, on one thread or several.

Gradient accumulation and threads are the same thing here. A lane is one thread's copy of the model, which shares the
weights but has a gradient buffer of its own. The lanes' buffers are summed in a fixed order, so the result repeats.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import Tensor, array_module, context
from autograd.backend import Array, device_of
from minitransformer.base import Model
from minitransformer.errors import UserError
from minitransformer.layers.packing import Pairs, shards
from minitransformer.optim import leaves
from minitransformer.outline import Outline
from minitransformer.threads import Threads

MIN_TOKENS_PER_THREAD = 256  # with less, threads spend their time waiting for Python's lock
MAX_THREADS = 8  # each needs a gradient buffer and its own activations; further cores go to BLAS


def count_lanes(tokens: int, d_model: int, threads: int) -> int:
    """A wide model needs more tokens to pay for a second buffer, and BLAS shares its products well."""
    return min(threads, MAX_THREADS, max(tokens // max(MIN_TOKENS_PER_THREAD, d_model**2 // 600), 1))


class Lanes:
    """Every parameter that is trained becomes a view of one flat buffer, `weights`. Frozen ones stay where they are."""

    def __init__(self, model: Model, threads: Threads, trained: Callable[[Tensor], bool]) -> None:
        self.model, self.threads, self.all = model, threads, in_buffer_order(model)
        self.named = {name: p for name, p in self.all.items() if trained(p)} or self.all
        self.left_out = [p for name, p in self.all.items() if name not in self.named]
        parameters = leaves(self.named.values())
        xp = array_module(model.embedding.data)
        self.weights = Tensor(xp.concatenate([p.data.ravel() for p in parameters]), requires_grad=True)
        for p, view in zip(parameters, _views(self.weights.data, parameters), strict=True):
            p.data, p.version = view, self.weights.version
        self._homes = {p: p.data for p in (self.weights, *parameters)}  # each one's place in the buffer
        self._lanes, self.outline = [_Lane(model, parameters, self.weights)], Outline(model)

    def sum_gradients(
        self,
        batch: Pairs,
        shard_tokens: int,
        learn: Callable[[Model, Pairs, int], Tensor],
        should_stop: Callable[[], bool],
        replay: Any,
    ) -> Array | None:
        """Zero the gradients, then call `learn(model, shard, its number)`, which must add to them, for each shard.

        Return one buffer: the gradients, of which each parameter's `.grad` is a view, and last the sum of the losses.
        """
        tokens = max(len(batch.target.ids), len(batch.source.ids))
        count = count_lanes(tokens, self.model.config.d_model, self.threads.count)
        while len(self._lanes) < count:
            self._lanes.append(self._new_lane())
        lanes, parts = self._lanes[:count], shards(batch, shard_tokens, count)

        @np.errstate(all="ignore")  # a loss that is not finite gets one clear message from the caller
        @context.set_to(context.watching, False)
        def run_shard(index: int) -> None:
            lane = lanes[index % count]
            lane.loss += learn(lane.model, parts[index], index).data

        self.threads.map(lambda lane: lane.zero(originals=lanes[0].parameters), lanes)
        if replay:
            replay.begin_step(self.outline, lanes[0].buffer, [p.requires_grad for p in self.all.values()])
        for first in range(0, len(parts), count):
            if should_stop():
                return None
            self.threads.map(run_shard, range(len(parts))[first : first + count])
        total = lanes[0].sums()
        for lane in lanes[1:]:
            total += lane.sums()
        self.weights.grad = total[:-1]
        return total

    def _new_lane(self) -> "_Lane":
        """The same weights, in the same memory; the trained ones under new Tensors, for gradients of their own."""
        twins = {p: Tensor(p.data, p.requires_grad) for p in self.named.values()}
        arrays = (x for _, x in self.model.named_contents() if device_of(x))  # such as a mask that is changed later
        shared: dict[int, Any] = {id(x): x for x in arrays} | {id(p): twins.get(p, p) for p in self.all.values()}
        replica = copy.deepcopy(self.model, shared | {id(self.model.kernels): self.model.kernels})
        return _Lane(replica, list(twins.values()), self.weights)

    def follow_the_model(self) -> None:
        """Since the last step, a module may have been replaced, or a parameter given a new array."""
        if not self.outline.is_current():
            now = in_buffer_order(self.model)
            for name in now | self.all:
                if now.get(name) is not self.all.get(name):
                    raise UserError(
                        f"the model's Tensor {name} has been added, removed or replaced since the Trainer was made; "
                        "make a new Trainer or, if it is not a weight, keep only its .data in the model"
                    )
            self._lanes, self.outline = self._lanes[:1], Outline(self.model)  # the copies are out of date
        self.bring_home({"trainer.weights": self.weights, **self.named})

    def bring_home(self, named: dict[str, Tensor]) -> None:
        """A parameter that has left the buffer would never be trained again."""
        for name, p in named.items():
            if p.data is not (home := self._homes[p]):
                if (p.shape, p.dtype, p.device) != (home.shape, home.dtype, device_of(home)):
                    raise UserError(
                        f"{name} has changed shape, type or device since the Trainer was made; make a new Trainer"
                    )
                home[...] = p.data
                p.data = home


class _Lane:
    def __init__(self, model: Model, parameters: list[Tensor], weights: Tensor) -> None:
        self.model, self.parameters = model, parameters
        self.buffer = array_module(weights.data).zeros(weights.size + 1, weights.dtype)
        self.views, self.loss = _views(self.buffer, self.parameters), self.buffer[-1:]

    def zero(self, originals: list[Tensor]) -> None:
        """Clear the gradients, and freeze just those parameters that are frozen in the original model."""
        self.buffer.fill(0)
        for p, view, original in zip(self.parameters, self.views, originals, strict=True):
            p.grad, p.requires_grad = view, original.requires_grad

    def sums(self) -> Array:
        for p, view in zip(self.parameters, self.views, strict=True):
            if p.grad is not view and p.grad is not None:  # someone's own backward wrote `p.grad = p.grad + g`
                view[...] = p.grad
            p.grad = view
        return self.buffer


def in_buffer_order(model: Model) -> dict[str, Tensor]:
    """Sorted by name. Checkpoints hold Adam's moments flat, so this order is part of their format.

    A weight that is tied, and so has several names, stands once.
    """
    first_names = {p: name for name, p in sorted(model.named_parameters(), key=lambda named: named[0], reverse=True)}
    return dict(sorted(((name, p) for p, name in first_names.items()), key=lambda named: named[0]))


def _views(buffer: Array, parameters: list[Tensor]) -> list[Array]:
    ends = np.cumsum([p.size for p in parameters]).tolist()
    return [buffer[end - p.size : end].reshape(p.shape) for p, end in zip(parameters, ends, strict=True)]
