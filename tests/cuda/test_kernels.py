"""Each fused kernel, forward and backward, against the plain op in float64 on the CPU."""

import functools
from unittest import mock

import cupy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd import Tensor, no_grad
from autograd.backend import to_device
from minitransformer import PLAIN
from minitransformer.fast.cuda import CudaKernels
from minitransformer.fast.cuda.adam import CudaAdam
from minitransformer.fast.cuda.arrays import BFLOAT16
from minitransformer.fast.cuda.launch import multiprocessors
from minitransformer.layers.dropout import Drop
from minitransformer.layers.packing import START, Layout
from minitransformer.optim import Adam
from tests.cuda.helpers import EMULATED, each_precision
from tests.layers.cases import ARGUMENTS, arrays, drops, ids, is_input, layouts, method, rates
from tests.support import host

TOLERANCES = {"float32": 1e-4, "bfloat16": 0.03}  # of an array's largest element
rows = st.integers(0, 9) | st.just(70)
widths = st.sampled_from([8, 24, 264])  # the last ends part of the way through a second slab
lengths = st.integers(0, 4) | st.sampled_from([15, 16, 17, 33])  # on both sides of a tile's end
head_sizes = st.sampled_from([(8, 24), (32, 16), (64, 64)])  # in bfloat16, only the first is off the tensor cores


@st.composite
def embed(draw):
    T, V, d = draw(rows), draw(st.integers(1, 5)), draw(widths)
    return "sinusoidal", [*draw(arrays((V, d))), draw(ids(T, START, V)), draw(ids(T, 0, 700)), draw(drops)]


@st.composite
def projection(draw, d_in, d_out):
    W, b = draw(arrays((d_in, d_out), (d_out,)))
    return [W / d_in**0.5, b]


@st.composite
def linear_(draw):
    T, d_in, d_out = draw(rows), draw(widths), draw(widths)
    return "linear", [*draw(arrays((T, d_in))), *draw(projection(d_in, d_out))]


@st.composite
def feed_forward(draw):
    """The hidden values are exact and never 0, so that rounding cannot flip a ReLU."""
    T, d, d_ff = draw(rows), draw(st.sampled_from([8, 24])), draw(widths)
    x, W_1, b_1 = map(np.round, draw(arrays((T, d), (d, d_ff), (d_ff,))))
    return "feed_forward", [x, W_1, b_1 + 0.5, *draw(projection(d_ff, d))]


@st.composite
def multi_head(draw):
    layout, heads, (d_k, d_v) = draw(layouts(lengths)), draw(st.integers(1, 2)), draw(head_sizes)
    T, S = layout.query_lengths.sum(), layout.key_lengths.sum()
    return "multi_head", [*draw(arrays((T, heads * d_k), (S, heads * d_k), (S, heads * d_v))), layout, heads]


@st.composite
def projected_multi_head(draw):
    layout, heads, (d_k, d_v) = draw(layouts(lengths)), draw(st.integers(1, 2)), draw(head_sizes)
    T, S = layout.query_lengths.sum(), layout.key_lengths.sum()
    sources = draw(arrays((T, 16)) if T == S else arrays((T, 16), (S, 24)))
    sizes = (16, d_k), (sources[-1].shape[1], d_k), (sources[-1].shape[1], d_v)

    def attend(k, W_Q, b_Q, W_K, b_K, W_V, b_V, *sources):
        x, *others = (source.astype(getattr(k, "dtype", float)) for source in sources)
        memory = others[0] if others else x
        return k.multi_head(
            k.linear(x, W_Q, b_Q), k.linear(memory, W_K, b_K), k.linear(memory, W_V, b_V), layout, heads
        )

    return attend, [*(w for d_in, d in sizes for w in draw(projection(d_in, heads * d))), *sources]


@st.composite
def add_norm(draw):
    T, d = draw(rows), draw(widths)
    return "add_norm", [*draw(arrays((T, d), (T, d), (d,), (d,))), draw(drops)]


def add():
    return add_norm().map(lambda call: ("add", call[1][:2] + call[1][4:]))


def norm():
    return add_norm().map(lambda call: ("norm", call[1][1:4]))


@st.composite
def projected_add_norm(draw):
    _, (x, _, *rest) = draw(add_norm())
    arguments = [x, *draw(arrays((len(x), 16))), *draw(projection(16, x.shape[1])), *rest]
    return lambda k, x, h, W, b, *rest: method(k, "add_norm")(x, k.linear(h, W, b), *rest), arguments


@st.composite
def logits(draw):
    T, V, d = draw(st.integers(0, 5)), draw(st.integers(1, 9) | st.sampled_from([64, 65, 2500])), draw(widths)
    x, table = draw(arrays((T, d), (V, d)))
    return "logits", [x, table / d**0.5]


@st.composite
def loss(draw):
    _, (x, table) = draw(logits())
    return "loss", [x, table, draw(ids(len(x), 0, len(table))), draw(rates)]


CALLS = {
    strategy.__name__.rstrip("_"): strategy()
    for strategy in (
        *(embed, linear_, feed_forward, multi_head, projected_multi_head),
        *(add_norm, add, norm, projected_add_norm, logits, loss),
    )
}


