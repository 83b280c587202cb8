"""python -m lessons train: the real trainer, on the learner's own code."""

import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Tensor, context
from autograd.backend import Backward
from autograd.graph import topological_order
from lessons.exercises.kit import Function
from lessons.runner import workspace
from lessons.runner.parent import check_file
from minitransformer import FAST_CPU, PLAIN, Kernels, TrainOptions, UserError, run_training
from minitransformer.errors import one_line
from minitransformer.files.storage import writing
from minitransformer.optim import Adam
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.loading import open_run
from minitransformer.train import report
from minitransformer.training.settings import default_out

# Each part's exercise, and its lesson.
PARTS = {"backward": 3, "cross_entropy": 6, "adam_update": 7, "masked_attention": 11, "layer_norm": 13, "dropout": 13}
FIELDS = {
    "attention": "masked_attention",
    "layer_norm": "layer_norm",
    "dropout": "dropout",
    "cross_entropy": "cross_entropy",
}
REASONS = {"unwritten": "is not written", "failed": "fails its check", "error": "cannot run", "timeout": "never ends"}
RECORD = "your-parts.txt"  # in the run folder: which parts trained it


class YourAdam(Adam):
    """The library keeps m, v and t, and saves them in checkpoints. The arithmetic is the learner's."""

    def __init__(self, parameters: list[Tensor], adam_update: Function) -> None:
        super().__init__(parameters)
        self.adam_update = adam_update

    def update(self, w: np.ndarray, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> None:
        self.adam_update(w, g, m, v, t, self.lr, self.betas, self.eps)


def train(options: TrainOptions) -> None:
    if options.device == "cuda":
        raise UserError("your parts are written for NumPy, so they train on the CPU; leave out --device cuda")
    yours = your_parts()
    options = replace(options, device="cpu", out=options.out or _default_out(options, list(yours)))
    replaced: dict[str, Any] = {field: yours[name] for field, name in FIELDS.items() if name in yours}
    kernels = replace(FAST_CPU if options.kernels == "fast" else PLAIN, **replaced)
    backward = _with_hints(yours["backward"]) if "backward" in yours else Tensor.backward
    try:
        run = run_training(options, kernels, backward, _optimizer(options, kernels, yours), equivalent=True)
        if run.rank == 0:
            report(run, options, open_run(run.path, "cpu", kernels, options.threads))
            print(f"\nYour own code, {len(yours)} of {len(PARTS)} parts: {_listed(list(yours))}")
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).parent == _folder()]
        if not frames or isinstance(error, MemoryError):
            raise
        raise UserError(
            f"your {frames[-1].name} passed its check on small inputs, but here it raised {type(error).__name__} "
            f"({error}); mend {frames[-1].filename}, line {frames[-1].lineno}, and give the same command again"
        ) from error


def your_parts() -> dict[str, Function]:
    """Check the six parts, say whose each will be, and return the learner's that passed and are quick enough."""
    yours: dict[str, Function] = {}
    _say(f"Checking your parts in {workspace.workspace()}")
    for lesson in dict.fromkeys(PARTS.values()):
        file, passed = workspace.file_of(lesson), []
        for result in check_file(file, lesson, [name for name in PARTS if PARTS[name] == lesson]):
            if result.too_slow:
                _say(f"  {result.name:<17} the library's, because yours is right but too slow to train with ({file}):")
                for line in result.too_slow.splitlines():
                    _say(f"  {'':<17}   {line}")
            elif result.status == "passed":
                passed.append(result.name)
                _say(f"  {result.name:<17} yours")
            else:
                cure = f"python -m lessons {'check' if file.exists() else 'start'} {lesson}"
                _say(f"  {result.name:<17} the library's, because yours {REASONS[result.status]} ({cure})")
        if passed:
            module = workspace.load(file)
            yours |= {name: getattr(module, name) for name in passed}
    return {name: yours[name] for name in PARTS if name in yours}


def _default_out(options: TrainOptions, parts: list[str]) -> Path:
    """Other parts make another run, so a finished run is never credited to code that did not train it."""
    which = [] if len(parts) == len(PARTS) else parts or ["none"]
    return default_out(options, "-".join(filter(None, [options.preset, "yours", *which])))


def _optimizer(options: TrainOptions, kernels: Kernels, yours: dict[str, Function]) -> Callable[[list[Tensor]], Adam]:
    """The trainer asks for its optimiser once it has made and locked the folder, so the record is written then."""
    assert options.out is not None
    record, parts = options.out / RECORD, _listed(list(yours))
    if RunFolder(options.out).config.exists():
        if not record.is_file():
            raise UserError(f"{options.out} was trained by the library's code alone; give another --out")
        if (before := workspace.read(record).strip()) != parts:
            raise UserError(f"{options.out} was started with other parts of yours ({before}); give another --out")

    def make(parameters: list[Tensor]) -> Adam:
        with writing(record):
            record.write_text(f"{parts}\n", encoding="utf-8")
        if "adam_update" in yours:
            return YourAdam(parameters, yours["adam_update"])
        return kernels.twin_of(Adam, kernels.threads(options.threads, "cpu"))(parameters)

    return make


def _with_hints(backward: Function) -> Function:
    """The library's walk tells each op which gradients are wanted. A learner's need not, so the ops are told here.

    Otherwise `x**2` would also take the logarithm of all of x, for the gradient of the 2.
    """

    def told(op_backward: Backward, wanted: dict[int, None], dy: np.ndarray) -> Any:
        with context.set_to(context.wanted_inputs, wanted):
            return op_backward(dy)

    def run(loss: Tensor) -> None:
        for node in topological_order([loss.node]):
            assert node.backward is not None
            node.backward = partial(told, node.backward, dict.fromkeys(edge.position for edge in node.edges))
        backward(loss)

    return run


def _folder() -> Path:
    return workspace.workspace().absolute()


def _listed(parts: list[str]) -> str:
    return ", ".join(parts) or "none"


def _say(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)
