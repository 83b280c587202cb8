"""Token ids in, token ids out: many sentences are searched in batches, on every core."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from autograd.backend import to_device
from minitransformer.config import Search
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.search import Decoder, beam_search, greedy_search
from minitransformer.errors import UserError, one_line
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.sizing import choose_cached_tokens, choose_hypotheses
from minitransformer.fast.threads import Cores
from minitransformer.layers.packing import Packed
from minitransformer.model import Transformer

ATTENTION_AREA = 2048**2  # bounds the encoder's scores
FEWEST_FOR_A_THREAD = 16  # with fewer sentences, threads spend their time waiting for Python's lock

Found = TypeVar("Found")
# Given a decoder, its sentences' length limits and their places among all the sources, it finds something for each.
BatchSearch = Callable[[Decoder, np.ndarray, np.ndarray], list[Found]]


class TooLong(UserError):
    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"line {line} {fault}; put one sentence on a line")
        self.line, self.fault = line, fault


class NotBlank:
    """A decoder whose first token can be seen: it is not EOS, a space or a control code.

    To a barely trained model, stopping at once can look best of all.
    """

    def __init__(self, decoder: Decoder, tokenizer: Tokenizer) -> None:
        self.decoder = decoder
        self.allowed = np.array([bool(one_line(x.decode(errors="ignore")).strip()) for x in tokenizer.spellings])

    def step(self, previous: np.ndarray) -> np.ndarray:
        log_p = np.where(self.allowed, to_device(self.decoder.step(previous), "cpu"), -np.inf)
        self.allowed.fill(True)
        return log_p

    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        self.decoder.keep(sentences, parents)


class Searcher:
    end: int | None = None  # what ends a search, if not the tokenizer's end

    def __init__(
        self,
        model: Transformer,
        tokenizer: Tokenizer,
        threads: int | None = None,
        weights: str = "",
        defaults: Search | None = None,
    ) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.threads = Cores(threads, model.embedding.device)
        self.weights = weights  # in words, which of a run's weights the model holds
        self.defaults = defaults or Search()  # the beam and the alpha, where a call gives none

    def __repr__(self) -> str:
        search = f"beam {self.defaults.beam}, alpha {self.defaults.alpha}"
        return f"<{type(self).__name__} with {self.weights or 'a model'}: {repr(self.model).splitlines()[0]}; {search}>"

    def search(
        self,
        sources: Packed,
        max_lengths: np.ndarray,
        beam: int | None = None,
        alpha: float | None = None,
        not_blank: bool = False,
    ) -> list[list[int]]:
        """The best translation of each sentence, of at most `max_lengths` tokens."""
        search, end = self.defaults.unless(beam, alpha), self.tokenizer.end if self.end is None else self.end

        def best(decoder: Decoder, limits: np.ndarray, _: np.ndarray) -> list[list[int]]:
            if search.beam == 1:
                return greedy_search(decoder, limits, end)
            return beam_search(decoder, limits, search.beam, search.alpha, end)

        return self._in_batches(best, sources, max_lengths, search.beam, not_blank)

    def _in_batches(
        self, search: BatchSearch[Found], sources: Packed, max_lengths: np.ndarray, width: int, not_blank: bool
    ) -> list[Found]:
        max_lengths = np.minimum(max_lengths, self.model.config.learned_positions or max_lengths)
        make_decoder = choose_decoder(self.model, width)

        def search_batch(batch: np.ndarray) -> list[Found]:
            some = sources.select(batch)
            decoder = self._constrained(make_decoder(self.model, some), some, max_lengths[batch])
            return search(NotBlank(decoder, self.tokenizer) if not_blank else decoder, max_lengths[batch], batch)

        cached_tokens = choose_cached_tokens(self.model, len(sources) * width * int(max_lengths.max(initial=0)))
        most = choose_hypotheses(self.model) // width
        batches = list(_batches(sources.lengths, max_lengths, cached_tokens // width, most, self.threads.count))
        outputs: dict[int, Found] = {}
        for batch, found in zip(batches, self.threads.map(search_batch, batches), strict=True):
            outputs.update(zip(batch.tolist(), found, strict=True))
        return [outputs[i] for i in range(len(sources))]

    def _constrained(self, decoder: Decoder, sources: Packed, max_lengths: np.ndarray) -> Decoder:
        """A parser rules out some tokens here."""
        return decoder

    def _refuse_long(self, lengths: np.ndarray, limit: int, lines: np.ndarray, unit: str = "tokens") -> None:
        learned = self.model.config.learned_positions
        whose, limit = ("this model's --learned-positions", learned) if 0 < learned < limit else ("the limit of", limit)
        for i in np.flatnonzero(lengths > limit):
            raise TooLong(int(lines[i]), f"has {lengths[i]:,} {unit}, over {whose} {limit:,}")


def _batches(
    lengths: np.ndarray, max_lengths: np.ndarray, cached_tokens: int, most: int, threads: int
) -> Iterator[np.ndarray]:
    """Sentences of similar length finish at about the same step, so they go together; the longest first."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        longest, limit = lengths[waiting[0]], max_lengths[waiting[0]]
        fitting = max(1, min(most, cached_tokens // max(longest, limit), ATTENTION_AREA // longest**2))
        rounds = math.ceil(len(lengths) / (threads * fitting))
        even = math.ceil(len(lengths) / (threads * rounds))  # the size that gives every thread as many batches
        batch = waiting[: min(fitting, max(even, FEWEST_FOR_A_THREAD))]
        batch = batch[2 * lengths[batch] + 16 >= longest]  # a short sentence never waits beside a very long one
        yield batch
        waiting = waiting[len(batch) :]
