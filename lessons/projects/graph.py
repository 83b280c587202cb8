"""What a learner's model computed: the engine's record of one call, with the value that each op gave."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.graph import Node, topological_order

SOURCE, TARGET = frozenset({"source"}), frozenset({"target"})
MOVING = {"reshape", "transpose", "index", "scatter_add", "concatenate", "stack", "broadcast_to", "astype"}


@dataclass(eq=False)
class Op:
    name: str  # the engine's name for it; or "weight" or "constant", which have no inputs
    value: np.ndarray
    inputs: list["Op"] = field(default_factory=list)
    is_custom: bool = False  # the learner's own, made with `op`
    reads: frozenset[str] = frozenset()  # which of the two sentences it depends on
    other_value: Any = None  # with both sentences replaced
    after: set["Op"] = field(default_factory=set)  # the last matrix products or table look-ups on the way to it

    @property
    def varying(self) -> list["Op"]:
        """The inputs that depend on a sentence."""
        return [x for x in self.inputs if x.reads]

    @property
    def is_linear_layer(self) -> bool:
        return self.name == "matmul" and len(self.varying) == 1

    @property
    def is_attention(self) -> bool:
        """Attention has two products without a weight in them: Q K^T, and the softmax of that times V."""
        return self.name == "matmul" and len(self.varying) == 2

    @property
    def stack(self) -> str:
        return "decoder" if "target" in self.reads else "encoder"


def recorded(model: Any, source: list[int], target: list[int]) -> list[Op]:
    """The ops of one pair's logits, each after its inputs. The list is empty if the record cannot be followed."""
    other_source, other_target = ([i + 100 for i in ids[:-1]] + ids[-1:] for ids in (source, target))
    pairs = (source, target), (other_source, target), (source, other_target), (other_source, other_target)
    runs = [_ops(model([list(s)], [list(t)])) for s, t in pairs]
    if len({tuple(op.value.shape for op in run) for run in runs}) > 1:
        return []
    for op, with_source, with_target, with_both in zip(*runs, strict=True):
        for sentence, other in (SOURCE, with_source), (TARGET, with_target):
            if any(sentence <= x.reads for x in op.inputs) or not np.array_equal(op.value, other.value):
                op.reads |= sentence
        op.other_value = with_both.value
        op.after = {op} if op.name == "matmul" or not op.varying else set().union(*(x.after for x in op.varying))
    return runs[0]


def _ops(logits: Tensor) -> list[Op]:
    nodes: list[Any] = topological_order([logits.node])
    if any(node.replay is None for node in nodes):  # a fused op does not keep its inputs
        return []
    arguments = {node: node.replay.args[1] for node in nodes}
    tensors = [logits, *(x for given in arguments.values() for x in given if isinstance(x, Tensor))]
    values, ops = {x.node: x.data for x in tensors}, dict[Node, Op]()

    def op_of(x: Any) -> Op:
        if not isinstance(x, Tensor):
            return Op("constant", np.asarray(x if np.isscalar(x) or isinstance(x, np.ndarray) else np.nan))
        return ops[x.node] if x.node else Op("weight" if x.requires_grad else "constant", x.data)

    for node in nodes:
        is_custom = not node.replay.args[0].__module__.startswith("autograd.")
        ops[node] = Op(node.name, values[node], [*map(op_of, arguments[node])], is_custom)
    return list(ops.values())


def scaled(op: Op) -> tuple[Op, float]:
    """Go back past what only moves, masks, shifts or rescales numbers. Return where that ends, and the whole factor."""
    if op.name in ("multiply", "divide"):
        a, b = op.inputs
        if a.name == "constant" and op.name == "multiply":
            a, b = b, a
        if b.name != "constant":
            return op, 1.0
        origin, factor = scaled(a)
        size = float(np.abs(b.value * 1.0).max())
        return origin, factor * size if op.name == "multiply" else factor / size
    if op.name in MOVING or op.name in ("add", "subtract", "where", "negative"):
        ways = [scaled(x) for x in op.varying or op.inputs if x.name not in ("constant", "max")]
        if len({origin for origin, _ in ways}) == 1:  # otherwise two things meet here, as in a residual sum
            return max(ways, key=lambda way: way[1])
    return op, 1.0
