"""What a user can ask of a run. Each field is a flag of `python -m minitransformer.train`.

The flags for text come from the tasks, and those for settings from config.py. The others are declared here.
"""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import tyro

from minitransformer.config import Limits, ModelConfig, Preset, TrainingConfig, check_fields, positive, setting
from minitransformer.console.flags import COLUMNS, Files, Flag, Groups, as_groups, flags_of, with_flags
from minitransformer.console.streams import Say
from minitransformer.data.columns import Wanted
from minitransformer.data.prepared import PreparedText
from minitransformer.data.source import Source
from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError, flag, one_of
from minitransformer.fast.choose import Device, KernelChoice, Precision
from minitransformer.runs.folder import RunConfig, RunFolder
from minitransformer.runs.loading import stored_model
from minitransformer.tasks import DEFAULT_TASK, TASKS, Task

TEXT_FLAGS = {task.text_flag.name: task.text_flag for task in TASKS.values()}
ANY_TEXT_FLAG = one_of([flag(name) for name in TEXT_FLAGS])
PURPOSES = one_of([task.purpose for task in TASKS.values()]).capitalize()
DATA_NAMES = ("synthetic", *(name for task in TASKS.values() for name in task.datasets))
SETTINGS = flags_of(ModelConfig, TrainingConfig, Limits)

DataFlags: Any = with_flags(
    [
        Flag("task", f"{PURPOSES} (otherwise what the text given is for).", Literal[tuple(TASKS)] | None, None),
        Flag("data", "A data set by name.", Literal[DATA_NAMES] | None, None),
        *TEXT_FLAGS.values(),
        Flag("valid", f"Validation text to go with {ANY_TEXT_FLAG}, in the same form; otherwise some is held out."),
        COLUMNS,
        *(x for x in SETTINGS if x.name in ("pieces", "vocab_size", "max_length", "max_ratio")),
    ]
)
SettingFlags: Any = with_flags(SETTINGS)


@dataclass(frozen=True, kw_only=True)
class DataOptions(DataFlags):
    """The flags that decide the prepared data."""

    languages: tuple[str, str] | None = None
    """The source's and the target's key in a JSON file, or their names in a table's header, such as: en de."""
    reverse: bool = False
    """Learn to translate the other way: the sources and the targets are swapped, in --valid and --test too."""
    data_dir: Path | None = None
    """The folder for downloads and prepared data (otherwise MINITRANSFORMER_DATA, or your cache folder)."""
    preset: Preset | None = None
    """The model's size and its recipe; base, big and wsj (for parsing) are the paper's."""
    threads: int | None = setting(None, "CPU threads (otherwise one for each core).", positive(4096))

    def __post_init__(self) -> None:
        check_fields(self)
        for name in (*TEXT_FLAGS, "valid"):
            object.__setattr__(self, name, as_groups(getattr(self, name), name))
        given, task = [name for name in ("data", *TEXT_FLAGS) if getattr(self, name)], self.chosen_task
        if len(given) > 1:
            raise UserError(f"{flag(given[0])} and {flag(given[1])} both name the training text; give only one of them")
        if given and not self._has_text_for(task) and self.data != "synthetic":
            fitting = flag(task.text_flag.name)
            raise UserError(f"{flag(given[0])} is not for --task {self.task}; give its text with {fitting}")
        if self.valid and not self.files:
            raise UserError(f"--valid goes with {ANY_TEXT_FLAG}; a named data set brings its own")
        if self.pieces == "characters" and self.vocab_size:
            raise UserError("--pieces characters has one piece for each character; leave out --vocab-size")
        if self.languages and self.languages[0] == self.languages[1]:
            raise UserError("--languages must name two different languages")
        if self.columns and self.languages:
            raise UserError("--columns and --languages both pick the source and the target; give only one of them")
        if (self.reverse or (self.languages and task.has_columns)) and not task.translates:
            raise UserError(
                f"{'--reverse' if self.reverse else '--languages'} is for a run that learns to translate; leave it out"
            )
        has_table = task.has_columns and any(len(files) == 1 for files in (*self._own_text, *self.valid))
        if (self.columns or self.languages) and not has_table:
            given_flag = "--columns" if self.columns else "--languages"
            raise UserError(
                f"{given_flag} picks from a table or JSON file of pairs, and --train names none; leave it out"
            )

    @property
    def chosen_task(self) -> Task:
        return (
            TASKS[self.task].reading(self)
            if self.task
            else next(filter(self._has_text_for, TASKS.values()), DEFAULT_TASK)
        )

    @property
    def files(self) -> list[Path]:
        """The user's own training text."""
        return list(chain(*self._own_text))

    @property
    def data_name(self) -> str:
        """Empty for the user's own text."""
        named = self.data if self.data not in (None, "synthetic") else None
        return "" if self.files else named or self.chosen_task.synthetic

    @property
    def wanted(self) -> Wanted:
        """From Python, a column's number need not be a string."""
        return Wanted(self.columns and tuple(map(str, self.columns)), self.languages, self.reverse)

    def source(self, say: Say) -> Source:
        if self.files:
            return self.chosen_task.own_text(self._own_text, self.valid, self.wanted)
        return self.chosen_task.named_text(self.data_name + "-reversed" * self.reverse, self.data_dir, say)

    def open_text(self, say: Say) -> PreparedText:
        return PreparedText(self.source(say), self.data_dir, self.threads, say)

    @property
    def _own_text(self) -> Groups:
        return getattr(self, self.chosen_task.text_flag.name)

    def _has_text_for(self, task: Task) -> bool:
        return bool(getattr(self, task.text_flag.name)) or self.data in task.datasets


