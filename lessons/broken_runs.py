"""The runs that lesson 23 asks you to diagnose. THIS FILE GIVES THE ANSWERS AWAY: do the exercise before you read on.

`python -m lessons.broken_runs` trains them all, and stores their curves and translations in `broken_runs.json`.
The lesson only reads that file. The text is the synthetic grammar's short sentences, with one token for each word.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Tensor, no_grad
from minitransformer import FAST_CPU, ModelConfig, Module, MultiHeadAttention, Packed, Pairs, Positions, Transformer
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.layers.packing import Layout
from minitransformer.optim import Adam, inverse_sqrt_schedule

STORE = Path(__file__).with_suffix(".json")
STEPS, WARMUP, PEAK, BATCH = 600, 40, 0.01, 32
VALIDATION_PAIRS, VALIDATE_EVERY = 200, 20
LONGEST = 8  # words in a translation
SAMPLES = {
    "the dog sees the cat": "der hund sieht die katze",
    "the cat sees the dog": "die katze sieht den hund",
    "my old teacher has laughed": "mein alter lehrer hat gelacht",
    "today a child buys the apples": "heute kauft ein kind die äpfel",
}


@dataclass(frozen=True)
class Text:
    words: list[str]
    training: Pairs
    validation: Pairs
    samples: Packed


@functools.cache
def text() -> Text:
    (corpus,) = synthetic_corpus((20_000,))
    short = [[side.lower().rstrip(".").split() for side in pair] for pair in corpus if len(pair[0].split()) <= 6]
    words = ["<end>", *sorted({word for pair in short for side in pair for word in side})]
    ids = {word: i for i, word in enumerate(words)}

    def pack(sentences: list[list[str]]) -> Packed:
        return Packed.of([*(ids[word] for word in sentence), 0] for sentence in sentences)

    pairs = Pairs(pack([english for english, _ in short]), pack([german for _, german in short]))
    validation, training = map(pairs.select, np.split(np.arange(len(pairs)), [VALIDATION_PAIRS]))
    return Text(words, training, validation, pack([english.split() for english in SAMPLES]))


class Unmasked(Module):
    """Stands in for an attention, and lets each word see its whole sentence."""

    def __init__(self, attention: MultiHeadAttention) -> None:
        self.attention = attention

    def __call__(self, x: Tensor, memory: Tensor, layout: Layout) -> Tensor:
        return self.attention(x, memory, Layout(layout.query_lengths, layout.key_lengths, causal=False))


class OnePosition(Positions):
    """Every token is given one and the same vector: the sinusoid of position 0."""

    def __init__(self, d_model: int) -> None:
        self.first = np.arange(d_model, dtype=np.float32) % 2

    def vectors(self, positions: np.ndarray) -> np.ndarray:
        return np.tile(self.first, (len(positions), 1))


@dataclass(frozen=True)
class Recipe:
    """The defaults make the healthy run."""

    fault: str = "none"  # as the exercise names it
    has_positions: bool = True
    has_causal_mask: bool = True
    peak: float = PEAK
    zero_gradients: bool = True
    target_offset: int = 0  # in training, source i is paired with target i + offset


RECIPES = {
    "healthy": Recipe(),
    "A": Recipe("pairs out of line", target_offset=1),
    "B": Recipe("rate too low", peak=PEAK / 100),
    "C": Recipe("no positions", has_positions=False),
    "D": Recipe("gradients never zeroed", zero_gradients=False),
    "E": Recipe("no causal mask", has_causal_mask=False),
    "F": Recipe("rate too high", peak=PEAK * 100),
}


def train(recipe: Recipe, steps: int = STEPS) -> dict[str, Any]:
    """One run's curves and translations. All runs start from the same weights, and draw the same source sentences."""
    data, rng = text(), np.random.default_rng(0)
    config = ModelConfig(len(data.words), layers=1, d_model=32, heads=4, d_ff=64, dropout=0)
    model = Transformer(config, FAST_CPU, seed=0)
    if not recipe.has_positions:
        model.positions = OnePosition(config.d_model)
    if not recipe.has_causal_mask:
        for layer in model.decoder:
            layer.self_attention = Unmasked(layer.self_attention)
    optimizer = Adam(model.parameters())
    losses, lengths, validation = [], [], [_loss(model, data.validation)]
    for step in range(1, steps + 1):
        rows = rng.integers(len(data.training), size=BATCH)
        source = data.training.source.select(rows)
        target = data.training.target.select((rows + recipe.target_offset) % len(data.training))
        if recipe.zero_gradients:
            optimizer.zero_grad()
        loss = model.loss(source, target) / len(target.ids)
        loss.backward()
        losses.append(float(loss))
        lengths.append(sum(float((p.grad**2).sum()) for p in optimizer.parameters if p.grad is not None) ** 0.5)
        optimizer.lr = inverse_sqrt_schedule(step, recipe.peak, WARMUP)
        optimizer.step()
        if step % VALIDATE_EVERY == 0:
            validation.append(_loss(model, data.validation))

    wanted = [row.tolist() for row in np.split(data.validation.target.ids, data.validation.target.starts[1:])]
    right = [ours == theirs for ours, theirs in zip(_translate(model, data.validation.source), wanted, strict=True)]
    return {
        "training loss": _rounded(losses),
        "gradient length": _rounded(lengths),
        "validation loss": _rounded(validation),
        "exactly right": sum(right) / len(right),
        "translations": [" ".join(data.words[i] for i in ids if i) for ids in _translate(model, data.samples)],
    }


@no_grad()
def _loss(model: Transformer, pairs: Pairs) -> float:
    return float(model.loss(pairs.source, pairs.target)) / pairs.tokens


@no_grad()
def _translate(model: Transformer, source: Packed) -> list[list[int]]:
    """Greedy search, up to and including the end token. It uses no cache, which is valid only with a causal mask."""
    written = np.zeros((len(source), LONGEST), int)
    for t in range(LONGEST):
        logits = model(source, Packed.of(written[:, : t + 1])).data.reshape(len(source), t + 1, -1)
        written[:, t] = logits[:, t].argmax(-1)
    return [row[: row.index(0) + 1] if 0 in row else row for row in written.tolist()]


def _rounded(values: list[float]) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


def stored_runs() -> dict[str, dict[str, Any]]:
    """What `train` returned for the healthy run, and for each letter."""
    return dict(json.loads(STORE.read_text("utf-8")))


def main() -> None:
    lines = []
    for name, recipe in RECIPES.items():
        print(f"Training run {name}", flush=True)
        fields = [f"    {json.dumps(k)}: {json.dumps(v, separators=(',', ':'))}" for k, v in train(recipe).items()]
        lines.append(f'  "{name}": {{\n' + ",\n".join(fields) + "\n  }")
    STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8", newline="\n")


if __name__ == "__main__":
    main()
