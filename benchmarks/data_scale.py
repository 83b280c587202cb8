"""Preparing and supplying data at WMT14's size:  python -m benchmarks.data_scale --data-dir DIR

The corpus is the 40,000-pair sample, repeated and gzipped. Encoding gains nothing from the repeats, but learning the
vocabulary does: the real corpus has more distinct words. It needs Linux, and about 7 GB of scratch space.
"""

import gzip
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

from benchmarks.wmt_sample import wmt_sample
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import SIDES, open_split
from minitransformer.data.text import TextPairs
from minitransformer.fast.sizing import MOST_SHARD_TOKENS
from minitransformer.layers.packing import shards

FRENCH_PAIRS = 40_836_715


@dataclass(frozen=True)
class Options:
    data_dir: Path
    """A folder that holds wmt14-train-sample/."""
    pairs: int = 4_500_000
    """The larger corpus; the smaller is a tenth of it."""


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
    command = [sys.executable, "-m", "minitransformer.train", "--preset", "base", "--device", "cpu", *flags]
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


def supply(folder: Path, steps: int = 400) -> tuple[float, float]:
    """Target tokens a second, as shards ready for a GPU, and this process's peak memory in GB."""
    batches, position, tokens = Batches(open_split(folder, "train", 37_000), 25_000, seed=0), 0, 0
    batches.at(len(batches.corpus) - 1)  # crosses into a second epoch, which is when memory is at its peak
    batches.at(0)
    began = time.perf_counter()
    for _ in range(steps):
        batch = batches.at(position)
        position += len(batch)
        tokens += sum(shard.tokens for shard in shards(batch, MOST_SHARD_TOKENS))
    return tokens / (time.perf_counter() - began), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def french_sized(folder: Path, like: Path) -> Path:
    """Prepared data with the same sentence lengths, and as many pairs as English-French. Its ids are sparse zeros."""
    folder.mkdir()
    for side in SIDES:
        lengths = np.resize(np.fromfile(like / f"train.{side}.lengths", "<i4"), FRENCH_PAIRS)
        lengths.tofile(folder / f"train.{side}.lengths")
        with (folder / f"train.{side}.ids").open("wb") as file:
            file.truncate(2 * int(lengths.sum()))
    return folder


def in_a_new_process(folder: Path, steps: int = 400) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(supply, folder, steps).result()


def main(options: Options) -> None:
    sample, firsts = wmt_sample(options.data_dir), []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        valid = write_corpus(scratch / "valid", sample, 10)
        for pairs in (options.pairs // 10, options.pairs):
            here = scratch / str(pairs)
            data = ["--train", *write_corpus(here, sample, pairs), "--valid", *valid, "--data-dir", str(here)]
            firsts.append(until_training([*data, "--out", str(here / "first")]))
            print(f"{pairs:,} pairs to the first step: {firsts[-1][0]:.0f} s, {firsts[-1][1]:.2f} GB", flush=True)
        print("Ten times the pairs: {:.1f}x the time, {:.2f}x the memory".format(*np.divide(firsts[1], firsts[0])))

        short = [*data, "--out", str(here / "second"), "--batch-tokens", "100", "--save-every", "1"]
        print(f"A second start: {until_training([*short, '--steps', '5'], then_stop=False)[0]:.1f} s", flush=True)
        print(f"A resume, among five checkpoints: {until_training([*short, '--steps', '6'])[0]:.1f} s", flush=True)

        (encoded,) = here.glob("prepared/*/pieces-*")
        print(f"Batch supply: {in_a_new_process(encoded)[0] / 1e6:.1f}M target tokens a second", flush=True)
        french = french_sized(scratch / "french", encoded)
        ids = sum(path.stat().st_size for path in french.glob("*.ids")) / 1e9
        memory = in_a_new_process(french, steps=0)[1]
        print(f"{FRENCH_PAIRS:,} pairs: {memory:.1f} GB a worker for its data, and up to {ids:.1f} GB of shared ids")


if __name__ == "__main__":
    main(tyro.cli(Options))
