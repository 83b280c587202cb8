"""Token ids, in files that training maps into memory."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minitransformer.data.text import TextPairs
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.layers.packing import Packed, Pairs

SIDES = ("source", "target")
PARTS = {"lengths": "<i4", "scored": "?", "before": "<i4"}  # of a `Packed`, besides its ids


@dataclass(frozen=True)
class Encoded:
    tokenizer: Tokenizer
    train: Pairs
    valid: Pairs

    @classmethod
    def open(cls, folder: Path, tokenizer: Tokenizer | None = None) -> "Encoded":
        """A pretrained tokenizer must be given, for the folder holds only its fingerprint."""
        tokenizer = tokenizer or Tokenizer((folder / "tokenizer.model").read_bytes())
        return cls(tokenizer, *(open_split(folder, split, len(tokenizer)) for split in ("train", "valid")))


def encode_text(pairs: TextPairs, tokenizer: Tokenizer, threads: int | None = None) -> Pairs:
    sides = (tokenizer.encode_all([pair[side] for pair in pairs], threads, are_targets=side == 1) for side in (0, 1))
    return Pairs(*map(Packed.of, sides))


def open_split(folder: Path, split: str, vocab_size: int) -> Pairs:
    """Nothing waits for the files to be read, and processes on one machine share the pages."""

    def mapped(side: str, part: str, dtype: str) -> np.ndarray:
        with (folder / f"{split}.{side}.{part}").open("rb") as file:
            if not file.peek(1):  # a language model has no source, and an empty file cannot be mapped
                return np.zeros(0, dtype)
            if hasattr(os, "posix_fadvise"):  # batches read at random, which is slow on a disk that is not yet cached
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
            return np.asarray(np.memmap(file, dtype, mode="r"))

    def packed(side: str) -> Packed:
        types = {"ids": _id_type(vocab_size), **PARTS}
        return Packed(**{x: mapped(side, x, types[x]) for x in types if (folder / f"{split}.{side}.{x}").exists()})

    return Pairs(*map(packed, SIDES))


def append_split(folder: Path, split: str, pairs: Pairs, vocab_size: int) -> None:
    for side, packed in zip(SIDES, (pairs.source, pairs.target), strict=True):
        for part, dtype in {"ids": _id_type(vocab_size), **PARTS}.items():
            if (array := getattr(packed, part)) is not None:
                with (folder / f"{split}.{side}.{part}").open("ab") as file:
                    file.write(array.astype(dtype).data)


def _id_type(vocab_size: int) -> str:
    return "<u2" if vocab_size <= 1 << 16 else "<i4"
