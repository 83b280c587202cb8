"""A folder for Transformers' MarianMTModel and MarianTokenizer. Writing it needs neither PyTorch nor Transformers.

Marian is the paper's model, but for three conventions:

- A matrix is [outputs, inputs], the transpose of ours.
- Its positional encoding has all the sines, then all the cosines, while ours alternates. No layer cares in which order
  the d_model features stand, so it is enough to reorder them in every weight that reads or writes them.
- It needs a padding token, which also starts the decoder. That is one more row of the table, all zeros like our START.

Marian has no pre-norm. Such a model is written for PegasusForConditionalGeneration, which differs in nothing else.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from autograd import Tensor
from minitransformer.config import ModelConfig, Search
from minitransformer.data.tokenizer import EOS, UNK, Tokenizer
from minitransformer.errors import UserError
from minitransformer.formats.common import MAX_POSITIONS, check_settings, float32
from minitransformer.layers.embedding import sinusoids
from minitransformer.layers.layer_norm import EPSILON
from minitransformer.model import Transformer
from minitransformer.sublayers import FeedForward, LayerNorm, MultiHeadAttention
from minitransformer.tasks.translation.translator import MAX_SOURCE_TOKENS

Places = list[tuple[str, Tensor, Any]]

POSITIONS = ["model.encoder.embed_positions.weight", "model.decoder.embed_positions.weight"]
PAD = "<pad>"
# Low enough to take no probability from the real tokens. Far lower would swell a label-smoothed loss, which averages
# every token's log-probability, padding's included.
PAD_LOGIT = -30
MARIAN_EPSILON = 1e-5  # PyTorch's default, which Marian has no setting to change

FAMILIES: dict[str, dict[str, Any]] = {
    "post": {"model_type": "marian", "architectures": ["MarianMTModel"], "share_encoder_decoder_embeddings": True},
    "pre": {
        "model_type": "pegasus",
        "architectures": ["PegasusForConditionalGeneration"],
        # MarianMTModel would load these weights with only a warning, and write nonsense. Pegasus never reads this
        # setting, while Marian stops at it, and shows the words.
        "share_encoder_decoder_embeddings": "this model is pre-norm: use AutoModelForSeq2SeqLM",
    },
}


def write_marian(model: Transformer, tokenizer: Tokenizer, folder: Path, search: Search | None = None) -> None:
    """Fill an empty folder. Every token keeps its id, and padding takes the next: `model.config.vocab_size`."""
    check_settings(model.config, "marian")
    if EPSILON != MARIAN_EPSILON:
        raise UserError(f"--format marian cannot express layer norm's EPSILON {EPSILON}; use --format ctranslate2")
    search = search or Search()
    pieces = [*tokenizer.pieces(), PAD]
    ids = {"eos_token_id": EOS, "pad_token_id": pieces.index(PAD), "decoder_start_token_id": pieces.index(PAD)}
    documents = {
        "config.json": _architecture(model.config) | ids,
        "generation_config.json": {
            "num_beams": search.beam,
            "length_penalty": search.alpha,
            "max_length": MAX_POSITIONS,
            "suppress_tokens": [ids["pad_token_id"]],  # never generated, however low the other logits are
            **ids,
        },
        "tokenizer_config.json": {
            "tokenizer_class": "MarianTokenizer",
            "eos_token": pieces[EOS],
            "unk_token": pieces[UNK],
            "pad_token": PAD,
            "model_max_length": MAX_SOURCE_TOKENS,
            "split_special_tokens": True,  # "</s>" inside a sentence is text, and does not end it
            "clean_up_tokenization_spaces": False,  # it would turn "a ." into "a."
        },
        "vocab.json": {piece: i for i, piece in enumerate(pieces)},
    }
    for name, content in documents.items():
        (folder / name).write_bytes(f"{json.dumps(content, indent=2)}\n".encode())
    (folder / "source.spm").write_bytes(tokenizer.model)
    (folder / "target.spm").write_bytes(tokenizer.model)
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(_weights(model), {"format": "pt"}))


def _architecture(config: ModelConfig) -> dict[str, Any]:
    return {
        **FAMILIES[config.norm],
        "vocab_size": config.vocab_size + 1,
        "d_model": config.d_model,
        "encoder_layers": config.layers,
        "decoder_layers": config.layers,
        "encoder_attention_heads": config.heads,
        "decoder_attention_heads": config.heads,
        "encoder_ffn_dim": config.d_ff,
        "decoder_ffn_dim": config.d_ff,
        "dropout": config.dropout,
        "attention_dropout": config.attention_dropout,
        "activation_dropout": config.relu_dropout,
        "activation_function": "relu",
        "normalize_before": config.norm == "pre",  # CTranslate2's converter reads these two
        "normalize_embedding": False,
        "scale_embedding": True,
        "tie_word_embeddings": True,
        "max_position_embeddings": MAX_POSITIONS,
        "forced_eos_token_id": None,  # a translation that reaches its length limit keeps its last token
    }


def _weights(model: Transformer) -> dict[str, np.ndarray]:
    vocab_size, d = model.embedding.shape
    weights = {
        "model.shared.weight": np.pad(float32(model.embedding)[:, feature_order(d)], ((0, 1), (0, 0))),  # [V + 1, d]
        "final_logits_bias": np.array([[0] * vocab_size + [PAD_LOGIT]], np.float32),  # [1, V + 1]
        **{name: float32(ours)[place].T for name, ours, place in places(model)},
    }
    if model.config.norm == "pre":  # Pegasus stores its sinusoids, and Marian computes them
        weights |= dict.fromkeys(POSITIONS, position_table(MAX_POSITIONS, d))
    return {name: np.ascontiguousarray(x) for name, x in weights.items()}  # safetensors would scramble a transpose


def feature_order(d: int) -> np.ndarray:
    """Marian's feature i is our feature order[i]."""
    return np.concatenate([np.arange(0, d, 2), np.arange(1, d, 2)])


