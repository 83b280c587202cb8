"""Whole pieces of work, one for each core, beat BLAS's own threads: those share only the matrix products."""

import functools
from collections.abc import Callable, Sequence

import numpy  # noqa: F401  (loads the BLAS library that threadpoolctl must find)
from threadpoolctl import ThreadpoolController

from minitransformer.threads import Item, Result, Threads

_blas = functools.cache(ThreadpoolController)


@functools.cache
def usable_cores() -> int:
    """In a container or a batch job, this process may use fewer cores than the machine has."""
    import joblib  # slow to import

    return joblib.cpu_count()


def blas_threads() -> int:
    """How many threads a product may use just now."""
    return min((x.num_threads for x in _blas().lib_controllers if x.user_api == "blas"), default=1)


class Cores(Threads):
    """A thread for each core. Cores that get no piece of work are left to BLAS. A GPU is fed from one thread."""

    def __init__(self, count: int | None = None, device: str = "cpu") -> None:
        super().__init__(1 if device != "cpu" else usable_cores() if count is None else count)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        # On Apple's Accelerate this limit does nothing: threadpoolctl cannot control that BLAS.
        with _blas().limit(limits=self.count // max(min(self.count, len(items)), 1), user_api="blas"):
            return super().map(function, items)
