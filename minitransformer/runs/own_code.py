"""A fingerprint of the code that a user's part uses: in a file that its plugin imports, or in a notebook's cells."""

import ast
import hashlib
import inspect
import sysconfig
from pathlib import Path
from types import CodeType
from typing import Any

from minitransformer.fingerprints import fingerprint

OURS, ENDS = ("minitransformer", "autograd"), (".py", "/__init__.py")
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def used_by(part: Any, home: Path) -> str:
    """Empty if all of it is in the file `home`, which has a fingerprint of its own."""
    words, seen, waiting = list[object](), set[int](), [part]
    while waiting:
        x = inspect.unwrap(waiting.pop())
        if id(x) in seen or str(getattr(x, "__module__", "")).startswith(OURS):
            continue
        seen.add(id(x))
        if inspect.isclass(x):
            waiting += [*x.__bases__, *(getattr(y, "__func__", getattr(y, "fget", y)) for y in vars(x).values())]
            words += [y for name, y in vars(x).items() if name[0] != "_" and _is_plain(y) and not home.is_file()]
        elif inspect.isfunction(x) and not x.__code__.co_filename.startswith(LIBRARIES):
            file, codes = Path(x.__code__.co_filename), _nested(x.__code__)
            used = [x.__globals__.get(name) for code in codes for name in code.co_names]
            waiting += (used := used + [cell.cell_contents for cell in x.__closure__ or ()])
            if file.is_file():
                words += [fingerprint(path.read_bytes()) for path in _with_neighbours(file) if path != home.resolve()]
            else:
                values = [*used, x.__defaults__, *(x.__kwdefaults__ or {}).values()]
                values += [y for code in codes for y in (code.co_code, code.co_names, *code.co_consts)]
                words += filter(_is_plain, values)
    return hashlib.sha256(repr(words).encode()).hexdigest()[:16] if words else ""


def _with_neighbours(file: Path) -> list[Path]:
    """The file, and those beside it that it imports, at any remove."""
    found = [file.resolve()]
    for path in found:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or ""
                names = [module, *(f"{module}.{x.name}".strip(".") for x in node.names)]
                stems = [name.replace(".", "/") for name in names if name and not name.startswith(OURS)]
                beside = [
                    at / f"{stem}{end}" for at in (found[0].parent, path.parent) for stem in stems for end in ENDS
                ]
                found += [x for x in dict.fromkeys(beside) if x.is_file() and x not in found]
    return found


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for x in code.co_consts if isinstance(x, CodeType) for inner in _nested(x))]


def _is_plain(x: object) -> bool:
    return isinstance(x, int | float | str | bytes) or (isinstance(x, tuple) and all(map(_is_plain, x)))
