"""The learner's folder: a file for each lesson."""

import hashlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from lessons.projects import PROJECTS
from minitransformer.files.storage import writing


def workspace() -> Path:
    return Path(os.environ.get("LESSONS_WORKSPACE") or "workspace")


def file_of(lesson: int, folder: Path | None = None) -> Path:
    return (folder or workspace()) / f"{PROJECTS.get(lesson, f'lesson{lesson:02}')}.py"


def mention_notebooks() -> None:
    """Jupyter runs a notebook in its own folder, so work done there is easily missed from the folder above."""
    theirs = Path("notebooks", "workspace")
    if not os.environ.get("LESSONS_WORKSPACE") and any(theirs.glob("*.py")):
        cure = "give this command in notebooks, or set LESSONS_WORKSPACE to that folder"
        print(f"Your notebooks saved their work in {theirs}. To use it, {cure}.", file=sys.stderr)


def make_workspace() -> None:
    """A new workspace hides itself from git. A folder that holds anything but figures may be a repository of yours."""
    folder = workspace()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if {path.name for path in folder.iterdir()} <= {"figures"}:
            (folder / ".gitignore").write_bytes(b"*\n")


def read(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def load(file: Path) -> ModuleType:
    """Run the file as it is now (Python's cache can miss a quick edit). It may import its neighbours."""
    file = file.absolute()
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    code = compile(read(file), str(file), "exec")
    module = sys.modules[file.stem] = ModuleType(file.stem)
    module.__file__ = str(file)
    exec(code, vars(module))
    return module


def fingerprint(file: Path) -> str:
    """It changes when the file does, or any neighbour that it names in a line with `import`."""
    neighbours = {path.stem.encode(): path for path in sorted(file.parent.glob("*.py")) if path.is_file()}
    digest, files = hashlib.sha256(), [file] if file.is_file() else []
    for path in files:  # the list grows as it is walked
        digest.update(content := path.read_bytes())
        imports = b" ".join(re.findall(rb"(?m)^[^#\n]*import[^#\n]*", content))
        words = set(re.split(rb"[\s.,;()'\"]", imports))
        files.extend(other for name, other in neighbours.items() if name in words and other not in files)
    return digest.hexdigest()
