"""Their tokenizers, behind the methods of ours. Every token keeps its id."""

import copy
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import sentencepiece

from minitransformer.data.tokenizer import SPACE_MARK, UNKNOWN_MARK, Tokenizer
from minitransformer.errors import UserError, require_unicode
from minitransformer.formats.pretrained.files import Files
from minitransformer.formats.pretrained.template import Template

# GPT-2 names each byte by a character that can be seen: its own if it is one, and otherwise the next from 256 on.
_SEEN = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = {chr(x): x for x in _SEEN} | {chr(256 + i): x for i, x in enumerate(x for x in range(256) if x not in _SEEN)}


class PretrainedTokenizer(Tokenizer, ABC):
    """Unlike ours it may lose text: what the vocabulary lacks becomes the token `unknown`."""

    is_decomposed = False

    def __init__(self, files: Files, ids: dict[str, int], size: int, start: Any, end: Any) -> None:
        if not all(isinstance(i, int) and 0 <= i < size for i in (*ids.values(), start, end)):
            raise UserError(f"the tokenizer of {files.name}, or its start or end token, does not fit its {size:,} rows")
        self.files, self.ids, self.start, self.end = files, ids, start, end
        self.unknown = ids.get("<unk>", ids.get("[UNK]"))
        self.names = [""] * size  # a table may have spare rows, which spell nothing
        for name, i in ids.items():
            self.names[i] = name
        self.unspoken = {start, end, self.unknown, ids.get("<pad>")}

    @abstractmethod
    def _cut(self, text: str, is_target: bool) -> list[int]: ...

    @cached_property
    def model(self) -> bytes:  # type: ignore[override]
        """What prepared data knows it by. A run keeps the files themselves."""
        return hashlib.sha256(repr([self.files.small, self.names[self.first_symbol or len(self) :]]).encode()).digest()

    def __len__(self) -> int:
        return len(self.names)

    def pieces(self) -> list[str]:
        return self.names

    @cached_property
    def spellings(self) -> list[bytes]:
        return [b"" if i in self.unspoken else self._bytes_of(name) for i, name in enumerate(self.names)]

    def _bytes_of(self, name: str) -> bytes:
        return (
            bytes.fromhex(name[3:5])
            if re.fullmatch("<0x[0-9A-F]{2}>", name)
            else name.replace(SPACE_MARK, " ").encode()
        )

    def encode(self, text: str, is_target: bool = False) -> list[int]:
        require_unicode(text, "the text")
        return [*self._cut(text, is_target), self.end]

    def encode_target(self, text: str) -> list[int]:
        return self.encode(text, is_target=True)

    def encode_all(self, texts: list[str], threads: int | None = None, are_targets: bool = False) -> list[list[int]]:
        return [self.encode(text, are_targets) for text in texts]

    def _spell(self, ids: list[int]) -> str:
        spelled = (UNKNOWN_MARK.encode() if i == self.unknown else self.spellings[i] for i in ids)
        return b"".join(spelled).decode(errors="replace").removeprefix(" ")

    def lacking(self, text: str) -> list[str]:
        return [x for x in text if self.unknown in self.encode(x)] if self.unknown in self.encode(text) else []


