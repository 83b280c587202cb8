"""The text that a language model learns from: synthetic, or the user's own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from minitransformer.data.encoding import append_split
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.data.source import Source, file_source, named_source
from minitransformer.data.survey import Survey
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.tasks.generation.documents import read_text
from minitransformer.tasks.generation.running_text import RunningText, encode_stream, windows


def synthetic_source(name: str) -> Source:
    def load() -> RunningText:
        (pairs,) = synthetic_corpus((12_000,))
        return RunningText.split("".join(f"{english}\n" for english, _ in pairs))

    return _in_windows(named_source(name, load))


def text_source(train: Sequence[Path], valid: Sequence[Path]) -> Source:
    def load() -> RunningText:
        notes: list[str] = []
        text = read_text(train, notes.append)
        parts = RunningText(text, read_text(valid, notes.append)) if valid else RunningText.split(text)
        parts = parts.without_repeats(is_held_out=not valid)
        return replace(parts, notes=(*notes, *parts.notes))

    return _in_windows(file_source("text", str(len(train)), [*train, *valid], load))


def _in_windows(source: Source) -> Source:
    """Running text is not made of pairs, so it is surveyed and encoded in its own way."""

    def write(folder: Path, text: RunningText, _: Survey, tokenizer: Tokenizer, context: int, *__: object) -> list[str]:
        for split, part in (("train", text.train), ("valid", text.valid)):
            append_split(folder, split, windows(encode_stream(part, tokenizer), context), len(tokenizer))
        return []  # nothing is dropped

    return source._replace(survey=lambda text, say: text.take_survey(), write=write)
