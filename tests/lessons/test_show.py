"""As a script, and a figure's layout for a phone. What a notebook shows is in test_publish.py."""

import base64
import io
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from lessons import show, toy
from minitransformer.runs.folder import RunFolder
from tests.support import ROOT, start_python

SCRIPT = """
import matplotlib.pyplot as plt
from lessons.show import exercises, figure, source
from minitransformer.layers import attention

print("M\\xe4dchen \\u2581")
figure(plt.subplots()[0], "empty", "Nothing.")
source(attention.multi_head, attention)
exercises(0)
assert not plt.get_fignums()
"""


@pytest.mark.parametrize(("encoding", "first_line"), [("ascii", rb"M\xe4dchen"), ("cp1252", b"M\xe4dchen")])
def test_a_script_saves_figures_and_spoils_no_answer(tmp_path, encoding, first_line):
    with (tmp_path / "out").open("wb") as file:
        environment = {"PYTHONIOENCODING": encoding, "LESSONS_WORKSPACE": str(tmp_path / "mine")}
        with start_python("-c", SCRIPT, env=environment, stdout=file) as process:
            _, err = process.communicate()
    assert process.returncode == 0, err
    assert (tmp_path / "out").read_bytes().startswith(first_line + rb" \u2581")
    out, picture = (tmp_path / "out").read_text("cp1252"), tmp_path / "mine" / "figures" / "empty.png"
    assert str(picture) in out and picture.read_bytes().startswith(b"\x89PNG")
    lines = (ROOT / "minitransformer/layers/attention.py").read_text("utf-8").splitlines()
    line = next(i for i, text in enumerate(lines, 1) if text.startswith("def multi_head"))
    assert f"multi_head is in minitransformer/layers/attention.py, line {line}\n" in out and "def " not in out
    assert "weighted_average (variant)" in out and "python -m lessons check 0" in out


@pytest.mark.parametrize(("panels", "rows"), [(1, 1), (2, 2), (3, 3), (4, 2)])
def test_a_wide_figure_is_laid_out_again_for_a_phone(monkeypatch, panels, rows):
    shown = []
    monkeypatch.setattr(show, "in_notebook", lambda: True)
    monkeypatch.setattr(show, "_display", lambda forms, about: shown.extend([forms, about]))
    fig, axes = plt.subplots(1, panels, figsize=(10, 3), layout="constrained", squeeze=False)
    show.figure(fig, "wide", "Empty panels.")
    images = (shown[0]["image/png"], shown[1]["image/png"]["narrow"])
    wide, narrow = (plt.imread(io.BytesIO(base64.b64decode(x))).shape[1] / show.DPI for x in images)
    assert wide == 10 and narrow < 5.5
    places = [ax.get_position() for ax in axes.flat]
    assert len({round(place.y0, 2) for place in places}) == rows
    assert all(place.count_overlaps(places) == 1 for place in places)


def test_the_toy_run_is_trained_until_it_is_finished_and_then_only_found(tmp_path, monkeypatch):
    finals, calls = iter([False, True]), []

    def train(options):
        calls.append(options.out)
        Path(options.out).mkdir(exist_ok=True)
        RunFolder(options.out).write_weights({}, {"final": next(finals)})

    monkeypatch.setattr(toy, "run_training", train)
    monkeypatch.setenv("MINITRANSFORMER_DATA", str(tmp_path / "new"))
    run = tmp_path / "new" / toy.NAME
    assert [toy.toy_run() for _ in range(3)] == [run] * 3 and calls == [run] * 2

    # A class's read-only folder is looked in first.
    monkeypatch.setattr(toy, "data_folders", lambda *_: [tmp_path / "new", tmp_path / "own"])
    assert toy.toy_run() == run and not (tmp_path / "own").exists()
