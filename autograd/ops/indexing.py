"""Choosing elements. Indexing and scatter-add are each other's backward."""

from types import EllipsisType
from typing import Any

from autograd.backend import Array, Backward, array_module, widened
from autograd.context import grad_buffer


def index(x: Array, key: tuple[Any, ...]) -> tuple[Array, Backward]:
    """y = x[key];  dx is zero, plus dy at the chosen places."""
    shape = x.shape

    def backward(dy: Array) -> tuple[Array | None]:
        if (total := grad_buffer(0)) is None or total.itemsize < 4:  # float16 is too coarse to count in
            return (_added_into_zeros(dy, key, shape),)
        _add_at(total, key, dy)  # so a loop over the rows of x does not make zeros of x's whole size for each row
        return (None,)

    return x[key], backward


def scatter_add(values: Array, key: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Array, Backward]:
    """y is zero, plus the values at `key`;  dvalues = dy[key]."""
    return _added_into_zeros(values, key, shape), lambda dy: (dy[key],)


def where(condition: Array, a: Array, b: Array) -> tuple[Array, Backward]:
    """Each element's gradient goes to the array that it was taken from."""
    xp = array_module(condition, a, b)
    return xp.where(condition, a, b), lambda dy: (None, xp.where(condition, dy, 0), xp.where(condition, 0, dy))


def _added_into_zeros(values: Array, key: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    xp = array_module(values)
    if hasattr(xp, "scatter_add"):  # the values are a Tensor
        return xp.scatter_add(values, key, shape)
    y = widened(xp.zeros(shape, values.dtype))
    _add_at(y, key, widened(values))
    return y.astype(values.dtype, copy=False)


def _add_at(y: Array, key: tuple[Any, ...], values: Array) -> None:
    if all(part is None or isinstance(part, int | slice | EllipsisType) for part in key):
        y[key] += values  # such a key cannot choose an element twice
    else:
        array_module(y).add.at(y, key, values)  # y[key] += values would count a repeated index only once
