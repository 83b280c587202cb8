"""Stages 2 and 3: real training runs, scored."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.gpu_check.options import Options
from benchmarks.rows import Row, check, goal
from benchmarks.wmt_sample import wmt_sample
from minitransformer import TrainOptions, load, run_training
from minitransformer.data.formats import read_pairs
from minitransformer.data.text import TextPairs
from minitransformer.fast.choose import choose_precision
from minitransformer.pictures.curves import draw_curves, save_figure
from minitransformer.runs.metrics import read_metrics
from minitransformer.tasks.translation.bleu import score
from minitransformer.tasks.translation.datasets import load_dataset

REHEARSAL_SIZE: dict[str, Any] = {"vocab_size": 600, "layers": 1, "d_model": 32, "heads": 2, "d_ff": 40}


def wmt_text(options: Options) -> TextPairs:
    return wmt_sample(options.data_dir)[:: 150 if options.rehearse else 1]


def multi30k(options: Options) -> Iterator[Row]:
    data = load_dataset("multi30k-en-de", options.data_dir, print)
    assert data.valid and data.test
    bleu = {}
    for precision in dict.fromkeys(("float32", choose_precision("auto", "fast", "cuda"))):
        flags: dict[str, Any] = {"data": "multi30k-en-de", "data_dir": options.data_dir}
        if options.rehearse:
            flags = _files(options.scratch, train=list(data.train())[:200], valid=data.valid[:2])
        bleu[precision], log = _train(f"multi30k-{precision}", data.test, options, precision=precision, **flags)
        measured = f"{bleu[precision]:.2f} after {log[-1]['seconds']:.0f} s"
        yield goal(f"Multi30k test2016 BLEU, {precision}", measured, "at least 35", bleu[precision] >= 35)
    if len(bleu) == 2:
        gap = bleu["bfloat16"] - bleu["float32"]
        yield goal("bfloat16 against float32", f"{gap:+.2f} BLEU", "within 0.5", abs(gap) <= 0.5)


def base_on_wmt(options: Options) -> Iterator[Row]:
    """With only 40,000 pairs it overfits. This shows that the paper's recipe is stable, and not the paper's BLEU."""
    wmt = options.data_dir / "wmt14"
    valid = list(read_pairs([wmt / "newstest2013.en", wmt / "newstest2013.de"]))[: 2 if options.rehearse else None]
    test = list(read_pairs([wmt / "newstest2014.en-de.en", wmt / "newstest2014.en-de.de"]))
    files = _files(options.scratch, train=wmt_text(options), valid=valid)
    bleu, log = _train("base-wmt", test, options, preset="base", steps=4500, minutes=5, save_every=500, **files)

    peak = max(log, key=lambda row: row["lr"])
    passed = f"step {log[-1]['step']:,} in {log[-1]['seconds']:.0f} s"
    yield goal("Base on 40,000 WMT14 pairs", passed, "past step 4,000", log[-1]["step"] > peak["step"] >= 4000)
    tenth = max(len(log) // 10, 1)
    first, last = (statistics.mean(row["loss"] for row in part) for part in (log[:tenth], log[-tenth:]))
    yield check("Loss in the first and the last tenth", f"{first:.2f}, {last:.2f}", "falls", last < first)
    yield Row("newstest2014 BLEU, from that little text", f"{bleu:.2f}")
    save_figure(draw_curves({"base": log}), options.out / "base-wmt.png")
    yield Row("Curve, beside this table", "base-wmt.png")


def _files(folder: Path, **splits: TextPairs) -> dict[str, Any]:
    paths = {name: (folder / f"{name}.en", folder / f"{name}.de") for name in splits}
    for name, pairs in splits.items():
        for side, path in enumerate(paths[name]):
            path.write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())
    return {**paths, "data_dir": folder}


def _train(name: str, test: TextPairs, options: Options, **flags: Any) -> tuple[float, list[dict[str, Any]]]:
    """Return the BLEU and the log."""
    if options.rehearse:
        flags |= REHEARSAL_SIZE | {"batch_tokens": 100, "steps": 10, "warmup": 5, "lr": 0.01}
        test = test[:1]
    run = run_training(TrainOptions(out=options.scratch / name, device="cuda", **flags)).path
    translations = load(run, "cuda").translate(source for source, _ in test)
    rows = read_metrics(run / "metrics.jsonl")
    return score(translations, [reference for _, reference in test]).bleu, rows
