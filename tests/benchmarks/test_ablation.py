import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ablation import __main__ as ablation
from benchmarks.ablation.table3 import ROWS, scaled
from minitransformer import PRESETS, TrainOptions, Transformer, sublayers
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.experiments.report import margins, table
from minitransformer.tasks.translation import datasets
from tests.support import contents


def test_the_ten_counts_of_parameters_round_to_the_papers(monkeypatch):
    """The weights are left as views of one zero, so that 168M of them cost nothing."""

    def zeros(rng, shape, std):
        return sublayers.Tensor(np.broadcast_to(np.float32(0), shape))

    for file in ("base", "module", "positions"):
        monkeypatch.setattr(f"minitransformer.{file}.normal", zeros)
    base = replace(PRESETS["base"], vocab_size=40_960)
    models = (Transformer(replace(base, **scaled(name, "base"))) for name, row in ROWS.items() if row.millions)
    counts = [round(sum(p.size for p in model.parameters()) / 1e6) for model in models]
    assert (
        counts == [65, 58, 60, 36, 50, 80, 28, 168, 53, 90] == [row.millions for row in ROWS.values() if row.millions]
    )


@pytest.mark.parametrize("row", ROWS)
def test_every_row_is_flags_that_make_a_model_at_every_size(row):
    assert scaled(row, "base") == ROWS[row].changes
    for preset in ("toy", "tiny"):
        changes = scaled(row, preset)
        assert vars(TrainOptions(**changes)).items() >= changes.items()
        changes.pop("label_smoothing", None)
        assert row == "base" or "smoothing" in row or replace(PRESETS[preset], **changes) != PRESETS[preset]


def test_sizes_keep_their_ratio_to_base():
    rows = ("heads-1", "heads-16", "d-k-16", "layers-8", "d-ff-1024")
    assert [value for row in rows for value in scaled(row, "tiny").values()] == [1, 8, 8, 5, 128]


def test_noise_is_students_t():
    # Both variances are 1, so the standard error is sqrt(2 / 3); the tables give t = 2.776 for 4 degrees of freedom.
    assert margins({"base": [1, 2, 3], "other": [5, 6, 7]})["other"] == pytest.approx(2.776 * (2 / 3) ** 0.5, rel=0.01)
    by_row = {"base": [1, 2, 3], "heads-1": [5, 6, 7], "pre-norm": [2, 3, 4]}
    lines = list(
        table({"BLEU": by_row}, {row: {} for row in by_row}, {"BLEU": {row: ROWS[row].bleu for row in by_row}})
    )
    assert "6.0 ± 1.0 | +4.0, beyond noise | 24.9" in lines[3] and "+1.0, within noise |  |" in lines[4]


def test_rows_that_scale_to_one_model_are_refused(tmp_path, capsys):
    assert ablation.main(["--rows", "layers-2", "layers-4", "--out", str(tmp_path)]) == 1
    assert "layers-2 and layers-4 are the same model" in capsys.readouterr().err


def test_it_runs_resumes_and_draws(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(datasets, "synthetic_corpus", lambda sizes: synthetic_corpus((300, 4, 4)))
    flags = ["--rows", "heads-1", "--seeds", "2", "--steps", "2", "--out", str(tmp_path), "--data-dir", str(tmp_path)]
    assert ablation.main(flags) == 0
    first, home = capsys.readouterr().out, tmp_path / "synthetic-toy-2"
    assert "| heads-1 | `--heads 1` |" in first and (home / "ablation.png").read_bytes().startswith(b"\x89PNG")
    config = json.loads((home / "heads-1-seed-1" / "config.json").read_bytes())
    assert (config["model"]["heads"], config["training"]["seed"]) == (1, 1)

    before = contents(home)
    assert ablation.main(flags) == 0
    assert capsys.readouterr().out == first and contents(home) == before
