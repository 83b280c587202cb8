"""The flags, and the text that every part works on."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from minitransformer import PRESETS, ModelConfig
from minitransformer.data.text import TextPairs
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.fast.threads import usable_cores
from minitransformer.tasks.translation import DataName
from minitransformer.tasks.translation.datasets import load_dataset

Part = Literal[
    "quality",
    "time-to-score",
    "start",
    "translate-run",
    "translate-tiny",
    "translate-base",
    "translate-t5",
    "train-tiny",
    "train-base",
    "train-long",
    "train-parts",
    "tune-minilm",
    "tune-gpt2",
    "tune-lora",
    "generate",
    "growth",
]
Extra = Literal["tenfold", "workers", "data-scale"]  # these need no peer, and run only when they are named


@dataclass(frozen=True)
class Options:
    """Run us and each peer in turn on the same work. Let nothing else run meanwhile."""

    parts: tuple[Literal[Part, Extra], ...] = get_args(Part)
    """Which of the measurements to make. tenfold, workers and data-scale run only if they are named."""
    data_dir: Path | None = None
    """A folder that holds multi30k/; otherwise it is downloaded. data-scale needs wmt14-train-sample/ in it."""
    run: Path | None = None
    """The trained run that start and translate-run use (otherwise the one that quality trains)."""
    out: Path = Path("runs/bench")
    """Where the table and that run go."""
    threads: int = field(default_factory=usable_cores)
    """For every side."""
    compile: bool = True
    """Race torch.compile as well as eager. It needs a C++ compiler, and many minutes for each model."""
    rehearse: bool = False
    """Run every part at a very small size, on synthetic text. Its figures mean nothing."""

    @property
    def data(self) -> DataName:
        return "synthetic" if self.rehearse else "multi30k-en-de"

    @property
    def trained(self) -> Path:
        return self.run or self.out / "run"

    def config(self, preset: str) -> ModelConfig:
        return replace(PRESETS["toy"], layers=1, vocab_size=400) if self.rehearse else PRESETS[preset]


@functools.cache
def text(options: Options) -> tuple[TextPairs, TextPairs]:
    """The training pairs and the validation pairs."""
    dataset = load_dataset(options.data, options.data_dir, print)
    return list(dataset.train())[: 500 if options.rehearse else None], dataset.valid or []


@functools.cache
def tokenizer_for(preset: str, options: Options) -> Tokenizer:
    return Tokenizer.train([side for pair in text(options)[0] for side in pair], options.config(preset).vocab_size)
