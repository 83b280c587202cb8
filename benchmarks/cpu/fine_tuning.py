"""Other people's models, on our engine and in Transformers: steps of fine-tuning, and writing text."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import llama_cpp
from benchmarks.cpu.arithmetic import rate
from benchmarks.cpu.compare import speed_ratio
from benchmarks.cpu.options import Options, text
from benchmarks.pretrained_sides import Step, Tuning, our_step, their_model, their_step
from benchmarks.race import Outcome, Side, race, ratios
from benchmarks.rows import Row, goal
from minitransformer import Packed, Pairs, Sampling, load, load_generator
from minitransformer.runs.loading import stored_model

MINILM, GPT2, SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"
TURNS, NEW_TOKENS = 4, 48


def _stepping(make: Callable[[], Step]) -> Side:
    step = make()
    return Side(lambda batches: np.mean([step(batch, 1e-4) for batch in batches]))


def _rows(outcomes: list[Outcome], counts: list[int], unit: str, target: float) -> Iterator[Row]:
    """Ours is the first. The quickest of the others stands for Transformers."""
    mine, theirs = outcomes[0], min(outcomes[1:], key=lambda outcome: sum(outcome.seconds))
    for name, outcome in (("Ours", mine), ("Transformers", theirs)):
        yield Row(name, f"{rate(counts, outcome):,.1f} {unit}/s; {outcome.peak_bytes / 2**20:,.0f} MiB")
    yield speed_ratio("Transformers", mine, theirs, target)


def _race(work: Tuning, turns: list[list[Pairs]], parts: tuple[int, ...], unit: str, target: float) -> Iterator[Row]:
    sides = [partial(our_step, work), *(partial(their_step, work, parts=n) for n in parts)]
    outcomes = race([partial(_stepping, side) for side in sides], turns)
    yield from _rows(outcomes, [sum(batch.tokens for batch in turn) for turn in turns[1:]], unit, target)
    memory = outcomes[0].peak_bytes / min(outcomes[1:], key=lambda outcome: sum(outcome.seconds)).peak_bytes
    yield goal("  our memory against its", f"{memory:.2f}x", "0.5x", memory <= 0.5)


def classifying(options: Options) -> Iterator[Row]:
    """Multi30k's captions are about as long as Banking77's questions. The labels are synthetic."""
    size, steps = (2, 1) if options.rehearse else (32, 5)
    source = load(f"hf:{MINILM}", "cpu").read(english for english, _ in text(options)[0][: (TURNS + 1) * steps * size])
    pairs = Pairs(source, Packed.of([i % 77] for i in range(len(source))))
    turns = [[pairs.select(batch) for batch in turn] for turn in np.arange(len(pairs)).reshape(-1, steps, size)]
    yield Row("Work", f"MiniLM, on batches of {size} texts of {len(source.ids) / len(source):.1f} tokens")
    yield from _race(Tuning(MINILM, options.threads, labels=77, smoothing=0.1), turns, (1, 2), "texts", 1.5)


def on_windows(name: str, lora: int, options: Options) -> Iterator[Row]:
    tokenizer, length = stored_model(f"hf:{name}").tokenizer(), 8 if options.rehearse else 256
    ids = tokenizer.encode_as_text("\n".join(english for english, _ in text(options)[0][:2000]))
    windows = np.reshape(ids[: (TURNS + 1) * 4 * length], (-1, 4, length))
    turns = [[Pairs(Packed.of([[]] * 4), Packed(x.ravel(), np.full(4, length), before=x[:, -1]))] for x in windows]
    yield Row("Work", f"{name}, {f'with LoRA of rank {lora}' if lora else 'whole'}, on 4 windows of {length} tokens")
    yield from _race(Tuning(name, options.threads, lora=lora), turns, (1,), "tokens", 1.2)


def _we_write(threads: int, tokens: int) -> Side:
    generator = load_generator(f"hf:{SMOLLM}", "cpu", threads=threads)
    return Side(lambda prompts: generator.generate_all(prompts, tokens, Sampling(temperature=0)))


def _they_write(threads: int, tokens: int) -> Side:
    import torch
    from transformers import AutoTokenizer

    model, tokenizer = their_model(Tuning(SMOLLM, threads)).eval(), AutoTokenizer.from_pretrained(SMOLLM)
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"

    @torch.inference_mode()
    def write(prompts: list[str]) -> Any:
        given = tokenizer(prompts, padding=True, return_tensors="pt")
        ids = model.generate(**given, do_sample=False, max_new_tokens=tokens)[:, given["input_ids"].shape[1] :]
        return tokenizer.batch_decode(ids, skip_special_tokens=True)

    return Side(write)


def _read_memory(threads: int) -> Side:
    """As a step of writing does, it multiplies one vector by 512 MiB of weights."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads)
    weights = np.ones((1 << 17, 1 << 10), np.float32)
    return Side(lambda _: sum(weights.nbytes for _ in range(10) if (weights @ weights[0]).size))


def writing(options: Options) -> Iterator[Row]:
    lines, tokens = [english for english, _ in text(options)[1]], 2 if options.rehearse else NEW_TOKENS
    sides = [partial(side, options.threads, tokens) for side in (_we_write, _they_write)]
    encode = stored_model(f"hf:{SMOLLM}").tokenizer().encode_as_text
    for count, target in ((1, 1.5), (16, 1.2)):
        turns = [lines[i * count :][:count] for i in range(TURNS + 1)]
        length = round(np.mean([len(encode(prompt)) for turn in turns[1:] for prompt in turn]))
        with tempfile.TemporaryDirectory() as folder:
            in_16_bits = partial(llama_cpp.writing, SMOLLM, Path(folder), options.threads, length, tokens)
            others = [partial(_read_memory, options.threads), *[in_16_bits] * bool(shutil.which(llama_cpp.PROGRAM))]
            mine, theirs, memory, *llama = race([*sides, *others], turns)
        outcomes = [mine, theirs]
        yield Row("Work", f"{SMOLLM} writes {tokens} tokens after each of {count} prompt(s), by greedy search")
        yield from _rows(outcomes, [count * tokens] * TURNS, "tokens", target)
        yield Row("  texts equal to ours", f"{np.mean(np.equal(*(np.array(x.results, object) for x in outcomes))):.0%}")
        if llama:
            timed = llama[0]._replace(seconds=llama[0].results)
            speed, ratio = rate([count * tokens] * TURNS, timed), np.median(ratios(mine, timed))
            yield Row("llama.cpp, in 16 bits", f"{speed:,.1f} tokens/s; our speed against it is {ratio:.2f}x")
        else:
            yield Row("llama.cpp, in 16 bits", f"not run: {llama_cpp.PROGRAM} is not installed")
        bandwidth = rate(memory.results, memory)
        yield Row(
            "  reading the weights alone", f"{count * bandwidth / 538e6:,.0f} tokens/s, at {bandwidth / 1e9:.0f} GB/s"
        )
