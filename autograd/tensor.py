"""Tensor, an array that remembers how it was computed, and `op`, which makes an array function work on Tensors."""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, Never, TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from autograd import context
from autograd.backend import Array, Axis, Backward, array_module, check_same_device, device_of, is_floating, widened
from autograd.graph import Edge, Node, Version, backpropagate, checksums_of
from autograd.mistakes import check_keywords
from autograd.ops import arithmetic, elementwise, indexing, linalg, probability, reduction, shaping

ArrayOp: TypeAlias = Callable[..., tuple[Array, Backward]]
TensorOp: TypeAlias = Callable[..., "Tensor"]

# NumPy turns `array * tensor` into np.multiply(array, tensor), and hands that to the Tensor. These methods answer.
REFLECTED: dict[Any, str] = {
    **{np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__", np.divide: "__rtruediv__"},
    **{np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__", np.power: "__rpow__", np.matmul: "__rmatmul__"},
    **{np.less: "__gt__", np.less_equal: "__ge__", np.greater: "__lt__", np.greater_equal: "__le__"},
    **{np.equal: "__eq__", np.not_equal: "__ne__"},
    **{np.bitwise_and: "__rand__", np.bitwise_or: "__ror__", np.bitwise_xor: "__rxor__"},
}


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
        return apply(function, *arguments, _fused=fused, _new_gradients=new_gradients, **options)

    return on_tensors


def apply(
    function: ArrayOp, /, *arguments: Any, _fused: bool = False, _new_gradients: bool = False, **options: Any
) -> Tensor:
    """Run an array op on the Tensors' data and, if any of them needs a gradient, record it in the graph."""
    name = getattr(function, "__name__", "op")
    if any(isinstance(value, Tensor) for value in options.values()):
        raise TypeError(f"{name}: pass Tensors as positional arguments, not as keyword-only options")
    arrays = [unwrap(argument) for argument in arguments]
    check_same_device(name, arrays)
    returned = function(*arrays, **options)
    if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
        raise TypeError(f"{name} must return its value and its backward function")
    if getattr(returned[0], "requires_grad", False):
        raise TypeError(f"{name} uses a Tensor that is not one of its arguments, and would lose its gradient")
    result = Tensor(returned[0])

    inputs = [(position, x) for position, x in enumerate(arguments) if isinstance(x, Tensor)]
    if not _fused and inputs and _is_view(result._data, inputs[0][1]._data):
        result.version = inputs[0][1].version  # a write to either changes both
    edges = [Edge(position, x.source, x.shape, x.dtype) for position, x in inputs if x.requires_grad]
    if edges and context.is_grad_enabled() and is_floating(result.dtype):
        versions = [(x.version, x.version.writes) for _, x in inputs] + [(result.version, result.version.writes)]
        replay = None if _fused else functools.partial(_replay, function, arguments, options)
        result.node = Node(name, edges, returned[1], replay, versions, [], _new_gradients)
        if context.watching.get():
            if function is not indexing.index:  # its backward needs no values, and it may take a few out of millions
                result.node.checksums += checksums_of(*(x._data for _, x in inputs if x.version.unseen is None))
            if result.version is not inputs[0][1].version:
                result.version.unseen = result.node.checksums
        result.requires_grad = True
        if (trace := context.trace.get()) is not None:
            trace.append((function, arguments, options))
    return result


def _is_view(y: Array, x: Array) -> bool:
    return y is x or (y.base is not None and (y.base is x or y.base is x.base))


def _replay(function: ArrayOp, arguments: tuple[Any, ...], options: dict[str, Any], on_tensors: bool) -> Backward:
    """Get a fresh backward for an op. On Tensors, the backward's own arithmetic is recorded like any other."""
    if not on_tensors:
        return function(*map(unwrap, arguments), **options)[1]

    def backward(dy: Tensor) -> Any:
        try:
            return function(*arguments, **options)[1](dy)
        except (TypeError, AttributeError) as error:
            raise RuntimeError(
                f"{function.__name__} has no second derivative, because it does not run on Tensors ({error}); "
                "begin it with `if isinstance(x, Tensor):`, and there return the value and the backward written with "
                f"ops, such as `{function.__name__}(x), lambda dy: (dy * slope(x),)`, where slope is an op too"
            ) from error

    return backward


def unwrap(value: Any) -> Any:
    """A Tensor's array; anything else as it is."""
    return value._data if isinstance(value, Tensor) else value


def operands(*values: Any) -> list[Any]:
    """Bring the operands of one op to one precision, which the floating-point Tensors among them decide.

    In NumPy `x / np.sqrt(64)` and `x / mask.sum()` turn a float32 x into float64. Here such constants follow x.
    """
    arrays = [unwrap(value) for value in values]
    xp = array_module(*arrays)
    floats = [value.dtype for value in values if isinstance(value, Tensor) and is_floating(value.dtype)]
    dtype = np.result_type(*floats) if floats else None

    def convert(value: Any, array: Any) -> Any:
        if isinstance(value, Tensor) and (dtype is None or is_floating(value.dtype)):
            return value
        kind = (array if hasattr(array, "dtype") else np.asarray(array)).dtype.kind
        if kind not in "biufV" and not isinstance(array, int):  # a cast would make NaN of None, and 3 of "3"
            raise TypeError(f"an operand must hold real numbers, not {'complex ones' if kind == 'c' else repr(value)}")
        if isinstance(array, int | float | np.generic):
            return array if dtype is None else Tensor(xp.full((), array, dtype))
        module = array_module(array) if device_of(array) else xp  # an array on the wrong device stays, to be refused
        constant = Tensor(module.array(array, dtype))  # a copy: the caller may change theirs before backward
        constant.version.unseen = []
        return constant

    return [convert(value, array) for value, array in zip(values, arrays, strict=True)]


def _operator(function: ArrayOp, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        return apply(function, *(operands(other, self) if reflected else operands(self, other)))

    return method


def _in_place(update: Callable[[Array, Array], Array]) -> Callable[[Tensor, Any], Tensor]:
    """`w -= lr * w.grad` writes into w, as in NumPy. But where the graph needs the old value, it makes a new Tensor."""

    def method(self: Tensor, other: Any) -> Any:
        recording = context.is_grad_enabled()
        if self.requires_grad and self.node is None and recording:
            raise RuntimeError("a leaf Tensor that requires a gradient can be changed in place only under no_grad()")
        if self.node is not None or (recording and getattr(other, "requires_grad", False)):
            return NotImplemented  # Python then computes `h = h + x`
        check_same_device(update.__name__, (self.data, unwrap(other)))
        self.data = update(self.data, unwrap(other))
        return self

    return method


def _without_gradient(function: Callable[[Array, Array], Array]) -> Callable[[Tensor, Any], Any]:
    def method(self: Tensor, other: Any) -> Tensor:
        check_same_device(function.__name__, (self._data, unwrap(other)))
        return Tensor(function(self._data, unwrap(other)))

    return method


class Tensor:
    """An array (`data`) that can have a gradient (`grad`). It shares the memory of the array that it is given."""

    def __init__(self, data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None) -> None:
        given, data = data, data.data if isinstance(data, Tensor) else data
        if requires_grad and dtype is None and not hasattr(data, "dtype") and np.asarray(data).dtype.kind in "iu":
            dtype = float  # Tensor(3, requires_grad=True) means 3.0
        self._data = array_module(data).asarray(data, dtype)
        if self.dtype.kind not in "biu" and not is_floating(self.dtype):
            raise TypeError(f"a Tensor holds real numbers or booleans, not {self.dtype}")
        if requires_grad and not is_floating(self.dtype):
            raise TypeError(f"only floating-point Tensors can require a gradient, not {self.dtype}")
        self.requires_grad = requires_grad
        self.grad: Array | None = None  # filled in by backward(), for leaves only
        self.node: Node | None = None  # the op that made this Tensor; None for a leaf
        self.version: Version = given.version if isinstance(given, Tensor) and self._data is data else Version()
        # Unlike NumPy, CuPy looks here and not at the class. None makes it leave `array * tensor` to __rmul__.
        self.__array_ufunc__ = None  # type: ignore[assignment, method-assign]

    @property
    def data(self) -> Array:
        if self.version.unseen is not None:  # from now on, the array can be written into
            self.version.unseen += checksums_of(self._data if self._data.base is None else self._data.base)
            self.version.unseen = None
        return self._data

    @data.setter
    def data(self, array: Array) -> None:  # `x.data -= ...` ends here too
        self._data = array_module(unwrap(array)).asarray(unwrap(array))
        self.version.writes += 1

    # Gradients

    @property
    def source(self) -> Node | Tensor:
        """This Tensor's place in the graph."""
        return self if self.node is None else self.node

    def seed(self, gradient: Any = None) -> Tensor:
        """Check the gradient from which a walk back starts. A single number starts from d(self)/d(self) = 1."""
        if not self.requires_grad:
            raise RuntimeError(
                "this Tensor does not depend on any that requires a gradient, or was made under no_grad, "
                "or by grad without create_graph=True"
            )
        if gradient is None:
            if self.size != 1:
                raise RuntimeError(f"a Tensor of shape {self.shape} needs a gradient to start from; or sum it first")
            return Tensor(array_module(self.data).ones_like(self.data))
        seed: Tensor = operands(self, gradient)[1]
        check_same_device("backward", (self.data, seed.data))
        if seed.shape != self.shape:
            raise ValueError(f"the gradient has shape {seed.shape}, but the Tensor has shape {self.shape}")
        return seed if seed.dtype == self.dtype else seed.astype(self.dtype)

    def backward(self, gradient: Any = None, retain_graph: bool = False) -> None:
        """Add d(self)/d(leaf) to the `grad` of every leaf that requires it, and free the graph."""
        backpropagate([(self.source, self.seed(gradient).data)], retain_graph=retain_graph)

    def detach(self) -> Tensor:
        """The same data, cut off from the graph."""
        return Tensor(self)

    def __getstate__(self) -> dict[str, Any]:
        """What `copy` and `pickle` take. A copied graph would send its gradients to copies of the leaves."""
        if self.node is not None:
            raise TypeError("a computed Tensor cannot be copied or pickled with its graph; copy x.detach() instead")
        return vars(self) | {"grad": copy.copy(self.grad)}  # gradients never share memory

    # What it holds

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

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __bool__(self) -> bool:
        return bool(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self.requires_grad:
            raise TypeError("NumPy would lose this Tensor's gradient; use autograd's functions, or take its .data")
        return np.array(self._data, dtype, copy=copy)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Tensor:
        if function in REFLECTED and method == "__call__" and inputs[1] is self and not options:
            return getattr(self, REFLECTED[function])(inputs[0])
        if "out" in options:  # as in `array += tensor`
            raise TypeError("an array cannot hold a Tensor's gradient; write `a = a + x`, or take the Tensor's .data")
        name = function.__name__ if method == "__call__" else f"{function.__name__}.{method}"
        ours = f"autograd.{name}" if name in sys.modules["autograd"].__all__ else "operators and autograd's functions"
        raise TypeError(f"np.{name} does not work on a Tensor; use {ours}, or take its .data if you want no gradient")

    def __repr__(self) -> str:
        return f"Tensor({self._data!r}{', requires_grad=True' if self.requires_grad else ''})"

    # Operators

    __add__, __radd__ = _operator(arithmetic.add), _operator(arithmetic.add, reflected=True)
    __sub__, __rsub__ = _operator(arithmetic.subtract), _operator(arithmetic.subtract, reflected=True)
    __mul__, __rmul__ = _operator(arithmetic.multiply), _operator(arithmetic.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(arithmetic.divide), _operator(arithmetic.divide, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(arithmetic.floor_divide), _operator(arithmetic.floor_divide, reflected=True)
    __mod__, __rmod__ = _operator(arithmetic.remainder), _operator(arithmetic.remainder, reflected=True)
    __pow__, __rpow__ = _operator(arithmetic.power), _operator(arithmetic.power, reflected=True)
    __matmul__, __rmatmul__ = _operator(linalg.matmul), _operator(linalg.matmul, reflected=True)

    __iadd__, __isub__ = _in_place(operator.iadd), _in_place(operator.isub)
    __imul__, __itruediv__ = _in_place(operator.imul), _in_place(operator.itruediv)
    __ifloordiv__, __imod__ = _in_place(operator.ifloordiv), _in_place(operator.imod)
    __ipow__, __imatmul__ = _in_place(operator.ipow), _in_place(operator.imatmul)

    __lt__, __le__ = _without_gradient(operator.lt), _without_gradient(operator.le)
    __gt__, __ge__ = _without_gradient(operator.gt), _without_gradient(operator.ge)
    __eq__, __ne__ = _without_gradient(operator.eq), _without_gradient(operator.ne)
    __and__ = __rand__ = _without_gradient(operator.and_)
    __or__ = __ror__ = _without_gradient(operator.or_)
    __xor__ = __rxor__ = _without_gradient(operator.xor)
    __hash__ = object.__hash__  # == compares elements, so sets and dictionaries go by identity

    def __invert__(self) -> Tensor:
        return Tensor(~self._data)

    def __pos__(self) -> Tensor:
        return self

    def __neg__(self) -> Tensor:
        return apply(arithmetic.negative, self)

    def __getitem__(self, key: Any) -> Tensor:
        parts = [unwrap(part) for part in (key if isinstance(key, tuple) else (key,))]
        if self.device == "cpu":  # indices from the cpu may select on a GPU, as in CuPy and PyTorch; not the reverse
            check_same_device("index", (self._data, *parts))
        if self.requires_grad:  # copies: the caller may change theirs before backward
            parts = [part.copy() if hasattr(part, "copy") else part for part in parts]
        return apply(indexing.index, self, key=tuple(parts), _new_gradients=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "a Tensor's elements cannot be assigned to; for `s[~mask] = -np.inf`, write "
            "`s = autograd.where(mask, s, -np.inf)`; build one from parts with stack or concatenate; "
            "and to set a weight, assign to w.data[...]"
        )

    # Functions of each element

    abs = __abs__ = op(elementwise.absolute)
    exp = op(elementwise.exp)
    log = op(elementwise.log)
    sqrt = op(elementwise.sqrt)
    sin = op(elementwise.sin)
    cos = op(elementwise.cos)
    tanh = op(elementwise.tanh)
    sigmoid = op(elementwise.sigmoid)
    relu = op(elementwise.relu)
    softplus = op(elementwise.softplus)

    def clip(self, min: Any = None, max: Any = None, **others: Never) -> Tensor:
        """Raise what is below `min` to it, then lower what is above `max`. None means no limit."""
        check_keywords("clip", others)
        raised = self if min is None else apply(arithmetic.at_least, *operands(self, min))
        return raised if max is None else apply(arithmetic.at_most, *operands(raised, max))

    def astype(self, dtype: DTypeLike) -> Tensor:
        return apply(elementwise.astype, self, dtype=dtype)

    def to(self, device: str) -> Tensor:
        """Move to "cpu" or "cuda". The gradient travels back."""
        return apply(elementwise.to, self, device=device)

    # Along axes

    def _along(self, function: ArrayOp, others: dict[str, Any], **options: Any) -> Tensor:
        """Run an op that sums or counts along axes. A float16 Tensor does so in float32, and is rounded after."""
        check_keywords(function.__name__, others)
        y = apply(function, x := widened(self), **options)
        return y if x is self else y.astype(self.dtype)

    def sum(self, axis: Axis = None, keepdims: bool = False, **others: Never) -> Tensor:
        return self._along(reduction.sum, others, axis=axis, keepdims=keepdims)

    def mean(self, axis: Axis = None, keepdims: bool = False, **others: Never) -> Tensor:
        return self._along(reduction.mean, others, axis=axis, keepdims=keepdims)

    def var(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False, **others: Never) -> Tensor:
        """The variance of n elements: sum((x - mean)^2) / (n - ddof)."""
        check_keywords("var", others)
        if (x := widened(self)) is not self:
            return x.var(axis, ddof=ddof, keepdims=keepdims).astype(self.dtype)
        mean = self.mean(axis, keepdims=True)
        centred, n = self - mean, self.size // (mean.size or 1)
        return (centred * centred).sum(axis, keepdims) / max(n - ddof, 0)

    def max(self, axis: Axis = None, keepdims: bool = False, **others: Never) -> Tensor:
        return self._along(reduction.max, others, axis=axis, keepdims=keepdims)

    def min(self, axis: Axis = None, keepdims: bool = False, **others: Never) -> Tensor:
        return self._along(reduction.min, others, axis=axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, keepdims: bool = False, **others: Never) -> Tensor:
        """The index of the first largest element. It is an integer, so it has no gradient."""
        check_keywords("argmax", others)
        return Tensor(self._data.argmax(axis, keepdims=keepdims))

    def any(self, axis: Axis = None, keepdims: bool = False, **others: Never) -> Tensor:
        check_keywords("any", others)
        return Tensor(self._data.any(axis, keepdims=keepdims))

    def all(self, axis: Axis = None, keepdims: bool = False, **others: Never) -> Tensor:
        check_keywords("all", others)
        return Tensor(self._data.all(axis, keepdims=keepdims))

    def softmax(self, axis: Axis = -1, **others: Never) -> Tensor:
        return self._along(probability.softmax, others, axis=axis)

    def log_softmax(self, axis: Axis = -1, **others: Never) -> Tensor:
        return self._along(probability.log_softmax, others, axis=axis)

    # Shapes

    def reshape(self, *shape: Any) -> Tensor:
        return apply(shaping.reshape, self, shape=shape[0] if len(shape) == 1 else shape)

    def flatten(self, order: str = "C") -> Tensor:
        """A copy with one axis. The elements are read row by row, or column by column if the order is "F"."""
        if order not in ("C", "F"):
            raise ValueError("flatten's order is 'C' or 'F'; for PyTorch's x.flatten(1), write x.reshape(len(x), -1)")
        return (self if order == "C" else self.T).astype(self.dtype).reshape(-1)  # astype makes the copy

    def squeeze(self, axis: Axis = None, **others: Never) -> Tensor:
        """Remove the given axes, which must have size 1; with none given, every axis of size 1."""
        check_keywords("squeeze", others)
        return self.reshape(self._data.squeeze(axis).shape)

    def transpose(self, *axes: Any) -> Tensor:
        """Put the axes in the given order, as NumPy does; with no order given, reverse them."""
        if len(axes) == 2 and self.ndim > 2:
            raise ValueError(f"transpose takes the order of all the axes, as in NumPy; to swap two, use swapaxes{axes}")
        return apply(shaping.transpose, self, axes=axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, first: int, second: int) -> Tensor:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    @property
    def T(self) -> Tensor:
        return self.transpose()
