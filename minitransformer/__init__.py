"""The Transformer of "Attention Is All You Need", on our own autograd engine. Start reading at `model.py`."""

import importlib
from typing import TYPE_CHECKING, Any

from minitransformer.console.name_clash import check_autograd

check_autograd()  # before anything imports it

from minitransformer import variations
from minitransformer.config import PRESETS, ModelConfig
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import UserError
from minitransformer.fast.cpu import FAST_CPU
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.model import Transformer
from minitransformer.module import Module
from minitransformer.parts import Optimizer, register
from minitransformer.runs.loading import load, load_generator
from minitransformer.tasks.generation.generator import Generator
from minitransformer.tasks.generation.model import LanguageModel
from minitransformer.tasks.parsing.parser import Parser
from minitransformer.tasks.translation.translator import Translator

if TYPE_CHECKING:
    from minitransformer.training.checks import check_part
    from minitransformer.training.options import TrainOptions
    from minitransformer.training.run import run_training
    from minitransformer.training.trainer import Trainer

__all__ = [
    "FAST_CPU",
    "PLAIN",
    "PRESETS",
    "Generator",
    "Kernels",
    "LanguageModel",
    "ModelConfig",
    "Module",
    "Noise",
    "Optimizer",
    "Packed",
    "Pairs",
    "Parser",
    "Sampling",
    "TrainOptions",
    "Trainer",
    "Transformer",
    "Translator",
    "UserError",
    "check_part",
    "load",
    "load_generator",
    "register",
    "run_training",
    "variations",
]

_TRAINING = {"TrainOptions": "options", "run_training": "run", "Trainer": "trainer", "check_part": "checks"}


def __getattr__(name: str) -> Any:
    """Training is imported when it is first asked for, so that `translate` starts sooner."""
    if name not in _TRAINING:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"minitransformer.training.{_TRAINING[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_TRAINING]
