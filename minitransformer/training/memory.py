"""How much memory fine-tuning needs. It is worked out before the model is made, which might not fit."""

from contextlib import suppress
from pathlib import Path

import psutil

from minitransformer.errors import UserError
from minitransformer.fast.sizing import bytes_a_token, cpu_shard_tokens, free_gpu_bytes
from minitransformer.layers.packing import Pairs
from minitransformer.model import Transformer
from minitransformer.runs.folder import RunConfig
from minitransformer.tasks import TASKS
from minitransformer.training.lanes import count_lanes

PYTHON = 300_000_000  # bytes, with the libraries and the tokenizer


def count_weights(config: RunConfig) -> tuple[int, int]:
    """About how many there are, and how many of them are trained."""
    c, rank, stacks = config.model, config.training.lora, 1 + (TASKS[config.task].model is Transformer)
    widths = [heads * width for heads in (c.heads, c.kv_heads or c.heads) for width in c.head_widths] * (2 * stacks - 1)
    widths += [c.d_ff] * stacks * (3 if "glu" in c.activation else 2)  # of each matrix in a layer, besides d_model
    tables = c.d_model * (c.vocab_size * (2 - c.tied) + c.learned_positions)
    total, adapters = (
        tables + c.layers * c.d_model * sum(widths),
        (rank or 0) * c.layers * sum(c.d_model + x for x in widths),
    )
    return total + adapters, adapters + tables * ("embedding" in TASKS[config.task].head) if rank else total


def check_memory(config: RunConfig, text: Pairs, device: str, threads: int, shard_tokens: int | None) -> str:
    """Say what is needed, or refuse. Each lane has its own gradients, and the activations of one shard."""
    (total, trained), c = count_weights(config), config.model
    longest = int(max(text.source.lengths.max(), text.target.lengths.max()))
    batch = config.training.batch_tokens * max(len(text.source.ids), len(text.target.ids)) // len(text.target.ids)
    lanes = count_lanes(batch, c.d_model, threads)
    tokens = max(longest, min(batch // lanes, 3 * (shard_tokens or cpu_shard_tokens(c)) // 2))
    loss = 4 * c.vocab_size * (512 + c.d_model * (trained > total / 2))  # some logits, and the table's gradient
    activations = lanes * (tokens * bytes_a_token(c, longest) + loss)
    needed = 4 * total + 4 * trained * (2 + lanes) + activations  # Adam keeps two numbers for each trained weight
    if device == "cpu":  # choosing between checkpoints holds two of them
        needed, free, where = needed + PYTHON + 2 * 4 * trained, free_bytes(), "memory"
    else:
        free, where = free_gpu_bytes(), "the GPU's memory"
    words = f"Training needs about {needed / 1e9:.1f} GB of {where}"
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
