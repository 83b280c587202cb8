"""Marian, as in OPUS-MT, and our own export: `formats/marian.py`, backwards."""

from functools import cached_property
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.call import current_call
from minitransformer.config import ModelConfig
from minitransformer.errors import UserError
from minitransformer.formats.marian import FAMILIES, POSITIONS, feature_order, places, position_table
from minitransformer.formats.pretrained.family import TRANSLATING, Family
from minitransformer.formats.pretrained.tokenizers import MarianTokenizer, PretrainedTokenizer
from minitransformer.module import Module
from minitransformer.tasks.translation import TASK

ACTIVATIONS = {"relu": "relu", "swish": "swish", "silu": "swish", "gelu_new": "gelu"}  # their gelu is not the tanh form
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

    def model_config(self) -> ModelConfig:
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
        self.search = TRANSLATING.unless(self.generation.get("num_beams"), self.generation.get("length_penalty"))
        return ModelConfig(
            *sizes,
            dropout=c.get("dropout", 0.1),
            norm="pre" if is_pre_norm else "post",
            activation=ACTIVATIONS[c["activation_function"]],
            scale_embedding=bool(c.get("scale_embedding")),
            start_token=self.token("decoder_start_token_id", self.generation),
        )

    @cached_property
    def generation(self) -> dict[str, Any]:
        """Older models keep these settings in config.json."""
        given = self.files.json(name) if self.files.find(name := "generation_config.json") else {}
        return {name: value for name, value in (*self.theirs.items(), *given.items()) if value is not None}

    def tokenizer(self) -> PretrainedTokenizer:
        start, end = self.config.start_token, self.token("eos_token_id", self.generation)
        return MarianTokenizer(self.files, self.config.vocab_size, start, end)

    def fill(self, model: Any) -> None:
        weight, order = self.files.weight, feature_order(self.config.d_model)
        for name, ours, place in places(model):
            self.put(ours, weight(name).T, place)
        for name in self.files.homes.keys() & POSITIONS:
            if not np.allclose(stored := weight(name), position_table(*stored.shape), atol=0.01):  # it may be rounded
                raise UserError(f"the {name} of {self.files.name} is not the sinusoids, so it cannot be converted")
        tied = "model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight", "lm_head.weight"
        self.put(model.embedding, weight("model.shared.weight", *tied), (slice(None), order))

        single_tokens = [ids[0] for ids in self.generation.get("bad_words_ids", []) if len(ids) == 1]
        model.output = BiasedOutput(len(model.embedding), [*single_tokens, *self.generation.get("suppress_tokens", [])])
        self.put(model.output.bias, weight("final_logits_bias").ravel())
