"""Stages 4 and 5: the time of a step, by kernel and beside PyTorch, with WMT14's sentence lengths."""

import gc
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import cupy
import numpy as np

from benchmarks.gpu_check.options import Options
from benchmarks.gpu_check.quality import REHEARSAL_SIZE, wmt_text
from benchmarks.race import race, ratios
from benchmarks.rows import Row, goal
from benchmarks.trainers import Work, compiled, eager, length_sorted_batches, our_step, ours, padding_share
from minitransformer import PRESETS, Pairs
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import encode_text
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.fast.cuda import replay
from minitransformer.fast.cuda.launch import Kernel
from minitransformer.fast.cuda.tape import Call

TARGET_MS = {"base": 25, "big": 70}  # on one H100
TARGET_RATIOS = {"PyTorch eager": (eager, 1.4), "torch.compile": (compiled, 1.1)}


def beside_pytorch(preset: str, options: Options) -> Iterator[Row]:
    config = replace(PRESETS[preset], **REHEARSAL_SIZE) if options.rehearse else PRESETS[preset]
    batch_tokens, steps, rounds = (100, 1, 1) if options.rehearse else (25_000, 16, 7)
    text = [pair for pair in wmt_text(options) if all(pair)]
    tokenizer = Tokenizer.train([side for pair in text for side in pair], config.vocab_size)
    corpus = encode_text(text, tokenizer)
    corpus = corpus.select(np.flatnonzero(np.maximum(corpus.source.lengths, corpus.target.lengths) <= 256))

    stream = Batches(corpus, batch_tokens, seed=0)
    batches: list[Pairs] = []
    for _ in range(steps):
        batches.append(stream.at(sum(map(len, batches))))
    yield from _alone(preset, Work(config, batches, device="cuda"), rounds)
    if preset == "base":
        yield from _later_parts(Work(config, batches[:4], device="cuda"), min(rounds, 3))
    cupy.get_default_memory_pool().free_all_blocks()

    batches = length_sorted_batches(corpus, batch_tokens, steps, copies=100)  # the whole of WMT14 is 100 times as large
    yield Row("Padding in the sorted batches below", f"{padding_share(batches):.1%}")
    work = Work(config, batches, device="cuda", rehearsal=options.rehearse)
    for name, (peer, target) in TARGET_RATIOS.items():
        mine, theirs = race([partial(ours, work), partial(peer, work)], [range(steps)] * (rounds + 1))
        ratio, (a, b) = statistics.median(ratios(mine, theirs)), (statistics.median(x.seconds) for x in (mine, theirs))
        times = f"{1000 * a / steps:.1f} ms against {1000 * b / steps:.1f} ms and {theirs.peak_bytes / 1e9:.1f} GB"
        yield goal(f"{preset} against {name}", f"{ratio:.2f}x: {times}", f"at least {target}x", ratio >= target)
        yield Row("  the loss that each reached", f"{mine.results[-1]:.2f} against {theirs.results[-1]:.2f}")


def _milliseconds(step: Callable[[int], Any], steps: int, rounds: int) -> tuple[float, float]:
    """Of a whole step, and of the host's queueing it."""
    whole, queueing = [], []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        for i in range(steps):
            step(i)
        cupy.cuda.Device().synchronize()
        whole.append(1000 * (time.perf_counter() - began) / steps)
        began = time.perf_counter()
        step(0)  # alone, so that the queue of launches is never full
        queueing.append(1000 * (time.perf_counter() - began))
        cupy.cuda.Device().synchronize()
    return statistics.median(whole[1:]), statistics.median(queueing[1:])


def _later_parts(work: Work, rounds: int) -> Iterator[Row]:
    llama = replace(work.config, norm="pre", norm_kind="rms", positions="rotary", activation="swiglu")
    llama = replace(llama, kv_heads=llama.heads // 2, d_ff=llama.d_ff * 2 // 3 // 8 * 8)
    for name, changed in {
        "rotary, RMSNorm, SwiGLU and grouped queries": replace(work, config=llama),
        "GELU": replace(work, config=replace(work.config, activation="gelu")),
        "Muon and weight decay": replace(work, optimizer="muon", weight_decay=0.1),
        "frozen weights and LoRA of rank 8": replace(work, lora=8),
    }.items():
        gc.collect()  # the last model's tape holds its activations
        cupy.get_default_memory_pool().free_all_blocks()
        ms, queueing = _milliseconds(our_step(changed), len(work.batches), rounds)
        yield Row(f"A step with {name}", f"{ms:.1f} ms, queued in {queueing:.1f} ms")


def _alone(preset: str, work: Work, rounds: int) -> Iterator[Row]:
    """On batches drawn at random, as in training."""
    step, steps = our_step(work), len(work.batches)
    ms, queueing = _milliseconds(step, steps, rounds)
    gigabytes = cupy.get_default_memory_pool().total_bytes() / 1e9
    source, target = sum(len(b.source.ids) for b in work.batches), sum(b.tokens for b in work.batches)
    what = f"{preset}, a step of {source // steps:,} + {target // steps:,} tokens"
    yield goal(what, f"{ms:.1f} ms", f"at most {TARGET_MS[preset]} ms", ms <= TARGET_MS[preset])
    memory = "  memory", f"{gigabytes:.1f} GB"
    yield goal(*memory, "under 16 GB", gigabytes < 16) if preset == "base" else Row(*memory)
    yield Row("  the host's time to queue it", f"{queueing:.1f} ms")
    for name, times in sorted(_time_by_kernel(step).items(), key=lambda item: -sum(item[1])):
        yield Row(f"  {name}", f"{sum(times):.2f} ms in {len(times)} launches")


def _time_by_kernel(step: Callable[[int], Any]) -> dict[str, list[float]]:
    """Put an event on each side of every launch of one step."""
    events = []

    def timed(function: Callable[..., None], name_of: Callable[..., str]) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            function(*arguments)
            end.record()
            events.append((name_of(*arguments), start, end))

        return run

    def play(calls: list[Call]) -> None:
        for name, function, arguments in calls:
            timed(function, lambda *_, name=name: name)(*arguments)

    # A kernel's time would include the host's, wherever the device had to wait for it. So give the host a lead.
    busy = cupy.zeros((8, 8) if hasattr(cupy, "IS_STAND_IN") else (16384, 16384), "float32")
    with (
        mock.patch.object(replay, "play", play),
        mock.patch.object(Kernel, "__call__", timed(Kernel.__call__, lambda kernel, *_: kernel.name)),
        mock.patch.object(cupy.cuda.cublas, "gemmEx", timed(cupy.cuda.cublas.gemmEx, lambda *_: "gemmEx")),
    ):
        busy @ busy
        step(0)
    cupy.cuda.Device().synchronize()
    times = defaultdict(list)
    for name, start, end in events:
        times[name].append(cupy.cuda.get_elapsed_time(start, end))
    return times
