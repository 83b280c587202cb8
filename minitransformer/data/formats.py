"""The forms of parallel text: one table or JSON file of pairs, or a file for each language, plain or in WMT's SGML."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

from minitransformer.console import streams
from minitransformer.console.streams import Say
from minitransformer.data.columns import Table, Wanted
from minitransformer.data.headers import is_header
from minitransformer.data.tables import has_columns, is_json, single_column
from minitransformer.data.text import Pair, aligned, file_kind, file_lines, opened
from minitransformer.errors import UserError

SGML = (".sgm", ".sgml")

_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|tmx|xliff|dataset|(src|ref|tst)set)\b.*>\s*?$", re.MULTILINE)
_TALK_BEGINS = re.compile(r"<(url|talkid)>|<doc docid=")
_TALK_TAG = re.compile(r"</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b")

Place = tuple[str | None, str | None]  # the document's docid, and the segment's id

_OPENING = re.compile(r"<(doc|seg)\b([^<>]*)>", re.IGNORECASE)
_CLOSING = re.compile("</seg>", re.IGNORECASE)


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
        return _matched(files)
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
            "give a file of pairs alone, or one column alone; or, if each line is one sentence, end its name in .txt"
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


def segments(lines: Iterable[str], name: object) -> Iterator[tuple[Place, str]]:
    """These files are not well-formed XML: `&` stands bare. So the text is taken as it is, as sacrebleu does."""
    document, found = None, False
    for number, line in enumerate(lines, 1):
        position = 0
        while tag := _OPENING.search(line, position):
            position = tag.end()
            if tag[1].lower() == "doc":
                document = _attribute("docid", tag[2])
                continue
            end = _CLOSING.search(line, position)
            if not end or "<seg" in (text := line[position : end.start()]).lower():
                raise UserError(
                    f"{name}, line {number}: a <seg> does not end on its line; put each segment on one line"
                )
            position, found = end.end(), True
            yield (document, _attribute("id", tag[2])), text
    if not found:
        raise UserError(f"{name} holds no <seg>; if it is plain text, drop .sgm from its name")


def _matched(paths: Sequence[Path]) -> Iterator[tuple[str, ...]]:
    """Each segment from every file together, in the order of the last. WMT's files differ in their order."""
    files = [list(segments(file_lines(path), path)) for path in paths]
    places, texts = [place for place, _ in files[-1]], []
    for path, file in zip(paths, files, strict=True):
        own = [place for place, _ in file]
        if own == places or not all(document for document, _ in own + places):  # without names, there is only the order
            texts.append([text for _, text in file])
            continue
        if odd := (Counter(own) - Counter(set(places))) or (Counter(places) - Counter(set(own))):
            document, segment = next(iter(odd))
            raise UserError(
                f"segment {segment} of document {document} is not once in each of {path} and {paths[-1]}; "
                "give files of the same test set, with one translation in each"
            )
        by_place = dict(file)
        texts.append([by_place[place] for place in places])
    return aligned(texts, paths)


def _attribute(name: str, tag: str) -> str | None:
    found = re.search(rf"""\s{name}\s*=\s*("[^"]*"|'[^']*'|\S+)""", tag, re.IGNORECASE)
    return found and found[1].strip("\"'")
