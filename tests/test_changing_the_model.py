"""Changes made from Python are obeyed everywhere, or refused by name. For saved edits, see fast/test_twins.py."""

import json
from dataclasses import replace

import numpy as np
import pytest

from autograd import concatenate, log_softmax
from minitransformer import (
    FAST_CPU,
    PLAIN,
    Kernels,
    Trainer,
    TrainOptions,
    Transformer,
    Translator,
    UserError,
    load,
    run_training,
)
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.cache import CachedDecoder
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.cpu import CpuKernels
from minitransformer.optim import Adam
from tests.support import SMALL_MODEL, calls_of, command, lively, perturbed, random_pairs

BATCH = random_pairs([3, 20, 1], [4, 2, 18])


def rotating_attention(q, k, v, mask):
    def rotated(x):
        angles, a, b = np.arange(x.shape[-2])[:, None], x[..., :2], x[..., 2:]
        return concatenate([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], axis=-1)

    return PLAIN.attention(rotated(q), rotated(k), v, mask)


def own_layer_norm(x, gain, bias):
    return gain * x.tanh() + bias


class OwnLogits(Transformer):
    def logits(self, y):
        return super().logits(y)[:, ::-1] * 3


class PlainHeads(CpuKernels):
    def multi_head(self, *arguments):
        return Kernels.multi_head(self, *arguments)


class OwnNorm(CpuKernels):
    def norm(self, x, gain, bias, epsilon):
        return own_layer_norm(x, gain, bias)


class OwnProduct(CpuKernels):
    def logits(self, x, table, bias=None):
        return -x @ table.T


def searched(model, beam):
    return Translator(model, Tokenizer, threads=1).search(BATCH.source, np.array([6, 9, 7]), beam, alpha=3)


def loss_of(model):
    return float(model.loss(BATCH.source, BATCH.target))


def test_an_attention_that_counts_positions_itself_decodes_as_it_trained():
    model = perturbed(Transformer(SMALL_MODEL, replace(FAST_CPU, attention=rotating_attention)))
    pair = random_pairs([5], [9])

    def error(decoder):
        stepwise = [decoder.step(np.array([[token]]))[0, 0] for token in pair.target.shifted_right()]
        return abs(stepwise - log_softmax(model(pair.source, pair.target)).data).max()

    assert error(choose_decoder(model, 1)(model, pair.source)) < 1e-12
    assert error(CachedDecoder(model, pair.source)) > 1e-3


@pytest.mark.parametrize(
    ("kind", "fast", "plain"),
    [
        (OwnLogits, FAST_CPU, PLAIN),
        (Transformer, PlainHeads(), PLAIN),
        (Transformer, OwnNorm(), replace(PLAIN, layer_norm=own_layer_norm)),
        (Transformer, OwnProduct(), type("Negated", (Kernels,), {"logits": OwnProduct.logits})()),
    ],
    ids=["the model's logits", "multi_head", "norm", "the kernels' logits"],
)
def test_an_overridden_method_is_used_by_the_loss_and_by_every_search(kind, fast, plain):
    ours, expected = (lively(kind(SMALL_MODEL, kernels).astype(np.float64)) for kernels in (fast, plain))
    log_p = log_softmax(expected(BATCH.source, BATCH.target)).data
    assert loss_of(ours) == pytest.approx(-log_p[np.arange(BATCH.tokens), BATCH.target.ids].sum())
    assert [searched(ours, beam) for beam in (1, 4)] == [searched(expected, beam) for beam in (1, 4)]


@pytest.mark.parametrize("norm", ["post", "pre"])
def test_assigned_kernels_are_used_also_by_a_trainers_other_threads(norm):
    config, own = replace(SMALL_MODEL, norm=norm), replace(FAST_CPU, layer_norm=own_layer_norm)
    batch = random_pairs([20] * 30, [20] * 30)
    assigned, born, unchanged = (Trainer(Transformer(config, k), threads=2) for k in (FAST_CPU, own, FAST_CPU))
    for trainer in (assigned, born, unchanged):
        trainer.step(batch, lr=0)  # which makes the second thread's copy of the model
    assigned.model.kernels = own
    assert assigned.step(batch, 0) == born.step(batch, 0) != unchanged.step(batch, 0)
    np.testing.assert_array_equal(assigned.weights.grad, born.weights.grad)


