"""The sides of a fine-tuning race: one pretrained model, in our `Trainer` and in Transformers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minitransformer import FAST_CPU, Packed, Pairs, Trainer, add_adapters
from minitransformer.runs.loading import new_model, stored_model
from minitransformer.variations.lora import ALPHA

Step = Callable[[Pairs, float], float]  # trains on a batch at a rate, and gives its loss


@dataclass(frozen=True)
class Tuning:
    name: str  # on the Hub
    threads: int
    labels: int = 0  # for a classifier
    lora: int = 0  # the rank, on every projection
    smoothing: float = 0.0
    clip_norm: float | None = None


def our_step(work: Tuning) -> Step:
    stored = stored_model(f"hf:{work.name}")
    stored.read_weights(model := new_model(stored.run, stored.tokenizer(), FAST_CPU))
    if work.labels:
        config = replace(stored.run.model, labels=tuple(map(str, range(work.labels))))
        parent, model = model, new_model(replace(stored.run, model=config), stored.tokenizer(), FAST_CPU)
        stored.task.inherit(model, parent)
        del parent
    if work.lora:
        add_adapters(model, work.lora)
    trainer: Any = Trainer(model, label_smoothing=work.smoothing, threads=work.threads, clip_norm=work.clip_norm)
    return lambda batch, lr: float(trainer.step(batch, lr))


def their_model(work: Tuning) -> Any:
    """In float32, with fused attention; LoRA is PEFT's."""
    import peft
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(work.threads)
    torch.manual_seed(0)
    if work.labels:
        kind = transformers.AutoModelForSequenceClassification
        return kind.from_pretrained(work.name, num_labels=work.labels, dtype=torch.float32)
    model = transformers.AutoModelForCausalLM.from_pretrained(work.name, dtype=torch.float32)
    adapters = peft.LoraConfig(r=work.lora, lora_alpha=ALPHA, target_modules="all-linear") if work.lora else None
    return peft.get_peft_model(model, adapters) if adapters else model


def their_step(work: Tuning, model: Any = None, parts: int = 1) -> Step:
    """Fused Adam. A batch is sorted by length and cut into `parts`, so that less of it is padding."""
    import torch

    model = (their_model(work) if model is None else model).train()
    trained = [p for p in model.parameters() if p.requires_grad]
    adam = torch.optim.AdamW(trained, 0.0, (0.9, 0.98), 1e-9, weight_decay=0, fused=True)

    def padded(ids: np.ndarray, like: Packed, filler: int) -> Any:
        rows = [torch.tensor(x, dtype=torch.long) for x in np.split(ids, like.starts[1:])]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=filler)

    def total_loss(source: Packed, target: Packed) -> Any:
        if work.labels:
            logits = model(padded(source.ids, source, 0), padded(np.ones_like(source.ids), source, 0)).logits
            wanted = torch.tensor(target.ids, dtype=torch.long)
        else:  # padding comes last, so the causal mask hides it; and only the scored rows are projected
            scored = np.ones(len(target.ids), bool) if target.scored is None else target.scored
            inner = model.get_base_model() if work.lora else model
            rows = inner.base_model(padded(target.shifted_right(), target, 0), use_cache=False).last_hidden_state
            logits = inner.lm_head(rows[padded(scored, target, 0).bool()])
            wanted = torch.tensor(target.ids[scored], dtype=torch.long)
        return torch.nn.functional.cross_entropy(logits, wanted, reduction="sum", label_smoothing=work.smoothing)

    def step(batch: Pairs, lr: float) -> float:
        adam.zero_grad()
        order, loss = np.argsort(batch.source.lengths + batch.target.lengths), 0.0
        for part in (batch.select(some) for some in np.array_split(order, min(parts, len(batch)))):
            (share := total_loss(part.source, part.target) / batch.tokens).backward()
            loss += share.item()
        if work.clip_norm:
            torch.nn.utils.clip_grad_norm_(trained, work.clip_norm)
        adam.param_groups[0]["lr"] = lr
        adam.step()
        return loss

    return step
