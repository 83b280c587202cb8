"""Parsing, as translation from a sentence into its tree (section 6.3)."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.config import ModelConfig, Settings
from minitransformer.console.flags import Flag, Groups
from minitransformer.console.streams import Say
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Dataset, Survey
from minitransformer.data.source import Source, file_source, named_source
from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError
from minitransformer.layers.packing import Pairs
from minitransformer.tasks.parsing.bracket_scoring import score_trees
from minitransformer.tasks.parsing.linearised import as_dataset, build_tree, is_symbol
from minitransformer.tasks.parsing.parser import Parser
from minitransformer.tasks.parsing.tree_grammar import synthetic_trees
from minitransformer.tasks.parsing.trees import Tree, parse_brackets, read_trees, tree_files
from minitransformer.tasks.recipes import PAPER_RECIPES, SYNTHETIC_RECIPE, sized
from minitransformer.tasks.task import Report, Scoring, Task, texts
from minitransformer.tasks.translation.searcher import TooLong

NAMED_RECIPES = {"synthetic-trees toy": SYNTHETIC_RECIPE | {"lr": 6.4e-3, "warmup": 60, "steps": 300, "save_every": 75}}


class Parsing(Task):
    name = "parse"
    order = 2
    purpose = "parse sentences into trees"
    examples = "trees"
    holds = "a parser; use it with `translate`, `evaluate --trees` or load()"
    next_step = "To parse your own lines: python -m minitransformer.translate {}"

    text_flag = Flag("trees", "For --task parse: files or folders of trees in Penn brackets.")
    synthetic = "synthetic-trees"
    named_recipes = NAMED_RECIPES
    runner_type = Parser
    score_name = "F1"

    score_flags = (Flag("trees", "The right trees, in Penn brackets: files or folders."),)
    scorings = (Scoring({"run", "trees"}, ("beam", "alpha")), Scoring({"hyp", "trees"}))
    scoring_usage = "for trees, RUN or --hyp FILE with --trees FILE"

    def named_text(self, name: str, data_dir: Path | None, say: Say) -> Source:
        def load() -> Dataset:
            train, valid, test = synthetic_trees((8000, 200, 200))
            return as_dataset(lambda: train, valid, test, "the synthetic test trees")

        return named_source(name, load)

    def own_text(self, train: Groups, valid: Groups, wanted: Wanted) -> Source:
        def load() -> Dataset:
            dataset = as_dataset(lambda: read_trees(chain(*train)), read_trees(chain(*valid)) if valid else None)
            return replace(dataset, verbatim=False)

        return file_source("trees", str(len(tree_files(chain(*train)))), tree_files(chain(*train, *valid)), load)

    def read_test(self, files: Groups, wanted: Wanted) -> TextPairs:
        return [(" ".join(tree.words), str(tree)) for tree in _worded_trees(chain(*files))]

    def recipe(self, preset: str, survey: Survey, given: Settings) -> Settings:
        settings = sized(preset, survey, given) | ({} if preset in PAPER_RECIPES else {"label_smoothing": 0.0})
        # A tree is several times as long as its sentence.
        return settings | {"max_length": 1024, "max_ratio": 100.0, "alpha": 0.3}

    starts_from, head = ("translate",), ("embedding", "output.")

    def tuning(self, survey: Survey, parent: ModelConfig) -> Settings:
        """A pretrained vocabulary is given a token for each tag and bracket."""
        labels = parent.labels or tuple(survey.symbols)
        grown = {"labels": labels, "vocab_size": parent.vocab_size + len(labels) - len(parent.labels)}
        return super().tuning(survey, parent) | grown | {"max_length": 1024, "alpha": 0.3, "prefix": "", "epochs": 10}

    def inherit(self, model: Any, parent: Any) -> None:
        """A table's new rows are drawn like its old ones."""
        weights, rng = parent.state_dict(), np.random.default_rng(0)
        for name, p in model.named_parameters():
            if new := len(p) - len(old := weights[name]):
                weights[name] = np.concatenate([old, rng.normal(old.mean(0), old.std(0), (new, *old.shape[1:]))])
        model.load_state_dict(weights)

    def valid_score(self, runner: Parser, valid: Pairs) -> float:
        sentences, targets = (texts(side, runner.tokenizer) for side in (valid.source, valid.target))
        pairs = zip(sentences, targets, strict=True)
        references = [build_tree(words.split(" "), filter(is_symbol, target.split(" "))) for words, target in pairs]
        return score_trees(runner.parse(sentences), references).f1

    def test_scores(self, outputs: list[str], references: list[str], test_name: str, data_name: str) -> list[object]:
        return [score_trees(list(parse_brackets(outputs)), list(parse_brackets(references)))]

    def score(self, options: Any) -> Report:
        references = _worded_trees(chain(*options.trees))
        sentences = [" ".join(tree.words) for tree in references]
        try:
            trees = options.load(options.run).parse(sentences) if options.run else _worded_trees([options.hyp])
        except TooLong as error:
            beginning = " ".join(references[error.line - 1].words[:5])
            raise UserError(f"tree {error.line} ({beginning} ...) {error.fault}; take it out of --trees") from None
        scores = score_trees(trees, references)
        if options.run:
            options.mention_overlap(options.run, sentences)
        return str(scores), asdict(scores)


def _worded_trees(files: Iterable[Path]) -> list[Tree]:
    return [tree for tree in read_trees(files) if tree.words]  # one of traces alone has nothing to parse


TASK = Parsing()
