"""Hypothesis strategies of arguments for each entry of the seam, shared by the plain and the fused kernels' tests."""

from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st

from minitransformer.call import calling
from minitransformer.layers.dropout import Drop
from minitransformer.layers.packing import START, Layout
from tests.autograd.cases import LAYOUTS, restrided

sizes = st.integers(1, 5)
rows = st.integers(0, 6)
rates = st.sampled_from([0.0, 0.1, 0.5])
keys = st.integers(0, 2**64 - 1)
drops = st.builds(Drop, rates, keys)
lengths = st.integers(0, 5) | st.sampled_from([16, 17, 35])  # the longer ones are padded in other groups


@st.composite
def arrays(draw, *shapes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return [restrided(rng.standard_normal(shape), draw(LAYOUTS)) for shape in shapes]


def ids(count, lowest, vocab_size):
    return st.lists(st.integers(lowest, vocab_size - 1), min_size=count, max_size=count).map(np.int32)


@st.composite
def layouts(draw, lengths=lengths):
    """Self-attention, causal attention, a step from a cache, or cross-attention. Sentences may be empty."""
    pairs = np.array(draw(st.lists(st.tuples(lengths, lengths), min_size=1, max_size=4)))
    a, b = pairs.T
    kinds = [(a, a, False), (a, a, True), (pairs.min(1), pairs.max(1), True), (a, b, False)]
    return Layout(*draw(st.sampled_from(kinds)))


@st.composite
def embed(draw):
    T, V, d = draw(rows), draw(sizes), draw(sizes)
    table, vectors = draw(arrays((V, d), (4, d)))
    return [table, draw(ids(T, START, V)), draw(ids(T, 0, 4)), vectors, draw(drops), draw(st.booleans())]


@st.composite
def linear(draw):
    T, d_in, d_out = draw(rows), draw(sizes), draw(sizes)
    x, W, b = draw(arrays((T, d_in), (d_in, d_out), (d_out,)))
    return [x, W, b if draw(st.booleans()) else None]


@st.composite
def multi_head(draw):
    layout, heads, d_k, d_v = draw(layouts()), draw(st.integers(1, 3)), draw(sizes), draw(sizes)
    T, S = layout.query_lengths.sum(), layout.key_lengths.sum()
    kv_heads = draw(st.sampled_from([heads, 1]))
    return [*draw(arrays((T, heads * d_k), (S, kv_heads * d_k), (S, kv_heads * d_v))), layout, heads, draw(drops)]


@st.composite
def feed_forward(draw):
    T, d, d_ff = draw(rows), draw(sizes), draw(sizes)
    return [*draw(arrays((T, d), (d, d_ff), (d_ff,), (d_ff, d), (d,))), draw(drops)]


@st.composite
def add_norm(draw):
    T, d = draw(rows), draw(sizes)
    return [*draw(arrays((T, d), (T, d), (d,), (d,))), draw(drops)]


def add():
    return add_norm().map(lambda arguments: arguments[:2] + arguments[4:])


def norm():
    return add_norm().map(lambda arguments: [*arguments[1:4], arguments[4].p])  # any epsilon will do


@st.composite
def logits(draw):
    T, V, d = draw(rows), draw(sizes), draw(sizes)
    return draw(arrays((T, d), (V, d)))


@st.composite
def loss(draw):
    x, table = draw(logits())
    return [x * draw(st.sampled_from([1, 50])), table, draw(ids(len(x), 0, len(table))), draw(rates)]


ARGUMENTS = {f.__name__: f() for f in (embed, linear, multi_head, feed_forward, add_norm, add, norm, logits, loss)}


def method(kernels, name):
    """An entry of the seam, or two that may be fused, as a function of the arguments above."""

    def loss(x, table, targets, smoothing):
        with calling(SimpleNamespace(kernels=kernels), keeps_logits=False):
            return kernels.loss(kernels.logits(x, table), targets, smoothing)

    def add_norm(x, y, gain, bias, *drop):
        return kernels.norm(kernels.add(x, y, *drop), gain, bias)

    def sinusoidal(table, ids, positions, *drop):
        return kernels.embed(table, ids, positions, kernels.sinusoids(701, table.shape[1]), *drop)

    return {"loss": loss, "add_norm": add_norm, "sinusoidal": sinusoidal}.get(name) or getattr(kernels, name)


def is_input(argument):
    return isinstance(argument, np.ndarray) and argument.dtype.kind == "f"
