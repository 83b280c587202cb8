"""Byte-pair encoding (Sennrich, Haddow and Birch, 2016), with one vocabulary for both languages (section 5.1)."""

import hashlib
import io
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import sentencepiece

from minitransformer.errors import UserError, require_unicode
from minitransformer.fast.threads import usable_cores
from minitransformer.layers.packing import EOS, START

UNK = 1  # sentencepiece insists on it, but no text encodes to it: an unknown character is spelled out in bytes

SPACE_MARK = "\u2581"  # how sentencepiece writes a space
UNKNOWN_MARK = "\u2047"  # and how it writes UNK: ⁇
END_MARK = "<end>"  # how EOS is shown
RESERVED = "\u2585"  # it would skip a line that holds this
MAX_TRAINING_CHARACTERS = 1000  # of each line; sentencepiece would skip a longer line whole


class Tokenizer:
    """Lossless: `decode(encode(text)) == text` for any text."""

    start, end = START, EOS  # the ids before a translation and after every sentence
    unknown: int | None = UNK

    # Only a pretrained tokenizer has these.
    files: Any = None  # that it was read from
    opening: Sequence[int] = ()  # the ids that it puts before a text
    template: Any = None  # for a conversation
    first_symbol = 0  # where the tokens that were added for a parser begin

    def __init__(self, model: bytes) -> None:
        self.model = model  # the content of `tokenizer.model`
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)

    @classmethod
    def train(
        cls, lines: Sequence[str], vocab_size: int | Literal["characters"], symbols: Sequence[str] = ()
    ) -> "Tokenizer":
        """With one version of sentencepiece, the same lines give the same bytes. A small text gives fewer pieces.

        Give it a sample of a large text: sentencepiece's own sampling differs in every process.
        Each of the `symbols` becomes one piece: a line feed as it is, and any other with the space before it.
        With "characters" for the size, nothing is merged: each character is a piece.
        """
        smallest = smallest_vocabulary(lines, symbols)
        if vocab_size != "characters" and vocab_size < smallest:
            raise UserError(f"--vocab-size {vocab_size} cannot hold this text's characters; use at least {smallest}")
        lines = [line[:MAX_TRAINING_CHARACTERS].replace(RESERVED, " ") for line in lines]
        model, more = io.BytesIO(), dict[str, Any]()
        if symbols:
            more["user_defined_symbols"] = [x if x == "\n" else SPACE_MARK + x for x in symbols]
        if "\n" in symbols:  # running text may be cut anywhere, so no space is put before it
            more["add_dummy_prefix"] = False
            if not any(" " in line for line in lines):
                lines.append(" ")  # without a piece of its own, a space would be spelled as the bytes of its mark
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="char" if vocab_size == "characters" else "bpe",
            vocab_size=smallest + 1 if vocab_size == "characters" else vocab_size,
            hard_vocab_limit=False,
            eos_id=EOS,
            unk_id=UNK,
            bos_id=-1,
            pad_id=-1,
            # These four make it lossless. The default would turn "m²" into "m2", which then counts against BLEU.
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            character_coverage=1.0,
            byte_fallback=True,
            num_threads=1,  # the count is written into the model
            minloglevel=2,
            **more,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return len(self._pieces)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.model).hexdigest()

    def pieces(self) -> list[str]:
        """Each token's name, in the order of the ids: "</s>", "<unk>", "<0x00>" and the other bytes, then subwords."""
        return self._pieces.id_to_piece(list(range(len(self))))

    def labels(self, ids: Sequence[int] | np.ndarray) -> list[str]:
        """Each token's text, to show. A character that the vocabulary lacks is spelled in bytes, such as <0xF0>."""
        names = self.pieces()
        return [END_MARK if i == self.end else names[i].replace(SPACE_MARK, " ") for i in ids]

    @cached_property
    def spellings(self) -> list[bytes]:
        """Each token's text, in UTF-8. A byte's token may be only part of a character; EOS and UNK have none."""
        spelled = [
            bytes.fromhex(piece[3:5]) if self._pieces.is_byte(i) else piece.replace(SPACE_MARK, " ").encode()
            for i, piece in enumerate(self.pieces())
        ]
        spelled[EOS] = spelled[UNK] = b""
        return spelled

    @cached_property
    def is_spelled(self) -> np.ndarray:
        return np.array([bool(x) for x in self.spellings])

    @cached_property
    def is_decomposed(self) -> bool:
        """Was it learned from text whose accents stand apart from their letters (NFD)?"""
        forms = {form for form in ("NFC", "NFD") if all(unicodedata.is_normalized(form, x) for x in self.pieces())}
        return forms == {"NFD"}

    def lacking(self, text: str) -> list[str]:
        """The characters of the text that have no piece. The vocabulary's own text never had them."""
        return [x for x in text if not x.isspace() and self._pieces.piece_to_id(x) == UNK]

    def encode_all(self, texts: list[str], threads: int | None = None, are_targets: bool = False) -> list[list[int]]:
        """`encode` for each text, on all cores."""
        encoded = self._pieces.encode(texts, add_eos=True, num_threads=threads or usable_cores())
        return [self.encode(text) if SPACE_MARK in text else ids for text, ids in zip(texts, encoded, strict=True)]

    def encode(self, text: str) -> list[int]:
        """The sentence's ids, ending with EOS."""
        require_unicode(text, "the text")
        first, *rest = text.split(SPACE_MARK)
        ids: list[int] = self._pieces.encode(first)
        for part in rest:  # a literal space mark would come back as a space, so it is spelled out in bytes
            ids += [self._pieces.piece_to_id(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]
            # The line feed takes the space that is put before a text.
            ids += self._pieces.encode("\n" + part)[len(self._pieces.encode("\n")) :]
        return [*ids, EOS]

    def encode_target(self, text: str) -> list[int]:
        """The same as `encode`, except in a pretrained model that cuts each language in its own way."""
        return self.encode(text)

    def encode_as_text(self, text: str) -> list[int]:
        """With no EOS, and no special token, even if the text spells one."""
        return self.encode(text)[:-1]

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        """The text up to the first EOS."""
        listed = [int(i) for i in ids]
        return self._spell(listed[: listed.index(self.end)] if self.end in listed else listed)

    def _spell(self, ids: list[int]) -> str:
        return self._pieces.decode(ids)


def smallest_vocabulary(lines: Sequence[str], symbols: Sequence[str] = ()) -> int:
    """EOS and UNK, the 256 bytes, and one piece for each character and each symbol."""
    characters = {" ", *symbols}
    for line in lines:
        characters.update(line)
    return 2 + 256 + len(characters)
