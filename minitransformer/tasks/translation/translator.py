"""Text in, text out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from minitransformer.console.streams import say
from minitransformer.decoding.sampling import Sampled, Sampling, check_seed
from minitransformer.decoding.search import Decoder, Shortlist, beam_search, greedy_search, length_penalty
from minitransformer.decoding.tracing import Trace, log_probabilities, trace
from minitransformer.errors import UserError, one_line
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.tasks.translation.hypotheses import Hypothesis, best_combinations, joined
from minitransformer.tasks.translation.searcher import Searcher
from minitransformer.tasks.translation.sentences import clean_source, join_sentences, split_sentences

EXTRA_LENGTH = 50  # a translation has at most this many more tokens than its source (section 6.1); see Search.stretch
MAX_SOURCE_TOKENS = 4096
MOST_HYPOTHESES = 128

SAMPLING = Sampling(top_p=0.9)  # label smoothing has taught the model to give the last tenth to any token at all

Item = TypeVar("Item")


class Lines(NamedTuple):
    """Some lines, as the model reads them."""

    sources: Packed  # their sentences
    parts: list[list[str | None]]  # of each line: None for one of those sentences, or text that the model cannot read

    def by_line(self, for_each_sentence: Iterable[Item], as_it_is: Callable[[str], Item]) -> Iterator[list[Item]]:
        waiting = iter(for_each_sentence)
        return ([next(waiting) if x is None else as_it_is(x) for x in line] for line in self.parts)


class Translator(Searcher):
    """Wherever it is taken, `first_line` is the number by which an error message calls the first sentence."""

    takes_prefix = True
    is_tuned = False  # whether it was fine-tuned, on text that its vocabulary was not learned from

    @cached_property
    def prefix(self) -> str:
        """It is put before every sentence, to tell a model such as T5 what to do. You may assign another."""
        return self.defaults.prefix

    @cached_property
    def losses(self) -> Counter[str]:
        """What could not be translated in full, and how often."""
        return Counter()

    def translate(
        self, sentences: Iterable[str], beam: int | None = None, alpha: float | None = None, *, first_line: int = 1
    ) -> list[str]:
        """One line for each sentence, in order; a blank sentence gives a blank line. `beam=1` is greedy search."""
        lines = self._read(sentences, first_line)
        return [join_sentences(line) for line in lines.by_line(self.translate_ids(lines.sources, beam, alpha), str)]

    def translate_ids(self, sources: Packed, beam: int | None = None, alpha: float | None = None) -> list[str]:
        return [self._text(ids) for (ids,) in self._best(sources, beam, alpha)]

    def n_best(
        self,
        sentences: Iterable[str],
        n: int,
        beam: int | None = None,
        alpha: float | None = None,
        *,
        first_line: int = 1,
    ) -> list[list[Hypothesis]]:
        """Up to n different translations of each sentence, the best first. The beam is widened to n, if it is less."""
        check_count(n)
        lines, search = self._read(sentences, first_line), self.defaults.unless(beam, alpha)
        width = max(search.beam, n)

        def several(decoder: Decoder, limits: np.ndarray, _: np.ndarray) -> list[list[list[int]]]:
            finished = Shortlist(len(limits), 2 * n)  # some will be one text in other pieces
            beam_search(decoder, limits, width, search.alpha, self.tokenizer.end, finished)
            return [[ids for _, ids in each] for each in finished.kept]

        def find(among: np.ndarray, not_blank: bool) -> list[list[list[int]]]:
            sources = lines.sources.select(among)
            return self._in_batches(several, sources, self.length_limits(sources), width, not_blank)

        found = self._best(lines.sources, beam, alpha) if n == 1 else self._never_blank(find, len(lines.sources))
        scored = self._scored(lines.sources, found, search.alpha)
        return [best_combinations(line, n) for line in lines.by_line(scored, lambda text: [Hypothesis(text)])]

    def sample(
        self,
        sentences: Iterable[str],
        n: int = 1,
        sampling: Sampling = SAMPLING,
        seed: int | None = None,
        *,
        first_line: int = 1,
    ) -> list[list[Hypothesis]]:
        """n translations of each sentence, drawn at random. With a seed, a line's draws follow from its number."""
        check_count(n)
        check_seed(seed)
        lines, entropy = self._read(sentences, first_line), np.random.SeedSequence(seed).entropy
        counts = [line.count(None) for line in lines.parts]
        keys = [(first_line + i, j, k) for i, count in enumerate(counts) for j in range(count) for k in range(n)]

        def find(among: np.ndarray, not_blank: bool) -> list[list[list[int]]]:
            def draw(decoder: Decoder, limits: np.ndarray, batch: np.ndarray) -> list[list[list[int]]]:
                rngs = [np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=keys[i])) for i in among[batch]]
                return [[ids] for ids in greedy_search(Sampled(decoder, sampling, rngs), limits, self.tokenizer.end)]

            sources = lines.sources.select(among // n)
            return self._in_batches(draw, sources, self.length_limits(sources), 1, not_blank)

        draws = [ids for (ids,) in self._never_blank(find, len(keys))]
        scored = self._scored(lines.sources, [draws[i : i + n] for i in range(0, len(draws), n)], self.defaults.alpha)
        by_line = lines.by_line(scored, lambda text: [Hypothesis(text)] * n)
        return [[joined(sentence[k] for sentence in line) for k in range(n)] for line in by_line]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[np.ndarray]:
        """For each pair, log P(token | the source, the tokens before it) of every target token, and then of the end."""
        return log_probabilities(self.model, self._pairs(sources, targets), self.threads)

    def trace(self, source: str, target: str | None = None) -> Trace:
        """All that the model computes as it reads one pair. Without a target, it reads its own translation."""
        if target is None and len(parts := self.sentences_of(source)) > 1:
            raise UserError(
                f"that is {len(parts)} sentences, and this model translates one at a time; give a single one"
            )
        pair = self._pairs([source], self.translate([source]) if target is None else [target])
        return trace(self.model, pair, self.tokenizer.labels(pair.source.ids), self.tokenizer.labels(pair.target.ids))

    def length_limits(self, sources: Packed) -> np.ndarray:
        stretched = np.ceil(self.defaults.stretch * (sources.lengths - 1)).astype(int)  # EOS does not count
        return np.minimum(stretched, MAX_SOURCE_TOKENS) + EXTRA_LENGTH

    def mention_losses(self) -> None:
        for what, count in (+self.losses).items():
            say(f"{count:,} {what}")

    def sentences_of(self, line: str) -> list[str]:
        """A line's text, cleaned as in training, whole or sentence by sentence. Each gets the line's own prefix."""
        text, known = clean_source(line), self.defaults.known_prefixes
        typed = next(filter(text.startswith, (*known, *re.findall(r"^>>\w+<<", text))), "")
        translates = not known or (typed or self.prefix).startswith("translate")  # T5's other tasks read it all
        if not (self.defaults.split_lines and translates):
            return [text] if text else []
        sentences = filter(None, split_sentences(text.removeprefix(typed).lstrip()))
        return [x if not typed or self._is_unreadable(x) else f"{typed} {x}" for x in sentences]

    def source_ids(self, sentence: str) -> list[int]:
        prefix = "" if sentence.startswith(tuple(self.defaults.known_prefixes)) else self.prefix
        return self.tokenizer.encode(self._as_trained(clean_source(f"{prefix} {sentence}")))

    def _as_trained(self, text: str) -> str:
        return unicodedata.normalize("NFD" if self.tokenizer.is_decomposed else "NFC", text)

    def _text(self, ids: list[int]) -> str:
        return one_line(self.tokenizer.decode(ids)).strip()  # byte pieces can spell a line break

    def _lacking(self, sentence: str) -> list[str]:
        """Fine-tuning may have taught the model any script, spelled in bytes."""
        return [x for x in self.tokenizer.lacking(self._as_trained(sentence)) if not (self.is_tuned and x.isalnum())]

    def _is_unreadable(self, sentence: str) -> bool:
        """Is there nothing but punctuation beside the characters that the model does not know?"""
        rest = {*self._as_trained(sentence)}.difference(lacking := self._lacking(sentence))
        return bool(lacking) and all(unicodedata.category(x)[0] in "PZ" for x in rest)

    def _read(self, lines: Iterable[str], first_line: int) -> Lines:
        """What the model cannot read is copied into the translation, so that it neither vanishes nor is invented."""
        sources, parts = [], list[list[str | None]]()
        for line in _listed(lines):
            parts.append([])
            for sentence in self.sentences_of(line):
                if self._is_unreadable(sentence):
                    self.losses["sentence(s) held nothing that the model can read, and were passed through"] += 1
                    parts[-1].append(one_line(sentence))
                    continue
                sources.append(self.source_ids(sentence))
                parts[-1].append(None)
                if lacking := self._lacking(sentence):
                    self.losses["sentence(s) had characters that this model's vocabulary lacks"] += 1
                    parts[-1] += [one_line(f"[{''.join(lacking)}]")] * self.defaults.split_lines  # not after a label
        packed, numbers = Packed.of(sources), np.repeat(np.arange(len(parts)), [x.count(None) for x in parts])
        self._refuse_long(packed.lengths, MAX_SOURCE_TOKENS, first_line + numbers)
        return Lines(packed, parts)

    def _pairs(self, sources: Iterable[str], targets: Iterable[str]) -> Pairs:
        target_ids = (self.tokenizer.encode_target(self._as_trained(text.strip())) for text in _listed(targets))
        pairs = Pairs(Packed.of(map(self.source_ids, _listed(sources))), Packed.of(target_ids))
        if len(pairs.source) != len(pairs.target):
            raise UserError(f"{len(pairs.source)} sources but {len(pairs.target)} targets; give one for each")
        longer_sides = np.maximum(pairs.source.lengths, pairs.target.lengths)
        self._refuse_long(longer_sides, MAX_SOURCE_TOKENS, 1 + np.arange(len(pairs)))
        return pairs

    def _best(self, sources: Packed, beam: int | None, alpha: float | None) -> list[list[list[int]]]:
        def find(among: np.ndarray, not_blank: bool) -> list[list[list[int]]]:
            some = sources.select(among)
            return [[ids] for ids in self.search(some, self.length_limits(some), beam, alpha, not_blank)]

        return self._never_blank(find, len(sources))

    def _never_blank(
        self, find: Callable[[np.ndarray, bool], list[list[list[int]]]], count: int
    ) -> list[list[list[int]]]:
        """`find` gives some translations for each of the sentences that it is asked for. It may be asked again."""
        found = [[ids for ids in each if self._text(ids)] for each in find(np.arange(count), False)]
        if len(blank := np.flatnonzero([not each for each in found])):
            for i, each in zip(blank, find(blank, True), strict=True):
                found[i] = each
        cut, marked = "reached the length limit before the model ended them", "lack a character, marked \u2047"
        self.losses[f"translation(s) {cut}"] += sum(self.tokenizer.end not in each[0] for each in found)
        self.losses[f"translation(s) {marked}"] += sum(self.tokenizer.unknown in ids for ids in chain(*found))
        return found

    def _scored(self, sources: Packed, found: list[list[list[int]]], alpha: float) -> list[list[Hypothesis]]:
        owners = np.repeat(np.arange(len(found)), [len(each) for each in found])
        pairs = Pairs(sources.select(owners), Packed.of(chain(*found)))
        totals = (float(log_p.sum()) for log_p in log_probabilities(self.model, pairs, self.threads))

        def hypothesis(ids: list[int], log_p: float) -> Hypothesis:
            return Hypothesis(self._text(ids), log_p, len(ids), float(log_p / length_penalty(len(ids), alpha)))

        return [[hypothesis(ids, next(totals)) for ids in each] for each in found]


def check_count(n: int) -> None:
    if not 1 <= n <= MOST_HYPOTHESES:
        raise UserError(f"--n-best must be from 1 to {MOST_HYPOTHESES}, not {n}")


def _listed(sentences: Iterable[str]) -> Iterable[str]:
    if isinstance(sentences, str):
        raise TypeError("give a list of sentences, as in translate([sentence])")
    return sentences
