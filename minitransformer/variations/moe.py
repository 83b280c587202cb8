"""A mixture of experts (Shazeer et al., 2017), as in Mixtral: y = sum over the top k experts of gate_i(x) FFN_i(x).

There are several feed-forward networks, and a router sends each token to only a few. So the model has many more
weights, and little more work. Left alone, the router would send everything to whichever expert got ahead first.
"""

import numpy as np

from autograd import Tensor, concatenate, softmax
from autograd.backend import to_device
from minitransformer.call import add_loss, current_call
from minitransformer.config import ModelConfig
from minitransformer.errors import UserError
from minitransformer.module import Module, projection
from minitransformer.parts import register
from minitransformer.sublayers import FeedForward


@register("feed-forward", "moe")
class MixtureOfExperts(Module):
    def __init__(
        self, config: ModelConfig, rng: np.random.Generator, experts: int = 4, top_k: int = 2, balance: float = 0.01
    ) -> None:
        if not 1 <= top_k <= experts <= 256:
            raise UserError("--feed-forward moe needs 1 <= top_k <= experts <= 256")
        self.router, _ = projection(rng, config.d_model, experts)
        self.experts = [FeedForward(config, rng) for _ in range(experts)]
        self.top_k, self.balance = top_k, balance

    def __call__(self, x: Tensor) -> Tensor:
        (T, d), exact = x.shape, current_call().kernels.exact
        p = softmax(x @ self.router)  # [T, E]
        chosen = np.argsort(-to_device(p.data, "cpu"), kind="stable")[:, : self.top_k]  # [T, k]
        gates = p[np.arange(T)[:, None], chosen]  # [T, k]
        if self.top_k > 1:  # a single gate would always be 1, and the router would learn nothing
            gates = gates / gates.sum(-1, keepdims=True)
        if current_call().noise:
            add_loss("balance", self.balance * imbalance(p, chosen, current_call().layout.query_lengths))

        rows = [np.nonzero(chosen == i)[0] for i in range(len(self.experts))]  # each expert's tokens
        made = [exact(expert(x[some])) for expert, some in zip(self.experts, rows, strict=True) if len(some)]
        by_expert = np.argsort(chosen.ravel(), kind="stable")
        y = concatenate([x[:0], *made])[np.argsort(by_expert)].reshape(T, self.top_k, d)  # back in the tokens' order
        return (gates[:, :, None] * y).sum(1)


def imbalance(p: Tensor, chosen: np.ndarray, lengths: np.ndarray) -> Tensor:
    """E * sum_i f_i p_i for each token, where f_i is expert i's share of the choices (Fedus et al., 2022).

    It is 1 if the shares are equal. They are counted in each sentence, as in DeepSeek-V3, so shards make no difference.
    """
    E, sentence = p.shape[1], np.repeat(np.arange(len(lengths)), lengths)  # [T]
    counts = np.zeros((len(lengths), E))
    np.add.at(counts, (sentence[:, None], chosen), 1)
    f = counts[sentence] / counts[sentence].sum(-1, keepdims=True)  # [T, E]
    return E * (p * to_device(f, p.device)).sum(-1)
