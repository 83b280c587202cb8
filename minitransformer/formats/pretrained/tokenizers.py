"""Their tokenizers, behind the methods of ours. Every token keeps its id."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import sentencepiece

from minitransformer.data.tokenizer import SPACE_MARK, UNKNOWN_MARK, Tokenizer
from minitransformer.errors import UserError, require_unicode
from minitransformer.formats.pretrained.files import Files

# GPT-2 names each byte by a character that can be seen: its own if it is one, and otherwise the next from 256 on.
_SEEN = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = {chr(x): x for x in _SEEN} | {chr(256 + i): x for i, x in enumerate(x for x in range(256) if x not in _SEEN)}


class PretrainedTokenizer(Tokenizer, ABC):
    """Unlike ours it may lose text: what the vocabulary lacks becomes the token `unknown`."""

    is_decomposed = False

    def __init__(self, files: Files, ids: dict[str, int], size: int, start: Any, end: Any) -> None:
        if not all(isinstance(i, int) and 0 <= i < size for i in (*ids.values(), start, end)):
            raise UserError(f"the tokenizer of {files.name}, or its start or end token, does not fit its {size:,} rows")
        self.ids, self.start, self.end, self.unknown = ids, start, end, ids.get("<unk>")
        self.names = [""] * size  # a table may have spare rows, which spell nothing
        for name, i in ids.items():
            self.names[i] = name
        self.unspoken = {start, end, self.unknown, ids.get("<pad>")}

    @abstractmethod
    def _cut(self, text: str, is_target: bool) -> list[int]: ...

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

    def lacking(self, text: str) -> list[str]:
        return [x for x in text if self.unknown in self.encode(x)] if self.unknown in self.encode(text) else []


class JsonTokenizer(PretrainedTokenizer):
    """T5's or GPT-2's, from tokenizer.json."""

    def __init__(self, files: Files, size: int, start: Any, end: Any) -> None:
        import tokenizers

        path = files.need("tokenizer.json")
        try:
            self.theirs = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # it raises nothing more particular
            raise files.damaged(path.name, error) from error
        self.theirs.no_truncation()
        self.theirs.no_padding()
        self.is_of_bytes = isinstance(self.theirs.decoder, tokenizers.decoders.ByteLevel)
        super().__init__(files, self.theirs.get_vocab(), size, start, end)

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

    def _spell(self, ids: list[int]) -> str:
        spelled = (UNKNOWN_MARK.encode() if i == self.unknown else self.spellings[i] for i in ids)
        return b"".join(spelled).decode(errors="replace").removeprefix(" ")
