"""Decoding one token at a time, without computing any key or value twice."""

from typing import Any

import numpy as np

from autograd import Tensor, concatenate, log_softmax, no_grad
from autograd.backend import Array, to_device
from minitransformer.editing import copied
from minitransformer.layers.packing import Layout, Packed, ranges, starts_of


class UncachedDecoder:
    """The model's decoder, for n sentences that each have `width` hypotheses (translations in the making).

    At every step it reads each whole hypothesis again. That is slow, but the layers see just what they see in
    training, so it is right whatever they compute. A language model is given no source.
    """

    @no_grad()
    def __init__(self, model: Any, source: Packed | None = None) -> None:
        self.model, self.source = model, source
        self.memory = None if source is None else model.encode(source)
        self.sentences = np.arange(1 if source is None else len(source))
        self.read = np.zeros((len(self.sentences), 1, 0), int)  # [n, width, length]: the tokens fed so far

    @no_grad()
    def step(self, previous: np.ndarray) -> Array:
        """Given each hypothesis's newest token [n, width], return the log-probabilities of its next: [n, width, V].

        It can also read several new tokens at once, such as a prompt: [n, width, new].
        """
        self.read = np.concatenate([self.read, np.atleast_3d(previous)], axis=2)
        n, width, length = self.read.shape
        owners, lengths = self.sentences.repeat(width), np.full(n * width, length)
        causal = Layout(lengths, lengths, causal=True)
        if self.source is None or self.memory is None:
            y = self.model.decode(self.read.ravel(), causal)
        else:
            source_lengths = self.source.lengths[owners]
            memory = self.memory[ranges(self.source.starts[owners], source_lengths)]  # a copy for each hypothesis
            y = self.model.decode(self.read.ravel(), memory, causal, Layout(lengths, source_lengths, cross=True))
        return log_softmax(self.model.logits(y[length - 1 :: length])).data.reshape(n, width, -1)

    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        """Go on with only these sentences [n']. Hypothesis j of the i-th continues that sentence's parents[i, j]."""
        self.sentences, self.read = self.sentences[sentences], self.read[sentences[:, None], parents]


class CachedDecoder:
    """Does what `UncachedDecoder` does, but runs the layers on the newest token only.

    No position sees a later one, so the keys and values of earlier positions never change. The source's never change
    at all, and are shared by the hypotheses. The model knows nothing of this: the decoder comes between it and two of
    its kernels.
    """

    @no_grad()
    def __init__(self, model: Any, source: Packed | None = None) -> None:
        self.model, self.memory = model, None if source is None else model.encode(source)
        self.source_lengths = np.zeros(0, int) if source is None else source.lengths
        self.n, self.width, self.length = len(self.source_lengths), 1, 0  # `length` tokens have been fed so far
        self.of_source: dict[Tensor, Tensor] = {}  # memory W + b, by its W: each is [S, d]
        self.of_target: list[list[Tensor]] = []  # each self-attention's k and v, [n * width, length, d], in their order

    @no_grad()
    def step(self, previous: np.ndarray) -> Array:
        n, width, new = np.atleast_3d(previous).shape
        self.n, self.width, self.length = n, width, self.length + new
        self.earlier, self.of_target = self.of_target, []  # each self-attention takes its own back, and extends it
        causal = Layout(np.full(n * width, new), np.full(n * width, self.length), causal=True)
        with self._coming_between():
            if self.memory is None:
                y = self.model.decode(previous.ravel(), causal)
            else:
                cross = Layout(np.full(n, width * new), self.source_lengths, cross=True)
                y = self.model.decode(previous.ravel(), self.memory, causal, cross)
        return log_softmax(self.model.logits(y[new - 1 :: new])).data.reshape(n, width, -1)

    def _coming_between(self) -> Any:
        kernels = self.model.kernels.intercepted(linear=self._linear, multi_head=self._multi_head)
        return self.model.calling(kernels=kernels)

    def _linear(self, x: Tensor, W: Tensor, b: Tensor) -> Tensor:
        """The source is projected only once."""
        if x is not self.memory:
            return self.model.kernels.linear(x, W, b)
        if W not in self.of_source:
            self.of_source[W] = self.model.kernels.linear(x, W, b)
        return self.of_source[W]

    def _multi_head(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout, *rest: Any) -> Tensor:
        """Self-attention is given the newest keys and values. Put the earlier ones before them."""
        if layout.causal:
            kept = [x.reshape(self.n * self.width, -1, x.shape[1]) for x in (k, v)]
            if self.earlier:
                kept = [concatenate(pair, axis=1) for pair in zip(self.earlier.pop(0), kept, strict=True)]
            self.of_target.append(kept)
            k, v = (x.reshape(-1, x.shape[-1]) for x in kept)
        return self.model.kernels.multi_head(q, k, v, layout, *rest)

    @no_grad()
    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        hypotheses = (sentences[:, None] * self.width + parents).ravel()
        if not np.array_equal(hypotheses, np.arange(self.n * self.width)):
            self.of_target = [[x[hypotheses] for x in kv] for kv in self.of_target]
        if self.memory is not None and len(sentences) < self.n:
            rows = ranges(starts_of(self.source_lengths)[sentences], self.source_lengths[sentences])
            self.memory, self.source_lengths = self.memory[rows], self.source_lengths[sentences]
            self.of_source = {W: x[rows] for W, x in self.of_source.items()}


