"""Multi-head attention over packed sentences, as one op."""

from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from autograd.backend import Array, Backward
from minitransformer.fast.cpu.long_attention import long_attention
from minitransformer.fast.cpu.short_attention import short_attention
from minitransformer.layers.packing import Group, Layout, padded_places

LONG = 128**2  # from this many scores for each head, a sentence is quicker alone, in blocks


class Padding:
    """Moves the rows of the queries, or of the keys, between their packed order and the groups' padded order."""

    def __init__(self, groups: list[tuple[np.ndarray, np.ndarray]], tokens: int) -> None:
        self.shapes = [rows.shape for rows, _ in groups]  # (B, L) for each group
        self.rows = np.concatenate([rows.ravel() for rows, _ in groups] or [np.zeros(0, int)])
        self.filler = np.flatnonzero(~np.concatenate([real.ravel() for _, real in groups] or [np.zeros(0, bool)]))
        self.places = padded_places(groups, tokens)
        self.is_identity = np.array_equal(self.rows, np.arange(tokens)) and not len(self.filler)

    def pad(self, packed: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(packed) if self.is_identity else packed.take(self.rows, axis=0)

    def empty(self, like: np.ndarray) -> np.ndarray:
        """Room for a padded result, and a last row of zeros for tokens that are in no group."""
        padded = np.empty((len(self.rows) + 1, like.shape[1]), like.dtype)
        padded[-1] = 0
        return padded

    def unpad(self, padded: np.ndarray) -> np.ndarray:
        return padded[:-1] if self.is_identity else padded.take(self.places, axis=0)

    def views(self, padded: np.ndarray, heads: int) -> Iterator[np.ndarray]:
        """Each group's rows, seen as [B, h, L, d_k]. BLAS reads and writes these strides directly."""
        start = 0
        for B, L in self.shapes:
            yield padded[start : start + B * L].reshape(B, L, heads, -1).transpose(0, 2, 1, 3)
            start += B * L


class Plan:
    """All that can be worked out from a layout alone. Every layer that shares the layout shares this."""

    def __init__(self, layout: Layout) -> None:
        groups = layout.groups
        self.queries = Padding([(g.query_rows, g.is_query) for g in groups], int(layout.query_lengths.sum()))
        self.keys = Padding([(g.key_rows, g.mask[:, 0, -1]) for g in groups], int(layout.key_lengths.sum()))
        self._biases: dict[tuple[Group, int], np.ndarray | None] = {}

    def bias(self, group: Group, heads: int) -> np.ndarray | None:
        """[B, h, Lq, Lk]: -inf where the mask hides a key. None if it hides none."""
        if (group, heads) not in self._biases:
            (B, Lq), bias = group.is_query.shape, np.where(group.mask, np.float32(0), np.float32(-np.inf))
            full = None if group.mask.all() else np.broadcast_to(bias, (B, heads, Lq, bias.shape[-1])).copy()
            self._biases[group, heads] = full
        return self._biases[group, heads]


_plans: WeakKeyDictionary[Layout, Plan] = WeakKeyDictionary()


def multi_head(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    layout: Layout,
    heads: int,
    p: float = 0.0,
    key: int = 0,
    *biases: Array,
) -> tuple[np.ndarray, Backward]:
    """With relative positions, there is a bias for each group's scores."""
    if layout not in _plans:
        _plans[layout] = Plan(layout)
    plan = _plans[layout]
    queries, keys = plan.queries, plan.keys
    q, k, v = queries.pad(q), keys.pad(k), keys.pad(v)
    out = queries.empty(v)

    backwards: list[Callable[..., Array]] = []
    views = queries.views(q, heads), keys.views(k, heads), keys.views(v, heads), queries.views(out, heads)
    for i, (group, Q, K, V, Out) in enumerate(zip(layout.groups, *views, strict=True)):
        if Q.shape[2] * K.shape[2] > LONG and not p and not biases:
            backwards.append(_one_by_one(Q, K, V, Out, group, layout.causal))
        else:
            backwards.append(short_attention(Q, K, V, Out, plan.bias(group, heads), p, key + i, *biases[i : i + 1]))

    def backward(dout: np.ndarray) -> tuple[np.ndarray | None, ...]:
        dout = queries.pad(dout)
        if len(queries.filler):
            dout[queries.filler] = 0  # padding repeats a real query, which must count only once
        dq, dk, dv = queries.empty(q), keys.empty(k), keys.empty(v)
        views = queries.views(dout, heads), queries.views(dq, heads), keys.views(dk, heads), keys.views(dv, heads)
        dbiases = [fill(*gradients) for fill, *gradients in zip(backwards, *views, strict=True)]
        return queries.unpad(dq), keys.unpad(dk), keys.unpad(dv), None, None, None, None, *dbiases[: len(biases)]

    return queries.unpad(out), backward


def _one_by_one(
    Q: np.ndarray, K: np.ndarray, V: np.ndarray, Out: np.ndarray, group: Group, causal: bool
) -> Callable[..., None]:
    """Each sentence without its padding, whose rows are left unwritten."""
    lengths = zip(group.is_query.sum(1), group.mask[:, 0, -1].sum(1), strict=True)
    real = [(np.s_[b, :, :Lq], np.s_[b, :, :Lk]) for b, (Lq, Lk) in enumerate(lengths)]
    backwards = [long_attention(Q[i], K[j], V[j], Out[i], causal) for i, j in real]

    def backward(dOut: np.ndarray, dQ: np.ndarray, dK: np.ndarray, dV: np.ndarray) -> None:
        for fill, (i, j) in zip(backwards, real, strict=True):
            fill(dOut[i], dQ[i], dK[j], dV[j])

    return backward
