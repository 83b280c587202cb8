"""The noise, the table and the plot. Scores are given by measure, then by row with base first, then by seed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from minitransformer.config import Settings
from minitransformer.errors import flag

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERPLEXITY = "Perplexity"

Scores = Mapping[str, Mapping[str, list[float]]]
Published = Mapping[str, Mapping[str, float | None]]  # the paper's figures, by measure and then by row


def margins(scores: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """For each row: by luck alone, 19 times in 20 its mean would be within this of the first row's (Student's t).

    A few seeds say little of the spread, so it is pooled over all the rows, which assumes that they are equally noisy.
    """
    freedom = sum(len(values) - 1 for values in scores.values())
    deviation = np.sqrt(sum(np.var(values) * len(values) for values in scores.values()) / freedom)
    t = np.quantile(abs(np.random.default_rng(0).standard_t(freedom, 1_000_000)), 0.95)
    first = len(next(iter(scores.values())))
    return {row: float(t * deviation * np.sqrt(1 / first + 1 / len(values))) for row, values in scores.items()}


def table(scores: Scores, changes: Mapping[str, Settings], paper: Published | None = None) -> Iterator[str]:
    """Markdown. `changes` are each row's settings, where they differ from base."""
    titles = [title for measure in scores for title in (measure, "Against base", *["Paper's"] * bool(paper))]
    yield f"| Row | Settings | {' | '.join(titles)} |"
    yield "|---" * (2 + len(titles)) + "|"
    noise = {measure: margins(by_row) for measure, by_row in scores.items()}
    digits = {measure: 2 if measure == PERPLEXITY else 1 for measure in scores}
    for row, settings in changes.items():
        cells = [row, " ".join(f"`{flag(name)} {value}`" for name, value in settings.items())]
        for measure, by_row in scores.items():
            values, d = by_row[row], digits[measure]
            change = np.mean(values) - np.mean(by_row["base"])
            verdict = "beyond noise" if abs(change) > noise[measure][row] else "within noise"
            cells += [f"{np.mean(values):.{d}f} ± {np.std(values, ddof=1):.{d}f}"]
            cells += ["" if row == "base" else f"{change:+.{d}f}, {verdict}"]
            if paper:
                cells += ["" if (theirs := paper[measure][row]) is None else f"{theirs:.{d}f}"]
        yield f"| {' | '.join(cells)} |"
    sizes = " and ".join(f"{noise[measure]['base']:.{digits[measure]}f} in {measure}" for measure in scores)
    yield (
        f"\n± is the standard deviation between seeds. Noise is {sizes}: "
        "luck alone takes one comparison in twenty beyond it."
    )


def plot(scores: Scores, title: str, paper: Published | None = None) -> "Figure":
    """Changes from base, in per cent, since the paper's scores are on other data."""
    from matplotlib.figure import Figure  # slow to import

    rows = list(next(iter(scores.values())))
    figure = Figure((9, 1.8 + 0.4 * len(rows)), layout="constrained")
    (panels,) = figure.subplots(1, len(scores), sharey=True, squeeze=False)
    for panel, (measure, by_row) in zip(panels, scores.items(), strict=True):
        base = float(np.mean(by_row["base"])) or 1
        noise = 100 * margins(by_row)["base"] / base
        panel.axvspan(-noise, noise, color="0.9", label="noise, for a mean")
        for y, row in enumerate(rows):
            changes = 100 * (np.array(by_row[row]) / base - 1)
            panel.plot(changes, [y] * len(changes), "C0o", alpha=0.5, label="a seed")
            panel.plot(changes.mean(), y, "C0|", markersize=16, markeredgewidth=2, label="their mean")
            if paper and (theirs := paper[measure][row]) and (their_base := paper[measure]["base"]):
                panel.plot(100 * (theirs / their_base - 1), y, "C1D", fillstyle="none", label="the paper, on WMT14")
        panel.set(xlabel=f"{measure} against base (%)", ylim=(len(rows) - 0.5, -0.5))
        panel.set_yticks(range(len(rows)), rows)
    handles = dict(zip(*panel.get_legend_handles_labels()[::-1], strict=True))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(title)
    return figure
