"""The training loop: step, log, validate and save, until a limit; then choose the weights to keep.

Renaming a checkpoint into place is the one moment at which progress counts. The log, the pruning and
`model.safetensors` all follow from the checkpoints, so a run that is killed anywhere can put them right.
"""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from minitransformer.config import Limits
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import Encoded
from minitransformer.data.subword_dropout import SubwordDropout
from minitransformer.errors import UserError
from minitransformer.layers.packing import Pairs
from minitransformer.module import Module
from minitransformer.optim import paper_peak
from minitransformer.parts import find_part
from minitransformer.runs.checkpoints import Checkpoints, State, Validation
from minitransformer.runs.folder import RunConfig, RunFolder, rank
from minitransformer.runs.keeper import Keeper, Weights
from minitransformer.runs.metrics import Metrics
from minitransformer.tasks.task import Task, even_sample, in_parts, is_clear
from minitransformer.training.divergence import Watch, require_finite
from minitransformer.training.progress import Progress
from minitransformer.training.signals import SIGPIPE, Interrupted, deferred_signals
from minitransformer.training.trainer import Trainer

SCORED_TOKENS = 20_000  # of the validation text, at most, for --valid-metric score
USEFUL_SCORE = 3  # in BLEU or F1
SECONDS_BETWEEN_SAVES = 600  # at most; the base model on a CPU needs many hours to reach its next validation
SECONDS_BETWEEN_LOGS = {"cpu": 0, "cuda": 2}  # reading a loss waits for a GPU, which then runs out of queued work


def reason_to_stop(state: State, limits: Limits) -> str | None:
    if limits.patience and state.validations_since_best >= limits.patience:
        return f"{limits.patience} validation(s) without a new best (--patience)"
    if limits.progress(state.step, state.seconds) < 1:
        return None
    return f"--steps {limits.steps}" if limits.steps and state.step >= limits.steps else f"--minutes {limits.minutes:g}"


def learning_rate(config: RunConfig, state: State) -> float:
    """For the step that is about to be taken."""
    training = config.training
    peak = training.lr or paper_peak(config.model.d_model, training.warmup)
    progress = config.limits.progress(state.step, state.seconds)
    rate = float(find_part("schedule", training.schedule)(state.step + 1, peak, training.warmup, progress))
    if not 0 <= rate < math.inf:
        raise UserError(f"--schedule {training.schedule} gives a rate of {rate} at step {state.step + 1}; mend it")
    return rate


