"""The graph, the Tensor and `grad`: each test is a fault that users of small engines have met."""

import gc
import operator
import threading
import tracemalloc
import weakref
import zlib
from unittest import mock

import numpy as np
import pytest

import autograd
from autograd import Tensor, context, grad, grad_buffer, needs_grad, no_grad, op
from tests.support import python


def variable(value, dtype=float):
    return Tensor(np.array(value, dtype), requires_grad=True)


def gradient(function, value):
    x = variable(value)
    function(x).backward()
    return x.grad.tolist()


def test_a_long_chain_needs_no_recursion():
    y = x = variable(0)
    for _ in range(10_000):
        y = y + 1
    y.backward()
    assert x.grad == 1


def test_a_long_chain_can_be_dropped_without_a_crash():
    script = "from autograd import *\ny = Tensor(0., True)\nfor _ in range(100_000): y = y + 1\ndel y\nprint('freed')"
    assert python("-c", script) == (0, "freed\n", "")


def test_a_reused_node_propagates_once():
    assert gradient(lambda x: (h := x * x) + h, 3) == 12
    y = x = variable(1)
    for _ in range(60):  # 2^60 paths
        y = y + y
    y.backward()
    assert x.grad == 2**60


def test_broadcast_gradients_have_their_inputs_shapes():
    a, b = variable(np.ones((3, 1))), variable(np.ones((1, 4)))
    (a * b).sum().backward()
    assert a.grad.tolist() == [[4]] * 3 and b.grad.tolist() == [[3] * 4]


def test_repeated_indices_add_up():
    assert gradient(lambda x: x[[1, 1, 1, 2]].sum(), [0, 0, 0]) == [0, 3, 1]
    assert gradient(lambda x: x[Tensor([1, 1, -2])].sum(), [0, 0, 0]) == [0, 3, 0]


LOOPS = {
    "columns": lambda X: sum(X[:, t].sum() for t in range(40)),
    "iteration": lambda X: sum(row.sum() for row in X),
    "fancy": lambda X: sum(X[[t, t]].sum() / 2 for t in range(40)),
    "stack": lambda X: autograd.stack(X, axis=1).sum(),
    "concatenate": lambda X: autograd.concatenate([X[t : t + 1] for t in range(40)]).sum(),
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("walk", ["backward", "retain_graph", "grad of the leaf", "grad of X"])
def test_a_loop_over_slices_makes_one_gradient_of_the_whole_size(loop, computed, walk, monkeypatch):
    x = variable(np.ones((40, 40)))
    X = x * 1 if computed else x
    loss = LOOPS[loop](X)
    monkeypatch.setattr(np, "zeros", zeros := mock.Mock(wraps=np.zeros))
    if walk.startswith("grad"):
        found = grad(loss, X if walk == "grad of X" else x)[0].data
    else:
        loss.backward(retain_graph=walk == "retain_graph")
        found = x.grad
    assert zeros.call_count == 1 and found.tolist() == [[1] * 40] * 40


def test_slices_add_into_no_gradient_that_is_shared_or_only_a_number():
    x, y, dy = variable([1, 2]), variable([3, 4]), np.ones(2)
    for total in (x[::-1] + x[[0, 0]] + (x + y), (x + y) + (x[::-1] + x[[0, 0]])):
        assert [g.data.tolist() for g in grad(total, [x, y], dy)] == [[4, 2], [1, 1]] and dy.tolist() == [1, 1]
    assert gradient(lambda x: ((h := x * 2)[None] + h[None] + h[None]).sum(), 1) == 6
    x.grad = 0
    (x[0] + x[0]).backward()
    assert x.grad.tolist() == [2, 0]


def test_ties_share_the_gradient():
    assert gradient(lambda x: x.max(), [2, 2, 1]) == [0.5, 0.5, 0]


def test_negative_axes_in_a_transpose():
    value, weights = np.zeros((2, 3, 4)), np.arange(24).reshape(2, 4, 3)
    assert gradient(lambda x: (x.transpose(0, -1, 1) * weights).sum(), value) == weights.transpose(0, 2, 1).tolist()


MASK = np.array([True, False])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / np.sqrt(64),
        lambda x: x / MASK.sum(),
        lambda x: x * (MASK / 0.9),
        lambda x: np.float64(2) ** x,
        lambda x: [1.0, 2.0] - x,
        lambda x: x * Tensor([1, 2]),
        lambda x: autograd.where(MASK, x, -np.inf),
        lambda x: autograd.maximum(x, np.zeros(2)),
        lambda x: np.clip(x, np.float64(0), np.ones(2)),
        lambda x: np.eye(2) @ x,
        lambda x: autograd.concatenate([x, np.ones(1)]),
    ],
)
def test_float32_stays_float32(function):
    x = variable([1, 2], np.float32)
    y = function(x)
    y.backward(np.ones(y.shape))
    assert y.dtype == x.grad.dtype == np.float32