def test_a_plain_step_crosses_at_most_19_files():
    trainer = Trainer(Transformer(SMALL_MODEL, PLAIN), threads=1)
    with calls_of() as calls:
        trainer.step(BATCH, 0.01)
    files = {file for file, _ in calls if file.startswith("minitransformer/")}
    assert "minitransformer/layers/attention.py" in files and len(files) <= 19, sorted(files)


@pytest.fixture
def train(text, tmp_path):
    def train(steps, **own):
        sizes = {"layers": 1, "d_model": 16, "heads": 2, "d_ff": 32, "vocab_size": 420, "batch_tokens": 200}
        options = TrainOptions(train=text, out=tmp_path / "run", steps=steps, threads=1, device="cpu", **sizes)
        return run_training(options, **own).path

    return train


@pytest.mark.parametrize(
    ("name", "kernels"), [("layer_norm", replace(FAST_CPU, layer_norm=own_layer_norm)), ("norm", OwnNorm())]
)
def test_a_run_needs_the_kernels_that_trained_it(train, name, kernels, tmp_path):
    run = train(1, kernels=kernels)
    with pytest.raises(UserError, match=f"trained with your own {name},"):
        load(run, "cpu")
    assert f"your own {name}," in command("export", run, "--format", "marian", "--out", tmp_path / "out").refusal()
    with pytest.raises(UserError, match=f"started with your own {name};"):
        train(2)
    assert load(train(2, kernels=kernels), kernels=kernels).model.kernels is kernels


def test_an_optimiser_of_your_own_is_needed_only_to_resume(train, tmp_path):
    run = train(1, optimizer=lambda weights: Adam(weights, betas=(0.5, 0.5)))
    with pytest.raises(UserError, match="started with your own optimizer;"):
        train(2)
    assert len(load(run, "cpu").translate(["A dog."], beam=1)) == 1
    assert command("export", run, "--format", "marian", "--out", tmp_path / "out").status == 0


def test_a_run_takes_on_other_code_only_if_it_is_too_old_to_have_kept_a_record(train):
    own, file = replace(FAST_CPU, layer_norm=own_layer_norm), train(1) / "config.json"
    with pytest.raises(UserError, match="started without your own layer_norm;"):
        train(2, kernels=own)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"has_full_record": False}))
    train(2, kernels=own)
    with pytest.raises(UserError, match="started with your own layer_norm;"):
        train(3)


def test_an_unknown_setting_is_called_what_it_is(train):
    run = train(1)
    stored = json.loads((run / "config.json").read_text())
    stored["model"]["experts"] = 8
    (run / "config.json").write_text(json.dumps(stored))
    assert "has the setting experts" in command("translate", run, "--device", "cpu").refusal()


def test_opening_a_run_executes_nothing_in_it(train, tmp_path):
    run, mark = train(1), tmp_path / "executed"
    for name in ("idea.py", "plugin.py", "__init__.py"):
        (run / name).write_text(f"open({str(mark)!r}, 'w').close()")
    stored = json.loads((run / "config.json").read_text())
    stored["flags"]["plugin"] = [[str(run / "idea.py")]]
    (run / "config.json").write_text(json.dumps(stored))
    assert command("translate", run, "--device", "cpu").status == 0
    command("train", "--out", run, "--steps", 2, "--device", "cpu")
    for name in ("idea", str(run / "idea.py")):
        stored["model"]["activation"] = name
        (run / "config.json").write_text(json.dumps(stored))
        assert f"--activation {name}, which is not" in command("translate", run, "--device", "cpu").refusal()
    assert not mark.exists()
    assert command("translate", run, "--plugin", run / "idea.py").status == 1 and mark.exists()
