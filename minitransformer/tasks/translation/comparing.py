"""Several systems' translations of one test set, side by side."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from sacrebleu.metrics import CHRF

from minitransformer.errors import one_line, spreadsheet_cell
from minitransformer.files.storage import replacing
from minitransformer.tasks.task import Report
from minitransformer.tasks.translation.bleu import Scores, bleu_of, compose
from minitransformer.tasks.translation.paper_bleu import PaperScore

DRAWS, SEED = 1000, 12345  # sacrebleu's


def p_value(counts: np.ndarray, other_counts: np.ndarray) -> float:
    """How often the luck of the test set alone would make two BLEUs differ as much (Koehn, 2004).

    This is `sacrebleu --paired-bs`, draw for draw. But that holds all its draws in memory, and finds that a system
    differs significantly from itself.
    """
    if not (observed := abs(bleu_of(counts) - bleu_of(other_counts))):
        return 1.0
    rng = np.random.default_rng(SEED)
    test_sets = (rng.choice(len(counts), len(counts)) for _ in range(DRAWS))
    differences = np.array([abs(bleu_of(counts[drawn]) - bleu_of(other_counts[drawn])) for drawn in test_sets])
    return (int((differences - differences.mean() > observed).sum()) + 1) / (DRAWS + 1)


def table(scores: Mapping[str, tuple[Scores, PaperScore | None]], counts: Sequence[np.ndarray]) -> Report:
    """In Markdown, with a row for each system. Each is tested against the first."""
    p_values = [None, *(p_value(counts[0], other) for other in counts[1:])]
    rows, systems = [["System", "BLEU", "95% interval", "p", "chrF", "BLEU in the paper's manner"]], []
    for (name, (own, paper)), p in zip(scores.items(), p_values, strict=True):
        interval = "{:.2f} to {:.2f}".format(*own.bleu_interval)
        verdict = "" if p is None else f"{p:.3f}{'*' * (p < 0.05)}"
        shown, papers = one_line(name).replace("|", "\\|"), f"{paper.bleu:.2f}" if paper else ""
        rows.append([shown, f"{own.bleu:.2f}", interval, verdict, f"{own.chrf:.2f}", papers])
        systems.append({"name": name, **asdict(own), "p_value": p} | ({"paper": asdict(paper)} if paper else {}))

    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in zip(*columns, strict=True)]
    lines.insert(1, f"|{'|'.join('-' * (width + 2) for width in widths)}|")
    first, _ = next(iter(scores.values()))
    notes = [
        f"{first.sentences:,} sentence(s). p is the paired bootstrap's, for BLEU against the first row; * is p < 0.05.",
        f"BLEU {first.signature}",
        f"chrF {first.chrf_signature}",
    ]
    if any(own.composed_lines for own, _ in scores.values()):
        notes.append("The text was composed (Unicode NFC) before scoring")
    return "\n".join([*lines, "", *notes]), {"systems": systems}


def write_sentences(
    path: Path,
    sources: Sequence[str] | None,
    references: Sequence[Sequence[str]],
    systems: Mapping[str, Sequence[str]],
    made_from: Sequence[Path],
) -> None:
    """A row for each sentence, with each system's translation and its chrF. The byte-order mark is for Excel."""
    chrf, each_sentences = CHRF(), [[compose(x.strip()) for x in row] for row in zip(*references, strict=True)]
    columns: list[Sequence[str | float]] = [["line", *range(1, len(each_sentences) + 1)]]
    columns += [["source", *sources]] if sources else []
    columns += [[f"reference {i}" if i > 1 else "reference", *lines] for i, lines in enumerate(references, 1)]
    for name, lines in systems.items():
        scores = (chrf.sentence_score(compose(x), refs).score for x, refs in zip(lines, each_sentences, strict=True))
        titles = (name, f"chrF of {name}") if len(systems) > 1 else ("translation", "chrF")
        columns += [[titles[0], *lines], [titles[1], *(round(x, 2) for x in scores)]]
    with replacing(path, made_from=made_from) as aside, aside.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, "excel-tab").writerows(map(spreadsheet_cell, row) for row in zip(*columns, strict=True))
