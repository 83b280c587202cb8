"""Before a run trains, the first worker settles its text, its settings and its folder, new or resumed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from minitransformer.data.corpus import Say
from minitransformer.data.prepared import Encoded
from minitransformer.data.survey import Survey
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.run_folder import RunConfig, RunFolder
from minitransformer.storage import writing
from minitransformer.training import settings
from minitransformer.training.checkpoints import Checkpoints, State
from minitransformer.training.loop import reason_to_stop
from minitransformer.training.options import TrainOptions


@dataclass(frozen=True)
class Plan:
    folder: RunFolder
    survey: Survey
    config: RunConfig
    stored: RunConfig | None  # what the folder held, if it was already a run's
    state: State | None  # of the newest checkpoint
    encoded: Path | None = None  # the prepared data; None if the run has already finished
    parent: RunFolder | None = None  # the run to take the first weights from


def make_plan(options: TrainOptions, locks: ExitStack, say: Say) -> Plan:
    """The run folder stays locked until `locks` is closed."""
    parent_config = RunFolder(Path(options.init_from)).read_config if options.init_from else lambda: None
    if options.out:
        _check_is_ours(RunFolder(Path(options.out)))
    if options.data and not (options.out and RunFolder(Path(options.out)).config.exists()):
        settings.check_flags(options, parent_config())
    text = options.open_text(say)
    survey = text.survey
    if options.out:
        folder = RunFolder(Path(options.out))
    else:
        preset = settings.choose_preset(options, survey, parent_config())
        folder = RunFolder(settings.default_out(options, preset))
    if not folder.config.exists():
        settings.new_config(options, survey, parent_config())  # a mistake in the flags should leave no folder behind

    locks.enter_context(_only_user_of(folder))
    if stored := folder.read_config() if folder.config.exists() else None:
        config = settings.resumed_config(options, survey, stored, folder.path)
    else:
        config = settings.new_config(options, survey, parent_config())
    state = Checkpoints(folder).newest_state()
    if _is_finished(folder, config, state, say):
        return Plan(folder, survey, config, stored, state)

    parent = _parent(options, config) if state is None else None
    vocabulary: int | Tokenizer = config.model.vocab_size
    if state or folder.tokenizer.exists():
        vocabulary = folder.read_tokenizer(config)
    elif parent:
        vocabulary = parent.read_tokenizer(parent.read_config())
        for symbol in survey.symbols:
            if len(vocabulary.encode(symbol)) > 2:
                raise UserError(f"{parent.path} has no token for the label {symbol}; train without --init-from")
    encoded = text.encoded(vocabulary, config.training.max_length, config.training.max_ratio)
    tokenizer = Encoded.open(encoded).tokenizer
    if len(tokenizer) < (wanted := config.model.vocab_size) and isinstance(vocabulary, int):
        say(f"The text gives only {len(tokenizer):,} pieces, fewer than {wanted:,}; the model is sized to match")
    model = replace(config.model, vocab_size=len(tokenizer))
    config = replace(config, model=model, tokenizer_sha256=tokenizer.sha256)
    return Plan(folder, survey, config, stored, state, encoded.resolve(), parent)


def _check_is_ours(folder: RunFolder) -> None:
    if folder.path.exists() and not folder.config.exists():
        ours = {folder.lock, folder.scratch}
        # config.json is looked for twice, because another run may write it in between.
        if not folder.path.is_dir() or (set(folder.path.iterdir()) - ours and not folder.config.exists()):
            raise UserError(f"{folder.path} exists, and is neither an empty folder nor a run; give another --out")


@contextmanager
def _only_user_of(folder: RunFolder) -> Iterator[None]:
    """Make the folder and lock it. The system lifts the lock when the process dies, however it dies."""
    _check_is_ours(folder)
    lock = FileLock(folder.lock, timeout=0)
    with writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"another run is training in {folder.path}; wait for it, or give another --out") from None
    try:
        yield
    finally:
        lock.release()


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


def _parent(options: TrainOptions, config: RunConfig) -> RunFolder | None:
    """The run to take the first weights from. Once there is a checkpoint, it is no longer needed."""
    if "init_from" in config.flags and not options.init_from:
        raise UserError(f"this run was started with --init-from {config.flags['init_from']}; give that again")
    return RunFolder(Path(options.init_from)) if options.init_from else None
