"""Habits from Python, NumPy and PyTorch: the gradient that each gives, or the error that names the cure."""

import copy
import math
import operator
import pickle

import numpy as np
import pytest

import autograd
from autograd import Tensor, grad, op

COPIES = [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


def variable(value):
    return Tensor(value, requires_grad=True)


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_computed_tensor_is_copied_only_without_its_graph(duplicate):
    h = variable(1.0) * 2
    with pytest.raises(TypeError, match="detach"):
        duplicate(h)
    assert duplicate(h.detach()).item() == 2


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copied_leaf_has_a_gradient_of_its_own(duplicate):
    (x := variable([1.0])).backward()
    (3 * (y := duplicate(x))).backward()
    assert x.grad.tolist() == [1] and y.grad.tolist() == [4]


def test_pythons_math_makes_a_constant_and_gradcheck_notices():
    x = variable(1.0)
    assert float(grad(x * math.exp(x), x)[0]) == pytest.approx(math.e)
    with pytest.raises(autograd.GradcheckError, match="Each op passes alone"):
        autograd.gradcheck(lambda x: x * math.exp(x), [x])


@pytest.mark.parametrize(
    "read",
    [
        lambda loss: float(loss),
        lambda loss: float(autograd.relu(loss) * math.exp(0)),
        lambda loss: math.sqrt(float(loss)) ** 2,
        lambda loss: math.sqrt(loss.item()) ** 2,
        lambda loss: max(map(float, [loss])),
        lambda loss: np.float64(loss),
        lambda loss: f"{loss:.3f}",
        lambda loss: "%.3f" % loss,  # noqa: UP031
        lambda loss: math.isfinite(loss) and not math.isnan(loss) and math.floor(loss),
    ],
)
def test_a_loss_can_be_read_before_backward(read):
    loss = (x := variable(2.0)) * x
    assert float(read(loss)) == 4
    loss.backward()
    assert x.grad == 4


@pytest.mark.parametrize(
    ("habit", "cure"),
    [
        (lambda x: np.exp(x), "use autograd.exp"),
        (lambda x: np.sqrt(x), "use autograd.sqrt"),
        (lambda x: np.maximum(0, x), "use autograd.maximum"),
        (lambda x: np.tan(x), "np.tan does not work.*autograd's functions"),
        (lambda x: np.add.reduce(x), "np.add.reduce does not work"),
        (lambda x: np.std(x), "autograd's functions"),
        (lambda x: np.pad(x, 1), "autograd's functions"),
        (lambda x: autograd.pad(x, 1, "mean"), "one of .*'reflect'"),
        (lambda x: x.flatten(1), r"x.reshape\(len\(x\), -1\)"),
        (lambda x: x.argmax(dim=0), "axis= for dim="),
        (lambda x: x.squeeze(dim=0), "axis= for dim="),
        (lambda x: x.var(dim=0), "axis= for dim="),
        (lambda x: np.sum(x, dtype=int), "unexpected keyword argument 'dtype'"),
        (lambda x: operator.isub(np.ones(x.shape), x), r"\.data"),
        (lambda x: operator.setitem(x, x > 0, -np.inf), "autograd.where"),
        (lambda x: x.sum(dim=0), "axis= for dim="),
        (lambda x: x.mean(0, keepdim=True), "keepdims= for keepdim="),
        (lambda x: x.max(axes=None), "unexpected keyword argument 'axes'"),
        (lambda x: autograd.softmax(x, dim=-1), "axis= for dim="),
        (lambda x: autograd.stack([x, x], dim=1), "axis= for dim="),
        (lambda x: x.transpose(-2, -1), r"swapaxes\(-2, -1\)"),
        (lambda x: grad(grad((x * x).sum(), x)[0].sum(), x), "create_graph=True"),
        (lambda x: op(lambda y: (y * x, lambda dy: (dy * x,)))(x), "not one of its arguments"),
    ],
)
def test_the_error_names_the_cure(habit, cure):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=cure):
        habit(variable(np.ones((2, 3, 4))))


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [(np.sum, [1, 1]), (np.mean, [0.5, 0.5]), (np.max, [0, 1]), (np.min, [1, 0]), (np.var, [-0.5, 0.5])],
)
def test_numpys_reductions_keep_the_gradient(reduce, expected):
    x = variable([1.0, 2.0])
    assert grad(reduce(x), x)[0].data.tolist() == expected


@pytest.mark.parametrize("function", [operator.and_, operator.or_, operator.xor])
def test_an_array_combines_with_a_tensors_mask(function):
    a, b = np.array([True, True, False]), np.array([True, False, False])
    assert function(a, Tensor(b)).data.tolist() == function(a, b).tolist()
