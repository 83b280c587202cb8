"""Stage 1: the property tests on CuPy, the kernels against the plain ops, and NVIDIA's sanitizer."""

import importlib.util
import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cupy

from benchmarks.gpu_check.options import Options
from benchmarks.rows import Row, check
from minitransformer import PLAIN, PRESETS, ModelConfig, Pairs, Trainer, Transformer, add_adapters
from minitransformer.fast.choose import choose_precision
from minitransformer.fast.cuda import CudaKernels
from minitransformer.fast.cuda.papers import small_batch
from minitransformer.fast.cuda.self_check import TOLERANCES, checked, differences
from minitransformer.fast.threads import usable_cores

SUITES = {  # the tests, and the few of them that a rehearsal runs
    "Kernels, steps and commands": (["tests/cuda"], "adam_matches"),
    "Gradient properties on CuPy": (
        ["tests/autograd/test_ops.py", "tests/layers/test_gradients.py"],
        "numpys and tanh",
    ),
}
SMALL = replace(PRESETS["base"], vocab_size=300, d_model=128, heads=2, d_ff=264)  # base's heads
PARTS: dict[str, dict[str, Any]] = {
    **{name: {"activation": name} for name in ("gelu", "exact-gelu", "swish", "swiglu", "geglu")},
    **{name: {"positions": name} for name in ("rotary", "relative")},
    "rms": {"norm_kind": "rms"},
    "grouped queries": {"kv_heads": 1},
    "muon": {},
}
LLAMA: dict[str, Any] = {
    "norm": "pre",
    "norm_kind": "rms",
    "positions": "rotary",
    "activation": "swiglu",
    "kv_heads": 1,
}


def gradients_and_kernels(options: Options) -> Iterator[Row]:
    for kernels in _each_precision():
        found = differences(kernels, SMALL if options.rehearse else PRESETS["base"])
        error, where = max(
            (error if error >= 0 else float("inf"), f"{op}, {way}") for (op, way), error in found.items()
        )
        allowed = TOLERANCES[kernels.precision]
        yield check(f"Largest error in {kernels.precision}", f"{error:.2g} ({where})", f"{allowed}", error <= allowed)
        for norm in ("post", "pre"):
            is_on = _replays(kernels, replace(SMALL if options.rehearse else PRESETS["base"], layers=1, norm=norm))
            yield check(f"The replay, in {kernels.precision}, {norm}-norm", "on" if is_on else "off", "on", is_on)
        for lora in (0, 8):
            is_on = _replays(kernels, replace(SMALL, layers=1, **LLAMA), lora)
            what = f"The replay of a Llama's parts{' with LoRA' * bool(lora)}, in {kernels.precision}"
            yield check(what, "on" if is_on else "off", "on", is_on)
    yield from _named_parts(kernels)

    if importlib.util.find_spec("mpi4py"):
        status, output = _run([sys.executable, "-m", "benchmarks.gpu_check.one_rank"])
        yield check("NCCL with one rank", output.strip().splitlines()[-1], "the losses of a lone worker", status == 0)
    else:
        yield Row("NCCL with one rank", "mpi4py is not installed")

    sanitizer = shutil.which("compute-sanitizer")
    for tool in ("memcheck",) if options.rehearse else ("memcheck", "synccheck", "racecheck"):
        if not sanitizer and not options.rehearse:
            yield Row(f"compute-sanitizer {tool}", "not installed")
            continue
        under = [] if options.rehearse else [str(sanitizer), "--tool", tool, "--error-exitcode", "9"]
        status, output = _run([*under, sys.executable, "-m", __name__])
        if "Device not supported" in output:
            yield Row(f"compute-sanitizer {tool}", "does not support this device")
        else:
            summary = re.findall(r"SUMMARY: (.*)", output) or [f"exit status {status}"]
            yield check(f"compute-sanitizer {tool}", summary[-1], "no errors", status == 0)

    for what, (files, few) in SUITES.items():  # CuPy compiles hundreds of small kernels, so several processes help
        share = ["-k", few] if options.rehearse else ["-n", str(min(usable_cores(), 12))]
        status, output = _run([sys.executable, "-m", "pytest", "-q", "--tb=short", *share, *files])
        yield check(what, output.strip().splitlines()[-1], "all pass", status == 0)


def _replays(kernels: CudaKernels, config: ModelConfig, lora: int = 0) -> bool:
    """It stays on only if it has agreed with the ordinary path."""
    model = Transformer(config, kernels).to("cuda")
    if lora:
        add_adapters(model, lora)
    trainer = Trainer(model, optimizer="adam")
    return math.isfinite(_last_loss(trainer, steps=1)) and bool(trainer.replay and trainer.replay.is_on)


def _named_parts(kernels: CudaKernels) -> Iterator[Row]:
    """Two steps with each, beside the plain code on the CPU."""
    for name, change in PARTS.items():
        losses = []
        for each, device in ((kernels, "cuda"), (PLAIN, "cpu")):
            model = Transformer(ModelConfig(70, 1, 32, 2, 40, **change), each).to(device)
            losses.append(
                _last_loss(Trainer(model, threads=1, optimizer="muon" if name == "muon" else "adam"), steps=2)
            )
        yield check(
            f"The part {name}", f"loss {losses[0]:.3f}", f"{losses[1]:.3f}", math.isclose(*losses, rel_tol=0.02)
        )


def _last_loss(trainer: Trainer, steps: int) -> float:
    batch = Pairs(*small_batch(trainer.model.config.vocab_size))
    losses: list[Any] = [trainer.step(batch, 0.01) for _ in range(steps)]
    return float(losses[-1])


def _each_precision() -> list[CudaKernels]:
    return [CudaKernels(precision=p) for p in dict.fromkeys(("float32", choose_precision("auto", "fast", "cuda")))]


def _run(command: list[str]) -> tuple[int, str]:
    environment = os.environ | {"TEST_DEVICE": "cuda"}
    lines = []
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        for line in child.stdout or ():  # shown at once, in case the stage runs out of time
            print(line, end="", flush=True)
            lines.append(line)
    return child.returncode, "".join(lines)


if __name__ == "__main__":  # what the sanitizer watches: every kernel once
    cupy.cuda.set_allocator(None)  # inside a block of the pool, a stray access would go unseen
    for each in _each_precision():
        if checked(each, replace(SMALL, **LLAMA)).failed or not _replays(each, replace(SMALL, layers=1)):
            sys.exit(1)
