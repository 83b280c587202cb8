"""NumPy's functions, for Tensors. This is also the module that `array_module` returns for a Tensor."""

from collections.abc import Callable, Iterable
from typing import Any, Never

import numpy as np

from autograd.backend import Axis, array_module, device_of
from autograd.mistakes import check_keywords
from autograd.ops import arithmetic, elementwise, indexing, linalg, shaping
from autograd.tensor import ArrayOp, Tensor, apply, operands, unwrap


def asarray(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def _of_one(array_op: ArrayOp) -> Callable[[Any], Tensor]:
    """Make a function of an op that has one input. It takes a Tensor, an array, a list or a number."""

    def function(x: Any) -> Tensor:
        return apply(array_op, asarray(x))

    function.__name__ = function.__qualname__ = array_op.__name__  # for error messages, and for pickle
    return function


exp = _of_one(elementwise.exp)
log = _of_one(elementwise.log)
log1p = _of_one(elementwise.log1p)
sqrt = _of_one(elementwise.sqrt)
sin = _of_one(elementwise.sin)
cos = _of_one(elementwise.cos)
tanh = _of_one(elementwise.tanh)
sigmoid = _of_one(elementwise.sigmoid)
relu = _of_one(elementwise.relu)
softplus = _of_one(elementwise.softplus)


def softmax(x: Any, axis: Axis = -1, **others: Never) -> Tensor:
    return asarray(x).softmax(axis, **others)


def log_softmax(x: Any, axis: Axis = -1, **others: Never) -> Tensor:
    return asarray(x).log_softmax(axis, **others)


def maximum(a: Any, b: Any) -> Tensor:
    return apply(arithmetic.maximum, *operands(a, b))


def minimum(a: Any, b: Any) -> Tensor:
    return apply(arithmetic.minimum, *operands(a, b))


def clip(x: Any, min: Any = None, max: Any = None) -> Tensor:
    return asarray(x).clip(min, max)


def where(condition: Any, a: Any, b: Any) -> Tensor:
    """Take a where the condition holds, and b elsewhere."""
    a, b = operands(a, b)
    if not isinstance(condition, Tensor) and not device_of(condition):  # CuPy takes no plain bool or list here
        condition = array_module(unwrap(a), unwrap(b)).asarray(condition)
    return apply(indexing.where, asarray(condition) != 0, a, b)


def matmul(a: Any, b: Any) -> Tensor:
    return apply(linalg.matmul, *operands(a, b))


def broadcast_to(x: Any, shape: tuple[int, ...]) -> Tensor:
    return apply(shaping.broadcast_to, asarray(x), shape=shape)


def concatenate(tensors: Iterable[Any], axis: int | None = 0, **others: Never) -> Tensor:
    """Join along an existing axis; with `axis=None`, flatten first."""
    check_keywords("concatenate", others)
    if axis is None:
        return concatenate([asarray(x).reshape(-1) for x in operands(*tensors)])
    return apply(shaping.concatenate, *operands(*tensors), axis=axis)


def stack(tensors: Iterable[Any], axis: int = 0, **others: Never) -> Tensor:
    """Join along a new axis."""
    check_keywords("stack", others)
    return apply(shaping.stack, *map(asarray, operands(*tensors)), axis=axis)


def pad(x: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tensor:
    """Add elements at the ends. `pad_width` is a (before, after) pair for each axis, or one pair or number for all.

    The new elements are `constant_values`, given in the same way. In the other modes they are copies of x's own.
    """
    if mode not in (modes := ("constant", "edge", "reflect", "symmetric", "wrap")):
        raise ValueError(f"pad: the mode must be one of {modes}, not {mode!r}")
    x = asarray(x)
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    values = np.broadcast_to(constant_values, (x.ndim, 2)).tolist()
    for axis in range(x.ndim):
        if mode == "constant":
            before, after = (
                array_module(x.data).full((*x.shape[:axis], width, *x.shape[axis + 1 :]), value, x.dtype)
                for width, value in zip(widths[axis], values[axis], strict=True)
            )
            x = concatenate([before, x, after], axis)
        else:  # NumPy pads the positions 0, 1, 2 to, say, 0, 0, 1, 2, 2, and we look those up
            positions = np.pad(np.arange(x.shape[axis]), widths[axis], mode)
            x = x[(slice(None),) * axis + (positions,)]
    return x


def scatter_add(values: Any, key: tuple[Any, ...], shape: tuple[int, ...]) -> Tensor:
    """The reverse of indexing: add the values into zeros of this shape, at `key`."""
    return apply(indexing.scatter_add, asarray(values), key=key, shape=shape)
