"""Before a run trains, the first worker settles its text, its settings and its folder, new or resumed."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from minitransformer.config import PRESETS
from minitransformer.console.streams import Say
from minitransformer.data.encoding import Encoded
from minitransformer.data.prepared import PreparedText, Vocabulary, find_encoded
from minitransformer.data.survey import Survey
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError, quoted
from minitransformer.files.locks import locked
from minitransformer.files.storage import keep_private, writing
from minitransformer.runs.checkpoints import Checkpoints, State
from minitransformer.runs.folder import RunConfig, RunFolder
from minitransformer.runs.remembered import check_to_resume, formulas_in_use
from minitransformer.tasks.task import FEWEST_TO_CHOOSE
from minitransformer.training import settings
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


def make_plan(options: TrainOptions, own_code: list[str], locks: ExitStack, say: Say) -> Plan:
    """The run folder stays locked until `locks` is closed."""
    parent_config = RunFolder(Path(options.init_from)).read_config if options.init_from else lambda: None
    if options.out:
        RunFolder(Path(options.out)).check_is_ours()
    if options.data and not (options.out and RunFolder(Path(options.out)).config.exists()):
        settings.check_flags(options, parent_config())
    text, folder = _text_and_folder(options, parent_config, say)
    survey = text.survey
    if not folder.config.exists():
        settings.new_config(options, survey, parent_config())  # a mistake in the flags should leave no folder behind

    inherited = [RunFolder(Path(options.init_from)).weights] if options.init_from else []
    locks.enter_context(_only_user_of(folder, [*text.source.files, *inherited]))
    if stored := folder.read_config() if folder.config.exists() else None:
        config = settings.resumed_config(options, survey, stored, folder.path)
        _check_same_parent(options, stored, folder)
        check_to_resume(folder.path, stored, own_code)
    else:
        config = settings.new_config(options, survey, parent_config())
    state = Checkpoints(folder).newest_state()
    if _is_finished(folder, config, state, say):
        return Plan(folder, survey, config, stored, state)

    parent = _parent(options, config) if state is None else None
    vocabulary: Vocabulary = settings.new_vocabulary(config)
    if state or folder.tokenizer.exists():
        vocabulary = folder.read_tokenizer(config)
    elif parent:
        vocabulary = parent.read_tokenizer(parent.read_config())
        for symbol in survey.symbols:
            if len(vocabulary.encode(symbol)) > 2:
                raise UserError(f"{parent.path} has no token for the label {symbol}; train without --init-from")
        _mention_unknown_script(vocabulary, text, parent, say)
    if parent:
        config = replace(config, parent_sha256=parent.weights_sha256())
    encoded = text.encoded(
        vocabulary, config.training.max_length, config.training.max_ratio, folder.tokenizer, *inherited
    )
    data = Encoded.open(encoded)
    if options.patience and not stored and len(data.valid) < FEWEST_TO_CHOOSE:
        raise UserError(
            f"--patience needs {FEWEST_TO_CHOOSE} validation {options.chosen_task.examples} to go by, and there are "
            f"{len(data.valid)}; give a larger --valid, or leave it out"
        )
    tokenizer = data.tokenizer
    if len(tokenizer) < (wanted := config.model.vocab_size) and isinstance(vocabulary, int):
        say(f"The text gives only {len(tokenizer):,} pieces, fewer than {wanted:,}; the model is sized to match")
    model = replace(config.model, vocab_size=len(tokenizer))
    # The kept weights may be from before a resume, so a change to the code never erases the record of earlier code.
    formulas = formulas_in_use(config) | (config.formulas if state else {})
    config = replace(config, model=model, tokenizer_sha256=tokenizer.sha256, own_code=own_code, formulas=formulas)
    if not stored or stored.first_format == 1:
        parents = parent.read_config().search if parent else None
        search = options.chosen_task.fit_search(config.search, data, options.data_name, config.preset, parents)
        config = replace(config, search=search)
    return Plan(folder, survey, config, stored, state, encoded.resolve(), parent)


def _text_and_folder(
    options: TrainOptions, parent_config: Callable[[], RunConfig | None], say: Say
) -> tuple[PreparedText, RunFolder]:
    """The default folder depends on the text. A run goes on with the text as it was prepared for that run."""
    source = options.source(say)

    def opened(key: str) -> tuple[PreparedText, RunFolder]:
        text = PreparedText(source._replace(key=key), options.data_dir, options.threads, say)
        preset = None if options.out else settings.choose_preset(options, text.survey, parent_config())
        return text, RunFolder(Path(options.out or settings.default_out(options, str(preset))))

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


def _mention_unknown_script(tokenizer: Tokenizer, text: PreparedText, parent: RunFolder, say: Say) -> None:
    sample = text.sample()
    sample_text = "".join(sample[:: len(sample) // 2000 * 2 + 1])  # an odd stride takes from both languages
    unknown, letters = [*filter(str.isalpha, tokenizer.lacking(sample_text))], sum(map(str.isalpha, sample_text))
    if len(unknown) > letters / 20:
        ((script, _),) = Counter(unicodedata.name(x, "other").split()[0].title() for x in unknown).most_common(1)
        say(
            f"The vocabulary of {parent.path} lacks this text's script ({script}): {len(unknown) / letters:.0%} of the "
            "letters are spelled in bytes, which makes sentences long and learning slow. Without --init-from, "
            "a run learns a vocabulary that fits"
        )


def _check_same_parent(options: TrainOptions, stored: RunConfig, folder: RunFolder) -> None:
    """By its weights, wherever it is now. Format 1 knew its name and tokenizer, and a deleted run has only a name."""
    if not options.init_from:
        return
    parent, name = RunFolder(Path(options.init_from)), stored.flags.get("init_from")
    same = name == parent.path.resolve().name
    if parent.weights.is_file() and stored.parent_sha256:
        same = parent.weights_sha256() == stored.parent_sha256
    elif parent.config.is_file():
        same &= parent.read_config().tokenizer_sha256 == stored.tokenizer_sha256
    if not same:
        was = f"from other weights than {parent.path} holds" if name else "without --init-from"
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


def _parent(options: TrainOptions, config: RunConfig) -> RunFolder | None:
    """The run to take the first weights from. Once there is a checkpoint, it is no longer needed."""
    if "init_from" in config.flags and not options.init_from:
        raise UserError(f"this run was started with --init-from {config.flags['init_from']}; give that again")
    return RunFolder(Path(options.init_from)) if options.init_from else None
