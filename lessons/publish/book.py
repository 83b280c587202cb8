"""The lessons, with their outputs, figures and mathematics, as a site that reads offline. Sphinx builds it."""

import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from lessons.publish import ROOT, lesson_files
from lessons.publish.pages import RUBRIC, manual_pages, page
from minitransformer.errors import UserError, one_line

SITE = Path(__file__).with_name("site")  # Sphinx's settings, the front page and the style sheet
TOOLS = ("jupytext", "nbclient", "ipykernel", "sphinx", "myst_parser", "furo", "sphinx-mathjax-offline")


def build_book(out: Path, lessons: Sequence[Path] | None = None) -> None:
    """Build all the lessons, or these, into `out`. What has been run is kept in `out/.build` for the next time."""
    if missing := [tool for tool in TOOLS if not find_spec(tool)]:  # now, and not after minutes of running lessons
        raise UserError(f'the book needs {", ".join(missing)}; in your clone, run: python -m pip install -e ".[book]"')
    from sphinx.cmd.build import build_main

    from lessons.publish.execute import executed
    from lessons.publish.notebooks import ARCHIVE, write_archive

    work = out / ".build"
    if out.exists() and not work.is_dir() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists, and is neither an empty folder nor an earlier book; name another folder")
    work.mkdir(parents=True, exist_ok=True)

    lessons = lessons or lesson_files()
    docs = [path.relative_to(ROOT).as_posix() for path in sorted(ROOT.glob("docs/*.md")) if path != ROOT / RUBRIC]
    addresses = {lesson.name[:2]: f"/{lesson.stem}.md" for lesson in lessons} | {f"`{x}`": f"/{x}" for x in docs}
    front = (SITE / "index.md").read_text("utf-8").split("\n\n")
    if not docs:  # an installed copy has none
        front = [paragraph for paragraph in front if "README" not in paragraph and "docs/" not in paragraph]
    files = {"index.md": "\n\n".join(front).encode()}
    files |= manual_pages(ROOT, ["README.md", *docs] if docs else [], addresses)
    for lesson in lessons:
        files |= page(lesson.stem, executed(lesson, work / "outputs"), addresses)

    source = work / "source"
    shutil.rmtree(source, ignore_errors=True)
    for name, content in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    write_archive(source / ARCHIVE)  # the front page offers it
    flags = ["--quiet", "--fresh-env", "--fail-on-warning", "--conf-dir", SITE, "--doctree-dir", work / "doctrees"]
    if build_main([str(x) for x in (*flags, source, out)]) != 0:
        raise UserError("Sphinx found the faults above; mend them in the lessons, and build again")
    print(one_line(f"Wrote the book. Open {(out / 'index.html').resolve().as_uri()}"))
