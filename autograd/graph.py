"""The record of a computation, and the walk back through it: the chain rule, and nothing else.

Each op that ran is a Node. Its edges lead to where its inputs came from: another Node, or a leaf (a Tensor that the
user made). Edges never point forward, so the graph has no reference cycle and is freed as soon as it is dropped.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autograd import context
from autograd.backend import Array, Backward, array_module, device_of, widened


@dataclass
class Version:
    """Counts the writes to a Tensor's data, so that backward can tell when a value it needs has changed.

    A write straight into an array, such as `x.data[0] = 1`, cannot be counted, so backward also compares checksums.
    An op's result needs none until someone asks for its `.data`. Until then, `unseen` is its Node's `checksums`.
    """

    writes: int = 0
    unseen: list[tuple[Array, int]] | None = None


def checksums_of(*arrays: Array) -> list[tuple[Array, int]]:
    """Each array, with a number that changes when its bytes do. A GPU's are left out: we would have to wait for it."""
    return [(x, zlib.crc32(x.ravel("K").view(np.uint8))) for x in arrays if device_of(x) == "cpu"]


class Edge(NamedTuple):
    position: int  # which of the op's arguments this is
    source: Any  # the Node that made the argument, or the leaf Tensor itself
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    edges: list[Edge]
    backward: Backward | None  # None once it has run
    replay: Callable[[bool], Backward] | None  # runs the op again, on Tensors if given True; None for a fused op
    versions: list[tuple[Version, int]]  # of the inputs and the output, as they were when the op ran
    checksums: list[tuple[Array, int]]  # of those among their arrays that someone could write into
    new_gradients: bool = False  # its backward returns arrays that nothing else holds


def topological_order(roots: Iterable[Any]) -> list[Node]:
    """List the nodes behind `roots`, each after all its inputs. A stack stands in for recursion, which has a limit."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots if isinstance(root, Node)]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((edge.source, False) for edge in node.edges if isinstance(edge.source, Node))
    return order


def backpropagate(
    seeds: Sequence[tuple[Any, Array]],
    targets: Collection[Any] | None = None,
    retain_graph: bool = False,
    create_graph: bool = False,
) -> dict[Any, Array]:
    """The chain rule: run each node's backward once, after all its users, and add up what each input is sent.

    A seed is where the walk starts, with its gradient, such as (loss.node, 1). The targets are the nodes and leaves
    whose gradients are returned. If they are None, each leaf's gradient is added to its `.grad` instead.
    With `create_graph` the gradients are Tensors, so that they have a graph of their own; otherwise they are arrays.
    """
    totals = Totals(targets)
    steps = _plan([source for source, _ in seeds], totals.is_target, retain_graph or create_graph)
    for source, gradient in seeds:
        totals.add(source, gradient)

    for node, edges in reversed(steps.items()):
        if node in totals.sums:  # some user sent it a gradient
            dy = totals.take(node)
            for source, dx in _run_backward(node, edges, dy, totals, retain_graph, create_graph):  # dx = dy * slope
                totals.add(source, dx)  # a value that was used twice gets the sum

    return {source: total for source, total in totals.sums.items() if totals.is_target(source)}


class Totals:
    """The gradient of each node and leaf, summed over the users that have run so far."""

    def __init__(self, targets: Collection[Any] | None) -> None:
        self.targets = targets
        self.sums: dict[Any, Array] = {}
        self.unshared: set[Any] = set()  # those whose sum shares its memory with nothing

    def is_target(self, source: Any) -> bool:
        return not isinstance(source, Node) if self.targets is None else source in self.targets

    def add(self, source: Any, gradient: Array) -> None:
        """Add into `sums`; or, for a leaf when no targets were named, into its `.grad`."""
        if isinstance(source, Node) or self.targets is not None:
            # Not +=, because an op may send the same array to two inputs.
            self.sums[source] = self.sums[source] + gradient if source in self.sums else gradient
        elif source.grad is None:
            source.grad = array_module(gradient).array(gradient)  # a copy: gradients never share memory
        else:
            source.grad += gradient

    def take(self, node: Node) -> Array:
        """A node's finished sum. Unless it is a target it is forgotten, to free its memory."""
        return self.sums[node] if self.is_target(node) else self.sums.pop(node)

    def buffer(self, source: Any) -> Array | None:
        """The sum so far, if a backward may safely add straight into it. This only saves time and memory."""
        total = self.sums.get(source) if source in self.unshared else None
        if self.targets is None and not isinstance(source, Node):
            total = source.grad
        return total if device_of(total) else None  # only an array can be added into: not a number, nor a Tensor