def test_casts_carry_the_gradient_back_in_its_own_type():
    a, b = variable([1.5], np.float32), variable([2], np.float64)
    y = a.astype(np.float16) * b
    y.backward()
    assert (y.dtype, a.grad.dtype, b.grad.dtype, a.grad[0]) == (np.float64, np.float32, np.float64, 2)
    assert not a.astype(int).requires_grad


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("other", [2, 2.5, True, np.int8(2), [1, 2], (1.5, 2), np.array([[1], [3]]), range(1, 3)])
@pytest.mark.parametrize("array", [np.array([1.0, 3.0]), np.array([1, 3])])
def test_operands_that_numpy_accepts(name, other, array):
    function, x = getattr(operator, name), Tensor(array, requires_grad=array.dtype == float)
    np.testing.assert_array_equal(function(x, other).data, function(array, other), strict=True)
    np.testing.assert_array_equal(function(other, x).data, function(other, array), strict=True)


def test_large_scores_do_not_overflow():
    assert Tensor([1e4, 1e4, -1e4]).softmax().data.tolist() == [0.5, 0.5, 0]
    assert Tensor([1e4, -1e4]).log_softmax().data.tolist() == [0, -2e4]
    assert Tensor([1e4, -1e4]).sigmoid().data.tolist() == [1, 0]


def test_softplus_is_accurate_at_both_ends_and_smooth_at_zero():
    x = variable([-np.inf, -50, 0, 1e4, np.inf], np.float32)
    (slope,) = grad(x.softplus().sum(), x, create_graph=True)
    np.testing.assert_allclose(x.softplus().data, [0, np.exp(-50), np.log(2), 1e4, np.inf], rtol=1e-6)
    np.testing.assert_allclose(slope.data, [0, np.exp(-50), 0.5, 1, 1], rtol=1e-6)
    np.testing.assert_allclose(grad(slope.sum(), x)[0].data, [0, np.exp(-50), 0.25, 0, 0], rtol=1e-6)


def test_a_large_mean_does_not_drown_the_variance():
    assert variable([1e6 - 1, 1e6 + 1], np.float32).var().item() == 1


def test_flatten_copies():
    x = Tensor(np.zeros((2, 2)))
    flat = x.flatten()
    flat += 1
    assert not x.any()


def test_integers_stay_integers_when_clipped_or_padded():
    ids = autograd.pad(Tensor([1, 5, 9]).clip(max=6), (0, 1), constant_values=-1)
    np.testing.assert_array_equal(ids.data, np.array([1, 5, 6, -1]), strict=True)


def test_a_constant_exponent_takes_no_logarithm():
    assert gradient(lambda x: (x**2).sum(), [-3, 0]) == [-6, 0]


def add_to_data(x):
    x.data += 2


def add_in_place(x):
    with no_grad():
        x += 2


def add_through_detach(x):
    x.detach().data += 2


@pytest.mark.parametrize("change", [add_to_data, add_in_place, add_through_detach])
def test_changing_a_value_before_backward_is_an_error(change):
    x = variable(3)
    y = x * x
    change(x)
    with pytest.raises(RuntimeError, match="has been changed"):
        y.backward()


def test_a_leaf_changes_in_place_only_under_no_grad():
    x = variable(3)
    with pytest.raises(RuntimeError, match="no_grad"):
        x += 2


