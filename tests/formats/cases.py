"""Models and sentences on which both formats are compared with our own code."""

import re
from dataclasses import replace

import numpy as np

from autograd import no_grad
from minitransformer import ModelConfig, Packed, Pairs, Transformer
from minitransformer.data.tokenizer import EOS
from minitransformer.errors import one_line
from minitransformer.tasks.translation.translator import EXTRA_LENGTH, MAX_SOURCE_TOKENS
from tests.support import ROOT, perturbed

LENGTHS = ([5, 2, 19, 8], [7, 3, 1, 22])  # of sources and of targets
LONGEST = ([MAX_SOURCE_TOKENS], [MAX_SOURCE_TOKENS - 1 + EXTRA_LENGTH])
SHAPES = {
    "even": (ModelConfig(layers=2, d_model=12, heads=3, d_ff=20), LENGTHS),
    "odd d_model": (ModelConfig(layers=2, d_model=9, heads=3, d_ff=7), LENGTHS),
    "pre-norm": (ModelConfig(layers=2, d_model=12, heads=3, d_ff=20, norm="pre", embedding_init=0.25), LENGTHS),
    "harmless flags": (
        ModelConfig(layers=1, d_model=8, heads=2, d_ff=4, d_k=4, d_v=4, attention_dropout=0.2, relu_dropout=0.3),
        LENGTHS,
    ),
    "longest sentences": (ModelConfig(layers=1, d_model=4, heads=1, d_ff=4), LONGEST),
}


def random_case(shape, tokenizer):
    """A model in which every weight matters, and some pairs."""
    config, lengths = SHAPES[shape]
    model = perturbed(Transformer(replace(config, vocab_size=len(tokenizer))))
    if shape == "even":  # gives one norm an input whose variance is near epsilon, so that a wrong epsilon shows
        layer = model.decoder[0]
        for p in (
            layer.residual_2.norm.gain,
            layer.residual_2.norm.bias,
            layer.feed_forward.b_1,
            layer.feed_forward.b_2,
        ):
            p.data *= 0.003
    rng = np.random.default_rng(0)
    sides = (Packed.of([*rng.integers(1, len(tokenizer), n - 1), EOS] for n in side) for side in lengths)
    return model.astype(np.float32), Pairs(*sides)


@no_grad()
def our_logits(model, pairs):
    return model(pairs.source, pairs.target)


def sentences_of(packed):
    return [ids.tolist() for ids in np.split(packed.ids, packed.starts[1:])]


def assert_greedy_agrees(translator, sentences, peer_search):
    """`peer_search(batch, limits)` returns texts of at most limits[i] tokens, as many as our own search allows."""
    sentences, theirs = sorted(sentences, key=len), []
    for start in range(0, len(sentences), 128):
        batch = sentences[start : start + 128]
        theirs += peer_search(batch, [len(translator.tokenizer.encode(text)) - 1 + EXTRA_LENGTH for text in batch])
    ours = translator.translate_ids(Packed.of(map(translator.source_ids, sentences)), beam=1)
    assert len(set(ours)) > 20, "a model that always says the same would prove nothing"
    assert np.mean([a == one_line(b).strip() for a, b in zip(ours, theirs, strict=True)]) >= 0.99


def run_documented_example(library):
    """Run the Python block of docs/pretrained.md that imports this library, and return its variables."""
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "pretrained.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (block,) = (block for block in blocks if re.search(rf"^(from|import) {library}\b", block, re.MULTILINE))
    variables = {}
    exec(block, variables)
    return variables
