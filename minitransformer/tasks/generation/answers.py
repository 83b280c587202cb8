"""Scoring answers much as SQuAD does (Rajpurkar et al., 2016): by exact match, and by the F1 of their words."""

import json
import statistics
from collections import Counter
from itertools import compress, pairwise
from unicodedata import category

from minitransformer.data.text import TextPairs
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import UserError
from minitransformer.tasks.generation.generator import Generator
from minitransformer.tasks.task import Report


def words_of(answer: str) -> list[str]:
    """Capitals, articles and punctuation do not count. Unlike in SQuAD, -5 is not 5, and "A" is not nothing."""
    kept = (
        x for x, after in pairwise(f"{answer.lower()} ") if category(x)[0] != "P" or (x in "-.,/:" and after.isdigit())
    )
    words = "".join(kept).split()
    return [x for x in words if x not in ("a", "an", "the")] or words


def f1_of(ours: list[str], theirs: list[str]) -> float:
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs)) if ours or theirs else 1.0


def score_answers(generator: Generator, test: TextPairs) -> Report:
    """By greedy search. An answer may be ten tokens longer than the longest reference."""
    if not test:
        raise UserError("--test holds no conversation; check that it is the right file")
    limit = 10 + max(len(generator.tokenizer.encode_as_text(answer)) for _, answer in test)
    prompts = [json.loads(before) for before, _ in test]
    fits = [generator.length_of(prompt) <= generator.context for prompt in prompts]
    found = iter(generator.generate_all(compress(prompts, fits), limit, Sampling(temperature=0)))
    written = [next(found) if x else "" for x in fits]
    pairs = [(words_of(ours), words_of(theirs)) for ours, (_, theirs) in zip(written, test, strict=True)]
    exact, f1 = 100 * statistics.mean(a == b for a, b in pairs), 100 * statistics.mean(f1_of(*pair) for pair in pairs)
    words = f"exact match {exact:.2f}, F1 {f1:.2f}, on {len(test):,} answers"
    words += f"; {fits.count(False):,} prompt(s) were too long for the model, and count as wrong" * (not all(fits))
    return words, {"exact_match": exact, "f1": f1, "answers": len(test)}
