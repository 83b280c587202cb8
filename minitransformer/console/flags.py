"""A command's flags are the fields of a dataclass. Here they are made from settings, and from what a task declares."""

import os
from collections.abc import Iterable
from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import tyro

from minitransformer.errors import UserError, flag

# A flag that names files may be repeated, and then adds a group to those that were given before.
Groups = tuple[tuple[Path, ...], ...]
Files = Annotated[Groups, tyro.conf.UseAppendAction, tyro.conf.arg(metavar="FILE [FILE ...]")]


class Flag(NamedTuple):
    name: str
    help: str
    type: Any = Files
    default: Any = ()


TRAIN = Flag(
    "train",
    "Your own text: a source and a target file, or one CSV, tab-separated or JSON file. For --task classify, a table "
    "of text and label; for --task lm, JSON Lines of prompts and completions, or of messages. Repeat it to add more.",
)
COLUMNS = Flag(
    "columns",
    "A table's source and target columns, or its text and label, by name or by number from 1, such as: 3 4.",
    Annotated[tuple[str, str] | None, tyro.conf.arg(metavar="SOURCE TARGET")],
    None,
)


def flags_of(*configs: Any) -> list[Flag]:
    """A flag for each `setting` of these dataclasses. It is None unless the user gives it."""
    settings: list[Any] = [each for config in configs for each in fields(config) if each.metadata]
    return [Flag(each.name, each.metadata["help"], each.type | None, None) for each in settings]


def with_flags(flags: Iterable[Flag]) -> Any:
    """A dataclass with a field for each flag. A command's options inherit from it, and so have those flags too."""
    made = {x.name: (x.name, x.type, field(default=x.default, metadata={"help": x.help})) for x in flags}
    return make_dataclass("Flags", made.values(), frozen=True, kw_only=True)


def as_groups(given: Any, name: str) -> Groups:
    """From Python, one file needs no tuple, and one group needs no second tuple around it."""
    if isinstance(given, str | os.PathLike):
        given = [given]
    if given and all(isinstance(x, str | os.PathLike) for x in given):
        given = [given]
    groups = tuple(tuple(map(Path, [x] if isinstance(x, str | os.PathLike) else x)) for x in given or ())
    if not all(groups):
        raise UserError(f"{flag(name)} needs a file; give one, or leave the flag out")
    return groups
