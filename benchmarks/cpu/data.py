"""Preparing and supplying data at WMT14's size.

The corpus is the 40,000-pair sample, repeated and gzipped. Encoding gains nothing from the repeats, but learning the
vocabulary does: the real corpus has more distinct words. It needs Linux, and about 7 GB of scratch space.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.cpu.options import Options, text
from benchmarks.race import Side, alone
from benchmarks.rows import Row
from benchmarks.wmt_sample import wmt_sample
from minitransformer import UserError
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import SIDES, open_split
from minitransformer.data.text import TextPairs
from minitransformer.fast.sizing import MOST_SHARD_TOKENS
from minitransformer.layers.packing import shards

GERMAN_PAIRS, FRENCH_PAIRS = 4_500_000, 40_836_715


def write_corpus(stem: Path, sample: TextPairs, pairs: int) -> list[str]:
    paths = [f"{stem}.{side}.gz" for side in SIDES]
    copies, rest = divmod(pairs, len(sample))
    for side, path in enumerate(paths):
        whole, part = ("".join(f"{pair[side]}\n" for pair in x).encode() for x in (sample, sample[:rest]))
        with open(path, "wb") as file:  # gzip files may be joined end to end
            file.writelines([gzip.compress(whole, 6)] * copies + [gzip.compress(part, 6)])
    return paths


def until_training(flags: list[str], then_stop: bool = True) -> tuple[float, float]:
    """Start the real command. Return the seconds until its training loop begins, and its peak memory in GB."""
    command = [sys.executable, "-m", "minitransformer.train", "--device", "cpu", *flags]
    began, said = time.monotonic(), []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            said.append(line)
            if line.startswith("Training "):
                break
        else:
            raise SystemExit("".join(said))
        seconds = time.monotonic() - began
        if then_stop:
            process.kill()
        return seconds, os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9


def supply(folder: Path, steps: int) -> Side:
    """A turn draws so many of base's batches, as shards ready for a GPU, and gives the number of target tokens."""
    batches = Batches(open_split(folder, "train", 37_000), 25_000, seed=0)
    batches.at(len(batches.corpus) - 1)  # crosses into a second epoch, which is when memory is at its peak
    batches.at(0)

    def draw(turn: None) -> int:
        position, tokens = 0, 0
        for _ in range(steps):
            batch = batches.at(position)
            position += len(batch)
            tokens += sum(shard.tokens for shard in shards(batch, MOST_SHARD_TOKENS))
        return tokens

    return Side(draw)


def resized(folder: Path, like: Path, pairs: int) -> Path:
    """Prepared data with the same sentence lengths, but another number of pairs. Its ids are sparse zeros."""
    folder.mkdir()
    for side in SIDES:
        lengths = np.resize(np.fromfile(like / f"train.{side}.lengths", "<i4"), pairs)
        lengths.tofile(folder / f"train.{side}.lengths")
        with (folder / f"train.{side}.ids").open("wb") as file:
            file.truncate(2 * int(lengths.sum()))
    return folder


def at_wmt_size(options: Options) -> Iterator[Row]:
    if options.rehearse:
        sample, preset, german, french = text(options)[0], "toy", 2000, 5000
    elif options.data_dir:
        sample, preset, german, french = wmt_sample(options.data_dir), "base", GERMAN_PAIRS, FRENCH_PAIRS
    else:
        raise UserError("the part data-scale needs --data-dir, a folder that holds wmt14-train-sample/")
    with tempfile.TemporaryDirectory() as name:
        scratch, firsts = Path(name), []
        shared = ["--preset", preset, "--valid", *write_corpus(scratch / "valid", sample, 10)]
        for pairs in (german // 10, german):
            here = scratch / str(pairs)
            data = [*shared, "--train", *write_corpus(here, sample, pairs), "--data-dir", str(here)]
            firsts.append(until_training([*data, "--out", str(here / "first")]))
            yield Row(f"{pairs:,} pairs, until training begins", "{:.0f} s, {:.2f} GB".format(*firsts[-1]))
        longer, larger = np.divide(firsts[1], firsts[0])
        yield Row("Ten times the pairs", f"{longer:.1f}x the time, {larger:.2f}x the memory")

        short = [*data, "--out", str(here / "second"), "--batch-tokens", "100", "--save-every", "1"]
        yield Row("A second start", f"{until_training([*short, '--steps', '5'], then_stop=False)[0]:.1f} s")
        yield Row("A resume, among five checkpoints", f"{until_training([*short, '--steps', '6'])[0]:.1f} s")

        (encoded,) = here.glob("prepared/*/pieces-*")
        drawn = alone(supply, encoded, 400)
        yield Row("Batch supply", f"{drawn.results[0] / drawn.seconds[0] / 1e6:.1f}M target tokens/s")
        folder = resized(scratch / "french", encoded, french)
        ids = sum(path.stat().st_size for path in folder.glob("*.ids")) / 1e9
        memory = alone(supply, folder, 0).peak_bytes / 1e9
        yield Row(f"{french:,} pairs", f"{memory:.1f} GB a worker for its data, and up to {ids:.1f} GB of shared ids")
