"""One text in the making: drawing its next token, and knowing when it is finished."""

import codecs
from dataclasses import dataclass

import numpy as np

from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.sampling import Sampling


@dataclass
class Draft:
    ids: list[int]  # the prompt's, and those drawn so far
    begun: bytes  # the first token must begin with this, which the prompt has already shown
    ends_before: float  # the end token is allowed while there are fewer ids than this
    tokenizer: Tokenizer
    sampling: Sampling
    rng: np.random.Generator
    left: int  # tokens that may still be drawn
    stop: str
    held: str = ""  # text that has not been given out, because it may be the beginning of `stop`

    def __post_init__(self) -> None:
        self.characters = codecs.getincrementaldecoder("utf-8")("replace")  # a token may hold only part of one

    def extend(self, logits: np.ndarray) -> str:
        """Draw a token from the logits [V], and return the text that is now certain."""
        tokenizer = self.tokenizer
        allowed = tokenizer.is_spelled & (
            [x.startswith(self.begun) for x in tokenizer.spellings] if self.begun else True
        )
        allowed[tokenizer.end] = not self.begun and len(self.ids) < self.ends_before
        self.ids.append(token := self.sampling.draw(np.where(allowed, logits, -np.inf), self.rng))
        self.left = 0 if token == tokenizer.end else self.left - 1
        text = self.held + self.characters.decode(tokenizer.spellings[token].removeprefix(self.begun), not self.left)
        self.begun = b""
        if self.stop and self.stop in text:
            text, self.left = text.partition(self.stop)[0], 0
        certain = next(n for n in range(len(text) + 1) if self.stop.startswith(text[n:])) if self.left else len(text)
        self.held = text[certain:]
        return text[:certain]