@dataclass
class Loop:
    folder: RunFolder
    config: RunConfig
    resumed: State | None  # of the checkpoint to go on from
    trainer: Trainer
    weights: Module  # those of the model's that a checkpoint holds
    data: Encoded
    progress: Progress
    task: Task
    runner: Any  # the task's, around the model that is being trained
    unlogged: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.state, self.checkpoints = self.resumed or State(), Checkpoints(self.folder)
        self.watch = Watch(self.config.model.vocab_size)
        if self.resumed:
            self.weights.load_state_dict(self.checkpoints.read(self.state.step, "model"))
            try:
                self.trainer.load_optimizer(self.checkpoints.read(self.state.step, "optimizer"))
            except KeyError as error:
                raise UserError(
                    f"{self.folder.path} was started with another optimizer; give that one again"
                ) from error
            self.trainer.steps = self.state.step
        self.workers = self.trainer.workers
        self.writes = self.workers.rank == 0  # the others only train and validate, and keep the same state
        if self.writes:
            self.metrics = Metrics(self.folder.metrics, self.state.step)
            self.keeper = Keeper(self.folder, self._is_clearly_better)
            if self.resumed:
                self._keep_the_best()
        self.saved_step = self.state.step
        self.saved_at = self.logged_at = time.monotonic()

    def run(self) -> None:
        state, limits, training = self.state, self.config.limits, self.config.training
        batches = Batches(self.data.train, training.batch_tokens, training.seed)
        subword_dropout = SubwordDropout(self.data.tokenizer, training.subword_dropout, training.max_length)
        began = time.monotonic() - state.seconds

        with deferred_signals() as signals, self.progress.display(state):
            if self.config.parent_sha256 and not self.resumed:  # fine-tuning must do better than where it starts
                self._validate_and_save()
            while not reason_to_stop(state, limits):
                batch = subword_dropout(batches.at(state.sentences), training.seed, state.step)
                share, lr = self._share(batch), learning_rate(self.config, state)
                # A worker must not leave the others waiting in the middle of a step; only a lone one may stop there.
                loss = self.trainer.step(share, lr, lambda: bool(signals) and self.workers.size == 1, batch.tokens)
                if loss is None:
                    raise Interrupted(self._save_and_say_so(), signals[0])
                if self.progress.is_unread:
                    signals.append(SIGPIPE)
                # All go by the first worker's clock, so that they agree on the rate and on when to stop.
                reports = self.workers.gather((time.monotonic() - began, signals[:1], self.trainer.terms))
                state.step += 1
                state.sentences += len(batch)
                state.tokens += batch.tokens
                state.seconds = reports[0][0]
                row = {"step": state.step, "loss": loss, "lr": lr, "tokens": state.tokens}
                if names := [name for *_, terms in reports for name in terms]:
                    row["terms"] = {name: sum(terms.get(name, 0) for *_, terms in reports) for name in names}
                self.unlogged.append(row | {"seconds": round(state.seconds, 3)})

                if state.step % limits.save_every == 0 or reason_to_stop(state, limits):
                    self._validate_and_save()
                elif time.monotonic() - self.saved_at > SECONDS_BETWEEN_SAVES:
                    self._save()
                elif time.monotonic() - self.logged_at >= SECONDS_BETWEEN_LOGS[self.trainer.weights.device]:
                    self._log()
                if received := [number for _, numbers, _ in reports for number in numbers]:
                    raise Interrupted(self._save_and_say_so(), received[0])

            self.progress.say(f"Finished at step {state.step}: reached {reason_to_stop(state, limits)}")
            if not state.is_validated:  # the limit was lowered to a step that had already been reached
                self._validate_and_save()
            self.workers.from_first(self._choose_final_weights)

    def _share(self, pairs: Pairs) -> Pairs:
        return pairs.select(self.workers.share(np.arange(len(pairs)), pairs.target.lengths))

    def _log(self, sync: bool = False) -> None:
        if not self.writes:
            return self.unlogged.clear()
        rows: list[dict[str, Any]] = [row | {"loss": float(row["loss"])} for row in self.unlogged]
        for row in rows:
            self.watch.add(row["loss"], row["step"])
        self.metrics.append(rows, sync)
        self.unlogged.clear()
        self.logged_at = time.monotonic()
        if rows:
            self.progress.show_step(self.state, rows[-1]["loss"], self.config.limits)

    def _validate_and_save(self) -> None:
        """Nothing is shown until the checkpoint is safe."""
        state, share = self.state, self._share(self.data.valid)
        try:
            loss = sum(self.workers.gather(self.trainer.validate(share) * (share.tokens / self.data.valid.tokens)))
            score = self.workers.from_first(self._score) if self._has_scores and math.isfinite(loss) else None
        except Exception:
            self._save()
            raise
        perplexity, is_regular = math.exp(min(loss, 700)), state.step % self.config.limits.save_every == 0
        state.validations.append(Validation(state.step, loss, is_regular and state.step > 0, score))
        if not self.writes:
            return self._save()
        if self.unlogged:
            self.unlogged[-1] |= {"valid_loss": loss, "valid_perplexity": perplexity}
            self.unlogged[-1] |= {} if score is None else {"valid_score": score}
        require_finite(loss, "validation loss", state.step)
        is_best = state.best == state.validations[-1] and rank(state.best) < rank(self.keeper.kept)
        best = " (best so far)" * is_best
        scored = "" if score is None else f", {self.task.score_name} {score:.2f}"
        self._log()
        if reason_to_stop(state, self.config.limits):
            self.watch.end(loss, state.step)
        self._save()
        self.progress.say(f"step {state.step}: validation loss {loss:.3f}, perplexity {perplexity:.5g}{scored}{best}")
        self.progress.show_samples(self.task.samples(self.runner, self.data.valid))

    @property
    def _has_scores(self) -> bool:
        return self.config.training.valid_metric == "score"

    def _score(self) -> float:
        return self.task.valid_score(self.runner, even_sample(self.data.valid, SCORED_TOKENS))

    def _is_clearly_better(self, rival: Weights, last: Weights) -> bool:
        """By more than the luck of the validation text, and only if the rival can do something with that text.

        On text unlike its own, such as unseen words, the lowest loss goes to weights that have learned almost nothing.
        """
        model, parts = self.weights, in_parts(even_sample(self.data.valid, SCORED_TOKENS))
        own = {name: x.copy() for name, x in model.state_dict().items()}

        def scores(weights: Weights, tokens: int = SCORED_TOKENS) -> np.ndarray:
            model.load_state_dict(weights)
            return np.array([self.task.valid_score(self.runner, even_sample(part, tokens)) for part in parts])

        def losses(weights: Weights) -> np.ndarray:
            model.load_state_dict(weights)
            return np.array([self.trainer.validate(part) for part in parts])

        try:
            if not is_clear(scores(rival) - scores(last) if self._has_scores else losses(last) - losses(rival)):
                return False
            if not self.task.score_name:
                return is_clear(self.watch.guessing - losses(rival))
            return is_clear(scores(rival, 300) - np.minimum(scores(last, 300) + 0.5, USEFUL_SCORE))
        finally:
            model.load_state_dict(own)

    def _save(self) -> None:
        self._log(sync=True)
        if not self.writes:
            return
        state, weights = self.state, self.weights.state_dict()
        require_finite(sum(float(np.abs(x).max()) for x in weights.values()), "largest weight", state.step)
        self.checkpoints.save(state, weights, self.trainer.optimizer.state_dict())
        self.saved_step, self.saved_at = state.step, time.monotonic()
        self._keep_the_best()
        self.checkpoints.prune(state, self.config.training.average)

    def _keep_the_best(self) -> None:
        try:
            self.keeper.update(self.state)
        except UserError as error:
            if not isinstance(error.__cause__, PermissionError):  # on Windows, another program may hold the file open
                raise
            self.progress.say(f"{self.folder.weights} could not be replaced; the next save will try again")

    def _save_and_say_so(self) -> str:
        if self.state.step > self.saved_step:
            self._save()
        self.workers.gather(None)  # a launcher ends the whole job as soon as one worker leaves
        if not self.writes:
            return ""
        saved = f"saved step {self.state.step} in {self.folder.path}" if self.state.step else "no step was finished"
        return f"Stopped; {saved}. Give the same command again to resume."

    def _choose_final_weights(self) -> None:
        def validate(weights: Weights) -> tuple[float, float | None]:
            self.weights.load_state_dict(weights)
            return self.trainer.validate(self.data.valid), self._score() if self._has_scores else None

        self.checkpoints.prune(self.state, self.config.training.average)
        weights, kept = self.keeper.choose_final(self.state, self.config.training.average, validate)
        self.weights.load_state_dict(weights)
        chooses = self.config.search.chooses_alpha
        if chooses and (alpha := self.task.best_alpha(self.runner, self.data.valid, self.state.tokens)) is not None:
            self.folder.write_config(replace(self.config, search=replace(self.config.search, alpha=alpha)))
            self.progress.say(f"The length penalty that suits the validation text is alpha {alpha}")
        self.keeper.write(weights, kept, self.state, final=True)  # last, because it marks the run as finished
