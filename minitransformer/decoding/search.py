"""Greedy search and beam search (section 6.1), for many sentences at once. Each stops at its own time."""

from typing import Protocol

import numpy as np

from autograd import array_module
from autograd.backend import Array, device_of, to_device
from minitransformer.layers.packing import EOS, START


class Decoder(Protocol):
    """What a search needs of a model; see `CachedDecoder`."""

    def step(self, previous: np.ndarray) -> Array: ...
    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None: ...


def greedy_search(decoder: Decoder, max_lengths: np.ndarray, end: int = EOS) -> list[list[int]]:
    """Always take the likeliest next token. Returns each sentence's tokens, up to and including EOS."""
    outputs: list[list[int]] = [[] for _ in max_lengths]
    sentences = np.arange(len(max_lengths))  # [n]: those that are not finished
    previous = np.full((len(sentences), 1), START)
    length = 0
    while len(sentences):
        length += 1
        chosen = to_device(decoder.step(previous).argmax(-1), "cpu")  # [n, 1]
        for sentence, (token,) in zip(sentences, chosen.tolist(), strict=True):
            outputs[sentence].append(token)
        going = np.flatnonzero((chosen[:, 0] != end) & (length < max_lengths[sentences]))
        decoder.keep(going, np.zeros((len(going), 1), int))
        sentences, previous = sentences[going], chosen[going]
    return outputs


def length_penalty(length: int | np.ndarray, alpha: float) -> float | np.ndarray:
    """Wu et al. (2016). Each token lowers log P, so without this the shortest translation would tend to win."""
    return ((5 + length) / 6) ** alpha


class Shortlist:
    """For each sentence, the best few translations that have ended: (score, tokens), the best first."""

    def __init__(self, sentences: int, size: int = 1) -> None:
        self.size, self.kept = size, [list[tuple[float, list[int]]]() for _ in range(sentences)]
        self.to_beat = np.full(sentences, -np.inf)  # the score that earns a place

    def offer(self, sentence: int, score: float, tokens: list[int]) -> None:
        kept = self.kept[sentence] = sorted([*self.kept[sentence], (score, tokens)], key=lambda x: -x[0])[: self.size]
        if len(kept) == self.size:
            self.to_beat[sentence] = kept[-1][0]


def beam_search(
    decoder: Decoder,
    max_lengths: np.ndarray,
    beam: int = 4,
    alpha: float = 0.6,
    end: int = EOS,
    best: Shortlist | None = None,
) -> list[list[int]]:
    """Keep the `beam` likeliest beginnings. Return, for each sentence, the best by log P / length_penalty."""
    best = best or Shortlist(len(max_lengths))  # give a longer one, and it will hold the runners-up too
    sentences = np.arange(len(max_lengths))  # [n]: those that are not finished
    tokens = np.full((len(sentences), 1, 1), START)  # [n, width, 1 + length]: the hypotheses; at first, one empty one
    log_p = np.zeros((len(sentences), 1), np.float32)  # [n, width]

    while len(sentences):
        length, each = tokens.shape[2], np.arange(len(sentences))[:, None]

        # At most `beam` candidates end in EOS, so 2 * beam of them leave enough alive.
        log_p, parents, newest = best_extensions(decoder, tokens[:, :, -1], log_p, 2 * beam)  # each [n, 2 * beam]
        tokens = np.concatenate([tokens[each, parents], newest[:, :, None]], axis=2)

        # Candidates that have ended compete with the best translation so far.
        ended = (newest == end) | (length >= max_lengths[sentences, None])
        scores = np.where(ended, log_p / length_penalty(length, alpha), -np.inf)
        for i, j in np.argwhere(scores > best.to_beat[sentences, None]):
            best.offer(sentences[i], scores[i, j], tokens[i, j, 1:].tolist())

        # The others go on. The first to end need not win, so a sentence stops only when none could still pass its best:
        # log P can only fall, and the penalty can grow only until the length limit.
        log_p, live = _largest(np.where(ended, -np.inf, log_p), beam)  # [n, beam]
        hope = log_p[:, 0] / length_penalty(max_lengths[sentences], alpha)
        going = np.flatnonzero(hope > best.to_beat[sentences])
        decoder.keep(going, parents[each, live][going])
        sentences, tokens, log_p = sentences[going], tokens[each, live][going], log_p[going]
    return [kept[0][1] if kept else [] for kept in best.kept]


def best_extensions(decoder: Decoder, previous: np.ndarray, log_p: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """Extend every hypothesis by every token. Return log P, parent and token of each sentence's k likeliest."""
    if hasattr(decoder, "best_extensions"):  # a decoder may know a quicker way to the same answer
        return decoder.best_extensions(previous, log_p, k)
    return best_of(decoder.step(previous), log_p, k)


def best_of(next_log_p: Array, log_p: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """`log_p` [n, width] is of the hypotheses so far, and `next_log_p` [n, width, V] of each one's next token."""
    extended = to_device(log_p, device_of(next_log_p) or "cpu")[:, :, None] + next_log_p
    log_p, candidates = _largest(extended.reshape(len(log_p), -1), k)  # [n, k]
    return log_p, *np.divmod(candidates, next_log_p.shape[2])


def _largest(scores: Array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k largest of each row, in falling order, and their columns. Only these few leave the device."""
    xp, k = array_module(scores), min(k, scores.shape[1])
    columns = xp.argpartition(-scores, k - 1, axis=1)[:, :k]
    values, columns = to_device(xp.take_along_axis(scores, columns, axis=1), "cpu"), to_device(columns, "cpu")
    order = np.lexsort((columns, -values))
    return np.take_along_axis(values, order, 1), np.take_along_axis(columns, order, 1)
