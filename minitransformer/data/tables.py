"""Tables: CSV and tab-separated files, as spreadsheets and scripts save them; and JSON, whose records are rows."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

from minitransformer.data.headers import column_name
from minitransformer.data.text import file_kind, file_lines, opened, require_text
from minitransformer.errors import UNDECODED, UserError

FIRST_ROWS = 1000  # they show the table's layout
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
NO_SEPARATOR = "\x1f"

MAX_ARRAY_BYTES = 200_000_000  # an array is read whole; JSON Lines are read as a stream


def table_rows(path: Path) -> Iterator[tuple[str, list[Any]]]:
    """Each row's place, in words, and its cells."""
    return _json_rows(path) if is_json(path) else _rows(path, _separator(path))


def has_columns(path: Path) -> bool:
    """Are nearly all of its rows parted into cells, and is there text in several cells of most?"""
    lines = islice(file_lines(path), FIRST_ROWS)
    if file_kind(path) == ".csv":
        rows = _parsed(lines, _separator(path, must_choose=False))
    else:
        rows = [line.split("\t") for line in lines]
    rows = [cells for cells in rows if "".join(cells).strip()]
    parted, filled = sum(len(x) > 1 for x in rows), sum(sum(bool(cell.strip()) for cell in x) > 1 for x in rows)
    is_even = file_kind(path) != ".csv" or _usual_width(rows)[1] >= 0.9  # commas in sentences are not evenly spread
    return is_even and parted >= 0.9 * len(rows) and filled > len(rows) / 2


def single_column(path: Path) -> Iterator[str]:
    """The cells of a .csv that has one column. A comma or a semicolon in it is text, with quotes or without."""
    separator = _separator(path, must_choose=False)
    width, share = _usual_width(_parsed(islice(file_lines(path), FIRST_ROWS if path.is_file() else 0), separator))
    is_padded = width > 1 and share == 1  # with empty columns
    rows = _rows(path, separator if is_padded else NO_SEPARATOR)
    return (" ".join(filter(None, cells)).replace("\n", " ") for _, cells in rows)


def _separator(path: Path, must_choose: bool = True) -> str:
    """A tab; in a .csv, whichever of comma, semicolon and tab gives the most rows the same number of columns."""
    if file_kind(path) != ".csv":
        return "\t"
    if path.is_fifo():
        raise UserError(f"{path} is a pipe, and a .csv is read more than once; give a file")
    lines, even = list(islice(file_lines(path, newline=""), FIRST_ROWS)), Counter[str]()
    for separator in SEPARATORS:
        rows = _parsed(lines, separator)
        width, _ = _usual_width(rows)
        even[separator] = sum(len(cells) == width > 1 for cells in rows)
    (best, most), (second, as_many) = even.most_common(2)
    if must_choose and most == as_many > 0:
        raise UserError(
            f"{path}: both {SEPARATORS[best]} and {SEPARATORS[second]} could part its columns; "
            "add a header, such as `source` and `target`, with the right one between them"
        )
    return best


def _parsed(lines: Iterable[str], separator: str) -> list[list[str]]:
    """As far as they can be read with this separator, which may be the wrong one."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows += csv.reader(lines, delimiter=separator)
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells in a row that is not blank, and the share of those rows that have it."""
    widths = Counter(len(cells) for cells in rows if "".join(cells).strip()) or Counter([0])
    ((width, count),) = widths.most_common(1)
    return width, count / widths.total()


