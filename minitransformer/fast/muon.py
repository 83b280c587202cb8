"""Muon on stacks of parameters, for a CPU and for a GPU: a few dozen calls, where it would take one for each."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from autograd import Tensor, array_module
from autograd.backend import Array
from minitransformer.optim import Adam
from minitransformer.threads import Threads
from minitransformer.variations.muon import Muon

STACKED = {"cpu": 1 << 16, "cuda": 1 << 24}  # weights in a stack; on a CPU, its work stays in the cache


class StackedMuon(Muon):
    """The written `update` works on parameters of one shape at once. Threads share the stacks, and `adam` is fused."""

    def __init__(self, parameters: Mapping[str, Tensor], adam: Adam, threads: Threads) -> None:
        super().__init__(parameters)
        self.adam, self.threads = adam, threads

    def step(self) -> None:
        self.steps += 1
        alike = defaultdict(list)
        for name, p in self.parameters.items():
            if p.requires_grad and p.grad is not None:
                alike[p.size, p.shape, self.is_for_muon(name), *self.state[name]].append(name)
                p.version.writes += 1
        stacks: list[list[str]] = []
        for _, names in sorted(alike.items(), reverse=True):  # the largest first, so that the threads end together
            p = self.parameters[names[0]]
            count = max(STACKED[p.device] // max(p.size, 1), 1)
            stacks += (names[first : first + count] for first in range(0, len(names), count))
        self.threads.map(self._update_stack, stacks)

    @np.errstate(all="ignore")  # an infinite gradient is reported by the trainer
    def _update_stack(self, names: list[str]) -> None:
        parameters, states = [self.parameters[name] for name in names], [self.state[name] for name in names]
        if len(names) == 1:
            return self.update(names[0], parameters[0].data, parameters[0].grad, states[0])
        stack = array_module(parameters[0].data).stack
        w: Array = stack([p.data for p in parameters])
        state = {key: stack([each[key] for each in states]) for key in states[0]}
        self.update(names[0], w, stack([p.grad for p in parameters]), state)
        for i, (p, own) in enumerate(zip(parameters, states, strict=True)):
            p.data[...] = w[i]
            own.update({key: x[i] for key, x in state.items()})
