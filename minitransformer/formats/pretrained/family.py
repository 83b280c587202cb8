"""What the conversions share. Each renames and transposes the weights, and changes no value."""

import re
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.config import ModelConfig, Search, TrainingConfig
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.files import Files
from minitransformer.formats.pretrained.tokenizers import PretrainedTokenizer
from minitransformer.parts import require_parts
from minitransformer.tasks import Task

# Their vocabularies can take far more pieces for a translation than for its source.
TRANSLATING = Search(stretch=2.0, split_lines=True)


class Family(ABC):
    task: Task
    title: str
    expects_prefix = False
    is_tuned, search = False, Search()
    unused = ""  # a pattern for what some of the family's files store, but Transformers does not read either

    def __init__(self, files: Files, theirs: dict[str, Any]) -> None:
        self.files, self.theirs = files, theirs
        try:
            self.config = self.model_config()
        except (KeyError, TypeError) as error:
            raise files.damaged("config.json", error) from error
        self.training = TrainingConfig(max_length=self.config.learned_positions or TrainingConfig.max_length)

    @abstractmethod
    def model_config(self) -> ModelConfig:
        """Their config.json, as our sizes and named parts."""

    @abstractmethod
    def tokenizer(self) -> PretrainedTokenizer: ...

    @abstractmethod
    def fill(self, model: Any) -> None:
        """Copy their weights into the model, one at a time."""

    def check_code(self, kernels: object) -> None:
        require_parts(self.config, own=[])

    def read_weights(self, model: Any) -> str:
        self.fill(model)
        if left := [x for x in self.files.homes if x not in self.files.used and not re.fullmatch(self.unused, x)]:
            raise UserError(f"{self.files.name} has the weight {left[0]}, for which its config.json leaves no place")
        return f"the pretrained weights of {self.files.name}"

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
