"""Train each row with each seed, score it on the validation set, and report."""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from benchmarks.ablation.table3 import ROWS, scaled
from minitransformer import TrainOptions, UserError, load, run_training
from minitransformer.cli import run_command
from minitransformer.errors import one_line
from minitransformer.experiments.report import PERPLEXITY, plot, table
from minitransformer.fast.choose import Device
from minitransformer.files.storage import check_version, replacing
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.metrics import read_metrics
from minitransformer.tasks.translation import DataName
from minitransformer.tasks.translation.bleu import score
from minitransformer.tasks.translation.datasets import is_tokenised, load_dataset

MEASURES = {PERPLEXITY: "perplexity", "BLEU": "bleu"}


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


def measure(options: Options, run: Path, row: str, seed: int) -> dict[str, float]:
    """As in Table 3: perplexity for a piece, and BLEU with beam search, on the validation set, without averaging."""
    folder, kept = RunFolder(run), run / "scores.json"
    if not kept.exists():
        settings: dict[str, Any] = {"dropout": 0.1, "label_smoothing": 0.1} | scaled(row, options.preset)
        shared = {name: getattr(options, name) for name in ("data", "data_dir", "preset", "steps", "device", "threads")}
        flags = TrainOptions(out=run, seed=seed, average=1, save_every=options.steps, **shared, **settings)
        run_training(replace(flags, as_in_the_paper=True))
        valid = load_dataset(options.data, options.data_dir, lambda x: print(x, file=sys.stderr)).valid or []
        sources = [source for source, _ in valid]
        translations = load(run, options.device, threads=options.threads).translate(sources, alpha=0.6)
        bleu = score(translations, [reference for _, reference in valid], tokenized=is_tokenised(options.data)).bleu
        loss = read_metrics(folder.metrics)[-1]["valid_loss"]
        with replacing(kept, folder.scratch) as aside:
            aside.write_bytes(json.dumps({"format_version": 1, "perplexity": math.exp(loss), "bleu": bleu}).encode())
    scores = json.loads(kept.read_bytes())
    check_version(scores["format_version"], kept, newest=1)
    return scores


def _ablate(options: Options) -> None:
    if options.seeds < 2:
        raise UserError("--seeds must be at least 2, or there is no spread to compare a difference with")
    rows, home = (
        [*dict.fromkeys(["base", *options.rows])],
        options.out / f"{options.data}-{options.preset}-{options.steps}",
    )
    for a, b in combinations(rows, 2):
        if scaled(a, options.preset) == scaled(b, options.preset):
            raise UserError(f"{a} and {b} are the same model at --preset {options.preset}; leave one out")
    runs = {
        (row, seed): measure(options, home / f"{row}-seed-{seed}", row, seed)
        for seed in range(options.seeds)
        for row in rows
    }
    seeds = range(options.seeds)
    scores = {name: {row: [runs[row, seed][key] for seed in seeds] for row in rows} for name, key in MEASURES.items()}
    paper = {name: {row: getattr(ROWS[row], key) for row in rows} for name, key in MEASURES.items()}
    print(*table(scores, {row: scaled(row, options.preset) for row in rows}, paper), sep="\n")
    title = f"{options.preset} on {options.data}, {options.steps:,} steps, {options.seeds} seeds"
    plot(scores, title, paper).savefig(home / "ablation.png", dpi=110)
    print(one_line(f"Wrote {home / 'ablation.png'}"), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("train", Options, _ablate, argv, program="python -m benchmarks.ablation")


if __name__ == "__main__":
    sys.exit(main())
