"""Fine-tuning on the GPU's kernels gives what it gives on the CPU."""

import json

import numpy as np
import pytest

from minitransformer import Sampling, load, load_generator
from tests.formats.families import ENGLISH, GERMAN, PAIRS
from tests.support import command, metrics

FILES = {
    "bert": ("classify", "a.tsv", [f"{x}\t{i % 2}" for i, x in enumerate(ENGLISH[:8])]),
    "llama": ("lm", "a.jsonl", [json.dumps({"prompt": x[:9], "completion": x[9:14]}) for x in ENGLISH[:8]]),
    "flan": ("translate", "a.tsv", [f"{a[:19]}\t{b[:19]}" for a, b in PAIRS[:8]]),
}
USES = {
    "bert": lambda run, device: load(run, device).probabilities(ENGLISH[:3]),
    "llama": lambda run, device: [
        [*map(ord, x.ljust(50))]
        for x in load_generator(run, device).generate_all(["a", "The dog"], 3, Sampling(temperature=0))
    ],
    "flan": lambda run, device: load(run, device).score(ENGLISH[:1], GERMAN[:1]),
}


@pytest.mark.parametrize(
    ("family", "lora", "precision"),
    [("bert", [], "float32"), ("bert", ["--lora", 2], "bfloat16"), ("llama", [], "bfloat16"),
     ("llama", ["--lora", 2], "float32"), ("flan", ["--lora", 2], "float32")],
)  # fmt: skip
def test_it_learns_as_on_the_cpu(pretrained, family, lora, precision, tmp_path):
    task, name, lines = FILES[family]
    (tmp_path / name).write_text("\n".join(lines), "utf-8")
    flags = ["--task", task, "--train", tmp_path / name, "--init-from", pretrained(family), *lora, "--steps", 3]
    for device, more in {"cpu": ["--threads", 1], "cuda": ["--precision", precision]}.items():
        result = command("train", *flags, *more, "--lr", 0.003, "--device", device, "--out", tmp_path / device)
        assert result.status == 0, result.err
    assert "of the GPU's memory" in result.err
    on_cpu, on_gpu = ([row["loss"] for row in metrics(tmp_path / device)] for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=1e-4 if precision == "float32" else 0.03)
    np.testing.assert_allclose(*(USES[family](tmp_path / "cuda", device) for device in ("cpu", "cuda")), atol=1e-3)
