"""The attention weights behind one translation."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal, get_args

import numpy as np

from autograd import no_grad
from autograd.backend import to_device
from minitransformer.data.tokenizer import END_MARK
from minitransformer.errors import UserError, require_unicode

MAX_PIECES = 128  # in the source, with its end mark; past this a picture cannot be read
START_MARK = "<start>"
CONTINUED, UNKNOWN = "\u21b3", " (unknown)"  # in labels: the rest of a character; text that the vocabulary lacks

Kind = Literal["cross", "encoder", "decoder"]
TITLES = {"cross": "Cross-attention", "encoder": "Encoder self-attention", "decoder": "Decoder self-attention"}


@dataclass(frozen=True, eq=False)
class View:
    """One table of weights, [queries, keys], and its labels."""

    kind: Kind
    layer: int  # counting from 1
    head: int | None  # counting from 1; None for the mean of the heads
    queries: list[str]
    keys: list[str]
    weights: np.ndarray

    @property
    def title(self) -> str:
        return f"{TITLES[self.kind]}, layer {self.layer}, {f'head {self.head}' if self.head else 'mean of the heads'}"


@dataclass(frozen=True, eq=False)
class AttentionWeights:
    """Each array is [layers, heads, queries, keys], and sums to 1 over the keys.

    Query i of the decoder is the step that reads `decoder_input[i]` and writes `target[i]`.
    """

    sentence: str
    translation: str
    source: list[str]  # the pieces; one that begins a word begins with a space, and the last is <end>
    target: list[str]
    encoder: np.ndarray | None = None  # source looks at source
    decoder: np.ndarray | None = None  # decoder_input looks at decoder_input
    cross: np.ndarray | None = None  # target looks at source
    prefix_pieces: int = 0  # how many of the source's are not the sentence's own

    @property
    def arrays(self) -> dict[Kind, np.ndarray]:
        """A language model has only the decoder's."""
        return {kind: array for kind in get_args(Kind) if (array := getattr(self, kind)) is not None}

    @property
    def decoder_input(self) -> list[str]:
        return [START_MARK, *(self.target[:-1] if self.source else self.target)]  # a language model reads it all

    def view(self, kind: Kind | None = None, layer: int | None = None, head: int | None = None) -> View:
        """Layers and heads count from 1, as in the paper. By default: the last layer, and the mean of its heads."""
        if (kind := kind or next(iter(self.arrays))) not in self.arrays:
            raise UserError(f"a language model has no {kind} attention; leave out --kind")
        weights, keys = self.arrays[kind], self.decoder_input if kind == "decoder" else self.source
        queries = self.target if kind == "cross" else keys
        for name, number, count in zip(("--layer", "--head"), (layer, head), weights.shape, strict=False):
            if number is not None and not 1 <= number <= count:
                raise UserError(f"{name} must be from 1 to {count} for this model, not {number}")
        layer = layer or len(weights)
        heads = weights[layer - 1]
        return View(kind, layer, head, queries, keys, heads[head - 1] if head else heads.mean(0))


def attention_weights(runner: Any, sentence: str, beam: int | None = None) -> AttentionWeights:
    """A translator translates the sentence, and then reads both texts. A language model only reads it."""
    if not (sentence := sentence.strip()):
        raise UserError('the sentence is empty; give some words in quotes, such as "A dog runs."')
    require_unicode(sentence, "the sentence")
    length, prefix_pieces = len(runner.tokenizer.encode(sentence)), 0
    if translates := runner.takes_prefix:
        if len(parts := runner.sentences_of(sentence)) != 1:
            raise UserError(f"that is {len(parts)} sentences, and this model reads one at a time; give a single one")
        length = len(runner.source_ids(parts[0]))
        prefix_pieces = length - len(runner.tokenizer.encode(parts[0])) if runner.prefix else 0
    if length > MAX_PIECES:
        raise UserError(f"the sentence has {length:,} pieces, over the limit of {MAX_PIECES}; give a shorter one")
    translation = runner.translate([sentence], beam=beam)[0] if translates else ""
    with no_grad():
        trace = runner.trace(sentence, translation) if translates else runner.trace(sentence)
    for kind in (kind for kind, layers in trace.attention.items() if any(x is None for x in layers)):
        raise UserError(f"a layer's {kind} attention is your own, and does more than mix the values by weights")
    arrays = {kind: np.stack([to_device(x.data, "cpu") for x in layers]) for kind, layers in trace.attention.items()}
    source, target = readable(trace.source, sentence), readable(trace.target, translation or sentence)
    return AttentionWeights(sentence, translation, source, target, **arrays, prefix_pieces=prefix_pieces)


def readable(pieces: list[str], text: str) -> list[str]:
    """Label each piece with the characters that it stands for: the two bytes of "ï" become "ï" and "↳ï"."""
    known = "".join(x for x in pieces if x not in ("<unk>", END_MARK))
    lost = "".join(" " if c in known else c for c in unicodedata.normalize("NFKC", text)).split()
    if len(lost) == pieces.count("<unk>"):  # each stands for one run of characters that no other piece holds
        pieces = [lost.pop(0) + UNKNOWN if x == "<unk>" else x for x in pieces]

    byte = re.compile(rb"(?:<0x|\\x)([0-9A-Fa-f]{2})>?")  # as <0xC3>, or in GPT-2 as \xc3
    spelled = [byte.sub(lambda found: bytes([int(found[1], 16)]), x.encode()) for x in pieces]
    whole, labels = b"".join(spelled), []
    for start, end in pairwise(accumulate(map(len, spelled), initial=0)):
        first, last = (len(whole[:n].decode(errors="replace")) for n in (start + 1, end))  # counted in characters
        is_rest = whole[start] >> 6 == 0b10  # how UTF-8 marks every byte of a character but the first
        labels.append(CONTINUED * is_rest + visible(whole.decode(errors="replace")[first - 1 : last]))
    return labels


def visible(text: str) -> str:
    """Spell out control codes, and the marks that reverse the direction of the text around them."""
    hidden = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(hidden, lambda found: found[0].encode("unicode_escape").decode(), text)
