"""Functions on Tensors: `op`, which makes your own, and NumPy's. `array_module` returns this module for a Tensor."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, overload

import numpy as np

from autograd.backend import ArrayOp, array_module, device_of
from autograd.ops import arithmetic, elementwise, indexing, linalg, shaping
from autograd.protocols import numpy_keywords, unwrap
from autograd.tensor import Tensor, apply, operands

TensorOp: TypeAlias = Callable[..., Tensor]


@overload
def op(function: ArrayOp, *, fused: bool = False, new_gradients: bool = False) -> TensorOp: ...
@overload
def op(*, fused: bool = False, new_gradients: bool = False) -> Callable[[ArrayOp], TensorOp]: ...
def op(function: ArrayOp | None = None, *, fused: bool = False, new_gradients: bool = False) -> Any:
    """Turn a function on arrays, which returns its value and its backward, into a function on Tensors.

    >>> @op
    ... def cube(x):
    ...     return x**3, lambda dy: (dy * 3 * x**2,)
    >>> x = Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> float(x.grad)
    12.0

    The inputs come first, then any options. The backward returns a tuple with a gradient for each input; the engine
    sums away any broadcasting. Neither may write to an input or to `dy`.

    For a second derivative the function runs again, on Tensors, so it should use only operators, Tensor's methods and
    `array_module(x)`, or else call other ops when its input is a Tensor. An op that does neither is declared `fused`:
    it then refuses, and the graph does not keep its inputs.

    `new_gradients` promises that each gradient returned is a new array, which other ops may then add into.
    """
    if function is None:
        return functools.partial(op, fused=fused, new_gradients=new_gradients)

    @functools.wraps(function)
    def on_tensors(*arguments: Any, **options: Any) -> Tensor:
        if any(isinstance(value, Tensor) for value in options.values()):  # gradients are matched to inputs by position
            bound = inspect.signature(function).bind(*arguments, **options)
            bound.apply_defaults()
            arguments, options = bound.args, bound.kwargs
            if any(isinstance(value, Tensor) for value in options.values()):
                raise TypeError(f"{on_tensors.__name__}: pass Tensors by position, not as keyword-only options")
        return apply(function, *arguments, _fused=fused, _new_gradients=new_gradients, **options)

    return on_tensors


def asarray(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def _as_function(method: TensorOp) -> TensorOp:
    """Make `exp(x)` out of `x.exp()`. The function also takes an array, a list or a number."""

    @functools.wraps(method, assigned=("__name__", "__doc__"))
    def function(x: Any, *arguments: Any, **options: Any) -> Tensor:
        return method(asarray(x), *arguments, **options)

    function.__qualname__ = method.__name__  # the name by which pickle finds it
    return function


exp = _as_function(Tensor.exp)
log = _as_function(Tensor.log)
log1p = _as_function(op(elementwise.log1p))
sqrt = _as_function(Tensor.sqrt)
sin = _as_function(Tensor.sin)
cos = _as_function(Tensor.cos)
tanh = _as_function(Tensor.tanh)
sigmoid = _as_function(Tensor.sigmoid)
relu = _as_function(Tensor.relu)
softplus = _as_function(Tensor.softplus)
clip = _as_function(Tensor.clip)
softmax = _as_function(Tensor.softmax)
log_softmax = _as_function(Tensor.log_softmax)


def maximum(a: Any, b: Any) -> Tensor:
    return apply(arithmetic.maximum, *operands(a, b))


def minimum(a: Any, b: Any) -> Tensor:
    return apply(arithmetic.minimum, *operands(a, b))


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


@numpy_keywords
def concatenate(tensors: Iterable[Any], axis: int | None = 0) -> Tensor:
    """Join along an existing axis; with `axis=None`, flatten first."""
    if axis is None:
        return concatenate([asarray(x).reshape(-1) for x in operands(*tensors)])
    return apply(shaping.concatenate, *operands(*tensors), axis=axis)


@numpy_keywords
def stack(tensors: Iterable[Any], axis: int = 0) -> Tensor:
    """Join along a new axis."""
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