def position_table(length: int, d: int) -> np.ndarray:
    return sinusoids(np.arange(length), d)[:, feature_order(d)].astype(np.float32)


def places(model: Transformer) -> Places:
    """Marian's name for each weight of the layers, our Tensor, and an index. Theirs is ours[index], transposed."""
    order = feature_order(model.config.d_model)

    def reader(name: str, W: Tensor, b: Tensor) -> Places:  # its inputs are the d_model features
        return [(f"{name}.weight", W, order), (f"{name}.bias", b, ...)]

    def writer(name: str, W: Tensor, b: Tensor) -> Places:  # its outputs are; a norm's gain is such a W too
        return [(f"{name}.weight", W, (..., order)), (f"{name}.bias", b, order)]

    def of_attention(name: str, attention: MultiHeadAttention, norm: LayerNorm) -> Places:
        return [
            *reader(f"{name}.q_proj", attention.W_Q, attention.b_Q),
            *reader(f"{name}.k_proj", attention.W_K, attention.b_K),
            *reader(f"{name}.v_proj", attention.W_V, attention.b_V),
            *writer(f"{name}.out_proj", attention.W_O, attention.b_O),
            *writer(f"{name}_layer_norm", norm.gain, norm.bias),
        ]

    def of_feed_forward(layer: str, network: FeedForward, norm: LayerNorm) -> Places:
        return [
            *reader(f"{layer}.fc1", network.W_1, network.b_1),
            *writer(f"{layer}.fc2", network.W_2, network.b_2),
            *writer(f"{layer}.final_layer_norm", norm.gain, norm.bias),
        ]

    found: Places = []
    for i, encoder in enumerate(model.encoder.layers):
        found += of_attention(f"model.encoder.layers.{i}.self_attn", encoder.self_attention, encoder.residual_1.norm)
        found += of_feed_forward(f"model.encoder.layers.{i}", encoder.feed_forward, encoder.residual_2.norm)
    for i, decoder in enumerate(model.decoder.layers):
        found += of_attention(f"model.decoder.layers.{i}.self_attn", decoder.self_attention, decoder.residual_1.norm)
        found += of_attention(
            f"model.decoder.layers.{i}.encoder_attn", decoder.cross_attention, decoder.residual_2.norm
        )
        found += of_feed_forward(f"model.decoder.layers.{i}", decoder.feed_forward, decoder.residual_3.norm)
    if model.config.norm == "pre":
        found += writer("model.encoder.layer_norm", model.encoder.norm.gain, model.encoder.norm.bias)
        found += writer("model.decoder.layer_norm", model.decoder.norm.gain, model.decoder.norm.bias)
    return found
