"""What follows from the training pairs: how tiny learns them, and how a model must be asked to translate."""

import math
import re
from dataclasses import replace

import numpy as np

from minitransformer.config import Search, Settings
from minitransformer.data.encoding import Encoded
from minitransformer.data.mistakes import likeness
from minitransformer.tasks.task import texts
from minitransformer.tasks.translation.sentences import clean_source, split_sentences
from minitransformer.tasks.translation.translator import EXTRA_LENGTH

EPOCHS = 15  # unless the run is given a length
TOKENS_A_MINUTE = 150_000  # on one core of a slow laptop; too high a guess would give too much dropout

# (Up to this many epochs, dropout, subword dropout).
DROPOUT = ((1.5, 0.0, 0.0), (3.5, 0.05, 0.0), (10, 0.1, 0.0), (20, 0.15, 0.1), (50, 0.2, 0.1), (math.inf, 0.3, 0.1))

SAMPLE = 20_000  # pairs, spread evenly over the text, to fit the search to


def tiny_recipe(text_tokens: int, given: Settings) -> Settings:
    """The quickest way to a good score that we have found; docs/paper.md says why.

    The more a run will see, the larger its steps. The more often it will see the same text, the more dropout.
    """
    optimizer, norm = given.get("optimizer", "muon"), given.get("norm", "pre")
    pace = 1.0 if optimizer == "muon" else 0.5  # Adam learns about half as much from a token
    lr, warmup = (7e-3, 100) if (optimizer, norm) == ("muon", "pre") else (2.8e-3, 600)

    tokens = given.get("enough_tokens", EPOCHS * text_tokens) / pace
    if "minutes" in given:
        tokens = given["minutes"] * given["cores"] * TOKENS_A_MINUTE
    batch_tokens = given.get("batch_tokens", 1024 if pace * tokens < 5e6 else 2048 if pace * tokens < 2e7 else 4096)
    steps = max(int(tokens // batch_tokens), 1)
    if "minutes" in given:
        steps = min(steps, given.get("steps", steps))
    else:
        steps = given.get("steps", min(max(steps, 600), 50_000))

    epochs = pace * steps * batch_tokens / max(text_tokens, 1)
    dropout, subword_dropout = next(rates for most, *rates in DROPOUT if epochs <= most)
    return {
        **{"optimizer": optimizer, "norm": norm, "embedding_init": given.get("embedding_init", 0.25)},
        **{"batch_tokens": batch_tokens, "steps": steps, "lr": lr, "warmup": warmup, "schedule": "linear"},
        **{"dropout": dropout, "subword_dropout": given.get("subword_dropout", subword_dropout)},
        "weight_decay": 0.1 if optimizer == "muon" else 0.0,
        "save_every": min(max(steps // 500 * 50, 50), 500),
        "chooses_alpha": True,
    }


def fitted_search(search: Search, data: Encoded, keep_limit: bool, parent: Search | None) -> Search:
    sample = data.train.select(np.arange(0, len(data.train), len(data.train) // SAMPLE + 1))
    source, target = sample.source, sample.target

    # The paper's limit stays if the targets fit in it, and would still fit for longer sources.
    needed = float(np.quantile((target.lengths - EXTRA_LENGTH) / source.lengths, 0.999, method="higher"))
    usual = len(target.ids) / len(source.ids)
    fits = keep_limit or (needed <= 1 and usual <= 1.5)
    stretch = max(1 if fits else math.ceil(1.5 * max(needed, usual)), parent.stretch if parent else 1)

    some = sample.select(np.arange(0, len(sample), len(sample) // 1000 + 1))
    split_lines = _go_sentence_by_sentence(texts(some.source, data.tokenizer), texts(some.target, data.tokenizer))
    return replace(search, stretch=float(stretch), split_lines=split_lines)


def _go_sentence_by_sentence(sources: list[str], targets: list[str]) -> bool:
    """Only if single sentences were turned into sentences. A label, a date or a command answers its line as a whole."""
    several = sum(len(split_sentences(clean_source(x))) > 1 for x in sources)
    if len(set(targets)) <= len(set(sources)) / 2:
        return False
    if sum(bool(re.search(r"[.!?…。！？।؟۔።။។։]\W*$", x)) for x in targets) > len(targets) / 2:
        return several < len(sources) / 10  # a few, among single sentences, teach the model little
    return not several and likeness(*([len(x) + 1 for x in side] for side in (sources, targets))) > 0.5
