"""Pairs of sentences, and the two passes over them, whose memory does not grow with the text.

The first pass counts them and draws a sample. The second writes their token ids.
"""

import hashlib
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from minitransformer.console.streams import Say
from minitransformer.data.encoding import append_split, encode_text
from minitransformer.data.mistakes import refuse_reversed
from minitransformer.data.text import Pair, TextPairs, blocks
from minitransformer.data.tokenizer import MAX_TRAINING_CHARACTERS, Tokenizer, smallest_vocabulary
from minitransformer.errors import UserError
from minitransformer.layers.packing import Packed, Pairs

BLOCK_CHARACTERS = 1 << 22  # encoded at a time, on all cores
PAIR_COST = 50  # a short pair takes more memory than its characters
SAMPLE_PAIRS = 250_000  # to learn the vocabulary from
MOST_HELD_OUT = 1000
PAIRS_BETWEEN_LINES = 1_000_000

Done = tuple[Pairs, dict[tuple[str, str], int]]  # the pairs that are kept; and what was done, and why, to how many
LACKING = "Found unknown characters in", "the model's vocabulary lacks them, and has one token for them all"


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
    labels: list[str] = field(default_factory=list)  # a classifier's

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
            raise UserError(f"the {self.name} files hold no {self.unit} with text on both sides; check them")

    def notes(self) -> list[str]:
        dropped = f"Dropped {self.read - self.kept:,} of {self.read:,} {self.name} {self.unit}s"
        return [f"{dropped}: one side or both are empty"] if self.kept < self.read else []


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
    prefix: str = ""  # is put before each source as it is encoded

    def reversed(self) -> "Dataset":
        """With the sources and the targets swapped."""
        valid, test = (pairs and [(b, a) for a, b in pairs] for pairs in (self.valid, self.test))
        return Dataset(lambda: ((b, a) for a, b in self.train()), valid, test, f"{self.test_name}, reversed")

    def take_survey(self, say: Say) -> tuple[Survey, list[str]]:
        """Also return the sample's sentences. The seed is fixed, so runs with different seeds share one preparation."""
        valid = Tally(self.valid or [], "validation", self.unit)
        train = Tally(self.train(), "training", self.unit)
        valid_pairs, rng = [] if self.valid is None else list(valid), random.Random(0)
        sample = _draw(train, rng, say)
        notes, held_out = [*dict.fromkeys(self.notes), *train.notes(), *valid.notes()], []
        if self.valid is None:
            held_out = self._hold_out(sample, rng)
            notes.append(f"Held out {len(held_out):,} of {train.kept:,} {self.unit}s for validation")
        elif not self.verbatim and not self.symbols:
            refuse_reversed([(x.source, x.target) for x in sample], valid_pairs)

        places = {x.place for x in held_out}
        unseen = set() if self.verbatim else {x.key for x in held_out} | {source_key(x) for x, _ in valid_pairs}
        learned_from = [x for x in sorted(sample) if x.place not in places and x.key not in unseen]
        if not learned_from:
            raise UserError(
                f"every training {self.unit} is in --valid too, so its loss would only show what was memorised; "
                "give text that is not trained on, or leave out --valid to have some held out"
            )
        # A tree holds nothing but symbols and the words of its source.
        sentences = [side for x in learned_from for side in ((x.source,) if self.symbols else (x.source, x.target))]
        sizes = train.source_bytes, train.target_bytes
        survey = Survey(
            pairs=train.kept,
            tokens=int(train.target_bytes / 4.5),  # about right even for languages that have no spaces
            smallest_vocabulary=smallest_vocabulary(sentences, self.symbols),
            fingerprints={"train": train.digest.hexdigest(), "valid": valid.digest.hexdigest() if valid.kept else None},
            held_out=sorted(places),
            test=self.test,
            test_name=self.test_name,
            notes=notes,
            symbols=self.symbols,
            unseen=sorted(unseen),
            longest=0 if self.verbatim else int(np.quantile([x.size for x in sample], 0.99, method="higher")),
            skew=1.0 if self.verbatim else max(sizes) / min(sizes),
        )
        return survey, sentences

    def _hold_out(self, sample: list[Drawn], rng: random.Random) -> list[Drawn]:
        """One source in twenty. A repeated source counts once, or the commonest would be the likeliest to go."""
        candidates = sample if self.verbatim else list({x.key: x for x in sample}.values())
        if len(candidates) < 2:
            one = self.unit if len(sample) == 1 else "source, however often it is repeated,"
            raise UserError(f"one {one} is too few to hold any out for validation; add more, or give --valid")
        return sorted(candidates, key=lambda _: rng.random())[: min(max(len(candidates) // 20, 1), MOST_HELD_OUT)]

    def write(
        self,
        folder: Path,
        survey: Survey,
        tokenizer: Tokenizer,
        max_length: int,
        max_ratio: float,
        threads: int | None,
        say: Say,
    ) -> list[str]:
        """Write the training and the validation pairs, and return a note for each reason that some were dropped."""
        valid, held_out = [pair for pair in self.valid or [] if all(pair)], set(survey.held_out)
        unseen, notes = set(survey.unseen), []

        def training_pairs() -> Iterator[Pair]:
            copies = 0
            for index, pair in enumerate(tally := Tally(self.train(), "training")):
                if index in held_out:
                    valid.append(pair)
                elif unseen and source_key(pair[0]) in unseen:
                    copies += 1
                else:
                    yield pair
                if tally.kept % PAIRS_BETWEEN_LINES == 0:
                    say(f"Encoded {tally.kept:,} of {survey.pairs:,} pairs")
            if tally.digest.hexdigest() != survey.fingerprints["train"]:
                raise UserError("the training files changed while they were being read; give the same command again")
            if copies:
                notes.append(f"Dropped {copies:,} training {self.unit}s: their sources are in the validation text")

        def write(split: str, name: str, pairs: Iterable[Pair], ratio: float) -> list[str]:
            total, kept, done, name = 0, 0, Counter[tuple[str, str]](), f"{name} {self.unit}s"
            for block in filter(None, blocks(pairs, BLOCK_CHARACTERS, lambda pair: PAIR_COST + sum(map(len, pair)))):
                encoded, counts = self.encode(block, tokenizer, max_length, ratio, threads)
                append_split(folder, split, encoded, len(tokenizer))
                total, kept, done = total + len(block), kept + len(encoded), done + Counter(counts)
            if not kept:
                reasons = " or ".join(why for verb, why in done if verb == "Dropped")
                raise UserError(f"all {total:,} {name} are {reasons}; raise that limit")
            return [f"{verb} {count:,} of {total:,} {name}: {why}" for (verb, why), count in done.items()]

        dropped = write("train", "training", training_pairs(), max_ratio) + write("valid", "validation", valid, np.inf)
        return notes + dropped

    def encode(
        self, block: TextPairs, tokenizer: Tokenizer, max_length: int, ratio: float, threads: int | None
    ) -> Done:
        if self.prefix:
            block = [(f"{self.prefix} {source}", target) for source, target in block]
        if tokenizer.is_decomposed and not self.verbatim:  # as `translate` will give them to this model
            block = [(normalize("NFD", source), normalize("NFD", target)) for source, target in block]
        encoded = encode_text(block, tokenizer, threads)
        lengths = np.stack([encoded.source.lengths, encoded.target.lengths])
        fits, balanced = lengths.max(0) <= max_length, lengths.max(0) <= ratio * lengths.min(0)
        kept = encoded.select(np.flatnonzero(fits & balanced))
        return kept, {
            ("Dropped", f"longer than --max-length {max_length}"): int((~fits).sum()),
            ("Dropped", f"beyond --max-ratio {ratio:g}"): int((fits & ~balanced).sum()),
            LACKING: int((has_unknown(kept.source, tokenizer) | has_unknown(kept.target, tokenizer)).sum()),
        }


def has_unknown(sentences: Packed, tokenizer: Tokenizer) -> np.ndarray:
    """For each sentence. A pretrained vocabulary has one token for all that it cannot spell."""
    return np.logical_or.reduceat(sentences.ids == tokenizer.unknown, sentences.starts)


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
