"""Which weights `model.safetensors` holds: the last that were validated, unless others are clearly better."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict

import numpy as np

from minitransformer.runs.checkpoints import Checkpoints, State, Validation
from minitransformer.runs.folder import Kept, RunFolder, rank

Weights = Mapping[str, np.ndarray]
Validate = Callable[[Weights], tuple[float, float | None]]  # gives their loss, and their score if the run has scores


class Keeper:
    def __init__(self, folder: RunFolder, is_clearly_better: Callable[[Weights, Weights], bool]) -> None:
        self.folder, self.checkpoints, self.kept = folder, Checkpoints(folder), folder.kept()
        self.is_clearly_better, self.validations_seen = is_clearly_better, -1

    def update(self, state: State) -> None:
        """Choose again after each validation, so that the run can translate before it ends."""
        if self.validations_seen < len(state.validations) or self.kept.loss == math.inf:
            weights, chosen = self._choose(state)
            if chosen.which != self.kept.which:
                self.write(weights, chosen, state, final=False)
            self.validations_seen = len(state.validations)

    def choose_final(self, state: State, average: int, validate: Validate) -> tuple[Weights, Kept]:
        """The average of the last checkpoints, which the paper takes, competes too."""
        on_disk = self.checkpoints.steps()
        steps = [step for step in state.last_validated(average) if step in on_disk]
        if len(steps) < 2:
            return self._choose(state)
        mean = self.checkpoints.average(steps)
        averaged = _described(f"the average of steps {', '.join(map(str, steps))}", *validate(mean))
        return self._choose(state, (mean, averaged))

    def _choose(self, state: State, *rivals: tuple[Weights, Kept]) -> tuple[Weights, Kept]:
        on_disk = self.checkpoints.steps()
        validated = [v for v in state.validations if v.step in on_disk]
        best = min(validated, key=rank, default=None)

        def checkpoint(v: Validation) -> tuple[Weights, Kept]:
            which = f"the {'best' if v == best else 'last'} checkpoint, step {v.step}"
            kept = _described(which if v.step else "the weights from before fine-tuning", v.loss, v.score)
            return self.checkpoints.read(v.step, "model"), kept

        if validated:
            last = checkpoint(validated[-1])
        else:
            unknown = Kept(math.inf, f"the weights of step {state.step}, not yet validated")
            last = self.checkpoints.read(state.step, "model"), unknown
        if rank(self.kept) < rank(best or last[1]):  # from before the run was extended, or a checkpoint that is gone
            rivals += ((self.folder.read_weights_file()[0], self.kept),)
        elif best and best != validated[-1]:
            rivals += (checkpoint(best),)
        weights, kept = min((last, *rivals), key=lambda x: rank(x[1]))
        return (weights, kept) if kept != last[1] and self.is_clearly_better(weights, last[0]) else last

    def write(self, weights: Weights, kept: Kept, state: State, final: bool) -> None:
        loss = kept.loss if kept.loss < math.inf else None
        info = {"weights": kept.which, "loss": loss, "score": kept.score, "final": final, "state": asdict(state)}
        self.folder.write_weights(weights, info)
        self.kept = kept


def _described(which: str, loss: float, score: float | None) -> Kept:
    return Kept(loss, f"{which} (validation loss {loss:.3f}{'' if score is None else f', score {score:.2f}'})", score)
