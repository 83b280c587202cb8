"""Table 3's rows, and our departures from the paper."""

import json
from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor, gradcheck
from minitransformer import (
    FAST_CPU,
    PLAIN,
    LanguageModel,
    Noise,
    Packed,
    Trainer,
    TrainOptions,
    Transformer,
    UserError,
    load,
    run_training,
)
from minitransformer.decoding.cache import CachedDecoder
from minitransformer.errors import flag
from minitransformer.fast.cpu.decoder import PooledDecoder
from minitransformer.layers.dropout import Drop
from minitransformer.layers.packing import Layout
from tests.support import SMALL_MODEL, VARIATIONS, assert_same_run, command, merged, perturbed, random_pairs

each_variation = pytest.mark.parametrize("changes", VARIATIONS.values(), ids=VARIATIONS)
both_kernels = pytest.mark.parametrize("kernels", [PLAIN, FAST_CPU], ids=["plain", "fast"])
ONE_LAYER = replace(SMALL_MODEL, layers=1)


@each_variation
@both_kernels
def test_it_matches_finite_differences(kernels, changes):
    model, batch = perturbed(Transformer(replace(ONE_LAYER, **changes), kernels)), random_pairs([3, 5], [4, 2])
    assert gradcheck(
        lambda *_: model.loss(batch.source, batch.target, 0.1, Noise()), model.parameters(), max_elements=2
    )


@each_variation
@pytest.mark.parametrize("kind", [Transformer, LanguageModel])
def test_fast_matches_plain_and_the_option_changes_the_result(kind, changes):
    def outcome(kernels, config):
        model, batch = perturbed(kind(config, kernels)), random_pairs([3, 20, 1], [4, 2, 18])
        loss = model.loss(batch.source, batch.target, 0.1, Noise(3))
        loss.backward()
        return np.concatenate([loss.data.ravel(), *(p.grad.ravel() for p in model.parameters())])

    config = replace(SMALL_MODEL, dropout=0, **changes)
    expected = outcome(PLAIN, config)
    np.testing.assert_allclose(outcome(FAST_CPU, config), expected, atol=1e-10)
    assert expected[0] != outcome(PLAIN, replace(SMALL_MODEL, dropout=0))[0]


@each_variation
@pytest.mark.parametrize(("kernels", "cache"), [(PLAIN, CachedDecoder), (FAST_CPU, PooledDecoder)])
def test_decoding_from_a_cache_gives_the_training_loss(kernels, cache, changes):
    model, batch = perturbed(Transformer(replace(SMALL_MODEL, **changes), kernels)), random_pairs([4], [6])
    decoder = cache(model, batch.source)
    steps = zip(batch.target.shifted_right(), batch.target.ids, strict=True)
    total = sum(decoder.step(np.array([[previous]]))[0, 0, token] for previous, token in steps)
    assert -total == pytest.approx(model.loss(batch.source, batch.target).item())


@both_kernels
def test_tinys_recipe_matches_pytorch_step_by_step(kernels):
    """The same weights after each step also show that the benchmark gives PyTorch the same work."""
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle; install the extra `peers`")
    from benchmarks.torch_muon import TorchMuon
    from benchmarks.torch_transformer import PaddedBatch, TorchTransformer, as_ours, as_torch

    config = replace(SMALL_MODEL, norm="pre", dropout=0.0)
    ours, theirs = perturbed(Transformer(config, kernels)), TorchTransformer(config, torch.float64)
    theirs.load_state_dict(as_torch(ours.state_dict(), config))
    trainer, muon = Trainer(ours, threads=1, optimizer="muon", weight_decay=0.3), TorchMuon(theirs, 0.3)
    for step in range(4):
        batch = random_pairs([3, 19, 1, 7], [5, 2, 20, 7], seed=step)
        theirs.zero_grad()
        (loss := theirs(PaddedBatch.of(batch), 0.1)).backward()
        muon.step(0.01)
        assert float(trainer.step(batch, 0.01)) == pytest.approx(loss.item(), abs=1e-8)
        for name, x in as_ours(theirs.state_dict(), config).items():
            np.testing.assert_allclose(ours.state_dict()[name], x, atol=1e-8, err_msg=name)


