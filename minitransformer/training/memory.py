"""How much memory fine-tuning needs. It is worked out before the model is made, which might not fit."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from minitransformer.errors import UserError
from minitransformer.fast.sizing import bytes_a_token, cpu_shard_tokens, free_gpu_bytes
from minitransformer.runs.folder import RunConfig
from minitransformer.tasks import TASKS
from minitransformer.variations.lora import add_adapters

PYTHON = 300_000_000  # bytes, with the libraries and the tokenizer


def count_weights(config: RunConfig) -> tuple[int, int]:
    """All, and those that are trained. They are counted in models with one and two layers, and one token."""
    task, c, counts = TASKS[config.task], config.model, []
    for layers in (1, 2):
        model = task.model(replace(c, layers=layers, vocab_size=1))
        if config.training.lora:
            add_adapters(model, config.training.lora, but=task.head)
        sizes = [(p.size * (c.vocab_size if len(p) == 1 else 1), p.requires_grad) for p in model.parameters()]
        counts.append((sum(n for n, _ in sizes), sum(n for n, is_trained in sizes if is_trained)))
    total, trained = (one + (two - one) * (c.layers - 1) for one, two in zip(*counts, strict=True))
    return total, trained


def check_memory(config: RunConfig, device: str, lanes: int, shard_tokens: int | None, longest: int) -> str:
    """Say what is needed, or refuse. Each lane has its own gradients, and the activations of one shard."""
    (total, trained), c = count_weights(config), config.model
    tokens = max(longest, shard_tokens or cpu_shard_tokens(c))
    loss = 4 * c.vocab_size * (512 + c.d_model * (trained > total / 2))  # some logits, and the table's gradient
    activations = lanes * (tokens * bytes_a_token(c, longest) + loss)
    needed = 4 * total + 4 * trained * (2 + lanes) + activations  # Adam keeps two numbers for each trained weight
    if device == "cpu":  # choosing between checkpoints holds two of them
        needed, free, where = needed + PYTHON + 2 * 4 * trained, free_bytes(), "memory"
    else:
        free, where = free_gpu_bytes(), "the GPU's memory"
    words = f"{trained:,} of {total:,} weights are trained, which needs about {needed / 1e9:.1f} GB of {where}"
    if needed > free:
        cures = (
            ["add --lora 8"] * (not config.training.lora) + ["lower --threads"] * (lanes > 1) + ["lower --max-length"]
        )
        raise UserError(f"{words}, and only {free / 1e9:.1f} GB is free; {', '.join(cures)}, or take a smaller model")
    return f"{words}; {free / 1e9:.1f} GB is free"


def free_bytes() -> int:
    """What this process has or could have: a container, or `ulimit -v`, may allow less than the machine has."""
    process = psutil.Process()
    limits = [psutil.virtual_memory().available + psutil.swap_memory().free + process.memory_info().rss]
    with suppress(OSError, ValueError):  # it says "max" if there is none
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(AttributeError):  # only Linux has this
        limits.append(process.rlimit(psutil.RLIMIT_AS)[0])
    return min(x for x in limits if x > 0)
