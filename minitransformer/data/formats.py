"""The forms of parallel text: one table or JSON file of pairs, or a file for each language."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

from minitransformer.console import streams
from minitransformer.console.streams import Say
from minitransformer.data.columns import Table, Wanted
from minitransformer.data.headers import is_header
from minitransformer.data.json_text import is_json
from minitransformer.data.sgml import matched, segments
from minitransformer.data.tables import has_columns, single_column
from minitransformer.data.text import Pair, aligned, file_kind, file_lines, opened
from minitransformer.errors import UserError

SGML = (".sgm", ".sgml")

_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|tmx|xliff|dataset|(src|ref|tst)set)\b.*>\s*?$", re.MULTILINE)
_TALK_BEGINS = re.compile(r"<(url|talkid)>|<doc docid=")
_TALK_TAG = re.compile(r"</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b")


def read_pairs(files: Sequence[Path], wanted: Wanted = Wanted(), say: Say = streams.say) -> Iterator[Pair]:
    """(source, target) from one file or two. Whatever is left out, such as a header, is said."""
    if len(files) > 2:
        raise UserError(
            f"give a source and a target file, or one file of pairs; not {len(files)} files. Repeat the flag for more"
        )
    if len(files) == 2:
        if all(path.is_file() and not is_json(path) and has_columns(path) for path in files):
            raise UserError(
                f"{files[0]} and {files[1]} each hold columns, and not one language's sentences; "
                f"to use two files of pairs, repeat the flag, as in: --train {files[0]} --train {files[1]}"
            )
        return _without_tags(cast(Iterator[Pair], read_parallel(files)), say)
    return open_table(files[0], wanted).pairs(say)


def open_table(path: Path, wanted: Wanted) -> Table:
    if file_kind(path) in SGML:
        raise UserError(f"{path} holds one language; give two .sgm files, the source and the target")
    _refuse_markup(path)
    return Table(path, wanted)


def read_parallel(files: Sequence[Path]) -> Iterator[tuple[str, ...]]:
    """Each sentence from every file together."""
    if all(file_kind(path) in SGML for path in files):
        return matched(files)
    return aligned([sentences(path) for path in files], files)


def sentences(path: Path) -> Iterator[str]:
    """One language's sentences: a line each, a cell each in a .csv, or a `<seg>` each in WMT's SGML."""
    kind = file_kind(path)
    if kind in SGML:
        return (text for _, text in segments(file_lines(path), path))
    _refuse_markup(path)
    if is_json(path) or (kind in (".csv", ".tsv") and path.is_file() and has_columns(path)):
        raise UserError(
            f"{path} holds records or columns, and not one language's sentences; "
            "give a file of pairs alone or, if each line is one sentence, end its name in .txt"
        )
    return single_column(path) if kind in (".csv", ".tsv") else file_lines(path)


def _refuse_markup(path: Path) -> None:
    start = b""
    if path.is_file():  # a pipe can be read only once
        with opened(path) as stream:
            start = stream.read(1000)
    if file_kind(path) == ".tmx" or (_MARKUP.match(start) and b"<tmx" in start):
        raise UserError(f"{path} is a TMX translation memory; export it as CSV, or as a text file for each language")
    if file_kind(path) == ".xml" or _MARKUP.match(start):
        raise UserError(
            f"{path} is XML or SGML; make a text file for each language (for WMT's XML, with `wmt-unwrap` from "
            "wmt-format-tools), or, if it holds one language with a <seg> on each line, end its name in .sgm"
        )


def _without_tags(pairs: Iterable[Pair], say: Say) -> Iterator[Pair]:
    """Two files may each begin with a column's name, and IWSLT's describe each talk in lines such as <url>...</url>."""
    begun, in_talks, tags = False, False, 0
    for pair in pairs:
        if not begun and (begun := any(pair)) and is_header(list(pair)):
            say(f"Left out the header: {pair[0]}, {pair[1]}")
            continue
        if pair[0].startswith("<"):
            in_talks = in_talks or all(map(_TALK_BEGINS.match, pair))
            if in_talks and all(map(_TALK_TAG.match, pair)):
                tags += 1
                continue
        yield pair
    if tags:
        say(f"Left out {tags:,} lines that describe the talks, such as <url> and <talkid>")
