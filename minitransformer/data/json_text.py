"""JSON Lines, and JSON arrays: records that hold a pair each, or a text each."""

import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from minitransformer.data.tables import FIRST_ROWS
from minitransformer.data.text import file_kind, file_lines, opened, require_text
from minitransformer.errors import UNDECODED, UserError

MAX_ARRAY_BYTES = 200_000_000  # an array is read whole; JSON Lines are read as a stream


def is_json(path: Path) -> bool:
    return file_kind(path) in (".jsonl", ".json", ".ndjson")


def json_rows(path: Path) -> Iterator[tuple[str, list[Any]]]:
    """As a table, whose header is the records' keys. The keys of a list are 1, 2 and so on."""

    def fields(place: str, record: Any) -> tuple[str, dict[str, Any]]:
        if isinstance(record, list):
            return place, {str(i): value for i, value in enumerate(record, 1)}
        if isinstance(record, dict):
            return place, record["translation"] if isinstance(record.get("translation"), dict) else record
        raise UserError(f'{path}, {place}: each record must be like ["text", "Text"] or {{"en": "text", "de": "Text"}}')

    records = (fields(*each) for each in _records(path))
    first = list(islice(records, FIRST_ROWS))
    keys = list({key: None for _, record in first for key in record})
    yield "its keys", keys
    for place, record in chain(first, records):
        yield place, ["" if (value := record.get(key, ...)) is None else value for key in keys]


def json_texts(path: Path) -> Iterator[str]:
    for place, record in _records(path):
        text = record.get("text") if isinstance(record, dict) else record
        if not isinstance(text, str) or UNDECODED.search(text):  # JSON can spell half of a character
            raise UserError(
                f'{path}, {place}: each record must be like {{"text": "Some text"}}; '
                "to learn to write JSON itself, end the file's name in .txt"
            )
        yield text


def _records(path: Path) -> Iterator[tuple[str, Any]]:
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
