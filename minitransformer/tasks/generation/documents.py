"""Reading the text that a language model learns, without the wrapping that it came in."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from minitransformer.console import streams
from minitransformer.console.streams import Say
from minitransformer.data.formats import sentences
from minitransformer.data.tables import is_json, json_texts
from minitransformer.data.text import file_kind, file_lines
from minitransformer.errors import UserError

MAX_CHARACTERS = 500_000_000  # it is held in memory while it is prepared
LONGEST_HEADER, LONGEST_LICENCE = 5000, 50_000  # several times the usual size of Project Gutenberg's

_BOOK_BEGINS = re.compile(r"^\*\*\* ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,500}\*\*\*.*\n+", re.MULTILINE)
_BOOK_ENDS = re.compile(
    r"^(?:\*\*\* ?END OF TH(?:E|IS) PROJECT GUTENBERG|End of (?:the )?Project Gutenberg)", re.MULTILINE
)


def read_text(paths: Iterable[Path], say: Say = streams.say) -> str:
    """The files one after another, each line ending in a line feed. Blank lines count, except at a file's end."""
    texts, size = [], 0
    for path in paths:
        lines = []
        for line in _lines(path):
            lines.append(f"{line}\n")
            if (size := size + len(line) + 1) > MAX_CHARACTERS:
                raise UserError(f"{path} takes the text over the limit of {MAX_CHARACTERS:,} characters; give less")
        text = _without_gutenberg("".join(lines), path, say)
        if not text.strip():
            raise UserError(f"{path} holds no text; check that it is the right file")
        texts.append(text.rstrip("\n") + "\n")
    return "".join(texts)


def _without_gutenberg(text: str, path: Path, say: Say) -> str:
    header, *books = _BOOK_BEGINS.split(text)
    if not books:
        return text
    insides = [_BOOK_ENDS.split(book, maxsplit=1)[0] for book in books]
    licence = max(len(book) - len(inside) for book, inside in zip(books, insides, strict=True))
    if len(header) > LONGEST_HEADER or licence > LONGEST_LICENCE:
        raise UserError(f"{path} holds a Project Gutenberg book and other text besides; give each as a file of its own")
    kept = "".join(inside.rstrip("\n") + "\n" for inside in insides)
    say(f"Left out Project Gutenberg's header and licence: {len(text) - len(kept):,} characters")
    return kept


def _lines(path: Path) -> Iterator[str]:
    if is_json(path) or re.search(r"\.jsonl?\.\d+$", path.name):  # or a part of one, as `split -d` names it
        return (text.replace("\r\n", "\n").removesuffix("\n") for text in json_texts(path))
    return sentences(path) if file_kind(path) in (".csv", ".tsv") else file_lines(path)
