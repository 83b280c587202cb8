"""Drawing the logs of runs. Only losses that can be compared share an axis."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from minitransformer.errors import UserError, one_line
from minitransformer.files.storage import replacing
from minitransformer.runs.folder import RunConfig

Axis = Literal["step", "tokens", "seconds"]
AXIS_LABELS = {"step": "step", "tokens": "target tokens", "seconds": "seconds of training"}
POINTS = 400  # in a curve, at most; each is the mean over a stretch of steps
TITLES = {"Training": "Training loss per token (smoothed labels)", "Validation": "Validation loss per token"}


def conditions(config: RunConfig, loss: str) -> dict[str, object]:
    """What a loss per token depends on besides the model: which tokens were predicted, and how they were scored."""
    training = config.training
    tokens = {"task": config.task, "tokenizer": config.tokenizer_sha256, "--max-length": training.max_length}
    if loss == "Training":
        flags = {"--max-ratio": training.max_ratio, "--label-smoothing": training.label_smoothing}
        return {"training text": config.data["train"], **tokens, **flags}
    held_out = ("held out from", config.data["train"], config.has_full_record)
    return {"validation text": config.data["valid"] or held_out, **tokens}


def comparable(configs: Mapping[str, RunConfig | None], loss: str) -> tuple[list[list[str]], str]:
    """Groups of runs whose "Training" or "Validation" losses can be compared, and what keeps the groups apart."""
    known = {name: conditions(config, loss) for name, config in configs.items() if config}
    groups: dict[object, list[str]] = {}
    for name in configs:
        groups.setdefault(tuple(known[name].values()) if name in known else name, []).append(name)
    first = next(iter(known.values()), {})
    differences = [what for what in first if any(other[what] != first[what] for other in known.values())]
    reasons = [f"the runs differ in {', '.join(differences)}"] if differences else []
    if len(known) < len(configs) and len(groups) > 1:
        reasons.append("a run has no config.json")
    return list(groups.values()), "; ".join(reasons)


def draw_curves(
    logs: Mapping[str, list[dict[str, Any]]], x: Axis = "step", configs: Mapping[str, RunConfig | None] | None = None
) -> Figure:
    """A colour for each run. Each loss has a column, with a panel for each group; below are the rate and the speed."""
    groups = {loss: comparable(configs or dict.fromkeys(logs), loss) for loss in TITLES}
    height = max(len(runs) for runs, _ in groups.values()) + 1
    figure = Figure((10, 3.5 * height), layout="constrained")
    grid = figure.subplots(height, 2, sharex=True)
    panel_of: dict[tuple[str, str], Axes] = {}
    for panels, (loss, (runs, why)) in zip(grid[:-1].T, groups.items(), strict=True):
        for panel, names in zip(panels, runs, strict=False):
            panel.set_title("\n".join([TITLES[loss], *textwrap.wrap(why and f"Drawn apart: {why}", 48)]))
            panel_of |= {(loss, name): panel for name in names}
        for unused in panels[len(runs) :]:
            unused.remove()

    rate, speed = grid[-1]
    for number, (name, rows) in enumerate(logs.items()):
        column = {key: np.array([row[key] for row in rows], float) for key in (*AXIS_LABELS, "loss", "lr")}
        stretches = np.array_split(np.arange(len(rows)), min(len(rows), POINTS))
        ends, style, colour = [stretch[-1] for stretch in stretches], ".-" if len(rows) < 20 else "-", f"C{number}"
        means = ([column[key][stretch].mean() for stretch in stretches] for key in (x, "loss"))
        panel_of["Training", name].plot(*means, style, color=colour)
        rate.plot(column[x][ends], column["lr"][ends], style, color=colour)
        validated = ([row[key] for row in rows if "valid_loss" in row] for key in (x, "valid_loss"))
        panel_of["Validation", name].plot(*validated, ".-", color=colour)
        ends = ends[:: -max(len(ends) // 40, 1)][::-1]  # longer stretches, each of which takes in some validation
        tokens, seconds = (np.diff(column[key][ends], prepend=0) for key in ("tokens", "seconds"))
        speed.plot(column[x][ends], tokens / np.maximum(seconds, 1e-3), style, color=colour)

    for panel in figure.axes:
        panel.grid(alpha=0.3)
    for panel, title in ((rate, "Learning rate"), (speed, "Target tokens/s")):
        panel.set(title=title, xlabel=AXIS_LABELS[x], ylim=(0, None))
    legend = figure.legend(rate.lines, ["run"] * len(logs), loc="outside upper center", ncols=min(len(logs), 2))
    for label, name in zip(legend.get_texts(), logs, strict=True):  # so that neither $ nor a leading _ means anything
        label.set(text=one_line(name), parse_math=False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"--out must end in .png, .svg or .pdf, not {path.name}")
    with replacing(path) as aside:
        figure.savefig(aside, dpi=120)
