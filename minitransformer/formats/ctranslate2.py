"""A folder for ctranslate2.Translator, written by CTranslate2's own `specs`: a tree of layers with slots for weights.

CTranslate2 takes any table of positions and can start its decoder from zeros, so no feature or token has to move.
"""

from pathlib import Path
from typing import Any

import numpy as np

from autograd import Tensor
from minitransformer.data.tokenizer import EOS, UNK, Tokenizer
from minitransformer.errors import UserError
from minitransformer.formats.common import MAX_POSITIONS, check_settings, float32
from minitransformer.layers.embedding import sinusoids
from minitransformer.layers.layer_norm import EPSILON
from minitransformer.model import Transformer
from minitransformer.sublayers import FeedForward, LayerNorm, MultiHeadAttention


def write_ctranslate2(model: Transformer, tokenizer: Tokenizer, folder: Path) -> None:
    """Fill an empty folder. Every token keeps its id. Give the Translator pieces without "</s>": it appends that."""
    check_settings(model.config, "ctranslate2")
    try:
        from ctranslate2 import specs
    except ModuleNotFoundError as error:
        raise UserError("--format ctranslate2 needs the ctranslate2 package; run: pip install ctranslate2") from error

    config, pieces = model.config, tokenizer.pieces()
    spec = specs.TransformerSpec.from_config(
        config.layers, config.heads, pre_norm=config.norm == "pre", activation=specs.Activation.RELU
    )
    _set_weights(spec, model)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.layer_norm_epsilon = EPSILON
    spec.config.eos_token, spec.config.unk_token = pieces[EOS], pieces[UNK]
    spec.config.add_source_eos = True
    spec.decoder.start_from_zero_embedding = True
    spec.config.bos_token = spec.config.decoder_start_token = pieces[EOS]  # any token will do, as its vector is zeroed

    spec.validate()
    spec.optimize()  # stores equal arrays once, such as the tied table
    spec.save(str(folder))
    (folder / "tokenizer.model").write_bytes(tokenizer.model)


def _set_weights(spec: Any, model: Transformer) -> None:
    table = float32(model.embedding)
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = spec.decoder.projection.weight = table
    positions = sinusoids(np.arange(MAX_POSITIONS), model.config.d_model).astype(np.float32)
    spec.encoder.position_encodings.encodings = spec.decoder.position_encodings.encodings = positions

    for slots, encoder in zip(spec.encoder.layer, model.encoder.layers, strict=True):
        _set_self_attention(slots.self_attention, encoder.self_attention, encoder.residual_1.norm)
        _set_feed_forward(slots.ffn, encoder.feed_forward, encoder.residual_2.norm)
    for slots, decoder in zip(spec.decoder.layer, model.decoder.layers, strict=True):
        _set_self_attention(slots.self_attention, decoder.self_attention, decoder.residual_1.norm)
        _set_cross_attention(slots.attention, decoder.cross_attention, decoder.residual_2.norm)
        _set_feed_forward(slots.ffn, decoder.feed_forward, decoder.residual_3.norm)
    if model.config.norm == "pre":
        _set_norm(spec.encoder.layer_norm, model.encoder.norm)
        _set_norm(spec.decoder.layer_norm, model.decoder.norm)


def _set_self_attention(slots: Any, layer: MultiHeadAttention, norm: LayerNorm) -> None:
    _set_linear(slots.linear[0], [layer.W_Q, layer.W_K, layer.W_V], [layer.b_Q, layer.b_K, layer.b_V])
    _set_linear(slots.linear[1], [layer.W_O], [layer.b_O])
    _set_norm(slots.layer_norm, norm)


def _set_cross_attention(slots: Any, layer: MultiHeadAttention, norm: LayerNorm) -> None:
    _set_linear(slots.linear[0], [layer.W_Q], [layer.b_Q])
    _set_linear(slots.linear[1], [layer.W_K, layer.W_V], [layer.b_K, layer.b_V])
    _set_linear(slots.linear[2], [layer.W_O], [layer.b_O])
    _set_norm(slots.layer_norm, norm)


def _set_feed_forward(slots: Any, layer: FeedForward, norm: LayerNorm) -> None:
    _set_linear(slots.linear_0, [layer.W_1], [layer.b_1])
    _set_linear(slots.linear_1, [layer.W_2], [layer.b_2])
    _set_norm(slots.layer_norm, norm)


def _set_linear(slots: Any, matrices: list[Tensor], biases: list[Tensor]) -> None:
    """Projections of the same input are stacked into one matrix, [outputs, inputs]."""
    slots.weight = np.concatenate([float32(W).T for W in matrices])
    slots.bias = np.concatenate([float32(b) for b in biases])


def _set_norm(slots: Any, norm: LayerNorm) -> None:
    slots.gamma, slots.beta = float32(norm.gain), float32(norm.bias)
