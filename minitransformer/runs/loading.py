"""From a run folder, or a pretrained model, to something that translates, parses, writes or classifies."""

import os
from pathlib import Path
from typing import Any

from minitransformer.base import Model
from minitransformer.config import Limits, ModelConfig, TrainingConfig
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.fast.choose import Device, KernelChoice, choose_device, choose_kernels
from minitransformer.formats.pretrained import family_of, tokenizer_of
from minitransformer.formats.pretrained.files import Files, pretrained_files
from minitransformer.kernels import Kernels
from minitransformer.module import Module, Some
from minitransformer.parts import require_parts
from minitransformer.runs.folder import RunConfig, RunFolder
from minitransformer.runs.remembered import check_to_open
from minitransformer.tasks import TASKS, Task
from minitransformer.tasks.generation.generator import Generator
from minitransformer.variations.lora import add_adapters, merge_adapters

PRETRAINED = "pretrained"  # in place of a preset


def load(
    run: str | os.PathLike[str],
    device: Device = "auto",
    kernels: KernelChoice | Kernels = "fast",
    threads: int | None = None,
) -> Any:
    """Open a run folder, finished or still training:  load(run).translate(["A dog runs."], beam=4).

    That is a `Translator`; or a `Parser` or a `Classifier`, if the run is one's. It computes in float32.
    In place of a run, give a Transformers folder, or a name such as "hf:google-t5/t5-small".
    """
    require_task(run, *tasks_for("translate"), *tasks_for("classify"))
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
    """A model as it is stored: a configuration, a tokenizer and weights."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.run = folder, folder.read_config()
        self.task = TASKS[self.run.task]

    def check_code(self, kernels: KernelChoice | Kernels) -> None:
        check_to_open(self.folder.path, self.run, kernels)

    def tokenizer(self, config: ModelConfig | None = None) -> Tokenizer:
        return self.folder.read_tokenizer(self.run)

    def weights_sha256(self) -> str:
        return self.folder.weights_sha256()

    def read_weights(self, model: Model) -> str:
        """Say in words which weights they are. Any adapters are merged."""
        if not self.run.training.lora:
            return self.folder.read_weights(model)
        frozen, trained = with_adapters(model, self.run)
        self.folder.read_frozen(frozen, self.run)
        words = self.folder.read_weights(trained)
        merge_adapters(model)
        for p in frozen.parameters():
            p.requires_grad = True
        return words


class Pretrained:
    """A Transformers folder or hf:NAME, with the members of a `TrainedRun`."""

    def __init__(self, files: Files) -> None:
        self.files, self.family = files, family_of(files)
        try:
            config, search = self.family.settings()
        except (KeyError, TypeError, AttributeError) as error:
            raise files.damaged("config.json", error) from error
        self.task, kind = self.family.task, self.family.theirs["model_type"]
        self.run = RunConfig(
            PRETRAINED, config, TrainingConfig(), Limits(), {}, {}, "", self.task.name, search, family=kind
        )
        self.weights_sha256, self.read_weights = files.weights_sha256, self.family.read_weights

    def check_code(self, kernels: object) -> None:
        require_parts(self.run.model, own=[])

    def tokenizer(self, config: ModelConfig | None = None) -> Tokenizer:
        return tokenizer_of(self.files, config or self.run.model)


def stored_model(name: str | os.PathLike[str]) -> TrainedRun | Pretrained:
    files = pretrained_files(name)
    return Pretrained(files) if files else TrainedRun(RunFolder(Path(name)))


def new_model(run: RunConfig, tokenizer: Tokenizer, kernels: Kernels) -> Model:
    """With first weights drawn at random."""
    model = TASKS[run.task].model(run.model, kernels, run.training.seed)
    if run.family:
        family_of(tokenizer.files).adapt(model)
    return model


def with_adapters(model: Model, run: RunConfig) -> tuple[Module, Module]:
    """Add any that the run has. Return the weights that are frozen, and the rest, which its checkpoints hold."""
    rank, head = run.training.lora, TASKS[run.task].head
    frozen = add_adapters(model, rank, run.training.seed, but=head) if rank else {}
    return Some(frozen.items()), Some(x for x in model.named_parameters() if x[0] not in frozen)


def open_run(run: str | os.PathLike[str], device: Device, kernels: KernelChoice | Kernels, threads: int | None) -> Any:
    """The runner of whatever task the model learned."""
    where, stored = choose_device(device, kernels), stored_model(run)
    stored.check_code(kernels)
    config, tokenizer = stored.run, stored.tokenizer()
    model = new_model(config, tokenizer, choose_kernels(kernels, where, config.model, "float32", training=False))
    weights = stored.read_weights(model)
    runner = stored.task.runner(model.to(where), tokenizer, config.training, config.search, threads)
    runner.weights, runner.is_tuned = weights, config.is_tuned
    return runner
