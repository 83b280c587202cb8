"""How long a user waits for a good model: tiny's whole recipe, beside PyTorch with the same recipe and batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cpu.options import Options, text
from benchmarks.race import Side, race
from benchmarks.rows import Row, goal
from minitransformer import FAST_CPU, Pairs, Trainer, TrainOptions, Transformer, Translator
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import Encoded
from minitransformer.layers.packing import shards
from minitransformer.runs.checkpoints import State
from minitransformer.runs.folder import RunConfig
from minitransformer.tasks.translation.bleu import score
from minitransformer.tasks.translation.scoring import best_alpha
from minitransformer.training.loop import learning_rate
from minitransformer.training.settings import new_config

BLEU = 35
STEPS = 1250  # the rate falls to 0 at the end, so a run's length must be chosen beforehand
TURNS = 10
PARTS = (1, 2, 3, 4)  # into which PyTorch may cut a batch, by length, to save padding

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Run:
    config: RunConfig
    data: Path
    threads: int

    def model(self) -> Transformer:
        return Transformer(self.config.model, FAST_CPU, self.config.training.seed)

    def side(self, step: Callable[[Pairs, float], Any], weights: Callable[[], Weights]) -> Side:
        """A turn is a number of steps. One of no steps gives the weights."""
        training, state = self.config.training, State()
        batches = Batches(Encoded.open(self.data).train, training.batch_tokens, training.seed)

        def take_turn(steps: int) -> Weights | int:
            for _ in range(steps):
                step(batch := batches.at(state.sentences), learning_rate(self.config, state))
                state.step += 1
                state.sentences += len(batch)
                state.tokens += batch.tokens
            return state.tokens if steps else weights()

        return Side(take_turn)


def ours(run: Run) -> Side:
    model, t = run.model(), run.config.training
    trainer = Trainer(
        model,
        label_smoothing=t.label_smoothing,
        threads=run.threads,
        optimizer=t.optimizer,
        weight_decay=t.weight_decay,
    )
    return run.side(trainer.step, model.state_dict)


def pytorch(run: Run, parts: int) -> Side:
    import torch

    from benchmarks.torch_muon import TorchMuon
    from benchmarks.torch_transformer import PaddedBatch, TorchTransformer, as_ours, as_torch

    torch.set_num_threads(run.threads)
    torch.manual_seed(0)
    model, training = TorchTransformer(run.config.model), run.config.training
    model.load_state_dict(as_torch(run.model().state_dict(), run.config.model))
    muon = TorchMuon(model, training.weight_decay)

    def step(batch: Pairs, lr: float) -> None:
        model.zero_grad()
        for part in shards(batch, 10**9, parts):
            (model(PaddedBatch.of(part), training.label_smoothing) * (part.tokens / batch.tokens)).backward()
        muon.step(lr)

    return run.side(step, lambda: as_ours(model.state_dict(), run.config.model))


def time_to_score(options: Options) -> Iterator[Row]:
    steps, small = (TURNS, dict[str, Any](vocab_size=400, d_model=8, d_ff=8)) if options.rehearse else (STEPS, {})
    flags = TrainOptions(data=options.data, data_dir=options.data_dir, preset="tiny", steps=steps, **small)
    prepared = flags.open_text(print)
    config = new_config(flags, prepared.survey, None)
    folder = prepared.encoded(config.model.vocab_size, config.training.max_length, config.training.max_ratio)
    run, data = Run(config, folder, options.threads), Encoded.open(folder)

    parts = PARTS[0]
    if not options.rehearse:
        trials = race([partial(pytorch, run, each) for each in PARTS], [2, 5, 5])
        parts = PARTS[int(np.argmin([sum(trial.seconds) for trial in trials]))]
    outcomes = race([partial(ours, run), partial(pytorch, run, parts)], [*[steps // TURNS] * TURNS, 0], warm_up=0)

    sources, references = zip(*text(options)[1][: 8 if options.rehearse else None], strict=True)
    seconds = [sum(outcome.seconds[:-1]) for outcome in outcomes]
    for name, outcome, taken in zip(("Ours", "PyTorch eager"), outcomes, seconds, strict=True):
        *_, tokens, weights = outcome.results
        (model := run.model()).load_state_dict(weights)
        translator = Translator(model, data.tokenizer, options.threads)
        alpha = best_alpha(translator, data.valid, tokens)
        bleu = score(translator.translate(sources, alpha=alpha), references).bleu
        measured = f"{bleu:.2f} after {taken:.0f} s and {tokens / 1e6:.2f}M tokens"
        yield goal(f"{name}: validation BLEU", measured, str(BLEU), bleu >= BLEU)
    yield Row("Speed against PyTorch eager", f"{seconds[1] / seconds[0]:.2f}x")
    yield Row("  its settings", f"each batch in {parts} part(s)")
