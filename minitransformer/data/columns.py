"""Which two columns of a table hold the source and the target. docs/data.md gives the rule."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from minitransformer.console.streams import Say
from minitransformer.data.headers import LABELS, column_name, is_header, language
from minitransformer.data.tables import FIRST_ROWS, is_json, table_rows
from minitransformer.data.text import Pair
from minitransformer.errors import UNDECODED, UserError, quoted

MOST_LABELS = 100

_REMARK = re.compile(r"#[a-z ]+:")  # as Anki begins a file: #separator:tab
_RECORD = re.compile(r"""([\w.-]*,)*\{['"].*\},*""", re.DOTALL)  # a dictionary, after any ids
_CODE = re.compile(r"(?a)(?=\S*([\d_/@]|\w\.\w))[!-~]+(?<![.!?])")  # a81f, or an address
_WORD = re.compile(r"[\w'-]+")


class Wanted(NamedTuple):
    """What the flags of these names ask for."""

    columns: tuple[str, str] | None = None
    languages: tuple[str, str] | None = None
    reverse: bool = False


class Table:
    """A CSV, tab-separated or JSON file of pairs. Its first rows decide which two columns are `taken`."""

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self.path, rows = path, table_rows(path)
        first = list(islice(rows, FIRST_ROWS))
        texts = [[str(cell) for cell in cells] for _, cells in first]
        self.header, top = (texts[0], 1) if is_json(path) else header_of(texts, wanted)
        self.left_out, self.rows = sum(map(any, texts[:top])), chain(first[top:], rows)

        body = [cells for cells in texts[top:] if any(cells)]
        # A column that only some rows fill is still a column. In a single row, it is more likely a stray separator.
        counts = Counter(map(len, body)).most_common()
        widths = (n for i, (n, count) in enumerate(counts) if i == 0 or count >= max(2, len(body) / 10))
        self.width = len(self.header) or max((2, *widths))
        self.first_row = self.header or next(iter(body), [])
        if not wanted.columns and sum(bool(_RECORD.fullmatch(",".join(x))) for x in body) > len(body) / 2:
            raise UserError(f"the rows of {path} hold records, such as {quoted(body[0][-1])}; save it as JSON Lines")
        self.taken = self._asked_for(wanted) or (self._by_content(_columns(body, self.width)) if body else (0, 1))

    def pairs(self, say: Say) -> Iterator[Pair]:
        """A blank row gives a pair of empty strings."""
        source, target = (f"{i + 1} ({quoted(self.header[i])})" if self.header[i:] else i + 1 for i in self.taken)
        say(f"Took column {source} of {self.path.name} as the source, and column {target} as the target")
        if self.left_out and not is_json(self.path):
            say(f"Left out the header of {self.path.name}: {self.left_out} line(s)")
        rows, broken, uneven = 0, 0, list[str]()
        for place, cells in self.rows:
            rows += 1
            if any(cells) and (len(cells) <= max(self.taken) or any(cells[self.width :])):
                uneven.append(f"{place}: {len(cells)} column(s), not {self.width}")
                if len(uneven) > FIRST_ROWS + rows / 1000:
                    break
                continue
            a, b = (cells[i] if i < len(cells) else "" for i in self.taken)
            if not all(isinstance(x, str) and not UNDECODED.search(x) for x in (a, b)):  # JSON can hold anything
                raise UserError(f"{self.path}, {place}: each pair must be two texts, in {source} and {target}")
            broken += "\n" in b.strip()
            yield " ".join(re.split("\r?\n", a)).strip(), " ".join(re.split("\r?\n", b)).strip()
        if len(uneven) >= max(rows / 1000, 1):
            raise UserError(
                f"{self.path}, {uneven[0]}; give each row the source and the target in a column each, "
                "parted by a tab (or in a .csv by a comma), or give two files"
            )
        if uneven:  # real corpora hold a stray tab here and there
            say(f"Left out {len(uneven):,} uneven row(s) of {self.path.name}, first at {uneven[0]}")
        if broken:
            say(
                f"{broken:,} target(s) in {self.path.name} hold line breaks. A translation is one line, so each break "
                "is read as a space, and the model will write a space there; to keep them, replace them by a mark"
            )

    def _asked_for(self, wanted: Wanted) -> tuple[int, int] | None:
        header = self.header
        if wanted.columns:
            found = [int(x) - 1 if x.isdecimal() else header.index(x) if x in header else -1 for x in wanted.columns]
            if found[0] == found[1] or not all(0 <= i < self.width for i in found):
                raise self._refusal(f"--columns {' '.join(wanted.columns)} does not name two of them")
            return found[0], found[1]
        if wanted.languages:
            codes = [column_name(x) or x for x in wanted.languages]
            for names, (a, b) in ((header, wanted.languages), ([*map(column_name, header)], codes)):
                if a != b and names.count(a) == names.count(b) == 1:
                    return names.index(a), names.index(b)
            if sum(bool(language(x)) for x in header) >= 2:
                raise self._refusal(f"not both of --languages {' '.join(wanted.languages)}")
        return None

    def _by_content(self, columns: Sequence[Sequence[str]]) -> tuple[int, int]:
        names = self.header or [""] * self.width
        kinds = {i: _kind(cells, names[i]) for i, cells in enumerate(columns) if any(cells)}
        taken = [*kinds] if len(kinds) == 2 else [0, 1] if len(kinds) < 2 else [i for i in kinds if kinds[i]]
        if len(taken) > 2 and taken[:2] == [*kinds][:2] and not is_json(self.path):
            first_two, named = {kinds[i] for i in taken[:2]}, [i for i in taken if column_name(names[i])]
            is_plain = first_two == {"text"} or (first_two == {"words"} and [*kinds.values()].count("text") < 2)
            if is_plain and (len(named) < 2 or named[:2] == taken[:2]):  # the header must not point elsewhere
                taken = taken[:2]
        if len(taken) != 2:
            raise self._refusal("it is not clear which are the source and the target")
        roles = [column_name(names[i]) for i in taken]
        if is_json(self.path) and set(roles) != {"source", "target"} and names[:2] != ["1", "2"]:
            raise self._refusal("the order of keys does not tell the source from the target")  # they are often sorted
        return (taken[1], taken[0]) if roles == ["target", "source"] else (taken[0], taken[1])

    def _refusal(self, fault: str) -> UserError:
        row = ", ".join(f"{i} {quoted(cell)}" for i, cell in enumerate(self.first_row[:20], 1))
        return UserError(
            f"{self.path} has {self.width} columns, and {fault}. Its first row is: {row}. "
            "Add --columns SOURCE TARGET, by name or by number, as in: --columns 1 2"
        )


def _columns(rows: Sequence[list[str]], width: int) -> list[list[str]]:
    return [[cells[i] if i < len(cells) else "" for cells in rows if any(cells)] for i in range(width)]


def header_of(rows: list[list[str]], wanted: Wanted) -> tuple[list[str], int]:
    """The header, if there is one, and how many rows stand above the pairs. A title fills few of its row's cells."""
    top = next((i for i, cells in enumerate(rows) if any(cells) and not _REMARK.match(cells[0])), 0)
    filled, names = [sum(map(bool, x)) for x in rows], {x for x in wanted.columns or () if not x.isdecimal()}
    fewest = max(2, max(filled, default=0) / 2)
    for i in (i for i in range(top, len(rows)) if filled[i] >= fewest and names <= {*rows[i]}):
        # Language codes beside a pair look like a header's names, but the rows below hold codes there too.
        below = _columns([cells for cells in rows[i:] if cells != rows[i]], len(rows[i]))
        own = [
            x for x, cells in zip(rows[i], below, strict=True) if not (language(x) and _mostly(map(language, cells)))
        ]
        has_a_sentence = any(x.endswith((".", "!", "?")) and " " in x for x in rows[i])
        return (rows[i], i + 1) if names or (is_header(own, below) and not has_a_sentence) else ([], top)
    return [], top


def _kind(column: Sequence[str], name: str) -> Literal["text", "words", None]:
    """None for ids, numbers, codes, addresses or a few repeated labels. Words may be text, or may be labels."""
    cells = [cell[:200] for cell in column if cell]
    if _mostly(_CODE.fullmatch(x) or language(x) or sum(map(str.isalpha, x)) < sum(map(str.isdigit, x)) for x in cells):
        return None
    are_short = _mostly(len(x.split()) < 5 and x[-1].isalnum() for x in cells)
    different = len({re.sub(r"\d", "", x) if are_short else x for x in cells})  # "part 1" and "part 2" are one label
    if different <= min(len(cells) / 2, MOST_LABELS if are_short else 1):
        return None
    if different <= len(cells) / (2 if are_short else 20) or _mostly(map(_WORD.fullmatch, cells), 0.9):
        return None if LABELS.fullmatch(name.lower()) else "words"
    return None if are_short and LABELS.fullmatch(name.lower()) else "text"


def _mostly(answers: Iterator[object], share: float = 0.5) -> bool:
    are_so = [bool(x) for x in answers]
    return sum(are_so) > share * len(are_so)
