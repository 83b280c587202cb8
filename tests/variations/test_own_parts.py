"""A user's own parts: `register`, `check_part` and `--plugin`."""

import numpy as np
import pytest

from autograd import Tensor, op
from minitransformer import PLAIN, Module, Optimizer, UserError, check_part, register
from minitransformer.parts import OF_TRAINING, SETTINGS, run_plugins
from tests.support import assert_same_run, command, metrics

PLUGIN = """
from __future__ import annotations
from dataclasses import dataclass
import numpy as np
from autograd import Tensor, relu
from minitransformer import PLAIN, FeedForward, Module, Optimizer, add_loss, register

@dataclass
class Settings:
    window: int = 3

@register("activation", "mine")
def squared_relu(x):
    return relu(x) ** 2

@register("norm", "mine")
class DynamicTanh(Module):
    def __init__(self, config, rng):
        self.alpha = Tensor(np.full(config.d_model, 0.5, np.float32), requires_grad=True)

    def __call__(self, x):
        return (self.alpha * x).tanh()

@register("positions", "mine")
class ALiBi(Module):
    def __init__(self, config, rng):
        self.slopes = 2 ** (-8 * np.arange(1, config.heads + 1) / config.heads)[:, None, None]

    def bias(self, place):
        return -self.slopes * abs(place.key_positions - place.query_positions)

@register("attention", "mine")
def local(q, k, v, mask, place, **extras):
    near = abs(place.key_positions - place.query_positions) <= Settings().window
    return PLAIN.attention(q, k, v, mask if place.kind == "cross" else mask & near, **extras)

@register("feed-forward", "mine")
class Sparse(Module):
    def __init__(self, config, rng, weight=0.1):
        self.inner, self.weight = FeedForward(config, rng), weight

    def __call__(self, x):
        y = self.inner(x)
        add_loss("sparse", self.weight * (y * y).mean(-1))
        return y

@register("loss", "mine")
def small_logits(logits, targets):
    return (logits * logits).mean(-1)

@register("schedule", "mine")
def constant(step, peak, warmup, progress, share=0.5):
    return peak * share

@register("optimizer", "mine")
class Signum(Optimizer):
    def update(self, name, w, g, state):
        state["count"] = state.get("count", 0) + 1
        state["m"] = 0.9 * state.get("m", 0) + g
        w -= self.lr * np.sign(state["m"]) / state["count"] ** 0.5
"""
FLAGS = {kind: "--" + setting.replace("_", "-") for kind, setting in SETTINGS.items()}


@pytest.fixture
def plugin(tmp_path):
    (path := tmp_path / "idea.py").write_text(PLUGIN)
    return path


@pytest.mark.parametrize("kind", FLAGS)
def test_a_right_part_passes_the_checks(kind, plugin):
    run_plugins([plugin])
    check_part(kind, "mine", examples=2)


@op
def wrong_backward(x):
    return np.tanh(x), lambda dy: (dy * (1 - np.tanh(x) ** 2) * 0.9,)


def sees_its_future(q, k, v, mask, place):
    return PLAIN.attention(q, k, v, mask.any(-2, keepdims=True))


def sees_other_sentences(x):
    return x - x.mean(0)


class Positions(Module):
    def __init__(self, config, rng):
        pass


class CountsInItsBias(Positions):
    def bias(self, place):
        return -abs(place.key_positions - np.arange(place.query_positions.shape[2])[:, None])


class CountsInItsRotation(Positions):
    def rotate(self, x, positions):
        return x * np.cos(np.arange(len(x)))[:, None, None]


class DetachedWeight(Positions):
    def __init__(self, config, rng):
        self.slope = Tensor(np.ones(1, np.float32), requires_grad=True)

    def bias(self, place):
        return self.slope.detach() * (place.key_positions - place.query_positions)


class HiddenState(Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters)
        self.m = dict.fromkeys(parameters, 0)

    def update(self, name, w, g, state):
        self.m[name] = 0.9 * self.m[name] + g
        w -= self.lr * self.m[name]


class NotInPlace(Optimizer):
    def update(self, name, w, g, state):
        w = w - self.lr * g


