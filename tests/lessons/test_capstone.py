"""Three differently built solutions pass, and each planted bug is stopped at its own stage."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from lessons.projects.capstone import EVEN, STUB
from lessons.solutions import capstone
from lessons.text import load_text
from minitransformer import UserError

SOLUTION = Path(capstone.__file__).read_text("utf-8")
DESIGNS = Path(__file__).with_name("designs")


@pytest.mark.parametrize("design", ["functional", "unusual"])
def test_another_design_passes(stages, design):
    results = stages(24, (DESIGNS / f"{design}.py").read_text("utf-8"))
    assert [x.status for x in results] == ["passed"] * 6, results[-1]


def test_from_the_stub_to_the_printed_solution(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LESSONS_WORKSPACE", str(tmp_path))
    assert run("start", "capstone")[0] == 0 and (tmp_path / "capstone.py").read_text("utf-8") == STUB
    rows = json.loads(run("check", "capstone", "--json")[1])["exercises"]
    assert [row["status"] for row in rows] == ["unwritten", *["waiting"] * 5]
    assert "first_loss: hint 1 of 3" in run("hint", 24)[1]

    printed = run("solution", "capstone")[1]
    assert printed == SOLUTION and printed.count("\n") <= 300
    (tmp_path / "capstone.py").write_text(printed, "utf-8")
    status, said = run("check", "capstone")
    assert status == 0 and "6 of 6 passed" in said, said
    assert "6 of 6 passed" in next(line for line in run()[1].splitlines() if line.startswith("24"))

    run("start", "llama")
    assert (tmp_path / "llama.py").read_text("utf-8").startswith(printed.partition("if __name__")[0] + "# From 2017")


BUGS = {
    "first_loss": [
        ("sure of wrong answers", "rng.normal(0, d**-0.5,", "rng.normal(0, 1,"),
        ("fault is in loss", "ids[real]].mean()", "ids[real]].sum()"),
        ("dropout off", "Sentences, p: float = 0) -> Tensor:", "Sentences, p: float = 0.1) -> Tensor:"),
        ("shifted right", "[END, *target[:-1]]", "target"),
        ("should have the shape", "[END, *target[:-1]]", "[END, *target]"),
        ("minitransformer.layers", "def sinusoids(", "from minitransformer.layers.embedding import sinusoids as s\n"
         "def sinusoids(n, d): return s(np.arange(n), d)\ndef unused("),
    ],
    "no_future": [
        ("read the answer", "np.tri(y.shape[1], dtype=bool)", "True"),
        ("read the answer", "np.tri(y.shape[1], dtype=bool)", "np.tri(y.shape[1], k=1, dtype=bool)"),
        ("must change too", "[END, *target[:-1]]", "[END, END, *target][: len(target)]"),
        ("whole source", "self.cross(y, memory, seen)", "self.cross(y, y, past)"),
    ],
    "padding": [
        ("longer source", "self.attention(x, x, seen)", "self.attention(x, x, True)"),
        ("longer source", "self.cross(y, memory, seen)", "self.cross(y, memory, True)"),
        ("leaks into another", "x - x.mean(-1, keepdims=True)", "x - x.mean((0, 2), keepdims=True)"),
        ("out of the sum", "ids, real = padded(targets)", "ids, real = padded(targets); real[:] = True"),
        ("changed the lists", "    return ids, real", "    for x in sentences: x += [0] * (len(ids.T) - len(x))\n"
         "    return ids, real"),
        ("END is a real token", "ids, real = padded(targets)", "ids, real = padded(targets); real = ids != END"),
        ("loop over the sentences", "(x.reshape(B * L, inputs) @ weight.T).reshape(B, L, -1)",
         "stack([row @ weight.T + 0 for row in x])", "import Tensor,", "import stack, Tensor,"),
    ],
    "gradients": [
        ("no gradient reaches", "return x, seen", "return Tensor(x.data), seen"),
        ("decoder.0.norm_3.weight", "self.norm_3(y +", "self.norm_2(y +"),
        ("does not list", "class FeedForward(Module)", "class FeedForward"),
        ("nudging the weights", "x - x.mean(-1,", "x - x.data.mean(-1,"),
        ("can never learn", "self.table = parameter(", "self.table = Tensor("),
    ],
    "one_batch": [
        ("lacks positions", " + sinusoids(ids.shape[1], d)", ""),
        ("does not divide its scores", " / math.sqrt(q.shape[-1])", ""),
        ("changed no weight", "optimizer.step()", "break"),
        ("not yet known by heart", "0.3 / model", "0.0003 / model"),
        ("fault is in the search", "memory, seen)[:, -1:]", "memory, seen)[:, :1]"),
    ],
    "held_out": [("0 of 100", "(sources, targets, size):", "(sources[:size], targets[:size], size):")],
}  # fmt: skip


@pytest.mark.parametrize(
    ("stage", "bug"), [pytest.param(stage, x, id=f"{stage}-{i}") for stage in BUGS for i, x in enumerate(BUGS[stage])]
)
def test_a_planted_bug_is_stopped_at_its_stage(stages, stage, bug):
    words, *replacements = bug
    last = stages(24, SOLUTION, *replacements)[-1]
    assert (last.name, last.status) == (stage, "failed") and words in last.message, last


def test_a_stage_named_alone_waits_for_a_fault_before_it(run, tmp_path):
    (tmp_path / "capstone.py").write_text(SOLUTION.replace("np.tri(y.shape[1], dtype=bool)", "True"), "utf-8")
    status, said = run("check", "capstone", "one_batch", "--json", "--folder", tmp_path)
    (row,) = json.loads(said)["exercises"]
    assert (status, row["name"], row["status"]) == (1, "one_batch", "waiting")
    assert "no_future must pass first" in row["message"] and "causal mask" in row["message"]


def test_weights_that_are_constant_or_shared_are_pointed_out(stages):
    changes = ("parameter(np.ones(d))", "Tensor(np.ones(d))", "[DecoderLayer(d, heads) for _ in range(layers)]")
    results = stages(24, SOLUTION, *changes, "[DecoderLayer(d, heads)] * layers", "def train(", "def later(")
    assert (
        "never changing: encoder.0.norm_1.weight" in results[3].message
        and "[layer] * 2: decoder." in results[3].message
    )


def test_an_exception_names_the_learners_line(stages):
    (result,) = stages(24, SOLUTION, "mixed.swapaxes(1, 2).reshape(x.shape)", "mixed.reshape(7)")
    assert result.code == "return self.o(mixed.reshape(7))" and result.message.startswith("ValueError")


def test_the_text_has_no_sentence_twice_and_scores_itself_in_full():
    text = load_text()
    sources = [tuple(ids) for pairs in (text.train, text.valid, text.test) for ids in pairs.sources]
    assert len(set(sources)) == len(sources)
    assert text.bleu(text.valid.targets, text.valid.targets) == pytest.approx(100)
    with pytest.raises(UserError, match="give one of synthetic"):
        load_text("wmt14-en-de")


def test_the_pytorch_version_is_the_same_model_and_learns():
    torch = pytest.importorskip("torch")
    from lessons.solutions import capstone_torch

    ours, theirs = capstone.Transformer(60), capstone_torch.Transformer(60)
    theirs.load_state_dict({name: torch.tensor(w) for name, w in ours.state_dict().items()})
    sources, targets = [*EVEN[0], [5, 0], [7, 6, 5, 4, 3, 0]], [*EVEN[1], [8, 9, 8, 9, 8, 9, 0], [0]]
    mine, other = capstone.loss(ours, sources, targets), capstone_torch.loss(theirs, sources, targets)
    assert mine.item() == pytest.approx(other.item(), rel=1e-5)
    mine.backward(), other.backward()
    for name, p in ours.named_parameters():
        np.testing.assert_allclose(p.grad, theirs.get_parameter(name).grad, atol=1e-5, err_msg=name)
    capstone_torch.train(theirs, sources, targets, 100)
    assert capstone_torch.translate(theirs, sources) == targets


@pytest.mark.parametrize("name", ["capstone", "capstone_torch"])
def test_each_version_runs_as_a_script(name, monkeypatch, capsys):
    """On a little of the text: the stages above show that it learns."""
    if name == "capstone_torch":
        pytest.importorskip("torch")
    text = load_text()
    for pairs in (text.train, text.valid, text.test):
        del pairs.sources[40:], pairs.targets[40:]
    monkeypatch.setattr("lessons.text.load_text", lambda name: text)
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(Path(capstone.__file__).with_name(f"{name}.py")), run_name="__main__")
    assert "test BLEU 0." in capsys.readouterr().out
