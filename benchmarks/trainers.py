"""The sides of a training race: the same model, from the same weights and on the same batches."""

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.race import Side, peak_resident_bytes
from minitransformer import ModelConfig, Pairs, Trainer, Transformer, add_adapters
from minitransformer.fast.choose import choose_kernels, choose_precision

LR, SMOOTHING = 3e-4, 0.1


@dataclass(frozen=True)
class Work:
    config: ModelConfig
    batches: list[Pairs]
    threads: int = 1
    device: str = "cpu"  # on "cuda" both sides use bfloat16, if the card has it
    rehearsal: bool = False  # PyTorch generates no code, and stays on the CPU: "cuda" is then the stand-in
    autocast: bool = False  # products are in bfloat16 on the CPU too
    optimizer: str = "adam"  # these three are only for our side
    weight_decay: float = 0.0
    lora: int = 0


def our_step(work: Work) -> Callable[[int], Any]:
    """Trains on the batch with this index, and returns the loss without waiting for it."""
    precision = choose_precision("bfloat16" if work.autocast else "auto", "fast", work.device)
    model = Transformer(work.config, choose_kernels("fast", work.device, work.config, precision))
    if work.lora:
        add_adapters(model, work.lora)
    model.to(work.device)
    trainer = Trainer(
        model, label_smoothing=SMOOTHING, threads=work.threads, optimizer=work.optimizer, weight_decay=work.weight_decay
    )
    return lambda i: trainer.step(work.batches[i], LR)


def ours(work: Work) -> Side:
    step = our_step(work)
    peak = peak_resident_bytes if work.device == "cpu" else sys.modules["cupy"].get_default_memory_pool().total_bytes
    return Side(_in_turns(step), peak)


def eager(work: Work, compile: bool = False) -> Side:
    """PyTorch's own Transformer, with its fused attention and fused Adam. Its batches are on the device beforehand."""
    import torch

    from benchmarks.torch_transformer import PaddedBatch, TorchTransformer, as_torch

    device = "cpu" if work.rehearsal else work.device
    bfloat16 = work.autocast or choose_precision("auto", "fast", work.device) == "bfloat16"
    torch.set_num_threads(work.threads)
    model = TorchTransformer(work.config)
    model.load_state_dict(as_torch(Transformer(work.config).state_dict(), work.config))
    adam = torch.optim.Adam(model.to(device).parameters(), LR, (0.9, 0.98), 1e-9, fused=True)
    padded = [PaddedBatch.of(batch, device) for batch in work.batches]
    forward = (
        torch.compile(model, dynamic=True, backend="eager" if work.rehearsal else "inductor") if compile else model
    )

    def step(i: int) -> Any:
        adam.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            loss = forward(padded[i], SMOOTHING)
        loss.backward()
        adam.step()
        return loss.detach()

    return Side(_in_turns(step), peak_resident_bytes if device == "cpu" else torch.cuda.max_memory_reserved)


def torch_has_bfloat16() -> bool:
    """On a CPU without instructions for it, one step would take minutes."""
    import torch

    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def compiled(work: Work) -> Side:
    return eager(work, compile=True)


def length_sorted_batches(corpus: Pairs, batch_tokens: int, count: int, copies: int = 1) -> list[Pairs]:
    """The batches that suit a padded model best, in random order. With `copies`, as tight as a larger corpus's."""
    order = np.lexsort((corpus.source.lengths, corpus.target.lengths))
    if copies == 1:  # too few sentences of each length to fill a batch, so both sides' lengths must grow together
        order = np.lexsort((corpus.target.lengths, np.maximum(corpus.source.lengths, corpus.target.lengths)))
    order = order.repeat(copies)
    batch_of = np.cumsum(corpus.target.lengths[order]) // batch_tokens
    chosen = np.resize(np.random.default_rng(0).permutation(batch_of[-1]), count)
    return [corpus.select(order[batch_of == batch]) for batch in chosen]


def padding_share(batches: list[Pairs]) -> float:
    padded = sum(len(b) * (b.source.lengths.max() + b.target.lengths.max()) for b in batches)
    return 1 - sum(len(b.source.ids) + b.tokens for b in batches) / padded


def _in_turns(step: Callable[[int], Any]) -> Callable[[Sequence[int]], float]:
    """A turn is some batches, by index, and gives their mean loss. Only reading that waits for a GPU's queued work."""
    return lambda batches: statistics.mean(map(float, [step(i) for i in batches]))
