"""How time and memory grow with the job. Each case has a process of its own, so that its peak memory is its own."""

import statistics
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from io import StringIO
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from autograd import Tensor
from benchmarks.cpu.arithmetic import training_flops
from benchmarks.cpu.options import Options, text
from benchmarks.race import Outcome, Side, alone, race
from benchmarks.rows import Row
from benchmarks.trainers import Work, eager, ours
from minitransformer import Packed, Pairs, UserError, evaluate
from minitransformer.data.formats import sentences

# Each case gives its sentences' lengths, which are the same on both sides.
CASES = {
    **{f"{count} sentences of 16 tokens": [16] * count for count in (128, 8, 32, 512)},
    **{f"{2000 // length} sentences of {length:,} tokens": [length] * (2000 // length) for length in (50, 250, 1000)},
    "15 sentences of 16 tokens": [16] * 15,
    "1 sentence of 500 tokens": [500],
    "Those 15 and that 1 in one batch": [16] * 15 + [500],
}


def growth(options: Options) -> Iterator[Row]:
    """A training step of tiny. The token ids are synthetic: only the lengths matter."""
    config, rng = options.config("tiny"), np.random.default_rng(0)
    for name, lengths in ({"A rehearsal": [3, 20]} if options.rehearse else CASES).items():
        batch = Pairs(*(Packed.of(rng.integers(config.vocab_size, size=n).tolist() for n in lengths) for _ in range(2)))
        work = Work(config, [batch], options.threads)
        ours_cost, their_cost = map(_cost, race([partial(ours, work), partial(eager, work)], [[0]] * 4))
        yield Row(name, f"{training_flops(config, batch) / 1e9:.0f} GFLOP; ours {ours_cost}; PyTorch {their_cost}")


def tenfold(options: Options) -> Iterator[Row]:
    """Three jobs whose cost could easily grow as the square of their size."""
    with TemporaryDirectory() as folder:
        for name, job, size in (
            ("Backward through {0:,} slices of a [64, {0:,}, 96] Tensor", _slices, 800),
            ("Refusing a line of {:,} unclosed <seg> tags, 1,000 times", partial(_unclosed_tags, Path(folder)), 10_000),
            ("evaluate on {:,} lines", partial(_scoring, Path(folder), options), 29_000),
        ):
            size = 10 if options.rehearse else size
            usual, larger = alone(job, size), alone(job, 10 * size)
            ratios = f"{larger.seconds[0] / usual.seconds[0]:.1f}x, {larger.peak_bytes / usual.peak_bytes:.1f}x"
            yield Row(name.format(size), f"{_cost(usual)}; ten times that: {_cost(larger)} ({ratios})")


def _cost(outcome: Outcome) -> str:
    return f"{statistics.median(outcome.seconds):.3g} s, {outcome.peak_bytes / 2**20:,.0f} MiB"


def _slices(steps: int) -> Side:
    x = Tensor(np.ones((64, steps, 96), np.float32), requires_grad=True)
    loss = sum((x[:, t].sum() for t in range(steps)), Tensor(0.0))
    return Side(lambda _: loss.backward())


def _unclosed_tags(folder: Path, count: int) -> Side:
    (path := folder / "text.sgm").write_text("<seg>a " * count)

    def read(turn: None) -> None:
        for _ in range(1000):  # once is too quick to time
            with suppress(UserError):
                list(sentences(path))

    return Side(read)


def _scoring(folder: Path, options: Options, lines: int) -> Side:
    """The training targets, against themselves without their second word. Lines are numbered, so that none repeats."""
    targets = [target.split() for _, target in text(options)[0]]
    for name, skipped in (("hyp", 2), ("ref", 1)):
        with (folder / name).open("w", encoding="utf-8") as file:
            for i, words in zip(range(lines), cycle(targets)):
                print(i, *words[:1], *words[skipped:], file=file)

    def score(turn: None) -> None:
        with redirect_stdout(StringIO()):
            if evaluate.main(["--hyp", str(folder / "hyp"), "--ref", str(folder / "ref")]):
                raise RuntimeError("evaluate failed")

    return Side(score)
