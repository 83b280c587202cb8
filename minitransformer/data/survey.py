"""The first pass over the text: count it, and draw a sample. Its memory does not grow with the text."""

import hashlib
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from minitransformer.console.streams import Say
from minitransformer.data.mistakes import refuse_reversed
from minitransformer.data.text import Pair, TextPairs
from minitransformer.data.tokenizer import MAX_TRAINING_CHARACTERS, smallest_vocabulary
from minitransformer.errors import UserError

SAMPLE_PAIRS = 250_000  # to learn the vocabulary from
MOST_HELD_OUT = 1000
PAIRS_BETWEEN_LINES = 1_000_000


@dataclass(frozen=True)
class Dataset:
    train: Callable[[], Iterable[Pair]]  # reads the text again at each call, since it may not fit in memory
    valid: TextPairs | None = None
    test: TextPairs | None = None
    test_name: str = ""
    symbols: list[str] = field(default_factory=list)  # words of the targets that must each be one token
    verbatim: bool = True  # as a published split must be; False keeps every validation source out of training
    notes: list[str] = field(default_factory=list)  # what reading left out; it fills as the text is read
    unit: str = "pair"  # what messages call one

    def reversed(self) -> "Dataset":
        """With the sources and the targets swapped."""
        valid, test = (pairs and [(b, a) for a, b in pairs] for pairs in (self.valid, self.test))
        return Dataset(lambda: ((b, a) for a, b in self.train()), valid, test, f"{self.test_name}, reversed")


@dataclass(frozen=True)
class Survey:
    pairs: int  # training pairs with text on both sides, those held out included
    tokens: int  # target tokens, estimated: there is no tokenizer yet
    smallest_vocabulary: int
    fingerprints: dict[str, str | None]  # of the training text, and of the validation text unless it is held out
    held_out: list[int]  # which of the pairs validate, if the data set brings no validation text
    test: TextPairs | None
    test_name: str
    notes: list[str]  # what was dropped or held out, to be said at every start
    symbols: list[str] = field(default_factory=list)  # pieces that the vocabulary must have

    # These three are only for a user's own text.
    unseen: list[str] = field(default_factory=list)  # the `source_key` of each validation pair; none is trained on
    longest: int = 0  # 99 of 100 pairs have at most this many bytes on a side, and so at most as many tokens
    skew: float = 1.0  # one side has this many times the bytes of the other


class Drawn(NamedTuple):
    """A pair in the sample."""

    place: int
    source: str  # as much of it as a vocabulary is learned from
    target: str
    key: str
    size: int  # of its longer side, in bytes


def source_key(source: str) -> str:
    return hashlib.blake2b(source.casefold().encode(), digest_size=8).hexdigest()


class Tally:
    """Passes on the pairs that have text on both sides, and counts and fingerprints them.

    The pair is dropped, never the single line: that would shift one language against the other. The fingerprint
    identifies the text itself, whatever its files are called and however they were saved.
    """

    def __init__(self, pairs: Iterable[Pair], name: str, unit: str = "pair") -> None:
        self.pairs, self.name, self.unit, self.digest = pairs, name, unit, hashlib.sha256()
        self.read = self.kept = self.source_bytes = self.target_bytes = 0

    def __iter__(self) -> Iterator[Pair]:
        for source, target in self.pairs:
            self.read += 1
            if source and target:
                self.kept += 1
                self.digest.update((first := source.encode()) + b"\n" + (second := target.encode()) + b"\n")
                self.source_bytes += len(first)
                self.target_bytes += len(second)
                yield source, target
        if not self.kept:
            raise UserError(
                f"the {self.name} files hold no {self.unit} with text on both sides; check that they are right"
            )

    def notes(self) -> list[str]:
        dropped = f"Dropped {self.read - self.kept:,} of {self.read:,} {self.name} {self.unit}s"
        return [f"{dropped}: one side or both are empty"] if self.kept < self.read else []


def take_survey(dataset: Dataset, say: Say) -> tuple[Survey, list[str]]:
    """Also return the sample's sentences. The seed is fixed, so runs with different seeds share one preparation."""
    valid = Tally(dataset.valid or [], "validation", dataset.unit)
    train = Tally(dataset.train(), "training", dataset.unit)
    valid_pairs, rng = [] if dataset.valid is None else list(valid), random.Random(0)
    sample = _draw(train, rng, say)
    notes, held_out = [*dict.fromkeys(dataset.notes), *train.notes(), *valid.notes()], []
    if dataset.valid is None:
        held_out = _hold_out(sample, rng, dataset)
        notes.append(f"Held out {len(held_out):,} of {train.kept:,} {dataset.unit}s for validation")
    elif not dataset.verbatim and not dataset.symbols:
        refuse_reversed([(x.source, x.target) for x in sample], valid_pairs)

    places = {x.place for x in held_out}
    unseen = set() if dataset.verbatim else {x.key for x in held_out} | {source_key(x) for x, _ in valid_pairs}
    learned_from = [x for x in sorted(sample) if x.place not in places and x.key not in unseen]
    if not learned_from:
        raise UserError(
            f"every training {dataset.unit} is in --valid too, so its loss would only show what was memorised; "
            "give text that is not trained on, or leave out --valid to have some held out"
        )
    # A tree holds nothing but symbols and the words of its source.
    sentences = [side for x in learned_from for side in ((x.source,) if dataset.symbols else (x.source, x.target))]
    sizes = train.source_bytes, train.target_bytes
    survey = Survey(
        pairs=train.kept,
        tokens=int(train.target_bytes / 4.5),  # about right even for languages that have no spaces
        smallest_vocabulary=smallest_vocabulary(sentences, dataset.symbols),
        fingerprints={"train": train.digest.hexdigest(), "valid": valid.digest.hexdigest() if valid.kept else None},
        held_out=sorted(places),
        test=dataset.test,
        test_name=dataset.test_name,
        notes=notes,
        symbols=dataset.symbols,
        unseen=sorted(unseen),
        longest=0 if dataset.verbatim else int(np.quantile([x.size for x in sample], 0.99, method="higher")),
        skew=1.0 if dataset.verbatim else max(sizes) / min(sizes),
    )
    return survey, sentences


def _draw(train: Tally, rng: random.Random, say: Say) -> list[Drawn]:
    """Reservoir sampling: each pair so far is in the sample with the same probability, however many there will be."""
    sample: list[Drawn] = []
    for index, (source, target) in enumerate(train):
        slot = index if index < SAMPLE_PAIRS else int(rng.random() * (index + 1))
        if slot < SAMPLE_PAIRS:
            beginnings = source[:MAX_TRAINING_CHARACTERS], target[:MAX_TRAINING_CHARACTERS]
            size = max(len(source.encode()), len(target.encode()))
            sample[slot : slot + 1] = [Drawn(index, *beginnings, source_key(source), size)]
        if train.kept % PAIRS_BETWEEN_LINES == 0:
            say(f"Read {train.kept:,} pairs")
    return sample


def _hold_out(sample: list[Drawn], rng: random.Random, dataset: Dataset) -> list[Drawn]:
    """One source in twenty. A source that is repeated counts once, or the commonest would be the likeliest to go."""
    candidates = sample if dataset.verbatim else list({x.key: x for x in sample}.values())
    if len(candidates) < 2:
        one = dataset.unit if len(sample) == 1 else "source, however often it is repeated,"
        raise UserError(f"one {one} is too few to hold any out for validation; add more, or give --valid")
    return sorted(candidates, key=lambda _: rng.random())[: min(max(len(candidates) // 20, 1), MOST_HELD_OUT)]
