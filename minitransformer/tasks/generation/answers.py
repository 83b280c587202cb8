"""Scoring a model's answers as SQuAD does (Rajpurkar et al., 2016): by exact match, and by the F1 of their words."""

import json
import re
import statistics
import string
from collections import Counter

from minitransformer.data.text import TextPairs
from minitransformer.decoding.sampling import Sampling
from minitransformer.errors import UserError
from minitransformer.tasks.generation.generator import Generator
from minitransformer.tasks.task import Report


def words_of(answer: str) -> list[str]:
    """Capitals, punctuation and articles do not count."""
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(dict.fromkeys(map(ord, string.punctuation)))).split()


def f1_of(ours: list[str], theirs: list[str]) -> float:
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs)) if ours or theirs else 1.0


def score_answers(generator: Generator, test: TextPairs) -> Report:
    """By greedy search. An answer may be ten tokens longer than the longest reference."""
    if not test:
        raise UserError("--test holds no conversation; check that it is the right file")
    limit = 10 + max(len(generator.tokenizer.encode_as_text(answer)) for _, answer in test)
    written = generator.generate_all([json.loads(before) for before, _ in test], limit, Sampling(temperature=0))
    pairs = [(words_of(ours), words_of(theirs)) for ours, (_, theirs) in zip(written, test, strict=True)]
    exact, f1 = 100 * statistics.mean(a == b for a, b in pairs), 100 * statistics.mean(f1_of(*pair) for pair in pairs)
    words = f"exact match {exact:.2f}, F1 {f1:.2f}, on {len(test):,} answers"
    return words, {"exact_match": exact, "f1": f1, "answers": len(test)}
