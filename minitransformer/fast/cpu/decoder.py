"""Decoding from a cache that is never reordered.

The plain cache gives each hypothesis its own keys and values, and copies them all whenever hypotheses fork. Here a
sentence has one pool of slots, and a hypothesis sees, by a mask, the slots that its ancestors filled. Only the mask
follows the forks. Most hypotheses soon die out, and a slot that none can see is filled again.
"""

import itertools
from typing import Any

import numpy as np

from autograd import Tensor, log_softmax, no_grad
from autograd.protocols import unwrap
from minitransformer.decoding.cache import CachedDecoder
from minitransformer.decoding.search import best_of
from minitransformer.fast.cpu.best_tokens import best_tokens
from minitransformer.fast.cpu.step_attention import StepLayout, split_heads, step_attention
from minitransformer.fast.deferred import parts_of
from minitransformer.layers.packing import Packed
from minitransformer.model import Transformer

WIDEST_BEAM = 32  # a query meets every slot of its sentence, which costs more than copying once the beam is very wide


class PooledDecoder(CachedDecoder):
    """Does what `CachedDecoder` does, for the models that `fast/choose.py` gives it."""

    @no_grad()
    def __init__(self, model: Transformer, source: Packed) -> None:
        super().__init__(model, source)
        n, position = len(source), np.arange(source.lengths.max())
        self.rows = np.arange(n)  # each sentence's row in the arrays below
        self.source_tokens = source.starts[:, None] + np.minimum(position, source.lengths[:, None] - 1)  # [n, Ls]
        self.sees_source = position < source.lengths[:, None]  # [n, Ls]
        self.sees = np.zeros((n, 1, 0), bool)  # [n, width, slots]: True for an ancestor's slot
        self.positions = np.zeros((n, 0), int)  # [n, slots]: of each slot's token, in its hypothesis
        self.newest = np.zeros((n, 0), int)  # [n, width]: the slots that this step fills
        self.padded: dict[int, list[np.ndarray]] = {}  # k and v, each [n, h, Ls, d_k], by their place in a step
        self.pools: dict[int, list[np.ndarray]] = {}  # k and v, each [n, h, slots or more, d_k], likewise

    @no_grad()
    def step(self, previous: np.ndarray) -> np.ndarray:
        return log_softmax(self.model.logits(self._decode(previous))).data.reshape(*previous.shape, -1)

    @no_grad()
    def best_extensions(self, previous: np.ndarray, log_p: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        """See the function of this name in `decoding/search.py`."""
        y = self._decode(previous)
        with self.model.calling(keeps_logits=False):
            logits = self.model.logits(y)
        if not (parts := parts_of(logits, "logits")):
            return best_of(log_softmax(logits).data.reshape(*previous.shape, -1), log_p, k)
        x, table, bias = map(unwrap, parts)
        log_p, places = best_tokens(x.reshape(*previous.shape, -1), table, log_p, k, bias)
        return log_p, *np.divmod(places, len(table))

    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        """A finished sentence leaves a hole, which one from the last rows fills; the others stay where they are."""
        n, rows = len(sentences), self.rows[sentences]
        sees = self.sees[rows[:, None], parents]
        if (moving := rows >= n).any():
            holes = np.setdiff1d(np.arange(n), rows, assume_unique=True)
            pools = [x[:, :, : sees.shape[2]] for kv in self.pools.values() for x in kv]
            for x in (self.sees_source, self.positions, *pools, *(x for kv in self.padded.values() for x in kv)):
                x[holes] = x[rows[moving]]
            rows[moving] = holes
        self.rows, self.sees = rows, sees[np.argsort(rows)]

    def _multi_head(self, q: Tensor, k: Tensor, v: Tensor, layout: Any, *rest: Any) -> Tensor:
        (n, _, slots), place, heads = self.sees.shape, next(self.places), self.model.config.heads
        kv_heads = k.shape[1] * heads // q.shape[1]
        if layout.causal:
            new = [split_heads(x.data, n, kv_heads) for x in (k, v)]
            pools = self.pools.get(place, [x[:, :, :0] for x in new])
            self.pools[place] = [self._fill(pool, x) for pool, x in zip(pools, new, strict=True)]
            K, V = (pool[:n, :, :slots] for pool in self.pools[place])
        else:
            if place not in self.padded:
                K, V = (split_heads(x.data[self.source_tokens], n, kv_heads) for x in (k, v))
                self.padded[place] = [K.mT.copy().mT, V.copy()]  # laid out as BLAS reads them quickest
            K, V = (x[:n] for x in self.padded[place])
        return Tensor(step_attention(q.data, K, V, layout, heads, extras=rest[-1] if len(rest) > 1 else None))

    def _decode(self, previous: np.ndarray) -> Tensor:
        """[n, width] -> [n * width, d]."""
        n, width = previous.shape
        self.length += 1
        sees = np.concatenate([self.sees, np.zeros((n, width, width), bool)], axis=2)
        self.newest = np.argsort(sees.any(1), axis=1, kind="stable")[:, :width]  # the first slots that none sees
        sees[np.arange(n)[:, None], np.arange(width), self.newest] = True  # each sees its own
        self.sees = sees[:, :, : np.flatnonzero(sees.any((0, 1)))[-1] + 1]
        positions = np.concatenate([self.positions[:n], np.zeros((n, width), int)], axis=1)
        positions[np.arange(n)[:, None], self.newest] = self.length - 1
        self.positions = positions[:, : self.sees.shape[2]]

        sees_source = self.sees_source[:n, None].repeat(width, axis=1)
        causal = StepLayout(np.ones(n * width), np.full(n * width, self.length), True, self._bias(self.sees))
        causal.slot_positions = self.positions
        cross = StepLayout(np.full(n, width), np.full(n, sees_source.shape[2]), False, self._bias(sees_source))
        self.places = itertools.count()
        with self._coming_between():
            y = self.model.decode(previous[np.argsort(self.rows)].ravel(), self.memory, causal, cross).data
        return Tensor(y.reshape(n, width, -1)[self.rows].reshape(y.shape))

    def _bias(self, sees: np.ndarray) -> np.ndarray:
        return np.where(sees, np.float32(0), np.float32(-np.inf))[:, None].repeat(self.model.config.heads, axis=1)

    def _fill(self, pool: np.ndarray, new: np.ndarray) -> np.ndarray:
        (n, h, width, d_k), slots = new.shape, self.sees.shape[2]
        if pool.shape[2] < slots:
            old, pool = pool, np.zeros((n, h, slots + max(slots // 4, 4 * width), d_k), new.dtype)
            pool[:, :, : old.shape[2]] = old[:n]
        pool[np.arange(n)[:, None], :, self.newest] = new.swapaxes(1, 2)
        return pool
