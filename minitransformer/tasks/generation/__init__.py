"""Writing text, with the decoder alone."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.config import ModelConfig, Search, Settings, TrainingConfig
from minitransformer.console.flags import TRAIN, Flag, Groups
from minitransformer.console.streams import Say
from minitransformer.data.columns import Wanted
from minitransformer.data.dataset import Survey
from minitransformer.data.encoding import Encoded
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.data.source import Source, file_source, named_source
from minitransformer.data.text import TextPairs
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import one_line
from minitransformer.layers.packing import Pairs
from minitransformer.model import LanguageModel
from minitransformer.tasks.generation.answers import score_answers
from minitransformer.tasks.generation.conversations import Conversations, read_conversations
from minitransformer.tasks.generation.documents import read_text
from minitransformer.tasks.generation.generator import Generator
from minitransformer.tasks.generation.running_text import RunningText
from minitransformer.tasks.recipes import PAPER_RECIPES, SYNTHETIC_RECIPE, sized
from minitransformer.tasks.task import Report, Scoring, Task

NAMED_RECIPES = {"synthetic-text toy": SYNTHETIC_RECIPE | {"lr": 6.8e-3, "warmup": 60, "steps": 400, "save_every": 100}}
SHOWN = Sampling(temperature=0.8)


class Generation(Task):
    name = "lm"
    order = 3
    purpose = "be a language model"
    examples = "windows"
    holds = "a language model; use it with `generate`, `evaluate --text` or load_generator()"
    next_step = 'To write more: python -m minitransformer.generate {} --prompt "The"'
    commands = ("generate", "attention", "export")

    text_flag = Flag("text", "For --task lm: files of running text.")
    synthetic = "synthetic-text"
    named_recipes = NAMED_RECIPES
    has_context = True
    model = LanguageModel

    score_flags = (Flag("text", "Text for a language model to predict."),)
    scorings = (Scoring({"run", "text"}), Scoring({"run", "test"}))
    scoring_usage = "for a language model, RUN --text FILE or RUN --test FILE.jsonl"

    def reading(self, flags: Any) -> Task:
        return Instruction() if flags.train else self

    def named_text(self, name: str, data_dir: Path | None, say: Say) -> Source:
        def load() -> RunningText:
            (pairs,) = synthetic_corpus((12_000,))
            return RunningText.split("".join(f"{english}\n" for english, _ in pairs))

        return named_source(name, load)

    def own_text(self, train: Groups, valid: Groups, wanted: Wanted) -> Source:
        def load() -> RunningText:
            notes: list[str] = []
            text = read_text(chain(*train), notes.append)
            parts = RunningText(text, read_text(chain(*valid), notes.append)) if valid else RunningText.split(text)
            parts = parts.without_repeats(is_held_out=not valid)
            return replace(parts, notes=(*notes, *parts.notes))

        return file_source("text", str(sum(map(len, train))), [*chain(*train, *valid)], load)

    def read_test(self, files: Groups, wanted: Wanted) -> TextPairs:
        return [(text := read_text(chain(*files)), text)]

    def recipe(self, preset: str, survey: Survey, given: Settings) -> Settings:
        settings = sized(preset, survey, given) | {"label_smoothing": 0.0}  # smoothing would be drawn from, as noise
        return settings if preset in PAPER_RECIPES else settings | {"max_length": 64, "lr": 4.2e-3}

    def tuning(self, survey: Survey, parent: ModelConfig) -> Settings:
        return super().tuning(survey, parent) | {"max_length": 256, "epochs": 2}

    def fit_search(self, search: Search, data: Encoded, data_name: str, preset: str, parent: Search | None) -> Search:
        return replace(search, is_chat=data.train.target.scored is not None)

    def runner(
        self, model: LanguageModel, tokenizer: Tokenizer, training: TrainingConfig, search: Search, threads: int | None
    ) -> Generator:
        generator = Generator(model, tokenizer, search.context or training.max_length, threads)
        generator.is_chat = search.is_chat
        return generator

    def samples(self, runner: Generator, valid: Pairs) -> TextPairs:
        prompt = runner.tokenizer.decode(valid.target.ids[:6])
        return [(prompt, runner.generate(prompt, 24, SHOWN, seed=0))]

    def final_report(self, runner: Generator, test: TextPairs, test_name: str, data_name: str) -> Iterator[str]:
        yield "\n".join(map(one_line, runner.generate("", 100, SHOWN, seed=0).strip().split("\n")))
        yield f"On {test_name}:\n{runner.score(test[0][1])}"

    def were_trained_on(self, data: Encoded, test: Sequence[str]) -> list[bool]:
        """For each line of the text."""
        trained = set(b"".join(np.array(data.tokenizer.spellings, object)[data.train.target.ids]).split(b"\n"))
        return [line.encode() in trained for text in test for line in text.split("\n") if line.strip()]

    def score(self, options: Any) -> Report:
        if options.test:
            test = list(read_conversations(chain(*options.test)))
            return score_answers(options.open(options.run), test)
        text = read_text(chain(*options.text))
        scores = options.open(options.run).score(text)
        options.mention_overlap(options.run, [text])
        return str(scores), asdict(scores)


class Instruction(Generation):
    """--task lm, on conversations."""

    examples, unit, text_flag = "conversations", "answer tokens", TRAIN
    next_step = 'To ask it something: python -m minitransformer.generate {} --chat --prompt "Hello"'

    def own_text(self, train: Groups, valid: Groups, wanted: Wanted) -> Source:
        def load() -> Conversations:
            notes: list[str] = []
            read = partial(read_conversations, say=notes.append)
            given = list(read(chain(*valid))) if valid else None
            return Conversations(lambda: read(chain(*train)), given, verbatim=False, notes=notes, unit="conversation")

        return file_source("conversations", str(sum(map(len, train))), [*chain(*train, *valid)], load)

    def read_test(self, files: Groups, wanted: Wanted) -> TextPairs:
        return list(read_conversations(chain(*files)))

    def recipe(self, preset: str, survey: Survey, given: Settings) -> Settings:
        return super().recipe(preset, survey, given) | {"max_length": 1024}

    def tuning(self, survey: Survey, parent: ModelConfig) -> Settings:
        return super().tuning(survey, parent) | {"max_length": 2048}

    def samples(self, runner: Generator, valid: Pairs) -> TextPairs:
        return []

    def final_report(self, runner: Generator, test: TextPairs, test_name: str, data_name: str) -> Iterator[str]:
        yield f"On {test_name}:\n{score_answers(runner, test)[0]}"


TASK = Generation()
