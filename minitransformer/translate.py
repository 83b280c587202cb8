"""python -m minitransformer.translate"""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import tyro

from minitransformer.cli import command
from minitransformer.cli.options import DecodingOptions
from minitransformer.cli.piping import json_line, piped
from minitransformer.console.streams import say
from minitransformer.errors import UserError
from minitransformer.tasks.translation.hypotheses import Hypothesis
from minitransformer.tasks.translation.searcher import TooLong
from minitransformer.tasks.translation.translator import Translator, check_count


@dataclass(frozen=True)
class Options(DecodingOptions):
    """Translate text, line for line. A parser's run gives a tree for each line."""

    run: tyro.conf.Positional[Path]
    """The folder of a training run or of a Transformers model; or a name, such as hf:google-t5/t5-small."""
    input: Path | None = None
    """The file to translate (otherwise standard input)."""
    output: Path | None = None
    """The file to write, in UTF-8 (otherwise standard output)."""
    n_best: int | None = None
    """Write this many translations of each line, on a line each, the best first."""
    sample: bool = False
    """Draw translations at random, in place of searching for the best."""
    seed: int | None = None
    """For --sample: the same seed gives the same draws (otherwise they differ each time)."""
    json: bool = False
    """Write a JSON object for each line, with its translations and their log-probabilities."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(1 if self.n_best is None else self.n_best)
        if self.seed is not None and not self.sample:
            raise UserError("--seed goes with --sample; a search has nothing random in it")
        if self.sample and self.beam is not None:
            raise UserError("--sample makes no search; leave out --beam")
        if self.beam and self.beam < (self.n_best or 1):
            raise UserError(f"--n-best {self.n_best} needs a beam at least as wide; raise --beam, or leave it out")


@command("translate", Options)
def main(options: Options) -> None:
    with piped(options.input, options.output, options.run) as (arriving, write):
        translator = options.load(options.run)
        if not options.input and sys.stdin.isatty():
            say("Type a sentence and press Enter; Ctrl-C ends.")
        for translations in _in_order(translator, options, arriving):
            write(translations)
    translator.mention_losses()


def _written(translator: Translator, options: Options, lines: list[str], first_line: int) -> list[str]:
    """Every line gets as many, even if fewer translations were found, so that files line up."""
    n = options.n_best or 1
    if options.sample:
        found = translator.sample(lines, n, seed=options.seed, first_line=first_line)
    elif options.json or n > 1:
        found = translator.n_best(lines, n, first_line=first_line)
    else:
        return translator.translate(lines, first_line=first_line)
    if options.json:
        return [_as_json(line, each, bool(options.n_best)) for line, each in zip(lines, found, strict=True)]
    return [each[i].translation if i < len(each) else "" for each in found for i in range(n)]


def _as_json(source: str, found: list[Hypothesis], with_all: bool) -> str:
    others = {"n_best": [asdict(x) for x in found]} if with_all else {}
    return json_line({"source": source, **asdict(found[0]), **others})


def _in_order(translator: Translator, options: Options, arriving: Iterable[list[str]]) -> Iterator[list[str]]:
    """The lines before a bad one are translated first."""
    done = 0
    for lines in arriving:
        try:
            yield _written(translator, options, lines, done + 1)
        except TooLong as error:
            yield _written(translator, options, lines[: error.line - done - 1], done + 1)
            raise
        done += len(lines)


if __name__ == "__main__":
    sys.exit(main())
