"""`metrics.jsonl`: one line for each step."""

import json
import os
from pathlib import Path
from typing import Any

from minitransformer.errors import UserError
from minitransformer.files.storage import writing

COLUMNS = ("step", "loss", "lr", "tokens", "seconds")


class Metrics:
    def __init__(self, path: Path, step: int) -> None:
        """Go on after `step`. Later lines, and a half-written one, describe steps that were lost and will be redone."""
        self.path = path
        with writing(path), path.open("a+b") as file:
            file.seek(0)
            end = 0
            for line in file:
                if not line.endswith(b"\n") or _step_of(line) > step:
                    break
                end += len(line)
            file.truncate(end)

    def append(self, rows: list[dict[str, Any]], sync: bool = False) -> None:
        """`sync` waits for the disk, so that no checkpoint is ever ahead of the log."""
        with writing(self.path), self.path.open("ab") as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
            if sync:
                file.flush()
                os.fsync(file.fileno())


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Every row, but for a last one that a run is still writing."""
    if not path.is_file():
        raise UserError(f"{path.parent} has no metrics.jsonl; give the --out of a training run")
    lines, rows = path.read_bytes().split(b"\n"), []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line)
            if not all(isinstance(x, int | float) for x in (*(row[key] for key in COLUMNS), row.get("valid_loss", 0))):
                raise TypeError
            rows.append(row)
        except (ValueError, KeyError, TypeError) as error:
            if line.strip() and number < len(lines):
                raise UserError(f"{path}, line {number}: not a row of the log; mend it or delete it") from error
    if not rows:
        raise UserError(f"{path} has no step yet; let the run train for a moment")
    return rows


def _step_of(line: bytes) -> int:
    """A line that is not ours, such as a blank one, counts as early and is left alone."""
    try:
        return int(json.loads(line)["step"])
    except (ValueError, KeyError, TypeError):
        return 0
