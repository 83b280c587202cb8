"""Products in bfloat16 on a CPU."""

from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest

from minitransformer import FAST_CPU, PLAIN, Trainer, Transformer, UserError, add_adapters
from minitransformer.fast import choose
from minitransformer.fast.cpu import bfloat16, loss
from minitransformer.fast.cpu.bfloat16 import Bfloat16, why_no_bfloat16
from tests.support import SMALL_MODEL, assert_same_run, command, perturbed, random_pairs

needs_it = pytest.mark.skipif(bool(why_no_bfloat16()), reason=f"bfloat16: {why_no_bfloat16()}")
NARROW = replace(FAST_CPU, precision="bfloat16")


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(bfloat16, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(loss, "CHUNK_ROWS", 4)
    monkeypatch.setattr(loss, "PIECES", 7)


def rounded(x):
    """To the nearest bfloat16, and a tie to the even one."""
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(np.float32).astype(np.float64)


@needs_it
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 5, 3), (3, 1, 5), (5, 3, 1), (37, 65, 129), (300, 257, 64)])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda x: x.repeat(2, 1)[:, ::2]])
def test_a_product_is_that_of_the_rounded_matrices(sizes, layout):
    (M, K, N), rng = sizes, np.random.default_rng(0)
    a, b = rng.standard_normal((M, K), np.float32), rng.standard_normal((K, N), np.float32)
    A, B, expected = Bfloat16.of(layout(a)), Bfloat16.of(layout(b)), rounded(a) @ rounded(b)
    np.testing.assert_allclose(A @ B, expected, atol=1e-4)
    np.testing.assert_allclose(B.T @ A.T, expected.T, atol=1e-4)
    np.testing.assert_allclose(B[:, N // 2 :].T @ A.T, expected.T[N // 2 :], atol=1e-4)
    np.testing.assert_allclose(B[:, -1:].T @ A.T, expected.T[-1:], atol=1e-4)


def trained(kernels, lengths, change=None, lora=0, threads=1):
    model = Transformer(replace(SMALL_MODEL, **change or {}), kernels)
    if lora:
        add_adapters(model, lora)
    trainer, batch = (
        Trainer(perturbed(model).astype(np.float32), threads=threads),
        random_pairs(lengths, lengths, SMALL_MODEL.vocab_size),
    )
    for name, p in model.named_parameters():
        p.data *= 0.1 if name.endswith(".B") else 1  # or attention is so sharp that rounding changes where it looks
    before = trainer.validate(batch)
    trainer.step(batch, 1e-3)
    return before, trainer.weights.grad


@needs_it
@pytest.mark.parametrize("lengths", [[3, 4], [30] * 20], ids=["few rows", "two lanes"])
@pytest.mark.parametrize(("change", "lora"), [({}, 0), ({"activation": "swiglu", "norm": "pre"}, 0), ({}, 2)])
def test_gradients_are_close_and_repeat_and_validation_is_exact(at_any_size, lengths, change, lora):
    (valid, exact), (same, found), (_, again) = (
        trained(k, lengths, change, lora, 2) for k in (FAST_CPU, NARROW, NARROW)
    )
    assert 1e-4 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < 0.1
    assert valid == same and np.array_equal(found, again)


@needs_it
def test_small_matrices_are_not_rounded():
    np.testing.assert_array_equal(trained(NARROW, [3, 4])[1], trained(FAST_CPU, [3, 4])[1])


@needs_it
def test_a_run_says_so_and_resumes_bit_for_bit(small, monkeypatch, tmp_path):
    monkeypatch.setattr(bfloat16, "FEWEST_WEIGHTS", 0)
    flags = [*small, "--schedule", "inverse-sqrt", "--average", 1, "--save-every", 2, "--precision", "bfloat16"]
    for out, steps in (("whole", 4), ("run", 2), ("run", 4)):
        assert "on cpu (bfloat16)" in command("train", *flags, "--steps", steps, "--out", tmp_path / out).err
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_a_cpu_takes_it_only_when_asked_and_says_what_it_lacks(monkeypatch):
    assert choose.choose_precision("auto", "fast", "cpu") == "float32"
    for kernels in ("plain", PLAIN):
        with pytest.raises(UserError, match="only --kernels fast has it"):
            choose.choose_precision("bfloat16", kernels, "cpu")
    monkeypatch.setattr(bfloat16, "_library", lambda: metadata.files("not-installed"))
    with pytest.raises(UserError, match="needs the extra `bfloat16`"):
        choose.choose_precision("bfloat16", "fast", "cpu")
