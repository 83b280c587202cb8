"""What the conversions share. Each renames and transposes the weights, in both directions, and changes no value."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from autograd import Tensor
from minitransformer.base import Model
from minitransformer.config import ModelConfig, Search
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.files import Files
from minitransformer.formats.pretrained.tokenizers import JsonTokenizer, PretrainedTokenizer
from minitransformer.tasks import Task

# Their vocabularies can take far more pieces for a translation than for its source.
TRANSLATING = Search(stretch=2.0, split_lines=True)
BIASES = {"b": "W", "c": "V", "bias": "gain", **{f"b_{x}": f"W_{x}" for x in "QKVO12"}}  # and the weight of each


class Link(NamedTuple):
    """Their weight of this name is `ours[place]`, perhaps transposed."""

    name: str
    ours: Tensor
    is_transposed: bool
    place: Any = ...


class Family(ABC):
    task: Task
    title: str
    names: Mapping[str, str]  # theirs for each weight of ours, without ".weight". N stands for a layer's number.
    transposes = True  # their matrices are [outputs, inputs]
    tied: tuple[str, ...] = ()  # other names under which the embedding table may be stored
    unused = ""  # a pattern for what some of the family's files store, but Transformers does not read either
    left_out = ""  # and one for the heads of its pretraining, which fine-tuning replaces

    def __init__(self, files: Files, theirs: dict[str, Any]) -> None:
        self.files, self.theirs = files, theirs
        self.require("quantization_config", None)
        self.require("pruned_heads", {})
        self.require("add_cross_attention", False)

    @abstractmethod
    def settings(self) -> tuple[ModelConfig, Search]:
        """Their config.json, as our sizes and named parts; and how it decodes."""

    def tokenizer(self, config: ModelConfig) -> PretrainedTokenizer:
        return JsonTokenizer(self.files, self.theirs["vocab_size"], config.start_token, self.token("eos_token_id"))

    def adapt(self, model: Any) -> None:  # noqa: B027
        """Put in any module that only this family has."""

    def links(self, model: Any) -> Iterator[Link]:
        for name, p in model.named_parameters():
            module, dot, leaf = name.rpartition(".")
            theirs = self.names[re.sub(r"\.\d+\.", ".N.", module + dot + BIASES.get(leaf, leaf))]
            theirs = theirs.replace(".N.", "".join(re.findall(r"\.\d+\.", name)))
            is_a_table = leaf in ("embedding", "table")
            yield Link(theirs + (".bias" if leaf in BIASES else ".weight"), p, self.transposes and not is_a_table)

    def stored_as(self, name: str) -> list[str]:
        """The names that a weight may have in a file."""
        return [name]

    def read_weights(self, model: Model) -> str:
        """One at a time; several of ours may stand side by side in one of theirs. Say in words what was read."""
        for name, links in self._by_name(model):
            copies = [x for x in self.tied if model.config.tied or x != "lm_head.weight"]
            value = self.files.weight(*self.stored_as(name), *copies * (links[0].ours is model.embedding))
            parts = np.array_split(value.T if links[0].is_transposed else value, len(links), -1)
            for link, part in zip(links, parts, strict=True):
                if part.shape != (1,) * (link.place is np.newaxis) + link.ours.shape:
                    raise UserError(
                        f"the weights of {self.files.name} do not fit its config.json: {name} is {value.shape}"
                    )
                link.ours.data[link.place] = part
        left = [x for x in self.files.homes if x not in self.files.used and not re.fullmatch(self.unused, x)]
        for name in (x for x in left if not re.fullmatch(self.left_out, x)):
            raise UserError(f"{self.files.name} has the weight {name}, for which its config.json leaves no place")
        heads = " and ".join(sorted({x.removeprefix("bert.").partition(".")[0] for x in left}))
        return f"the pretrained weights of {self.files.name}" + f", without its head ({heads})" * bool(left)

    def their_weights(self, model: Model) -> dict[str, np.ndarray]:
        """`read_weights`, backwards."""

        def joined(links: list[Link]) -> np.ndarray:
            value = np.concatenate([link.ours.data[link.place] for link in links], -1)
            return np.ascontiguousarray(value.T if links[0].is_transposed else value)

        return {name: joined(links) for name, links in self._by_name(model)}

    def their_config(self, config: ModelConfig, search: Search) -> dict[str, Any]:
        """The config.json of a fine-tuned model."""
        return {name: x for name, x in self.theirs.items() if name != "torch_dtype"} | {"dtype": "float32"}

    def _by_name(self, model: Model) -> Iterator[tuple[str, list[Link]]]:
        links = sorted(self.links(model), key=lambda link: link.name)
        return ((name, list(same)) for name, same in groupby(links, lambda link: link.name))

    def require(self, name: str, *allowed: Any) -> None:
        """Refuse a setting that our parts cannot follow. If it is not given, it is taken to be the first allowed."""
        if (value := self.theirs.get(name)) is not None and value not in allowed:
            raise UserError(
                f"{self.files.name} has {name} {value}, and only {self.title} with "
                f"{' or '.join(map(str, allowed))} can be converted"
            )

    @cached_property
    def generation(self) -> dict[str, Any]:
        """Older models keep these settings in config.json."""
        given = self.files.json(name) if self.files.find(name := "generation_config.json") else {}
        return {name: value for name, value in (*self.theirs.items(), *given.items()) if value is not None}

    def token(self, name: str, settings: dict[str, Any] | None = None) -> Any:
        """A token's id, which may be written as 0 or as [0]."""
        if len(ids := np.ravel((settings or self.theirs).get(name, [])).tolist()) != 1:
            raise UserError(f"{self.files.name} has {name} {ids}, and only a model with just one can be converted")
        return ids[0]
