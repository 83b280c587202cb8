"""Lines into a command and out of it, as they come, so that a failure loses none that were finished."""

import io
import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

from minitransformer.console.streams import say
from minitransformer.data.formats import sentences
from minitransformer.data.text import MAX_LINE, blocks, line_end, stream_lines
from minitransformer.errors import UserError
from minitransformer.files.storage import flush, rename, replacing, writing
from minitransformer.runs.folder import RunFolder

BLOCK = 1 << 18  # characters that are worked on at a time


@contextmanager
def piped(source: Path | None, output: Path | None, run: Path) -> Iterator[tuple[Iterator[list[str]], Callable]]:
    """The lines of --input or standard input, some at a time; and a function that writes lines to their end."""
    read = source or Path("/dev/stdin")  # where there is such a name, it leads to the file behind `<`
    if output and read.is_file() and output.exists() and output.samefile(read):
        raise UserError("--output is the same file as the input, and would replace it; give another --output")
    arriving = blocks(sentences(source), BLOCK, len) if source else standard_input()
    with lines_to(output, [RunFolder(run).weights, read]) if output else nullcontext(sys.stdout) as file:

        def write(lines: Iterable[str]) -> None:
            file.writelines(f"{line}\n" for line in lines)
            file.flush()

        yield arriving, write


def json_line(record: dict[str, Any]) -> str:
    """With no line break, and no control code."""
    return "".join(x if x.isprintable() else json.dumps(x)[1:-1] for x in json.dumps(record, ensure_ascii=False))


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
