"""The seam: the one record through which the model does its arithmetic.

The fields are the small formulas. Any of them can be replaced, alone:

    kernels = dataclasses.replace(PLAIN, attention=my_attention)

The methods are the larger operations that the model calls, composed from the fields. The records in `fast/` have
quicker versions of the methods. They use one only while the formulas behind it are unchanged; see `fast/twins.py`.
"""

import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from autograd import Tensor, log_softmax
from autograd.backend import Array, to_device
from minitransformer.layers.attention import Attention, Extras, attention, grouped, multi_head
from minitransformer.layers.dropout import NO_DROP, Drop, dropout
from minitransformer.layers.embedding import embedding, sinusoids
from minitransformer.layers.feed_forward import feed_forward, linear
from minitransformer.layers.layer_norm import layer_norm
from minitransformer.layers.loss import cross_entropy
from minitransformer.layers.packing import Group, Layout
from minitransformer.threads import Threads

METHODS = ("embed", "linear", "multi_head", "feed_forward", "add", "norm", "logits", "loss")
SHARD_TOKENS = 1280  # on a CPU, larger shards are no faster


@dataclass(frozen=True)
class Kernels:
    attention: Attention = attention
    layer_norm: Callable[..., Tensor] = layer_norm
    dropout: Callable[[Tensor, float, int], Tensor] = dropout
    cross_entropy: Callable[[Tensor, np.ndarray, float], Tensor] = cross_entropy

    linear = staticmethod(linear)

    def sinusoids(self, length: int, d_model: int) -> Array:
        return sinusoids(np.arange(length), d_model)

    def embed(
        self,
        table: Tensor,
        ids: np.ndarray,
        positions: np.ndarray,
        vectors: Tensor | Array,
        drop: Drop = NO_DROP,
        is_scaled: bool = True,
    ) -> Tensor:
        """Dropout(embedding + positional encoding).  [T] -> [T, d]. `vectors` [L, d] has a row for each position."""
        vectors = vectors if isinstance(vectors, Tensor) else to_device(vectors, table.device)
        return self.dropout(embedding(table, ids, is_scaled) + vectors[positions], *drop)

    def multi_head(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        layout: Layout,
        heads: int,
        drop: Drop = NO_DROP,
        attend: Attention | None = None,
        extras: Extras | None = None,
    ) -> Tensor:
        """`drop` is for the attention weights. `attend` and `extras` come from named parts, if there are any."""
        if k.shape[1] < q.shape[1]:
            k, v = grouped(k, v, q.shape[1] // heads, heads)
        keys = itertools.count(drop.key)  # each group of sentences takes the next

        def with_dropout(group: Group) -> dict[str, Any]:
            return {"drop": lambda weights: self.dropout(weights, drop.p, next(keys))} | (
                extras(group) if extras else {}
            )

        return multi_head(q, k, v, layout, heads, attend or self.attention, with_dropout if drop.p else extras)

    def feed_forward(
        self, x: Tensor, W_1: Tensor, b_1: Tensor, W_2: Tensor, b_2: Tensor, drop: Drop = NO_DROP
    ) -> Tensor:
        return feed_forward(x, W_1, b_1, W_2, b_2, (lambda hidden: self.dropout(hidden, *drop)) if drop.p else None)

    def add(self, x: Tensor, y: Tensor, drop: Drop = NO_DROP) -> Tensor:
        """x + Dropout(y), where y is what a sub-layer made of x."""
        return x + self.dropout(y, *drop)

    def norm(self, x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = 0.0) -> Tensor:
        return self.layer_norm(x, gain, bias, epsilon) if epsilon else self.layer_norm(x, gain, bias)

    def logits(self, x: Tensor, table: Tensor, bias: Tensor | None = None) -> Tensor:
        """[T, d] -> [T, V]: each row's dot product with each row of the table."""
        return x @ table.T if bias is None else x @ table.T + bias

    def loss(self, logits: Tensor, targets: np.ndarray, smoothing: float) -> Tensor:
        return self.cross_entropy(logits, targets, smoothing)

    def nats(self, logits: Tensor, targets: np.ndarray) -> Tensor:
        """-log P(targets). It does not go through `cross_entropy`, to which you may have added something."""
        return -log_softmax(logits)[np.arange(len(targets)), targets].sum()

    def part(self, written: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Run a named part's function or method, on rows."""
        return written(*map(self.exact, inputs))

    def rotate(self, positions: Any, x: Tensor, where: np.ndarray, d_k: int) -> Tensor:
        """Turn each head of x [T, h * d_k] by its place in its sentence, `where` [T]."""
        return positions.rotate(self.exact(x).reshape(len(x), x.shape[1] // d_k, d_k), where).reshape(x.shape)

    def exact(self, x: Tensor) -> Tensor:
        """x in the weights' own precision. A GPU may keep activations in a narrower one."""
        return x

    @property
    def replaced(self) -> list[str]:
        """The fields that do not hold the paper's formulas, and the methods that a subclass of yours overrides."""
        own = [field.name for field in fields(Kernels) if getattr(self, field.name) is not field.default]
        return own + [x for x in METHODS if not getattr(type(self), x).__module__.startswith("minitransformer.")]

    def intercepted(self, **methods: Callable[..., Tensor]) -> Self:
        """A copy that calls these in place of its methods. That is how the cache and a trace come between."""
        changed = copy.copy(self)
        vars(changed).update(methods)
        return changed

    # What a `Trainer` asks. The records in `fast/` have better answers.

    def threads(self, wanted: int | None, device: str) -> Threads:
        return Threads(1 if wanted is None or device != "cpu" else wanted)

    def shard_tokens(self, model: Any) -> int:
        return SHARD_TOKENS

    def twin_of(self, optimizer: Any, threads: Threads) -> Any:
        """A class that does what this optimiser does."""
        return optimizer

    def replay(self, model: Any) -> Any:
        """What can stand in for the model in a step of training, if anything."""


PLAIN = Kernels()
