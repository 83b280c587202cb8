"""The settings of a run, new or resumed: its recipe or what it stored, then the user's flags on top."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Literal

from minitransformer.config import PAPERS, PRESETS, Limits, ModelConfig, Search, Settings, TrainingConfig
from minitransformer.data.dataset import Survey
from minitransformer.errors import UserError, flag, one_line
from minitransformer.fast.threads import usable_cores
from minitransformer.formats.pretrained.files import HUB
from minitransformer.parts import SETTINGS, require_parts
from minitransformer.runs.folder import RunConfig
from minitransformer.runs.remembered import own_parts
from minitransformer.tasks import DEFAULT_TASK, Task
from minitransformer.tasks.recipes import fine_tuning, for_pretrained, named_recipe
from minitransformer.training.lanes import MAX_THREADS
from minitransformer.training.options import TrainOptions

CORES_IN_A_GPU = 20  # a guess, for recipes that suit the work that --minutes will allow

# What fine-tuning must inherit.
SHAPE = (
    "preset",
    *(field.name for field in fields(ModelConfig) if "dropout" not in field.name and field.name != "labels"),
)
FIXED = (
    "preset",
    "init_from",
    "prefix",
    *(field.name for kind in (ModelConfig, TrainingConfig) for field in fields(kind)),
)
METHOD = (
    *("norm", "embedding_init", "attention_dropout", "relu_dropout", "kv_heads"),
    *(name for name in SETTINGS.values() if name != "schedule"),
    *("weight_decay", "clip_norm", "subword_dropout", "schedule"),
)


def choose_preset(options: TrainOptions, survey: Survey, parent: RunConfig | None) -> str:
    task = options.chosen_task
    by_name = {task.synthetic: "toy", **task.datasets}.get(options.data_name)
    by_size = "toy" if survey.tokens < 50_000 else "tiny" if survey.tokens < 30_000_000 else "base"
    return parent.preset if parent else options.preset or by_name or by_size


def default_out(options: TrainOptions, preset: str) -> Path:
    name = options.data_name
    if options.files:
        names = [one_line(path.name).removesuffix(".gz").removesuffix(".txt") for path in options.files[:2]]
        task = [] if options.chosen_task is DEFAULT_TASK else [options.chosen_task.name]
        name = "-".join([*task, *names, *(options.languages or ())])
    return Path("runs") / f"{name}{'-reversed' * options.reverse}-{preset}{'-tuned' if options.init_from else ''}"


def new_config(options: TrainOptions, survey: Survey, parent: RunConfig | None) -> RunConfig:
    """The settings for a new run. `parent` is the model that it fine-tunes, if any."""
    given, task = _given(options, FIXED), options.chosen_task
    preset, family = choose_preset(options, survey, parent), parent.family if parent else ""
    if parent:
        _check_parent(parent, task, given)
    recipe = _from_pretrained(options, survey, parent) if parent and family else _own(options, survey, parent, preset)
    settings = recipe | {name: x for name, x in given.items() if not (parent and name in SHAPE)}
    settings |= {"labels": survey.labels or settings["labels"], "columns": [*(options.wanted.columns or ())]}

    def part(kind: Any) -> Any:
        return kind(**{field.name: settings[field.name] for field in fields(kind)})

    model, training, limits = part(ModelConfig), part(TrainingConfig), _with_flags(part(Limits), options)
    if 0 < model.learned_positions < training.max_length:
        raise UserError(
            f"--learned-positions {model.learned_positions} is fewer than --max-length {training.max_length}; "
            "raise the one or lower the other"
        )
    config = RunConfig(
        preset, model, training, limits, given, survey.fingerprints, task=task.name, search=part(Search), family=family
    )
    config = replace(config, own_parts=own_parts(config))
    require_parts(config.model, config.own_parts, config.training)
    return config


def _check_parent(parent: RunConfig, task: Task, given: Settings) -> None:
    if parent.task != task.name and not (parent.family and parent.task in task.starts_from):
        raise UserError(
            f"--init-from is a model for --task {parent.task}, not {task.name}; give that task, or another model"
        )
    inherited = {"preset": parent.preset, **asdict(parent.model)}
    for name in SHAPE:
        if name in given and given[name] not in (inherited[name], parent.flags.get(name)):
            raise UserError(f"--init-from keeps that run's {flag(name)} {inherited[name]}; leave the flag out")


def _own(options: TrainOptions, survey: Survey, parent: RunConfig | None, preset: str) -> Settings:
    """The recipe for one of our presets, new or fine-tuned."""
    given, task = _given(options, FIXED), options.chosen_task
    pieces = parent.training.pieces if parent else options.pieces or "bpe"
    settings = asdict(PRESETS[preset]) | asdict(TrainingConfig(pieces=pieces)) | asdict(Limits()) | asdict(Search())
    named = {} if parent else named_recipe(task.named_recipes, options.data_name, preset)
    known = named | _known(options, parent) | given | {"pieces": pieces}
    if parent:  # a recipe may go by the run's length, which is to be that of fine-tuning
        short = fine_tuning(settings | task.recipe(preset, survey, known), task.predictions(survey))
        known = {name: short[name] for name in ("steps", "batch_tokens")} | known
    settings |= task.recipe(preset, survey, known)
    settings["vocab_size"] = max(settings["vocab_size"], survey.smallest_vocabulary + 500)  # some scripts need many
    if not parent:
        return settings | named
    if task.has_context or parent.model.learned_positions:  # it knows no other positions
        settings["max_length"] = parent.training.max_length
    settings |= {"alpha": parent.search.alpha, "prefix": parent.search.prefix}
    inherited = {name: x for name, x in asdict(parent.model).items() if name in SHAPE}
    return settings | fine_tuning(settings, task.predictions(survey)) | inherited


def _from_pretrained(options: TrainOptions, survey: Survey, parent: RunConfig) -> Settings:
    task, context = options.chosen_task, parent.search.context
    settings = asdict(parent.model) | asdict(TrainingConfig()) | asdict(Limits()) | asdict(parent.search)
    settings |= task.tuning(survey, parent.model)
    settings["max_length"] = min(settings["max_length"], context or settings["max_length"])
    if context and (options.max_length or 0) > context:
        raise UserError(
            f"--max-length {options.max_length} is more than the {context:,} positions that the model knows"
        )
    given = _given(options, ("batch_tokens", "lora"))
    return settings | for_pretrained(settings | given, task.predictions(survey), parent.family, options.steps)


def _known(options: TrainOptions, parent: RunConfig | None) -> Settings:
    """What a recipe can go by, besides the text and the flags for settings."""
    cores = CORES_IN_A_GPU if options.device == "cuda" else min(options.threads or usable_cores(), MAX_THREADS)
    known = {"cores": cores} | _given(options, ("steps", "minutes"))
    if options.as_in_the_paper:
        known |= {name: PAPERS[name] for name in ("optimizer", "norm", "embedding_init", "subword_dropout")}
    if parent:  # weights do best with the optimiser that trained them
        known = {"optimizer": "muon" if parent.training.optimizer == "muon" else "adam"} | known
        known["norm"] = parent.model.norm
    return known


def departures(config: RunConfig) -> list[str]:
    """The flags by which a run leaves the paper's method. Sizes and rates, which the paper varies too, do not count."""
    ours = asdict(config.model) | asdict(config.training)
    return [f"{flag(name)} {ours[name]}" for name in METHOD if ours[name] != PAPERS[name]]


