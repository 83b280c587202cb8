"""One step of training: zero the gradients, forward, backward, update."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from autograd import Tensor, array_module, no_grad
from autograd.backend import Array
from minitransformer.base import Model
from minitransformer.call import add_loss
from minitransformer.kernels import Kernels
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Pairs, shards
from minitransformer.optim import Adam, laid_out
from minitransformer.parts import find_part, name_of
from minitransformer.threads import Threads
from minitransformer.training.lanes import MAX_THREADS, Lanes
from minitransformer.training.workers import Workers


class AnyOptimizer(Protocol):
    lr: float

    def step(self) -> None: ...
    def state_dict(self) -> dict[str, np.ndarray]: ...
    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None: ...


class Trainer:
    """Trains a model. Between steps you may freeze a parameter, with `requires_grad = False`, or change its `.data`.

    `backward(loss)` must add the gradients to the parameters' `.grad`. `optimizer` is the name of a part, such as
    "muon"; or a function that makes an optimiser of `[weights]`, one flat Tensor that holds every trained parameter.
    After a step, `terms` has what each part added to its loss, per target token. `paces` may give some parameters
    a multiple of the learning rate.
    """

    def __init__(
        self,
        model: Model,
        *,
        label_smoothing: float = 0.1,
        seed: int = 0,
        threads: int | Threads | None = None,
        shard_tokens: int | None = None,
        backward: Callable[[Tensor], None] = Tensor.backward,
        optimizer: str | Callable[[list[Tensor]], AnyOptimizer] = "adam",
        loss: str = "cross-entropy",
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        workers: Workers | None = None,
    ) -> None:
        self.model, self.label_smoothing, self.seed = model, label_smoothing, seed
        self.backward, self.workers, self.steps = backward, workers or Workers(), 0
        self.weight_decay, self.clip_norm, self.paces = weight_decay, clip_norm, dict[Tensor, float]()
        self.loss_name, self.loss_part, self.terms = name_of("loss", loss), find_part("loss", loss), dict[str, float]()
        kernels, self._optimizer = model.kernels, optimizer
        self.threads = threads if isinstance(threads, Threads) else kernels.threads(threads, model.embedding.device)
        self.replay = kernels.replay(model) if backward is Tensor.backward and not self.loss_part else None
        self._begin(trained=lambda p: p.requires_grad)
        self.shard_tokens = shard_tokens or kernels.shard_tokens(model)  # last, so that it sees what memory is left

    def _begin(self, trained: Callable[[Tensor], bool]) -> None:
        """Only the weights that are trained have a gradient, and a state in the optimiser."""
        self.lanes = Lanes(self.model, self.threads, trained)
        self.weights = self.lanes.weights
        if isinstance(self._optimizer, str):
            part = find_part("optimizer", self._optimizer)
            make = self.model.kernels.twin_of(part, self.threads)
            self.optimizer: AnyOptimizer = make([self.weights] if part is Adam else self.lanes.named)
        else:
            self.optimizer = self._optimizer([self.weights])

    def load_optimizer(self, state: Mapping[str, np.ndarray], weights: Mapping[str, Tensor] | None = None) -> None:
        """The state may be for other `weights` than are trained now; if none are given, for those or for them all."""
        old, new = ({name: p.size for name, p in x.items()} for x in (weights or self.lanes.all, self.lanes.named))
        self.optimizer.load_state_dict(laid_out(state, old, new))

    @np.errstate(all="ignore")  # a loss that is not finite gets one clear message from the caller
    def step(
        self, batch: Pairs, lr: float, should_stop: Callable[[], bool] = lambda: False, tokens: int | None = None
    ) -> Array | None:
        """Learn from the batch, and return its cross-entropy per target token, as an array of no dimensions.

        If `should_stop()` becomes true between shards, return None, with the weights as they were.
        Among several workers, `batch` is this one's share, and `tokens` counts the target tokens of them all.
        """

        self._follow_the_model()
        count, terms = max(tokens or batch.tokens, 1), dict[int, dict[str, float]]()  # the terms of each shard

        def learn(model: Model, shard: Pairs, number: int) -> Tensor:
            noise = Noise(self.seed, self.steps + 1, number * self.workers.size + self.workers.rank)
            with model.calling(kernels=self._with_the_loss_part(model.kernels)) as call:
                total = (self.replay or model).loss(shard.source, shard.target, self.label_smoothing, noise)  # forward
            loss = total / count  # a mean of the shards' own means would be wrong
            self.backward(loss)
            terms[number] = {name: term.item() / count for name, term in call.terms.items()}
            return loss.detach() - sum(terms[number].values()) if call.terms else loss

        sums = self.lanes.sum_gradients(batch, self.shard_tokens, learn, should_stop, self.replay)
        if sums is None:
            return None
        if self.workers.size > 1:
            self.workers.sum(sums)
        each = [terms[number] for number in sorted(terms)]
        self.terms = {name: sum(x.get(name, 0) for x in each) for shard in each for name in shard}
        gradient, loss = sums[:-1], sums[-1:].reshape(()).copy()  # a copy, since the next step uses the buffer again
        self.update(gradient, lr)
        return loss

    def _follow_the_model(self) -> None:
        self.lanes.follow_the_model()
        before = self.lanes.named
        if any(p.requires_grad for p in self.lanes.left_out):  # it has been thawed
            state, kept = self.optimizer.state_dict(), set(before.values())
            self._begin(trained=lambda p: p.requires_grad or p in kept)
            self.load_optimizer(state, before)

    def _with_the_loss_part(self, kernels: Kernels) -> Kernels:
        def loss(logits: Tensor, targets: np.ndarray, smoothing: float) -> Tensor:
            add_loss(self.loss_name, self.loss_part(logits, targets))
            return kernels.loss(logits, targets, smoothing)

        return kernels.intercepted(loss=loss) if self.loss_part else kernels

    def update(self, gradient: Array, lr: float) -> None:
        parameters = self.lanes.named.values()
        paced = [(p, p.data.copy()) for p in parameters if p in self.paces or not p.requires_grad]
        if self.clip_norm:  # a gradient that is longer than this keeps its direction, and is shortened
            length = (gradient[None] @ gradient[:, None]).sum() ** 0.5
            gradient *= array_module(gradient).minimum(self.clip_norm / (length + 1e-6), 1)
        for p in parameters if self.weight_decay else ():
            if p.ndim > 1:  # matrices shrink toward 0, as in AdamW; biases and gains do not
                p.data *= 1 - lr * self.weight_decay
        self.optimizer.lr = lr
        self.optimizer.step()
        self.lanes.bring_home({"the optimiser's Tensor": self.weights})
        for p, before in paced:  # a frozen weight is put back, since momentum moves it even where its gradient is 0
            p.data[...] = before + self.paces[p] * (p.data - before) if p.requires_grad else before
        self.steps += 1

    def validate(self, pairs: Pairs) -> float:
        """Plain cross-entropy per target token, with no dropout or other term. Its exponential is the perplexity."""

        @no_grad()
        @np.errstate(all="ignore")
        def measure(shard: Pairs) -> float:
            return float(self.model.nats(shard.source, shard.target))

        parts = shards(pairs, self.shard_tokens, min(self.threads.count, MAX_THREADS))
        return sum(self.threads.map(measure, parts)) / max(pairs.tokens, 1)
