"""What the conversions share. Each is a change of names and of scale: the model stays our own."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.config import ModelConfig
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.files import Files
from minitransformer.formats.pretrained.tokenizers import PretrainedTokenizer
from minitransformer.kernels import Kernels
from minitransformer.model import Transformer
from minitransformer.tasks import Task


class Family(ABC):
    task: Task
    title: str
    expects_prefix = False
    unused = ""  # a pattern for what some of the family's files store, but Transformers does not read either

    def __init__(self, files: Files, theirs: dict[str, Any]) -> None:
        self.files, self.theirs = files, theirs
        try:
            self.config = self.model_config()
        except (KeyError, TypeError) as error:
            raise files.damaged("config.json", error) from error

    @abstractmethod
    def model_config(self) -> ModelConfig:
        """Their config.json, as our sizes and named parts."""

    @abstractmethod
    def tokenizer(self) -> PretrainedTokenizer: ...

    @abstractmethod
    def fill(self, model: Transformer) -> None:
        """Copy their weights into the model, one at a time."""

    @abstractmethod
    def runner(self, model: Any, tokenizer: PretrainedTokenizer, threads: int | None) -> Any: ...

    def open(self, kernels: Kernels, device: str, threads: int | None) -> Any:
        tokenizer, model = self.tokenizer(), self.task.model(self.config, kernels)
        self.fill(model)
        if left := [x for x in self.files.homes if x not in self.files.used and not re.fullmatch(self.unused, x)]:
            raise UserError(f"{self.files.name} has the weight {left[0]}, for which its config.json leaves no place")
        model.start_token = tokenizer.start
        runner = self.runner(model.to(device), tokenizer, threads)
        runner.weights = f"the pretrained weights of {self.files.name}"
        return runner

    def require(self, name: str, *allowed: Any) -> None:
        """Refuse a setting that our parts cannot follow. If it is not given, it is taken to be the first allowed."""
        if (value := self.theirs.get(name)) is not None and value not in allowed:
            raise UserError(
                f"{self.files.name} has {name} {value}, and only {self.title} with "
                f"{' or '.join(map(str, allowed))} can be converted"
            )

    def token(self, name: str, settings: dict[str, Any], default: Any = None) -> Any:
        """A token's id, which may be written as 0 or as [0]."""
        if len(ids := np.ravel(settings.get(name, default)).tolist()) != 1:
            raise UserError(f"{self.files.name} has {name} {ids}, and only a model with just one can be converted")
        return ids[0]

    def put(self, ours: Tensor, value: np.ndarray, place: Any = ...) -> None:
        if value.shape != ours.shape:
            raise UserError(
                f"the weights of {self.files.name} do not fit its config.json: {value.shape} for {ours.shape}"
            )
        ours.data[place] = value

    def put_unscaled_table(self, model: Transformer, table: np.ndarray) -> None:
        """Most models use their embeddings as they are, while the paper's multiplies them by sqrt(d_model)."""
        self.put(model.embedding, table)
        model.embedding.data /= self.config.d_model**0.5

    def restore_logits(self, last_norm: Any) -> None:
        """That table also makes the logits, which would now be too small by as much. The last norm makes up for it."""
        for p in last_norm.parameters():
            p.data *= self.config.d_model**0.5
