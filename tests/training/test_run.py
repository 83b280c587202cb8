"""What a run leaves in its folder, and how it chooses its settings and its weights."""

import gzip
import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from minitransformer import Trainer, TrainOptions, load
from minitransformer.data.dataset import Dataset
from minitransformer.runs.checkpoints import State
from minitransformer.training.loop import Loop, learning_rate
from minitransformer.training.settings import new_config
from tests.support import command, contents, merged, metrics


def checkpoint(run, step):
    arrays = load_file(run / "checkpoints" / f"step-{step:07d}.safetensors")
    return {name.removeprefix("model."): x for name, x in arrays.items() if name.startswith("model.")}


def survey_of(pairs):
    return Dataset(lambda: pairs).take_survey(print)[0]


def kept_steps(run):
    return sorted(int(path.stem.removeprefix("step-")) for path in (run / "checkpoints").iterdir())


def script_validation(monkeypatch, losses):
    """These losses are taken at their word: any difference between them counts as clear."""
    remaining = iter(losses)
    monkeypatch.setattr(Loop, "_is_clearly_better", lambda *_: True)
    monkeypatch.setattr(Trainer, "validate", lambda *_: next(remaining))


def test_the_folder_and_its_log(trained):
    names = {path.name for path in trained.iterdir()} - {".lock"}
    assert names == {"config.json", "tokenizer.model", "model.safetensors", "checkpoints", "metrics.jsonl"}
    assert json.loads((trained / "config.json").read_bytes())["format_version"] == 3
    rows = metrics(trained)
    assert all(row.keys() >= {"step", "loss", "lr", "tokens", "seconds"} for row in rows)
    assert all(350 < tokens <= 400 for tokens in np.diff([row["tokens"] for row in rows]))
    assert rows[-1]["loss"] < rows[0]["loss"] / 2
    assert rows[-1]["valid_perplexity"] == pytest.approx(math.exp(rows[-1]["valid_loss"]))


def test_the_last_checkpoints_are_averaged(small, tmp_path, monkeypatch):
    script_validation(monkeypatch, [9, 8, 7, 6, 5, 1])
    result = command("train", *small, "--steps", 10, "--save-every", 2, "--average", 3, "--out", tmp_path)
    assert "model.safetensors holds the average of steps 6, 8, 10" in result.out and kept_steps(tmp_path) == [6, 8, 10]
    for name, x in load_file(tmp_path / "model.safetensors").items():
        np.testing.assert_allclose(x, np.mean([checkpoint(tmp_path, step)[name] for step in (6, 8, 10)], 0), atol=1e-6)


def test_patience_stops_early_and_the_best_checkpoint_is_kept_and_used(small, tmp_path, monkeypatch):
    script_validation(monkeypatch, [3, 1, 2, 2, 2, 2, 2, 1.5])
    flags = [*small, "--steps", 99, "--save-every", 2, "--average", 2, "--patience", 5, "--out", tmp_path]
    result = command("train", *flags)
    assert "Finished at step 14: reached 5 validation(s) without a new best" in result.err
    assert "holds the best checkpoint, step 4" in result.out and kept_steps(tmp_path) == [4, 12, 14]
    np.testing.assert_equal(load_file(tmp_path / "model.safetensors"), checkpoint(tmp_path, 4))
    assert "already finished" in command("train", *flags).err
    script_validation(monkeypatch, [2, 2])
    assert "reached --steps 16" in command("train", *merged(*flags, "--patience", 0, "--steps", 16)).err


def test_a_loss_that_is_not_finite_stops_the_run_and_overwrites_nothing(small, tmp_path, monkeypatch):
    assert "not finite" in command("train", *small, "--lr", 1e12, "--steps", 9, "--out", tmp_path / "a").refusal()
    assert not (tmp_path / "a" / "model.safetensors").exists()

    command("train", *small, "--steps", 4, "--out", run := tmp_path / "b")
    before = {name: x for name, x in contents(run).items() if name.suffix == ".safetensors"}
    monkeypatch.setattr("minitransformer.training.loop.learning_rate", lambda *_: math.inf)
    assert "not finite" in command("train", *small, "--steps", 5, "--out", run).refusal()
    assert before == {name: x for name, x in contents(run).items() if name.suffix == ".safetensors"}


