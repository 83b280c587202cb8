"""Drawing the next token at random. Always taking the likeliest makes a language model repeat itself."""

import math
from dataclasses import dataclass

import numpy as np

from autograd.backend import to_device
from minitransformer.decoding.search import Decoder
from minitransformer.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Sampling:
    temperature: float = 1.0
    """Divides the logits: below 1 is safer, above 1 is wilder, and 0 always takes the likeliest token."""
    top_k: int | None = None
    """Draw only from this many of the likeliest tokens."""
    top_p: float = 1.0
    """Then draw only from the fewest likeliest tokens whose probabilities add up to this."""

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise UserError(f"--temperature must be a number of 0 or more, not {self.temperature}")
        if self.top_k is not None and self.top_k < 1:
            raise UserError(f"--top-k must be 1 or more, not {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise UserError(f"--top-p must be above 0 and at most 1, not {self.top_p}")

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """[V] -> [V]: temperature, then top-k (Fan et al., 2018), then top-p (Holtzman et al., 2020)."""
        keeps_all = self.temperature and not self.top_k and self.top_p == 1  # then there is no need to sort
        order = np.arange(len(logits)) if keeps_all else np.argsort(-logits, kind="stable")  # the likeliest first
        kept = order[: self.top_k if self.temperature else 1]
        with np.errstate(over="ignore"):  # near a temperature of 0, all but the likeliest go to -inf
            p = np.exp((logits[kept].astype(np.float64) - logits.max()) / (self.temperature or 1))
        before = (np.cumsum(p) - p) / p.sum()  # the probability of all the likelier tokens together
        probabilities = np.zeros(len(logits))
        probabilities[kept] = np.where(before < self.top_p, p, 0)
        return probabilities / probabilities.sum()

    def draw(self, logits: np.ndarray, rng: np.random.Generator) -> int:
        return int(rng.choice(len(logits), p=self.probabilities(logits)) if self.temperature else logits.argmax())


class Sampled:
    """A decoder that draws each sentence's next token, and says that it is certain. Greedy search then follows it."""

    def __init__(self, decoder: Decoder, sampling: Sampling, rngs: list[np.random.Generator]) -> None:
        self.decoder, self.sampling, self.rngs = decoder, sampling, rngs

    def step(self, previous: np.ndarray) -> np.ndarray:
        log_p = to_device(self.decoder.step(previous), "cpu")  # [n, 1, V]
        certain = np.full_like(log_p, -np.inf)
        for i, rng in enumerate(self.rngs):
            certain[i, 0, self.sampling.draw(log_p[i, 0], rng)] = 0
        return certain

    def keep(self, sentences: np.ndarray, parents: np.ndarray) -> None:
        self.decoder.keep(sentences, parents)
        self.rngs = [self.rngs[i] for i in sentences]


def check_seed(seed: int | None) -> None:
    if seed is not None and seed < 0:
        raise UserError(f"--seed must be 0 or more, not {seed}")
