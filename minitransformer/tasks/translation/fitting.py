"""How a model must be asked to translate follows from the pairs that it was trained on."""

import math
import re
from dataclasses import replace

import numpy as np

from minitransformer.config import Search
from minitransformer.data.encoding import Encoded
from minitransformer.data.mistakes import likeness
from minitransformer.tasks.task import texts
from minitransformer.tasks.translation.cleaning import clean_source
from minitransformer.tasks.translation.sentences import split_sentences
from minitransformer.tasks.translation.translator import EXTRA_LENGTH

SAMPLE = 20_000  # pairs, spread evenly over the text


def fitted_search(search: Search, data: Encoded, keep_limit: bool) -> Search:
    sample = data.train.select(np.arange(0, len(data.train), len(data.train) // SAMPLE + 1))
    source, target = sample.source, sample.target

    # The paper's limit stays if the targets fit in it, and would still fit for longer sources.
    needed = float(np.quantile((target.lengths - EXTRA_LENGTH) / source.lengths, 0.999, method="higher"))
    usual = len(target.ids) / len(source.ids)
    fits = keep_limit or (needed <= 1 and usual <= 1.5)

    stretch = 1 if fits else math.ceil(1.5 * max(needed, usual))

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
