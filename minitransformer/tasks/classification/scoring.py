"""Accuracy, macro F1, and which labels are taken for which."""

import statistics
from collections import Counter
from typing import Any

from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError, one_line
from minitransformer.tasks.classification.classifier import Classifier
from minitransformer.tasks.classification.labelled import some_of
from minitransformer.tasks.classification.tables import label_key
from minitransformer.tasks.task import Report

SHOWN, DRAWN = 5, 20  # of the commonest confusions


def true_labels(test: TextPairs, labels: list[str]) -> list[str]:
    """As the model spells them."""
    spelling = {label_key(x): x for x in labels}
    truths = [x if x in labels else spelling.setdefault(label_key(x), x) for _, x in test]
    if labels and not {*truths} & {*labels}:
        raise UserError(
            f"the test's labels are {some_of(sorted({*truths}))}, but the model's are {some_of(labels)}; "
            "write them as the model does, or check --columns"
        )
    return truths


def score_labels(classifier: Classifier, test: TextPairs) -> Report:
    """Macro F1 is the mean F1 of the labels that are true or chosen at least once, so a rare one counts in full."""
    truths = true_labels(test, classifier.labels)
    unknown = Counter(x for x in truths if x not in classifier.labels)
    pairs = list(zip(truths, classifier.classify(text for text, _ in test), strict=True))
    classifier.mention_losses()
    true, chosen, right = Counter(truths), Counter(b for _, b in pairs), Counter(a for a, b in pairs if a == b)
    confusions = Counter((a, b) for a, b in pairs if a != b).most_common(DRAWN)
    figures: dict[str, Any] = {
        "accuracy": 100 * right.total() / len(test),
        "macro_f1": 100 * statistics.mean(2 * right[x] / (true[x] + chosen[x]) for x in true | chosen),
        "texts": len(test),
        "unknown_labels": dict(unknown),
        "confusions": [{"label": a, "taken_for": b, "count": count} for (a, b), count in confusions],
    }
    lines = [
        f"accuracy {figures['accuracy']:.2f}, macro F1 {figures['macro_f1']:.2f}, on {len(test):,} texts; "
        f"always giving the commonest label would score {100 * max(true.values()) / len(test):.2f}"
    ]
    if unknown:
        never = f"{unknown.total():,} text(s) have labels that were never trained on"
        lines += [f"{never}, and count as wrong: {some_of([*unknown])}"]
    lines += [f"{count:6,}  {a} was taken for {b}" for (a, b), count in confusions[:SHOWN]]
    return "\n".join(map(one_line, lines)), figures


def draw_confusions(figures: dict[str, Any]) -> Any:
    from matplotlib.figure import Figure  # slow to import

    confusions = figures["confusions"]
    figure = Figure((9, 1.4 + 0.3 * len(confusions)), layout="constrained")
    axes, names = figure.subplots(), [one_line(f"{x['label'][:40]} \u2192 {x['taken_for'][:40]}") for x in confusions]
    axes.bar_label(axes.barh(range(len(names)), [x["count"] for x in confusions], color="#1f6fb2"), padding=3)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xticks=[], ylim=(len(names), -1))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(f"The commonest confusions (true label \u2192 chosen label)\naccuracy {figures['accuracy']:.2f}")
    return figure
