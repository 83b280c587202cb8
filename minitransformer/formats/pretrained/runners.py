"""Where a pretrained model must be used otherwise than one of our own."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from minitransformer.console.streams import say
from minitransformer.tasks.translation.cleaning import clean_source
from minitransformer.tasks.translation.translator import Lines, Translator

STRETCH = 2.0  # their vocabularies can take far more pieces for the translation than for its source


class PretrainedTranslator(Translator):
    tokenizer: Any
    known_prefixes: tuple[str, ...] = ()  # a sentence that begins with one of these needs no other
    unread = 0  # how many sentences held characters that the vocabulary lacks

    def sentences_of(self, line: str) -> list[str]:
        """Translators were trained on single sentences, and may stop after the first. T5's other tasks read it all."""
        text = clean_source(line)
        typed = next(filter(text.startswith, (*self.known_prefixes, *re.findall(r"^>>\w+<<", text))), "")
        if self.known_prefixes and not (typed or self.prefix).startswith("translate"):
            return [text] if text else []
        return [f"{typed} {x}".strip() for x in super().sentences_of(text.removeprefix(typed))]

    def source_ids(self, sentence: str) -> list[int]:
        is_told = sentence.startswith(self.known_prefixes)
        return self.tokenizer.encode(sentence) if is_told else super().source_ids(sentence)

    def _read(self, lines: Iterable[str], first_line: int) -> Lines:
        read = super()._read(lines, first_line)
        owners = np.repeat(np.arange(len(read.sources)), read.sources.lengths)
        self.unread += len(np.unique(owners[read.sources.ids == self.tokenizer.unknown]))
        return read

    def mention_losses(self) -> None:
        super().mention_losses()
        if self.unread:
            say(f"{self.unread:,} sentence(s) had characters that this model's vocabulary lacks, and it could not read")
