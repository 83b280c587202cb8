"""Tune SmolLM2 with LoRA to answer XQuAD's questions, with our commands and then by the same recipe in PyTorch.

python -m benchmarks.xquad xquad.en.json.gz
"""

import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import tyro

from benchmarks.pretrained_sides import Tuning, their_model, their_step
from minitransformer import TrainOptions, load_generator, run_training
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import Encoded
from minitransformer.data.prepared import find_encoded
from minitransformer.data.text import opened
from minitransformer.fast.cpu.memory import keep_freed_memory
from minitransformer.fast.threads import usable_cores
from minitransformer.runs.checkpoints import State
from minitransformer.runs.loading import stored_model
from minitransformer.runs.metrics import read_metrics
from minitransformer.tasks.generation.answers import score_answers
from minitransformer.tasks.generation.conversations import read_conversations
from minitransformer.training.loop import learning_rate

ARTICLES = {"train": slice(0, 38), "valid": slice(38, 40), "test": slice(40, None)}


@dataclass(frozen=True)
class Options:
    file: tyro.conf.Positional[Path]
    """XQuAD's English part, in SQuAD's JSON."""
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    steps: int = 80
    out: Path = Path("runs/xquad")
    threads: int = field(default_factory=usable_cores)


def write_splits(options: Options) -> dict[str, Path]:
    """By article, so that no test paragraph is trained on."""
    with opened(options.file) as stream:
        articles = json.load(stream)["data"]
    options.out.mkdir(parents=True, exist_ok=True)
    for split, some in ARTICLES.items():
        with (options.out / f"{split}.jsonl").open("w", encoding="utf-8") as file:
            for paragraph, asked in (
                (x, y) for article in articles[some] for x in article["paragraphs"] for y in x["qas"]
            ):
                prompt = f"{paragraph['context']}\n\nAnswer with a few words from the text. {asked['question']}"
                print(json.dumps({"prompt": prompt, "completion": asked["answers"][0]["text"]}), file=file)
    return {split: options.out / f"{split}.jsonl" for split in ARTICLES}


def in_pytorch(options: Options, run: Path, out: Path) -> float:
    """The run's own batches and rates. Save the merged model, and return the seconds that its steps took."""
    import transformers

    stored = stored_model(run)
    config, state, training = stored.run, State(), stored.run.training
    prepared = find_encoded(config.data, config.tokenizer_sha256, None)
    assert prepared and training.lora
    batches = Batches(Encoded.open(prepared, stored.tokenizer()).train, training.batch_tokens, training.seed)
    work = Tuning(options.model, options.threads, lora=training.lora, clip_norm=training.clip_norm)
    step, began = their_step(work, model := their_model(work), parts=training.batch_tokens), time.monotonic()
    while state.step < options.steps:
        loss = step(batch := batches.at(state.sentences), learning_rate(config, state))
        state.step, state.sentences = state.step + 1, state.sentences + len(batch)
        print(f"PyTorch, step {state.step}: loss {loss:.3f}", file=sys.stderr)
    seconds = time.monotonic() - began
    model.merge_and_unload().save_pretrained(out)
    transformers.AutoTokenizer.from_pretrained(options.model).save_pretrained(out)
    (out / "tokenizer.json").write_bytes(stored.tokenizer().files.small["tokenizer.json"])  # the ids that it learned
    return seconds


def main(options: Options) -> None:
    keep_freed_memory()
    files, name = write_splits(options), Path(f"hf:{options.model}")

    def report(what: str, model: Path, seconds: float = 0) -> None:
        scores, _ = score_answers(
            load_generator(model, threads=options.threads), list(read_conversations([files["test"]]))
        )
        print(f"{what}: {scores}" + f"; trained in {seconds:.0f} s" * bool(seconds), flush=True)

    report("Before", name)
    flags = {"task": "lm", "train": files["train"], "valid": files["valid"], "lora": 8, "steps": options.steps}
    flags |= {"save_every": options.steps, "threads": options.threads}  # so that only steps are timed
    run = run_training(TrainOptions(init_from=name, out=options.out / "run", **flags)).path  # type: ignore[arg-type]
    rows = read_metrics(run / "metrics.jsonl")
    report("Tuned by us", run, (rows[-1]["seconds"] - rows[0]["seconds"]) * len(rows) / max(len(rows) - 1, 1))
    report("Tuned by PyTorch", theirs := options.out / "pytorch", in_pytorch(options, run, theirs))


if __name__ == "__main__":
    main(tyro.cli(Options))
