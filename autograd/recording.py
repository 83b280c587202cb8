"""Adding an op that has just run to the graph, with all that is needed to run its backward later."""

import functools
from typing import Any

from autograd import context
from autograd.backend import Array, ArrayOp, Backward, is_floating
from autograd.graph import Edge, Node, checksums_of
from autograd.ops import indexing
from autograd.protocols import ArrayHolder, unwrap

Call = tuple[ArrayOp, tuple[Any, ...], dict[str, Any]]  # an op, its arguments and its options


def record(result: Any, backward: Backward, call: Call, fused: bool, new_gradients: bool) -> None:
    """Give the Tensor `result` a Node, with an edge to each input that needs a gradient. If none does, it gets none."""
    function, arguments, _ = call
    inputs: list[Any] = [(position, x) for position, x in enumerate(arguments) if isinstance(x, ArrayHolder)]
    if is_view := not fused and inputs and _is_view(result._data, inputs[0][1]._data):
        result.version = inputs[0][1].version  # a write to either changes both
    edges = [Edge(position, x.source, x.shape, x.dtype) for position, x in inputs if x.requires_grad]
    if not (edges and context.is_grad_enabled() and is_floating(result.dtype)):
        return

    versions = [(x.version, x.version.writes) for _, x in inputs] + [(result.version, result.version.writes)]
    replay = None if fused else functools.partial(_replay, *call)
    result.node = Node(getattr(function, "__name__", "op"), edges, backward, replay, versions, [], new_gradients)
    result.requires_grad = True
    if context.watching.get():
        if function is not indexing.index:  # its backward needs no values, and it may take a few out of millions
            result.node.checksums += checksums_of(*(x._data for _, x in inputs if x.version.unseen is None))
        if not is_view:
            result.version.unseen = result.node.checksums
    if (trace := context.trace.get()) is not None:
        trace.append(call)


def _is_view(y: Array, x: Array) -> bool:
    return y is x or (y.base is not None and (y.base is x or y.base is x.base))


def _replay(function: ArrayOp, arguments: tuple[Any, ...], options: dict[str, Any], on_tensors: bool) -> Backward:
    """Get a fresh backward for an op. On Tensors, the backward's own arithmetic is recorded like any other."""
    if not on_tensors:
        return function(*map(unwrap, arguments), **options)[1]

    def backward(dy: Array) -> Any:
        try:
            return function(*arguments, **options)[1](dy)
        except (TypeError, AttributeError) as error:
            raise RuntimeError(
                f"{function.__name__} has no second derivative, because it does not run on Tensors ({error}); "
                "begin it with `if isinstance(x, Tensor):`, and there return the value and the backward written with "
                f"ops, such as `{function.__name__}(x), lambda dy: (dy * slope(x),)`, where slope is an op too"
            ) from error

    return backward
