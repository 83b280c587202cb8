"""A folder that appears whole or not at all, and never in the place of other files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minitransformer.errors import UserError
from minitransformer.files.storage import flush, keep_private, rename, writing


@contextmanager
def new_folder(out: Path, *made_from: Path) -> Iterator[Path]:
    """Yield an empty folder beside `out`. Only when it is filled and flushed to the disk is it renamed to `out`."""
    path = out.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        holds = f" (it holds {min(path.iterdir()).name})" if path.is_dir() else ""
        raise UserError(f"--out {out} exists and is not an empty folder{holds}; remove it, or give another --out")
    if path == Path.cwd().resolve() or os.path.ismount(path):  # neither can be replaced by renaming
        raise UserError(f"--out {out} is the current folder or a mount point; give a new folder inside it")
    with writing(out):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-export-", dir=path.parent) as scratch:
            aside = Path(scratch) / "model"
            aside.mkdir()  # with the usual permissions; the temporary folder itself is private
            yield aside
            for file in aside.iterdir():
                keep_private(file, made_from)
            flush(*aside.iterdir())
            if path.exists():
                shutil.copymode(path, aside)
                path.rmdir()  # Windows renames nothing onto a folder. This fails if a file has arrived meanwhile.
            rename(aside, path)