@dataclass(frozen=True, kw_only=True)
class TrainOptions(SettingFlags, DataOptions):
    """Train a Transformer to translate, to parse, to write or to classify; give the same command again to resume.

    With no arguments it learns a small synthetic English-German grammar, offline; each --task has such a default. A
    setting left at None is chosen to suit the preset and the amount of text.
    """

    test: Files = ()
    """Test text, in the same form as the training text. It is scored once, when training ends."""
    out: Path | None = None
    """The run folder (otherwise runs/DATA-PRESET)."""
    init_from: Path | None = None
    """Fine-tune: start from the tokenizer and weights of a run, a Transformers folder or hf:NAME."""
    prefix: str | None = None
    """Text to put before each source, such as "translate English to French:" for T5. The run remembers it."""
    plugin: Files = ()
    """A Python file of yours that registers named parts."""

    device: Device = "auto"
    """auto takes a GPU if there is one."""
    kernels: KernelChoice = "fast"
    """The fused operations, or the textbook ones."""
    precision: Precision = "auto"
    """auto takes bfloat16 on a GPU that has it, and float32 on a CPU, where bfloat16 needs the extra of that name."""
    shard_tokens: int | None = setting(
        None,
        "Tokens that a thread or a GPU works on at once (otherwise sized to the device); lower it to use less memory.",
        positive(),
    )
    as_in_the_paper: tyro.conf.Suppress[bool] = False  # not a flag: no recipe may change the model or the optimiser

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("test", "plugin"):
            object.__setattr__(self, name, as_groups(getattr(self, name), name))
        if self.valid_metric == "score" and not self.chosen_task.score_name:
            raise UserError(f"--task {self.chosen_task.name} has no score but its loss; leave out --valid-metric")
        if self.subword_dropout and not self.chosen_task.takes_subword_dropout:
            raise UserError(f"--subword-dropout is not for --task {self.chosen_task.name}; leave it out")
        if self.prefix is not None and not self.chosen_task.translates:
            raise UserError("--prefix is for a run that learns to translate; leave it out")
        if self.lora and not self.init_from and not (self.out and RunFolder(Path(self.out)).config.exists()):
            raise UserError("--lora adapts a model that is already trained; give it as --init-from")
        if self.init_from and self.pieces:
            raise UserError("--init-from keeps that run's pieces; leave out --pieces")
        if self.init_from and not (self.data or self.files):
            first, *others = map(flag, TEXT_FLAGS)
            raise UserError(f"--init-from needs text to fine-tune on; add {one_of([first, '--data', *others])}")

    def parent_config(self) -> RunConfig | None:
        """Of the model to fine-tune."""
        return stored_model(self.init_from).run if self.init_from else None

    def read_test(self) -> TextPairs:
        pairs = self.chosen_task.read_test(self.test, self.wanted)
        if not any(target for _, target in pairs):
            raise UserError("--test holds no text to score; check that it is the right file")
        return pairs
