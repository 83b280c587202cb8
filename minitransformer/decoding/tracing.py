"""Reading a given translation, with no search: how likely each token is, and all that the layers made on the way."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd import Tensor, array_module, log_softmax, no_grad
from autograd.backend import to_device
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.fast.threads import Threads
from minitransformer.kernels import Kernels
from minitransformer.layers.packing import Layout, Pairs
from minitransformer.model import Stack, Transformer

TOKENS_AT_ONCE = 512  # each has a row of logits


@dataclass(frozen=True, eq=False)
class Trace:
    """One pass over one pair. Every Tensor lies on the way to `log_p`, so `autograd.grad` can be asked about it."""

    source: list[str]  # the S pieces; one that begins a word begins with a space
    target: list[str]  # the T pieces. Row i of the decoder's arrays is the step that writes target[i].
    log_p: Tensor  # [T]: of each target piece
    states: dict[str, list[Tensor]]  # "encoder" [S, d], "decoder" [T, d]: the embeddings, then each layer's output
    attention: dict[str, list[Tensor]]  # "encoder", "decoder", "cross": each layer's weights, [heads, queries, keys]

    def __repr__(self) -> str:
        layers = ", ".join(f"{kind} {len(x)} x {list(x[0].shape)}" for kind, x in self.attention.items())
        return f"<Trace of {len(self.source)} source and {len(self.target)} target pieces; attention: {layers}>"


def log_probabilities(model: Transformer, pairs: Pairs, threads: Threads) -> list[np.ndarray]:
    """An array for each pair, with an entry for each target token."""

    @no_grad()
    def of_some(among: np.ndarray) -> list[np.ndarray]:
        some = pairs.select(among)
        return np.split(to_device(_log_p(model, some).data, "cpu"), some.target.starts[1:])

    if not len(pairs):
        return []
    part = np.cumsum(np.maximum(pairs.source.lengths, pairs.target.lengths)) // TOKENS_AT_ONCE
    parts = np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(part)) + 1)
    return [log_p for found in threads.map(of_some, parts) for log_p in found]


def _log_p(model: Transformer, pairs: Pairs) -> Tensor:
    return log_softmax(model(pairs.source, pairs.target))[np.arange(pairs.tokens), pairs.target.ids]


def trace(model: Transformer, tokenizer: Tokenizer, pair: Pairs) -> Trace:
    """The model's own code runs, with a recorder around each layer and each attention."""
    states: dict[str, list[Tensor]] = {"encoder": [], "decoder": []}
    recorded: list[Tensor] = []

    class Recording(Kernels):
        def multi_head(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout, heads: int, *rest: Any) -> Tensor:
            # Attention returns weights @ values. With the identity for each head's values, that is the weights.
            identity = Tensor(to_device(np.tile(np.eye(len(k), dtype=v.dtype), heads), v.device))
            weights = super().multi_head(q, k, identity, layout, heads, *rest).reshape(len(q), heads, -1).swapaxes(0, 1)
            recorded.append(weights)
            out = (weights @ v.reshape(len(v), heads, -1).swapaxes(0, 1)).swapaxes(0, 1).reshape(len(q), -1)
            written = super().multi_head(q, k, v, layout, heads, *rest)  # an attention of your own may do more than mix
            tolerance = 1e-5 * float(abs(v.data).max())
            return out if array_module(v.data).allclose(out.data, written.data, atol=tolerance) else written

    def through(layer: Any, kept: list[Tensor], x: Tensor, *rest: Any) -> Tensor:
        kept += [] if kept else [x]
        kept.append(layer(x, *rest))
        return kept[-1]

    watched = copy.deepcopy(model, {id(p): p for p in model.parameters()} | {id(model.kernels): model.kernels})
    watched.kernels = Recording(attention=model.kernels.attention, layer_norm=model.kernels.layer_norm)
    for name, kept in states.items():
        stack = getattr(watched, name)
        setattr(watched, name, Stack(functools.partial(through, x, kept) if x in stack.layers else x for x in stack))
    log_p = _log_p(watched, pair)

    # All the encoder's layers run first. Then each decoder layer attends to the target, and to any source.
    n = len(model.encoder.layers)
    attention = {"encoder": recorded[:n], "decoder": recorded[n::2], "cross": recorded[n + 1 :: 2]}
    source, target = (tokenizer.labels(side.ids) for side in (pair.source, pair.target))
    if not n:  # a language model's last row reads the text's last piece; what it should write is not known
        return Trace(source, target[:-1], log_p[:-1], {"decoder": states["decoder"]}, {"decoder": recorded})
    return Trace(source, target, log_p, states, attention)
