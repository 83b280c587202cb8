"""Table 3's rows, trained and scored just as `minitransformer.compare` does it, beside the paper's own figures."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any, Literal

from benchmarks.ablation.table3 import ROWS, scaled
from minitransformer import TrainOptions, UserError
from minitransformer.cli import run_command
from minitransformer.console.streams import say
from minitransformer.experiments.measure import Measured, measure
from minitransformer.experiments.report import PERPLEXITY, plot, table
from minitransformer.fast.choose import Device
from minitransformer.tasks.translation import DataName

MEASURES = {PERPLEXITY: "perplexity", "BLEU": "bleu"}
AS_IN_THE_PAPER = {"as_in_the_paper": True, "dropout": 0.1, "label_smoothing": 0.1, "average": 1}


@dataclass(frozen=True)
class Options:
    """Run rows of the paper's Table 3, scaled to a preset. Give the same command again to resume, or to add to it."""

    rows: tuple[Literal[tuple(ROWS)], ...] = ("heads-1", "layers-2", "dropout-0.0", "learned-positions")  # type: ignore[valid-type]
    """They are named by the paper's values. Base is always run."""
    seeds: int = 3
    """Runs for each row."""
    data: DataName = "synthetic"
    data_dir: Path | None = None
    preset: Literal["toy", "tiny", "base"] = "toy"
    steps: int = 200
    """For each run; the paper's base takes 100,000."""
    out: Path = Path("runs/ablation")
    device: Device = "auto"
    threads: int | None = None


def _flags(options: Options, row: str, seed: int, run: Path) -> TrainOptions:
    shared = {name: getattr(options, name) for name in ("data", "data_dir", "preset", "steps", "device", "threads")}
    settings: dict[str, Any] = shared | AS_IN_THE_PAPER | scaled(row, options.preset)
    return TrainOptions(out=run, seed=seed, save_every=options.steps, **settings)


def _ablate(options: Options) -> None:
    if options.seeds < 2:
        raise UserError("--seeds must be at least 2, or there is no spread to compare a difference with")
    rows = [*dict.fromkeys(["base", *options.rows])]
    for a, b in combinations(rows, 2):
        if scaled(a, options.preset) == scaled(b, options.preset):
            raise UserError(f"{a} and {b} are the same model at --preset {options.preset}; leave one out")

    home = options.out / f"{options.data}-{options.preset}-{options.steps}"
    runs: dict[str, list[Measured]] = {row: [] for row in rows}
    for seed, row in product(range(options.seeds), rows):
        run = home / f"{row}-seed-{seed}"
        runs[row].append(measure(_flags(options, row, seed, run), run, scored_on=None))

    scores = {name: {row: [run.scores[name] for run in runs[row]] for row in rows} for name in MEASURES}
    paper = {name: {row: getattr(ROWS[row], key) for row in rows} for name, key in MEASURES.items()}
    print(*table(scores, {row: scaled(row, options.preset) for row in rows}, paper), sep="\n")
    title = f"{options.preset} on {options.data}, {options.steps:,} steps, {options.seeds} seeds"
    plot(scores, title, paper).savefig(home / "ablation.png", dpi=110)
    say(f"Wrote {home / 'ablation.png'}")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("train", Options, _ablate, argv, program="python -m benchmarks.ablation")


if __name__ == "__main__":
    sys.exit(main())
