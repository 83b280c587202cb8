"""Following one word through the heads, as Figures 3 and 4 of the paper do."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from minitransformer.data.tokenizer import END_MARK
from minitransformer.errors import UserError
from minitransformer.pictures.weights import CONTINUED, START_MARK, UNKNOWN, AttentionWeights, Kind, View

Word = tuple[str, slice]  # its text, and its pieces


@dataclass(frozen=True, eq=False)
class Focus:
    view: View  # of the strongest head
    word: str
    rows: slice  # the word's pieces, among the view's queries
    heads: dict[int, np.ndarray]  # for each head of that layer, counting from 1: [keys], the mean of those rows
    looks_at: list[tuple[str, float]]  # the words that the strongest head weighs most

    def __str__(self) -> str:
        words = ", ".join(f'"{word}" {weight:.0%}' for word, weight in self.looks_at)
        return f'In layer {self.view.layer}, head {self.view.head}, "{self.word}" looks at {words}'


def words_of(pieces: list[str]) -> list[Word]:
    """A word runs until a space or a mark, which is left out. In Chinese and Japanese, each piece is one."""
    is_first = [x[0] == " " or _is_mark(x) or unicodedata.east_asian_width(x[0]) == "W" for x in pieces]
    starts = [i for i in range(len(pieces)) if not i or is_first[i] or _is_mark(pieces[i - 1])]
    spans = (slice(a, b) for a, b in pairwise([*starts, len(pieces)]))
    return [(_spelled(pieces[span]), span) for span in spans if not _is_mark("".join(pieces[span]) + " ")]


def _is_mark(piece: str) -> bool:
    has_letter = any(unicodedata.category(c)[0] in "LMN" for c in piece.removesuffix(UNKNOWN))  # or accent, or digit
    return piece != " " and (piece.strip() in (START_MARK, END_MARK) or piece[0] == "\\" or not has_letter)


def _spelled(pieces: list[str]) -> str:
    return unicodedata.normalize("NFKC", re.sub(f"{CONTINUED}.|{re.escape(UNKNOWN)}", "", "".join(pieces))).strip()


def focus_on(word: str, weights: AttentionWeights, kind: Kind | None, layer: int | None, head: int | None) -> Focus:
    """The strongest head is the one that gives most weight to one place further off: a word, or two side by side.

    Many heads only watch the word itself or its neighbours, or rest on a mark or the prefix. Those do not count.
    """
    kind, rows = _find(word, weights, [kind] if kind else sorted(weights.arrays, key=lambda x: x != "encoder"))
    keys = weights.view(kind, layer, head).keys  # which refuses a layer or a head that the model lacks
    by_head = weights.arrays[kind][:, :, rows].mean(2)  # [layers, heads, keys]

    def gap(span: slice) -> int:
        """How many pieces lie between; below 0 for the word itself, and for what it cannot see."""
        before, after = rows.start - span.stop, span.start - rows.stop
        return {"cross": 1, "encoder": max(before, after), "decoder": before}[kind]

    first = 0 if kind == "decoder" else weights.prefix_pieces
    if not (others := [(text, span) for text, span in words_of(keys) if span.start >= first and gap(span) >= 0]):
        raise UserError(f"--word {word} has no other word to look at; choose a later word, or a longer sentence")
    far = [span for _, span in others if gap(span)] or [span for _, span in others]
    far += [slice(a.start, b.stop) for a, b in pairwise(far) if a.stop == b.start]
    strength = np.max([by_head[:, :, span].sum(-1) for span in far], axis=0)  # [layers, heads]

    allowed = ((n, h) for n, h in np.ndindex(strength.shape) if layer in (None, n + 1) and head in (None, h + 1))
    n, h = max(allowed, key=strength.__getitem__)
    most = sorted(((text, float(by_head[n, h, span].sum())) for text, span in others), key=lambda x: -x[1])
    heads = {i + 1: row for i, row in enumerate(by_head[n]) if head in (None, i + 1)}
    return Focus(weights.view(kind, n + 1, h + 1), word, rows, heads, most[:1] + [x for x in most[1:3] if x[1] > 0.05])


def _find(word: str, weights: AttentionWeights, kinds: list[Kind]) -> tuple[Kind, slice]:
    """Its first place; in the same case, if there is one. It may reach over marks, as "doesn't" does."""
    found, wanted = [], _spelled([word])
    for kind in kinds:
        pieces, first = weights.view(kind).queries, weights.prefix_pieces if kind == "encoder" else 0
        spans = [span for _, span in words_of(pieces) if span.start >= first]
        for a, b in combinations_with_replacement(spans, 2):
            if (text := _spelled(pieces[a.start : b.stop])).casefold() == wanted.casefold():
                found.append((text == wanted, kind, slice(a.start, b.stop)))
    if not found:
        texts = dict.fromkeys(
            weights.sentence if x == "encoder" else weights.translation or weights.sentence for x in kinds
        )
        raise UserError(f"--word {word} is not a word of: {' / '.join(texts)}")
    return max(found, key=lambda x: x[0])[1:]