class BatchDecoder(CachedDecoder):
    """For a language model that writes several texts at once, whose prompts differ in length. Its cache is packed."""

    def __init__(self, model: Any, count: int) -> None:
        super().__init__(model)
        self.lengths = np.zeros(count, int)  # [n]: the tokens that each text has been fed

    @no_grad()
    def read(self, new: Packed) -> Array:
        """Given each text's new tokens, return the log-probabilities of its next: [n, V]."""
        owners = [np.arange(len(new)).repeat(x) for x in (self.lengths, new.lengths)]
        self.order = np.argsort(np.concatenate(owners), kind="stable")  # it puts each text's new rows after its old
        self.lengths, self.earlier, self.of_target = self.lengths + new.lengths, self.of_target, []
        with self._coming_between():
            y = self.model.decode(new.ids, self._layout(new))
        return log_softmax(self.model.logits(y[np.cumsum(new.lengths) - 1])).data

    def _layout(self, new: Packed) -> Layout:
        return Layout(new.lengths, self.lengths, causal=True)

    def _multi_head(self, q: Tensor, k: Tensor, v: Tensor, layout: Layout, *rest: Any) -> Tensor:
        if self.earlier:
            k, v = (concatenate(pair)[self.order] for pair in zip(self.earlier.pop(0), (k, v), strict=True))
        self.of_target.append([k, v])
        return self.model.kernels.multi_head(q, k, v, layout, *rest)

    def keep_texts(self, texts: np.ndarray) -> None:
        rows = ranges(starts_of(self.lengths)[texts], self.lengths[texts])
        self.lengths, self.of_target = self.lengths[texts], [[x[rows] for x in kv] for kv in self.of_target]


def cache_is_right(model: Any, has_source: bool) -> bool:
    """Try it on a short sentence. It is wrong if a module lets tokens meet in a way of its own, or counts positions.

    A module that does so only in longer sentences must say `needs_whole_sentences = True`.
    """
    inside = (getattr(x, "func", x) for _, x in [("", model), *model.named_contents()])  # a part, without its settings
    if any(getattr(x, "needs_whole_sentences", False) for x in inside):
        return False
    length = min(model.config.learned_positions or 20, 20)
    model, ids = copied(model), np.arange(2 * length).reshape(1, 2, length) % model.config.vocab_size  # two hypotheses
    source = Packed.of([ids[0, 0, :5].tolist()]) if has_source else None
    with model.calling(obeys_edits=False):
        uncached, cached = UncachedDecoder(model, source), CachedDecoder(model, source)
        uncached.keep(np.array([0]), np.array([[0, 0]]))
        whole = to_device(uncached.step(ids), "cpu")
        try:
            for new in filter(np.size, np.split(ids, [-2, -1], axis=2)):
                stepwise = to_device(cached.step(new), "cpu")
        except Exception:  # the module works on whole sentences, as it has just shown
            return False
    return np.allclose(stepwise, whole, rtol=2e-5, atol=2e-4 if whole.dtype == np.float32 else 1e-9)
