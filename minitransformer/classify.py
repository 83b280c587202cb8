"""python -m minitransformer.classify"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tyro

from minitransformer.cli import command
from minitransformer.cli.options import DeviceOptions
from minitransformer.cli.piping import json_line, piped
from minitransformer.errors import one_line
from minitransformer.runs.loading import require_task, tasks_for
from minitransformer.tasks.classification.classifier import Classifier


@dataclass(frozen=True)
class Options(DeviceOptions):
    """Give each line of text its label. A blank line gets a blank line."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run or of a Transformers classifier; or its name, as hf:NAME."""
    input: Path | None = None
    """The file of lines (otherwise standard input)."""
    output: Path | None = None
    """The file to write, in UTF-8 (otherwise standard output)."""
    json: bool = False
    """Write a JSON object for each line, with the probability of every label."""


@command("classify", Options)
def main(options: Options) -> None:
    require_task(options.run, *tasks_for("classify"))
    with piped(options.input, options.output, options.run) as (arriving, write):
        (classifier := options.open(options.run)).classify([])  # an encoder without labels is refused before the wait
        for lines in arriving:
            write(_written(classifier, lines, options.json))
    classifier.mention_losses()


def _written(classifier: Classifier, lines: list[str], as_json: bool) -> Iterator[str]:
    rows = iter(classifier.probabilities(filter(str.strip, lines)).tolist())
    for line in lines:
        ranked = sorted(zip(classifier.labels, next(rows), strict=True), key=lambda x: -x[1]) if line.strip() else []
        label = ranked[0][0] if ranked else ""
        yield json_line({"text": line, "label": label, "probabilities": dict(ranked)}) if as_json else one_line(label)


if __name__ == "__main__":
    sys.exit(main())
