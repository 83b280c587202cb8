"""Sharing work among threads. NumPy lets go of Python's lock while it computes, so plain threads are enough."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from minitransformer.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    def __init__(self, count: int) -> None:
        if count < 1:
            raise UserError(f"--threads must be at least 1, not {count}")
        self.count, self._pool, self._lock = count, ThreadPoolExecutor(count), threading.Lock()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply the function to each item. A free thread takes the next, and the caller's own is one of them."""
        waiting, results = list(range(len(items)))[::-1], {}

        def take() -> int | None:
            with self._lock:
                return waiting.pop() if waiting else None

        def work() -> None:
            try:
                while (i := take()) is not None:
                    results[i] = function(items[i])
            finally:  # after an error or Ctrl-C, leave nothing for the other threads to start
                with self._lock:
                    waiting.clear()

        others = [self._pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
        try:
            work()
        finally:
            wait(others)
        for other in others:
            other.result()  # raises that thread's error
        return [results[i] for i in range(len(items))]
