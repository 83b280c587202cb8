"""Lines into a command and out of it, as they come, so that a failure loses none that were finished."""

import io
import itertools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from minitransformer.console.streams import say
from minitransformer.data.text import MAX_LINE, blocks, line_end, stream_lines
from minitransformer.errors import UserError
from minitransformer.files.storage import flush, rename, replacing, writing

BLOCK = 1 << 18  # characters that are worked on at a time


def standard_input() -> Iterator[list[str]]:
    """Whatever has arrived, up to the end of its last line: many lines from a file, and one from a keyboard."""
    if sys.stdin is None:
        raise UserError("standard input is closed; give --input FILE")
    return _arriving(sys.stdin.buffer)


def _arriving(stream: Any) -> Iterator[list[str]]:
    done, newline = 0, None
    while data := stream.read1(BLOCK):
        data += b"" if data.endswith(b"\n") else stream.readline(4 * MAX_LINE)
        if len(data) > 4 * MAX_LINE:
            raise UserError(f"standard input has no line feed in {4 * MAX_LINE:,} bytes; give the file with --input")
        newline = line_end(data) if newline is None else newline
        for block in blocks(stream_lines(io.BytesIO(data), "standard input", newline, first=done + 1), BLOCK, len):
            yield block
            done += len(block)


@contextmanager
def lines_to(path: Path, made_from: Sequence[Path]) -> Iterator[TextIO]:
    """A file that is there already is replaced only by a whole new one. Until then the lines go to NAME.partial."""
    if path.exists() and (not path.is_file() or path.is_relative_to("/dev/fd") or path == Path("/dev/stdout")):
        with writing(path), path.open("a", encoding="utf-8", newline="\n") as file:
            yield file
        return
    names = (path.resolve().with_name(f"{path.name}.partial{number or ''}") for number in itertools.count())
    growing = next(name for name in itertools.chain([path], names) if not name.exists())
    with replacing(growing, made_from=[path, *made_from]):
        pass  # it is empty, and as private as it must be
    try:
        with writing(path), growing.open("w", encoding="utf-8", newline="\n") as file:
            yield file
    except BaseException:
        if growing.stat().st_size:
            say(f"The lines that were finished are in {growing}")
        else:
            growing.unlink()
        raise
    with writing(path):
        flush(growing)
        if growing != path:
            rename(growing, path.resolve())
