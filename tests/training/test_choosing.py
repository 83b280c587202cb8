"""A validation text chooses between weights only if it can tell them apart; and a score says when it is flattered."""

import random
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file

from minitransformer import load
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.tasks.task import is_clear
from minitransformer.training.loop import Loop
from tests.support import command, metrics

NARROW = ["--layers", 1, "--d-model", 32, "--d-ff", 64, "--dropout", 0, "--warmup", 20, "--lr", 0.01, "--threads", 1]
RNG = random.Random(0)
WORDS = [tuple("".join(RNG.choices("abcdefghijklmnop", k=5)) for _ in "st") for _ in range(100)]  # synthetic
(SENTENCES,) = synthetic_corpus((200,))


def saved(path, pairs):
    path.write_text("".join(f"{a}\t{b}\n" for a, b in pairs), "utf-8")
    return path


@pytest.mark.parametrize("valid", [[], WORDS[40:]], ids=["too small", "unlike"])
def test_a_run_that_has_learned_its_words_can_use_them_even_before_it_ends(valid, tmp_path):
    flags = ["--train", saved(tmp_path / "a.tsv", WORDS[:40]), *NARROW, "--steps", 200, "--save-every", 20]
    flags += ["--out", run := tmp_path / "run", *(["--valid", saved(tmp_path / "b.tsv", valid)] if valid else [])]

    def right():
        return sum(load(run).translate([a]) == [b] for a, b in WORDS[:40])

    with mock.patch.object(Loop, "_choose_final_weights", side_effect=KeyboardInterrupt):
        assert command("train", *flags).status == 130
    losses = [row["valid_loss"] for row in metrics(run) if "valid_loss" in row]
    assert np.argmin(losses) < 3 and right() >= 37
    assert "holds the last checkpoint, step 200" in command("train", *flags).out and right() >= 37


@pytest.mark.parametrize(("lines", "kept"), [(60, "the weights from before"), (5, "the last checkpoint")])
def test_enough_text_of_the_right_kind_does_choose(lines, kept, trained, tmp_path):
    """Fine-tuning on other words ruins the parent's translations."""
    flags = ["--train", saved(tmp_path / "a.tsv", WORDS), "--valid", saved(tmp_path / "b.tsv", SENTENCES[:lines])]
    result = command("train", *flags, "--init-from", trained, "--lr", 0.003, "--steps", 30, "--out", tmp_path / "run")
    same = np.array_equal(*(load_file(run / "model.safetensors")["embedding"] for run in (trained, tmp_path / "run")))
    assert f"holds {kept}" in result.out and same == (lines == 60)


def test_a_gain_within_the_noise_is_not_clear():
    assert is_clear([1.0, 0.5] * 5) and not is_clear([1.0, -0.5] * 5) and not is_clear([0.0] * 10) and not is_clear([])


def test_patience_needs_a_validation_text_to_go_by(tmp_path):
    flags = ["--train", saved(tmp_path / "a.tsv", WORDS), "--patience", 2, "--out", tmp_path / "run"]
    assert "--patience needs 20 validation pairs to go by, and there are 4" in command("train", *flags).refusal()


@pytest.mark.parametrize("flag", ["--train", "--text", "--trees"])
def test_a_test_text_that_was_trained_on_is_counted_beside_its_score(flag, tmp_path):
    form = {"--train": "{0}\t{1}\n", "--text": "{0}\n", "--trees": "(S (X {0}) (Y {1}))\n"}[flag]
    for name, pairs in {"train": WORDS[:50], "valid": WORDS[50:60], "test": WORDS[47:57], "new": WORDS[90:]}.items():
        (tmp_path / name).write_text("".join(form.format(*pair) for pair in pairs))
    flags = [flag, tmp_path / "train", "--valid", tmp_path / "valid", *NARROW, "--steps", 1, "--out", tmp_path / "run"]
    assert "trained on 3 of these 10 lines" in command("train", *flags, "--test", tmp_path / "test").out
    scoring = ["evaluate", tmp_path / "run", "--test" if flag == "--train" else flag]
    assert "trained on 3 of these 10 lines" in command(*scoring, tmp_path / "test").err
    assert (result := command(*scoring, tmp_path / "new")).status == 0 and "trained on" not in result.err
