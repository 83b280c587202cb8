"""python -m minitransformer.plot"""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from minitransformer.cli import command
from minitransformer.console.streams import say
from minitransformer.errors import UserError
from minitransformer.pictures.curves import Axis, draw_curves, save_figure
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.metrics import read_metrics


@dataclass(frozen=True)
class Options:
    """Draw the loss, the validation loss, the learning rate and the speed of runs, finished or still training."""

    runs: tyro.conf.Positional[tuple[Path, ...]]
    """The folders of training runs."""
    out: Path = Path("curves.png")
    """The picture: .png, .svg or .pdf."""
    x: Axis = "step"
    """The horizontal axis. Compare runs of different batch sizes by tokens."""


@command("plot", Options)
def main(options: Options) -> None:
    if not options.runs:
        raise UserError("name at least one run folder")
    folders = {str(run): RunFolder(run) for run in options.runs}
    configs = {name: folder.read_config() if folder.config.exists() else None for name, folder in folders.items()}
    logs = {name: read_metrics(folder.metrics) for name, folder in folders.items()}
    save_figure(draw_curves(logs, options.x, configs), options.out)
    say(f"Wrote {options.out}")


if __name__ == "__main__":
    sys.exit(main())
