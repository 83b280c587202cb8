"""Attention weights as a matplotlib Figure: a grid of shades, lines between two rows of text, or one word's heads."""

from typing import Any

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from minitransformer.data.tokenizer import END_MARK
from minitransformer.pictures.weights import START_MARK, TITLES, View
from minitransformer.pictures.words import Focus

INK, FAINT, PALE, BLUE = "#1f2933", "#66727f", "#9aa5b1", "#1f6fb2"
COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]  # the darker ten first
SHADES = LinearSegmentedColormap.from_list("attention", ["#f7fafd", "#6aaede", BLUE, "#0b2f55"])
SIDES = {  # what the queries are, and what the keys are
    "cross": ("the piece being written", "the source piece that it looks at"),
    "encoder": ("the source piece", "the source piece that it looks at"),
    "decoder": ("the piece being read", "the piece that it looks at"),
}
FAINTEST_LINE = 0.02


def draw_grid(view: View) -> Figure:
    """A row for each query and a column for each key. The darker the square, the greater the weight."""
    rows, columns = view.weights.shape
    figure = Figure((max(3.0 + 0.27 * columns, 5.5), max(1.9 + 0.27 * rows, 3)), layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(view.weights, cmap=SHADES, vmin=0, vmax=1)
    axes.set_xticks(
        range(columns), _labels(view.keys), parse_math=False, rotation=50, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(rows), _labels(view.queries), parse_math=False)
    axes.set(ylabel=SIDES[view.kind][0], xlabel=SIDES[view.kind][1])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.suptitle(view.title, size=11)
    figure.colorbar(image, label="weight (each row sums to 1)", aspect=30).ax.spines[:].set_visible(False)
    return figure


def draw_lines(view: View) -> Figure:
    """The keys above and the queries below, joined by lines. The stronger the line, the greater the weight."""
    size, height, margin = 14, 200, 22  # in points, as are the axes
    (keys, keys_width), (queries, queries_width) = _row(view.keys, size), _row(view.queries, size)
    half = max(keys_width, queries_width, 400) / 2 + margin
    figure = Figure((2 * half / 72, height / 72))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-half, half), ylim=(0, height))
    axes.set_axis_off()

    top, bottom = height - 40, 62
    middle, curve = (top + bottom) / 2, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
    for i, j in np.argwhere(view.weights > FAINTEST_LINE):
        path = Path([(queries[i], bottom), (queries[i], middle), (keys[j], middle), (keys[j], top)], curve)
        weight = min(float(view.weights[i, j]), 1.0)
        axes.add_patch(PathPatch(path, fill=False, color=BLUE, alpha=weight, lw=0.8 + 4 * weight, capstyle="round"))
    for pieces, places, y in ((view.keys, keys, top + 10), (view.queries, queries, bottom - 19)):
        for piece, label, x in zip(pieces, _labels(pieces), places, strict=True):
            colour = FAINT if piece in (START_MARK, END_MARK) else INK
            axes.text(x, y, label, size=size, ha="center", color=colour, parse_math=False)
    axes.text(0, 13, view.title, size=9.5, ha="center", color=FAINT)
    return figure


def draw_word(focus: Focus) -> Figure:
    """As the paper's Figure 3: a colour for each head. Under each key, a square for each head shows its weight."""
    view, size, pitch, square, margin = focus.view, 11, 19, 7, 22  # in points, as are the axes
    tallest_key, tallest_query = (max(_row([x], size)[1] for x in side) for side in (view.keys, view.queries))
    bottom = 58 + tallest_query
    top = bottom + 90
    labels = top + square * len(focus.heads) + 5
    half, height = max(pitch * len(view.keys), pitch * len(view.queries), 480) / 2 + margin, labels + tallest_key + 12
    figure = Figure((2 * half / 72, height / 72))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-half, half), ylim=(0, height))
    axes.set_axis_off()

    keys, queries = (pitch * (np.arange(len(side)) - (len(side) - 1) / 2) for side in (view.keys, view.queries))
    word, rows = queries[focus.rows].mean(), range(len(queries))[focus.rows]
    for place, (head, weights) in enumerate(focus.heads.items()):
        colour = COLOURS[(head - 1) % len(COLOURS)]
        for x, weight in zip(keys, weights.clip(0, 1).tolist(), strict=True):
            corner = (x - pitch / 2 + 1, labels - 5 - square * (place + 1))
            axes.add_patch(Rectangle(corner, pitch - 2, square - 1, color=colour, alpha=0.05 + 0.95 * weight, lw=0))
            if weight > FAINTEST_LINE:
                line = {"color": colour, "alpha": weight**0.7, "lw": 0.8 + 3 * weight, "zorder": head == view.head}
                axes.plot([word, x], [bottom + 4, top - 2], **line)
        x = min(52, (2 * half - 2 * margin) / len(focus.heads)) * (place - (len(focus.heads) - 1) / 2)
        name = f"head {head}" if len(focus.heads) <= 8 else str(head)
        axes.text(x, 30, name, size=10, ha="center", color=colour, weight="bold" if head == view.head else "normal")

    upright: dict[str, Any] = {"size": size, "rotation": 90, "ha": "center", "parse_math": False}
    for x, label in zip(keys, _labels(view.keys), strict=True):
        axes.text(x, labels, label, va="bottom", color=INK, **upright)
    for i, (x, label) in enumerate(zip(queries, _labels(view.queries), strict=True)):
        axes.text(x, bottom, label, va="top", color=INK if i in rows else PALE, **upright)
    axes.text(0, 10, f"{TITLES[view.kind]}, layer {view.layer}", size=9.5, ha="center", color=FAINT)
    return figure


def _row(pieces: list[str], size: float) -> tuple[np.ndarray, float]:
    """The middle of each piece, in a line of text that is centred on 0, and the width of that line."""
    font = font_manager.FontProperties(size=size)
    widths = np.array([text_to_path.get_text_width_height_descent(x, font, False)[0] for x in _labels(pieces)])
    gaps = size * np.array([0.9 if x.startswith((" ", END_MARK)) else 0.3 for x in pieces])  # a word stays together
    gaps[0] = 0
    ends = np.cumsum(gaps + widths)
    return ends - widths / 2 - ends[-1] / 2, float(ends[-1])


def _labels(pieces: list[str]) -> list[str]:
    """A character that the font lacks is given by its number, and not as an empty box."""
    known = font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap()
    shown = (piece.strip(" ") or "\u2423" for piece in pieces)  # the open box stands for a piece that is only space
    return ["".join(c if ord(c) in known else f"<U+{ord(c):04X}>" for c in piece) for piece in shown]
