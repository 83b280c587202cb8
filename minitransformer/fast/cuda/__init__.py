"""The fused kernels for NVIDIA GPUs. Importing this needs CuPy. docs/gpu.md describes the design."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from autograd import Tensor, array_module, is_grad_enabled, op
from autograd.backend import Array, to_device
from minitransformer.errors import say_once
from minitransformer.fast.cuda import attention, embedding, layer_norm, linear, loss, parts, residual
from minitransformer.fast.cuda.adam import CudaAdam
from minitransformer.fast.cuda.arrays import BFLOAT16, FLOAT32
from minitransformer.fast.cuda.launch import PACK
from minitransformer.fast.cuda.replay import Replay
from minitransformer.fast.cuda.tape import Unrecordable, recording
from minitransformer.fast.deferred import Deferred, parts_of
from minitransformer.fast.fused import Fused
from minitransformer.fast.parts import Terms
from minitransformer.layers.attention import Attention, Extras, grouped
from minitransformer.layers.dropout import NO_DROP, Drop
from minitransformer.layers.layer_norm import EPSILON
from minitransformer.layers.packing import START, Layout
from minitransformer.threads import Threads
from minitransformer.variations.lora import LoRA

__all__ = ["CudaKernels"]

_fused = op(fused=True, new_gradients=True)
_embed, _linear, _add_norm = _fused(embedding.embed), _fused(linear.linear), _fused(layer_norm.add_norm)
_multi_head, _projected_multi_head = _fused(attention.multi_head), _fused(attention.projected_multi_head)
_logits, _loss = _fused(loss.logits), _fused(loss.projected_loss)
_add, _adapted = _fused(residual.add), _fused(linear.adapted)
_activate, _rotate, _repeat_heads = _fused(parts.activate), _fused(parts.rotate), _fused(parts.repeat_heads)


@dataclass(frozen=True)
class CudaKernels(Fused):
    """Activations are stored in `precision`. An op that the kernels do not cover runs plain, in its weights' type.

    A kernel trusts its sizes, and would read past an array instead of failing, so they are all checked here.
    """

    precision: Literal["bfloat16", "float32"] = "bfloat16"
    failed: frozenset[str] = frozenset()  # twins that are wrong on this GPU, and so do not run; see `self_check.py`
    device = "cuda"

    def embed(
        self,
        table: Tensor,
        ids: np.ndarray,
        positions: np.ndarray,
        vectors: Tensor | Array,
        drop: Drop = NO_DROP,
        is_scaled: bool = True,
    ) -> Tensor:
        is_usual = not isinstance(vectors, Tensor) or _falls_back("positions", "they are learned")
        if "embed" not in self.twins or not is_usual or not _covers("the embedding", table):
            return super().embed(table, ids, positions, vectors, drop, is_scaled)
        _require(ids.shape == positions.shape and _within(positions, 0, len(vectors)), "one position for each id")
        _require(_within(ids, START, len(table)), "ids that are in the table")
        _require(vectors.shape[1:] == table.shape[1:], "a vector for each position")
        if isinstance(vectors, np.ndarray) or vectors.dtype != FLOAT32:
            vectors = to_device(vectors.astype(FLOAT32), "cuda")
        options = {"p": drop.p, "key": drop.key, "dtype": self.dtype, "is_scaled": is_scaled}
        return _embed(table, vectors=vectors, ids=ids, positions=positions, **options)

    def linear(self, x: Tensor, W: Any, b: Tensor | None) -> Tensor:
        if self._covers_adapter(W, b):
            return _adapted(self._stored(x), W.W, _bias(W.W, b), W.A, W.B, scale=W.scale)
        if "linear" not in self.twins or not _covers("a projection", W, b, rows=True):
            return super().linear(_widened(x), W, b)
        pieces = self._stored(x), W, _bias(W, b)
        # Without gradients the result may be kept in a cache, and must not be computed again at each use.
        return Deferred("projection", _linear, *pieces) if is_grad_enabled() else _linear(*pieces)

    def _covers_adapter(self, W: Any, b: Tensor | None) -> bool:
        is_adapted = type(W) is LoRA and {"linear", "lora"} <= self.twins
        return is_adapted and all(_covers("LoRA", matrix, b, rows=True) for matrix in (W.W, W.A, W.B))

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
        if (kv_heads := _shape(k)[1] * heads // _shape(q)[1]) < heads:
            widths = [_shape(x)[1] // kv_heads for x in (k, v)]
            if (
                {"multi_head", "grouped"} <= self.twins
                and not heads % kv_heads
                and _covers_heads(widths[0], widths[1], 0)
            ):
                k, v = (_repeat_heads(self._stored(x), kv_heads, heads) for x in (k, v))
            else:
                k, v = grouped(_widened(k), _widened(v), _shape(q)[1] // heads, heads)
        (T, q_width), (S, k_width), (v_rows, v_width) = map(_shape, (q, k, v))
        _require(q_width == k_width and not q_width % heads and not v_width % heads, "widths that split into the heads")
        _require((layout.query_lengths.sum(), layout.key_lengths.sum(), v_rows) == (T, S, S), "the layout's rows")
        is_the_papers = "multi_head" in self.twins and not (attend or extras)
        if not is_the_papers or not _covers_heads(q_width // heads, v_width // heads, drop.p):
            return super().multi_head(_widened(q), _widened(k), _widened(v), layout, heads, drop, attend, extras)
        Q, K, V = (parts_of(x, "projection") for x in (q, k, v))
        if Q and K and V and K[0] is V[0]:
            memory = None if K[0] is Q[0] else K[0]
            return _projected_multi_head(Q[0], memory, *Q[1:], *K[1:], *V[1:], layout=layout, heads=heads)
        return _multi_head(*map(self._stored, (q, k, v)), layout=layout, heads=heads)

    def feed_forward(self, x: Tensor, W_1: Any, b_1: Tensor, W_2: Tensor, b_2: Tensor, drop: Drop = NO_DROP) -> Tensor:
        if "feed_forward" in self.twins and self._covers_adapter(W_1, b_1):
            bias = _zeros(W_1.W) if b_1 is None else _bias(W_1.W, b_1)
            hidden = _adapted(self._stored(x), W_1.W, bias, W_1.A, W_1.B, scale=W_1.scale, relu=True)
        elif "feed_forward" in self.twins and _covers("the feed-forward layer", W_1, b_1, rows=True):
            hidden = _linear(self._stored(x), W_1, _zeros(W_1) if b_1 is None else _bias(W_1, b_1), relu=True)
        else:
            return super().feed_forward(_widened(x), W_1, b_1, W_2, b_2, drop)
        return self.linear(self.dropout(_widened(hidden), *drop) if drop.p else hidden, W_2, b_2)

    def add(self, x: Tensor, y: Tensor, drop: Drop = NO_DROP) -> Tensor:
        """If a layer norm comes next, the sum is made in its kernel."""
        return Deferred("sum", self._add, x, y, drop)

    def _add(self, x: Tensor, y: Tensor, drop: Drop) -> Tensor:
        """In float32: under pre-norm, this one sum runs through all the layers."""
        fits = x.shape == y.shape and x.ndim == 2 and {x.dtype, y.dtype} <= {FLOAT32, self.dtype}
        if "add" not in self.twins or not fits or not _covers_width("the residual sum", x.shape[1]):
            return super().add(_widened(x), _widened(y), drop)
        return _add(x, y, p=drop.p, key=drop.key)

    def norm(self, x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = 0.0) -> Tensor:
        y = self._norm(x, gain, bias, epsilon or EPSILON)
        return super().norm(_widened(x), gain, bias, epsilon) if y is None else y

    def _rms_norm(self, x: Tensor, gain: Tensor, epsilon: float) -> Tensor | None:
        return self._norm(x, gain, None, epsilon)

    def _norm(self, x: Tensor, gain: Tensor, bias: Tensor | None, epsilon: float) -> Tensor | None:
        if not {"add", "norm"} <= self.twins or not _covers("layer norm", gain, bias, widest=layer_norm.WIDEST):
            return None
        if pieces := parts_of(x, "sum"):
            x, y, drop = self._stored(pieces[0]), pieces[1], pieces[2]
            _require(x.shape == _shape(y), "operands of one width")
            update = parts_of(y, "projection") or (self._stored(y),)
        else:
            x, update, drop = x if x.dtype == FLOAT32 else self._stored(x), (), NO_DROP
        _require(gain.shape == x.shape[1:] == (gain if bias is None else bias).shape, "operands of one width")
        return _add_norm(x, gain, bias, *update, p=drop.p, key=drop.key, dtype=self.dtype, epsilon=epsilon)

    def _activate(self, h: Tensor, gate: Tensor | None, terms: Terms) -> Tensor | None:
        if h.ndim != 2 or h.dtype not in (FLOAT32, self.dtype) or not _covers_width("the activation", h.shape[1]):
            return None
        _require(gate is None or gate.shape == h.shape, "operands of one width")
        return _activate(self._stored(h), None if gate is None else self._stored(gate), terms=terms)

    def _rotate(self, x: Tensor, where: np.ndarray, theta: np.ndarray) -> Tensor:
        _require(where.shape == x.shape[:1] and _within(where, 0, 2**31), "one position for each row")
        _require(not x.shape[1] % (2 * len(theta)), "widths that split into the heads")
        return _rotate(self._stored(x), positions=where, theta=theta)

    def _logits(self, x: Tensor, table: Tensor, bias: Tensor | None = None) -> Tensor:
        if "logits" not in self.twins or not _covers("the logits", table):
            return super()._logits(_widened(x), table, bias)
        return _logits(self._stored(x), table) if bias is None else _logits(self._stored(x), table) + bias

    def loss(self, logits: Tensor, targets: np.ndarray, smoothing: float) -> Tensor:
        x, table, bias = parts_of(logits, "logits") or (logits, None, None)
        if "loss" not in self.twins or table is None or bias is not None or not _covers("the loss", table):
            return super().loss(logits, targets, smoothing)
        _require(targets.shape == x.shape[:1] and _within(targets, 0, len(table)), "a target in the table for each row")
        return _loss(self._stored(x), table, targets=targets, smoothing=smoothing)

    def _adam(self, threads: Threads) -> Any:
        return CudaAdam

    def replay(self, model: Any) -> Replay | None:
        return Replay(model) if "replay" in self.twins else None

    def exact(self, x: Tensor) -> Tensor:
        return _widened(x)

    @property
    def dtype(self) -> np.dtype:
        return {"bfloat16": BFLOAT16, "float32": FLOAT32}[self.precision]

    def _stored(self, x: Tensor) -> Tensor:
        return x if x.dtype == self.dtype else x.astype(self.dtype)


def _bias(W: Tensor, b: Tensor | None) -> Tensor | None:
    _require(b is None or b.shape == W.shape[1:], "a bias for each column")
    return b


def _zeros(W: Tensor) -> Tensor:
    """The kernel for ReLU always adds a bias."""
    return Tensor(array_module(W.data).zeros(W.shape[1], FLOAT32))


def _widened(x: Tensor) -> Tensor:
    return x.astype(FLOAT32) if x.dtype == BFLOAT16 else x


def _shape(y: Tensor) -> tuple[int, ...]:
    return (len(pieces[0]), pieces[1].shape[1]) if (pieces := parts_of(y, "projection")) else y.shape


def _within(integers: np.ndarray, lowest: int, end: int) -> bool:
    return not integers.size or lowest <= integers.min() <= integers.max() < end


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the CUDA kernels need {what}")


def _covers(name: str, weights: Tensor, bias: Tensor | None = None, rows: bool = False, widest: int = 2**31) -> bool:
    """`rows` says that the weights' rows are a width of the activations too, as their columns are."""
    if not isinstance(weights, Tensor):
        return _falls_back(name, "it has an adapter")
    if weights.device != "cuda":
        raise ValueError('the CUDA kernels need the weights on the GPU; move the model with .to("cuda")')
    if not all(_covers_width(name, width, widest) for width in (weights.shape if rows else weights.shape[-1:])):
        return False
    if weights.dtype != FLOAT32 or (bias is not None and bias.dtype != FLOAT32):
        return _falls_back(name, "its weights are not float32")
    return True


def _covers_width(name: str, width: int, widest: int = 2**31) -> bool:
    if width % PACK or width > widest:
        return _falls_back(
            name, f"its width of {width} is {f'over {widest}' if width > widest else 'no multiple of 8'}"
        )
    return True


def _covers_heads(d_k: int, d_v: int, p: float) -> bool:
    if p:
        return _falls_back("attention", "it has dropout")
    for width in (d_k, d_v):
        if width % PACK or width > attention.WIDEST_HEAD:
            return _falls_back("attention", f"a head of {width} is no multiple of 8 up to {attention.WIDEST_HEAD}")
    return True


def _falls_back(name: str, reason: str) -> bool:
    if recording.get():
        raise Unrecordable
    say_once(f"Using the slower plain code for {name}: {reason}")
    return False
