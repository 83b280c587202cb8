"""Save an edit in a copy of the packages, and see what the commands do there, with fused kernels and with plain."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from minitransformer import Trainer, load
from minitransformer.data.grammar import synthetic_corpus
from tests.support import ROOT, calls_of, command, lively, metrics, python, random_pairs

WRITTEN = {
    ("minitransformer/layers/attention.py", "attention"),
    ("minitransformer/layers/dropout.py", "dropout"),
    ("minitransformer/layers/embedding.py", "embedding"),
    ("minitransformer/layers/feed_forward.py", "feed_forward"),
    ("minitransformer/layers/layer_norm.py", "layer_norm"),
    ("minitransformer/layers/loss.py", "cross_entropy"),
    ("minitransformer/optim.py", "update"),
}


class Edit(NamedTuple):
    file: str
    changes: dict[str, str]
    plain: str  # the written functions that must now run; the others stay fused
    only_in_training: bool = False


EDITS = {
    "scores times 100": Edit(
        "minitransformer/layers/attention.py", {"scores = q @": "scores = 100 * q @"}, "attention"
    ),
    "past 200 tokens": Edit(
        "minitransformer/layers/attention.py",
        {"scores = q @": "scores = (-100 if k.shape[-2] > 200 else 1) * q @"},
        "attention",
    ),
    "tanh": Edit(
        "minitransformer/layers/feed_forward.py",
        {"relu(linear(x, W_1, b_1))": "linear(x, W_1, b_1).tanh()"},
        "feed_forward",
    ),
    "layer norm": Edit("minitransformer/layers/layer_norm.py", {"gain * centred": "-gain * x"}, "layer_norm"),
    "embedding": Edit("minitransformer/layers/embedding.py", {"math.sqrt(table.shape[1])": "1.0"}, "embedding dropout"),
    "loss": Edit("minitransformer/layers/loss.py", {"+ smoothing *": "- smoothing *"}, "cross_entropy", True),
    "dropout": Edit("minitransformer/layers/dropout.py", {" / (1 - p)": " * 3"}, "dropout embedding", True),
    "causal mask": Edit("minitransformer/layers/packing.py", {"(j <= positions)": "(j == positions)"}, "attention"),
    "untied table": Edit(
        "minitransformer/base.py",
        {
            "self.output(y, self.embedding)": "self.output(y, self.second)",
            "Output(config, rng)\n": "Output(config, rng); self.second = normal(rng, self.embedding.shape, 0.3)\n",
        },
        "",
    ),
    "a layer's wiring": Edit(
        "minitransformer/model.py", {"self.residual_3(y, self.feed_forward)": "-self.feed_forward(y)"}, ""
    ),
    "Adam": Edit("minitransformer/optim.py", {"m_hat = m / (1 - beta_1**t)": "m_hat = m"}, "update", True),
    "engine op": Edit(
        "autograd/ops/elementwise.py",
        {"array_module(x).sqrt(x)": "-array_module(x).sqrt(x)"},
        "layer_norm feed_forward",
    ),
}


def write_text(folder):
    """Short pairs, and one whose source has over 200 tokens."""
    (pairs,) = synthetic_corpus((32,))
    long = (" ".join(source for source, _ in pairs[:24]), " ".join(target for _, target in pairs[:4]))
    for name, rows in (("train.tsv", [*pairs[24:30], long]), ("valid.tsv", pairs[30:])):
        (folder / name).write_bytes("".join(f"{source}\t{target}\n" for source, target in rows).encode())
    return folder


def copy_with(edit, folder):
    for package in ("autograd", "minitransformer"):
        shutil.copytree(ROOT / package, folder / package)
    for old, new in edit.changes.items() if edit else ():
        source = (folder / edit.file).read_text("utf-8")
        assert source.count(old) == 1, old
        (folder / edit.file).write_text(source.replace(old, new), "utf-8")
    return folder


def search_path():
    """For the tests and the stand-in for CuPy. Python looks in the current folder first, so it finds a copy there."""
    paths = [str(ROOT), *map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    return {"PYTHONPATH": os.pathsep.join(paths)}


def report_of(edit, folder, text, device):
    result = python("-m", "tests.fast.edits", text, device, cwd=copy_with(edit, folder), env=search_path())
    assert result.status == 0, result.err
    return json.loads(result.out)


def assert_is_obeyed(edit, report, unedited):
    fast, plain, before = report["fast"], report["plain"], unedited["plain"]
    assert fast["losses"] == pytest.approx(plain["losses"], abs=1e-4)
    assert fast["losses"] != pytest.approx(before["losses"], abs=1e-3)
    for search in ("greedy", "beam"):
        assert fast[search] == plain[search]
        assert edit.only_in_training or fast[search] != before[search]
    assert set(fast["ran"]) == set(edit.plain.split())
    (line,) = (line for line in fast["said"].splitlines() if "edited" in line)
    assert edit.file in line
    status, said = report["export"]
    if edit.only_in_training:  # the weights are exported, and the other library computes the same from them
        assert status == 0
    else:
        assert status == 1 and f"an edited {edit.file}" in said


def _observe(text, device, kernels):
    run, ran, step = Path(kernels), set(), Trainer.step

    def traced_step(*arguments, **options):
        with calls_of() as calls:
            loss = step(*arguments, **options)
        ran.update(name for _, name in calls & WRITTEN)
        return loss

    flags = "--layers 1 --d-model 16 --heads 2 --d-ff 16 --vocab-size 320 --dropout 0.1 --max-length 900 --max-ratio 20"
    flags += (
        f" --steps 2 --lr 0.02 --warmup 1 --schedule inverse-sqrt --threads 1 --device {device} --kernels {kernels}"
    )
    files = ["--train", text / "train.tsv", "--valid", text / "valid.tsv", "--out", run]
    with mock.patch.object(Trainer, "step", traced_step):
        result = command("train", *files, *flags.split(), "--precision", "float32", "--batch-tokens", 2000)
    assert result.status == 0, result.err
    losses = [row[name] for row in metrics(run) for name in ("loss", "valid_loss") if name in row]

    translator = load(run, device, kernels, threads=1)
    lively(translator.model)
    sources = random_pairs([3, 210, 9], [1, 1, 1], 300).source
    greedy, beam = (translator.search(sources, np.array([7, 5, 6]), width) for width in (1, 3))
    return {"losses": losses, "ran": sorted(ran), "said": result.err, "greedy": greedy, "beam": beam}


if __name__ == "__main__":
    report = {kernels: _observe(Path(sys.argv[1]), sys.argv[2], kernels) for kernels in ("fast", "plain")}
    exported = command("export", "fast", "--format", "marian", "--out", "exported")
    print(json.dumps(report | {"export": [exported.status, exported.err]}))
