"""Checkpoints: all that is needed to go on from a step. Also which ones to keep, and their average (section 6.1)."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minitransformer.errors import UserError
from minitransformer.files.storage import Damaged, load_arrays, save_arrays, writing
from minitransformer.runs.folder import RunFolder, rank
from minitransformer.runs.migrations import read_optimizer, read_weights


class Validation(NamedTuple):
    step: int
    loss: float
    regular: bool  # False if the run only began there, or ended there between two multiples of --save-every
    score: float | None = None  # with --valid-metric score


@dataclass
class State:
    """Where a run stands. The order of the data and dropout follow from these counters and the seed."""

    step: int = 0
    sentences: int = 0  # the position in the stream of batches
    tokens: int = 0
    seconds: float = 0.0
    validations: list[Validation] = field(default_factory=list)

    @classmethod
    def from_info(cls, info: dict[str, Any]) -> "State":
        stored = info["state"]
        return cls(**stored | {"validations": [Validation(*entry) for entry in stored["validations"]]})

    @property
    def best(self) -> Validation | None:
        return min(self.validations, key=rank, default=None)

    @property
    def is_validated(self) -> bool:
        return bool(self.validations) and self.validations[-1].step == self.step

    @property
    def validations_since_best(self) -> int:
        best = self.best
        return sum(v.regular and v.step > best.step for v in self.validations) if best else 0

    def last_validated(self, count: int) -> list[int]:
        """The steps to average: evenly spaced ones, and the present one."""
        return [v.step for v in self.validations if v.regular or v.step == self.step][-count:]


class Checkpoints:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder.checkpoints / f"step-{step:07d}.safetensors"

    def steps(self) -> list[int]:
        matches = (re.fullmatch(r"step-(\d{7,})\.safetensors", path.name) for path in self.folder.checkpoints.glob("*"))
        return sorted(int(match[1]) for match in matches if match)

    def save(self, state: State, weights: Mapping[str, np.ndarray], optimizer: Mapping[str, np.ndarray]) -> None:
        arrays = {f"model.{name}": x for name, x in weights.items()}
        arrays |= {f"optimizer.{name}": x for name, x in optimizer.items()}
        with self.folder.replacing(self.path(state.step)) as aside:
            save_arrays(aside, arrays, {"state": asdict(state)})

    def read(self, step: int, part: str) -> dict[str, np.ndarray]:
        """The arrays of the "model" or of the "optimizer"."""
        with self._reading(step) as path:
            return read_weights(path, "model.")[0] if part == "model" else read_optimizer(path)

    def newest_state(self) -> State | None:
        """Check the newest checkpoint whole. The older ones can take many gigabytes, so only their headers are read."""
        state, steps = None, self.steps()
        for step in steps:
            with self._reading(step) as path:
                info = load_arrays(path, "" if step == steps[-1] else None)[1]
                if not info or (state := State.from_info(info)).step != step:
                    raise Damaged("it is not the checkpoint of that step")
        return state

    def prune(self, state: State, average: int) -> None:
        """Keep the best, those to be averaged, and the newest two: if one is damaged, the other is there."""
        steps, regular = self.steps(), [v.step for v in state.validations if v.regular]
        keep = {*steps[-2:], *regular[-average:], *([state.best.step] if state.best else [])}
        for step in set(steps) - keep:
            with writing(self.path(step)), suppress(PermissionError):  # on Windows it may be open; it can wait
                self.path(step).unlink()

    def average(self, steps: list[int]) -> dict[str, np.ndarray]:
        """The mean of the weights. Each checkpoint is off by the noise of its last few batches, which cancels."""
        total = self.read(steps[0], "model")
        for step in steps[1:]:
            for name, x in self.read(step, "model").items():
                total[name] += x
        return {name: x / len(steps) for name, x in total.items()}

    @contextmanager
    def _reading(self, step: int) -> Iterator[Path]:
        try:
            yield self.path(step)
        except Damaged as error:
            raise UserError(
                f"the checkpoint {self.path(step)} is damaged ({error}); "
                "restore it, or remove it and give the same command to go on from the newest one left"
            ) from error
