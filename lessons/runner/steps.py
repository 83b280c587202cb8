"""Each step of the Llama changes the same file. A copy is kept when one passes, so that trying the next loses none."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from lessons.projects import project
from lessons.runner.result import Result
from minitransformer.files.storage import replacing

LLAMA, KEPT = 26, "llama-passed.py"


def keep(file: Path, results: list[Result]) -> None:
    """Copy the file if its own step has passed, unless the copy has come further."""
    step, kept = _step_of(file), file.with_name(KEPT)
    passed = {result.name for result in results if result.status == "passed"}
    if step >= max(1, _step_of(kept)) and project(LLAMA).STAGES[step - 1].name in passed:
        with replacing(kept, made_from=[file]) as aside:
            aside.write_bytes(file.read_bytes())


def steps_kept(file: Path) -> int:
    """How many of the steps before the file's own the copy can answer for."""
    return max(0, min(_step_of(file) - 1, _step_of(file.with_name(KEPT))))


def with_kept_steps(results: list[Result], file: Path, check: Callable[[Path], Iterable[Result]]) -> list[Result]:
    """The copy is checked like any file. A fault in the present file then belongs to the step after the copy's."""
    count = steps_kept(file)
    if all(x.status == "passed" for x in results[:count]):
        return results
    earlier, later = list(check(file.with_name(KEPT)))[:count], results[count:]
    if any(x.status != "passed" for x in earlier):
        return results
    for fault in results[:count]:
        if later and fault.status not in ("passed", "waiting"):
            later[0] = replace(fault, name=later[0].name)
    return [replace(x, message=f"in {KEPT}") for x in earlier] + later


def _step_of(file: Path) -> int:
    """Read from the text, since a file in the middle of a change may not run."""
    found = re.findall(rb"(?m)^STEP *(?:: *int *)?= *(\d{1,9})", file.read_bytes()) if file.is_file() else []
    return min(int(found[-1]), len(project(LLAMA).STAGES)) if found else 0
