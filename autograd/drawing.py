"""A picture of the graph behind a Tensor, with each value and its gradient."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.backend import Array
from autograd.derivatives import grad
from autograd.graph import topological_order
from autograd.tensor import Tensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_OPS = 60
MAX_NUMBERS = 4  # a larger array is shown by its shape

# In inches.
CHARACTER, LINE, MARGIN, COLUMN_GAP, ROW_GAP = 0.077, 0.19, 0.09, 0.4, 0.2
INK, GRADIENT, ARROW = "#1f2933", "#b4470f", "#66727f"
FILLS = {"leaf": "#dcebf8", "op": "#ffffff", "constant": "#eeeeee"}


@dataclass(eq=False)
class Box:
    """A value in the picture. One without lines is only a gap, kept free for an arrow that passes a column."""

    lines: list[str] = field(default_factory=list)  # the name, the value and, unless it is a constant, the gradient
    kind: str = "op"
    inputs: list[Box] = field(default_factory=list)
    x: float = 0.0
    y: float = 0.0
    width: float = 0.0

    @property
    def height(self) -> float:
        return len(self.lines) * LINE + MARGIN if self.lines else 0.0


def draw_graph(tensor: Tensor, names: Mapping[str, Tensor] | None = None) -> Figure:
    """Return a matplotlib Figure: inputs on the left, `tensor` on the right, and an arrow for each use of a value.

    `names` labels Tensors, as in {"x": x}. The gradients are those of `tensor`, or of its sum if it has many elements.
    Call this before `backward`, which frees the graph. It changes neither the graph nor any `.grad`.
    """
    columns = _columns(_boxes(tensor, names or {}))
    _place(columns)
    return _draw(columns)


def _boxes(tensor: Tensor, names: Mapping[str, Tensor]) -> list[Box]:
    """A box for each op, after those of the ops before it. Leaves and constants are found among their `inputs`."""
    if not tensor.requires_grad:
        raise RuntimeError("this Tensor has no graph: it depends on none that requires a gradient")
    nodes: list[Any] = topological_order([tensor.source])
    if len(nodes) > MAX_OPS:
        raise ValueError(f"this graph has {len(nodes):,} ops, and a picture holds {MAX_OPS}; draw a part of it")
    for node in nodes:
        if node.replay is None:
            why = "is a fused op; use its plain version" if node.backward else "was freed by backward; draw before it"
            raise RuntimeError(f"there are no values to draw, because {node.name} {why}")

    # A node stores no value, but its `replay` holds the op's arguments; see recording.py.
    arguments = {node: [x for x in node.replay.args[1] if isinstance(x, Tensor)] for node in nodes}
    used = [x for listed in arguments.values() for x in listed if x.requires_grad]
    tensors = {x.source: x for x in (*used, tensor)}
    gradients = grad(tensor, list(tensors.values()), np.ones(tensor.shape), retain_graph=True, allow_unused=True)
    name_of = {x.source: name for name, x in names.items()}

    boxes = {}
    for (source, x), gradient in zip(tensors.items(), gradients, strict=True):
        title = " = ".join(filter(None, (name_of.get(source), x.node.name if x.node else None))) or "input"
        lines = [title, f"value {_numbers(x.data)}", f"grad  {'none' if gradient is None else _numbers(gradient.data)}"]
        boxes[source] = Box(lines, "op" if x.node else "leaf")

    for node in nodes:
        for x in arguments[node]:
            as_constant = Box([name_of.get(x.source, "constant"), _numbers(x.data)], "constant")
            boxes[node].inputs.append(boxes[x.source] if x.requires_grad else as_constant)
    return [boxes[source] for source in nodes or [tensor]]


def _numbers(array: Array) -> str:
    if array.size > MAX_NUMBERS:
        return f"shape {array.shape}"
    if array.ndim:
        return f"[{' '.join(map(_numbers, array))}]"
    return f"{float(array) + 0:.4g}"  # adding 0 turns -0 into 0


def _columns(boxes: list[Box]) -> list[list[Box]]:
    """From the result back. Each box stands as close to its users as it can, and every arrow spans one column."""
    depth = defaultdict[Box, int](int)
    for box in reversed(boxes):
        for source in box.inputs:
            depth[source] = max(depth[source], depth[box] + 1)

    columns = [[boxes[-1]]]
    while any(box.inputs for box in columns[-1]):
        for box in columns[-1]:
            box.inputs = [x if depth[x] == len(columns) else Box(inputs=[x]) for x in box.inputs]
        users: dict[Box, list[int]] = {}
        for row, box in enumerate(columns[-1]):
            for source in box.inputs:
                users.setdefault(source, []).append(row)
        columns.append(sorted(users, key=lambda source: np.mean(users[source])))  # so that few arrows cross
    return columns


def _place(columns: list[list[Box]]) -> None:
    """Put each box level with its users, or as near as its neighbours let it be. y grows downwards."""
    right = 0.0
    for users, column in pairwise([[], *columns]):
        width = CHARACTER * max(len(line) for box in column for line in box.lines) + 2 * MARGIN
        wanted = [np.mean([user.y for user in users if box in user.inputs] or [0.0]) for box in column]
        free = -np.inf
        for box, y in zip(column, wanted, strict=True):
            box.x, box.width, box.y = right - width, width, max(float(y), free + box.height / 2)
            free = box.y + box.height / 2 + ROW_GAP
        pushed_down = np.mean([box.y for box in column]) - np.mean(wanted)
        for box in column:
            box.y -= float(pushed_down)
        right -= width + COLUMN_GAP


def _draw(columns: list[list[Box]]) -> Figure:
    from matplotlib.figure import Figure  # the engine itself needs only NumPy
    from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
    from matplotlib.path import Path

    boxes = [box for column in columns for box in column]
    left, right = columns[-1][0].x - ROW_GAP, ROW_GAP
    top = min(box.y - box.height / 2 for box in boxes) - ROW_GAP
    bottom = max(box.y + box.height / 2 for box in boxes) + ROW_GAP
    figure = Figure((right - left, bottom - top))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()

    curve = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO]
    for box in boxes:
        for i, source in enumerate(sorted(box.inputs, key=lambda x: x.y)):
            start, y = source.x + source.width, box.y + box.height * ((i + 1) / (len(box.inputs) + 1) - 0.5)
            level = box.x - MARGIN  # the arrow is level from here on
            middle, end = (start + level) / 2, box.x if box.lines else box.x + box.width
            path = Path([(start, source.y), (middle, source.y), (middle, y), (level, y), (end, y)], curve)
            style = "-|>" if box.lines else "-"
            axes.add_patch(FancyArrowPatch(path=path, arrowstyle=style, mutation_scale=11, color=ARROW))
        if box.lines:
            corner, outline = (box.x, box.y - box.height / 2), "round,pad=0,rounding_size=0.06"
            axes.add_patch(FancyBboxPatch(corner, box.width, box.height, outline, fc=FILLS[box.kind], ec=ARROW))
        for i, line in enumerate(box.lines):
            y = box.y + (i - (len(box.lines) - 1) / 2) * LINE
            font: dict[str, Any] = {"family": "monospace", "size": 9, "weight": "bold" if i == 0 else "normal"}
            axes.text(box.x + MARGIN, y, line, va="center", color=GRADIENT if i == 2 else INK, parse_math=False, **font)
    return figure