@pytest.mark.parametrize(
    ("kind", "part", "message"),
    [
        ("activation", wrong_backward, "The op at fault is wrong_backward"),
        ("positions", DetachedWeight, "look for a detach"),
        ("attention", sees_its_future, "sees its future"),
        ("norm", sees_other_sentences, "other sentences"),
        ("positions", CountsInItsBias, "counts positions itself"),
        ("positions", CountsInItsRotation, "counts positions itself|other sentences"),
        ("optimizer", HiddenState, "keeps state outside"),
        ("optimizer", NotInPlace, "does not move"),
    ],
)
def test_the_checks_catch_a_planted_fault(kind, part, message):
    register(kind, "faulty")(part)
    with pytest.raises(AssertionError, match=message):
        check_part(kind, "faulty")


@pytest.mark.parametrize(
    ("kind", "name", "part", "message"),
    [
        ("mask", "mine", abs, "no kind of part called 'mask'"),
        ("activation", "relu", abs, "is the paper's"),
        ("schedule", "mine", Positions, "must be a function"),
        ("norm", "mine", dict, "subclass of minitransformer.Module"),
        ("optimizer", "mine", abs, "subclass of minitransformer.Optimizer"),
        ("positions", "mine", Positions, "vectors, rotate or bias"),
    ],
)
def test_register_refuses_what_could_not_work(kind, name, part, message):
    with pytest.raises(UserError, match=message):
        register(kind, name)(part)


@pytest.mark.parametrize("kind", FLAGS)
def test_a_plugin_goes_through_every_command(kind, plugin, small, text, tmp_path, forget_parts):
    def fresh(*arguments):
        forget_parts()
        return command(*arguments, stdin=b"A dog.\n")

    run, lm, given = tmp_path / "run", tmp_path / "lm", ["--plugin", plugin]
    (line := tmp_path / "line").write_text("A dog runs.\n")
    (translation := tmp_path / "translation").write_text("Ein Hund läuft.\n", "utf-8")
    train = ["train", *small, *["--schedule", "inverse-sqrt"] * (kind != "schedule"), "--save-every", 1, "--average", 1]
    assert fresh(*train, "--steps", 2, "--out", tmp_path / "papers").status == 0
    for out, steps in ((tmp_path / "unbroken", 2), (run, 1), (run, 2)):
        assert fresh(*train, *given, FLAGS[kind], "mine", "--steps", steps, "--out", out).status == 0
    assert_same_run(run, tmp_path / "unbroken")
    assert metrics(run)[-1]["valid_loss"] != metrics(tmp_path / "papers")[-1]["valid_loss"]
    assert (
        f"{FLAGS[kind]} mine, which is not one of"
        in fresh(*train, FLAGS[kind], "mine", "--steps", 3, "--out", run).refusal()
    )

    flags = ["--text", text[0], "--max-length", 16, *small[3:], FLAGS[kind], "mine", "--steps", 1, "--out", lm]
    assert fresh("train", *flags, *given).status == 0
    for arguments in (
        ["translate", run, "--beam", 2],
        ["evaluate", run, "--test", line, translation, "--beam", 1],
        ["attention", run, "A dog.", "--beam", 1, "--out", tmp_path / "a.html"],
        ["generate", lm, "--tokens", 20],
        ["evaluate", lm, "--text", line],
    ):
        assert (result := fresh(*arguments, *given)).status == 0, result
        without = fresh(*arguments)
        assert (
            without.status == 0
            if kind in OF_TRAINING
            else f"{FLAGS[kind]} mine, which is not one of" in without.refusal()
        )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "is not a file"),
        ("x = 1\ndef f(:\n", "SyntaxError"),
        ("x = 1\nimport not_installed\n", "line 2: ModuleNotFoundError"),
        ("raise ValueError('one\\ntwo')\n", "line 1: ValueError: one"),
        ("from minitransformer import register\nregister('mask', 'mine')\n", "line 2: UserError: there is no kind"),
    ],
)
def test_a_broken_plugin_gets_one_line(source, message, small, tmp_path):
    plugin = tmp_path / "idea.py"
    if source:
        plugin.write_text(source)
    for arguments in (["train", *small, "--out", tmp_path / "run"], ["translate", tmp_path / "run"]):
        result = command(*arguments, "--plugin", plugin)
        assert message in result.refusal() and str(plugin) in result.err and result.err.count("\n") == 1
    assert not (tmp_path / "run").exists()
