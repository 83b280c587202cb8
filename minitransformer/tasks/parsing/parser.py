"""Sentences in, trees out (section 6.3)."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from minitransformer.decoding.search import Decoder
from minitransformer.errors import UserError
from minitransformer.layers.packing import EOS, Packed
from minitransformer.tasks.parsing.linearised import build_tree
from minitransformer.tasks.parsing.trees import Tree, words_of
from minitransformer.tasks.parsing.well_formed import Moves, WellFormed
from minitransformer.tasks.translation.translator import Translator

EXTRA_LENGTH = 300  # brackets in a tree, at most, beyond its words and their tags
MAX_TOKENS = 2048  # of a sentence with its tags


class Parser(Translator):
    takes_prefix, end = False, EOS  # its search is over moves

    def parse(
        self, sentences: Iterable[str], beam: int | None = None, alpha: float | None = None, *, first_line: int = 1
    ) -> list[Tree]:
        """A tree over exactly the words of each sentence. Spaces must part the words, and the punctuation too."""
        if isinstance(sentences, str):
            raise TypeError("parse takes a list of sentences; write parse([sentence])")
        words = [words_of(sentence) for sentence in sentences]
        encoded = [np.array(self.tokenizer.encode(" ".join(each))) for each in words]
        fewest = np.array([self._moves.fewest(ids) for ids in encoded], int)
        self._refuse_long(fewest, MAX_TOKENS, first_line + np.arange(len(words)), "tokens with its tags")
        found = self.search(Packed.of(ids.tolist() for ids in encoded), fewest + EXTRA_LENGTH, beam, alpha)
        symbols = ([self._moves.symbols[move] for move in moves] for moves in found)
        return [build_tree(each, filter(None, written)) for each, written in zip(words, symbols, strict=True)]

    def translate(
        self, sentences: Iterable[str], beam: int | None = None, alpha: float | None = None, *, first_line: int = 1
    ) -> list[str]:
        """Each sentence's tree, in Penn brackets on one line. A blank sentence gives a blank line."""
        return [str(tree) if tree.words else "" for tree in self.parse(sentences, beam, alpha, first_line=first_line)]

    def _for_translators_only(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("a parser gives one tree for each line, and no scores; --n-best, --sample and --json translate")

    n_best = sample = score = trace = _for_translators_only

    @cached_property
    def _moves(self) -> Moves:
        return Moves(self.tokenizer)

    def _constrained(self, decoder: Decoder, sources: Packed, max_lengths: np.ndarray) -> Decoder:
        return WellFormed(decoder, self._moves, sources, max_lengths)
