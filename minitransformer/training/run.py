"""A whole run: the plan, the model, the trainer and the loop."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from autograd import Tensor
from minitransformer.data.encoding import Encoded
from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError
from minitransformer.fast.choose import choose_device, choose_kernels, choose_precision, describe
from minitransformer.fast.sizing import choose_shard_tokens
from minitransformer.fast.threads import Cores
from minitransformer.kernels import Kernels
from minitransformer.parts import run_plugins
from minitransformer.runs.remembered import check_to_open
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
            if plan.encoded:
                config = plan.config
                chosen = choose_kernels(kernels or options.kernels, device, config.model, precision)
                model = options.chosen_task.model(config.model, chosen, config.training.seed)
                if plan.parent:
                    check_to_open(plan.parent.path, plan.parent.read_config(), chosen)
                    progress.say(f"Fine-tuning {plan.parent.path}: {plan.parent.read_weights(model)}")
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
                whose = "your own" if kernels else options.kernels
                _train(plan, Encoded.open(plan.encoded), trainer, whose, bool(options.plugin), progress)
    except Interrupted:  # all the workers stop together
        raise
    except BaseException:
        workers.fail()
        raise
    workers.finish()
    test, name = (own_test, OWN_TEST) if own_test else (plan.survey.test, plan.survey.test_name)
    return FinishedRun(plan.folder.path, test, name, workers.rank)


def _train(plan: Plan, data: Encoded, trainer: Trainer, kernels: str, has_plugin: bool, progress: Progress) -> None:
    folder, model, workers = plan.folder, trainer.model, trainer.workers
    if workers.rank == 0:
        if plan.config != plan.stored:
            folder.write_config(plan.config)  # first, because it marks the folder as a run's
        if plan.state is None:
            folder.write_tokenizer(data.tokenizer)

    task = TASKS[plan.config.task]
    runner = task.runner(model, data.tokenizer, plan.config.training, plan.config.search, trainer.threads.count)
    runner.is_tuned = "init_from" in plan.config.flags
    loop = Loop(folder, plan.config, plan.state, trainer, data, progress, task, runner)
    on_cpu, size = trainer.weights.device == "cpu", sum(p.size for p in set(model.parameters()))
    progress.say(
        f"Training {folder.path}: {plan.config.preset}, {size:,} parameters, "
        f"{len(data.tokenizer):,} pieces, {len(data.train):,} {task.examples}; "
        f"{kernels} kernels on {describe(model)}, "
        + (f"{trainer.threads.count} thread(s)" if on_cpu else f"--shard-tokens {trainer.shard_tokens}")
        + (f", in each of {workers.size} workers" if workers.size > 1 else "")
    )
    if flags := departures(plan.config):
        alpha = "; alpha will be chosen on the validation text" if plan.config.search.chooses_alpha else ""
        progress.say(f"It departs from the paper by {' '.join(flags)}{alpha}")
    if has_plugin and not plan.config.own_parts:
        progress.say("No part of your --plugin is in use; name it with its flag")
    if plan.stored:
        progress.say(f"Resuming from step {loop.state.step}")
    loop.run()
