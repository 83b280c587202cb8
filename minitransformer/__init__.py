"""The Transformer of "Attention Is All You Need", on our own autograd engine. Start reading at `model.py`."""

from minitransformer.console.start_up import start_of_imports

start_of_imports()

import importlib
from typing import TYPE_CHECKING, Any

from minitransformer.console.name_clash import check_autograd

check_autograd()  # before anything imports it

from minitransformer import fingerprints, variations  # noqa: F401  (an edit counts as it was when Python read it)
from minitransformer.call import add_loss, current_call
from minitransformer.config import PRESETS, ModelConfig
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import UserError
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.model import EncoderModel, LanguageModel, Transformer
from minitransformer.module import Module
from minitransformer.optim import Optimizer
from minitransformer.parts import register
from minitransformer.positions import Positions
from minitransformer.sublayers import FeedForward, MultiHeadAttention
from minitransformer.training.trainer import Trainer
from minitransformer.variations.lora import add_adapters, merge_adapters

# All the above needs only NumPy. The rest is imported when it is first asked for.
if TYPE_CHECKING:
    from minitransformer.fast.cpu import FAST_CPU
    from minitransformer.runs.loading import load, load_generator
    from minitransformer.tasks.classification.classifier import Classifier
    from minitransformer.tasks.generation.generator import Generator
    from minitransformer.tasks.parsing.parser import Parser
    from minitransformer.tasks.translation.translator import Translator
    from minitransformer.training.checks import check_part
    from minitransformer.training.options import TrainOptions
    from minitransformer.training.run import run_training

__all__ = [
    "FAST_CPU",
    "PLAIN",
    "PRESETS",
    "Classifier",
    "EncoderModel",
    "FeedForward",
    "Generator",
    "Kernels",
    "LanguageModel",
    "ModelConfig",
    "Module",
    "MultiHeadAttention",
    "Noise",
    "Optimizer",
    "Packed",
    "Pairs",
    "Parser",
    "Positions",
    "Sampling",
    "TrainOptions",
    "Trainer",
    "Transformer",
    "Translator",
    "UserError",
    "add_adapters",
    "add_loss",
    "check_part",
    "current_call",
    "load",
    "load_generator",
    "merge_adapters",
    "register",
    "run_training",
    "variations",
]

_HOMES = {
    "FAST_CPU": "fast.cpu",
    "load": "runs.loading",
    "load_generator": "runs.loading",
    "Classifier": "tasks.classification.classifier",
    "Generator": "tasks.generation.generator",
    "Parser": "tasks.parsing.parser",
    "Translator": "tasks.translation.translator",
    "check_part": "training.checks",
    "TrainOptions": "training.options",
    "run_training": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"minitransformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
