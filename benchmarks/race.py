"""Time several sides on the same work.

Each side has a process of its own. They take turns, so that a machine whose speed drifts slows them all alike.
"""

import multiprocessing
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from minitransformer.fast.cpu.memory import keep_freed_memory


def peak_resident_bytes() -> float:
    if sys.platform == "linux":  # getrusage would include the peak of the process that started this one
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text("utf-8"))[0])
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Side(NamedTuple):
    take_turn: Callable[[Any], Any]
    peak_bytes: Callable[[], float] = peak_resident_bytes


class Outcome(NamedTuple):
    seconds: list[float]  # for each timed turn
    results: list[Any]
    peak_bytes: float


def race(sides: Sequence[Callable[[], Side]], turns: Sequence[Any], warm_up: int = 1) -> list[Outcome]:
    """Every side takes every turn. The first `warm_up` turns are not timed."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in sides]
        for started in [process.submit(_start, side) for process, side in zip(processes, sides, strict=True)]:
            started.result()
        by_turn = [[process.submit(_take_turn, turn).result() for process in processes] for turn in turns]
    by_side = zip(*by_turn[warm_up:], strict=True)
    return [Outcome([x[0] for x in side], [x[1] for x in side], side[-1][2]) for side in by_side]


def alone(side: Callable[..., Side], *arguments: Any) -> Outcome:
    """One turn of one side, in a new process."""
    return race([partial(side, *arguments)], [None], warm_up=0)[0]


def ratios(ours: Outcome, peer: Outcome) -> list[float]:
    """How many times as fast we were, in each turn."""
    return [theirs / mine for mine, theirs in zip(ours.seconds, peer.seconds, strict=True)]


_side: Side  # in each side's process


def _start(side: Callable[[], Side]) -> None:
    global _side
    keep_freed_memory()
    _side = side()


def _take_turn(turn: Any) -> tuple[float, Any, float]:
    time.sleep(0.2)  # the last side's threads spin for a moment after its turn
    began = time.perf_counter()
    result = _side.take_turn(turn)
    return time.perf_counter() - began, result, _side.peak_bytes()
