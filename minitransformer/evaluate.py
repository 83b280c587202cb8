"""python -m minitransformer.evaluate"""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tyro

from minitransformer.cli import command
from minitransformer.cli.options import DecodingOptions
from minitransformer.console.flags import Files, as_groups, with_flags
from minitransformer.console.streams import say
from minitransformer.errors import UserError, flag, one_line
from minitransformer.formats.pretrained.files import pretrained_files
from minitransformer.runs.loading import require_task, stored_model
from minitransformer.runs.overlap import overlap
from minitransformer.tasks import TASKS

FLAGS = [each for task in TASKS.values() for each in task.score_flags]
FILE_FLAGS = [each.name for each in FLAGS if each.type == Files]
OTHER_FLAGS = ["beam", "alpha", "prefix", "no_split_lines", *(each.name for each in FLAGS if each.type != Files)]
TaskFlags: Any = with_flags(FLAGS)


@dataclass(frozen=True)
class Options(TaskFlags, DecodingOptions):
    """Score translations by BLEU and chrF (RUN --test SRC REF, or --hyp FILE --ref FILE), trees by bracket F1
    (RUN --trees FILE, or --hyp FILE --trees FILE), a language model by its loss (RUN --text FILE) or its answers
    (RUN --test FILE.jsonl), or a classifier by accuracy and macro F1 (RUN --test TABLE).
    """

    runs: tyro.conf.Positional[tuple[Path, ...]] = ()
    """One or more folders of training runs or of Transformers models; or names, such as hf:google-t5/t5-small."""
    hyp: Path | None = None
    """Translations or trees that are already made."""
    json: bool = False
    """Print one JSON object."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in FILE_FLAGS:
            as_groups(getattr(self, name), name)  # which refuses a flag with no file

    @property
    def run(self) -> Path | None:
        return self.runs[0] if self.runs else None

    def load(self, run: Path) -> Any:
        """A prefix would spoil the translations of a model that does not expect it, and so the comparison."""
        if self.prefix is None or _need_of_prefix(run) == max(map(_need_of_prefix, self.runs)):
            return super().load(run)
        say(f"{run} is not given the --prefix")
        return DecodingOptions.load(replace(self, prefix=None, plugin=()), run)

    def mention_overlap(self, run: Path, test: list[str]) -> None:
        if not pretrained_files(run) and (words := overlap(run, test)):
            say(words)


def _need_of_prefix(run: Path) -> int:
    """T5's is the greatest, then that of any other pretrained model, and then a run's."""
    family = stored_model(run).run.family
    return bool(family) + (family == "t5")


@command("evaluate", Options)
def main(options: Options) -> None:
    given = {name for name in ("run", "hyp", *FILE_FLAGS) if getattr(options, name)}
    ways = ((task, way) for task in TASKS.values() for way in task.scorings)
    if not (fitting := [(task, way) for task, way in ways if way.needs <= given <= {*way.needs, *way.takes}]):
        raise UserError(f"give {'; '.join(task.scoring_usage for task in TASKS.values())}")
    learned = stored_model(options.run).task if options.run and len(fitting) > 1 else None
    task, way = next((x for x in fitting if x[0] is learned), fitting[0])
    for name in OTHER_FLAGS:
        if name not in way.takes and getattr(options, name) != getattr(Options, name):
            raise UserError(f"{flag(name)} has no effect on this kind of scoring; leave it out")
    for run in options.runs:
        require_task(run, task)
    if way.several_runs or len(options.runs) < 2:
        words, figures = task.score(options)
    elif options.output:
        raise UserError("--output draws one classifier; give the runs one at a time")
    else:
        reports = {run.as_posix(): task.score(replace(options, runs=(run,), plugin=())) for run in options.runs}
        words = "\n\n".join(f"{one_line(name)}\n{text}" for name, (text, _) in reports.items())
        figures = {"systems": [{"name": name, **each} for name, (_, each) in reports.items()]}
    print(json.dumps(figures) if options.json else words)


if __name__ == "__main__":
    sys.exit(main())
