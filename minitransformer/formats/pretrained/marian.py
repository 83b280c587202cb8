"""Marian, as in OPUS-MT, and our own export: `formats/marian.py`, backwards."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.base import Model
from minitransformer.call import current_call
from minitransformer.config import ModelConfig, Search
from minitransformer.errors import UserError
from minitransformer.formats.marian import FAMILIES, POSITIONS, feature_order, places, position_table
from minitransformer.formats.pretrained.family import TRANSLATING, Family, Link
from minitransformer.formats.pretrained.tokenizers import MarianTokenizer, PretrainedTokenizer
from minitransformer.module import Module
from minitransformer.tasks.translation import TASK

ACTIVATIONS = {"relu": "relu", "swish": "swish", "silu": "swish", "gelu": "exact-gelu", "gelu_new": "gelu"}
NEVER = -1e4  # added to the logit of a token that must not be written


class BiasedOutput(Module):
    """Marian adds a fixed bias to its logits. Its settings may also forbid some tokens, such as its padding."""

    def __init__(self, size: int, forbidden: list[int]) -> None:
        self.bias, self.never = Tensor(np.zeros(size, np.float32)), np.zeros(size, np.float32)
        self.never[forbidden] = NEVER

    def __call__(self, y: Tensor, embedding: Tensor) -> Tensor:
        return current_call().kernels.logits(y, embedding, self.bias + to_device(self.never, embedding.device))


class Marian(Family):
    task, title = TASK, "Marian"
    tied = ("model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight", "lm_head.weight")

    def settings(self) -> tuple[ModelConfig, Search]:
        c = self.theirs
        if (is_pre_norm := c["model_type"] == "pegasus") and any(c.get(k) != v for k, v in FAMILIES["pre"].items()):
            raise UserError(
                f"{self.files.name} is of the family pegasus, of which only our own export can be converted"
            )
        if not is_pre_norm:
            self.require("share_encoder_decoder_embeddings", True)
        self.require("tie_word_embeddings", True)
        self.require("activation_function", *ACTIVATIONS)
        for size in ("layers", "attention_heads", "ffn_dim"):
            self.require(f"decoder_{size}", c[f"encoder_{size}"])
        sizes = c["vocab_size"], c["encoder_layers"], c["d_model"], c["encoder_attention_heads"], c["encoder_ffn_dim"]
        search = TRANSLATING.unless(self.generation.get("num_beams"), self.generation.get("length_penalty"))
        return ModelConfig(
            *sizes,
            dropout=c.get("dropout", 0.1),
            attention_dropout=c.get("attention_dropout", 0.0),
            relu_dropout=c.get("activation_dropout", 0.0),
            norm="pre" if is_pre_norm else "post",
            activation=ACTIVATIONS[c["activation_function"]],
            scale_embedding=bool(c.get("scale_embedding")),
            start_token=self.token("decoder_start_token_id", self.generation),
        ), search

    def tokenizer(self, config: ModelConfig) -> PretrainedTokenizer:
        end = self.token("eos_token_id", self.generation)
        return MarianTokenizer(self.files, self.theirs["vocab_size"], config.start_token, end)

    def adapt(self, model: Any) -> None:
        single_tokens = [ids[0] for ids in self.generation.get("bad_words_ids", []) if len(ids) == 1]
        model.output = BiasedOutput(len(model.embedding), [*single_tokens, *self.generation.get("suppress_tokens", [])])

    def links(self, model: Any) -> Iterator[Link]:
        yield Link("model.shared.weight", model.embedding, False, (..., feature_order(model.config.d_model)))
        yield Link("final_logits_bias", model.output.bias, False, np.newaxis)
        yield from (Link(name, ours, True, place) for name, ours, place in places(model))

    def read_weights(self, model: Model) -> str:
        for name in self.files.homes.keys() & POSITIONS:
            stored = self.files.weight(name)
            if not np.allclose(stored, position_table(*stored.shape), atol=0.01):  # it may be rounded
                raise UserError(f"the {name} of {self.files.name} is not the sinusoids, so it cannot be converted")
        return super().read_weights(model)

    def their_weights(self, model: Model) -> dict[str, np.ndarray]:
        """Pegasus stores its sinusoids, and Marian computes them."""
        sinusoids = position_table(self.theirs.get("max_position_embeddings", 1024), model.config.d_model)
        return super().their_weights(model) | dict.fromkeys(POSITIONS * (model.config.norm == "pre"), sinusoids)
