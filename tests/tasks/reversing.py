"""A fourth task: writing a line's words backwards. test_adding.py copies this to tasks/reversing/__init__.py."""

import random
from itertools import chain

from minitransformer.console.flags import Flag
from minitransformer.data.dataset import Dataset
from minitransformer.data.source import file_source, named_source
from minitransformer.data.text import file_lines
from minitransformer.tasks.task import Scoring, Task
from minitransformer.tasks.translation.translator import Translator

WORDS = ["red", "green", "blue", "black", "white", "pink", "grey", "gold"]


def pairs(lines):
    return [(line, " ".join(reversed(line.split()))) for line in lines]


def read(groups):
    return pairs(line for path in chain(*groups) for line in file_lines(path))


def share_right(outputs, references):
    return sum(a == b for a, b in zip(outputs, references, strict=True)) / len(outputs)


class Reversing(Task):
    name = "reverse"
    purpose = "reverse words"
    examples = "lines"
    holds = "a reverser; use it with `translate` or `evaluate --lines`"
    next_step = "To reverse your own lines: python -m minitransformer.translate {}"

    text_flag = Flag("lines", "For --task reverse: files of lines.")
    synthetic = "synthetic-words"
    runner_type = Translator

    score_flags = (Flag("lines", "Lines to reverse."),)
    scorings = (Scoring({"run", "lines"}, ("beam", "alpha")),)
    scoring_usage = "for a reverser, RUN --lines FILE"

    def named_text(self, name, data_dir, say):
        rng = random.Random(0)
        made = pairs(dict.fromkeys(" ".join(rng.choices(WORDS, k=3)) for _ in range(2000)))
        return named_source(name, lambda: Dataset(lambda: made[40:], made[:20], made[20:40], "unseen colours"))

    def own_text(self, train, valid, wanted):
        dataset = Dataset(lambda: read(train), read(valid) if valid else None)
        return file_source("lines", str(len(train)), list(chain(*train, *valid)), lambda: dataset)

    def recipe(self, preset, survey, given):
        brief = {"layers": 1, "dropout": 0.0, "batch_tokens": 256, "lr": 0.005, "warmup": 30, "steps": 300}
        return super().recipe(preset, survey, given) | brief

    def test_scores(self, outputs, references, test_name, data_name):
        return [f"{share_right(outputs, references):.0%} reversed"]

    def score(self, options):
        sources, references = zip(*read(options.lines), strict=True)
        right = share_right(options.load(options.run).translate(sources), references)
        return f"{right:.0%} reversed", {"right": right}


TASK = Reversing()
