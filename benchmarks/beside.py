"""The checkout's speed beside an earlier commit's:  python -m benchmarks.beside COMMIT

Each side is a process that runs this file on its own copy of the library, through public names alone. They take turns.
The work is the default model on synthetic ids, since its speed does not depend on the text.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

TURNS = {"train tiny": 15, "train base": 9, "beam search, tiny": 31}


def serve(library: str) -> None:
    """Do each job that is named on standard input, and print the seconds that it took."""
    sys.path.insert(0, library)
    import numpy as np

    from minitransformer import FAST_CPU, PRESETS, Packed, Pairs, Trainer, Transformer, Translator
    from minitransformer.data.tokenizer import Tokenizer
    from minitransformer.fast.cpu.adam import CpuAdam
    from minitransformer.fast.cpu.memory import keep_freed_memory

    keep_freed_memory()
    rng = np.random.default_rng(0)
    batch = Pairs(*(Packed.of(rng.integers(1, 8000, size=n) for n in rng.integers(8, 25, size=128)) for _ in range(2)))
    tiny, base = (Trainer(Transformer(PRESETS[x], FAST_CPU), optimizer=CpuAdam) for x in ("tiny", "base"))
    translator = Translator(Transformer(PRESETS["tiny"], FAST_CPU), Tokenizer)  # type: ignore[arg-type]
    jobs = {
        "train tiny": lambda: [tiny.step(batch, 1e-4) for _ in range(4)],
        "train base": lambda: base.step(batch, 1e-4),
        "beam search, tiny": lambda: [translator.search(batch.source, np.full(128, 16), alpha=5) for _ in range(2)],
    }
    for name in sys.stdin:
        began = time.perf_counter()
        jobs[name.strip()]()
        print(time.perf_counter() - began, flush=True)


def take_turn(side: "subprocess.Popen[str]", job: str) -> float:
    assert side.stdin and side.stdout
    time.sleep(0.2)  # the last side's threads spin for a moment after its turn
    print(job, file=side.stdin, flush=True)
    return float(side.stdout.readline())


def compare(commit: str) -> None:
    def start(library: object) -> "subprocess.Popen[str]":
        command = [sys.executable, "-P", __file__, "--serve", str(library)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    checkout = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "archive", "-o", f"{folder}/code.zip", commit], cwd=checkout, check=True)
        with zipfile.ZipFile(f"{folder}/code.zip") as archive:
            archive.extractall(folder)
        with start(checkout) as ours, start(folder) as theirs:
            for job, turns in TURNS.items():
                ratios = [take_turn(theirs, job) / take_turn(ours, job) for _ in range(turns + 1)][
                    1:
                ]  # after a warm-up
                print(f"{job}: {statistics.median(ratios):.2f}x as fast ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    serve(sys.argv[2]) if sys.argv[1] == "--serve" else compare(sys.argv[1])
