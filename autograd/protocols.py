"""How a Tensor answers Python and NumPy: `len(x)`, `float(x)`, `np.sum(x)`. Nothing here has a gradient.

A habit from NumPy or PyTorch that would lose a gradient is refused, with an error that says what to write instead.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from autograd.backend import Array, device_of

P = ParamSpec("P")
R = TypeVar("R")

NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}

# NumPy turns `array * tensor` into np.multiply(array, tensor), and hands that to the Tensor. These methods answer.
REFLECTED: dict[Any, str] = {
    **{np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__", np.divide: "__rtruediv__"},
    **{np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__", np.power: "__rpow__", np.matmul: "__rmatmul__"},
    **{np.less: "__gt__", np.less_equal: "__ge__", np.greater: "__lt__", np.greater_equal: "__le__"},
    **{np.equal: "__eq__", np.not_equal: "__ne__"},
    **{np.bitwise_and: "__rand__", np.bitwise_or: "__ror__", np.bitwise_xor: "__rxor__"},
}


class ArrayHolder:
    """The part of a Tensor that only speaks for the array inside it."""

    _data: Array
    requires_grad: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def size(self) -> int:
        return self._data.size

    @property
    def dtype(self) -> np.dtype:
        return self._data.dtype

    @property
    def device(self) -> str:
        return device_of(self._data) or "cpu"

    def item(self) -> Any:
        return self._data.item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only an integer Tensor of no dimensions can be used as an index")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and not self.ndim else format(repr(self), spec)

    def __bool__(self) -> bool:
        return bool(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self.requires_grad:
            raise TypeError("NumPy would lose this Tensor's gradient; use autograd's functions, or take its .data")
        return np.array(self._data, dtype, copy=copy)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if function in REFLECTED and method == "__call__" and inputs[1] is self and not options:
            return getattr(self, REFLECTED[function])(inputs[0])
        if "out" in options:  # as in `array += tensor`
            raise TypeError("an array cannot hold a Tensor's gradient; write `a = a + x`, or take the Tensor's .data")
        name = function.__name__ if method == "__call__" else f"{function.__name__}.{method}"
        ours = f"autograd.{name}" if name in sys.modules["autograd"].__all__ else "operators and autograd's functions"
        raise TypeError(f"np.{name} does not work on a Tensor; use {ours}, or take its .data if you want no gradient")

    def __repr__(self) -> str:
        return f"Tensor({self._data!r}{', requires_grad=True' if self.requires_grad else ''})"

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "a Tensor's elements cannot be assigned to; for `s[~mask] = -np.inf`, write "
            "`s = autograd.where(mask, s, -np.inf)`; build one from parts with stack or concatenate; "
            "and to set a weight, assign to w.data[...]"
        )


def unwrap(value: Any) -> Any:
    """A Tensor's array; anything else as it is."""
    return value._data if isinstance(value, ArrayHolder) else value


def method(run: Callable[..., R], function: Callable[..., Any]) -> Callable[..., R]:
    """Make a method that hands `function` to `run`: after `exp = method(run, f)`, `x.exp()` calls `run(x, f)`."""

    @functools.wraps(function)
    def call(self: Any, *arguments: Any, **options: Any) -> R:
        return run(self, function, *arguments, **options)

    return call


def numpy_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Refuse PyTorch's keywords. Drop `out=None` and `dtype=None`, which `np.sum(x)` passes on to `x.sum`."""

    @functools.wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> R:
        for name in list(options):
            if name in NUMPY_KEYWORDS:
                raise TypeError(f"the keywords are NumPy's, so write {NUMPY_KEYWORDS[name]}= for {name}=")
            if name in ("out", "dtype") and options[name] is None:
                del options[name]
        return function(*arguments, **options)

    return checked
