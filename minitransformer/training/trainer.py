"""One step of training: zero the gradients, forward, backward, update."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from autograd import Tensor, array_module, no_grad
from autograd.backend import Array
from minitransformer.fast.choose import choose_optimizer, choose_replay
from minitransformer.fast.sizing import choose_shard_tokens
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Pairs
from minitransformer.model import Transformer
from minitransformer.optim import Adam
from minitransformer.training.lanes import Lanes
from minitransformer.training.workers import Workers


class AnyOptimizer(Protocol):
    lr: float

    def step(self) -> None: ...
    def state_dict(self) -> dict[str, np.ndarray]: ...
    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None: ...


class Trainer:
    """Trains a model. Between steps you may freeze a parameter, with `requires_grad = False`, or change its `.data`.

    `backward(loss)` must add the gradients to the parameters' `.grad`. `optimizer` is the name of a part, such as
    "muon"; or a function that makes an optimiser of `[weights]`, one flat Tensor of which every parameter is a view.
    """

    def __init__(
        self,
        model: Transformer,
        *,
        label_smoothing: float = 0.1,
        seed: int = 0,
        threads: int | None = None,
        shard_tokens: int | None = None,
        backward: Callable[[Tensor], None] = Tensor.backward,
        optimizer: str | Callable[[list[Tensor]], AnyOptimizer] = Adam,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
        workers: Workers | None = None,
    ) -> None:
        self.model, self.label_smoothing, self.seed = model, label_smoothing, seed
        self.backward, self.workers, self.steps = backward, workers or Workers(), 0
        self.weight_decay, self.clip_norm = weight_decay, clip_norm
        self.lanes = Lanes(model, threads)
        self.lanes.replay = choose_replay(model) if backward is Tensor.backward else None
        self.threads, self.weights = self.lanes.threads, self.lanes.weights
        self.optimizer: AnyOptimizer = (
            choose_optimizer(optimizer, self.lanes) if isinstance(optimizer, str) else optimizer([self.weights])
        )
        self.shard_tokens = shard_tokens or choose_shard_tokens(model)  # last, so that it sees what memory is left

    @np.errstate(all="ignore")  # a loss that is not finite gets one clear message from the caller
    def step(
        self, batch: Pairs, lr: float, should_stop: Callable[[], bool] = lambda: False, tokens: int | None = None
    ) -> Array | None:
        """Learn from the batch, and return its loss per target token as an array of no dimensions.

        If `should_stop()` becomes true between shards, return None, with the weights as they were.
        Among several workers, `batch` is this one's share, and `tokens` counts the target tokens of them all.
        """

        def learn(model: Transformer, shard: Pairs, number: int) -> Tensor:
            noise = Noise(self.seed, self.steps + 1, number * self.workers.size + self.workers.rank)
            loss = model.loss(shard.source, shard.target, self.label_smoothing, noise)  # forward
            loss = loss / max(tokens or batch.tokens, 1)  # a mean of the shards' own means would be wrong
            self.backward(loss)
            return loss

        sums = self.lanes.sum_gradients(batch, self.shard_tokens, learn, should_stop)
        if sums is None:
            return None
        if self.workers.size > 1:
            self.workers.sum(sums)
        gradient, loss = sums[:-1], sums[-1:].reshape(()).copy()  # a copy, since the next step uses the buffer again
        self.update(gradient, lr)
        return loss

    def update(self, gradient: Array, lr: float) -> None:
        parameters = self.lanes.named.values()
        frozen = [(p, p.data.copy()) for p in parameters if not p.requires_grad]
        if self.clip_norm:  # a gradient that is longer than this keeps its direction, and is shortened
            length = (gradient * gradient).sum() ** 0.5
            gradient *= array_module(gradient).minimum(self.clip_norm / (length + 1e-6), 1)
        for p in parameters if self.weight_decay else ():
            if p.ndim > 1:  # matrices shrink toward 0, as in AdamW; biases and gains do not
                p.data *= 1 - lr * self.weight_decay
        self.optimizer.lr = lr
        self.optimizer.step()
        self.lanes.bring_home({"the optimiser's Tensor": self.weights})
        for p, before in frozen:  # momentum moves a weight even where its gradient is 0
            p.data[...] = before
        self.steps += 1

    def validate(self, pairs: Pairs) -> float:
        """The loss per target token, without dropout or smoothing. Its exponential is the perplexity."""

        @no_grad()
        @np.errstate(all="ignore")
        def measure(shard: Pairs) -> float:
            return float(self.model.loss(shard.source, shard.target))

        return self.lanes.sum(pairs, self.shard_tokens, measure) / max(pairs.tokens, 1)
