"""The same model, built from PyTorch's own layers. It is the benchmarks' peer and the tests' oracle."""

import math
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from minitransformer import ModelConfig, Packed, Pairs, Transformer


class PaddedBatch(NamedTuple):
    source: torch.Tensor  # [B, Ls]
    source_padding: torch.Tensor | None  # [B, Ls], True for padding; None if there is none, which is faster
    target: torch.Tensor  # [B, Lt]
    real: torch.Tensor  # [T]: where the real targets are in target.ravel()

    @classmethod
    def of(cls, pairs: Pairs, device: str = "cpu") -> "PaddedBatch":
        (source, is_source), (target, is_target) = _pad(pairs.source), _pad(pairs.target)
        padding = None if is_source.all() else torch.tensor(~is_source, device=device)
        source, target, real = (torch.tensor(x, device=device) for x in (source, target, np.flatnonzero(is_target)))
        return cls(source, padding, target, real)


def _pad(sentences: Packed) -> tuple[np.ndarray, np.ndarray]:
    is_real = np.arange(sentences.lengths.max()) < sentences.lengths[:, None]
    ids = np.zeros(is_real.shape, np.int64)
    ids[is_real] = sentences.ids
    return ids, is_real


class TorchTransformer(nn.Module):
    def __init__(self, config: ModelConfig, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        d = config.d_model
        self.embedding = nn.Embedding(config.vocab_size, d, dtype=dtype)
        self.dropout = nn.Dropout(config.dropout)
        sizes, is_pre_norm = (d, config.heads, config.layers, config.layers, config.d_ff), config.norm == "pre"
        with warnings.catch_warnings(action="ignore"):  # that pre-norm has no quick path for inference
            self.layers = nn.Transformer(*sizes, config.dropout, batch_first=True, norm_first=is_pre_norm, dtype=dtype)
        # PyTorch adds three things that the paper does not have: a last norm, and dropout on attention and on the ReLU.
        if not is_pre_norm:
            self.layers.encoder.norm = self.layers.decoder.norm = None
        for layer in (*self.layers.encoder.layers, *self.layers.decoder.layers):
            layer.dropout = nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
        angles = torch.arange(1024.0, dtype=dtype)[:, None] * 10000 ** (-torch.arange(0, d, 2, dtype=dtype) / d)
        self.register_buffer("sinusoids", torch.stack([angles.sin(), angles.cos()], -1).flatten(1), persistent=False)

    def forward(self, batch: PaddedBatch, smoothing: float) -> torch.Tensor:
        """The loss per target token. Only real tokens are projected to the vocabulary."""
        scale, length = math.sqrt(self.embedding.embedding_dim), batch.target.shape[1]
        x = self.embedding(batch.source) * scale
        y = functional.pad(self.embedding(batch.target[:, :-1]) * scale, (0, 0, 1, 0))  # starts from a zero vector
        y = self.layers(
            self.dropout(x + self.sinusoids[: x.shape[1]]),
            self.dropout(y + self.sinusoids[:length]),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(length, y.device, y.dtype),
            tgt_is_causal=True,  # which already hides the target's padding from its real tokens
            src_key_padding_mask=batch.source_padding,
            memory_key_padding_mask=batch.source_padding,
        )
        logits = functional.linear(y.flatten(0, 1).index_select(0, batch.real), self.embedding.weight)
        return functional.cross_entropy(logits, batch.target.ravel()[batch.real], label_smoothing=smoothing)


def as_torch(ours: Mapping[str, np.ndarray], config: ModelConfig) -> dict[str, torch.Tensor]:
    """Rename our weights, or their gradients, to PyTorch's. Its matrices are transposed, and Q, K and V are joined."""
    theirs = {"embedding.weight": ours["embedding"]}
    for stack in ("encoder", "decoder"):
        if config.norm == "pre":
            theirs[f"layers.{stack}.norm.weight"] = ours[f"{stack}.norm.gain"]
            theirs[f"layers.{stack}.norm.bias"] = ours[f"{stack}.norm.bias"]
        attentions = {"self_attention": "self_attn"} | (
            {"cross_attention": "multihead_attn"} if stack == "decoder" else {}
        )
        for i in range(config.layers):
            our, their = f"{stack}.{i}", f"layers.{stack}.layers.{i}"
            for name, attn in attentions.items():
                theirs[f"{their}.{attn}.in_proj_weight"] = np.vstack([ours[f"{our}.{name}.W_{x}"].T for x in "QKV"])
                theirs[f"{their}.{attn}.in_proj_bias"] = np.hstack([ours[f"{our}.{name}.b_{x}"] for x in "QKV"])
                theirs[f"{their}.{attn}.out_proj.weight"] = ours[f"{our}.{name}.W_O"].T
                theirs[f"{their}.{attn}.out_proj.bias"] = ours[f"{our}.{name}.b_O"]
            for n in (1, 2):
                theirs[f"{their}.linear{n}.weight"] = ours[f"{our}.feed_forward.W_{n}"].T
                theirs[f"{their}.linear{n}.bias"] = ours[f"{our}.feed_forward.b_{n}"]
            for n in range(1, len(attentions) + 2):
                theirs[f"{their}.norm{n}.weight"] = ours[f"{our}.residual_{n}.norm.gain"]
                theirs[f"{their}.norm{n}.bias"] = ours[f"{our}.residual_{n}.norm.bias"]
    return {name: torch.tensor(x) for name, x in theirs.items()}


def as_ours(theirs: Mapping[str, torch.Tensor], config: ModelConfig) -> dict[str, np.ndarray]:
    """The way back: number our weights, and see where `as_torch` puts each number."""
    numbers, count = {}, 0
    for name, p in Transformer(config).named_parameters():
        numbers[name], count = count + np.arange(p.size).reshape(p.shape), count + p.size
    flat = np.empty(count, theirs["embedding.weight"].numpy().dtype)
    for name, places in as_torch(numbers, config).items():
        flat[places.numpy()] = theirs[name].numpy()
    return {name: flat[places] for name, places in numbers.items()}
