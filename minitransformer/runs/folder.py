"""A run folder: the settings, the tokenizer and the weights. docs/run-folder.md gives the format."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minitransformer.config import Limits, ModelConfig, Search, TrainingConfig
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError, require_unicode
from minitransformer.files.storage import (
    FORMAT_VERSION,
    SCRATCH,
    Damaged,
    check_version,
    load_arrays,
    replacing,
    save_arrays,
)
from minitransformer.formats.pretrained import tokenizer_of
from minitransformer.formats.pretrained.files import Files
from minitransformer.module import Module
from minitransformer.runs import migrations
from minitransformer.tasks import DEFAULT_TASK, TASKS

SYSTEM_FILES = ("Thumbs.db", "desktop.ini", "lost+found")


@dataclass(frozen=True)
class RunConfig:
    """The content of `config.json`."""

    preset: str
    model: ModelConfig
    training: TrainingConfig
    limits: Limits
    flags: dict[str, Any]  # the training settings that the user gave; the others are defaults
    data: dict[str, str | None]  # fingerprints of the training text, and of the validation text unless it is held out
    tokenizer_sha256: str = ""
    task: str = DEFAULT_TASK.name
    search: Search = field(default_factory=Search)
    parent_sha256: str = ""  # of the weights that it fine-tunes
    own_code: list[str] = field(default_factory=list)  # replaced fields of `Kernels`; "backward"; "optimizer"
    formulas: dict[str, str] = field(default_factory=dict)  # the fingerprint of each file that was edited
    own_parts: list[str] = field(default_factory=list)  # the kinds of part that came from a plugin
    family: str = ""  # the model_type of the pretrained model that it descends from, if any
    has_full_record: bool = True  # if not, `search` and `own_code` are guesses, and its held-out text may differ

    @property
    def is_tuned(self) -> bool:
        """Has it been trained on text that our own vocabulary, which can spell any script, was not learned from?"""
        return "init_from" in self.flags and not self.family


class Kept(NamedTuple):
    """What `model.safetensors` holds."""

    loss: float  # on the validation text
    which: str  # in words
    score: float | None = None  # likewise, with --valid-metric score


def rank(validated: Any) -> tuple[float, float]:
    """The lowest is the best: by the score, if the run has scores, and then by the loss."""
    return -(validated.score or 0), validated.loss


class RunFolder:
    def __init__(self, path: Path) -> None:
        require_unicode(str(path), f"the name of {path}")  # safetensors could not open it
        self.path = path
        self.config = path / "config.json"
        self.tokenizer = path / "tokenizer.model"
        self.weights = path / "model.safetensors"
        self.pretrained = path / "pretrained"  # in place of `tokenizer`: a pretrained model's files, but its weights
        self.frozen = path / "frozen.safetensors"  # under LoRA
        self.checkpoints = path / "checkpoints"
        self.metrics = path / "metrics.jsonl"
        self.lock = path / ".lock"
        self.scratch = path / SCRATCH

    def check_is_ours(self) -> None:
        """A new run may share its folder with hidden files, such as .DS_Store. It never touches them."""
        if not self.path.exists() or self.config.exists():
            return
        if not self.path.is_dir():
            raise UserError(f"{self.path} is a file, so neither an empty folder nor a run; give another --out")
        others = [x.name for x in self.path.iterdir() if not x.name.startswith(".") and x.name not in SYSTEM_FILES]
        if others and not self.config.exists():  # another run may have written it in between
            raise UserError(
                f"{self.path} holds {min(others)}, so it is neither an empty folder nor a run; give another --out"
            )

    def replacing(self, path: Path) -> AbstractContextManager[Path]:
        return replacing(path, self.scratch)

    def write_config(self, config: RunConfig) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **asdict(config)}, indent=2)
        with self.replacing(self.config) as aside:
            aside.write_bytes(f"{text}\n".encode())

    def read_config(self) -> RunConfig:
        if not self.config.is_file():
            if (name := self.path.as_posix()).startswith("hf:"):
                raise UserError(f"{name} is a pretrained model, and this needs a run; give the --out of a training run")
            could_be_a_name = name.count("/") == 1 and not self.path.parent.exists()
            raise UserError(
                f"{self.path} is not a run folder (it has no config.json); give the --out of a training run"
                + f", or for a model on the Hugging Face Hub write hf:{name}" * could_be_a_name
            )
        try:
            stored = json.loads(self.config.read_bytes())
            if "model_type" in stored:
                raise UserError(
                    f"{self.path} is a Transformers folder, and not a run; give the --out of a training run"
                )
            check_version(version := stored.pop("format_version"), self.config)
            stored = migrations.current_config(stored, version, self.weights)
            parts = {"model": ModelConfig, "training": TrainingConfig, "limits": Limits, "search": Search}
            parts = {name: kind for name, kind in parts.items() if name in stored}
            for kind, given in [(RunConfig, stored), *((kind, stored[name]) for name, kind in parts.items())]:
                for name in sorted(given.keys() - {x.name for x in fields(kind)}):
                    raise UserError(
                        f"{self.config} has the setting {name}, which this code does not know; "
                        "use the version of minitransformer, or your edit of it, that made the run"
                    )
            config = RunConfig(**stored | {name: kind(**stored[name]) for name, kind in parts.items()})
            if config.task not in TASKS:
                raise KeyError(config.task)
            return config
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{self.config} is damaged, or not minitransformer's; restore it from a copy") from error

    def write_tokenizer(self, tokenizer: Tokenizer) -> None:
        files = {self.pretrained / name: x for name, x in tokenizer.files.small.items()} if tokenizer.files else None
        for path, content in (files or {self.tokenizer: tokenizer.model}).items():
            with self.replacing(path) as aside:
                aside.write_bytes(content)

    def read_tokenizer(self, config: RunConfig) -> Tokenizer:
        if config.family:
            tokenizer = tokenizer_of(Files(self.pretrained), config.model) if self.pretrained.is_dir() else None
            if tokenizer and tokenizer.sha256 == config.tokenizer_sha256:
                return tokenizer
        elif (
            self.tokenizer.is_file()
            and hashlib.sha256(model := self.tokenizer.read_bytes()).hexdigest() == config.tokenizer_sha256
        ):
            return Tokenizer(model)
        path = self.pretrained if config.family else self.tokenizer
        raise UserError(f"{path} is missing, damaged or another run's; restore it from a copy")

    def write_frozen(self, frozen: Module, config: RunConfig) -> None:
        with self.replacing(self.frozen) as aside:
            save_arrays(aside, frozen.state_dict(), {"parent": config.parent_sha256})

    def read_frozen(self, frozen: Module, config: RunConfig) -> None:
        """One at a time, so that they are never in memory twice."""
        try:
            if load_arrays(self.frozen, None)[1] != {"parent": config.parent_sha256}:
                raise Damaged
            for name, p in frozen.named_parameters():
                p.data[...] = load_arrays(self.frozen, name)[0][""]
        except (Damaged, FileNotFoundError, KeyError) as error:
            raise UserError(f"{self.frozen} is missing, damaged or another run's; restore it from a copy") from error

    def write_weights(self, weights: Mapping[str, np.ndarray], info: dict[str, Any]) -> None:
        with self.replacing(self.weights) as aside:
            save_arrays(aside, weights, info)

    def read_weights(self, model: Module) -> str:
        """Load `model.safetensors` into the model, and say in words which weights it holds."""
        weights, info = self.read_weights_file()
        try:
            model.load_state_dict(weights)
        except ValueError as error:
            raise UserError(
                f"{self.weights} does not fit its config ({error}); "
                "use the model's code as it was in training, or restore both files"
            ) from error
        return info.get("weights", "weights of unknown origin")

    def kept(self) -> Kept:
        """The loss is infinite if there are no weights, or they were never validated."""
        info = self.read_weights_file()[1] if self.weights.exists() else {}
        loss = math.inf if info.get("loss") is None else info["loss"]
        return Kept(loss, info.get("weights", ""), info.get("score"))

    def weights_sha256(self) -> str:
        """Of the file's arrays, in the order of the names that they are stored under."""
        digest = hashlib.sha256()
        with self._reading_weights() as path:
            for _, x in sorted(load_arrays(path)[0].items()):
                digest.update(x.data)
        return digest.hexdigest()

    def read_weights_file(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        with self._reading_weights() as path:
            return migrations.read_weights(path)

    @contextmanager
    def _reading_weights(self) -> Iterator[Path]:
        if not self.weights.is_file():
            raise UserError(f"{self.path} has no model.safetensors yet; train it up to its first checkpoint")
        try:
            yield self.weights
        except Damaged as error:
            raise UserError(
                f"{self.weights} is damaged ({error}); remove it, and the run's train command will write it again"
            ) from error
