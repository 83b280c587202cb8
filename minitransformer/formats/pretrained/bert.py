"""BERT (Devlin et al., 2019), as in MiniLM; and DistilBERT (Sanh et al., 2019). Each is the paper's encoder."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.call import current_call
from minitransformer.config import ModelConfig, Search
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.family import Family, Link
from minitransformer.formats.pretrained.tokenizers import JsonTokenizer, PretrainedTokenizer
from minitransformer.layers.packing import Layout, starts_of
from minitransformer.module import Module, constant, normal
from minitransformer.parts import make_part
from minitransformer.sublayers import Input
from minitransformer.tasks.classification import TASK

OURS = [f"self_attention.W_{x}" for x in "QKVO"] + ["residual_1.norm.gain"]
OURS += ["feed_forward.W_1", "feed_forward.W_2", "residual_2.norm.gain"]
BERT = [f"attention.{x}" for x in ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")]
BERT += ["intermediate.dense", "output.dense", "output.LayerNorm"]
DISTILBERT = [f"attention.{x}_lin" for x in ("q", "k", "v", "out")] + ["sa_layer_norm"]
DISTILBERT += ["ffn.lin1", "ffn.lin2", "output_layer_norm"]
ACTIVATIONS = {"gelu": "exact-gelu", "gelu_new": "gelu", "gelu_pytorch_tanh": "gelu", "relu": "relu"}


def names_of(top: str, stack: str, in_a_layer: list[str], pool: str) -> dict[str, str]:
    return {
        "embedding": f"{top}.embeddings.word_embeddings",
        "positions.table": f"{top}.embeddings.position_embeddings",
        "encoder_input.table": f"{top}.embeddings.token_type_embeddings",
        "encoder_input.norm.gain": f"{top}.embeddings.LayerNorm",
        **{f"encoder.N.{ours}": f"{top}.{stack}.layer.N.{x}" for ours, x in zip(OURS, in_a_layer, strict=True)},
        "pool.W": pool,
        "output.W": "classifier",
    }


class NormedInput(Module):
    """Dropout(LayerNorm(embedding + position + segment)). BERT can read a pair of texts; ours are all the first."""

    def __init__(self, config: ModelConfig, rng: np.random.Generator, segments: int) -> None:
        self.embed, self.norm, self.p = (
            Input(replace(config, dropout=0)),
            make_part("norm", config, rng),
            config.dropout,
        )
        self.table = normal(rng, (segments, config.d_model), 0.02) if segments else None

    def __call__(self, embedding: Tensor, ids: np.ndarray, layout: Layout) -> Tensor:
        call, x = current_call(), self.embed(embedding, ids, layout)
        x = self.norm(x if self.table is None else x + self.table[0])
        return call.kernels.dropout(call.kernels.exact(x), *call.drop(self.p))


class FirstToken(Module):
    """Each text begins with the token [CLS], whose row stands for it after one more layer: [S, d] -> [B, d].

    That layer starts as the identity, so that a new head sees all that the encoder knows.
    """

    def __init__(self, d: int, activation: str) -> None:
        self.W, self.b, self.activation = Tensor(np.eye(d, dtype=np.float32), True), constant(d, 0), activation

    def __call__(self, x: Tensor, lengths: np.ndarray) -> Tensor:
        y = current_call().kernels.exact(x)[starts_of(lengths)] @ self.W + self.b
        return y.tanh() if self.activation == "tanh" else y.relu()


class Bert(Family):
    task, title, names = TASK, "BERT", names_of("bert", "encoder", BERT, "bert.pooler.dense")
    prefix, pooling = "Bert", "tanh"
    unused = r".*embeddings\.position_ids"
    left_out = r"(cls|(bert\.)?pooler|vocab_(transform|layer_norm|projector))\..*"
    keys: tuple[str, ...] = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")
    keys += ("hidden_dropout_prob", "attention_probs_dropout_prob", "hidden_act")

    def settings(self) -> tuple[ModelConfig, Search]:
        c, (layers, d_model, heads, d_ff, dropout, attention_dropout, activation) = self.theirs, self.keys
        kinds = ("Model", "ForMaskedLM", "ForPreTraining", "ForSequenceClassification")
        self.require("architectures", *([self.prefix + kind] for kind in kinds))
        self.require(activation, *ACTIVATIONS)
        self.require("position_embedding_type", "absolute")
        self.require("is_decoder", False)
        self.require("problem_type", "single_label_classification")
        labels = c.get("id2label") or {str(i): f"LABEL_{i}" for i in range(c.get("num_labels", 2))}
        if (classifies := c.get("architectures") == [self.prefix + kinds[-1]]) and len(labels) < 2:
            raise UserError(f"{self.files.name} has num_labels 1, so it gives a score, and does not choose a label")
        return ModelConfig(
            *(c["vocab_size"], c[layers], c[d_model], c[heads], c[d_ff]),
            dropout=c.get(dropout, 0.1),
            attention_dropout=c.get(attention_dropout, 0.1),
            learned_positions=c["max_position_embeddings"],
            norm_kind=f"layer:epsilon={c.get('layer_norm_eps', 1e-12)}",
            activation=ACTIVATIONS[c.get(activation, "gelu")],
            scale_embedding=False,
            labels=tuple(str(labels[str(i)]) for i in range(len(labels) * classifies)),
        ), Search(context=c["max_position_embeddings"])

    def tokenizer(self, config: ModelConfig) -> PretrainedTokenizer:
        return JsonTokenizer(self.files, config.vocab_size, None, None)

    def adapt(self, model: Any) -> None:
        segments = self.theirs.get("type_vocab_size", 2) if self.prefix == "Bert" else 0
        model.encoder_input = NormedInput(model.config, np.random.default_rng(0), segments)
        model.pool = FirstToken(model.config.d_model, self.pooling)

    def links(self, model: Any) -> Iterator[Link]:
        """A model without labels has no head. Its pooler was trained for another task, so ours starts afresh."""
        head = () if model.config.labels else (self.names["pool.W"], "classifier")
        return (link for link in super().links(model) if not link.name.startswith(head))

    def stored_as(self, name: str) -> list[str]:
        older = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        return [name, older, *(re.sub(r"^(distil)?bert\.", "", x) for x in (name, older))]

    def their_config(self, config: ModelConfig, search: Search) -> dict[str, Any]:
        return {name: x for name, x in super().their_config(config, search).items() if name != "num_labels"} | {
            "architectures": [f"{self.prefix}ForSequenceClassification"],
            "id2label": dict(enumerate(config.labels)),
            "label2id": {label: i for i, label in enumerate(config.labels)},
        }


class DistilBert(Bert):
    title, names = "DistilBERT", names_of("distilbert", "transformer", DISTILBERT, "pre_classifier")
    prefix, pooling = "DistilBert", "relu"
    keys = ("n_layers", "dim", "n_heads", "hidden_dim", "dropout", "attention_dropout", "activation")
