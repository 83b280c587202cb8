"""The later parts' twins on the CPU compute what is written, and step aside for an edit."""

import math
from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor
from minitransformer import FAST_CPU, PLAIN, Noise, Transformer, add_adapters
from minitransformer.fast import twins
from minitransformer.fast.cpu import activations, loss
from minitransformer.variations.gelu import exact_gelu, gelu
from minitransformer.variations.swish import swish
from tests.support import SMALL_MODEL, calls_of, perturbed, random_pairs

BATCH = random_pairs([3, 20, 1], [4, 2, 18])
WRITTEN = {  # by file: a model that has the part, and the function that its twin stands for
    "gelu": ({"activation": "exact-gelu"}, "exact_gelu"),
    "swish": ({"activation": "swish"}, "swish"),
    "swiglu": ({"activation": "geglu"}, "__call__"),
    "rms_norm": ({"norm_kind": "rms"}, "__call__"),
    "rotary": ({"positions": "rotary", "kv_heads": 1}, "rotate"),
    "lora": ({"positions": "relative", "attention_dropout": 0.2}, "__rmatmul__"),
}


def test_the_exact_gelu_is_exact():
    x = np.linspace(-30, 30, 6001)
    expected = [0.5 * value * (1 + math.erf(value / math.sqrt(2))) for value in x]
    np.testing.assert_allclose(exact_gelu(Tensor(x)).data, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("written", [gelu, exact_gelu, swish])
def test_an_activation_is_right_across_blocks_and_far_from_0(written, monkeypatch):
    monkeypatch.setattr(activations, "BLOCK", 64)
    results = []
    for kernels in (PLAIN, FAST_CPU):
        x = Tensor(np.append(np.linspace(-12, 12, 200), [-1e4, 1e4]).reshape(2, -1), requires_grad=True)
        (y := kernels.part(written, x)).sum().backward()
        results.append([y.data, x.grad])
    np.testing.assert_allclose(*results, atol=1e-10)


@pytest.mark.parametrize("file", WRITTEN)
def test_the_written_code_runs_only_after_an_edit_and_gives_the_same(file, monkeypatch):
    (change, function), path, results = WRITTEN[file], f"minitransformer/variations/{file}.py", []
    for is_edited in (False, True):
        if is_edited:
            monkeypatch.setitem(twins.EDITED, path, "0123456789abcdef")
        model = Transformer(
            replace(SMALL_MODEL, **change), PLAIN if is_edited and file == "lora" else replace(FAST_CPU)
        )
        if file == "lora":
            add_adapters(model, 2, but=("positions",))
        perturbed(model)
        with calls_of() as calls:
            model.loss(BATCH.source, BATCH.target, 0.1, Noise(3)).backward()
        assert ((path, function) in calls) == is_edited
        results.append(np.concatenate([p.grad.ravel() for p in model.parameters() if p.requires_grad]))
    assert file not in twins.usable_twins(FAST_CPU)
    np.testing.assert_allclose(*results, atol=1e-9)


@pytest.mark.parametrize("rows", [3, 40])
def test_the_tables_gradient_is_right_in_pieces_and_adds_to_what_is_there(rows, monkeypatch):
    monkeypatch.setattr(loss, "PIECES", 5)
    batch, results = random_pairs([2], [rows]), []
    for kernels in (PLAIN, FAST_CPU):
        model = perturbed(Transformer(SMALL_MODEL, kernels))
        for weight in (1, 3):
            (weight * model.loss(batch.source, batch.target, 0.1)).backward()
        results.append(model.embedding.grad)
    np.testing.assert_allclose(*results, atol=1e-9)