def test_changing_a_constant_or_an_index_before_backward_does_no_harm():
    x, factor, rows = variable([1, 1]), np.array([2.0, 3.0]), np.array([0, 0])
    y = (x * factor)[rows].sum()
    factor[:], rows[:] = 0, 1
    y.backward()
    assert x.grad.tolist() == [4, 0]


def test_gradients_share_no_memory():
    a, b, dy = variable([1, 2]), variable([3, 4]), np.ones(2)
    (a + b).backward(dy)
    a.grad *= 0
    assert b.grad.tolist() == dy.tolist() == [1, 1]
    da, db = grad((a + b).sum(), [a, b])
    assert not np.shares_memory(da.data, db.data)


def test_gradients_accumulate_until_cleared():
    x = variable(3)
    (x * x).backward()
    (x * 2).backward()
    assert x.grad == 8


def test_memory_stays_flat_without_the_cycle_collector():
    w, sizes = variable(np.eye(100)), []
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(200):
            (w @ w).tanh().softmax().sum().backward()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sizes[-1] - sizes[10] < 2 * w.data.nbytes


def test_backward_frees_what_the_ops_saved_and_says_so_if_run_again():
    x = variable([1, 2])
    hidden = x.exp()
    saved, loss = weakref.ref(hidden.data), hidden.sum()
    del hidden
    loss.backward(retain_graph=True)
    assert saved() is not None
    loss.backward()
    assert saved() is None and np.allclose(x.grad, 2 * np.exp([1, 2]))
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def test_no_grad_and_detach_cut_the_graph():
    x = variable(3)
    with no_grad():
        assert not (x * x).requires_grad
    assert not no_grad()(operator.mul)(x, x).requires_grad
    assert gradient(lambda x: x * x.detach(), 3) == 3
    with pytest.raises(RuntimeError, match="no_grad"):
        x.detach().backward()


