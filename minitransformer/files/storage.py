"""Files that are either whole or absent, whenever the process is killed or the disk fills up.

Nothing that is made from a user's text is more readable than that text. That is decided once for a folder, such as a
run's, and the files inside need no care. A single file elsewhere is written by `replacing`.
"""

import json
import os
import shutil
import stat
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from minitransformer.errors import UserError

FORMAT_VERSION = 3  # of a run folder and everything in it; see docs/run-folder.md
SCRATCH = ".minitransformer-partial"
PAUSES = (0.1, 0.2, 0.5, 1, 2, 4, 8)  # seconds between tries to rename


class Damaged(Exception):
    """A file cannot be trusted. The caller knows the cure."""


def check_version(version: int, path: Path, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise UserError(f"{path} has format {version}, and this release reads up to {newest}; upgrade minitransformer")


@contextmanager
def writing(path: Path, cure: str = "give the same command again") -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(
            f"cannot write {path}: {reason}; free some space or mend the permissions, then {cure}"
        ) from error


def keep_private(made: Path, sources: Iterable[Path]) -> None:
    """Close a file or a folder to whoever cannot read all the sources. A source that does not exist is passed over.

    A source is also private if a folder above it is closed, unless `made` lies behind the same folder.
    Windows has no such permissions: there, a new file is as readable as its folder.
    """
    now, shared = made.stat(), made.resolve().parents
    mode = stat.S_IMODE(now.st_mode)
    for source in filter(Path.is_file, sources):
        for place in (source, *(folder for folder in source.resolve().parents if folder not in shared)):
            status = place.stat()
            group, others = (stat.S_IRGRP, stat.S_IROTH) if place is source else (stat.S_IXGRP, stat.S_IXOTH)
            if not (status.st_mode & group and status.st_mode & others):
                mode &= ~0o007 if status.st_mode & group and status.st_gid == now.st_gid else ~0o077
    if mode != stat.S_IMODE(now.st_mode):
        made.chmod(mode)


def flush(*paths: Path) -> None:
    """Wait until these files are on the disk. Otherwise a power cut could keep their rename, and lose their bytes."""
    for path in paths:
        with path.open("r+b") as file:  # Windows flushes only a file that is open for writing
            os.fsync(file.fileno())


def rename(old: Path, new: Path) -> None:
    """Windows refuses while another process, such as `translate` or a virus scanner, has either open. So try again."""
    for pause in PAUSES:
        try:
            return os.replace(old, new)
        except PermissionError:
            time.sleep(pause)
    os.replace(old, new)


@contextmanager
def replacing(path: Path, scratch: Path | None = None, made_from: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a place in a scratch folder to write. Only a complete file, flushed to the disk, is renamed to path.

    The file is no more readable than the one that it replaces, or those that it is made from.
    """
    with writing(path):
        real = path.resolve()  # a link stays a link
        scratch = scratch or real.with_name(f"{SCRATCH}-{uuid.uuid4().hex}")
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            scratch.mkdir(exist_ok=True)
            aside = scratch / path.name
            aside.touch()
            keep_private(aside, [path, *made_from])
            mode = aside.stat().st_mode
            yield aside
            aside.chmod(mode)  # safetensors leaves a file that only its owner can read
            flush(aside)
            rename(aside, real)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def new_folder(path: Path, aside: Path, made_from: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield `aside`, an empty folder. Only when it is filled and flushed to the disk is it renamed to path."""
    try:
        aside.mkdir(parents=True)
        if path.exists():
            shutil.copymode(path, aside)
        keep_private(aside, made_from)
        yield aside
        flush(*aside.iterdir())
        if path.exists():
            path.rmdir()  # Windows renames nothing onto a folder. This fails if a file has arrived meanwhile.
        rename(aside, path)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], info: dict[str, Any]) -> None:
    """Write a safetensors file, with `info` and a checksum of everything in its metadata."""
    arrays = {name: np.asarray(x, order="C") for name, x in arrays.items()}  # it would scramble any other order
    checksums = {name: zlib.crc32(x.data) for name, x in arrays.items()} | {"info": checksum(info)}
    header = {"format_version": FORMAT_VERSION, "info": info, "crc32": checksums}
    save_file(dict(arrays), path, {"minitransformer": json.dumps(header)})  # a single key, as their order would vary


def load_arrays(path: Path, prefix: str | None = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays whose names have the prefix, without it, and the info: empty for a file that is not ours.

    With `prefix=None`, only the header is read.
    """
    try:
        with safe_open(path, "numpy") as file:
            names, ours = list(file.keys()), (file.metadata() or {}).get("minitransformer")
            header: Any = json.loads(ours) if ours else {"format_version": FORMAT_VERSION, "info": {}}
            check_version(header["format_version"], path)
            wanted = [] if prefix is None else [name for name in names if name.startswith(prefix)]
            arrays = {name: file.get_tensor(name) for name in wanted}
        if ours:
            found = {name: zlib.crc32(x.data) for name, x in arrays.items()} | {"info": checksum(header["info"])}
            if not found.items() <= header["crc32"].items() or {*names, "info"} != header["crc32"].keys():
                raise Damaged("a checksum differs")
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise Damaged("it is cut short or overwritten") from error
    return {name.removeprefix(prefix or ""): x for name, x in arrays.items()}, header["info"]


def format_of(path: Path) -> int:
    with safe_open(path, "numpy") as file:
        return json.loads((file.metadata() or {}).get("minitransformer", "{}")).get("format_version", FORMAT_VERSION)


def checksum(info: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(info).encode())