def new_vocabulary(config: RunConfig) -> int | Literal["characters"]:
    return "characters" if config.training.pieces == "characters" else config.model.vocab_size


def check_flags(options: TrainOptions) -> None:
    """A named data set decides the preset by its name, so a mistake can be refused before an hour of downloading."""
    new_config(options, Survey(0, 0, 0, {}, [], None, "", []), options.parent_config())


def resumed_config(options: TrainOptions, survey: Survey, stored: RunConfig, out: Path) -> RunConfig:
    """The stored settings, with any new limits. Defaults come from the run, so a changed recipe cannot break it."""
    given = _given(options, FIXED)
    started = _fixed(stored) | stored.flags
    cure = "or give another --out for a new run"
    if options.chosen_task.name != stored.task:
        raise UserError(f"{out} was started with --task {stored.task}; give its text again, {cure}")
    if survey.fingerprints != stored.data:
        which = "training" if survey.fingerprints["train"] != stored.data["train"] else "validation"
        raise UserError(
            f"{out} was started on other {which} data; give the same text, --columns, --valid and --reverse, {cure}. "
            "If an earlier release read these files otherwise, the new run can take this one as its --init-from"
        )
    for name in (x for x in FIXED if x != "init_from"):
        if name in given and given[name] != started.get(name):
            was = f"with {flag(name)} {started[name]}" if started.get(name) is not None else f"without {flag(name)}"
            raise UserError(f"{out} was started {was}, and cannot go on with {given[name]}; change it back, {cure}")
        if name in stored.flags and name not in given:
            default = new_config(options, survey, stored if "init_from" in stored.flags else None)
            if _fixed(default)[name] != started[name]:
                raise UserError(f"{out} was started with {flag(name)} {started[name]}; give that again, {cure}")
    require_parts(stored.model, stored.own_parts, stored.training)
    return replace(stored, limits=_with_flags(stored.limits, options))


def _fixed(config: RunConfig) -> Settings:
    return {"preset": config.preset, "prefix": config.search.prefix, **asdict(config.model), **asdict(config.training)}


def parent_name(init_from: Path) -> str:
    """A folder goes by its name alone, since it can be moved."""
    return name if (name := Path(init_from).as_posix()).startswith(HUB) else Path(init_from).resolve().name


def _with_flags(limits: Limits, options: TrainOptions) -> Limits:
    if options.steps is not None or options.minutes is not None:  # --minutes alone must not be cut short by old steps
        limits = replace(limits, steps=options.steps, minutes=options.minutes)
    if options.patience is not None:
        limits = replace(limits, patience=options.patience or None)
    others = tuple(field.name for field in fields(Limits) if field.name not in ("steps", "minutes", "patience"))
    return replace(limits, **_given(options, others))


def _given(options: TrainOptions, names: tuple[str, ...]) -> Settings:
    given = {name: getattr(options, name) for name in names if getattr(options, name, None) is not None}
    if "init_from" in given:
        given["init_from"] = parent_name(given["init_from"])
    return given
