"""The trees that a parser learns from: synthetic ones, or the user's own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from minitransformer.data.source import Source, file_source
from minitransformer.data.survey import Dataset
from minitransformer.tasks.parsing.linearised import as_dataset
from minitransformer.tasks.parsing.tree_grammar import synthetic_trees
from minitransformer.tasks.parsing.trees import read_trees, tree_files


def synthetic_dataset() -> Dataset:
    train, valid, test = synthetic_trees((8000, 200, 200))
    return as_dataset(lambda: train, valid, test, "the synthetic test trees")


def tree_source(train: Sequence[Path], valid: Sequence[Path]) -> Source:
    def load() -> Dataset:
        return replace(as_dataset(lambda: read_trees(train), read_trees(valid) if valid else None), verbatim=False)

    return file_source("trees", str(len(tree_files(train))), tree_files([*train, *valid]), load)