@both_kernels
def test_attention_dropout_drops_whole_weights_and_keeps_their_mean(kernels):
    q, identity = Tensor(np.zeros((64, 2))), Tensor(np.eye(64))
    weights = kernels.multi_head(q, q, identity, Layout([64], [64]), 1, Drop(0.25, 7)).data
    np.testing.assert_allclose(np.unique(weights), [0, 1 / 64 / 0.75])
    assert (weights == 0).mean() == pytest.approx(0.25, abs=0.02)


def test_a_replaced_attention_and_dropout_serve_attention_dropout():
    shapes = []
    kernels = replace(
        FAST_CPU,
        attention=lambda q, k, v, mask, drop: PLAIN.attention(q, k, v, mask, drop),
        dropout=lambda x, p, key: (p and shapes.append(x.shape)) or x,
    )
    model = Transformer(replace(ONE_LAYER, dropout=0, attention_dropout=0.1, relu_dropout=0.1), kernels)
    model.encode(Packed.of([[1, 2, 3]]), Noise())
    assert shapes == [(1, 2, 3, 3), (3, 12)]


def test_a_sentence_past_the_learned_positions_is_refused():
    with pytest.raises(ValueError, match="learned 3 positions"):
        Transformer(replace(ONE_LAYER, learned_positions=3)).encode(Packed.of([[1, 2, 3, 4]]))


def test_the_flags_reach_the_run_which_resumes_translates_and_refuses_export(small, tmp_path):
    changes = VARIATIONS["all together"]
    flags = merged(*small, *(x for name, value in changes.items() for x in (flag(name), value)), "--max-length", 64)
    flags += ["--schedule", "inverse-sqrt", "--average", 1, "--save-every", 2]
    for out, steps in (("whole", 4), ("run", 2), ("run", 4)):
        assert command("train", *flags, "--out", tmp_path / out, "--steps", steps).status == 0
    run = tmp_path / "run"
    assert_same_run(run, tmp_path / "whole")
    assert changes.items() <= json.loads((run / "config.json").read_bytes())["model"].items()
    assert "--norm pre" in command("train", *merged(*flags, "--out", run, "--norm", "post")).refusal()

    translator = load(run, "cpu")
    (ids,) = translator.search(Packed.of([[5] * 30]), np.array([80]), beam=2, alpha=10)
    assert len(ids) == 64
    with pytest.raises(UserError, match=r"line 2 has .* tokens, over this model's --learned-positions 64"):
        translator.translate(["The dog.", "dog " * 70])
    assert command("attention", run, "The dog sleeps.", "--out", tmp_path / "a.html").status == 0
    assert "cannot express --d-k" in command("export", run, "--format", "marian", "--out", tmp_path / "x").refusal()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--heads 3 --d-k 4", "give both --d-k and --d-v"),
        ("--d-v 0", "--d-v must be a number above 0"),
        ("--attention-dropout 1", "--attention-dropout must be at least 0 and below 1"),
        ("--relu-dropout -0.1", "--relu-dropout must be at least 0"),
        ("--learned-positions 100", "fewer than --max-length 256"),
        ("--learned-positions 100000", "from 0 to 65,536"),
    ],
)
def test_a_mistaken_flag_is_named(small, tmp_path, flags, message):
    assert message in command("train", *merged(*small, *flags.split()), "--out", tmp_path / "run").refusal()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["task", "data", "preset", "norm"])
def test_a_choice_that_does_not_exist_is_refused_from_python_too(name, tmp_path):
    with pytest.raises(UserError, match=f"--{name} must be .* or .*, not 'other'"):
        run_training(TrainOptions(out=tmp_path / "run", steps=1, **{name: "other"}))
