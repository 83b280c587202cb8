"""From a run folder, or a pretrained model, to something that translates, parses or writes."""

import os
from pathlib import Path
from typing import Any

from minitransformer.base import Model
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.fast.choose import Device, KernelChoice, choose_device, choose_kernels
from minitransformer.formats.pretrained import family_of
from minitransformer.formats.pretrained.family import Family
from minitransformer.formats.pretrained.files import pretrained_files
from minitransformer.kernels import Kernels
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.remembered import check_to_open
from minitransformer.tasks import TASKS, Task
from minitransformer.tasks.generation.generator import Generator
from minitransformer.tasks.translation.translator import Translator


def load(
    run: str | os.PathLike[str],
    device: Device = "auto",
    kernels: KernelChoice | Kernels = "fast",
    threads: int | None = None,
) -> Translator:
    """Open a run folder, finished or still training:  load(run).translate(["A dog runs."], beam=4).

    A parser's run gives a `Parser`, whose translations are trees. It computes in float32 on every device.
    In place of a run, give a Transformers folder, or a name such as "hf:google-t5/t5-small".
    """
    require_task(run, *tasks_for("translate"))
    return open_run(run, device, kernels, threads)


def load_generator(
    run: str | os.PathLike[str],
    device: Device = "auto",
    kernels: KernelChoice | Kernels = "fast",
    threads: int | None = None,
) -> Generator:
    """Open the run folder of a language model:  load_generator(run).generate("Once", seed=0)."""
    require_task(run, *tasks_for("generate"))
    return open_run(run, device, kernels, threads)


def tasks_for(command: str) -> list[Task]:
    return [task for task in TASKS.values() if command in task.commands]


def require_task(run: str | os.PathLike[str], *tasks: Task) -> None:
    if (task := stored_model(run).task) not in tasks:
        raise UserError(f"{run} is not a run of --task {' or '.join(x.name for x in tasks)}. It holds {task.holds}")


class TrainedRun:
    """A run folder, with the members of a pretrained `Family`."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.run = folder, folder.read_config()
        self.task, self.is_tuned = TASKS[self.run.task], "init_from" in self.run.flags
        self.config, self.training, self.search = self.run.model, self.run.training, self.run.search

    def check_code(self, kernels: KernelChoice | Kernels) -> None:
        check_to_open(self.folder.path, self.run, kernels)

    def tokenizer(self) -> Tokenizer:
        return self.folder.read_tokenizer(self.run)

    def read_weights(self, model: Model) -> str:
        return self.folder.read_weights(model)


def stored_model(name: str | os.PathLike[str]) -> TrainedRun | Family:
    """A run, a Transformers folder or hf:NAME. Each gives a configuration, a tokenizer and weights."""
    files = pretrained_files(name)
    return family_of(files) if files else TrainedRun(RunFolder(Path(name)))


def open_run(run: str | os.PathLike[str], device: Device, kernels: KernelChoice | Kernels, threads: int | None) -> Any:
    """The runner of whatever task the model learned."""
    where, stored = choose_device(device, kernels), stored_model(run)
    stored.check_code(kernels)
    tokenizer, chosen = stored.tokenizer(), choose_kernels(kernels, where, stored.config, "float32", training=False)
    model = stored.task.model(stored.config, chosen, stored.training.seed)
    weights = stored.read_weights(model)
    runner = stored.task.runner(model.to(where), tokenizer, stored.training, stored.search, threads)
    runner.weights, runner.is_tuned = weights, stored.is_tuned
    return runner
