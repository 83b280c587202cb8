"""What the user sees while a run trains, on standard error: a live display on a terminal, and plain lines otherwise."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from minitransformer.config import Limits
from minitransformer.console import streams
from minitransformer.errors import one_line
from minitransformer.runs.checkpoints import State

SECONDS_BETWEEN_LINES = 10
LONGEST_SAMPLE = 200  # characters; a model that has hardly trained runs on to the limit


class Progress:
    def __init__(self, silent: bool = False) -> None:
        self.silent = silent  # every worker but the first
        self.unit = "tokens"
        self.is_unread = False  # the terminal or the pipe has been closed
        self._live: Live | None = None
        self._samples: list[str] = []
        self._recent: deque[tuple[int, int, float]] = deque(maxlen=200)  # (step, tokens, seconds)
        self._last_line = -float("inf")

    @contextmanager
    def display(self, state: State) -> Iterator[None]:
        self._recent.append((state.step, state.tokens, state.seconds))
        console = Console(stderr=True)
        if self.silent or not (sys.stderr.isatty() and console.is_interactive):
            yield
            return
        try:
            with Live(console=console, transient=True, redirect_stdout=False) as self._live:
                yield
        finally:
            self._live = None

    def say(self, message: str) -> None:
        try:
            if self._live:
                self._live.console.print(Text(one_line(message)))  # Text, so that [brackets] are not taken for styles
            elif not self.silent:
                streams.say(message)
        except OSError:  # the run must save before it ends
            self.is_unread = True

    def show_samples(self, samples: list[tuple[str, str]]) -> None:
        self._samples = [line for source, output in samples for line in (f"  {source}", f"  -> {output}")]
        if not self._live:
            for line in self._samples:
                self.say(line if len(line) <= LONGEST_SAMPLE else f"{line[:LONGEST_SAMPLE]}...")

    def show_step(self, state: State, loss: float, limits: Limits) -> None:
        self._recent.append((state.step, state.tokens, state.seconds))
        steps, tokens, seconds = (now - then for now, then in zip(self._recent[-1], self._recent[0], strict=True))
        seconds = max(seconds, 1e-9)
        by_steps = (limits.steps - state.step) * seconds / steps if limits.steps else float("inf")
        by_time = 60 * limits.minutes - state.seconds if limits.minutes else float("inf")
        left = timedelta(seconds=round(max(min(by_steps, by_time, 1e12), 0)))
        of = f"/{limits.steps}" if limits.steps else ""
        line = f"step {state.step}{of}  loss {loss:.3f}  {tokens / seconds:,.0f} {self.unit}/s  {left} left"
        if self._live:
            bar = ProgressBar(total=1, completed=limits.progress(state.step, state.seconds), width=len(line))
            samples = (Text(one_line(sample), "dim", no_wrap=True, overflow="ellipsis") for sample in self._samples)
            self._live.update(Group(Text(line, "bold"), bar, Text(), *samples))
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(line)
