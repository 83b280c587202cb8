"""The second pass over the text: token ids, written to files that training maps into memory."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from minitransformer.console.streams import Say
from minitransformer.data.survey import PAIRS_BETWEEN_LINES, Dataset, Survey, Tally, source_key
from minitransformer.data.text import Pair, TextPairs, blocks
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.layers.packing import Packed, Pairs

BLOCK_CHARACTERS = 1 << 22  # encoded at a time, on all cores
PAIR_COST = 50  # a short pair takes more memory than its characters
SIDES = ("source", "target")


@dataclass(frozen=True)
class Encoded:
    tokenizer: Tokenizer
    train: Pairs
    valid: Pairs

    @classmethod
    def open(cls, folder: Path) -> "Encoded":
        tokenizer = Tokenizer((folder / "tokenizer.model").read_bytes())
        return cls(tokenizer, *(open_split(folder, split, len(tokenizer)) for split in ("train", "valid")))


def encode_text(pairs: TextPairs, tokenizer: Tokenizer, threads: int | None = None) -> Pairs:
    return Pairs(*(Packed.of(tokenizer.encode_all([pair[side] for pair in pairs], threads)) for side in (0, 1)))


def write_dataset(
    folder: Path,
    dataset: Dataset,
    survey: Survey,
    tokenizer: Tokenizer,
    max_length: int,
    max_ratio: float,
    threads: int | None,
    say: Say,
) -> list[str]:
    """Write the training and the validation pairs, and return a note for each reason that some were dropped."""
    valid, held_out = [pair for pair in dataset.valid or [] if all(pair)], set(survey.held_out)
    unseen, notes = set(survey.unseen), []

    def training_pairs() -> Iterator[Pair]:
        copies = 0
        for index, pair in enumerate(tally := Tally(dataset.train(), "training")):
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
            notes.append(f"Dropped {copies:,} training {dataset.unit}s: their sources are in the validation text")

    def write(split: str, name: str, pairs: Iterable[Pair], ratio: float) -> list[str]:
        too_long, too_unequal = f"longer than --max-length {max_length}", f"beyond --max-ratio {ratio:g}"
        total, dropped, name = 0, Counter[str](), f"{name} {dataset.unit}s"
        for block in filter(None, blocks(pairs, BLOCK_CHARACTERS, lambda pair: PAIR_COST + sum(map(len, pair)))):
            if tokenizer.is_decomposed and not dataset.verbatim:  # as `translate` will give them to this model
                block = [(normalize("NFD", source), normalize("NFD", target)) for source, target in block]
            encoded = encode_text(block, tokenizer, threads)
            lengths = np.stack([encoded.source.lengths, encoded.target.lengths])
            fits, balanced = lengths.max(0) <= max_length, lengths.max(0) <= ratio * lengths.min(0)
            append_split(folder, split, encoded.select(np.flatnonzero(fits & balanced)), len(tokenizer))
            total += len(block)
            dropped += {too_long: int((~fits).sum()), too_unequal: int((fits & ~balanced).sum())}
        if dropped.total() == total:
            raise UserError(f"all {total:,} {name} are {' or '.join(dropped)}; raise that limit")
        return [f"Dropped {count:,} of {total:,} {name}: {reason}" for reason, count in dropped.items()]

    dropped = write("train", "training", training_pairs(), max_ratio) + write("valid", "validation", valid, np.inf)
    return notes + dropped


def open_split(folder: Path, split: str, vocab_size: int) -> Pairs:
    """Nothing waits for the files to be read, and processes on one machine share the pages."""

    def mapped(side: str, part: str, dtype: str) -> np.ndarray:
        with (folder / f"{split}.{side}.{part}").open("rb") as file:
            if not file.peek(1):  # a language model has no source, and an empty file cannot be mapped
                return np.zeros(0, dtype)
            if hasattr(os, "posix_fadvise"):  # batches read at random, which is slow on a disk that is not yet cached
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
            return np.asarray(np.memmap(file, dtype, mode="r"))

    return Pairs(*(Packed(mapped(x, "ids", _id_type(vocab_size)), mapped(x, "lengths", "<i4")) for x in SIDES))


def append_split(folder: Path, split: str, pairs: Pairs, vocab_size: int) -> None:
    for side, packed in zip(SIDES, (pairs.source, pairs.target), strict=True):
        for part, dtype in (("ids", _id_type(vocab_size)), ("lengths", "<i4")):
            with (folder / f"{split}.{side}.{part}").open("ab") as file:
                file.write(getattr(packed, part).astype(dtype).data)


def _id_type(vocab_size: int) -> str:
    return "<u2" if vocab_size <= 1 << 16 else "<i4"
