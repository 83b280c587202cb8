"""What the workspace remembers of a lesson: the last verdicts, and how many hints have been read."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lessons.runner.workspace import make_workspace, workspace
from minitransformer.errors import UserError
from minitransformer.files.storage import check_version, replacing

PROGRESS_VERSION = 1


@dataclass
class Progress:
    lesson: int
    passed: dict[str, str] = field(default_factory=dict)  # for each exercise, the fingerprint of the code that passed
    hints: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def of(lesson: int) -> "Progress":
        if not _path(lesson).exists():
            return Progress(lesson)
        try:
            stored = json.loads(_path(lesson).read_bytes())
            check_version(stored["format_version"], _path(lesson), PROGRESS_VERSION)
            return Progress(lesson, dict(stored["passed"]), {name: int(n) for name, n in stored["hints"].items()})
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{_path(lesson)} is damaged; remove it, and check lesson {lesson} again") from error

    def save(self) -> None:
        make_workspace()
        with replacing(_path(self.lesson), workspace() / f".partial{self.lesson}") as aside:
            aside.write_text(json.dumps({"format_version": PROGRESS_VERSION, **asdict(self)}), encoding="utf-8")


def _path(lesson: int) -> Path:
    return workspace() / ".progress" / f"lesson{lesson:02}.json"
