"""The replayed step and the GPU's decoder go round the model's own code. So they serve only the modules they know."""

import functools
from typing import Any

import cupy
import numpy as np

from minitransformer.base import Model
from minitransformer.config import ModelConfig
from minitransformer.fast.twins import TWINS
from minitransformer.heads import Heads
from minitransformer.layers.packing import Packed
from minitransformer.model import DecoderLayer, EncoderLayer, LanguageModel, Transformer
from minitransformer.outline import behaviour, own_code
from minitransformer.parts import Function
from minitransformer.positions import Sinusoids
from minitransformer.sublayers import (
    FeedForward,
    Identity,
    Input,
    LayerNorm,
    MultiHeadAttention,
    Output,
    Residual,
    Stack,
)
from minitransformer.variations.lora import LoRA
from minitransformer.variations.rms_norm import RMSNorm
from minitransformer.variations.rotary import Rotary
from minitransformer.variations.swiglu import GEGLU, SwiGLU

FAILURES = (RuntimeError, TypeError, cupy.cuda.compiler.CompileException)
SOURCE_LENGTHS, TARGET_LENGTHS = np.array([5, 21, 1]), np.array([18, 3, 7])  # some end in the middle of a second tile
SWITCHES = ("is_scaled", "is_pre_norm", "epsilon", "start_token")
RECORDABLE = {  # a tape can hold all that these do, and they do the same at every step
    *(Transformer, LanguageModel, EncoderLayer, DecoderLayer, Stack, Residual, Identity, Input, Output, Heads),
    *(MultiHeadAttention, FeedForward, LayerNorm, Sinusoids, Function, RMSNorm, Rotary, SwiGLU, GEGLU, LoRA),
}


def is_recordable(model: Model) -> bool:
    modules = [model, *(x for _, x in model.named_modules())]
    is_known = all(behaviour(x)[0] in RECORDABLE for x in modules) and not own_code(model)
    return is_known and _is_all_fused(model, "pooled_cache")


def is_the_papers(model: Model) -> bool:
    """Has it the paper's modules in the paper's places?"""
    kind, c = behaviour(model)[0], model.config
    is_known = "decoder" in vars(model) and c.kv_heads in (None, c.heads) and not own_code(model)
    is_known &= all(vars(x).get("heads", c.heads) == c.heads for _, x in model.named_modules())
    return _is_all_fused(model, "replay") and is_known and _plan(model) == _papers_plan(kind, c.layers, c.norm)


def _is_all_fused(model: Model, but: str) -> bool:
    kernels: Any = model.kernels
    return type(kernels).__module__ == __package__ and kernels.twins >= TWINS.keys() - {"adam", "muon", but}


def _plan(model: Model) -> dict[str, object]:
    modules = {name: (behaviour(x), *map(vars(x).get, SWITCHES)) for name, x in model.named_modules()}
    return modules | {name: x is None for name, x in model.named_contents() if name not in modules}


@functools.cache
def _papers_plan(kind: type[Model], layers: int, norm: Any) -> dict[str, object]:
    return _plan(kind(ModelConfig(1, layers, 1, 1, 1, norm=norm)))


def small_batch(vocab_size: int) -> tuple[Packed, Packed]:
    """To try the fused code on."""
    rng = np.random.default_rng(0)
    source, target = (Packed(rng.integers(vocab_size, size=n.sum()), n) for n in (SOURCE_LENGTHS, TARGET_LENGTHS))
    return source, target
