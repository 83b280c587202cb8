"""What tiny gets for translation, and how flags, parents and stored runs overrule it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from minitransformer import PRESETS, Packed, Pairs, TrainOptions, load, run_training
from minitransformer.config import Search
from minitransformer.data.dataset import Survey
from minitransformer.data.encoding import encode_text
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.optim import Adam
from minitransformer.runs.folder import RunFolder
from minitransformer.tasks.translation import scoring
from minitransformer.training.settings import departures, new_config
from tests.support import ROOT, command, metrics

QUICK = ["--norm pre", "--embedding-init 0.25", "--optimizer muon", "--weight-decay 0.1"]
NARROW = ["--preset", "tiny", "--d-model", 16, "--d-ff", 16, "--batch-tokens", 200, "--device", "cpu", "--threads", 1]


def config_of(tokens=470_000, parent=None, **flags):
    text = {} if "data" in flags else {"train": (ROOT / "a", ROOT / "b")}
    return new_config(
        TrainOptions(**{"threads": 2, **text, **flags}), Survey(0, tokens, 0, {}, [], None, "", []), parent
    )


@pytest.mark.parametrize("minutes", [None, 10])
@pytest.mark.parametrize("text", [{}, {"data": "multi30k-en-de"}, {"data": "multi30k-en-fr"}])
def test_tiny_gets_it_on_any_text(text, minutes):
    config = config_of(**text, minutes=minutes)
    assert departures(config)[:4] == QUICK and config.search.chooses_alpha and config.training.lr == 7e-3
    assert (config.limits.steps is None) == bool(minutes)


@pytest.mark.parametrize(("preset", "expected"), [("toy", ["--schedule linear"]), ("base", []), ("big", [])])
def test_the_other_presets_stay_the_papers(preset, expected):
    config = config_of(preset=preset)
    assert departures(config) == expected and (config.search.alpha, config.search.chooses_alpha) == (0.6, False)


def test_the_documented_flags_give_the_papers_recipe():
    flags = {"norm": "post", "embedding_init": 1, "optimizer": "adam", "subword_dropout": 0}
    typed = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in flags.items())
    assert typed in (ROOT / "docs" / "paper.md").read_text("utf-8")
    config = config_of(**flags, schedule="inverse-sqrt")
    assert not departures(config) and replace(config.model, vocab_size=8000, dropout=0.1) == PRESETS["tiny"]
    assert (config.training.lr, config.training.warmup) == (2.8e-3, 600)


def test_adam_gets_twice_the_tokens():
    assert [config_of(data="multi30k-en-de", optimizer=x).limits.steps for x in ("muon", "adam")] == [2441, 4882]


def test_fine_tuning_has_the_dropout_for_its_own_length():
    flags = {"tokens": 5000, "parent": config_of(), "init_from": ROOT / "parent"}
    default = config_of(**flags)
    assert default.model == config_of(**flags, steps=default.limits.steps).model


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"data": "multi30k-en-de"}, (1024, 0.1, 0)),
        ({"data": "multi30k-en-de", "as_in_the_paper": True, "minutes": 15}, (1024, 0.1, 0)),
        ({"data": "synthetic", "minutes": 1}, (768, 0, 0)),
        ({"data": "multi30k-en-de", "steps": 1400}, (1024, 0.05, 0)),
        ({"data": "multi30k-en-de", "minutes": 60}, (2048, 0.2, 0.1)),
        ({"data": "multi30k-tok-en-de"}, (2048, 0.2, 0.1)),
        ({}, (2048, 0.15, 0.1)),
        ({"minutes": 10}, (1024, 0.1, 0)),
        ({"minutes": 10, "threads": 8}, (2048, 0.2, 0.1)),
        ({"minutes": 600, "steps": 100}, (4096, 0, 0)),
        ({"minutes": 10, "tokens": 8_000_000}, (1024, 0, 0)),
        ({"minutes": 10, "batch_tokens": 300, "dropout": 0.4}, (300, 0.4, 0)),
    ],
)
def test_the_batch_and_dropout_suit_the_length_of_the_run(flags, expected):
    config = config_of(**flags)
    assert (config.training.batch_tokens, config.model.dropout, config.training.subword_dropout) == expected


@pytest.mark.parametrize("flags", [{}, {"norm": "post", "optimizer": "adam"}])
def test_fine_tuning_keeps_the_parents_model_and_optimiser(flags):
    parent = replace(config_of(**flags), search=Search(alpha=1.2))
    child = config_of(parent=parent, init_from=ROOT / "parent")
    assert child.search.alpha == 1.2
    assert child.model.norm == parent.model.norm
    assert (child.training.optimizer, child.training.lr) == (parent.training.optimizer, parent.training.lr / 4)


def test_your_own_optimiser_gets_the_papers_model(text, tmp_path):
    options = TrainOptions(train=text, preset="tiny", d_model=16, d_ff=16, steps=1, out=tmp_path, device="cpu")
    run_training(options, optimizer=Adam, equivalent=True)
    assert departures(RunFolder(tmp_path).read_config()) == ["--schedule linear"]
    run_training(replace(options, steps=2))  # it keeps that recipe, with no flag to repeat
    assert len(metrics(tmp_path)) == 2 and RunFolder(tmp_path).read_config().model.norm == "post"


def test_a_run_says_where_it_departs_chooses_alpha_and_exports(text, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "best_alpha", lambda *_: 1.3)
    result = command("train", "--train", *text, *NARROW, "--steps", 3, "--out", run := tmp_path / "run")
    assert f"It departs from the paper by {' '.join(QUICK)}" in result.err and "is alpha 1.3" in result.err
    assert load(run, "cpu").defaults.alpha == 1.3
    assert "load it with AutoModel" in command("export", run, "--format", "marian", "--out", tmp_path / "out").err
    assert json.loads((tmp_path / "out" / "generation_config.json").read_bytes())["length_penalty"] == 1.3


def test_a_run_that_dies_while_choosing_alpha_chooses_again(text, tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    flags = ["--train", *text, *NARROW, "--steps", 1, "--out", tmp_path]
    monkeypatch.setattr(scoring, "best_alpha", interrupted)
    assert command("train", *flags).status == 130
    monkeypatch.setattr(scoring, "best_alpha", lambda *_: 0.9)
    assert command("train", *flags).status == 0 and load(tmp_path, "cpu").defaults.alpha == 0.9


@pytest.mark.parametrize(
    ("trained_tokens", "harmed", "expected"),
    [(10**9, 1, 0.9), (200_000, 1, 0.9), (50_000, 1, 0.6), (10**9, 10**6, 0.6)],
)
def test_the_papers_alpha_gives_way_only_to_a_clear_gain(trained, trained_tokens, harmed, expected, monkeypatch):
    translator, asked = load(trained, "cpu"), []
    targets = encode_text(synthetic_corpus((4000,))[0], translator.tokenizer).target

    def search(sources: Packed, limits, beam, alpha, not_blank):
        """Copies. But at 0.6, one sentence in every `harmed` loses its end; so does the very first."""
        whole, start = np.split(sources.ids, sources.starts[1:]), len(asked)
        asked.extend(sources.lengths)
        return [ids[: -4 if alpha == 0.6 and i % harmed == 0 else None].tolist() for i, ids in enumerate(whole, start)]

    monkeypatch.setattr(translator, "search", search)
    assert scoring.best_alpha(translator, Pairs(targets, targets), trained_tokens) == expected
    assert sum(asked) < 2.2 * min(scoring.MOST_TOKENS, trained_tokens / 100)


def test_fine_tuning_on_little_text_keeps_its_parents_alpha_unless_that_rewards_running_on(trained):
    translator = load(trained, "cpu")
    few = encode_text(synthetic_corpus((5,))[0], translator.tokenizer)
    for parents, expected in ((0.8, 0.8), (1.5, 0.9)):
        translator.defaults = translator.defaults.unless(None, parents)
        assert scoring.best_alpha(translator, few, 10**9) == expected
