"""Reading lines of UTF-8 text, as a stream."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from minitransformer.errors import UNDECODED, UserError

MAX_LINE = 1 << 20  # characters

Pair = tuple[str, str]
TextPairs = list[Pair]
Item = TypeVar("Item")

DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

LFS = b"version https://git-lfs"

# How some files that are not text begin. This serves only to word the refusal.
NOT_TEXT = {
    LFS: "a Git LFS pointer, which stands in for the real file; fetch that with `git lfs pull`",
    b"PK\x03\x04": "a zip archive or an office document; unpack the archive, or save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an office document; save it as CSV UTF-8, or as plain text",
    b"\xff\xfe": "UTF-16; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)",
    b"\xfe\xff": "UTF-16; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)",
    b"\x1f\x8b": "compressed by gzip; its name must end in .gz",
    b"BZh91AY": "compressed by bzip2; its name must end in .bz2",
    b"\xfd7zXZ": "compressed by xz; its name must end in .xz",
    b"\x28\xb5\x2f\xfd": "compressed by zstd; unpack it with `unzstd`",
    b"7z\xbc\xaf": "a 7z archive; unpack it",
    b"PAR1\x15": "a Parquet table; save it as CSV or JSON Lines",
    b"%PDF-": "a PDF; save its text, for instance with `pdftotext`",
}


def file_kind(path: Path) -> str:
    """What its name says that it holds: ".csv" for data.csv and for Data.CSV.gz."""
    return (Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path).suffix.lower()


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed if its name ends in .gz, .bz2 or .xz."""
    try:
        with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from error
        with path.open("rb") as file:
            if (start := file.read(100)).startswith(LFS):  # it has the name of the compressed file
                require_text(start, path)
        kind = path.suffix
        raise UserError(f"{path}: not a whole {kind} file; get it again, or drop {kind} from its name") from error


def unreadable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot read {path}: {error.strerror}; check the path")


def file_lines(path: Path, newline: str | None = None) -> Iterator[str]:
    with opened(path) as stream:
        yield from stream_lines(stream, path, newline)


def stream_lines(stream: Any, name: object, newline: str | None = None, first: int = 1) -> Iterator[str]:
    """The lines of a stream of bytes, without their ends or a byte-order mark. `newline` is as for `open`."""
    buffered = io.BufferedReader(stream, MAX_LINE)
    if first == 1:
        require_text(buffered.peek(), name)
    newline = line_end(buffered.peek()) if newline is None else newline
    with io.TextIOWrapper(buffered, "utf-8", "surrogateescape", newline) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), first):
            if len(line) > MAX_LINE:
                raise UserError(f"{name}, line {number}: longer than {MAX_LINE:,} characters; break it up")
            if not line.isascii() and UNDECODED.search(line):
                raise UserError(f"{name}, line {number}: not UTF-8 text; save it as UTF-8")
            yield line.removeprefix("\ufeff").rstrip("\r\n")


def blocks(items: Iterable[Item], characters: int, length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Thousands of lines, or of pairs, at a time. If one cannot be read, those before it still come."""
    block, size = list[Item](), 0
    try:
        for item in items:
            if size >= characters:
                yield block
                block, size = [], 0
            block.append(item)
            size += length(item) + 1
    except UserError:
        yield block
        raise
    yield block


def line_end(start: bytes) -> str:
    """A line feed, unless the text begins without any: then a carriage return alone ends a line too.

    Real corpora hold lone carriage returns and U+2028 inside sentences, and splitting there would shift one language
    against the other.
    """
    return "\n" if b"\n" in start.rstrip(b"\r\n") or b"\r" not in start else ""


def require_text(start: bytes, name: object) -> None:
    for signature, what in NOT_TEXT.items():
        if start.startswith(signature):
            raise UserError(f"{name} is {what}")
    if start[257:262] == b"ustar" and b"\0" in start[:257]:
        raise UserError(f"{name} is a tar archive; unpack it")
    if b"\0" in start[:100]:  # UTF-16 can pass for UTF-8, with a zero between the letters
        raise UserError(f"{name} is UTF-16, or not text at all; save it as UTF-8")


def aligned(texts: Sequence[Iterable[str]], names: Sequence[object]) -> Iterator[tuple[str, ...]]:
    """Line n of each text together, without the spaces at their edges. Blank lines at the very end are harmless."""
    rows = zip_longest(*texts)
    for shared, row in enumerate(rows):
        if None not in row:
            yield tuple(map(str.strip, row))
            continue
        counts, has_text = [shared] * len(texts), False
        for surplus in chain([row], rows):
            counts = [count + (line is not None) for count, line in zip(counts, surplus, strict=True)]
            has_text |= any(line and line.strip() for line in surplus)
        if has_text:
            a, b = sorted([counts.index(min(counts)), counts.index(max(counts))])
            raise UserError(
                f"{names[a]} has {counts[a]} lines but {names[b]} has {counts[b]}; "
                "line n of one must belong to line n of the other"
            )
