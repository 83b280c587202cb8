"""Holding a decoder to the rules of `linearised.py`, so that whatever it writes is a tree over the input."""

from typing import NamedTuple

import numpy as np

from autograd.backend import to_device
from minitransformer.data.tokenizer import EOS, SPACE_MARK, Tokenizer
from minitransformer.decoding.search import Decoder
from minitransformer.layers.packing import START, Packed
from minitransformer.tasks.parsing.linearised import is_symbol, is_tag

COPY = 1  # the move that writes the source's next piece. Move 0 is EOS, and each of the others writes a symbol.


class Moves:
    """All that a parser can do at a step. There are far fewer moves than tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        pieces = tokenizer.pieces()
        self.starts_word = np.array([piece.startswith(SPACE_MARK) for piece in pieces])  # [V]
        own = range(tokenizer.first_symbol, len(pieces))
        symbols = {i: pieces[i][1:] for i in own if self.starts_word[i] and is_symbol(pieces[i][1:])}
        self.tokens, self.symbols = np.array([tokenizer.end] * 2 + [*symbols]), ["", "", *symbols.values()]
        self.is_tag = np.array([is_tag(symbol) for symbol in self.symbols])
        self.opens = np.array([symbol.startswith("(") for symbol in self.symbols]) & ~self.is_tag
        self.closer = {int(move): self.symbols.index(f"){self.symbols[move][1:]}") for move in self.opens.nonzero()[0]}

    def fewest(self, source: np.ndarray) -> int:
        """The length of a tree without brackets: each piece of the source, its EOS, and a tag for each word."""
        return len(source) + int(self.starts_word[source].sum())


class State(NamedTuple):
    """Where one hypothesis stands."""

    spare: int  # brackets that it may still write, within the limit on its length
    copied: int = 0  # pieces of the source
    tagged: bool = True  # whether the last word that it copied has its tag
    just_opened: bool = False
    closers: tuple[int, ...] = ()  # for each open bracket, the move that closes it; the innermost last


class WellFormed:
    """A decoder over moves, made from one over tokens. A move that breaks a rule has probability 0."""

    def __init__(self, decoder: Decoder, moves: Moves, source: Packed, max_lengths: np.ndarray) -> None:
        self.decoder, self.moves, self.sources = decoder, moves, np.split(source.ids, source.starts[1:])
        spare = [int(limit) - moves.fewest(ids) for ids, limit in zip(self.sources, max_lengths, strict=True)]
        self.states = [[State(count)] for count in spare]  # [n][width]
        self.legal = np.zeros((len(source), 1, len(moves.tokens)), bool)  # [n, width, moves]

    def step(self, previous: np.ndarray) -> np.ndarray:
        """Given each hypothesis's newest move [n, width], return the log-probabilities of its next."""
        tokens, legal = np.full(previous.shape, START), np.zeros_like(self.legal)
        for (i, j), move in np.ndenumerate(previous):
            state, source = self.states[i][j], self.sources[i]
            if move != START:
                if move == EOS or not self.legal[i, j, move]:  # with too few legal moves, a beam is filled with others
                    continue
                tokens[i, j] = source[state.copied] if move == COPY else self.moves.tokens[move]
                state = self.states[i][j] = self._after(state, int(move))
            self._mark_legal(state, source, legal[i, j])
        self.legal = legal

        # The model's probabilities are shared out again among the legal moves, so a forced move costs nothing.
        log_p = to_device(self.decoder.step(tokens)[:, :, self.moves.tokens], "cpu")
        total = np.logaddexp.reduce(log_p, axis=-1, keepdims=True, where=legal, initial=-np.inf)
        return np.where(legal, log_p - total, -np.inf)

    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        self.decoder.keep(sentences, parents)
        self.sources = [self.sources[i] for i in sentences]
        self.states = [[self.states[i][j] for j in row] for i, row in zip(sentences, parents, strict=True)]
        self.legal = self.legal[sentences[:, None], parents]

    def _mark_legal(self, state: State, source: np.ndarray, legal: np.ndarray) -> None:
        is_last = state.copied == len(source) - 1
        if state.tagged or not (
            is_last or self.moves.starts_word[source[state.copied]]
        ):  # between words, or inside one
            legal[EOS if is_last else COPY] = True
            return
        legal |= self.moves.is_tag
        if state.spare:
            legal |= self.moves.opens
            if state.closers and not state.just_opened:  # a bracket must hold a word
                legal[state.closers[-1]] = True

    def _after(self, state: State, move: int) -> State:
        if move == COPY:
            return state._replace(copied=state.copied + 1, tagged=False)
        if self.moves.is_tag[move]:
            return state._replace(tagged=True, just_opened=False)
        if self.moves.opens[move]:
            closers = (*state.closers, self.moves.closer[move])
            return state._replace(spare=state.spare - 1, just_opened=True, closers=closers)
        return state._replace(spare=state.spare - 1, closers=state.closers[:-1])
