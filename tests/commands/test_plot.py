import json
import shutil
from dataclasses import replace

import pytest

from minitransformer.config import Limits, ModelConfig, TrainingConfig
from minitransformer.pictures.curves import comparable, draw_curves
from minitransformer.runs.folder import RunConfig, RunFolder
from tests.support import command

CONFIG = RunConfig("toy", ModelConfig(), TrainingConfig(), Limits(), {}, {"train": "t", "valid": "v"}, "pieces")


def test_each_curve_holds_the_logs_values():
    rows = [{"step": i, "loss": 1 / i, "lr": i / 10, "tokens": 100 * i, "seconds": 2.0 * i} for i in range(1, 1001)]
    rows[499]["valid_loss"] = 3.0
    figure = draw_curves({"a": rows[:1], "b": rows}, "tokens", {"a": CONFIG, "b": CONFIG})
    loss, valid, rate, speed = (axes.lines[1] for axes in figure.axes)
    assert loss.get_xydata()[0] == pytest.approx([200, (1 + 1 / 2 + 1 / 3) / 3])
    assert valid.get_xydata().tolist() == [[50_000, 3]] and rate.get_xydata()[-1].tolist() == [100_000, 100]
    assert set(speed.get_ydata()) == {50}


@pytest.mark.parametrize(
    ("change", "training", "validation"),
    [
        ({"model": ModelConfig(layers=1), "training": TrainingConfig(lr=1, seed=1), "limits": Limits(5)}, "", ""),
        ({"data": {"train": "t", "valid": "other"}}, "", "validation text"),
        ({"data": {"train": "t", "valid": None}}, "", "validation text"),
        ({"data": {"train": "other", "valid": "v"}}, "training text", ""),
        ({"task": "lm", "tokenizer_sha256": "other"}, "task, tokenizer", "task, tokenizer"),
        ({"training": TrainingConfig(max_length=9)}, "--max-length", "--max-length"),
        ({"training": TrainingConfig(label_smoothing=0, max_ratio=2)}, "--max-ratio, --label-smoothing", ""),
    ],
)
def test_what_keeps_losses_apart(change, training, validation):
    configs = {"a": CONFIG, "b": replace(CONFIG, **change), "c": CONFIG}
    for loss, why in (("Training", training), ("Validation", validation)):
        expected = ([["a", "c"], ["b"]], f"the runs differ in {why}") if why else ([["a", "b", "c"]], "")
        assert comparable(configs, loss) == expected


def test_held_out_text_is_the_same_only_if_the_training_text_is():
    configs = {
        name: replace(CONFIG, data={"train": text, "valid": None}) for name, text in zip("abc", "xyx", strict=True)
    }
    assert comparable(configs, "Validation")[0] == [["a", "c"], ["b"]]


def test_a_run_without_its_config_is_compared_with_none():
    assert comparable({"a": None, "b": None}, "Validation") == ([["a"], ["b"]], "a run has no config.json")
    assert comparable({"a": None}, "Validation") == ([["a"]], "")


def test_each_group_has_its_own_axis_and_each_run_keeps_its_colour():
    row = {"step": 1, "lr": 1, "tokens": 1, "seconds": 1}
    logs = {name: [row | {"loss": i, "valid_loss": 10 + i}] for i, name in enumerate("abc")}
    configs = {"a": CONFIG, "b": replace(CONFIG, data={"train": "t", "valid": "other"}), "c": CONFIG}
    *losses, _, _ = draw_curves(logs, "step", configs).axes
    drawn = [{line.get_color(): line.get_ydata()[0] for line in panel.lines} for panel in losses]
    assert drawn == [{"C0": 0, "C1": 1, "C2": 2}, {"C0": 10, "C2": 12}, {"C1": 11}]
    assert ["differ in validation text" in panel.get_title() for panel in losses] == [False, True, True]
    assert not losses[1].get_shared_y_axes().joined(*losses[1:])


def test_the_command_says_which_runs_cannot_be_compared(trained, tmp_path):
    other = RunFolder(shutil.copytree(trained, tmp_path / "other"))
    config = other.read_config()
    other.write_config(replace(config, data=config.data | {"valid": "other"}))
    assert command("plot", trained, other.path, "--out", tmp_path / "a.svg").status == 0
    assert (tmp_path / "a.svg").read_text("utf-8").count("Drawn apart: the runs differ in validation text") == 2


def test_runs_are_compared_under_their_own_names_while_one_still_trains(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = shutil.copytree(trained, tmp_path / "_$x^{$").relative_to(tmp_path)
    (odd / "metrics.jsonl").write_bytes((odd / "metrics.jsonl").read_bytes().replace(b"\n", b"\r\n") + b'{"step": 2')
    result = command("plot", trained, odd, "--out", "new/curves.svg")
    drawn = (tmp_path / "new/curves.svg").read_text("utf-8")
    assert result.status == 0 and "<!-- _$x^{$ -->" in drawn and "Drawn apart" not in drawn
    assert command("plot", odd).status == 0 and (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes(trained, tmp_path):
    assert "at least one run" in command("plot").refusal()
    assert "no metrics.jsonl" in command("plot", tmp_path).refusal()
    (newer := tmp_path / "newer").mkdir()
    (newer / "config.json").write_bytes(b'{"format_version": 99}')
    assert "upgrade minitransformer" in command("plot", newer).refusal()
    assert "must end in" in command("plot", trained, "--out", tmp_path / "a.txt").refusal()
    (tmp_path / "metrics.jsonl").write_bytes(b"\n")
    assert "no step yet" in command("plot", tmp_path).refusal()
    (tmp_path / "metrics.jsonl").write_bytes(b"\n" + json.dumps({"step": 1}).encode() + b"\n")
    assert "line 2: not a row" in command("plot", tmp_path).refusal()
