"""How much multiplying some work needs, and how fast this machine multiplies. A FLOP is one product or one sum."""

import statistics
from collections.abc import Sequence

import numpy as np

from benchmarks.race import Outcome, Side
from minitransformer import ModelConfig, Pairs
from minitransformer.fast.threads import Cores

SIZE, REPEATS = 1024, 8


def multiplier(threads: int) -> Side:
    """A side that does nothing but large float32 matrix products, on every core. A turn gives its FLOPs."""
    pool = Cores(threads)
    matrices = [np.ones((2, SIZE, SIZE), np.float32) for _ in range(threads)]

    def multiply(pair: np.ndarray) -> int:
        for _ in range(REPEATS):
            np.matmul(pair[0], pair[0], out=pair[1])
        return REPEATS * 2 * SIZE**3

    return Side(lambda _: sum(pool.map(multiply, matrices)))


def rate(flops: Sequence[float], outcome: Outcome) -> float:
    """FLOPs a second, the median over the turns."""
    return statistics.median(n / seconds for n, seconds in zip(flops, outcome.seconds, strict=True))


def forward_flops(c: ModelConfig, source: np.ndarray, target: np.ndarray, hypotheses: int = 1) -> float:
    """The matrix products for sentences of these lengths, without padding and without the masked half of attention."""
    d, s, t = c.d_model, source.astype(float), target.astype(float)
    encoder = s * (4 * d * d + 2 * d * c.d_ff) + 2 * d * s * s
    source_keys_and_values = s * 2 * d * d
    decoded = 1 + hypotheses * (t - 1)  # a search starts from one hypothesis
    decoder = decoded * (6 * d * d + 2 * d * c.d_ff + 2 * d * (t / 2 + s))
    return 2 * (c.layers * (encoder + source_keys_and_values + decoder) + decoded * d * c.vocab_size).sum()


def training_flops(config: ModelConfig, batch: Pairs) -> float:
    """Backward makes two products for each one that forward makes."""
    return 3 * forward_flops(config, batch.source.lengths, batch.target.lengths)
