"""A table of texts and their labels, as people really keep one. docs/fine-tuning.md gives the rules."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from minitransformer.console.streams import Say
from minitransformer.data.columns import Wanted, header_of
from minitransformer.data.headers import TEXTS
from minitransformer.data.tables import FIRST_ROWS, is_json, table_rows
from minitransformer.data.text import TextPairs
from minitransformer.errors import UNDECODED, UserError, quoted
from minitransformer.tasks.translation.sentences import clean_source

MOST_ROWS = 2_000_000  # a table is held in memory
NESTED = "[\n]"  # stands for a list or a record in JSON; no cleaned text has a line break
LABEL = re.compile("label|category|class|intent|sentiment|topic|tag|target")


def label_key(label: str) -> str:
    """Spellings with one key are one label.

    >>> [label_key(x) for x in ("Card_Arrival", "card arrival", "1.0", "-1", "A-")]
    ['card arrival', 'card arrival', '1', '-1', 'a-']
    """
    return re.sub(r"^(-?\d+)\.0+$", r"\1", re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", label.casefold()))


def read_tables(paths: Iterable[Path], wanted: Wanted, say: Say) -> TextPairs:
    return [pair for path in paths for pair in _read_table(path, wanted, say)]


def _read_table(path: Path, wanted: Wanted, say: Say) -> TextPairs:
    rows = [(place, [_cell(x, path, place) for x in cells]) for place, cells in islice(table_rows(path), MOST_ROWS + 1)]
    if len(rows) > MOST_ROWS:
        raise UserError(f"{path} has over {MOST_ROWS:,} rows; give a sample of them")
    first = [cells for _, cells in rows[:FIRST_ROWS]]
    header, top = (first[0], 1) if is_json(path) else header_of(first, wanted)
    if not (body := [(place, cells) for place, cells in rows[top:] if any(cells)]):
        raise UserError(f"{path} holds no rows; check that it is the right file")
    width = len(header) or Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    for place, cells in (row for row in body if any(row[1][width:])):
        raise UserError(
            f"{path}, {place}: {len(cells)} columns, not {width}; put quotes around a text with a separator"
        )
    columns = [[cells[i] if i < len(cells) else "" for _, cells in body] for i in range(width)]
    if not (taken := _taken(columns, header, wanted)):
        row = ", ".join(f"{i} {quoted(cell)}" for i, cell in enumerate((header or body[0][1])[:20], 1))
        raise UserError(
            f"{path} has {width} column(s), and it is not clear which are the text and the label. Its first row is: "
            f"{row}. Add --columns TEXT LABEL, by name or by number, as in: --columns 1 2"
        )
    texts, labels = (columns[i] for i in taken)
    for (place, _), text, label in zip(body, texts, labels, strict=True):
        if NESTED in (text, label):
            raise UserError(f"{path}, {place}: a text and a label must each be one value, and not a list or a record")
    # A header whose names are not well known: a few words, beside a label that no other row has.
    is_alone = label_key(labels[0]) not in map(label_key, labels[1:]) and 2 * len(set(labels)) <= len(labels)
    if not header and is_alone and re.fullmatch(r"\w+([ _-]\w+){0,2}", texts[0]):
        header, texts, labels = body[0][1], texts[1:], labels[1:]
    text, label = (f"{i + 1} ({quoted(header[i])})" if header[i:] else f"{i + 1}" for i in taken)
    say(f"Took column {text} of {path.name} as the text, and column {label} as the label")
    pairs = [pair for pair in zip(texts, labels, strict=True) if all(pair) and not set(pair) <= set(header)]
    if not pairs:
        raise UserError(f"{path} has no row with both a text and a label; check --columns")
    if dropped := len(texts) - len(pairs):
        say(f"Left out {dropped:,} row(s) of {path.name} that lack a text or a label, or repeat the header")
    say(f"The first text of {path.name} is {' -> '.join(map(quoted, pairs[0]))}")
    return pairs


def _cell(value: object, path: Path, place: str) -> str:
    """JSON can hold a number or true as a label, and lacks some keys."""
    if isinstance(value, list | dict):
        return NESTED
    if UNDECODED.search(text := "" if value is ... else str(value)):
        raise UserError(f"{path}, {place}: a text holds half of a character; save it again as UTF-8")
    return clean_source(text)


def _taken(columns: Sequence[Sequence[str]], header: list[str], wanted: Wanted) -> tuple[int, int] | None:
    """By --columns; or else by the header's names; or else the one with the most text, and the one that repeats."""
    if wanted.columns:
        text, label = (int(x) - 1 if x.isdecimal() else header.index(x) if x in header else -1 for x in wanted.columns)
        return (text, label) if text != label and min(text, label) >= 0 and max(text, label) < len(columns) else None
    filled = {i: [x for x in cells if x] for i, cells in enumerate(columns) if any(cells)}
    letters = {i: sum(map(str.isalpha, "".join(set(cells)))) for i, cells in filled.items()}
    texts, labels = ([i for i in filled if header and kind.fullmatch(header[i].lower())] for kind in (TEXTS, LABEL))
    texts = texts or [i for i in filled if i not in labels and 3 * letters[i] > max(letters.values())]
    others = [i for i in filled if i not in texts]
    labels = labels or (
        others if len(others) == 1 else [i for i in others if 1 < len(set(filled[i])) <= len(filled[i]) / 2]
    )
    return (texts[0], labels[0]) if len(texts) == len(labels) == 1 else None
