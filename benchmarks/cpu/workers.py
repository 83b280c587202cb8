"""Two one-thread MPI workers against one, training tiny.

Two runs that merely share the machine, and never talk, are timed too. That is the most that two workers could gain.
"""

import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cpu.options import Options
from benchmarks.rows import Row
from minitransformer.runs.metrics import read_metrics

ROUNDS = 3
WARM_UP, TIMED = 2, 6  # steps in each run


def tokens_a_second(options: Options, workers: int, runs: int = 1) -> float:
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    command = [mpiexec, "-n", str(workers), sys.executable, "-c", _TRAIN, options.data, str(options.data_dir or "")]
    with tempfile.TemporaryDirectory() as scratch:
        outs = [Path(scratch, str(i)) for i in range(runs)]
        steps = str(WARM_UP + (1 if options.rehearse else TIMED))
        started = [subprocess.Popen([*command, out, steps], stderr=subprocess.PIPE, text=True) for out in outs]
        for process in started:
            said = process.communicate()[1]
            if process.returncode:
                raise SystemExit(said)
        ends = [(log[WARM_UP - 1], log[-1]) for log in (read_metrics(out / "metrics.jsonl") for out in outs)]
    return sum((last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"]) for first, last in ends)


# The command without its scoring of the test set.
_TRAIN = """import sys
from minitransformer import TrainOptions, run_training
from minitransformer.fast.cpu.memory import keep_freed_memory
keep_freed_memory()
data, data_dir, out, steps = sys.argv[1:]
run_training(TrainOptions(data=data, data_dir=data_dir, out=out, steps=int(steps), threads=1, device="cpu"))
"""


def two_workers(options: Options) -> Iterator[Row]:
    count = 1 if options.rehearse else ROUNDS
    rounds = [[tokens_a_second(options, *way) for way in ((1, 1), (2, 1), (1, 2))] for _ in range(count)]
    yield Row("One worker", f"{statistics.median(one for one, _, _ in rounds):,.0f} target tokens/s")
    for name, column in (("Two workers", 1), ("Two runs that never talk", 2)):
        ratios = [speeds[column] / speeds[0] for speeds in rounds]
        yield Row(name, f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
