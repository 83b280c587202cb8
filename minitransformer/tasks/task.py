"""All that the rest of the package knows of a task.

Every command imports every task. So a task imports its downloads and its scoring inside the methods that use them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from minitransformer.base import Model
from minitransformer.config import ModelConfig, Search, Settings, TrainingConfig
from minitransformer.console.flags import Flag, Groups
from minitransformer.console.streams import Say
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Survey
from minitransformer.data.encoding import Encoded, encode_text
from minitransformer.data.source import Source
from minitransformer.data.text import TextPairs
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.errors import UserError, one_line
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.model import Transformer
from minitransformer.tasks.recipes import sized

OWN_TEST = "your test text"  # the name of what `train --test` gives
FEWEST_TO_CHOOSE = 20  # validation examples; with fewer, nothing is chosen by them

Report = tuple[str, dict[str, Any]]  # scores in words, and for --json


class Scoring(NamedTuple):
    """One way to call `evaluate`."""

    needs: set[str]  # exactly these inputs: "run", "hyp", and the task's own flags for files
    takes: tuple[str, ...] = ()  # the other flags that have an effect on it
    several_runs: bool = False  # whether it sets them side by side; otherwise each is scored in turn


class Task(ABC):
    name: str  # as --task takes it, and as a run stores it
    order = 100  # tasks are listed in this order, and the first is the default
    purpose: str  # for --help
    examples = "pairs"  # what it learns from
    unit = "tokens"  # what it predicts one thing for
    holds: str  # what its run is, and how to use it
    next_step: str  # said after training; {} is the run
    commands: tuple[str, ...] = ("translate",)  # those that open its runs, besides `evaluate`

    # Its text.
    text_flag: Flag  # of `train`, for the user's own files
    has_columns = False  # whether --columns can pick from those
    translates = False  # whether it takes --reverse, --languages and --prefix
    synthetic: str  # the name of the text that it learns if it is given none
    datasets: Mapping[str, str] = {}  # the names that --data takes, each with its usual preset

    def reading(self, flags: Any) -> "Task":
        """The task may have another way to learn, for text that is given with another of `train`'s flags."""
        return self

    @abstractmethod
    def named_text(self, name: str, data_dir: Path | None, say: Say) -> Source:
        """Its synthetic text, or one of its data sets. With --reverse, the name ends in "-reversed"."""

    @abstractmethod
    def own_text(self, train: Groups, valid: Groups, wanted: Wanted) -> Source:
        """The files of its flag and of --valid."""

    def read_test(self, files: Groups, wanted: Wanted) -> TextPairs:
        """The files of `train --test`, as `final_report` takes them."""
        raise UserError(f"--test is not for --task {self.name}; use `evaluate` after training")

    def check_test(self, test: TextPairs, survey: Survey) -> None:  # noqa: B027
        """Refuse, before the wait, a test set that does not suit the training text."""

    # Its recipe.
    named_recipes: Mapping[str, Settings] = {}  # see `named_recipe`
    takes_subword_dropout = False  # its examples are as good in any pieces, and of any length
    has_context = False  # the model has seen every position up to --max-length, and fine-tuning must keep that

    def recipe(self, preset: str, survey: Survey, given: Settings) -> Settings:
        """What differs from the defaults in config.py. The flags that the user has `given` will go on top.

        `given` also has the named recipe, the `pieces`, any `steps` or `minutes`, and how many `cores` will train.
        """
        return sized(preset, survey, given)

    def predictions(self, survey: Survey) -> int:
        """About how many it makes in an epoch."""
        return survey.tokens

    def fit_search(self, search: Search, data: Encoded, data_name: str, preset: str, parent: Search | None) -> Search:
        """How a new run will decode, now that its text is encoded. `parent` is of the run that it fine-tunes."""
        return search

    # Fine-tuning.
    starts_from: tuple[str, ...] = ()  # other tasks, whose pretrained models it can learn from
    head: tuple[str, ...] = ()  # the weights whose names begin so are new, and are trained under LoRA too

    def tuning(self, survey: Survey, parent: ModelConfig) -> Settings:
        """Its part of the recipe for a pretrained model; see `for_pretrained`."""
        gentle = {"label_smoothing": 0.0, "clip_norm": 1.0, "max_length": 512, "max_ratio": 100.0}
        return gentle | {"batch_tokens": 1024, "epochs": 3, "fewest_steps": 30}

    def inherit(self, model: Any, parent: Any) -> None:
        """Give the model the weights of one that has other labels."""
        raise NotImplementedError

    # Its model, and the runner that wraps a trained one for use: text in, text out.
    model: type[Model] = Transformer
    runner_type: type

    def runner(
        self, model: Any, tokenizer: Tokenizer, training: TrainingConfig, search: Search, threads: int | None
    ) -> Any:
        return self.runner_type(model, tokenizer, threads, defaults=search)

    def samples(self, runner: Any, valid: Pairs) -> TextPairs:
        """Shown while it trains: what the model makes of two short validation sentences."""
        source, decode = valid.source, runner.tokenizer.decode
        firsts = (decode(source.ids[source.starts[i] :][: source.lengths[i]]) for i in range(len(valid))[:50])
        shown = [sentence.removeprefix(runner.prefix).lstrip() for sentence in firsts if len(sentence) < 100][:2]
        return list(zip(shown, runner.translate(shown, beam=1), strict=True))

    score_name = ""  # of what `valid_score` gives, if the task has a score besides its loss

    def valid_score(self, runner: Any, valid: Pairs) -> float:
        """Higher is better."""
        raise NotImplementedError

    def spelled(self, runner: Any, valid: Pairs) -> TextPairs:
        """So that a run with another tokenizer can be scored on the same text; `unspelled` is the way back."""
        return list(zip(texts(valid.source, runner.tokenizer), texts(valid.target, runner.tokenizer), strict=True))

    def unspelled(self, runner: Any, valid: TextPairs) -> Pairs:
        return encode_text(valid, runner.tokenizer)

    def best_alpha(self, runner: Any, valid: Pairs, trained_tokens: int) -> float | None:
        """The length penalty that suits the final weights, if the task's recipe says `chooses_alpha`."""
        return None

    def final_report(self, runner: Any, test: TextPairs, test_name: str, data_name: str) -> Iterator[str]:
        """Paragraphs, shown after training: some of the model's output, then its scores on the test set."""
        references, outputs = [reference for _, reference in test], runner.translate([source for source, _ in test])
        for (source, reference), output in zip(test[:5], outputs, strict=False):
            yield f"source     {one_line(source)}\nmodel      {output}\nreference  {one_line(reference)}"
        unseen = "" if test_name == OWN_TEST else " unseen"
        heading = f"On {test_name} ({len(test):,}{unseen} sentences, beam {runner.defaults.beam}):"
        yield "\n".join([heading, *map(str, self.test_scores(outputs, references, test_name, data_name))])

    def test_scores(self, outputs: list[str], references: list[str], test_name: str, data_name: str) -> list[object]:
        """The last lines of `final_report`."""
        return []

    def were_trained_on(self, data: Encoded, test: Sequence[str]) -> list[bool]:
        """For each source of a test set, whether it is among the training sources."""
        known, cleaned = data.train.source, [" ".join(normalize("NFC", x).split()) for x in test if x.strip()]
        asked = [
            np.array([*data.tokenizer.opening, *ids], known.ids.dtype) for ids in data.tokenizer.encode_all(cleaned)
        ]
        sums = np.add.reduceat(known.ids, known.starts, dtype=np.uint16)  # they rule out nearly all, quickly
        alike = np.flatnonzero(np.isin(sums, [x.sum(dtype=np.uint16) for x in asked]))
        trained = {known.ids[known.starts[i] :][: known.lengths[i]].tobytes() for i in alike}
        return [x.tobytes() in trained for x in asked]

    # Its part of `evaluate`.
    score_flags: tuple[Flag, ...]
    scorings: tuple[Scoring, ...]
    scoring_usage: str  # those, in words

    @abstractmethod
    def score(self, options: Any) -> Report:
        """`options` are the flags of `evaluate`, and fit one of the `scorings`. They can `load` or `open` the run."""


def even_sample(pairs: Pairs, tokens: float) -> Pairs:
    """About this many target tokens, spread evenly over the text; or all of it."""
    count = max(int(len(pairs) * min(tokens / pairs.tokens, 1)), 1)
    return pairs.select(np.arange(count) * len(pairs) // count)


def in_parts(pairs: Pairs) -> list[Pairs]:
    """Ten parts of the validation text, on each of which two candidates are compared. None, if it is too small."""
    return [pairs.select(np.arange(i, len(pairs), 10)) for i in range(10) if len(pairs) >= FEWEST_TO_CHOOSE]


def is_clear(gains: Sequence[float] | np.ndarray) -> bool:
    """Is the mean gain over the ten parts more than luck would give, 39 times in 40? This is Student's t-test."""
    return len(gains) > 0 and bool(np.mean(gains) > 2.26 * np.std(gains, ddof=1) / np.sqrt(len(gains)))


def texts(sentences: Packed, tokenizer: Tokenizer) -> list[str]:
    return [tokenizer.decode(ids) for ids in np.split(sentences.ids, sentences.starts[1:])]
