"""Reading a given translation, with no search: how likely each token is, and all that the layers made on the way."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd import Tensor, array_module, log_softmax, no_grad
from autograd.backend import to_device
from minitransformer.base import Model
from minitransformer.editing import Run, copied, intercept
from minitransformer.kernels import METHODS, Kernels
from minitransformer.layers.attention import grouped
from minitransformer.layers.packing import Layout, Pairs
from minitransformer.threads import Threads

TOKENS_AT_ONCE = 512  # each has a row of logits
LAYER = r"(encoder|decoder)\.(?:[^.\d][^.]*\.)*(\d+)"  # its name: decoder.3; or in a wrapped stack, decoder.inner.3


@dataclass(frozen=True, eq=False)
class Trace:
    """One pass over one pair. Every Tensor lies on the way to `log_p`, so `autograd.grad` can be asked about it."""

    source: list[str]  # the S pieces; one that begins a word begins with a space
    target: list[str]  # the T pieces. Row i of the decoder's arrays is the step that writes target[i].
    log_p: Tensor  # [T]: of each target piece
    logits: Tensor  # [T, V]
    outputs: dict[str, Tensor]  # every module's, by its name
    states: dict[str, list[Any]]  # "encoder" [S, d], "decoder" [T, d]: the embeddings, then each layer's output
    attention: dict[str, list[Any]]  # "encoder", "decoder", "cross": each layer's weights, [heads, queries, keys]

    def __repr__(self) -> str:
        return f"<Trace of {len(self.source)} source and {len(self.target)} target pieces; {len(self.outputs)} outputs>"


def log_probabilities(model: Model, pairs: Pairs, threads: Threads) -> list[np.ndarray]:
    """An array for each pair, with an entry for each target token."""

    @no_grad()
    def of_some(among: np.ndarray) -> list[np.ndarray]:
        some = pairs.select(among)
        return np.split(to_device(_log_p(model(some.source, some.target), some).data, "cpu"), some.target.starts[1:])

    if not len(pairs):
        return []
    part = np.cumsum(np.maximum(pairs.source.lengths, pairs.target.lengths)) // TOKENS_AT_ONCE
    parts = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(part)) + 1)
    return [log_p for found in threads.map(of_some, parts) for log_p in found]


def _log_p(logits: Tensor, pairs: Pairs) -> Tensor:
    return log_softmax(logits)[np.arange(pairs.tokens), pairs.target.ids] if logits.size else logits.reshape(0)


def trace(model: Model, pair: Pairs, source: list[str], target: list[str]) -> Trace:
    """The model's own code runs, with a recorder around each module. `target` may leave out the last pieces."""
    outputs: dict[str, Tensor] = {}
    weights: dict[tuple[str, int], Tensor] = {}  # by kind and layer
    running: list[str] = []  # the modules that have been called and have not yet returned
    kernels = model.kernels  # fused ops have no second `grad`, so unless they are your own, the written ones run
    if not set(kernels.replaced) & set(METHODS):
        kernels = Kernels(kernels.attention, kernels.layer_norm)

    def record(name: str, run: Run) -> Tensor:
        running.append(name)
        outputs[name] = run()
        return outputs[running.pop()]

    def multi_head(q: Tensor, k: Tensor, v: Tensor, layout: Layout, heads: int, *rest: Any) -> Tensor:
        k, v = grouped(k, v, q.shape[1] // heads, heads) if k.shape[1] < q.shape[1] else (k, v)
        written = kernels.multi_head(q, k, v, layout, heads, *rest)
        # Attention returns weights @ values. With the identity for each head's values, that is the weights.
        identity = Tensor(to_device(np.tile(np.eye(len(k), dtype=v.dtype), heads), v.device))
        with suppress(ValueError):  # an attention of your own may need values of the usual width, or do more than mix
            found = kernels.multi_head(q, k, identity, layout, heads, *rest).reshape(len(q), heads, -1).swapaxes(0, 1)
            out = (found @ v.reshape(len(v), heads, -1).swapaxes(0, 1)).swapaxes(0, 1).reshape(len(q), -1)
            layer, tolerance = re.match(LAYER, running[-1]), 1e-4 * float(abs(v.data).max())
            only_mixes = array_module(v.data).allclose(out.data, written.data, atol=tolerance)
            if layer and only_mixes and ".feed_forward" not in running[-1]:
                weights.setdefault(("cross" if layout.cross else layer[1], int(layer[2])), found)
                return out
        return written

    watched = copied(model)
    watched.kernels = kernels.intercepted(multi_head=multi_head)
    for name, module in watched.named_modules():
        intercept(module, functools.partial(record, name))
    logits = watched(pair.source, pair.target)

    # A layer that is no module, or has no attention of ours, gets None in these lists.
    layers = [found for name, _ in model.named_contents() if (found := re.fullmatch(LAYER, name))]
    stacks = {stack: [x[0] for x in layers if x[1] == stack] for stack in dict.fromkeys(x[1] for x in layers)}
    states = {stack: [outputs.get(name) for name in (f"{stack}_input", *names)] for stack, names in stacks.items()}
    stacks |= {"cross": stacks["decoder"]} if len(stacks) == 2 else {}
    attention = {kind: [weights.get((kind, n)) for n in range(len(names))] for kind, names in stacks.items()}
    return Trace(source, target, _log_p(logits, pair)[: len(target)], logits, outputs, states, attention)
