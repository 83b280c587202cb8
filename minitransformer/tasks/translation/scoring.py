"""Scoring translations: for `evaluate`, whose flags are the `options`; on the validation text; and after training."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.console.streams import say
from minitransformer.data.columns import Wanted
from minitransformer.data.formats import read_parallel, sentences
from minitransformer.data.text import Pair
from minitransformer.decoding.tracing import log_probabilities
from minitransformer.errors import UserError
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.tasks.task import Report, even_sample, in_parts, is_clear, texts
from minitransformer.tasks.translation.bleu import bleu_of, looks_tokenised, refuse_split_text, score, sentence_counts
from minitransformer.tasks.translation.comparing import table, write_sentences
from minitransformer.tasks.translation.datasets import is_tokenised
from minitransformer.tasks.translation.paper_bleu import is_a_papers_test_set, score_as_the_paper
from minitransformer.tasks.translation.sentences import clean_source
from minitransformer.tasks.translation.text import own_pairs
from minitransformer.tasks.translation.translator import Translator

Systems = dict[str, list[str]]  # each one's translations, by its name

# To notice a test set whose sides are the wrong way round.
FEWEST_PAIRS, MOST_PAIRS, LONGEST = 3, 32, 100
MARGIN = 1.0  # in nats for each token. A model that copies, knows both directions or knows nothing stays below it.

# To choose the length penalty.
ALPHAS = (0.6, 0.9)  # from 1 on, a translation can better its score by running on
FEWEST_TOKENS, MOST_TOKENS = 1000, 20_000  # to choose on
SHARE = 0.01  # of the tokens that were trained on, so that choosing takes about a twentieth as long as training


def score_test_set(outputs: list[str], references: list[str], test_name: str, data_name: str) -> list[object]:
    try:
        own: object = score(outputs, references, tokenized=is_tokenised(data_name) or looks_tokenised(references))
    except UserError as error:  # the run itself has gone well
        own = f"Not scored: {error}"
    if test_name == "newstest2014" or is_a_papers_test_set(references):
        return [own, score_as_the_paper(outputs, references, language=data_name.split("-")[-1])]
    return [own]


def score_systems(options: Any) -> Report:
    """The runs, or --hyp, and then each file of --against."""
    made, inputs = [*filter(None, [options.hyp]), *chain(*options.against)], [*chain(*options.test, *options.ref)]
    if len({*map(str, (*options.runs, *made))}) < len(options.runs) + len(made):
        raise UserError("a run or a file of translations is given twice; give each once")
    inputs += [*made, *(run / "model.safetensors" for run in options.runs)]
    if (output := options.output) and output.suffix.lower() != ".tsv":
        raise UserError(f"--output must end in .tsv, not {output.name}")
    if output and output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UserError("--output is one of the files being scored, and would replace it; give another --output")

    sources, references, systems = _translated(options, made) if options.runs else _as_they_are(options, made)
    language = options.languages[1] if options.languages else None
    how, scores = {"tokenized": options.tokenized, "language": language}, {}
    for name, lines in systems.items():
        own = score(lines, *references, **how)
        scores[name] = own, None if options.tokenized else score_as_the_paper(lines, *references, language=language)
    if output:
        verb = "Replaced" if output.exists() else "Wrote"
        write_sentences(output, sources, references, systems, inputs)
        say(f"{verb} {output}")
    if len(systems) > 1:
        return table(scores, [sentence_counts(lines, *references, **how) for lines in systems.values()])
    ((own, paper),) = scores.values()
    return (f"{own}\n{paper}", asdict(own) | {"paper": asdict(paper)}) if paper else (str(own), asdict(own))


def _as_they_are(options: Any, made: list[Path]) -> tuple[None, list[list[str]], Systems]:
    files = [*made, *chain(*options.ref)]
    rows = list(read_parallel(files))
    columns = [[row[i] for row in rows] for i in range(len(files))]
    return None, columns[len(made) :], dict(zip(map(Path.as_posix, made), columns, strict=False))


def _translated(options: Any, made: list[Path]) -> tuple[list[str], list[list[str]], Systems]:
    wanted = Wanted(options.columns, options.languages)
    if wanted.columns and all(len(files) == 2 for files in options.test):
        raise UserError("--columns picks from a table, and --test has none; leave it out")
    parts = [list(own_pairs(files, wanted, say)) for files in options.test]
    sources, first = ([pair[side] for pair in chain(*parts)] for side in (0, 1))

    # Whatever is wrong with the files is refused before the wait.
    references = [first, *(_lines_beside(path, first, options) for path in chain(*options.ref))]
    others = {path.as_posix(): _lines_beside(path, first, options) for path in made}
    for lines in [[], *others.values()]:
        refuse_split_text(lines, references, options.tokenized)

    def translations(run: Path) -> list[str]:
        translator = options.load(run)
        if any(is_reversed(translator, pairs) for pairs in parts):
            raise UserError(
                f"--test is in the wrong direction for {run}; swap its two files, --columns or --languages "
                "(or, if you mean it, run `translate` and score its output with --hyp)"
            )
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


def is_reversed(translator: Translator, pairs: Sequence[Pair]) -> bool:
    """A run does not know its languages by name. So: are three pairs in four much easier for the model swapped?"""
    worded = [pair for pair in pairs if all(pair)]
    if len(worded) < FEWEST_PAIRS:
        return False
    sample = worded[:: math.ceil(len(worded) / MOST_PAIRS)]
    easier = sum(_loss(translator, a, b) - _loss(translator, b, a) > MARGIN for a, b in sample)
    return easier >= 0.75 * len(sample)


def _loss(translator: Translator, source: str, target: str) -> float:
    """The mean over the target's tokens. The beginning of a long line is enough."""
    limit = min(LONGEST, translator.model.config.learned_positions or LONGEST)
    sides = translator.source_ids(source), translator.tokenizer.encode_target(clean_source(target))
    (log_p,) = log_probabilities(translator.model, Pairs(*(Packed.of([x[:limit]]) for x in sides)), translator.threads)
    return -float(log_p.mean())


def valid_bleu(translator: Translator, valid: Pairs, alpha: float | None = None) -> float:
    found = translator.translate_ids(valid.source, alpha=alpha)
    return bleu_of(sentence_counts(found, texts(valid.target, translator.tokenizer)))


def best_alpha(translator: Translator, valid: Pairs, trained_tokens: int) -> float:
    """The paper's, unless the other is clearly better: with 0.6, a small model often writes a tenth too little."""
    tokens = min(SHARE * trained_tokens, valid.tokens, MOST_TOKENS)
    if tokens < FEWEST_TOKENS or not (parts := in_parts(even_sample(valid, tokens))):
        return min(translator.defaults.alpha, ALPHAS[1])  # fine-tuning keeps its parent's
    papers, longer = (np.array([valid_bleu(translator, part, alpha) for part in parts]) for alpha in ALPHAS)
    return ALPHAS[1] if is_clear(longer - papers) else ALPHAS[0]
