"""A whole run: the plan, the model, the trainer and the loop."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path

from autograd import Tensor
from minitransformer.base import Model
from minitransformer.data.encoding import Encoded
from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError, flag
from minitransformer.fast.choose import choose_device, choose_kernels, choose_precision, describe
from minitransformer.fast.sizing import choose_shard_tokens
from minitransformer.fast.threads import Cores
from minitransformer.kernels import Kernels
from minitransformer.module import Module
from minitransformer.parts import run_plugins
from minitransformer.runs.loading import Pretrained, new_model, stored_model, with_adapters
from minitransformer.tasks import TASKS
from minitransformer.tasks.task import OWN_TEST
from minitransformer.training.launcher import check_same_flags, join_workers
from minitransformer.training.loop import Loop
from minitransformer.training.options import TrainOptions
from minitransformer.training.plan import Plan, make_plan
from minitransformer.training.progress import Progress
from minitransformer.training.settings import departures
from minitransformer.training.signals import Interrupted
from minitransformer.training.trainer import AnyOptimizer, Trainer


@dataclass(frozen=True)
class FinishedRun:
    path: Path
    test: TextPairs | None  # those of --test, or else the data set's own, if it has any
    test_name: str
    rank: int  # under mpiexec every worker returns this; the first has rank 0


def run_training(
    options: TrainOptions,
    kernels: Kernels | None = None,
    backward: Callable[[Tensor], None] = Tensor.backward,
    optimizer: Callable[[list[Tensor]], AnyOptimizer] | None = None,
    *,
    equivalent: bool = False,
) -> FinishedRun:
    """Do what `python -m minitransformer.train` does, with your own kernels, backward or optimiser if you give them.

    The run remembers which you gave, and needs them again; unless they are `equivalent`, and compute what ours do.
    """
    own = {"backward": backward is not Tensor.backward, "optimizer": optimizer is not None}
    own_code = [] if equivalent else [*(kernels.replaced if kernels else ()), *(name for name in own if own[name])]
    if optimizer and options.optimizer not in (None, "adam"):
        raise UserError(f"--optimizer {options.optimizer} would take the place of your own optimiser; leave it out")
    if optimizer:  # tiny's recipe is built around Muon
        options = replace(options, as_in_the_paper=True)
    run_plugins(chain(*options.plugin))
    own_test = options.read_test() if options.test else None  # a mistake in it is refused before the wait
    workers = join_workers()
    progress = Progress(silent=workers.rank > 0)
    try:
        with ExitStack() as locks:
            check_same_flags(workers, options)
            device = choose_device(options.device, kernels)
            threads = workers.use(device, options.threads)
            precision = choose_precision(options.precision, kernels or options.kernels, device)
            plan = workers.from_first(lambda: make_plan(replace(options, device=device), own_code, locks, progress.say))
            if own_test:
                options.chosen_task.check_test(own_test, plan.survey)
            if plan.encoded:
                config = plan.config
                chosen = choose_kernels(kernels or options.kernels, device, config.model, precision)
                model = _first_model(plan, chosen, progress)
                frozen, stored = with_adapters(model, config)
                if config.training.lora and plan.state:
                    plan.folder.read_frozen(frozen, config)
                trainer = Trainer(
                    model.to(device),
                    label_smoothing=config.training.label_smoothing,
                    seed=config.training.seed,
                    threads=Cores(threads, device),
                    backward=backward,
                    optimizer=optimizer or config.training.optimizer,
                    loss=config.training.loss,
                    weight_decay=config.training.weight_decay,
                    clip_norm=config.training.clip_norm,
                    workers=workers,
                )
                trainer.shard_tokens = options.shard_tokens or choose_shard_tokens(model)
                if (pace := config.training.head_pace) != 1:
                    trainer.paces = dict.fromkeys(model.output.parameters(), pace)
                whose = "your own" if kernels else options.kernels
                _write_beginning(plan, frozen, workers.rank)
                _train(plan, options, Encoded.open(plan.encoded, plan.tokenizer), trainer, stored, whose, progress)
    except Interrupted:  # all the workers stop together
        raise
    except BaseException:
        workers.fail()
        raise
    workers.finish()
    test, name = (own_test, OWN_TEST) if own_test else (plan.survey.test, plan.survey.test_name)
    return FinishedRun(plan.folder.path, test, name, workers.rank)


def _first_model(plan: Plan, kernels: Kernels, progress: Progress) -> Model:
    config, model = plan.config, new_model(plan.config, plan.tokenizer, kernels)
    if plan.parent:
        (parent := stored_model(plan.parent)).check_code(kernels)
        is_alike = parent.run.model.labels == config.model.labels
        theirs = model if is_alike else new_model(parent.run, plan.tokenizer, kernels)
        progress.say(
            f"Fine-tuning {'' if isinstance(parent, Pretrained) else f'{plan.parent}: '}{parent.read_weights(theirs)}"
        )
        if not is_alike:
            TASKS[config.task].inherit(model, theirs)
    return model


def _write_beginning(plan: Plan, frozen: Module, rank: int) -> None:
    if rank == 0 and plan.config != plan.stored:
        plan.folder.write_config(plan.config)  # first, because it marks the folder as a run's
    if rank == 0 and plan.state is None:
        plan.folder.write_tokenizer(plan.tokenizer)
        if plan.config.training.lora:
            plan.folder.write_frozen(frozen, plan.config)


def _train(
    plan: Plan, options: TrainOptions, data: Encoded, trainer: Trainer, stored: Module, kernels: str, progress: Progress
) -> None:
    folder, model, workers, task = plan.folder, trainer.model, trainer.workers, options.chosen_task
    runner = task.runner(model, data.tokenizer, plan.config.training, plan.config.search, trainer.threads.count)
    runner.is_tuned, progress.unit = plan.config.is_tuned, task.unit
    loop = Loop(folder, plan.config, plan.state, trainer, stored, data, progress, task, runner)
    on_cpu, size = trainer.weights.device == "cpu", sum(p.size for p in set(model.parameters()))
    progress.say(
        f"Training {folder.path}: {plan.config.preset}, {size:,} parameters, "
        + f"of which {trainer.weights.size:,} are trained, " * bool(plan.config.training.lora)
        + f"{len(data.tokenizer):,} pieces, {len(data.train):,} {task.examples}; "
        f"{kernels} kernels on {describe(model)}, "
        + (f"{trainer.threads.count} thread(s)" if on_cpu else f"--shard-tokens {trainer.shard_tokens}")
        + (f", in each of {workers.size} workers" if workers.size > 1 else "")
    )
    if plan.config.family:
        chosen = asdict(plan.config.training) | asdict(plan.config.limits)
        shown = (f"{flag(x)} {chosen[x]:.6g}" for x in ("steps", "minutes", "batch_tokens", "lr") if chosen[x])
        progress.say(f"It takes {' '.join(shown)} --schedule {chosen['schedule']}")
    elif flags := departures(plan.config):
        alpha = "; alpha will be chosen on the validation text" if plan.config.search.chooses_alpha else ""
        progress.say(f"It departs from the paper by {' '.join(flags)}{alpha}")
    if options.plugin and not plan.config.own_parts:
        progress.say("No part of your --plugin is in use; name it with its flag")
    if plan.stored:
        progress.say(f"Resuming from step {loop.state.step}")
    loop.run()
