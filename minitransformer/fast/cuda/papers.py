"""The replayed step and the GPU's decoder go round the model's own code. So they serve only the paper's."""

import functools
from typing import Any

import cupy
import numpy as np

from minitransformer.base import Model
from minitransformer.config import ModelConfig
from minitransformer.fast.twins import TWINS
from minitransformer.layers.packing import Packed
from minitransformer.outline import behaviour, own_code

FAILURES = (RuntimeError, TypeError, cupy.cuda.compiler.CompileException)
SOURCE_LENGTHS, TARGET_LENGTHS = np.array([5, 21, 1]), np.array([18, 3, 7])  # some end in the middle of a second tile
SWITCHES = ("is_scaled", "is_pre_norm", "epsilon", "start_token")


def is_the_papers(model: Model, *but: str) -> bool:
    """Has it the paper's modules in the paper's places, and our kernels with every twin in use, but those named?"""
    kernels: Any = model.kernels
    kind, c = behaviour(model)[0], model.config
    is_all_fused = type(kernels).__module__ == __package__ and kernels.twins >= TWINS.keys() - {"adam", "muon", *but}
    is_known = "decoder" in vars(model) and c.kv_heads in (None, c.heads) and not own_code(model)
    is_known &= all(vars(x).get("heads", c.heads) == c.heads for _, x in model.named_modules())
    return is_all_fused and is_known and _plan(model) == _papers_plan(kind, c.layers, c.norm)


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
