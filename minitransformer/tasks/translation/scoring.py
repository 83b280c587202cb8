"""Scoring translations: for `evaluate`, whose flags are the `options`, and after training."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from minitransformer.console.streams import say
from minitransformer.data.columns import Wanted
from minitransformer.data.formats import read_parallel, sentences
from minitransformer.errors import UserError
from minitransformer.tasks.task import Report
from minitransformer.tasks.translation.bleu import Scores, score, sentence_counts
from minitransformer.tasks.translation.comparing import table, write_sentences
from minitransformer.tasks.translation.datasets import is_tokenised
from minitransformer.tasks.translation.direction import check_direction
from minitransformer.tasks.translation.paper_bleu import PaperScore, is_a_papers_test_set, score_as_the_paper
from minitransformer.tasks.translation.split_text import looks_tokenised, refuse_split_text
from minitransformer.tasks.translation.text import own_pairs

Systems = dict[str, list[str]]  # each one's translations, by its name


def score_test_set(outputs: list[str], references: list[str], test_name: str, data_name: str) -> list[object]:
    scores: list[object]
    try:
        scores = [score(outputs, references, tokenized=is_tokenised(data_name) or looks_tokenised(references))]
    except UserError as error:  # the run itself has gone well
        scores = [f"Not scored: {error}"]
    if test_name == "newstest2014":
        scores.append(score_as_the_paper(outputs, references, language=data_name.split("-")[-1]))
    elif is_a_papers_test_set(references):
        scores.append(score_as_the_paper(outputs, references))
    return scores


def score_systems(options: Any) -> Report:
    """The runs, or --hyp, and then each file of --against."""
    made, inputs = [*filter(None, [options.hyp]), *chain(*options.against)], [*chain(*options.test, *options.ref)]
    if len({*map(str, (*options.runs, *made))}) < len(options.runs) + len(made):
        raise UserError("a run or a file of translations is given twice; give each once")
    inputs += [*made, *(run / "model.safetensors" for run in options.runs)]
    if output := options.output:
        _check_output(output, inputs)

    sources, references, systems = _translated(options, made) if options.runs else _as_they_are(options, made)
    scores = {name: _scores(lines, references, options) for name, lines in systems.items()}
    if output:
        verb = "Replaced" if output.exists() else "Wrote"
        write_sentences(output, sources, references, systems, inputs)
        say(f"{verb} {output}")
    if len(systems) > 1:
        how = options.tokenized, _language(options)
        return table(scores, [sentence_counts(lines, references, *how) for lines in systems.values()])
    ((own, paper),) = scores.values()
    return (f"{own}\n{paper}", asdict(own) | {"paper": asdict(paper)}) if paper else (str(own), asdict(own))


def _check_output(output: Path, inputs: Sequence[Path]) -> None:
    if output.suffix.lower() != ".tsv":
        raise UserError(f"--output must end in .tsv, not {output.name}")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UserError("--output is one of the files being scored, and would replace it; give another --output")


def _as_they_are(options: Any, made: list[Path]) -> tuple[None, list[list[str]], Systems]:
    files = [*made, *chain(*options.ref)]
    rows = list(read_parallel(files))
    columns = [[row[i] for row in rows] for i in range(len(files))]
    return None, columns[len(made) :], dict(zip(map(Path.as_posix, made), columns, strict=False))


def _translated(options: Any, made: list[Path]) -> tuple[list[str], list[list[str]], Systems]:
    wanted = Wanted(options.columns, options.languages)
    if wanted.columns and all(len(files) == 2 for files in options.test):
        raise UserError("--columns picks from a table, and --test has none; leave it out")
    parts = {files: list(own_pairs(files, wanted, say)) for files in options.test}
    sources, first = ([pair[side] for files in options.test for pair in parts[files]] for side in (0, 1))

    # Whatever is wrong with the files is refused before the wait.
    references = [first, *(_lines_beside(path, first, options) for path in chain(*options.ref))]
    others = {path.as_posix(): _lines_beside(path, first, options) for path in made}
    for lines in [[], *others.values()]:
        refuse_split_text(lines, references, options.tokenized)

    def translations(run: Path) -> list[str]:
        translator = options.load(run)
        for files, pairs in parts.items():
            check_direction(translator, pairs, files, wanted)
        lines = translator.translate(sources)
        translator.mention_losses()
        options.mention_overlap(run, sources)
        return lines

    return sources, references, {run.as_posix(): translations(run) for run in options.runs} | others


def _lines_beside(path: Path, references: list[str], options: Any) -> list[str]:
    """A file with a line for each sentence of --test."""
    if len(options.test) == 1 and len(files := options.test[0]) == 2 and path.suffix == files[0].suffix == ".sgm":
        return [line for _, line in read_parallel([files[0], path])]  # its documents may be in another order
    lines = list(sentences(path))
    while len(lines) > len(references) and not lines[-1]:
        lines.pop()
    if len(lines) != len(references):
        raise UserError(f"{path} has {len(lines):,} lines, but --test has {len(references):,}; give one for each")
    return lines


def _language(options: Any) -> str | None:
    return options.languages[1] if options.languages else None


def _scores(translations: list[str], references: list[list[str]], options: Any) -> tuple[Scores, PaperScore | None]:
    own = score(translations, *references, tokenized=options.tokenized, language=_language(options))
    return own, None if options.tokenized else score_as_the_paper(
        translations, *references, language=_language(options)
    )
