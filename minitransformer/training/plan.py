"""Before a run trains, the first worker settles its text, its settings and its folder, new or resumed."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from minitransformer.config import PRESETS
from minitransformer.console.streams import Say
from minitransformer.data.dataset import Survey
from minitransformer.data.encoding import Encoded
from minitransformer.data.prepared import PreparedText, Vocabulary, find_encoded
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError, quoted
from minitransformer.fast.threads import usable_cores
from minitransformer.files.locks import locked
from minitransformer.files.storage import keep_private, writing
from minitransformer.formats.pretrained.files import WEIGHTS, pretrained_files
from minitransformer.runs.checkpoints import Checkpoints, State
from minitransformer.runs.folder import RunConfig, RunFolder
from minitransformer.runs.loading import PRETRAINED, Pretrained, TrainedRun, stored_model
from minitransformer.runs.remembered import check_to_resume, formulas_in_use
from minitransformer.tasks.task import FEWEST_TO_CHOOSE
from minitransformer.training import settings
from minitransformer.training.loop import reason_to_stop
from minitransformer.training.memory import check_memory
from minitransformer.training.options import TrainOptions


@dataclass(frozen=True)
class Plan:
    folder: RunFolder
    survey: Survey
    config: RunConfig
    stored: RunConfig | None  # what the folder held, if it was already a run's
    state: State | None  # of the newest checkpoint
    encoded: Path | None = None  # the prepared data; None if the run has already finished
    tokenizer: Any = None
    parent: Path | None = None  # the model to take the first weights from


def make_plan(options: TrainOptions, own_code: list[str], locks: ExitStack, say: Say) -> Plan:
    """The run folder stays locked until `locks` is closed. A mistake in the flags leaves no folder behind."""
    text, folder = _text_and_folder(options, say)
    survey, stored = text.survey, None
    config = None if folder.config.exists() else settings.new_config(options, survey, options.parent_config())
    inherited = [Path(options.init_from, name) for name in ("config.json", WEIGHTS) if options.init_from]
    locks.enter_context(_only_user_of(folder, [*text.source.files, *inherited]))
    if config is None or folder.config.exists():  # another process may have begun it meanwhile
        stored = folder.read_config()
        config = settings.resumed_config(options, survey, stored, folder.path)
        _check_same_parent(options.init_from, stored, folder)
        check_to_resume(folder.path, stored, own_code)
    state = Checkpoints(folder).newest_state()
    if _is_finished(folder, config, state, say):
        return Plan(folder, survey, config, stored, state)
    parent = stored_model(options.init_from) if options.init_from and not state else None  # or it is no longer needed
    if "init_from" in config.flags and not (parent or state):
        raise UserError(f"this run was started with --init-from {config.flags['init_from']}; give that again")

    has_tokenizer = state or folder.tokenizer.exists()
    vocabulary = folder.read_tokenizer(config) if has_tokenizer else _first_vocabulary(config, survey, parent)
    limits, prefix = (config.training.max_length, config.training.max_ratio), config.search.prefix
    encoded = text.encoded(vocabulary, *limits, folder.tokenizer, *inherited, prefix=prefix)
    data = Encoded.open(encoded, vocabulary if isinstance(vocabulary, Tokenizer) else None)
    if prefix:
        say(f'Each source is given the prefix "{prefix}"; --prefix sets another')
    if options.patience and not stored and len(data.valid) < FEWEST_TO_CHOOSE:
        raise UserError(
            f"--patience needs {FEWEST_TO_CHOOSE} validation {options.chosen_task.examples} to go by, and there are "
            f"{len(data.valid)}; give a larger --valid, or leave it out"
        )
    if isinstance(vocabulary, int) and (pieces := len(data.tokenizer)) < vocabulary:
        say(f"The text gives only {pieces:,} pieces, fewer than {vocabulary:,}; the model is sized to match")

    if config.parent_sha256 or parent:
        threads = 1 if options.device == "cuda" else options.threads or usable_cores()
        say(check_memory(config, data.train, options.device, threads, options.shard_tokens))

    # The rest of the configuration could not be known before the text was encoded.
    search = config.search
    if not stored or not stored.has_full_record:
        parents = parent.run.search if parent else None
        search = options.chosen_task.fit_search(search, data, options.data_name, config.preset, parents)
    config = replace(
        config,
        model=replace(config.model, vocab_size=len(data.tokenizer)),
        search=search,
        tokenizer_sha256=data.tokenizer.sha256,
        parent_sha256=parent.weights_sha256() if parent else config.parent_sha256,
        own_code=own_code,
        formulas=formulas_in_use(config) | (config.formulas if state else {}),  # the kept weights may be the old code's
    )
    return Plan(
        folder, survey, config, stored, state, encoded.resolve(), data.tokenizer, options.init_from if parent else None
    )


def _text_and_folder(options: TrainOptions, say: Say) -> tuple[PreparedText, RunFolder]:
    """The default folder depends on the text. A run goes on with the text as it was prepared for that run."""
    given = RunFolder(Path(options.out)) if options.out else None
    if not given and options.init_from and pretrained_files(options.init_from):
        given = RunFolder(settings.default_out(options, PRETRAINED))
    if given:
        given.check_is_ours()
    if (options.data or (given and options.init_from)) and not (given and given.config.exists()):
        settings.check_flags(options)
    source = options.source(say)

    def opened(key: str) -> tuple[PreparedText, RunFolder]:
        text = PreparedText(source._replace(key=key), options.data_dir, options.threads, say)
        if given:
            return text, given
        preset = settings.choose_preset(options, text.survey, options.parent_config())
        return text, RunFolder(settings.default_out(options, preset))

    for path in dict.fromkeys(Path(options.out or settings.default_out(options, preset)) for preset in PRESETS):
        if source.files and RunFolder(path).config.is_file():
            run, any_edition = RunFolder(path).read_config(), source.key.rpartition("-")[0] + "*"
            own = find_encoded(run.data, run.tokenizer_sha256, options.data_dir, any_edition)
            if own and own.parent.name != source.key and (found := opened(own.parent.name))[1].path == path:
                say(
                    f"{path} goes on with its text as an earlier release read it, which begins "
                    f"{', '.join(map(quoted, found[0].sample()[:2]))}; to read the files anew, give another --out"
                )
                return found
    return opened(source.key)


def _first_vocabulary(config: RunConfig, survey: Survey, parent: TrainedRun | Pretrained | None) -> Vocabulary:
    if not parent:
        return settings.new_vocabulary(config)
    tokenizer = parent.tokenizer(config.model)
    for symbol in survey.symbols:
        if symbol != "\n" and len(tokenizer.encode(symbol)) > 2:
            raise UserError(f"--init-from has no token for the label {symbol}; train without it")
    return tokenizer


def _check_same_parent(parent: Path | None, stored: RunConfig, folder: RunFolder) -> None:
    """By its weights, wherever it is now. Format 1 knew its name and tokenizer.

    A deleted model has only its name. So has one on the Hub, which need not be reached to resume.
    """
    if not parent:
        return
    name, there = stored.flags.get("init_from"), RunFolder(Path(parent))
    same = name == settings.parent_name(parent)
    if there.weights.is_file() and stored.parent_sha256:
        same = (pretrained_files(parent) or there).weights_sha256() == stored.parent_sha256
    elif there.config.is_file() and not stored.family:
        same &= there.read_config().tokenizer_sha256 == stored.tokenizer_sha256
    if not same:
        was = f"from other weights than {parent} holds" if name else "without --init-from"
        raise UserError(
            f"{folder.path} was started {was}; give another --out for a new run, "
            f"or go on with --out {folder.path} and no --init-from"
        )


def _only_user_of(folder: RunFolder, made_from: list[Path]) -> AbstractContextManager[object]:
    """Make the folder, as private as the files that the run is made from, and lock it."""

    def refuse(advice: str) -> None:
        raise UserError(f"another run is training in {folder.path}{advice}; wait for it, or give another --out")

    folder.check_is_ours()
    with writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
        keep_private(folder.path, [*made_from, folder.config])  # earlier releases closed each file instead
        return locked(folder.lock, refuse)


def _is_finished(folder: RunFolder, config: RunConfig, state: State | None, say: Say) -> bool:
    """True if the limits have been reached and the final weights written."""
    if not folder.weights.exists():
        return False
    _, info = folder.read_weights_file()
    if info.get("final"):
        ended = State.from_info(info)
        if (reason := reason_to_stop(ended, config.limits)) and (state is None or state.step <= ended.step):
            say(f"{folder.path} already finished at step {ended.step}: reached {reason}. Raise that to train on.")
            return True
    if state is None:
        raise UserError(
            f"{folder.path} has weights but no checkpoint to go on from; "
            "use it as --init-from with another --out, or remove model.safetensors to start again"
        )
    return False