def test_fine_tuning_starts_from_the_other_runs_weights(trained, text, tmp_path):
    parent, run = shutil.copytree(trained, tmp_path / "parent"), tmp_path / "tuned"
    flags = ["--train", *text, "--init-from", parent, "--device", "cpu"]
    assert "keeps that run's --d-model 32" in command("train", *flags, "--d-model", 64, "--out", run).refusal()
    assert command("train", *flags, "--steps", 3, "--out", run).status == 0
    assert metrics(run)[0]["loss"] < metrics(parent)[0]["loss"] / 2
    assert contents(parent) == contents(trained)
    shutil.rmtree(parent)
    assert "Resuming from step 3" in command("train", *flags, "--steps", 5, "--out", run).err
    assert load(run, "cpu").tokenizer.model == (trained / "tokenizer.model").read_bytes()


def test_two_sentences_in_gzipped_files_and_the_default_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my text.en.gz").write_bytes(gzip.compress(b"a dog\n\na cat\n"))
    (tmp_path / "my text.de").write_bytes(b"ein Hund\nnichts\neine Katze")
    result = command("train", "--train", "my text.en.gz", "my text.de", "--vocab-size", 8000, "--steps", 2)
    translator = load(tmp_path / "runs" / "my text.en-my text.de-toy", "cpu")
    assert translator.model.embedding.shape[0] == len(translator.tokenizer) < 320
    for said in ("Dropped 1 of 3", "Held out 1 of 2", f"only {len(translator.tokenizer)} pieces"):
        assert said in result.err


def test_given_validation_files_are_used_whole(small, text, tmp_path):
    (valid := tmp_path / "valid.tsv").write_bytes(b"A fish swims.\tEin Fisch schwimmt.\n")
    result = command("train", *small, "--valid", valid, "--steps", 1, "--kernels", "plain", "--out", tmp_path / "run")
    assert "400 pairs; plain kernels on cpu" in result.err and "Held out" not in result.err


def test_base_and_big_have_the_papers_recipe(text):
    dataset, options = survey_of([("a", "b")] * 2), TrainOptions(train=text, preset="base")
    base, big = new_config(options, dataset, None), new_config(replace(options, preset="big"), dataset, None)
    assert (base.training.batch_tokens, base.training.label_smoothing, base.model.vocab_size) == (25_000, 0.1, 37_000)
    assert [(c.limits.steps, c.training.average) for c in (base, big)] == [(100_000, 5), (300_000, 20)]
    assert learning_rate(base, State(step=3999)) == pytest.approx(7.0e-4, abs=2e-6)


@pytest.mark.parametrize(
    ("data", "preset", "expected"),
    [
        ("wmt14-en-de", None, ("base", 37_000, 0.1, 100_000, 5)),
        ("wmt14-en-de", "big", ("big", 37_000, 0.3, 300_000, 20)),
        ("wmt14-en-fr", "base", ("base", 32_000, 0.1, 100_000, 5)),
        ("wmt14-en-fr", "big", ("big", 32_000, 0.1, 300_000, 20)),
    ],
)
def test_wmt14_has_the_papers_recipe(data, preset, expected):
    c = new_config(TrainOptions(data=data, preset=preset), survey_of([("a", "b")] * 2), None)
    assert (c.preset, c.model.vocab_size, c.model.dropout, c.limits.steps, c.training.average) == expected
    assert (c.training.batch_tokens, c.training.warmup, c.training.schedule) == (25_000, 4000, "inverse-sqrt")


def test_defaults_grow_with_the_text(text):
    pair = ("A man rides a red bicycle down the road.", "Ein Mann fährt mit einem roten Fahrrad die Straße entlang.")
    few, many = (new_config(TrainOptions(train=text), survey_of([pair] * n), None) for n in (500, 100_000))
    assert (few.preset, many.preset) == ("toy", "tiny")
    assert few.model.vocab_size < many.model.vocab_size and few.limits.steps < many.limits.steps
