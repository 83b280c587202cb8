"""Labelled texts, on their way to training: which labels there are, which texts validate, and their ids."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from minitransformer.console.streams import Say
from minitransformer.data.dataset import LACKING, MOST_HELD_OUT, Dataset, Done, Drawn, Survey, has_unknown
from minitransformer.data.text import TextPairs
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError, quoted
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.tasks.classification.tables import label_key

MOST_LABELS = 10_000


def some_of(labels: Sequence[str]) -> str:
    return ", ".join(map(quoted, labels[:5])) + f" and {len(labels) - 5:,} more" * (len(labels) > 5)


def encode_texts(texts: list[str], tokenizer: Tokenizer, most: int) -> tuple[Packed, int]:
    """Their ids, and how many were cut to `most`. A text that is cut keeps its beginning, and its end token."""
    encoded = [[*tokenizer.opening, *ids] for ids in tokenizer.encode_all(texts)]
    return Packed.of([*ids[:-1][: most - 1], ids[-1]] for ids in encoded), sum(len(ids) > most for ids in encoded)


@dataclass(frozen=True)
class Labelled(Dataset):
    labels: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, train: TextPairs, valid: TextPairs | None, notes: list[str]) -> "Labelled":
        """Each label takes its commonest spelling."""
        spelling: dict[str, str] = {}
        spellings = [x for x, _ in Counter(label for _, label in train).most_common()]
        if others := [x for x in spellings if spelling.setdefault(label_key(x), x) != x]:
            merged = [f"{x} = {spelling[label_key(x)]}" for x in others]
            notes.append(f"Took other spellings as the same label: {some_of(merged)}")
        train = [(text, spelling[label_key(label)]) for text, label in train]
        counts = Counter(label for _, label in train)
        once = [label for label, count in counts.items() if count == 1]
        if not 2 <= len(counts) <= MOST_LABELS or len(once) > len(train) / 2:
            raise UserError(
                f"{len(train):,} texts have {len(counts):,} label(s): {some_of([*counts])}. A classifier needs 2 to "
                f"{MOST_LABELS:,}, and most must recur; check --columns, or add texts"
            )
        fewest, most = min(counts.values()), max(counts.values())
        notes.append(f"{len(counts):,} labels, with {fewest:,} to {most:,} texts each: {some_of([*counts])}")
        if twice := [text for text, count in Counter(text for text, _ in dict.fromkeys(train)).items() if count > 1]:
            notes.append(f"{len(twice):,} text(s) stand with more than one label, such as {quoted(twice[0])}")
        if once:
            notes.append(
                f"{len(once):,} label(s) have only one text, which is trained on. Are they misspelled? {some_of(once)}"
            )
        if valid:
            known = [(text, spelling[label_key(label)]) for text, label in valid if label_key(label) in spelling]
            if unknown := sorted({label for _, label in valid if label_key(label) not in spelling}):
                fault = f"{len(valid) - len(known):,} validation text(s) have labels that are not trained on"
                if not known:
                    raise UserError(f"all {fault}: {some_of(unknown)}; spell them as in --train")
                notes.append(f"{fault}, and are left out: {some_of(unknown)}")
            valid = known
        labels = sorted(counts, key=lambda x: (0, int(x), x) if x.isdecimal() else (1, 0, x))
        return cls(lambda: train, valid, verbatim=False, notes=notes, unit="text", labels=labels)

    def take_survey(self, say: Say) -> tuple[Survey, list[str]]:
        survey, sentences = super().take_survey(say)
        tokens = int(sum(len(text.encode()) for text, _ in self.train()) / 4.5)
        return replace(survey, tokens=tokens, labels=self.labels), sentences[::2]

    def _hold_out(self, sample: list[Drawn], rng: random.Random) -> list[Drawn]:
        """One in twenty of each label's texts, and never all of them."""
        different = sorted({x.key: x for x in sample}.values(), key=lambda x: (x.target, rng.random()))
        spare = [x for _, same in groupby(different, lambda x: x.target) for x in list(same)[1:]]
        if not spare:
            raise UserError("no label has two different texts, so none can be held out; add more, or give --valid")
        count = min(max(len(different) // 20, 1), MOST_HELD_OUT, len(spare))
        return [spare[(2 * i + 1) * len(spare) // (2 * count)] for i in range(count)]

    def encode(
        self, block: TextPairs, tokenizer: Tokenizer, max_length: int, ratio: float, threads: int | None
    ) -> Done:
        (source, cut), numbers = (
            encode_texts([text for text, _ in block], tokenizer, max_length),
            {x: i for i, x in enumerate(self.labels)},
        )
        counts = {("Cut", f"only their first {max_length} tokens are read"): cut}
        counts[LACKING] = int(np.sum(has_unknown(source, tokenizer)))
        return Pairs(source, Packed.of([numbers[label]] for _, label in block)), counts
