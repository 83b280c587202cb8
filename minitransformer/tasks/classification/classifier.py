"""Texts in, labels out."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from autograd import no_grad, softmax
from autograd.backend import to_device
from minitransformer.console.streams import say
from minitransformer.data.dataset import has_unknown
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.decoding.tracing import Trace, trace
from minitransformer.errors import UserError
from minitransformer.fast.threads import Cores
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.tasks.classification.labelled import encode_texts
from minitransformer.tasks.classification.model import ClassifierModel
from minitransformer.tasks.translation.sentences import clean_source

TOKENS_AT_ONCE = 1024


class Classifier:
    def __init__(
        self,
        model: ClassifierModel,
        tokenizer: Tokenizer,
        context: int,
        threads: int | None = None,
        columns: Sequence[str] = (),
    ) -> None:
        self.model, self.tokenizer, self.context, self.weights = model, tokenizer, context, ""
        self.labels, self.threads = list(model.config.labels), Cores(threads, model.embedding.device)
        self.columns = columns  # of the table that it was trained on, if they were given
        self.losses = Counter[str]()  # what could not be read in full, and how often

    def __repr__(self) -> str:
        return f"<Classifier with {self.weights or 'a model'}: {len(self.labels):,} labels; context {self.context:,}>"

    def classify(self, texts: Iterable[str]) -> list[str]:
        """The likeliest label of each text."""
        return [self.labels[i] for i in self.probabilities(texts).argmax(-1)]

    def probabilities(self, texts: Iterable[str]) -> np.ndarray:
        """[texts, labels], in the order of `labels`."""
        return self.of_ids(self.read(texts))

    def trace(self, text: str) -> Trace:
        """All that the model computes as it reads a text. The trace's `target` is empty, and `logits` has one row."""
        source = self.read([text])
        return trace(self.model, Pairs(source, Packed.of([[0]])), self.tokenizer.labels(source.ids), [])

    def read(self, texts: Iterable[str]) -> Packed:
        if isinstance(texts, str):
            raise TypeError("give a list of texts, as in classify([text])")
        source, cut = encode_texts([*map(clean_source, texts)], self.tokenizer, self.context)
        lacking = int(has_unknown(source, self.tokenizer).sum())
        self.losses[f"text(s) were too long, and only their first {self.context:,} tokens were read"] += cut
        self.losses["text(s) had characters that this model's vocabulary lacks"] += lacking
        return source

    def of_ids(self, source: Packed) -> np.ndarray:
        if not self.labels:
            raise UserError("this encoder has no labels yet; train it with --task classify and --init-from")

        @no_grad()
        def of_some(among: np.ndarray) -> np.ndarray:
            return to_device(softmax(self.model(some := source.select(among), some)).data, "cpu")

        order = np.argsort(source.lengths, kind="stable")  # so that attention pads little
        parts = np.split(order, np.flatnonzero(np.diff(np.cumsum(source.lengths[order]) // TOKENS_AT_ONCE)) + 1)
        found = self.threads.map(of_some, parts) if len(source) else [np.zeros((0, len(self.labels)))]
        return np.concatenate(found)[np.argsort(order)]

    def mention_losses(self) -> None:
        for what, count in (+self.losses).items():
            say(f"{count:,} {what}")
