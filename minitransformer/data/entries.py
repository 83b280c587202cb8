"""`prepared/` has an entry for each text: who may read it, which files it came from, and removing it.

Each folder in an entry has a manifest: what was found in the text, and the checksums that show any damage.
"""

import json
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.console.streams import Say
from minitransformer.data.encoding import Encoded
from minitransformer.data.source import Source
from minitransformer.errors import UserError
from minitransformer.files.locks import locked
from minitransformer.files.storage import Damaged, check_version, checksum, keep_private, writing

ORIGIN = "origin.json"
PREPARED_VERSION = 2
MANIFEST = "manifest.json"


def make_home(home: Path, files: Sequence[Path]) -> None:
    """`prepared/` is as open as the data folder, so that a shared one serves its next user too."""
    prepared = home.parent
    prepared.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        prepared.mkdir()
        with suppress(OSError):  # some file systems have no permissions
            shutil.copymode(prepared.parent, prepared)
    home.mkdir(exist_ok=True)
    keep_private(home, files)


def close_to_others(home: Path, files: Sequence[Path]) -> None:
    """The files may have become private since they were prepared. Their entries in every format follow them."""
    for entry in home.parent.glob("-".join(home.name.split("-")[:2]) + "*"):
        with suppress(OSError):  # it is someone else's
            keep_private(entry, files)


def record_origin(home: Path, source: Source, say: Say) -> None:
    """Note which files the entry is made from. An entry made from what they held before has no more use."""
    if not source.files:
        return
    origin = {"files": [str(path.resolve()) for path in source.files], "reading": source.reading}
    for other in home.parent.iterdir():
        if other != home and _origin(other) == origin:
            with suppress(UserError):
                remove(other)
                say(f"Removed {other}, which was prepared from an earlier state of these files")
    (home / ORIGIN).write_bytes(json.dumps(origin).encode())


def listed(root: Path) -> Iterator[Path]:
    """The entries in a data folder that the user can read."""
    for entry in sorted((root / "prepared").glob("*")):
        with suppress(OSError):
            if not entry.is_symlink() and any((entry / x).is_dir() for x in ("survey", ".partial")):
                yield entry


def describe(entry: Path) -> str:
    own = "files whose names were not recorded" if re.search("-[0-9a-f]{16}", entry.name) else "by name"
    day, origin = date.fromtimestamp(entry.stat().st_mtime), " ".join(_origin(entry).get("files", [own]))
    size = sum(path.stat().st_size for path in entry.glob("*/*"))
    return f"{entry.name:<26} {size / 1e6:>9,.1f} MB  {day}  {origin}"


def remove(entry: Path) -> None:
    def refuse(advice: str) -> None:
        raise UserError(f"another process is preparing {entry}{advice}; wait for it")

    with writing(entry):
        with locked(entry / ".lock", refuse):
            for folder in filter(Path.is_dir, entry.iterdir()):
                shutil.rmtree(folder)
        shutil.rmtree(entry)  # Windows cannot remove a lock that is held


def _origin(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / ORIGIN).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_manifest(folder: Path, content: dict[str, Any]) -> None:
    checksums = {path.name: _crc32(path) for path in sorted(folder.iterdir())} | {MANIFEST: checksum(content)}
    manifest = {"format_version": PREPARED_VERSION, "crc32": checksums, "content": content}
    (folder / MANIFEST).write_bytes(json.dumps(manifest).encode())


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return its content, if the whole folder is sound."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        check_version(manifest["format_version"], folder, PREPARED_VERSION)
        if manifest["format_version"] == 1:
            _check_format_1(folder, manifest["bytes"])
        else:
            for name, expected in manifest["crc32"].items():
                if expected != (checksum(manifest["content"]) if name == MANIFEST else _crc32(folder / name)):
                    raise Damaged(f"the checksum of {name} differs")
        return manifest["content"]
    except (FileNotFoundError, json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
        raise Damaged("a file is missing or overwritten") from error


def _crc32(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def _check_format_1(folder: Path, sizes: dict[str, int]) -> None:
    """Format 1 has sizes but no checksums. So its files are checked against each other."""
    if any((folder / name).stat().st_size != size for name, size in sizes.items()):
        raise Damaged("a file is cut short")
    if "sample.jsonl" in sizes:
        with (folder / "sample.jsonl").open("rb") as file:
            for line in file:
                json.loads(line.decode())
        return
    try:
        data = Encoded.open(folder)
    except RuntimeError as error:
        raise Damaged("its tokenizer is overwritten") from error
    for pairs in (data.train, data.valid):
        ends = len(pairs) if len(pairs.source.ids) else 0  # EOS is id 0, and running text has none
        for ids, lengths in ((side.ids, side.lengths) for side in (pairs.source, pairs.target)):
            zeros = len(ids) - np.count_nonzero(ids)
            if lengths.sum() != len(ids) or zeros != ends or ids.max(initial=0) >= len(data.tokenizer):
                raise Damaged("its ids are overwritten")
