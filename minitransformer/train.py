"""python -m minitransformer.train"""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

from minitransformer.cli import command
from minitransformer.console.streams import say
from minitransformer.errors import one_line
from minitransformer.runs.loading import open_run
from minitransformer.runs.overlap import overlap
from minitransformer.training.options import TrainOptions
from minitransformer.training.run import FinishedRun, run_training


@command("train", TrainOptions)
def main(options: TrainOptions) -> None:
    run = run_training(options)
    if run.rank == 0:
        report(run, options, open_run(run.path, options.device, options.kernels, options.threads))


def report(run: FinishedRun, options: TrainOptions, runner: Any) -> None:
    """Say which weights were kept, then show and score them on the test set, if there is one."""
    print(one_line(f"{run.path / 'model.safetensors'} holds {runner.weights}"), flush=True)
    for paragraph in (
        options.chosen_task.final_report(runner, run.test, run.test_name, options.data_name) if run.test else ()
    ):
        print(f"\n{paragraph}", flush=True)
    if options.test and (words := overlap(run.path, [source for source, _ in run.test or ()], options.data_dir)):
        print(one_line(words), flush=True)
    plugins = "".join(f" --plugin {_as_typed(path)}" for group in options.plugin for path in group)
    say(options.chosen_task.next_step.format(_as_typed(run.path) + plugins))


def _as_typed(path: Path) -> str:
    """As one argument of a command, whatever its name holds."""
    name = f".{os.sep}{path}" if str(path).startswith("-") else str(path)
    return f'"{name}"' if sys.platform == "win32" else shlex.quote(name)


if __name__ == "__main__":
    sys.exit(main())
