"""Running text, for a language model: one stream of tokens, line feeds and all, cut into windows."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minitransformer.data.dataset import Survey
from minitransformer.data.encoding import append_split
from minitransformer.data.tokenizer import MAX_TRAINING_CHARACTERS, Tokenizer, smallest_vocabulary
from minitransformer.errors import UserError
from minitransformer.layers.packing import Packed, Pairs

MOST_HELD_OUT = 1_000_000  # characters; each validation reads them all
SAMPLE_PASSAGES = 50_000  # to learn the vocabulary from

_PASSAGE = re.compile(rf"(?s:.{{0,{MAX_TRAINING_CHARACTERS - 1}}}\n)|.+\n?")


@dataclass(frozen=True)
class RunningText:
    """It does for a language model what `Dataset` does for pairs."""

    train: str
    valid: str
    notes: tuple[str, ...] = ()

    @classmethod
    def split(cls, text: str) -> "RunningText":
        """Hold out the end. Lines drawn from all over would flatter the model, which has read their neighbours."""
        if len(text) < 10:
            raise UserError("the text is too short to hold any out for validation; add more, or give --valid")
        cut = max(len(text) * 9 // 10, len(text) - MOST_HELD_OUT)
        note = f"Held out the last {len(text) - cut:,} of {len(text):,} characters for validation"
        return cls(text[:cut], text[cut:], (note,))

    def without_repeats(self, is_held_out: bool) -> "RunningText":
        """If over half of the validation text's lines are in the training text too, take them out of that.

        Forms and short answers recur in any text. Each line counts once, and weighs as much as it is long.
        """
        counts = Counter(_lines(self.valid))
        seen = sum(map(len, counts.keys() & _lines(self.train))) / sum(map(len, counts))
        if seen <= 0.5:
            return self
        if is_held_out:  # choose again, as if each line stood only once
            whole = self.train + self.valid
            once = "".join(dict.fromkeys(_lines(whole)))
            if len(once) < MAX_TRAINING_CHARACTERS:  # a few lines, over and over, are meant to be memorised
                return self
            valid = once[once.rfind("\n", 0, len(self.split(once).train)) + 1 :]
            unseen = set(_lines(valid))
        else:  # a line that recurs even there is part of the text's form, as a blank one is
            whole, valid, unseen = self.train, self.valid, {line for line, count in counts.items() if count == 1}
        train = "".join(line for line in _lines(whole) if line not in unseen)
        if not train.strip() or (valid in whole and len(valid) > 0.9 * len(whole)):
            raise UserError(
                "the training text is in the validation text too, so its loss would only show what was memorised; "
                "give a --valid that is not trained on, or leave it out to have some held out"
            )
        note = f"Dropped {len(whole) - len(train):,} of {len(whole):,} characters: they are in the validation text"
        return RunningText(train, valid, (f"Held out {len(valid):,} characters",) * is_held_out + (note,))

    def take_survey(self, _say: object) -> tuple[Survey, list[str]]:
        size = MAX_TRAINING_CHARACTERS  # a longer line is learned from in parts
        sample = [x[i : i + size] for x in _passages(self.train) for i in range(0, len(x), size)]
        sample = random.Random(0).sample(sample, min(len(sample), SAMPLE_PASSAGES))
        texts = {"train": self.train, "valid": self.valid}
        survey = Survey(
            pairs=0,
            tokens=len(self.train.encode()) // 3,
            smallest_vocabulary=smallest_vocabulary(sample),
            fingerprints={name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()},
            held_out=[],
            test=[("", self.valid)],
            test_name="the validation text",
            notes=list(self.notes),
            symbols=["\n"],
        )
        return survey, sample

    def write(self, folder: Path, _survey: Survey, tokenizer: Tokenizer, context: int, *_: object) -> list[str]:
        for split, text in (("train", self.train), ("valid", self.valid)):
            append_split(folder, split, windows(encode_stream(text, tokenizer), context), len(tokenizer))
        return []  # nothing is dropped


def encode_stream(text: str, tokenizer: Tokenizer) -> np.ndarray:
    """No piece reaches over a line feed, so the passages can be encoded apart. There is no EOS."""
    return np.fromiter((i for passage in _passages(text) for i in tokenizer.encode(passage)[:-1]), np.int32)


def windows(ids: np.ndarray, context: int) -> Pairs:
    """Each window is a target with an empty source. The last one may be shorter."""
    lengths = np.diff(np.arange(0, len(ids), context), append=len(ids))
    return Pairs(Packed(ids[:0], np.zeros_like(lengths)), Packed(ids, lengths))


def _passages(text: str) -> Iterator[str]:
    """Whole lines: as many as sentencepiece will learn from at once, or a single longer one."""
    return (found[0] for found in _PASSAGE.finditer(text))


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r".*\n|.+", text))
