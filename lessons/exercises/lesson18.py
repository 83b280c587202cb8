"""Speed: fused ops, and bfloat16."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from autograd.backend import Backward
from lessons.exercises.kit import Exercise, Function, Mistake, Wrong, arrays
from minitransformer.fast.cpu.feed_forward import feed_forward
from minitransformer.fast.cpu.layer_norm import norm
from minitransformer.layers.layer_norm import EPSILON


def _observe_op(f: Function, dy: np.ndarray, **inputs: np.ndarray) -> dict[str, Any]:
    returned = f(**inputs)
    if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
        raise Wrong("the function must return two things: its value, and its backward function. Leave off any @op")
    value, gradients = returned[0], returned[1](dy)
    if not isinstance(gradients, tuple | list) or len(gradients) != len(inputs):
        raise Wrong(f"backward must return a gradient for each of {', '.join(inputs)}, in that order")
    return {"value": value} | {f"gradient of {name}": g for name, g in zip(inputs, gradients, strict=True)}


def _layer_norm(x: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, Backward]:
    """The library's op, with the stub's names for its inputs."""
    return norm(x, gain, bias)


def _with_dx(wrong_dx: Function) -> Function:
    """Layer norm, with another formula for the gradient of x."""

    def wrong(x: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, Backward]:
        y, backward = _layer_norm(x, gain, bias)
        sigma = np.sqrt(x.var(-1, keepdims=True) + EPSILON)

        def wrong_backward(dy: np.ndarray) -> tuple[Any, ...]:
            dx, *others = backward(dy)
            return wrong_dx(x=x, dx=dx, dy=dy, dz=gain * dy, sigma=sigma), *others

        return y, wrong_backward

    return wrong


_rows = st.lists(st.integers(-9, 9), min_size=4, max_size=4, unique=True)  # a constant row would magnify rounding

FUSED_LAYER_NORM = Exercise(
    name="fused_layer_norm",
    kind="core",
    task="Write layer norm as one op on arrays, with its backward derived by hand.",
    stub='''
def fused_layer_norm(x: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, Callable]:
    """Normalise each row of x [T, d], with sigma = sqrt(variance + 1e-5); then apply gain [d] and bias [d].

    Return y [T, d] and a function backward(dy), which returns (dx [T, d], dgain [d], dbias [d]).
    """
    raise NotImplementedError
''',
    imports=("from collections.abc import Callable", "import numpy as np"),
    hints=(
        "Compute z and sigma in the forward pass. Define backward inside the function, so that it can use them.",
        "dz = gain * dy, and dx = (dz - mean(dz) - z * mean(dz * z)) / sigma. dgain sums dy * z, and dbias sums dy.",
        "The means run along a row: axis=-1, keepdims=True gives [T, 1]. The two sums run over the rows: axis=0.",
    ),
    cases=st.fixed_dictionaries(
        {
            "x": st.lists(_rows, min_size=2, max_size=2).map(lambda rows: np.array(rows, np.float32)),
            "gain": arrays(4, low=0.5, high=2),
            "bias": arrays(4),
            "dy": arrays((2, 4)),
        }
    ),
    observe=_observe_op,
    reference=_layer_norm,
    mistakes=(
        Mistake(
            "dx treats the mean and sigma as constants. Both depend on x, and each adds a term.",
            _with_dx(lambda dz, sigma, **_: dz / sigma),
        ),
        Mistake(
            "dx lacks the route through sigma, which is the term z * mean(dz * z).",
            _with_dx(lambda dz, sigma, **_: (dz - dz.mean(-1, keepdims=True)) / sigma),
        ),
        Mistake("dx is not divided by sigma.", _with_dx(lambda dx, sigma, **_: dx * sigma)),
        Mistake(
            "dx leaves out the gain. The formula is in terms of dz, which is gain * dy.",
            _with_dx(lambda x, dy, **_: _layer_norm(x, np.ones_like(x[0]), np.zeros_like(x[0]))[1](dy)[0]),
        ),
    ),
)


def _feed_forward_with(spoil: Function) -> Function:
    """The library's op, with its five gradients passed through a function that spoils them."""

    def wrong(**inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
        y, backward = feed_forward(**inputs, p=0.0, key=0, narrow=np.asarray)
        return y, lambda dy: spoil(backward(dy), dy, **inputs)

    return wrong


def _overwritten(right: Any, dy: np.ndarray, x: Any, W_1: Any, b_1: Any, W_2: Any, b_2: Any) -> tuple[Any, ...]:
    return *right[:3], (dy @ W_2.T * (x @ W_1 + b_1 > 0)).T @ dy, right[4]


def _not_masked(right: Any, dy: np.ndarray, x: Any, W_1: Any, b_1: Any, W_2: Any, b_2: Any) -> tuple[Any, ...]:
    d_hidden = dy @ W_2.T
    return d_hidden @ W_1.T, x.T @ d_hidden, d_hidden.sum(0), *right[3:]


def _whole_numbers(*shape: int) -> st.SearchStrategy[np.ndarray]:
    """Their sums are exact, so rounding cannot decide which side of the ReLU's kink a value falls."""
    return arrays(shape, np.int32, -2, 3).map(lambda x: x.astype(np.float32))


FUSED_FEED_FORWARD = Exercise(
    name="fused_feed_forward",
    kind="bug hunt",
    task="This fused op reuses its memory. Its value is right, and so are four of its five gradients. Mend the fifth.",
    stub='''
def fused_feed_forward(x, W_1, b_1, W_2, b_2):
    """max(0, x W_1 + b_1) W_2 + b_2, on arrays: [T, d] -> [T, d_ff] -> [T, d]. Returns the value and its backward."""
    hidden = x @ W_1
    hidden += b_1
    np.maximum(hidden, 0, out=hidden)
    y = hidden @ W_2
    y += b_2

    def backward(dy):
        active = hidden > 0
        d_hidden = np.matmul(dy, W_2.T, out=hidden)  # the same shape, so no new array is needed
        d_hidden *= active
        dW_1, db_1 = x.T @ d_hidden, d_hidden.sum(axis=0)
        dW_2, db_2 = hidden.T @ dy, dy.sum(axis=0)
        return d_hidden @ W_1.T, dW_1, db_1, dW_2, db_2

    return y, backward
''',
    imports=("import numpy as np",),
    hints=(
        "Every formula is right. Ask instead what each array holds at the moment when it is read.",
        "dW_2 = hidden^T dy needs the hidden values of the forward pass. `out=` writes into the array that it names.",
        "hidden and d_hidden are two names for one [T, d_ff] array. You can keep the saving, by moving one line.",
    ),
    cases=st.fixed_dictionaries(
        {
            "x": _whole_numbers(2, 2),
            "W_1": _whole_numbers(2, 3),
            "b_1": _whole_numbers(3).map(lambda b: b + 0.5),
            "W_2": _whole_numbers(3, 2),
            "b_2": _whole_numbers(2),
            "dy": _whole_numbers(2, 2),
        }
    ),
    observe=_observe_op,
    reference=feed_forward,
    mistakes=(
        Mistake("dW_2 is made from an array that has already been overwritten.", _feed_forward_with(_overwritten)),
        Mistake("The gradient passes through units that the ReLU had switched off.", _feed_forward_with(_not_masked)),
    ),
)

LOW_HALF, STEP = 0xFFFF, 0x10000  # of a float32's bits: those that bfloat16 drops, and one unit of those that it keeps


def _chopped_after_adding(amount: int) -> Function:
    return lambda x: ((x.view(np.uint32) + amount) & 0xFFFF0000).view(np.float32)


def _is_rounded(f: Function, x: np.ndarray) -> None:
    y = f(x)
    if not isinstance(y, np.ndarray) or y.dtype != np.float32 or y.shape != x.shape:
        raise Wrong("the result must be a float32 array of the same shape as x")
    below, above = _chopped_after_adding(0)(x), _chopped_after_adding(STEP)(x)
    for given, got, bits, a, b in zip(*(v.tolist() for v in (x, y, y.view(np.uint32), below, above)), strict=True):
        between = f"{given:.9g} became {got:.9g}. Its neighbours in bfloat16 are {a:.9g} and {b:.9g}"
        if got not in (a, b):
            raise Wrong(between)
        if abs(got - given) > abs(b - a) / 2:
            raise Wrong(f"{between}, and the other is nearer")
        if abs(got - given) == abs(b - a) / 2 and bits & STEP:
            raise Wrong(f"{between}. It is exactly half-way, and should go to the one whose last bit is 0")


def _observe_bits(f: Function, x: np.ndarray) -> dict[str, Any]:
    """As whole numbers, which are compared exactly."""
    return {"the result's bits": np.asarray(f(x), np.float32).view(np.uint32)}


_awkward_floats = st.builds(
    lambda sign, exponent, high, low: sign << 31 | (127 + exponent) << 23 | high << 16 | low,
    st.integers(0, 1),
    st.sampled_from([0, 1, -3, 20, -30]),
    st.sampled_from([0, 1, 2, 73, 127]),
    st.sampled_from([0, 0xC000, 0x8000, 0x8000, 0x4000, 0x7FFF, 0x8001, LOW_HALF]),
)

ROUND_TO_BFLOAT16 = Exercise(
    name="round_to_bfloat16",
    kind="variant",
    task="Round float32 numbers to the nearest bfloat16, and from exactly half-way to the one whose last bit is 0.",
    stub='''
def round_to_bfloat16(x: np.ndarray) -> np.ndarray:
    """From finite float32 numbers, make a new float32 array in which the low 16 bits of each are 0.

    x.view(np.uint32) shows the same bits as whole numbers, and .view(np.float32) turns them back.
    On whole numbers, `a & b` keeps the bits that both have, and `a >> n` moves the bits n places down.
    """
    raise NotImplementedError
''',
    imports=("import numpy as np",),
    hints=(
        "Add something to the bits, and then chop. A carry out of the low 16 bits rounds the number away from zero.",
        "Half-way is 0x8000. Adding 0x7FFF carries only from above it; adding 0x8000 carries from half-way too. "
        "Choose between them by the last bit that is kept.",
        "(bits >> 16) & 1 is that last bit, for every element at once. The sign needs no special care.",
    ),
    cases=st.fixed_dictionaries(
        {"x": st.lists(_awkward_floats, min_size=1, max_size=4).map(lambda b: np.array(b, np.uint32).view(np.float32))}
    ),
    observe=_observe_bits,
    properties=(_is_rounded,),
    mistakes=(
        Mistake("This chops, so it always errs towards zero.", _chopped_after_adding(0)),
        Mistake("Half-way cases always go away from zero. Half of them should not.", _chopped_after_adding(0x8000)),
        Mistake("Half-way cases always go towards zero. Half of them should not.", _chopped_after_adding(0x7FFF)),
    ),
)

EXERCISES: list[Exercise] = [FUSED_LAYER_NORM, FUSED_FEED_FORWARD, ROUND_TO_BFLOAT16]
