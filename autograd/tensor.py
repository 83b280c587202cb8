"""Tensor, an array that remembers how it was computed.

Nearly every method is one line that names a function in `ops/`. `apply`, below the class, runs it and records it.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd import context
from autograd.backend import Array, ArrayOp, Axis, array_module, check_same_device, device_of, is_floating, widened
from autograd.graph import Node, Version, backpropagate, checksums_of
from autograd.ops import arithmetic, elementwise, indexing, linalg, probability, reduction, shaping
from autograd.protocols import ArrayHolder, method, numpy_keywords, unwrap
from autograd.recording import record


class Tensor(ArrayHolder):
    """An array (`data`) that can have a gradient (`grad`). It shares the memory of the array that it is given."""

    def __init__(self, data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None) -> None:
        given, data = data, data.data if isinstance(data, Tensor) else data
        if requires_grad and dtype is None and not hasattr(data, "dtype") and np.asarray(data).dtype.kind in "iu":
            dtype = float  # Tensor(3, requires_grad=True) means 3.0
        self._data = data if type(data) is np.ndarray and dtype is None else array_module(data).asarray(data, dtype)
        if self._data.dtype.kind not in "fbiu" and not is_floating(self.dtype):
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

    # Operators. `x + 2` calls `x.__add__(2)`, `2 + x` calls `x.__radd__(2)`, and `x += 2` calls `x.__iadd__(2)`.

    def _left(self, function: ArrayOp, other: Any) -> Tensor:
        defers = getattr(type(other), "__array_ufunc__", ...) is None  # NumPy's sign: the other object will answer
        return NotImplemented if defers else apply(function, *operands(self, other))

    def _right(self, function: ArrayOp, other: Any) -> Tensor:
        return apply(function, *operands(other, self))

    __add__, __radd__ = method(_left, arithmetic.add), method(_right, arithmetic.add)
    __sub__, __rsub__ = method(_left, arithmetic.subtract), method(_right, arithmetic.subtract)
    __mul__, __rmul__ = method(_left, arithmetic.multiply), method(_right, arithmetic.multiply)
    __truediv__, __rtruediv__ = method(_left, arithmetic.divide), method(_right, arithmetic.divide)
    __floordiv__, __rfloordiv__ = method(_left, arithmetic.floor_divide), method(_right, arithmetic.floor_divide)
    __mod__, __rmod__ = method(_left, arithmetic.remainder), method(_right, arithmetic.remainder)
    __pow__, __rpow__ = method(_left, arithmetic.power), method(_right, arithmetic.power)
    __matmul__, __rmatmul__ = method(_left, linalg.matmul), method(_right, linalg.matmul)

    def _in_place(self, update: Callable[[Array, Array], Array], other: Any) -> Tensor:
        """`w -= lr * w.grad` writes into w, as in NumPy. Where the graph needs the old value, it makes a new Tensor."""
        recording = context.is_grad_enabled()
        if self.requires_grad and self.node is None and recording:
            raise RuntimeError("a leaf Tensor that requires a gradient can be changed in place only under no_grad()")
        if self.node is not None or (recording and getattr(other, "requires_grad", False)):
            return NotImplemented  # Python then computes `h = h + x`
        check_same_device(update.__name__, (self.data, unwrap(other)))
        self.data = update(self.data, unwrap(other))
        return self

    __iadd__, __isub__ = method(_in_place, operator.iadd), method(_in_place, operator.isub)
    __imul__, __itruediv__ = method(_in_place, operator.imul), method(_in_place, operator.itruediv)
    __ifloordiv__, __imod__ = method(_in_place, operator.ifloordiv), method(_in_place, operator.imod)
    __ipow__, __imatmul__ = method(_in_place, operator.ipow), method(_in_place, operator.imatmul)

    def _without_gradient(self, function: Callable[[Array, Array], Array], other: Any) -> Any:
        check_same_device(function.__name__, (self._data, unwrap(other)))
        return Tensor(function(self._data, unwrap(other)))

    __lt__, __le__ = method(_without_gradient, operator.lt), method(_without_gradient, operator.le)
    __gt__, __ge__ = method(_without_gradient, operator.gt), method(_without_gradient, operator.ge)
    __eq__, __ne__ = method(_without_gradient, operator.eq), method(_without_gradient, operator.ne)
    __and__ = __rand__ = method(_without_gradient, operator.and_)
    __or__ = __ror__ = method(_without_gradient, operator.or_)
    __xor__ = __rxor__ = method(_without_gradient, operator.xor)
    __hash__ = object.__hash__  # == compares elements, so sets and dictionaries go by identity

    def __invert__(self) -> Tensor:
        return Tensor(~self._data)

    def __pos__(self) -> Tensor:
        return self

    def __getitem__(self, key: Any) -> Tensor:
        parts = [unwrap(part) for part in (key if isinstance(key, tuple) else (key,))]
        if self.device == "cpu":  # indices from the cpu may select on a GPU, as in CuPy and PyTorch; not the reverse
            check_same_device("index", (self._data, *parts))
        if self.requires_grad:  # copies: the caller may change theirs before backward
            parts = [part.copy() if hasattr(part, "copy") else part for part in parts]
        return apply(indexing.index, self, key=tuple(parts), _new_gradients=True)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    # Functions of each element

    def _each(self, function: ArrayOp) -> Tensor:
        return apply(function, self)

    __neg__ = method(_each, arithmetic.negative)
    abs = __abs__ = method(_each, elementwise.absolute)
    exp = method(_each, elementwise.exp)
    log = method(_each, elementwise.log)
    sqrt = method(_each, elementwise.sqrt)
    sin = method(_each, elementwise.sin)
    cos = method(_each, elementwise.cos)
    tanh = method(_each, elementwise.tanh)
    sigmoid = method(_each, elementwise.sigmoid)
    relu = method(_each, elementwise.relu)
    softplus = method(_each, elementwise.softplus)

    @numpy_keywords
    def clip(self, min: Any = None, max: Any = None) -> Tensor:
        """Raise what is below `min` to it, then lower what is above `max`. None means no limit."""
        raised = self if min is None else apply(arithmetic.at_least, *operands(self, min))
        return raised if max is None else apply(arithmetic.at_most, *operands(raised, max))

    def astype(self, dtype: DTypeLike) -> Tensor:
        return apply(elementwise.astype, self, dtype=dtype)

    def to(self, device: str) -> Tensor:
        """Move to "cpu" or "cuda". The gradient travels back."""
        return apply(elementwise.to, self, device=device)

    # Along axes, as in `x.sum(axis=0, keepdims=True)`

    @numpy_keywords
    def _along(self, function: ArrayOp, *arguments: Any, **options: Any) -> Tensor:
        """Run an op that sums or counts along axes. A float16 Tensor does so in float32, and is rounded after."""
        y = apply(function, x := widened(self), *arguments, **options)
        return y if x is self else y.astype(self.dtype)

    sum = method(_along, reduction.sum)
    mean = method(_along, reduction.mean)
    max = method(_along, reduction.max)
    min = method(_along, reduction.min)
    softmax = method(_along, probability.softmax)
    log_softmax = method(_along, probability.log_softmax)

    @numpy_keywords
    def var(self, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """The variance of n elements: sum((x - mean)^2) / (n - ddof)."""
        if (x := widened(self)) is not self:
            return x.var(axis, ddof=ddof, keepdims=keepdims).astype(self.dtype)
        mean = self.mean(axis, keepdims=True)
        centred, n = self - mean, self.size // (mean.size or 1)
        return (centred * centred).sum(axis, keepdims) / max(n - ddof, 0)

    @numpy_keywords
    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The index of the first largest element. It is an integer, so it has no gradient."""
        return Tensor(self._data.argmax(axis, keepdims=keepdims))

    @numpy_keywords
    def any(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return Tensor(self._data.any(axis, keepdims=keepdims))

    @numpy_keywords
    def all(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return Tensor(self._data.all(axis, keepdims=keepdims))

    # Shapes

    def reshape(self, *shape: Any) -> Tensor:
        return apply(shaping.reshape, self, shape=shape[0] if len(shape) == 1 else shape)

    def flatten(self, order: str = "C") -> Tensor:
        """A copy with one axis. The elements are read row by row, or column by column if the order is "F"."""
        if order not in ("C", "F"):
            raise ValueError("flatten's order is 'C' or 'F'; for PyTorch's x.flatten(1), write x.reshape(len(x), -1)")
        return (self if order == "C" else self.T).astype(self.dtype).reshape(-1)  # astype makes the copy

    @numpy_keywords
    def squeeze(self, axis: Axis = None) -> Tensor:
        """Remove the given axes, which must have size 1; with none given, every axis of size 1."""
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


def apply(
    function: ArrayOp, /, *arguments: Any, _fused: bool = False, _new_gradients: bool = False, **options: Any
) -> Tensor:
    """Run an array op on the Tensors' data and, if any of them needs a gradient, record it in the graph."""
    name = getattr(function, "__name__", "op")
    arrays = [unwrap(argument) for argument in arguments]
    check_same_device(name, arrays)
    returned = function(*arrays, **options)
    if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
        raise TypeError(f"{name} must return its value and its backward function")
    if getattr(returned[0], "requires_grad", False):
        raise TypeError(f"{name} uses a Tensor that is not one of its arguments, and would lose its gradient")
    result = Tensor(returned[0])
    record(result, returned[1], (function, arguments, options), _fused, _new_gradients)
    return result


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
