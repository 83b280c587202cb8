"""python -m lessons grade: a class's marks as a CSV file, or one submission's as Gradescope's results.json."""

import csv
import json
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lessons.projects import PROJECTS
from lessons.runner.course import chosen, lessons_with_work
from lessons.runner.parent import check_file
from lessons.runner.report import report
from lessons.runner.result import Result
from lessons.runner.stubs import stub_source
from lessons.runner.workspace import file_of
from minitransformer.console.streams import say
from minitransformer.errors import UserError, spreadsheet_cell
from minitransformer.files.storage import replacing

Mark = tuple[int, Result]  # an exercise's lesson, and its verdict


def grade(folder: Path, lessons: Sequence[int], out: Path, seconds: float) -> None:
    """Each exercise that passes earns one mark."""
    work = {lesson: [x.name for x in chosen(lesson)] for lesson in lessons or lessons_with_work()}
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder; give the one that holds the submissions, unpacked")
    if out.suffix.lower() not in (".csv", ".json"):
        raise UserError(f"--out must end in .csv, for a class, or .json, for Gradescope; {out} does neither")
    write = _for_a_class if out.suffix.lower() == ".csv" else _for_gradescope
    write(folder, work, out, seconds)
    say(f"Wrote {out}")


def _for_a_class(folder: Path, work: dict[int, list[str]], out: Path, seconds: float) -> None:
    if out.exists():
        raise UserError(f"{out} is there already, and may hold marks of yours; move it aside, or give another --out")
    submissions = sorted(path for path in folder.iterdir() if not _is_hidden(path.name))
    if not any(map(Path.is_dir, submissions)) or any(file_of(lesson, folder).is_file() for lesson in work):
        raise UserError(f"{folder} should hold a folder for each student; for one submission, give --out results.json")
    names = [f"{lesson:02} {name}" for lesson in work for name in work[lesson]]
    rows: list[Sequence[str | int]] = [["submission", "marks", "out of", *names, "notes"]]
    with replacing(out, made_from=_readable(folder)) as aside:  # now, in case it cannot be written
        for submission in submissions:
            try:
                marks = list(_marks(submission, work, seconds))
            except (UserError, OSError) as error:
                rows.append([_as_text(submission.name), "", len(names), *[""] * len(names), f"Not marked: {error}"])
                say(f"{submission.name}: not marked: {error}")
                continue
            earned = [int(result.status == "passed") for _, result in marks]
            rows.append([_as_text(submission.name), sum(earned), len(names), *earned, _notes(marks)])
            say(f"{submission.name}: {sum(earned)} of {len(names)}")
        with aside.open("w", encoding="utf-8-sig", newline="") as file:  # the byte-order mark is for Excel
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(spreadsheet_cell, row) for row in rows)


def _for_gradescope(submission: Path, work: dict[int, list[str]], out: Path, seconds: float) -> None:
    """The file is written anew after every verdict, so the marks so far stand if the marking is stopped."""
    unreached = "the marking ran out of time before this was judged"
    marks = {(lesson, name): Result(name, "waiting", unreached) for lesson in work for name in work[lesson]}
    sources = _readable(submission)

    def write(said: str = "") -> None:
        tests = [_gradescope_test(lesson, result) for (lesson, _), result in marks.items()]
        results = {"score": sum(x["score"] for x in tests), "output": said, "output_format": "text", "tests": tests}
        with replacing(out, made_from=sources) as aside:
            aside.write_text(json.dumps(results, indent=2), encoding="utf-8")

    write()
    capstone_last = sorted(work, key=lambda lesson: PROJECTS.get(lesson) == "capstone")  # it alone takes minutes
    try:
        for lesson, result in _marks(submission, {lesson: work[lesson] for lesson in capstone_last}, seconds):
            marks[lesson, result.name] = result
            write()
    except (UserError, OSError) as error:
        marks.clear()
        say(f"Not marked: {error}")
        write(f"Not marked: {error}")


def _gradescope_test(lesson: int, result: Result) -> dict[str, Any]:
    return {
        "name": f"{lesson:02} {result.name}",
        "score": int(result.status == "passed"),
        "max_score": 1,
        "status": "passed" if result.status == "passed" else "failed",
        "output": report(result, Path(file_of(lesson).name)),
        "output_format": "text",  # and never HTML, since it holds what the student's code printed
    }


def _marks(submission: Path, work: dict[int, list[str]], seconds: float) -> Iterator[Mark]:
    if not submission.is_dir():
        raise UserError("it is not a folder; if it is a submission, unpack it into one")
    files = {lesson: _find(submission, lesson) for lesson in work}
    return ((lesson, result) for lesson in work for result in check_file(files[lesson], lesson, work[lesson], seconds))


def _find(submission: Path, lesson: int) -> Path:
    """Students hand in a file, or their workspace, or a folder above that, such as their whole clone."""
    list(submission.iterdir())  # a search would pass over a folder that cannot be read, as if it were empty
    name, stub = file_of(lesson).name, stub_source(lesson).split()
    found = sorted(path.relative_to(submission) for path in submission.rglob(name))
    texts = {path: (submission / path).read_text("utf-8", "replace") for path in found if _is_the_students(path)}
    found = [path for path in texts if texts[path].split()[-len(stub) :] != stub] or [*texts][:1]  # begun, if any is
    if len({texts[path] for path in found}) > 1:
        raise UserError(f"it has different copies of {name} ({', '.join(map(Path.as_posix, found))}); leave one")
    return submission / (found[0] if found else name)


def _is_the_students(path: Path) -> bool:
    is_ours = any(path.match(f"lessons/{folder}/*") for folder in ("exercises", "projects", "solutions", "variants"))
    return not (is_ours or "site-packages" in path.parts or any(map(_is_hidden, path.parts)))


def _readable(folder: Path) -> list[Path]:
    """The marks are kept as private as these files are."""
    return [path for path in folder.rglob("*.py") if os.access(path, os.R_OK)]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _notes(marks: list[Mark]) -> str:
    """Why each mark was lost. Exercises that share a reason, such as a missing file, share a note."""
    names = defaultdict(list)
    for lesson, x in marks:
        if x.status != "passed":
            reason = f"{x.message or 'it rests on a stage that has not passed'}. {x.diagnosis or ''}"
            names[textwrap.shorten(reason.removesuffix(". "), 400)].append(f"{lesson:02} {x.name}")
    return " | ".join(f"{', '.join(names[reason])}: {reason}" for reason in names)


def _as_text(name: str) -> str:
    """A spreadsheet would make a number of 00123, and a date of 3-14. A plain number comes back as it was."""
    return f"'{name}" if re.match(r"\s*\d", name) and not re.fullmatch(r"[1-9]\d{0,10}", name) else name
