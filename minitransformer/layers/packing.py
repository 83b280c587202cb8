"""Sentences laid end to end, without padding.

Activations are [T, d]: one row for each real token of the batch. Every layer but attention treats the rows alike, so
only attention needs to know where sentences end. All arrays here are NumPy's, whichever device the model is on.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

START = -1  # stands before each target sentence; its embedding is the zero vector
EOS = 0  # ends each sentence


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """The row at which each sentence starts: lengths [2, 3, 1] give [0, 2, 5]."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Count up from each start: starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]."""
    return np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())


def check_ids(ids: np.ndarray, lowest: int, vocab_size: int) -> None:
    """A GPU would not complain of an id outside the table; it would read something else."""
    if ids.size and not lowest <= ids.min() <= ids.max() < vocab_size:
        raise ValueError(f"token ids must be from 0 to {vocab_size - 1}")


@dataclass(frozen=True, eq=False)
class Packed:
    """The token ids of some sentences."""

    ids: np.ndarray  # [T]
    lengths: np.ndarray  # [B]
    scored: np.ndarray | None = None  # [T] booleans: in a target, the tokens that the loss counts, if not all
    before: np.ndarray | None = None  # [B]: in a target, the token that is read before each sentence, if not START

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]]) -> "Packed":
        listed = list(sentences)
        return cls(np.fromiter(chain.from_iterable(listed), np.int32), np.array([len(s) for s in listed], np.int64))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(self.lengths)

    def select(self, sentences: np.ndarray) -> "Packed":
        lengths = self.lengths[sentences].astype(np.int64)  # a stored corpus has narrower types than a batch
        rows = ranges(self.starts[sentences], lengths)
        scored = None if self.scored is None else self.scored[rows]
        before = None if self.before is None else self.before[sentences]
        return Packed(self.ids[rows].astype(np.int32, copy=False), lengths, scored, before)

    def shifted_right(self) -> np.ndarray:
        """The decoder's input: at each position, the token before the one that it must predict (section 3.1)."""
        previous = np.roll(self.ids, 1).astype(np.int32)
        previous[self.starts[self.lengths > 0]] = START if self.before is None else self.before[self.lengths > 0]
        return previous


@dataclass(frozen=True, eq=False)
class Pairs:
    """Encoded sentences and their translations: a corpus, a batch of it, or a shard of a batch."""

    source: Packed
    target: Packed

    def __len__(self) -> int:
        return len(self.source)

    @property
    def tokens(self) -> int:
        """Target tokens, each sentence's EOS included: the number of predictions that the loss sums over."""
        return len(self.target.ids) if self.target.scored is None else int(np.count_nonzero(self.target.scored))

    def select(self, sentences: np.ndarray) -> "Pairs":
        return Pairs(self.source.select(sentences), self.target.select(sentences))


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


@dataclass(frozen=True, eq=False)
class Group:
    """Sentences of similar length, padded to the longest of them."""

    query_rows: np.ndarray  # [B, Lq]: the packed row for each padded position; padding repeats the sentence's last row
    key_rows: np.ndarray  # [B, Lk]
    is_query: np.ndarray  # [B, Lq]: False for padding
    mask: np.ndarray  # [B, 1, Lq or 1, Lk]: True where the query may see the key
    query_positions: np.ndarray  # [1 or B, 1, Lq, 1]: each query's position in its sentence


class Layout:
    """Which queries see which keys: each sentence's queries see that sentence's keys, and no others.

    If `causal`, the queries are the last positions of the sentence, and none sees a key after its own. So with one
    query and many keys, it is one step of decoding from a cache. If `cross`, the queries are a target's, and the keys
    are its source's.
    """

    def __init__(
        self, query_lengths: ArrayLike, key_lengths: ArrayLike, causal: bool = False, cross: bool = False
    ) -> None:
        self.query_lengths = np.asarray(query_lengths, np.int64)  # [B]
        self.key_lengths = np.asarray(key_lengths, np.int64)  # [B]
        self.causal, self.cross = causal, cross
        if self.query_lengths.shape != self.key_lengths.shape:
            raise ValueError(f"{len(self.query_lengths)} sentences of queries, but {len(self.key_lengths)} of keys")
        if causal and (self.query_lengths > self.key_lengths).any():
            raise ValueError("in causal attention a sentence cannot have more queries than keys")

    @cached_property
    def positions(self) -> np.ndarray:
        """[T]: in self-attention, each query's position in its sentence."""
        return ranges(self.key_lengths - self.query_lengths, self.query_lengths)

    @cached_property
    def groups(self) -> list[Group]:
        """Lengths up to 16 go together, then up to 32, and so on: a long sentence never pads its short neighbours."""
        longer_side = np.maximum(self.query_lengths, self.key_lengths)
        size_class = np.ceil(np.log2(np.maximum(longer_side, 16)))
        attends = (self.query_lengths > 0) & (self.key_lengths > 0)
        return [self._group(np.flatnonzero(attends & (size_class == size))) for size in np.unique(size_class[attends])]

    @cached_property
    def repack(self) -> np.ndarray:
        """[T]: where each query is among all the groups' padded rows; -1 for one that has no key to see."""
        return padded_places([(g.query_rows, g.is_query) for g in self.groups], int(self.query_lengths.sum()))

    def _group(self, sentences: np.ndarray) -> Group:
        query_lengths, key_lengths = self.query_lengths[sentences, None], self.key_lengths[sentences, None]  # [B, 1]
        i, j = np.arange(query_lengths.max()), np.arange(key_lengths.max())  # [Lq], [Lk]
        mask = (j < key_lengths)[:, None, :]  # [B, 1, Lk]: no query sees padding
        earlier = (key_lengths - query_lengths) * self.causal  # [B, 1]: positions that are already in a cache
        positions = (i + (earlier if np.ptp(earlier) else earlier[:1]))[:, :, None]  # [1 or B, Lq, 1]
        if self.causal:
            mask = mask & (j <= positions)  # [B, Lq, Lk]
        return Group(
            query_rows=starts_of(self.query_lengths)[sentences, None] + np.minimum(i, query_lengths - 1),
            key_rows=starts_of(self.key_lengths)[sentences, None] + np.minimum(j, key_lengths - 1),
            is_query=i < query_lengths,
            mask=mask[:, None],
            query_positions=positions[:, None],
        )


def padded_places(groups: Iterable[tuple[np.ndarray, np.ndarray]], tokens: int) -> np.ndarray:
    """Undo padding. Given each group's (rows, which of them are real), find each packed row among them all, or -1."""
    places, offset = np.full(tokens, -1), 0
    for rows, is_real in groups:
        places[rows[is_real]] = offset + np.flatnonzero(is_real)
        offset += rows.size
    return places