class JsonTokenizer(PretrainedTokenizer):
    """From tokenizer.json, or an older BERT's vocab.txt. For BERT, `start` and `end` are what it puts around a text."""

    def __init__(self, files: Files, size: int, start: Any, end: Any) -> None:
        import tokenizers

        path = files.find("tokenizer.json") or files.find("vocab.txt") or files.need("tokenizer.json")
        settings = files.json(name) if path.suffix == ".txt" and files.find(name := "tokenizer_config.json") else {}
        try:
            if path.suffix == ".txt":
                keys = ("do_lower_case", True), ("strip_accents", None), ("tokenize_chinese_chars", True)
                lower, strip, split = (settings.get(*key) for key in keys)
                older = tokenizers.BertWordPieceTokenizer(
                    str(path), lowercase=lower, strip_accents=strip, handle_chinese_chars=split
                )
            self.theirs = tokenizers.Tokenizer.from_str(
                older.to_str() if path.suffix == ".txt" else path.read_text("utf-8")
            )
        except Exception as error:  # it raises nothing more particular
            raise files.damaged(path.name, error) from error
        self.theirs.no_truncation()
        self.theirs.no_padding()
        self.is_of_bytes = isinstance(self.theirs.decoder, tokenizers.decoders.ByteLevel)
        marked = self.theirs.encode("a")
        self.opening = marked.ids[: marked.special_tokens_mask.index(0)]
        start, end = (marked.ids[0], marked.ids[-1]) if start is None else (start, end)
        super().__init__(files, self.theirs.get_vocab(), size, start, end)

    @cached_property
    def template(self) -> Template | None:
        return Template.of(self.files, self)

    @cached_property
    def without_special(self) -> Any:
        """It reads a special token's name as ordinary text."""
        plain = copy.deepcopy(self.theirs)
        plain.encode_special_tokens = True
        return plain

    def encode_as_text(self, text: str) -> list[int]:
        return self.without_special.encode(text, add_special_tokens=False).ids

    def pieces(self) -> list[str]:
        if not self.is_of_bytes:
            return self.names
        spelled = (self._bytes_of(name).decode(errors="backslashreplace") for name in self.names)
        return [text.replace(" ", SPACE_MARK) for text in spelled]

    def _bytes_of(self, name: str) -> bytes:
        return (
            bytes(map(BYTES.__getitem__, name))
            if self.is_of_bytes and {*name} <= BYTES.keys()
            else super()._bytes_of(name)
        )

    def _cut(self, text: str, is_target: bool) -> list[int]:
        return self.theirs.encode(text, add_special_tokens=False).ids

    def _spell(self, ids: list[int]) -> str:
        spoken = [i for i in ids if i == self.unknown or i not in self.unspoken]  # T5's <extra_id_0> is among them
        return self.theirs.decode(spoken, skip_special_tokens=False).replace("<unk>", UNKNOWN_MARK)


class MarianTokenizer(PretrainedTokenizer):
    """Each language has its own sentencepiece model, and vocab.json numbers the pieces of both."""

    def __init__(self, files: Files, size: int, start: Any, end: Any) -> None:
        def opened(name: str) -> Any:
            try:
                return sentencepiece.SentencePieceProcessor(model_proto=files.need(name).read_bytes())
            except RuntimeError as error:
                raise files.damaged(name, error) from error

        if files.find("added_tokens.json") and (added := files.json("added_tokens.json")):
            raise UserError(f"{files.name} has added_tokens.json, with {min(added)}; only vocab.json can be converted")
        self.source, self.target = opened("source.spm"), opened("target.spm")
        super().__init__(files, files.json("vocab.json"), size, start, end)
        if self.unknown is None:
            raise UserError(f"the vocab.json of {files.name} has no <unk>, so it is not Marian's")

    def _cut(self, text: str, is_target: bool) -> list[int]:
        code = re.findall("^>>.*?<<", text)  # such as >>de<<, which asks for German
        pieces = (self.target if is_target else self.source).encode(text.removeprefix("".join(code)), out_type=str)
        return [self.ids.get(piece, self.ids["<unk>"]) for piece in (*code, *pieces)]


class WithSymbols(PretrainedTokenizer):
    """Their tokenizer, and after its last token, a new one for each of a parser's tags and brackets."""

    def __init__(self, theirs: PretrainedTokenizer, symbols: Sequence[str]) -> None:
        self.theirs, self.first_symbol = theirs, len(theirs)
        self.symbols = {symbol: i for i, symbol in enumerate(symbols, len(theirs))}
        super().__init__(theirs.files, theirs.ids, len(theirs), theirs.start, theirs.end)
        self.names += [SPACE_MARK + symbol for symbol in symbols]

    def _cut(self, text: str, is_target: bool) -> list[int]:
        return [
            i for word in text.split() for i in ([self.symbols[word]] if word in self.symbols else self._word(word))
        ]

    def _word(self, word: str) -> list[int]:
        """A parser counts the words by their first pieces, so a word must stay one word."""
        ids = self.theirs._cut(word, is_target=False)
        is_one = [i for i, x in enumerate(ids) if self.names[x].startswith(SPACE_MARK)] == [0] and self.end not in ids
        return ids if is_one else [self.ids[SPACE_MARK], self.ids["<unk>"]]
