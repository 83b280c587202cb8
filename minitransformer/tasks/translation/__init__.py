"""Translating: the paper's own task."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

from minitransformer.config import Search, Settings, TrainingConfig
from minitransformer.console.flags import COLUMNS, TRAIN, Flag, Groups
from minitransformer.console.streams import Say, say
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Survey
from minitransformer.data.encoding import Encoded
from minitransformer.data.source import Source, named_source
from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError
from minitransformer.layers.packing import Pairs
from minitransformer.tasks.recipes import PAPER_RECIPES, SYNTHETIC_RECIPE, estimated_tokens, sized
from minitransformer.tasks.task import OWN_TEST, Report, Scoring, Task
from minitransformer.tasks.translation.recipe import fitted_search, tiny_recipe
from minitransformer.tasks.translation.text import own_pairs, own_source
from minitransformer.tasks.translation.translator import Translator

DataName = Literal[
    "synthetic",
    "multi30k-en-de",
    "multi30k-de-en",
    "multi30k-en-fr",
    "multi30k-tok-en-de",
    "news-en-de",
    "news-en-fr",
    "wmt14-en-de",
    "wmt14-en-fr",
]
DATASETS = {name: "base" if name.startswith("wmt14") else "tiny" for name in get_args(DataName) if name != "synthetic"}

NAMED_RECIPES: dict[str, Settings] = {
    "synthetic toy": SYNTHETIC_RECIPE | {"lr": 6.6e-3, "warmup": 80, "steps": 450, "save_every": 75},
    "multi30k-* tiny": {"vocab_size": 5000, "enough_tokens": 2_500_000},  # see recipe.py
    "multi30k-tok-* tiny": {"enough_tokens": 16_384_000, "beam": 5},
    "wmt14-*": {"max_ratio": 3.0},  # many of Common Crawl's pairs are not translations
    "wmt14-en-fr b*": {"vocab_size": 32_000, "dropout": 0.1},  # sections 5.1 and 6.1
}

TRANSLATING = ("beam", "alpha", "prefix", "no_split_lines", "columns")
COMPARING = ("against", "output", "tokenized", "languages")


class Translation(Task):
    name = "translate"
    order = 1
    purpose = "translate"
    holds = "a translation model; use it with `translate`, `evaluate --test` or load()"
    next_step = "To translate your own lines: python -m minitransformer.translate {}"
    commands = ("translate", "attention", "export")

    text_flag = TRAIN
    has_columns = translates = True
    synthetic = "synthetic"
    datasets = DATASETS
    named_recipes = NAMED_RECIPES
    takes_subword_dropout = True
    runner_type = Translator
    score_name = "BLEU"

    score_flags = (
        Flag(
            "test",
            "Source and reference files, of lines or .sgm; or one CSV, tab-separated or JSON file, as for --train.",
        ),
        Flag("ref", "The references for --hyp, or more of them for --test. Each file has a line for every sentence."),
        Flag("against", "Other translations of the same sentences, to set beside these in one table."),
        Flag(
            "output",
            "Also write a .tsv file, with each sentence's translations and their chrF; "
            "for a classifier, a .png, .svg or .pdf picture of its confusions.",
            Path | None,
            None,
        ),
        COLUMNS,
        Flag(
            "languages",
            "Such as: en de. They name a file's keys or columns, and the second says how to find words for BLEU.",
            tuple[str, str] | None,
            None,
        ),
        Flag("tokenized", "The text is already tokenised, so BLEU splits it at spaces alone.", bool, False),
    )
    scorings = (
        Scoring({"run", "test"}, (*TRANSLATING, "ref", *COMPARING), several_runs=True),
        Scoring({"hyp", "ref"}, COMPARING),
    )
    scoring_usage = "either RUN --test SRC REF, or --hyp FILE --ref FILE"

    def named_text(self, name: str, data_dir: Path | None, say: Say) -> Source:
        from minitransformer.tasks.translation.datasets import load_dataset

        return named_source(name, lambda: load_dataset(name, data_dir, say))

    def own_text(self, train: Groups, valid: Groups, wanted: Wanted) -> Source:
        return own_source(train, valid, wanted)

    def read_test(self, files: Groups, wanted: Wanted) -> TextPairs:
        return [pair for group in files for pair in own_pairs(group, wanted, say)]

    def recipe(self, preset: str, survey: Survey, given: Settings) -> Settings:
        settings = sized(preset, survey, given, tokens_a_piece=100)  # two languages need more pieces
        if preset == "tiny":
            settings |= tiny_recipe(estimated_tokens(survey, given), given)
        # The limits are there to drop strays, and never the text's ordinary pairs.
        longest = survey.longest or (1024 if given["pieces"] == "characters" else 0)
        max_length = next((n for n in (256, 512, 1024, 2048) if n > longest + 1), 4096)
        if 256 <= given.get("learned_positions", 0) < max_length:
            max_length = given["learned_positions"]
        return settings | {"max_length": max_length, "max_ratio": TrainingConfig.max_ratio * int(survey.skew)}

    def fit_search(self, search: Search, data: Encoded, data_name: str, preset: str, parent: Search | None) -> Search:
        return fitted_search(search, data, keep_limit=bool(data_name) and preset in PAPER_RECIPES, parent=parent)

    def valid_score(self, runner: Translator, valid: Pairs) -> float:
        from minitransformer.tasks.translation.scoring import valid_bleu

        return valid_bleu(runner, valid)

    def best_alpha(self, runner: Translator, valid: Pairs, trained_tokens: int) -> float | None:
        from minitransformer.tasks.translation.scoring import best_alpha

        return best_alpha(runner, valid, trained_tokens)

    def final_report(self, runner: Translator, test: TextPairs, test_name: str, data_name: str) -> Iterator[str]:
        from minitransformer.tasks.translation.scoring import is_reversed

        if test_name == OWN_TEST and is_reversed(runner, test):
            raise UserError("the run is saved, but --test is in the wrong direction; swap its sides, and give it again")
        return super().final_report(runner, test, test_name, data_name)

    def test_scores(self, outputs: list[str], references: list[str], test_name: str, data_name: str) -> list[object]:
        from minitransformer.tasks.translation.scoring import score_test_set

        return score_test_set(outputs, references, test_name, data_name)

    def score(self, options: Any) -> Report:
        from minitransformer.tasks.translation.scoring import score_systems

        return score_systems(options)


TASK = Translation()
