"""Where a pretrained model must be used otherwise than one of our own."""

import re

from minitransformer.tasks.translation.sentences import clean_source
from minitransformer.tasks.translation.translator import Translator

STRETCH = 2.0  # their vocabularies can take far more pieces for the translation than for its source


class PretrainedTranslator(Translator):
    def sentences_of(self, line: str) -> list[str]:
        """Translators were trained on single sentences, and may stop after the first. T5's other tasks read it all."""
        text = clean_source(line)
        typed = next(filter(text.startswith, (*self.known_prefixes, *re.findall(r"^>>\w+<<", text))), "")
        if self.known_prefixes and not (typed or self.prefix).startswith("translate"):
            return [text] if text else []
        return [
            x if self._is_unreadable(x) else f"{typed} {x}".strip()
            for x in super().sentences_of(text.removeprefix(typed))
        ]

    def source_ids(self, sentence: str) -> list[int]:
        is_told = sentence.startswith(self.known_prefixes)
        return self.tokenizer.encode(sentence) if is_told else super().source_ids(sentence)