def _plan(roots: list[Any], is_target: Callable[[Any], bool], replayed: bool) -> dict[Node, list[Edge]]:
    """The nodes and edges that lead to a target, inputs first. All are checked before any gradient is touched."""
    steps: dict[Node, list[Edge]] = {}
    for node in topological_order(roots):
        if edges := [edge for edge in node.edges if edge.source in steps or is_target(edge.source)]:
            _check_usable(node, replayed)
            steps[node] = edges
    return steps


def _run_backward(
    node: Node, edges: list[Edge], dy: Array, totals: Totals, retain_graph: bool, create_graph: bool
) -> list[tuple[Any, Array]]:
    """Give `dy` to a node's backward. Return each input's place in the graph, with the gradient that it is sent."""
    if node.replay and (retain_graph or create_graph):  # a backward runs only once, so run the op again for a fresh one
        backward = node.replay(create_graph)
    else:
        assert node.backward is not None
        backward, node.backward, node.replay = node.backward, None, None  # frees what the op had saved
        node.checksums.clear()

    # The backward may ask which inputs want a gradient (`needs_grad`), and borrow their sums (`grad_buffer`).
    with context.set_to(context.wanted_inputs, {edge.position: totals.buffer(edge.source) for edge in edges}):
        gradients = backward(dy)
    if not isinstance(gradients, tuple | list) or len(gradients) <= edges[-1].position:
        raise TypeError(f"the backward of {node.name} must return a tuple with one gradient for each input")
    edges = [edge for edge in edges if gradients[edge.position] is not None]
    if node.new_gradients:
        totals.unshared.update(edge.source for edge in edges)
    return [(edge.source, _fit(gradients[edge.position], edge, node.name)) for edge in edges]


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Sum over the axes along which a value of this shape was broadcast: each copy contributes its gradient."""
    added = gradient.ndim - len(shape)
    stretched = [added + axis for axis, size in enumerate(shape) if size == 1]
    return gradient.sum((*range(added), *stretched), keepdims=True).reshape(shape)


def _fit(gradient: Array, edge: Edge, name: str) -> Array:
    """Give a gradient the shape and type of the input that it belongs to."""
    if not hasattr(gradient, "shape"):
        gradient = array_module(gradient).asarray(gradient)
    if gradient.shape != edge.shape:
        sizes = zip(reversed(edge.shape), reversed(gradient.shape), strict=False)
        if gradient.ndim < len(edge.shape) or any(ours not in (1, theirs) for ours, theirs in sizes):
            raise ValueError(
                f"the backward of {name} gave a gradient of shape {gradient.shape} "
                f"for input {edge.position}, which has shape {edge.shape}"
            )
        gradient = unbroadcast(widened(gradient), edge.shape)
    return gradient if gradient.dtype == edge.dtype else gradient.astype(edge.dtype)


def _check_usable(node: Node, replayed: bool) -> None:
    if node.backward is None:
        raise RuntimeError(
            f"backward has already run through {node.name} and freed it; "
            "compute the value again, or pass retain_graph=True the first time"
        )
    if replayed and node.replay is None:
        raise RuntimeError(
            f"{node.name} is a fused op, which supports neither create_graph (second derivatives) nor retain_graph; "
            "compute the value with ops that are not fused"
        )
    is_overwritten = any(checksums_of(x)[0][1] != before for x, before in node.checksums)
    if is_overwritten or any(version.writes != writes for version, writes in node.versions):
        raise RuntimeError(f"a Tensor that {node.name} used or made has been changed since; call backward first")
