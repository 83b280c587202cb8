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
MISSING = ("", "nan", "null", "#n/a")  # as pandas, databases and spreadsheets write it
LABEL = re.compile("label|category|class|intent|sentiment|topic|tag|target")


def label_key(label: str) -> str:
    """Spellings with one key are one label.

    >>> [label_key(x) for x in ("Card_Arrival", "card arrival", "1.0", "-1", "A-")]
    ['card arrival', 'card arrival', '1', '-1', 'a-']
    """
    return re.sub(r"^(-?\d+)\.0+$", r"\1", re.sub(r"(?<=\w)[ _-]+(?=\w)", " ", label.casefold()))


def read_tables(paths: Iterable[Path], wanted: Wanted, say: Say, usual: Sequence[str] = ()) -> TextPairs:
    """A run's `usual` columns are taken from a table of more than two, unless others are `wanted`."""
    return [pair for path in paths for pair in _read_table(path, wanted, say, usual)]


def _read_table(path: Path, wanted: Wanted, say: Say, usual: Sequence[str]) -> TextPairs:
    if len(written := list(islice(table_rows(path), MOST_ROWS + 1))) > MOST_ROWS:
        raise UserError(f"{path} has over {MOST_ROWS:,} rows; give a sample of them")
    rows = [(place, [_cell(x, path, place) for x in cells]) for place, cells in written]
    first = [cells for _, cells in rows[:FIRST_ROWS]]
    is_numbered = (
        first and len(first[0]) > 1 and [*filter(None, first[0])] in (["0", "1"], ["0", "1", "2"])
    )  # by pandas
    header, top = (first[0], 1) if is_json(path) or is_numbered else header_of(first, wanted)
    if not (body := [(place, cells) for place, cells in rows[top:] if any(cells)]):
        raise UserError(f"{path} holds no rows; check that it is the right file")
    width = len(header) or Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    for place, cells in (row for row in body if any(row[1][width:])):
        raise UserError(
            f"{path}, {place}: {len(cells)} columns, not {width}; put quotes around a text with a separator"
        )
    columns = [[cells[i] if i < len(cells) else "" for _, cells in body] for i in range(width)]
    if not (taken := _taken(columns, header, wanted.columns or (usual if width > 2 else ()))):
        row = ", ".join(f"{i} {quoted(cell)}" for i, cell in enumerate((header or body[0][1])[:20], 1))
        cure = (
            "Add --columns TEXT LABEL, by name or by number" if width > 1 else "Part them by a tab, or save it as .csv"
        )
        raise UserError(
            f"{path} has {width} column(s), and its text and label are not clear. Its first row is: {row}. {cure}"
        )
    pairs = list(zip(*(columns[i] for i in taken), strict=True))
    for place in (place for (place, _), pair in zip(body, pairs, strict=True) if NESTED in pair):
        raise UserError(f"{path}, {place}: a text and a label must each be one value, and not a list or a record")

    # Whatever the first row looks like, it is a header only if its label is on no other.
    names = (header[taken[0]], header[taken[1]]) if header else None
    pairs = [pair for pair in pairs if pair != names]
    if not (kept := [(text, label) for text, label in pairs if text and label.lower() not in MISSING]):
        raise UserError(f"{path} has no row with both a text and a label; check --columns")
    counts, lacking = Counter(label_key(label) for _, label in kept), len(pairs) - len(kept)
    if names and counts[label_key(names[1])] and not (is_json(path) or is_numbered):
        kept.insert(0, names)
        names = None
    elif (
        not names
        and counts[label_key(kept[0][1])] == 1
        and 2 * len(counts) <= len(kept)
        and kept[0][0][-1] not in ".!。"
    ):
        names = kept.pop(0)
        say(f"Took {' and '.join(map(quoted, names))} for the header of {path.name}: that label is on no other row")
    text, label = (f"{i + 1} ({quoted(names[n])})" if names else f"{i + 1}" for n, i in enumerate(taken))
    say(f"Took column {text} of {path.name} as the text, and column {label} as the label")
    say(f"The first text of {path.name} is {' -> '.join(map(quoted, kept[0]))}")
    if lacking:
        say(f"Left out {lacking:,} row(s) of {path.name} that lack a text or a label")
    if broken := [place for place, cells in written if any("\n" in str(x) for x in cells[taken[0] :][:1])]:
        say(f"{len(broken):,} text(s) in {path.name} hold line breaks, read as spaces, first at {broken[0]}")
    return kept


def _cell(value: object, path: Path, place: str) -> str:
    """JSON can hold a number or true as a label, and lacks some keys."""
    if isinstance(value, list | dict):
        return NESTED
    if UNDECODED.search(text := "" if value is ... else str(value)):
        raise UserError(f"{path}, {place}: a text holds half of a character; save it again as UTF-8")
    return clean_source(text)


def _taken(columns: Sequence[Sequence[str]], header: list[str], wanted: Sequence[str]) -> tuple[int, int] | None:
    """By --columns; or else by the header's names; or else the one with the most text, and the one that repeats."""
    if wanted:
        text, label = (int(x) - 1 if x.isdecimal() else header.index(x) if x in header else -1 for x in wanted)
        return (text, label) if text != label and min(text, label) >= 0 and max(text, label) < len(columns) else None
    filled = {i: [x for x in cells if x] for i, cells in enumerate(columns) if any(cells)}
    letters = {i: sum(map(str.isalpha, "".join(set(cells)))) for i, cells in filled.items()}
    texts, labels = ([i for i in filled if header and kind.fullmatch(header[i].lower())] for kind in (TEXTS, LABEL))
    enough = 2 * letters[texts[0]] if texts else max(letters.values()) / 3  # a `title` may stand beside far more text
    texts += [i for i in filled if i not in texts + labels and letters[i] > enough]
    others = [i for i in filled if i not in texts]
    repeating = [i for i in others if len(others) == 1 or 1 < len(set(filled[i])) <= len(filled[i]) / 2]
    return (texts[0], (labels or repeating)[0]) if len(texts) == len(labels or repeating) == 1 else None
