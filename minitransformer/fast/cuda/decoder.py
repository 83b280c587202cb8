"""`CachedDecoder` on a GPU, in a few launches for each layer, and with no key or value ever moved to follow a beam."""

import math
from typing import Any

import numpy as np

from autograd import Tensor, log_softmax, no_grad
from autograd.backend import Array
from minitransformer.fast.cuda import CudaKernels, attention, embedding, layer_norm, linear, residual
from minitransformer.fast.cuda.arrays import FLOAT32, dense, empty, product, upload
from minitransformer.fast.cuda.gemm import gemm
from minitransformer.fast.cuda.launch import PACK, THREADS, WARPS, blocks_for, kernel
from minitransformer.fast.cuda.linear import columns_of, rounded
from minitransformer.fast.cuda.papers import is_the_papers
from minitransformer.layers.packing import START, Packed, check_ids
from minitransformer.model import DecoderLayer, Transformer
from minitransformer.sublayers import LayerNorm, MultiHeadAttention, Residual


class CudaDecoder:
    """Each step's q, k and v are added to the end of a store. A hypothesis is the list of its rows there."""

    @staticmethod
    def covers(model: Any) -> bool:
        c = model.config
        fits = c.d_model <= layer_norm.WIDEST and max(c.head_widths) <= attention.WIDEST_HEAD
        fits &= not any(width % PACK for width in (c.d_model, c.d_ff, *c.head_widths)) and c.vocab_size < 2**24
        return fits and model.embedding.dtype == FLOAT32 and is_the_papers(model)

    @no_grad()
    def __init__(self, model: Transformer, source: Packed) -> None:
        assert isinstance(model.kernels, CudaKernels)
        self.model, self.dtype = model, model.kernels.dtype
        memory = model.encode(source).data
        self.layers = [_Layer(layer, memory) for layer in model.decoder.layers]
        self.table = rounded(self.dtype, model.embedding.data)
        self.sources = np.stack([source.starts, source.lengths], axis=1)  # [n, 2]: each one's rows of the memory
        self.history = np.zeros((len(source), 1, 0), np.int32)  # [n, width, length]
        self.stored = 0

    def step(self, previous: np.ndarray) -> Array:
        return log_softmax(Tensor(self._logits(previous))).data.reshape(*previous.shape, -1)

    def best_extensions(self, previous: np.ndarray, log_p: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
        """A sentence's k best are among the k best of each of its hypotheses, so only those leave the GPU."""
        logits, each = self._logits(previous), min(k, len(self.table))
        best = empty(len(logits), 2 * each, FLOAT32)
        kernel("decoder.cu", "best_tokens")(len(logits), THREADS, logits, best, len(self.table), each)
        found = best.get().reshape(*previous.shape, each, 2)
        scores = (log_p[:, :, None] + found[..., 0]).reshape(len(previous), -1)  # [n, width * each]
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        tokens = found[..., 1].reshape(scores.shape).astype(int)
        return np.take_along_axis(scores, order, 1), order // each, np.take_along_axis(tokens, order, 1)

    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        self.sources, self.history = self.sources[sentences], self.history[sentences[:, None], parents]

    @no_grad()
    def _logits(self, previous: np.ndarray) -> Array:
        """[n, width] -> [n * width, V]."""
        model, (n, width), length = self.model, previous.shape, self.history.shape[2] + 1
        check_ids(previous, START, len(self.table))
        new = slice(self.stored, self.stored + n * width)
        earlier = np.broadcast_to(self.history, (n, width, length - 1))
        self.history = np.concatenate([earlier, np.arange(new.start, new.stop).reshape(n, width, 1)], axis=2)
        self.stored = new.stop
        own = np.stack([length * np.arange(n * width), np.full(n * width, length)], axis=1)
        spans = upload(own, self.history, self.sources.repeat(width, axis=0))

        ids, positions = previous.ravel(), np.full(n * width, length - 1)
        vectors = model.kernels.sinusoids(length, model.config.d_model)
        y, _ = embedding.embed(
            model.embedding.data, vectors=vectors, ids=ids, positions=positions, p=0, key=0, dtype=self.dtype
        )
        for layer in self.layers:
            y = layer(y, new, *spans)
        if model.config.norm == "pre":
            y = _norm(model.decoder.norm, self.dtype, y)
        return product(y, self.table.T, FLOAT32)


class _Layer:
    def __init__(self, layer: DecoderLayer, memory: Array) -> None:
        self.layer, self.dtype = layer, memory.dtype
        own, cross, network = layer.self_attention, layer.cross_attention, layer.feed_forward
        self.W_QKV = (own.W_Q.data, own.W_K.data, own.W_V.data)
        self.joined, self.store = rounded(self.dtype, *self.W_QKV), None
        matrices = (own.W_O, cross.W_Q, cross.W_O, network.W_1, network.W_2)
        self.rounded = {W: rounded(self.dtype, W.data) for W in matrices}
        W_KV = (cross.W_K.data, cross.W_V.data)
        self.of_source = columns_of(product(dense(memory), rounded(self.dtype, *W_KV), self.dtype), W_KV)

    def __call__(self, y: Array, new: slice, own_spans: Array, history: Array, source_spans: Array) -> Array:
        layer = self.layer
        own, cross, network = layer.self_attention, layer.cross_attention, layer.feed_forward
        store = self._store(new)
        gemm(self._before(layer.residual_1, y), self.joined, store[new])
        q, k, v = columns_of(store, self.W_QKV)
        y = self._after(layer.residual_1, y, _attend(own, q[new], k, v, own_spans, history), own.W_O, own.b_O)

        q, (k, v) = product(self._before(layer.residual_2, y), self.rounded[cross.W_Q], self.dtype), self.of_source
        y = self._after(layer.residual_2, y, _attend(cross, q, k, v, source_spans, None), cross.W_O, cross.b_O)

        hidden, _ = linear.linear(
            self._before(layer.residual_3, y), self.rounded[network.W_1], network.b_1.data, relu=True
        )
        return self._after(layer.residual_3, y, hidden, network.W_2, network.b_2)

    def _store(self, new: slice) -> Array:
        if self.store is None or len(self.store) < new.stop:
            old, rows = self.store, max(2 * new.stop, 16 * (new.stop - new.start))
            self.store = empty(rows, self.joined.shape[1], self.dtype)
            if old is not None:
                linear.convert(old[: new.start], self.store[: new.start])
        return self.store

    def _before(self, around: Residual, x: Array) -> Array:
        return _norm(around.norm, self.dtype, x) if around.is_pre_norm else x

    def _after(self, around: Residual, x: Array, h: Array, W: Tensor, b: Tensor) -> Array:
        """The sub-layer's last projection, and the residual connection."""
        if around.is_pre_norm:
            return residual.add(x, linear.linear(h, self.rounded[W], b.data)[0], p=0, key=0)[0]
        return _norm(around.norm, self.dtype, x, h, self.rounded[W], b.data)


def _norm(norm: LayerNorm, dtype: np.dtype, x: Array, *projection: Array) -> Array:
    return layer_norm.add_norm(x, norm.gain.data, norm.bias.data, *projection, p=0, key=0, dtype=dtype)[0]


def _attend(box: MultiHeadAttention, q: Array, k: Array, v: Array, spans: Array, history: Array | None) -> Array:
    d_k, d_v, out = q.shape[1] // box.heads, v.shape[1] // box.heads, empty(len(q), v.shape[1], q.dtype)
    kernel("decoder.cu", "step_attention", q.dtype, d_k, d_v)(
        *(blocks_for(len(q) * box.heads, WARPS), THREADS, q, k, v, dense(box.b_Q.data), dense(box.b_V.data), out),
        *(spans, history, len(q), box.heads, 1 / math.sqrt(d_k)),
    )
    return out
