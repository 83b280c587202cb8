"""Noticing a test set whose sources and targets are the wrong way round."""

import math
from collections.abc import Sequence
from pathlib import Path

from minitransformer.data.columns import Wanted
from minitransformer.data.tables import is_json
from minitransformer.data.text import Pair
from minitransformer.decoding.tracing import log_probabilities
from minitransformer.errors import UserError
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.tasks.translation.cleaning import clean_source
from minitransformer.tasks.translation.translator import Translator

FEWEST_PAIRS, MOST_PAIRS, MOST_TOKENS = 3, 32, 100
MARGIN = 1.0  # in nats for each token. A model that copies, knows both directions or knows nothing stays below it.


def check_direction(translator: Translator, pairs: Sequence[Pair], files: Sequence[Path], wanted: Wanted) -> None:
    if not is_reversed(translator, pairs):
        return
    if len(files) == 2:
        direction, cure = f"from {files[1]} to {files[0]}", "swap the two files"
    elif (languages := wanted.languages) and is_json(files[0]) and not wanted.columns:
        direction, cure = f"from {languages[1]} to {languages[0]}", "swap the two --languages"
    else:
        direction, cure = "from the targets' column to the sources'", "swap the columns, with --columns"
    raise UserError(
        f"the test set is in the wrong direction: this model translates {direction}; {cure} "
        "(or, if you mean it, run `translate` and score its output with --hyp)"
    )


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
    limit = min(MOST_TOKENS, translator.model.config.learned_positions or MOST_TOKENS)
    sides = translator.source_ids(source), translator.tokenizer.encode_target(clean_source(target))
    (log_p,) = log_probabilities(translator.model, Pairs(*(Packed.of([x[:limit]]) for x in sides)), translator.threads)
    return -float(log_p.mean())
