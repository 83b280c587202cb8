"""Signs that a user's pairs are not what they meant to give. A model would train on them, and learn nothing of use."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from minitransformer.data.text import Pair
from minitransformer.errors import UserError

BLOCK = 100  # pairs that are judged together
FEWEST = 20  # with fewer, anything may happen by chance
FARTHEST = 10  # lines, that one file may be shifted by

_ROW_NUMBER = re.compile(r"[^\d\s]{0,5}(\d{1,18})(\.0|\W)?")  # 7, 7. or s0007


def likeness(a: Sequence[int] | np.ndarray, b: Sequence[int] | np.ndarray) -> float:
    """The correlation of two lists of lengths: near 1 for sentences and their translations, near 0 for strangers."""
    x, y = np.log(a), np.log(b)  # so that one long line does not decide it
    x, y = x - x.mean(), y - y.mean()
    return float(x @ y / max(math.sqrt((x @ x) * (y @ y)), 1e-9))


def in_step(pairs: Iterable[Pair], name: str) -> Iterator[Pair]:
    """Pass on the lines of two files, and refuse them if one is shifted against the other."""
    rest, read, shifted, first, blanks = iter(pairs), 0, 0, 0, list[int]()
    while block := list(islice(rest, BLOCK)):
        lone = [read + i for i, (source, target) in enumerate(block, 1) if bool(source) != bool(target)]
        if _is_shifted(block):  # a line that is blank on one side only is the likeliest cause
            shifted, first = shifted + len(block), first or [*blanks[-1:], *lone, read + 1][0]
        read, blanks = read + len(block), lone
        yield from block
    if shifted > read / 50:  # large corpora slip for a few lines here and there
        raise UserError(
            f"in {name}, about {shifted:,} sentences stand beside a neighbour's translation, from near line {first:,}; "
            "look for a stray or a missing line there. If the pairs are right, give them as one table"
        )


def _is_shifted(block: list[Pair]) -> bool:
    """Do the targets' lengths follow those of the sources a few lines away, and not their own?"""
    sources, targets = (np.array([len(pair[side]) for pair in block]) for side in (0, 1))

    def moved_by(shift: int) -> float:
        filled = (sources > 0) & ((moved := np.roll(targets, shift)) > 0)
        return likeness(sources[filled], moved[filled]) if filled.sum() >= FEWEST else 0.0

    is_dialogue = sum(a[1] == b[0] for a, b in pairwise(block)) > len(block) / 2  # each reply is the next source
    if is_dialogue or (own := moved_by(0)) > 0.4:
        return False
    beyond_luck = max(0.6, own + 0.4, math.tanh(3.8 / math.sqrt(len(block))))  # by Fisher's transformation
    return any(moved_by(shift) > beyond_luck for shift in range(-FARTHEST, FARTHEST + 1))


def refuse_row_numbers(pairs: list[Pair], name: str) -> None:
    """Rising numbers beside sentences. Numbers beside their own names, as in 21 and twenty-one, are a fair task."""
    for side, role in enumerate(("source", "target")):
        numbers = [int(found[1]) for pair in pairs if (found := _ROW_NUMBER.fullmatch(pair[side]))]
        if len(pairs) < FEWEST or sum(a < b for a, b in pairwise(numbers)) < 0.9 * len(pairs):
            continue
        texts = [pair[1 - side] for pair in pairs]
        words = set(re.findall(r"[^\W\d]+", " ".join(texts)))
        are_sentences = sum(text[-1] in ".!?。！？" for text in texts) > len(texts) / 2
        if len(words) > (40 if are_sentences else 1.5 * BLOCK):
            raise UserError(
                f"in {name}, the {role}s are row numbers ({numbers[0]}, {numbers[1]}, ...); "
                "give the two languages' own columns or, if the numbers are meant, shuffle the rows"
            )


def refuse_reversed(train: Sequence[Pair], valid: Sequence[Pair]) -> None:
    """The validation text's sources must not be spelled like the training text's targets, and the other way round."""

    def spelling(pairs: Sequence[Pair], side: int) -> dict[str, float]:
        text = " ".join(pair[side][:200] for pair in pairs[:: len(pairs) // 500 + 1])
        counts = Counter(text[i : i + 3] for i in range(len(text)))
        size = math.hypot(*counts.values())
        return {letters: count / size for letters, count in counts.items()}

    def cosine(a: dict[str, float], b: dict[str, float]) -> float:
        return sum(value * b.get(letters, 0) for letters, value in a.items())

    source, target, valid_source, valid_target = (spelling(x, side) for x in (train, valid) for side in (0, 1))
    gains = cosine(valid_source, target) - cosine(valid_source, source)
    if min(gains, cosine(valid_target, source) - cosine(valid_target, target)) > 0.2:
        raise UserError("--valid is in the opposite direction to --train; give the source first in both")