def test_no_grad_belongs_to_one_thread():
    seen = []
    with no_grad():
        thread = threading.Thread(target=lambda: seen.append((variable(1) * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_higher_derivatives():
    y = (x := variable(2)) ** 4
    values = []
    for _ in range(5):
        (y,) = grad(y, x, create_graph=True)
        values.append(float(y))
    assert values == [32, 48, 48, 24, 0] and x.grad is None


def test_a_gradient_penalty_trains():
    x = variable([1, 2])
    (slope,) = grad((x**3).sum(), x, create_graph=True)
    (slope**2).sum().backward()
    assert x.grad.tolist() == [36, 288]


def test_grad_of_an_intermediate_and_of_an_unused_input():
    x, unused = variable(3), variable(1)
    h = x * x
    dh, dx, nothing = grad(h * h, [h, x, unused], allow_unused=True)
    assert (float(dh), float(dx), nothing) == (18, 108, None)
    with pytest.raises(RuntimeError, match="do not depend on input 0"):
        grad(x * x, unused)


def test_a_users_op_has_second_derivatives_unless_fused():
    def cube(x):
        return x**3, lambda dy: (dy * 3 * x**2,)

    x = variable(2)
    assert float(grad(grad(op(cube)(x), x, create_graph=True)[0], x)[0]) == 12
    with pytest.raises(RuntimeError, match=r"cube is a fused op.*second derivatives"):
        grad(op(cube, fused=True)(x), x, create_graph=True)


def test_a_users_op_that_calls_numpy_says_why_it_has_no_second_derivative():
    @op
    def sine(x):
        return np.sin(x), lambda dy: (dy * np.cos(x),)

    with pytest.raises(RuntimeError, match=r"sine has no second derivative.*isinstance\(x, Tensor\)"):
        grad(sine(x := variable(2)), x, create_graph=True)


def test_an_op_can_ask_what_is_wanted_and_add_into_the_buffer():
    asked = []

    @op(fused=True)
    def add(a, b):
        def backward(dy):
            asked.append((needs_grad(0), needs_grad(1)))
            grad_buffer(0)[...] += dy
            return None, None

        return a + b, backward

    a = variable([1])
    buffer = a.grad = np.array([10.0])
    add(a, Tensor([2.0])).backward()
    assert asked == [(True, False)] and a.grad is buffer and buffer.tolist() == [11]


@pytest.mark.parametrize("new_gradients", [False, True])
def test_a_gradient_on_its_way_is_lent_only_if_its_maker_promised_that_it_is_new(new_gradients):
    lent = []

    @op(new_gradients=new_gradients)
    def double(x):
        def backward(dy):
            lent.append((buffer := grad_buffer(0)) is not None)
            if buffer is None:
                return (2 * dy,)
            buffer += 2 * dy
            return (None,)

        return 2 * x, backward

    x = variable([1])
    h = x * 3
    (double(h) + double(h)).backward()
    assert lent == [False, new_gradients] and x.grad.tolist() == [12]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: op(lambda x: x)(x), "its value and its backward"),
        (lambda x: op(lambda x: (x, lambda dy: dy))(x).sum().backward(), "must return a tuple"),
        (lambda x: op(lambda x: (x, lambda dy: (dy[:2],)))(x).sum().backward(), r"shape \(2,\) for input 0"),
        (lambda x: x.backward(), "needs a gradient to start from"),
        (lambda x: x.backward(np.ones(2)), r"gradient has shape \(2,\)"),
        (lambda x: np.concatenate([x, x]), "would lose this Tensor's gradient"),
        (lambda x: Tensor(np.arange(3), requires_grad=True), "only floating-point"),
        (lambda x: x.to("tpu"), "unknown device"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        mistake(variable([1, 2, 3]))


def test_the_engine_imports_nothing_but_numpy():
    script = """import sys, numpy
before = set(sys.modules)
import autograd
autograd.Tensor([1.0], True).exp().backward()
print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {'numpy'})"""
    assert python("-c", script).out == "autograd\n"


@pytest.mark.parametrize("view", [lambda w: w.T, lambda w: w[0], lambda w: w.reshape(2), lambda w: w.to("cpu")])
@pytest.mark.parametrize("through_the_view", [False, True])
def test_a_change_through_a_view_is_noticed(view, through_the_view):
    w, x = variable([[1, 2]]), variable(3)
    seen = view(w.detach())
    y = ((w if through_the_view else seen) * x).sum()
    changed = seen if through_the_view else w
    with no_grad():
        changed -= 1
    with pytest.raises(RuntimeError, match="has been changed"):
        y.backward()


@pytest.mark.parametrize("other", [None, "3", [1, None], 1j])
def test_an_operand_that_is_not_a_real_number_is_refused(other):
    with pytest.raises(TypeError, match="real numbers"):
        variable([1, 2]) + other


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_update_in_place_is_numpys(name, requires_grad):
    update, start, other = getattr(operator, name), np.array([[1.0, 5], [7, 3]]), np.array([[2.0, 3], [3, 2]])
    w = Tensor(start.copy(), requires_grad)
    with no_grad():
        assert update(w, other) is w
    np.testing.assert_array_equal(w.data, update(start, other))


def test_a_running_total_joins_the_graph():
    x, total = variable(3), Tensor(0.0)
    total += x
    total += x
    total.backward()
    assert x.grad == 2


def test_pythons_protocols_are_numpys():
    x = variable([[1, 2], [3, 4]])
    assert f"{x.sum():.2f}" == "10.00" and x[Tensor(1) :].shape == (1, 2)
    assert 3 in x and 5 not in x and (x > 3).any() and not (x > 3).all()


def test_no_grad_on_a_generator_covers_its_body_and_not_its_caller():
    x, seen = variable(3), []

    @no_grad()
    def steps():
        try:
            seen.append((yield (x * x).requires_grad))
            yield (x * x).requires_grad
        except KeyError:
            yield (x * x).requires_grad
        finally:
            seen.append((x * x).requires_grad)
        return "done"

    running = steps()
    assert next(running) is False and (x * x).requires_grad
    assert running.send("sent") is False and running.throw(KeyError()) is False and (x * x).requires_grad
    with pytest.raises(StopIteration, match="done"):
        next(running)
    next(unfinished := steps())
    unfinished.close()
    assert seen == ["sent", False, False] and (x * x).requires_grad
    assert [y.requires_grad for y in no_grad()(lambda: (x * i for i in range(2)))()] == [False, False]


def test_no_grad_refuses_an_async_function():
    async def coroutine():
        pass

    async def generator():
        yield

    for function in (coroutine, generator):
        with pytest.raises(TypeError, match="with no_grad"):
            no_grad()(function)


ALIASES = {
    "data": lambda t: t.data,
    "a Tensor of it": lambda t: Tensor(t).data,
    "a Tensor of its data": lambda t: Tensor(t.data).data,
    "detached": lambda t: np.asarray(t.detach()),
    "a row": lambda t: t[1].data,
    "transposed": lambda t: t.T.data,
}


@pytest.mark.parametrize("alias", ALIASES)
@pytest.mark.parametrize("kind", ["leaf", "constant", "computed", "detached"])
@pytest.mark.parametrize("taken_early", [False, True])
def test_a_write_into_the_array_is_noticed_through_any_alias(alias, kind, taken_early):
    w, x = variable(np.ones((300, 300))), variable(3)
    t = {"leaf": w, "constant": Tensor(w.data), "computed": w * 2, "detached": (w * 2).detach()}[kind]
    array = ALIASES[alias](t) if taken_early else None
    y = (t[1:] * x).sum()
    array = array if taken_early else ALIASES[alias](t)
    y.backward(retain_graph=True)  # to look is harmless
    array.flat[-1] = 0
    with pytest.raises(RuntimeError, match="has been changed"):
        y.backward()
    assert x.grad == t.data[1:].sum() + t.data[0, 0]  # as the first backward left it


def test_a_write_before_the_forward_or_into_a_copy_is_harmless():
    w = variable([1, 2])
    abandoned, detached = w * w, (w * 1).detach()
    w.data[0] = detached.data[0] = 3
    y = (w * detached).sum()
    converted = Tensor(w, dtype=np.float32)
    converted -= 1
    y.backward()
    assert w.grad.tolist() == [3, 2] and abandoned.requires_grad


@pytest.mark.parametrize("has_checksums", [False, True])
def test_a_fused_op_notices_too_and_a_counted_write_needs_no_checksum(has_checksums):
    w = variable(3)
    with context.set_to(context.watching, has_checksums):
        y = op(lambda x: (x * x, lambda dy: (2 * x * dy,)), fused=True)(w)
    alias = w.data if has_checksums else Tensor(w)
    alias -= 1
    with pytest.raises(RuntimeError, match="has been changed"):
        y.backward()


def test_neither_a_row_nor_an_unseen_result_costs_a_checksum_of_the_whole(monkeypatch):
    monkeypatch.setattr(zlib, "crc32", crc32 := mock.Mock(wraps=zlib.crc32))
    X = variable(np.ones((40, 40)))
    sum(row.exp().tanh().sum() for row in X).backward()
    assert sum(call.args[0].size for call in crc32.call_args_list) < 2.1 * X.data.nbytes


HALF_REDUCTIONS = {
    "max": lambda x: x.max(0),
    "min": lambda x: x.min(0),
    "sum": lambda x: (x / 4).sum(0),
    "mean": lambda x: x.mean(0),
    "var": lambda x: (x * np.resize([1, -1], (len(x), 1))).var(0),
    "softmax": lambda x: x.softmax(0)[0],
    "log_softmax": lambda x: x.log_softmax(0)[0],
    "broadcasting": lambda x: (x * x[0]).mean(0),
    "a repeated index": lambda x: x[np.zeros(len(x), int)].mean(0) + x[1],
}


@pytest.mark.parametrize("name", HALF_REDUCTIONS)
@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_half_precision_counts_and_sums_in_float32(name, half):
    if half == "bfloat16":
        pytest.importorskip("ml_dtypes")
    found = {}
    for dtype in (half, "float64"):
        x = variable(np.ones((70_000, 2)), dtype)
        (y := HALF_REDUCTIONS[name](x)).backward(np.full(2, 1000))
        assert y.dtype == x.grad.dtype == dtype
        found[dtype] = np.concatenate([y.data[None], x.grad]).astype(float)
    np.testing.assert_allclose(found[half], found["float64"], rtol=0.02, atol=1e-6)
