"""Writing text with a language model, and measuring how well it predicts a text."""

import codecs
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autograd import no_grad
from autograd.backend import to_device
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.sampling import Sampling, check_seed
from minitransformer.decoding.tracing import Trace, trace
from minitransformer.errors import UserError, require_unicode
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.sizing import choose_shard_tokens
from minitransformer.fast.threads import Cores
from minitransformer.layers.packing import START, Packed, Pairs, shards
from minitransformer.model import LanguageModel
from minitransformer.tasks.generation.running_text import encode_stream, windows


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
    takes_prefix = False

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
        self, prompt: str = "", tokens: int = 200, sampling: Sampling | None = None, seed: int | None = None
    ) -> str:
        """What follows the prompt. The same seed gives the same text."""
        return "".join(self.stream(prompt, tokens, sampling, seed))

    def stream(
        self, prompt: str = "", tokens: int = 200, sampling: Sampling | None = None, seed: int | None = None
    ) -> Iterator[str]:
        """As `generate`, a token at a time. A token that holds only part of a character gives an empty string."""
        if tokens < 1:
            raise UserError(f"--tokens must be 1 or more, not {tokens}")
        check_seed(seed)
        require_unicode(prompt, "the prompt")
        drawn = self._draw(prompt, sampling or Sampling(), np.random.default_rng(seed))
        text = codecs.getincrementaldecoder("utf-8")("replace")
        return (text.decode(x, final=left == 1) for left, x in zip(range(tokens, 0, -1), drawn, strict=False))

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

    def _draw(self, prompt: str, sampling: Sampling, rng: np.random.Generator) -> Iterator[bytes]:
        """A prompt may stop in the middle of a token: the model knows " dog" well, but hardly " " and then "dog".

        So the prompt's last token is taken back, and the first draw is among those that begin with its text. For
        GPT-2 only spaces are taken back: it reads any other prompt just as it does in Transformers.
        """
        tokenizer, spellings = self.tokenizer, self.tokenizer.spellings
        if knows_documents := tokenizer.start != START:  # GPT-2's texts start and end; ours is one endless text
            ids = tokenizer.encode(prompt.rstrip(" "))[:-1] or [tokenizer.start]
            begun = b" " if prompt.endswith(" ") else b""
        else:
            ids = tokenizer.encode(prompt or "\n")[:-1]  # with no prompt, the model is at the start of a line
            begun = spellings[ids.pop()] if prompt else b""
        window = Window(self.model, self.context, with_start=not knows_documents)
        any_text = np.array([bool(x) for x in spellings])  # all but EOS and UNK
        allowed = any_text & [x.startswith(begun) for x in spellings]
        while True:
            # At its last few positions, distilgpt2 would end any text, even in the middle of a sentence.
            allowed[tokenizer.end] = knows_documents and not begun and len(ids) < 0.95 * self.context
            p = sampling.probabilities(np.where(allowed, window.logits_after(ids), -np.inf))
            ids.append(int(rng.choice(len(p), p=p)))
            if ids[-1] == tokenizer.end:
                return
            yield spellings[ids[-1]].removeprefix(begun)
            begun, allowed = b"", any_text
