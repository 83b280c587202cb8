"""Where a text comes from, and the key by which its prepared data is found again."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from minitransformer.data.text import unreadable
from minitransformer.errors import UserError


class Source(NamedTuple):
    key: str  # other text has another key, and finding it costs far less than reading the text
    load: Callable[[], Any]  # gives a `Dataset`, or the like; called only if the text has not been prepared yet
    files: Sequence[Path] = ()  # the user's own
    reading: str = ""  # all else that decides how they are read
    has_changed: Callable[[], bool] = lambda: False  # since the key was found


def named_source(name: str, load: Callable[[], Any]) -> Source:
    """Checksums fix a data set's text, so its name is enough of a key. Change the name if the text ever changes."""
    return Source(name, functools.cache(load))


def file_source(kind: str, reading: str, files: list[Path], load: Callable[[], Any], edition: int = 2) -> Source:
    """The key is made of the files' bytes, and of all else that decides how they are read.

    Raise a task's `edition` whenever it reads the same files otherwise, or new runs would get the old reading.
    """
    digest = _digest(reading, files)
    key, origin = f"{kind}-{digest}-{edition}", f"{kind}-{edition} {reading}"
    return Source(key, functools.cache(load), files, origin, lambda: _digest(reading, files) != digest)


def _digest(reading: str, files: list[Path]) -> str:
    digest = hashlib.sha256(reading.encode())
    for path in files:
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is a folder or a pipe, and the text is read more than once; give a file")
        try:
            with path.open("rb") as file:
                digest.update(os.fsencode("".join(path.suffixes[-2:])) + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise unreadable(path, error) from error
    return digest.hexdigest()[:16]
