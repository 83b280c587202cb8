"""Summing the gradient of a batch, shard by shard, on one thread or several.

Gradient accumulation and threads are the same thing here. A lane is one thread's copy of the model, which shares the
weights but has a gradient buffer of its own. The lanes' buffers are summed in a fixed order, so the result repeats.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import Tensor, array_module, context
from autograd.backend import Array, device_of
from minitransformer.errors import UserError
from minitransformer.fast.outline import Outline
from minitransformer.fast.sizing import choose_threads
from minitransformer.layers.packing import Pairs
from minitransformer.model import Transformer
from minitransformer.optim import leaves

MIN_TOKENS_PER_THREAD = 256  # with less, threads spend their time waiting for Python's lock
MAX_THREADS = 8  # each needs a gradient buffer and its own activations; further cores go to BLAS


class Lanes:
    """Owns the model's memory: every parameter becomes a view of one flat buffer, `weights`."""

    def __init__(self, model: Transformer, threads: int | None) -> None:
        self.model, self.threads, self.named = model, choose_threads(model, threads), _in_buffer_order(model)
        parameters = leaves(self.named.values())
        xp = array_module(model.embedding.data)
        self.weights = Tensor(xp.concatenate([p.data.ravel() for p in parameters]), requires_grad=True)
        for p, view in zip(parameters, _views(self.weights.data, parameters), strict=True):
            p.data, p.version = view, self.weights.version
        self._homes = {p: p.data for p in (self.weights, *parameters)}  # each one's place in the buffer
        self._lanes, self._outline = [_Lane(model, self.weights)], Outline(model)
        self.replay: Any = None  # on a GPU, what stands in for the model; see `cuda/replay.py`

    def sum_gradients(
        self,
        batch: Pairs,
        shard_tokens: int,
        learn: Callable[[Transformer, Pairs, int], Tensor],
        should_stop: Callable[[], bool],
    ) -> Array | None:
        """Zero the gradients, then call `learn(model, shard, its number)`, which must add to them, for each shard.

        Return one buffer: the gradients, of which each parameter's `.grad` is a view, and last the sum of the losses.
        """
        self.follow_the_model()
        count = min(self.threads.count, MAX_THREADS, max(batch.tokens // MIN_TOKENS_PER_THREAD, 1))
        self._lanes = [lane for lane in self._lanes if lane.model.kernels is self.model.kernels]
        while len(self._lanes) < count:
            self._lanes.append(_Lane(_replica(self.model), self.weights))
        lanes, parts = self._lanes[:count], shards(batch, shard_tokens, count)

        @np.errstate(all="ignore")  # a loss that is not finite gets one clear message from the caller
        @context.set_to(context.watching, False)
        def run_shard(index: int) -> None:
            lane = lanes[index % count]
            lane.loss += learn(self.replay or lane.model, parts[index], index).data

        self.threads.map(lambda lane: lane.zero(originals=lanes[0].parameters), lanes)
        if self.replay:
            self.replay.begin_step(self._outline, lanes[0].buffer, all(p.requires_grad for p in lanes[0].parameters))
        for first in range(0, len(parts), count):
            if should_stop():
                return None
            self.threads.map(run_shard, range(len(parts))[first : first + count])
        total = lanes[0].sums()
        for lane in lanes[1:]:
            total += lane.sums()
        self.weights.grad = total[:-1]
        return total

    def sum(self, pairs: Pairs, shard_tokens: int, measure: Callable[[Pairs], float]) -> float:
        return sum(self.threads.map(measure, shards(pairs, shard_tokens, min(self.threads.count, MAX_THREADS))))

    def follow_the_model(self) -> None:
        """A parameter that has left the buffer would never be trained again. After `p.data = array`, bring it back."""
        if not self._outline.is_current():
            named = _in_buffer_order(self.model)
            for name in named | self.named:
                if named.get(name) is not self.named.get(name):
                    raise UserError(
                        f"the model's Tensor {name} has been added, removed or replaced since the Trainer was made; "
                        "make a new Trainer or, if it is not a weight, keep only its .data in the model"
                    )
            self._outline = Outline(self.model)
        self.bring_home({"trainer.weights": self.weights, **self.named})

    def bring_home(self, named: dict[str, Tensor]) -> None:
        for name, p in named.items():
            if p.data is not (home := self._homes[p]):
                if (p.shape, p.dtype, p.device) != (home.shape, home.dtype, device_of(home)):
                    raise UserError(
                        f"{name} has changed shape, type or device since the Trainer was made; make a new Trainer"
                    )
                home[...] = p.data
                p.data = home


class _Lane:
    def __init__(self, model: Transformer, weights: Tensor) -> None:
        self.model, self.parameters = model, list(_in_buffer_order(model).values())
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


def _in_buffer_order(model: Transformer) -> dict[str, Tensor]:
    """Sorted by name. Checkpoints hold Adam's moments flat, so this order is part of their format.

    A weight that is tied, and so has several names, stands once.
    """
    first_names = {p: name for name, p in sorted(model.named_parameters(), key=lambda named: named[0], reverse=True)}
    return dict(sorted(((name, p) for p, name in first_names.items()), key=lambda named: named[0]))


def _views(buffer: Array, parameters: list[Tensor]) -> list[Array]:
    ends = np.cumsum([p.size for p in parameters]).tolist()
    return [buffer[end - p.size : end].reshape(p.shape) for p, end in zip(parameters, ends, strict=True)]


def _replica(model: Transformer) -> Transformer:
    """The same weights, in the same memory, under new Tensors that can have gradients of their own."""
    shared: dict[int, object] = {id(p): Tensor(p.data, p.requires_grad) for p in model.parameters()}
    return copy.deepcopy(model, {**shared, id(model.kernels): model.kernels})


def shards(batch: Pairs, shard_tokens: int, workers: int = 1) -> list[Pairs]:
    """Cut a batch into parts of about equal cost, each of similar lengths, and as many for each worker.

    A shard's cost is what it needs in memory and time: its tokens, plus its attention area, which grows as the square
    of a sentence's length. It stays within `shard_tokens`, give or take one sentence.
    """
    s, t = batch.source.lengths, batch.target.lengths
    order = np.argsort(np.maximum(s, t), kind="stable")
    cost = ((s + 2 * t) / 3 + (s * s + t * t + s * t) / 1024)[order]  # a target token does about twice the work
    count = workers * math.ceil(cost.sum() / (workers * shard_tokens))
    shard_of = (np.cumsum(cost) - cost / 2) * count // max(cost.sum(), 1)
    return [batch.select(order[shard_of == shard]) for shard in np.unique(shard_of)]
