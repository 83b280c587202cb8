"""Adam in place, a block at a time."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.fast.threads import Cores
from minitransformer.optim import Adam

BLOCK = 1 << 16  # five arrays of this many floats stay in a core's cache through all the passes below


class CpuAdam(Adam):
    def __init__(self, parameters: Iterable[Tensor], threads: int | None = 1, **settings: Any) -> None:
        super().__init__(parameters, **settings)
        self.threads = Cores(threads)

    def update(self, w: np.ndarray, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> None:
        if not all(x.flags.c_contiguous and x.shape == w.shape for x in (w, g, m, v)):  # never the trainer's own
            return super().update(w, g, m, v, t)
        w, g, m, v = (x.reshape(-1) for x in (w, g, m, v))
        beta_1, beta_2 = self.betas
        root = math.sqrt(1 - beta_2**t)  # both bias corrections, folded into two scalars
        rate, eps = self.lr * root / (1 - beta_1**t), self.eps * root

        @np.errstate(all="ignore")  # an infinite gradient is reported by the trainer
        def update_blocks(starts: range) -> None:
            scratch = np.empty(BLOCK, w.dtype)
            for start in starts:
                W, G, M, V = (array[start : start + BLOCK] for array in (w, g, m, v))
                s = scratch[: len(W)]
                M *= beta_1
                M += np.multiply(G, 1 - beta_1, out=s)
                V *= beta_2
                np.multiply(G, 1 - beta_2, out=s)
                V += np.multiply(s, G, out=s)
                np.sqrt(V, out=s)
                s += eps
                np.divide(M, s, out=s)
                W -= np.multiply(s, rate, out=s)

        count = self.threads.count
        self.threads.map(update_blocks, [range(i * BLOCK, len(w), count * BLOCK) for i in range(count)])
