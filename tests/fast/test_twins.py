"""The written formula always wins."""

import ast
from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor
from minitransformer import FAST_CPU, PLAIN, Trainer, Transformer, fingerprints
from minitransformer.errors import say_once
from minitransformer.fast import twins
from minitransformer.layers.dropout import Drop
from minitransformer.layers.packing import Layout
from tests.fast.edits import EDITS, WRITTEN, assert_is_obeyed, copy_with, report_of, write_text
from tests.support import ROOT, SMALL_MODEL, calls_of, command, python


@pytest.fixture(scope="module")
def short_and_long(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="module")
def unedited(short_and_long, tmp_path_factory):
    return report_of(None, tmp_path_factory.mktemp("unedited"), short_and_long, "cpu")


def test_the_stored_fingerprints_are_current():
    assert fingerprints.current_fingerprints() == fingerprints.FINGERPRINTS, (
        "a written formula has changed; run `make twins`"
    )
    assert all(twin.files <= fingerprints.FINGERPRINTS.keys() for twin in twins.TWINS.values())


def test_without_an_edit_everything_is_fused_and_nothing_is_said(unedited):
    assert unedited["fast"]["ran"] == [] and "edited" not in unedited["fast"]["said"]
    assert set(unedited["plain"]["ran"]) == {name for _, name in WRITTEN}
    assert unedited["export"][0] == 0


@pytest.mark.parametrize("name", EDITS)
def test_a_saved_edit_is_obeyed(name, short_and_long, unedited, tmp_path):
    assert_is_obeyed(EDITS[name], report_of(EDITS[name], tmp_path, short_and_long, "cpu"), unedited)


def test_a_run_trained_with_other_formulas_opens_with_one_line(small, tmp_path):
    edit, run = EDITS["tanh"], tmp_path / "run"
    assert command("train", *small, "--steps", 1, "--out", run).status == 0
    result = python("-m", "minitransformer.translate", run, stdin=b"A dog.\n", cwd=copy_with(edit, tmp_path))
    assert result.status == 0 and result.out.count("\n") == 1
    assert result.err.count(f"was trained with another version of {edit.file}") == 1


def test_a_run_remembers_an_edit_that_has_since_been_undone(small, tmp_path, monkeypatch, caplog):
    run, file = tmp_path / "run", EDITS["tanh"].file
    with monkeypatch.context() as patch:
        patch.setattr("minitransformer.runs.remembered.EDITED", {file: "0123456789abcdef"})
        assert command("train", *small, "--steps", 1, "--out", run).status == 0
        assert command("translate", run).status == 0 and "another version" not in caplog.text
    assert f"an edited {file}" in command("export", run, "--format", "marian", "--out", tmp_path / "out").refusal()
    for arguments in (["translate", run], ["train", *small, "--steps", 2, "--out", run]):
        caplog.clear()
        say_once.cache_clear()  # as in a new process
        assert command(*arguments).status == 0 and caplog.text.count(f"another version of {file}") == 1


def test_an_edit_of_muon_is_obeyed_and_keeps_no_run_from_export(trained, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(twins.EDITED, "minitransformer/variations/muon.py", "0123456789abcdef")
    assert type(Trainer(Transformer(SMALL_MODEL, replace(FAST_CPU)), optimizer="muon").optimizer).__name__ == "Muon"
    assert command("export", trained, "--format", "marian", "--out", tmp_path / "out").status == 0
    assert "another version" not in caplog.text
    say_once.cache_clear()


def test_comments_docstrings_layout_and_line_ends_make_no_difference():
    for name, stored in fingerprints.FINGERPRINTS.items():
        source = (ROOT / name).read_bytes()
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
                node.body[: bool(ast.get_docstring(node))] = ast.parse('"Another docstring."').body
        laid_out = f"# A comment.\n\n{ast.unparse(tree)}".encode()
        assert {fingerprints.fingerprint(x) for x in (laid_out, b"\xef\xbb\xbf" + source.replace(b"\n", b"\r\n"))} == {
            stored
        }


def test_small_changes_of_meaning_make_a_difference():
    lines = ["x = 0", "x = 0.0", "x = False", "x = None", "x = ''", "x = []", "x = a - b", "x = b - a", "x = a[1:]"]
    lines += ["x = a[:1]", "f(a, b)", "f((a, b))", "f(a, k=b)", "if a:\n b\n c", "if a:\n b\nc", "if a: b\nelse: c"]
    assert len({fingerprints.fingerprint(line.encode()) for line in lines}) == len(lines)


def ones(*shape):
    return Tensor(np.ones(shape), requires_grad=True)


IDS, DROP = np.arange(3), Drop(0.5, 1)
PLAIN_VERSIONS = {
    "dropout": lambda model: PLAIN.dropout(ones(3, 8), *DROP),
    "embed": lambda model: PLAIN.embed(ones(5, 8), IDS, IDS, ones(3, 8) + PLAIN.sinusoids(3, 8), DROP),
    "linear": lambda model: PLAIN.linear(ones(3, 8), ones(8, 8), ones(8)),
    "feed_forward": lambda model: PLAIN.feed_forward(ones(3, 8), ones(8, 8), ones(8), ones(8, 8), ones(8)),
    "multi_head": lambda model: PLAIN.multi_head(ones(3, 8), ones(3, 8), ones(3, 8), Layout([1, 2], [1, 2], True), 2),
    "add": lambda model: PLAIN.add(ones(3, 8), ones(3, 8), DROP),
    "norm": lambda model: PLAIN.norm(ones(3, 8), ones(8), ones(8)),
    "logits": lambda model: model.logits(ones(3, 8)),
    "loss": lambda model: PLAIN.loss(model.logits(ones(3, 8)), IDS, 0.1),
}


@pytest.mark.parametrize("name", sorted(twins.TWINS.keys() - {"adam", "muon", "cache", "pooled_cache", "replay"}))
def test_a_twin_lists_every_file_that_its_plain_version_runs(name):
    model = Transformer(SMALL_MODEL).astype(np.float64)
    with calls_of() as calls:
        y = PLAIN_VERSIONS[name](model)
        y.backward(np.ones(y.shape))
    formulas = {file for file, _ in calls if file.startswith(("minitransformer/layers/", "autograd/ops/"))}
    assert formulas and formulas <= twins.TWINS[name].files
