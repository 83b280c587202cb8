"""Choosing a label for a text, with the encoder alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.config import ModelConfig, Search, Settings, TrainingConfig
from minitransformer.console.flags import TRAIN, Groups
from minitransformer.console.streams import Say, say
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Survey
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.data.source import Source, file_source, named_source
from minitransformer.data.text import TextPairs
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError
from minitransformer.files.storage import replacing
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.tasks.classification.classifier import Classifier
from minitransformer.tasks.classification.labelled import Labelled
from minitransformer.tasks.classification.model import ClassifierModel
from minitransformer.tasks.classification.scoring import draw_confusions, score_labels, true_labels
from minitransformer.tasks.classification.tables import label_key, read_tables
from minitransformer.tasks.recipes import sized
from minitransformer.tasks.task import Report, Scoring, Task, texts

BATCH: Settings = {"batch_tokens": 32, "valid_metric": "score", "label_smoothing": 0.1}


class Classification(Task):
    name, order, purpose, examples, unit = "classify", 4, "classify texts", "texts", "texts"
    holds = "an encoder or a classifier; use it with --task classify, `classify`, `evaluate --test` or load()"
    next_step = "To label your own lines: python -m minitransformer.classify {}"
    commands = ("classify", "export")

    text_flag, has_columns, synthetic = TRAIN, True, "synthetic-labels"
    model, head, score_name = ClassifierModel, ("pool.", "output."), "accuracy"
    score_flags, scorings = (), (Scoring({"run", "test"}, ("columns", "output")),)
    scoring_usage = "for a classifier, RUN --test TABLE"

    def named_text(self, name: str, data_dir: Path | None, say: Say) -> Source:
        def load() -> Labelled:
            parts = synthetic_corpus((600, 100))
            train, test = (
                [x for pair in part for x in zip(pair, ("English", "German"), strict=True)] for part in parts
            )
            return replace(Labelled.of(train, None, []), test=test, test_name="the synthetic test set")

        return named_source(name, load)

    def own_text(self, train: Groups, valid: Groups, wanted: Wanted) -> Source:
        def load() -> Labelled:
            notes: list[str] = []
            tables = [read_tables(chain(*files), wanted, notes.append) for files in (train, valid)]
            return Labelled.of(tables[0], tables[1] or None, notes)

        return file_source("labels", f"{sum(map(len, train))} {wanted.columns}", [*chain(*train, *valid)], load)

    def read_test(self, files: Groups, wanted: Wanted) -> TextPairs:
        return read_tables(chain(*files), wanted, say)

    def check_test(self, test: TextPairs, survey: Survey) -> None:
        true_labels(test, survey.labels)

    def predictions(self, survey: Survey) -> int:
        return survey.pairs

    def recipe(self, preset: str, survey: Survey, given: Settings) -> Settings:
        steps = min(max(15 * survey.pairs // given.get("batch_tokens", 32), 300), 50_000)
        rates = {"lr": 1e-3 if preset in ("toy", "tiny") else 2e-4, "warmup": steps // 10, "schedule": "linear"}
        length = {"steps": steps, "save_every": max(steps // 10, 50), "max_length": 512, "norm": "pre"}
        return sized(preset, survey, given, tokens_a_piece=50) | BATCH | rates | length

    def tuning(self, survey: Survey, parent: ModelConfig) -> Settings:
        return BATCH | {"epochs": 4, "fewest_steps": 200, "head_pace": 10.0, "max_length": 65_536}

    def inherit(self, model: ClassifierModel, parent: ClassifierModel) -> None:
        """A label that the parent knows keeps its column of the head."""
        weights, old = model.state_dict(), {label_key(x): i for i, x in enumerate(parent.config.labels)}
        for i, key in enumerate(map(label_key, model.config.labels)):
            for name, x in parent.output.state_dict().items() if key in old else ():
                weights[f"output.{name}"][..., i] = x[..., old[key]]
        model.load_state_dict(weights | {name: x for name, x in parent.state_dict().items() if "output." not in name})

    def runner(
        self, model: Any, tokenizer: Tokenizer, training: TrainingConfig, search: Search, threads: int | None
    ) -> Classifier:
        return Classifier(model, tokenizer, search.context or training.max_length, threads, search.columns)

    def samples(self, runner: Classifier, valid: Pairs) -> TextPairs:
        shown = texts(valid.source.select(np.unique([0, len(valid) - 1])), runner.tokenizer)
        return list(zip(shown, runner.classify(shown), strict=True))

    def valid_score(self, runner: Classifier, valid: Pairs) -> float:
        return 100 * float(np.mean(runner.of_ids(valid.source).argmax(-1) == valid.target.ids))

    def spelled(self, runner: Classifier, valid: Pairs) -> TextPairs:
        return list(zip(texts(valid.source, runner.tokenizer), map(str, valid.target.ids), strict=True))

    def unspelled(self, runner: Classifier, valid: TextPairs) -> Pairs:
        return Pairs(runner.read(text for text, _ in valid), Packed.of([int(number)] for _, number in valid))

    def final_report(self, runner: Classifier, test: TextPairs, test_name: str, data_name: str) -> Iterator[str]:
        yield f"On {test_name}:\n{score_labels(runner, test)[0]}"

    def score(self, options: Any) -> Report:
        if (out := options.output) and out.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise UserError(f"--output must end in .png, .svg or .pdf, not {out.name}")
        classifier = options.open(options.run)
        test = read_tables(chain(*options.test), Wanted(options.columns), say, classifier.columns)
        words, figures = score_labels(classifier, test)
        options.mention_overlap(options.run, [text for text, _ in test])
        if out:
            with replacing(out, made_from=[*chain(*options.test)]) as aside:
                draw_confusions(figures).savefig(aside, dpi=120)
        say(f"Wrote {out}" if out else "For a picture of the confusions, add --output confusions.png")
        return words, figures


TASK = Classification()