def _rows(path: Path, separator: str) -> Iterator[tuple[str, list[str]]]:
    is_csv = file_kind(path) == ".csv"
    lines = file_lines(path, newline="" if is_csv else None)
    lines, ahead = (lines, file_lines(path)) if path.is_file() else tee(lines)  # a pipe can be read only once
    if not is_csv and not _has_csv_quoting(ahead):
        yield from ((f"line {n}", [cell.strip() for cell in line.split("\t")]) for n, line in enumerate(lines, 1))
        return
    reader, line = csv.reader((f"{x}\n" for x in lines), delimiter=separator, strict=True, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield f"line {line}", [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(
                f"{path}, line {line}: a cell is over the limit of {csv.field_size_limit():,} characters; "
                "shorten it or, if a quote opens there by mistake, take that out"
            ) from error
        raise UserError(
            f"{path}, line {line}: a quote is out of place ({error}); "
            "save it again as CSV or, if its quotes are text, give it as tab-separated or plain text"
        ) from error


def _has_csv_quoting(text: Iterable[str]) -> bool:
    """In a tab-separated file, quotes are text unless a spreadsheet could have put every one of them there.

    A spreadsheet quotes the cells that hold a quote, a tab or a line break. Some also quote every cell with a comma,
    and some every cell of text.
    """
    lines, again = tee(f"{line}\n" for line in text)
    reader, done, quoted, bare = csv.reader(lines, delimiter="\t", strict=True), 0, set(), set()
    try:
        for cells in reader:
            written, done = "".join(islice(again, reader.line_num - done)), reader.line_num
            for cell in cells:
                kind = "special" if '"' in cell or "\t" in cell or "\n" in cell else "comma" if "," in cell else "text"
                if '"' + cell.replace('"', '""') + '"' in written and not ("\t" in cell and "\n" in cell):
                    quoted.add(kind)
                elif kind == "special":
                    return False
                elif kind not in bare and cell.strip() and not cell.isdigit() and not column_name(cell):
                    bare.add(kind)
    except csv.Error as error:
        if "field limit" not in str(error):  # a long cell says nothing of the quotes before it
            return False
    return "special" in quoted or bool(quoted and "comma" not in bare and not quoted & bare)


def is_json(path: Path) -> bool:
    return file_kind(path) in (".jsonl", ".json", ".ndjson")


def _json_rows(path: Path) -> Iterator[tuple[str, list[Any]]]:
    """As a table, whose header is the records' keys. The keys of a list are 1, 2 and so on."""

    def fields(place: str, record: Any) -> tuple[str, dict[str, Any]]:
        if isinstance(record, list):
            return place, {str(i): value for i, value in enumerate(record, 1)}
        if isinstance(record, dict):
            return place, record["translation"] if isinstance(record.get("translation"), dict) else record
        raise UserError(f'{path}, {place}: each record must be like ["text", "Text"] or {{"en": "text", "de": "Text"}}')

    records = (fields(*each) for each in json_records(path))
    first = list(islice(records, FIRST_ROWS))
    keys = list({key: None for _, record in first for key in record})
    yield "its keys", keys
    for place, record in chain(first, records):
        yield place, ["" if (value := record.get(key, ...)) is None else value for key in keys]


def json_texts(path: Path) -> Iterator[str]:
    for place, record in json_records(path):
        text = record.get("text") if isinstance(record, dict) else record
        if not isinstance(text, str) or UNDECODED.search(text):  # JSON can spell half of a character
            raise UserError(
                f'{path}, {place}: each record must be like {{"text": "Some text"}}; '
                "give prompts or messages with --train; to learn to write JSON itself, end the file's name in .txt"
            )
        yield text


def json_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record, and where it stands, in words."""
    if (array := _array(path)) is not None:
        yield from ((f"item {number}", record) for number, record in enumerate(array, 1))
        return
    for number, line in enumerate(file_lines(path), 1):
        try:
            if line.strip():
                yield f"line {number}", json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}, line {number}: not whole JSON; write one record on each line") from error


def _array(path: Path) -> list[Any] | None:
    """The items of a .json file that is one array. None if it has a record on each line instead."""
    if file_kind(path) != ".json":
        return None
    with opened(path) as stream:
        require_text(start := stream.read(io.DEFAULT_BUFFER_SIZE), path)
        if not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
            return None
        if len(content := start + stream.read(MAX_ARRAY_BYTES)) > MAX_ARRAY_BYTES:
            raise UserError(f"{path} is over {MAX_ARRAY_BYTES:,} bytes; save it as JSON Lines, a record on each line")
    try:
        return json.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not one JSON array in UTF-8 ({error}); if it is JSON Lines, name it .jsonl"
        ) from error
