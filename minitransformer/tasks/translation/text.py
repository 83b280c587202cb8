"""The user's own pairs of sentences."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from unicodedata import normalize

from minitransformer.console.flags import Groups
from minitransformer.console.streams import Say
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Dataset
from minitransformer.data.formats import open_table, read_pairs
from minitransformer.data.headers import language
from minitransformer.data.mistakes import BLOCK, in_step, refuse_row_numbers
from minitransformer.data.source import Source, file_source
from minitransformer.data.text import Pair
from minitransformer.errors import UserError, quoted
from minitransformer.tasks.translation.sentences import clean_source


def own_pairs(files: Sequence[Path], wanted: Wanted, say: Say) -> Iterator[Pair]:
    """From one file of pairs, or from a source and a target file. The first pair is shown, as it was read."""
    name, pairs = " and ".join(path.name for path in files), read_pairs(files, wanted, say)
    pairs = ((b, a) if wanted.reverse else (a, b) for a, b in (in_step(pairs, name) if len(files) == 2 else pairs))
    start = list(islice(pairs, BLOCK))
    if worded := [pair for pair in start if all(pair)]:
        say(f"The first pair of {name}{', reversed,' * wanted.reverse} is {' -> '.join(map(quoted, worded[0]))}")
    if not wanted.columns:
        refuse_row_numbers(worded, name)
    return chain(start, pairs)


def own_source(train: Groups, valid: Groups, wanted: Wanted) -> Source:
    """Each group is one file of pairs, or a source and a target file."""
    notes: list[str] = []

    def pairs(groups: Groups) -> Iterator[Pair]:
        """A target keeps its own spaces, which the model must learn to write, as French does before a colon."""
        read = (pair for files in groups for pair in own_pairs(files, wanted, notes.append))
        return ((clean_source(source), normalize("NFC", target)) for source, target in read)

    def load() -> Dataset:
        _check_files((*train, *valid), wanted)
        next(pairs(train), None)  # so that its notes come first
        return Dataset(lambda: pairs(train), list(pairs(valid)) if valid else None, verbatim=False, notes=notes)

    # How the files are grouped. The last group is whatever is left.
    reading = " ".join(map(str, [*map(len, train), *(f"valid-{len(files)}" for files in valid[:-1]), wanted.languages]))
    reading += " reversed" * wanted.reverse + f" {wanted.columns}" * bool(wanted.columns)
    return file_source("files", reading, [path for files in (*train, *valid) for path in files], load, edition=3)


def _check_files(groups: Groups, wanted: Wanted) -> None:
    for source, target in (files for files in groups if len(files) == 2):
        if source.samefile(target):
            raise UserError(
                f"{source} is given as both the source and the target; "
                "give its translation or, to train a model to copy, a copy of the file"
            )
    tables = [open_table(files[0], wanted) for files in groups if len(files) == 1]
    orders = [[language(x.header[i]) or x.header[i] for i in x.taken] for x in tables if len(x.header) > 1]
    if any(x[::-1] in orders and x[0] != x[1] for x in orders):
        raise UserError("the files' headers name the columns in different orders; give --columns by name")
    if wanted.languages and [language(x) or x for x in wanted.languages] not in orders:
        raise UserError(
            "--languages picks from JSON, or from a table whose header names both languages; "
            "in another table give --columns, and of two files the source is the first"
        )
