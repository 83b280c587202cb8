"""The manifest of a folder of prepared data: what was found in the text, and the checksums that show any damage."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.data.encoding import Encoded
from minitransformer.files.storage import Damaged, check_version, checksum

PREPARED_VERSION = 2
MANIFEST = "manifest.json"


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
