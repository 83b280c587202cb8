"""Writing text with a language model, and measuring how well it predicts a text."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from autograd import no_grad
from autograd.backend import to_device
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.cache import BatchDecoder
from minitransformer.decoding.sampling import Sampling, check_seed
from minitransformer.decoding.tracing import Trace, trace
from minitransformer.errors import UserError, require_unicode
from minitransformer.fast.choose import choose_batch_decoder, choose_decoder
from minitransformer.fast.sizing import choose_shard_tokens
from minitransformer.fast.threads import Cores
from minitransformer.layers.packing import START, Packed, Pairs, shards
from minitransformer.model import LanguageModel
from minitransformer.tasks.generation.conversations import Messages, checked, encode_messages
from minitransformer.tasks.generation.draft import Draft
from minitransformer.tasks.generation.running_text import encode_stream, windows

Prompt = str | Messages
MOST_PROMPTS, MOST_CACHED = 16, 8192  # texts in a batch, and their tokens


class Window:
    """The end of a text, as far as the model has read it: at most `context` positions."""

    def __init__(self, model: LanguageModel, context: int, with_start: bool = True) -> None:
        self.model, self.context, self.start = model, context, [START] if with_start else []
        self.make_decoder = choose_decoder(model, 1, has_source=False)
        self.first = 0  # the token of the text at which the window begins
        self.length = 0  # positions that have been read: any START, then the tokens from `first` on

    def logits_after(self, ids: list[int]) -> np.ndarray:
        """[V], as log-probabilities, for the token after `ids`: the last call's ids, and at least one more.

        The model has never seen a position past its context. Nor can the window slide by one, since every cached key
        has its position mixed in. So a full window starts again, from the newer half of its text.
        """
        if len(ids) - self.first > (room := self.context - len(self.start)):
            kept = self.context // 2 if self.length else room  # a long prompt fills all that it can
            self.first, self.length = len(ids) - kept, 0
        if not self.length:
            self.decoder = self.make_decoder(self.model, None)
        unread = [*self.start, *ids[self.first :]][self.length :]
        self.length += len(unread)
        return to_device(self.decoder.step(np.array([[unread]]))[0, 0], "cpu")


@dataclass(frozen=True)
class TextScores:
    """Only the figures for a character can be compared between models that have different tokenizers."""

    nats_per_character: float
    bits_per_character: float
    perplexity: float  # for a token
    characters: int
    tokens: int

    @classmethod
    def of(cls, nats: float, characters: int, tokens: int) -> "TextScores":
        """From -log P of the whole text."""
        return cls(nats / characters, nats / characters / math.log(2), math.exp(nats / tokens), characters, tokens)

    def __str__(self) -> str:
        return (
            f"{self.nats_per_character:.3f} nats ({self.bits_per_character:.3f} bits) a character, over "
            f"{self.characters:,} characters; perplexity {self.perplexity:.5g} a token"
        )


class Generator:
    """A prompt is a text to go on with; or a list of messages, each with a "role" and a "content", to answer."""

    takes_prefix = False
    is_chat = False  # it was trained on conversations, so a text is taken as the user's message

    def __init__(
        self, model: LanguageModel, tokenizer: Tokenizer, context: int, threads: int | None = None, weights: str = ""
    ) -> None:
        self.model, self.tokenizer, self.context = model, tokenizer, context
        self.threads = Cores(threads, model.embedding.device)
        self.weights = weights  # in words, which of a run's weights the model holds

    def __repr__(self) -> str:
        model = repr(self.model).splitlines()[0]
        return f"<Generator with {self.weights or 'a model'}: {model}; context {self.context:,}>"

    def generate(
        self,
        prompt: Prompt = "",
        tokens: int = 200,
        sampling: Sampling | None = None,
        seed: int | None = None,
        stop: str = "",
    ) -> str:
        """What follows the prompt, up to any `stop`. The same seed gives the same text."""
        return "".join(self.stream(prompt, tokens, sampling, seed, stop))

    def stream(
        self,
        prompt: Prompt = "",
        tokens: int = 200,
        sampling: Sampling | None = None,
        seed: int | None = None,
        stop: str = "",
    ) -> Iterator[str]:
        """As `generate`, a token at a time. A token that holds only part of a character gives an empty string."""
        return (text for _, text in self._write([self._draft(prompt, tokens, sampling, seed, stop)]))

    def generate_all(
        self,
        prompts: Iterable[Prompt],
        tokens: int = 200,
        sampling: Sampling | None = None,
        seed: int | None = None,
        stop: str = "",
    ) -> list[str]:
        """`generate` for each prompt, in batches. The first has the `seed`, the next seed + 1, and so on."""
        drafts = [
            self._draft(x, tokens, sampling, None if seed is None else seed + i, stop) for i, x in enumerate(prompts)
        ]
        waiting, batches, written = (
            sorted(range(len(drafts)), key=lambda i: -len(drafts[i].ids)),
            [],
            [""] * len(drafts),
        )
        while waiting:
            count = min(MOST_PROMPTS, MOST_CACHED // (len(drafts[waiting[0]].ids) + tokens)) or 1
            batches.append(waiting[:count])
            del waiting[:count]

        def write(batch: list[int]) -> None:
            for place, text in self._write([drafts[i] for i in batch]):
                written[batch[place]] += text

        self.threads.map(write, batches)
        return written

    def trace(self, text: str) -> Trace:
        """All that the model computes as it reads its start token and then the text, which is the trace's `target`."""
        if not 1 < len(ids := self.tokenizer.encode(text)) <= self.context:  # with EOS, so that the last piece is read
            raise UserError(f"the text has {len(ids) - 1:,} tokens; this model can trace 1 to {self.context - 1:,}")
        return trace(self.model, Pairs(Packed.of([[]]), Packed.of([ids])), [], self.tokenizer.labels(ids[:-1]))

    def score(self, text: str) -> TextScores:
        """The text is cut into windows, as in training, so the first tokens of each have little to go on."""
        if not text:
            raise UserError("there is no text to score")
        ids = encode_stream(text, self.tokenizer)
        parts = shards(windows(ids, self.context), choose_shard_tokens(self.model), self.threads.count)
        nats = sum(self.threads.map(no_grad()(lambda part: float(self.model.nats(part.source, part.target))), parts))
        return TextScores.of(nats, len(text), len(ids))

    def _draft(self, prompt: Prompt, tokens: int, sampling: Sampling | None, seed: int | None, stop: str) -> Draft:
        if tokens < 1:
            raise UserError(f"--tokens must be 1 or more, not {tokens}")
        check_seed(seed)
        ids, begun, ends_before = self._read(prompt)
        if len(ids) > self.context and ends_before == math.inf:  # it cannot do without its beginning
            raise UserError(
                f"the conversation has {len(ids):,} tokens, and the model reads {self.context:,}; shorten it"
            )
        rng = np.random.default_rng(seed)
        return Draft(ids, begun, ends_before, self.tokenizer, sampling or Sampling(), rng, tokens, stop)

    def length_of(self, prompt: Prompt) -> int:
        """The tokens that the model would read."""
        return len(self._read(prompt)[0])

    def _read(self, prompt: Prompt) -> tuple[list[int], bytes, float]:
        """The first three fields of its `Draft`."""
        if isinstance(prompt, str):
            require_unicode(prompt, "the prompt")
            if not self.is_chat:
                return self._read_text(prompt)
            prompt = [{"role": "user", "content": prompt}]
        return encode_messages(checked(prompt, "the prompt", "user"), self.tokenizer)[0], b"", math.inf

    def _read_text(self, prompt: str) -> tuple[list[int], bytes, float]:
        """A prompt may stop in the middle of a token: the model knows " dog" well, but hardly " " and then "dog".

        So the prompt's last token is taken back, and the first draw is among those that begin with its text. For a
        pretrained model only spaces are taken back: it reads any other prompt just as it does in Transformers.
        """
        tokenizer = self.tokenizer
        if tokenizer.start == START:  # our own text is endless. With no prompt, the model is at the start of a line.
            ids = [START, *tokenizer.encode(prompt or "\n")[:-1]]
            return ids, tokenizer.spellings[ids.pop()] if prompt else b"", 0
        ids = [*tokenizer.opening, *tokenizer.encode(prompt.rstrip(" "))[:-1]] or [tokenizer.start]
        # At its last few positions, distilgpt2 would end any text, even in the middle of a sentence.
        return ids, b" " * prompt.endswith(" "), 0.95 * self.context

    def _write(self, drafts: list[Draft]) -> Iterator[tuple[int, str]]:
        """Each draft's place, and its new text. They go together while they fit in the context, and then one by one."""

        def fitting(places: Iterable[int]) -> list[int]:
            return [i for i in places if drafts[i].left and len(drafts[i].ids) <= self.context]

        kind = choose_batch_decoder(self.model)
        going = begun = fitting(range(len(drafts))) if kind else []
        decoder, new = (kind or BatchDecoder)(self.model, len(going)), [drafts[i].ids for i in going]
        while going:
            for i, logits in zip(going, to_device(decoder.read(Packed.of(new)), "cpu"), strict=True):
                yield i, drafts[i].extend(logits)
            if (still := fitting(going)) != going:
                decoder.keep_texts(np.flatnonzero(np.isin(going, still)))
            going, new = still, [drafts[i].ids[-1:] for i in still]
        for i, draft in ((i, draft) for i, draft in enumerate(drafts) if draft.left):
            window = Window(self.model, self.context, has_start := draft.ids[0] == START)
            window.length = self.context * (i in begun)  # such a one is full, and so starts again
            while draft.left:
                yield i, draft.extend(window.logits_after(draft.ids[has_start:]))