def outcome(kernels, function, arguments, into_buffers=False):
    """The value and each gradient. With `into_buffers` the gradients are added to ones, which are then taken off."""
    device, dtype = ("cpu", float) if kernels is PLAIN else ("cuda", np.float32)
    function = method(kernels, function) if isinstance(function, str) else functools.partial(function, kernels)

    def exact(x):
        return to_device(np.asarray(x).astype(BFLOAT16).astype(dtype), device)

    arguments = [Tensor(exact(x), requires_grad=True) if is_input(x) else x for x in arguments]
    inputs = [x for x in arguments if isinstance(x, Tensor)]
    before = [host(x) for x in inputs]
    for x in inputs if into_buffers else []:
        x.grad = exact(np.ones(x.shape))
    y = function(*arguments).astype(dtype)
    with no_grad():
        without_gradients = host(function(*arguments).astype(dtype))
    if y.requires_grad:
        y.backward(exact(np.random.default_rng(0).standard_normal(y.shape)))
    np.testing.assert_equal([host(x) for x in inputs], before)
    return [
        host(y),
        without_gradients,
        *(np.zeros(x.shape) if x.grad is None else host(x.grad) - into_buffers for x in inputs),
    ]


def assert_matches_plain(precision, function, arguments, into_buffers=False, reversed_order=False):
    with mock.patch.object(cupy.RawModule, "reversed", reversed_order) if EMULATED else mock.MagicMock():
        found = outcome(CudaKernels(precision=precision), function, arguments, into_buffers)
    for position, (a, b) in enumerate(zip(found, outcome(PLAIN, function, arguments), strict=True)):
        atol = TOLERANCES[precision] * np.abs(b).max(initial=2)
        np.testing.assert_allclose(a, b, rtol=0, atol=atol, equal_nan=False, err_msg=f"result {position}")
        assert a.shape == b.shape


def test_no_entry_of_the_seam_is_left_out():
    assert set(ARGUMENTS) <= set(CALLS) and set(ARGUMENTS) - {"add_norm"} <= {x.lstrip("_") for x in vars(CudaKernels)}


@each_precision
@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=settings().max_examples * 2 // 3)
@given(data=st.data(), into_buffers=st.booleans(), reversed_order=st.booleans())
def test_value_and_gradients_match_plain(name, precision, data, into_buffers, reversed_order):
    assert_matches_plain(precision, *data.draw(CALLS[name]), into_buffers, reversed_order)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


@each_precision
@pytest.mark.parametrize("reversed_order", [False, True])
@pytest.mark.parametrize("d", [64, 128])
def test_long_sentences_with_the_widest_heads(precision, reversed_order, d):
    layout = Layout([40, 1], [70, 50], causal=True)
    arguments = [*normal((41, d), (120, d), (120, d)), layout, 1]
    assert_matches_plain(precision, "multi_head", arguments, reversed_order=reversed_order)


@each_precision
def test_scores_and_logits_beyond_the_range_of_exp(precision):
    q, k, v, x, table = normal((20, 64), (20, 64), (20, 64), (3, 8), (2500, 8))
    q[:, 0], k[:, 0] = 32, -32  # lowers every score by 128
    fast = outcome(CudaKernels(precision=precision), "multi_head", [q, k, v, Layout([20], [20]), 1])
    np.testing.assert_allclose(fast[0], outcome(PLAIN, "multi_head", [q, k, v, Layout([20], [20]), 1])[0], atol=0.03)
    assert all(np.isfinite(gradient).all() for gradient in fast)
    x, table = np.round(x) * 16, np.round(table)  # so that the logits are exact
    assert_matches_plain(precision, "loss", [x, table, np.array([0, 5, 2499]), 0.1])


@each_precision
def test_blocks_that_take_many_rows_and_arrays_that_are_rounded_up(precision):
    T = 40 * multiprocessors()
    assert_matches_plain(precision, "add_norm", [*normal((T, 1024), (T, 1024), 1024, 1024), Drop(0.1, 7)])
    assert_matches_plain(precision, "linear", normal((1025 + 4 * T, 8), (8, 264), 264))


@each_precision
def test_a_nan_is_not_hidden(precision):
    x, *weights = normal((2, 8), (8, 8), 8, (8, 8), 8)
    x[0, 0] = np.nan
    y = outcome(CudaKernels(precision=precision), "feed_forward", [x, *weights])[0]
    assert np.isnan(y[0]).all() and np.isfinite(y[1]).all()


def test_adam_matches_plain():
    start, *gradients = (x.astype(np.float32) for x in normal(*[300] * 5))
    a, b = Tensor(start.copy(), True), Tensor(to_device(start, "cuda"), True)
    optimizers = Adam([a], lr=0.1, eps=1e-3), CudaAdam([b], lr=0.1, eps=1e-3)
    for a.grad in gradients:
        b.grad = to_device(a.grad, "cuda")
        for optimizer in optimizers:
            optimizer.step()
    np.testing.assert_allclose(host(b), a.data, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("sinusoidal", [*normal((3, 8)), np.array([3]), np.array([0])]),
        ("sinusoidal", [*normal((3, 8)), np.array([1, 1]), np.array([0])]),
        ("linear", normal((2, 8), (8, 16), 8)),
        ("linear", normal((2, 16), (8, 8), 8)),
        ("multi_head", [*normal((2, 8), (2, 8), (2, 8)), Layout([2], [3]), 1]),
        ("add_norm", [*normal((2, 8), (1, 8), 8, 8)]),
        ("loss", [*normal((2, 8), (3, 8)), np.array([0, 3]), 0]),
    ],
)
def test_sizes_that_would_make_a_kernel_stray_are_refused(function, arguments):
    with pytest.raises(ValueError, match=r"kernels need|does not give"):
        outcome(CudaKernels(precision="float32"), function, arguments)
