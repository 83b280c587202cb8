"""Slips that are natural in a first part of one's own."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from minitransformer import check_part, register
from minitransformer.errors import say_once
from minitransformer.layers.attention import attention
from minitransformer.parts import PARTS
from tests.support import command

PLUGIN = """
from autograd import Tensor, maximum
from minitransformer import Module, register
from its_neighbour import SLOPE

@register("activation", "leaky")
class Leaky(Module):
    def __init__(self, config, rng):
        self.slope = Tensor(SLOPE, requires_grad=True)

    def __call__(self, h, x):
        return maximum(h, self.slope * h)

@register("positions", "near")
class Near(Module):
    def bias(self, place):
        return -abs(place.key_positions - place.query_positions)
"""


@pytest.fixture(autouse=True)
def parts_are_forgotten(monkeypatch):
    for kind, parts in PARTS.items():
        monkeypatch.setitem(PARTS, kind, dict(parts))
    monkeypatch.syspath_prepend("")  # which also restores the path afterwards


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "its_neighbour.py").write_text("SLOPE = 0.25\n")
    (tmp_path / "idea.py").write_text(PLUGIN)
    return tmp_path / "idea.py"


def test_a_python_number_keeps_the_model_in_float32_and_a_class_needs_no_init(plugin, small, tmp_path):
    flags = [*small, "--plugin", plugin, "--steps", 1]
    result = command("train", *flags, "--activation", "leaky", "--positions", "near", "--out", tmp_path / "run")
    assert "departs from the paper by --activation leaky --positions near" in result.err
    assert {x.dtype for x in load_file(tmp_path / "run" / "model.safetensors").values()} == {np.dtype(np.float32)}
    assert "No part of your --plugin is in use" in command("train", *flags, "--out", tmp_path / "unused").err


def test_a_changed_part_is_mentioned_even_after_the_run_is_extended(plugin, small, tmp_path, caplog):
    def mentions():
        caplog.clear()
        say_once.cache_clear()  # as in a new process
        assert command("translate", tmp_path / "run", "--plugin", plugin).status == 0
        return caplog.text.count("another version of the activation part")

    flags = [*small, "--plugin", plugin, "--activation", "leaky", "--out", tmp_path / "run"]
    command("train", *flags, "--steps", 1)
    plugin.write_text(f"{PLUGIN}# only a comment\n")
    assert mentions() == 0
    plugin.write_text(PLUGIN.replace("maximum(h,", "maximum(2 * h,"))
    assert command("train", *flags, "--steps", 2).status == 0 and mentions() == 1


def test_extending_a_run_keeps_the_record_of_an_edit_that_has_been_undone(small, tmp_path):
    command("train", *small, "--steps", 1, "--out", run := tmp_path / "run")
    config = json.loads((run / "config.json").read_bytes()) | {"formulas": {"minitransformer/model.py": "edited"}}
    (run / "config.json").write_text(json.dumps(config))
    assert command("train", *small, "--steps", 2, "--out", run).status == 0
    assert (
        "an edited minitransformer/model.py"
        in command("export", run, "--format", "marian", "--out", tmp_path / "x").refusal()
    )


@pytest.mark.parametrize("ignored", ["bias", "drop"])
def test_an_attention_that_ignores_an_extra_is_caught(ignored):
    @register("attention", "deaf")
    def deaf(q, k, v, mask, place, **extras):
        return attention(q, k, v, mask, **{name: x for name, x in extras.items() if name != ignored})

    with pytest.raises(AssertionError, match=f"`{ignored}`, and ignores it"):
        check_part("attention", "deaf", examples=3)
