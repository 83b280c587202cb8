"""From a run folder, or a pretrained model, to something that translates, parses or writes."""

import os
from pathlib import Path
from typing import Any

from minitransformer.errors import UserError
from minitransformer.fast.choose import Device, KernelChoice, choose_device, choose_kernels
from minitransformer.formats.pretrained import family_of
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
    files = pretrained_files(run)
    task = family_of(files).task if files else TASKS[RunFolder(Path(run)).read_config().task]
    if task not in tasks:
        raise UserError(f"{run} is not a run of --task {' or '.join(x.name for x in tasks)}. It holds {task.holds}")


def open_run(run: str | os.PathLike[str], device: Device, kernels: KernelChoice | Kernels, threads: int | None) -> Any:
    """The runner of whatever task the run learned."""
    where = choose_device(device, kernels)
    if files := pretrained_files(run):
        family = family_of(files)
        return family.open(choose_kernels(kernels, where, family.config, "float32", training=False), where, threads)
    folder = RunFolder(Path(run))
    config = folder.read_config()
    check_to_open(folder.path, config, kernels)
    task = TASKS[config.task]
    chosen = choose_kernels(kernels, where, config.model, "float32", training=False)
    model = task.model(config.model, chosen, config.training.seed)
    weights = folder.read_weights(model)
    runner = task.runner(model.to(where), folder.read_tokenizer(config), config.training, config.search, threads)
    runner.weights, runner.is_tuned = weights, "init_from" in config.flags
    return runner
