"""python -m benchmarks.cpu"""

import importlib.metadata
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

import tyro
from rich.console import Console
from rich.table import Table
from rich.text import Text
from threadpoolctl import threadpool_info

from benchmarks.cpu import (
    commands,
    data,
    fine_tuning,
    growth,
    pretrained,
    time_to_score,
    training,
    translation,
    workers,
)
from benchmarks.cpu.options import Options, Part
from benchmarks.rows import Row
from minitransformer import UserError

PARTS: dict[str, Callable[[Options], Iterator[Row]]] = {
    "quality": commands.quality,
    "time-to-score": time_to_score.time_to_score,
    "start": commands.start,
    **{f"translate-{preset}": partial(translation.beside_peers, preset) for preset in ("run", "tiny", "base")},
    "translate-t5": pretrained.beside_transformers,
    **{f"train-{preset}": partial(training.beside_pytorch, preset) for preset in ("tiny", "base")},
    "train-long": training.long_lines,
    "train-parts": training.later_parts,
    "tune-minilm": fine_tuning.classifying,
    "tune-gpt2": partial(fine_tuning.on_windows, fine_tuning.GPT2, 0),
    "tune-lora": partial(fine_tuning.on_windows, fine_tuning.SMOLLM, 8),
    "generate": fine_tuning.writing,
    "growth": growth.growth,
    "tenfold": growth.tenfold,
    "workers": workers.two_workers,
    "data-scale": data.at_wmt_size,
}


def main(options: Options) -> int:
    """A missed target is a result. Only unequal work is a failure."""
    will_be_trained = "quality" in options.parts and not options.run
    if {"start", "translate-run"} & {*options.parts} and not (will_be_trained or options.trained.is_dir()):
        raise UserError(f"{options.trained} is not a run; give --run, or add quality to --parts")
    title = "A rehearsal: the figures mean nothing" if options.rehearse else _setting(options)
    table, failed = Table("Part", "What", "Measured", "Target", "", title=Text(title)), False
    print(title, file=sys.stderr, flush=True)
    options.out.mkdir(parents=True, exist_ok=True)
    for part in (part for part in PARTS if part in options.parts):
        for row in PARTS[part](options):
            print(part, *row, sep="  ", file=sys.stderr, flush=True)
            table.add_row(part, *(Text(cell, overflow="fold") for cell in row))
            failed |= row.verdict == "FAILED"
        table.add_section()
        with (options.out / "table.txt").open("w", encoding="utf-8") as file:
            Console(file=file, width=160).print(table)
    Console(width=160).print(table)
    return int(failed)


def _setting(options: Options) -> str:
    blas = [
        f"{x['internal_api']} {x['version']} with its {x.get('architecture', 'default')} kernel"
        for x in threadpool_info()
        if x["user_api"] == "blas"
    ]
    peers = ("torch", "ctranslate2", "transformers") if {*options.parts} & {*get_args(Part)} else ()
    try:
        versions = [f"{x} {importlib.metadata.version(x)}" for x in ("numpy", *peers)]
    except importlib.metadata.PackageNotFoundError as error:
        raise UserError(f"{error.name} is not installed; install the extra `peers`") from error
    return ", ".join([f"{options.threads} threads", "float32 unless it says otherwise", *blas, *versions])


if __name__ == "__main__":
    try:
        sys.exit(main(tyro.cli(Options)))
    except UserError as error:
        sys.exit(f"error: {error}")
