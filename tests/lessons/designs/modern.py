"""A capstone with no added positions: rotary ones, on queries that carry the scale. It has small first weights, GELU,
one matrix for K and V, and a softmax written out by hand. It has only the model and the loss."""

import numpy as np

from autograd import Tensor, concatenate, exp, tanh
from lessons.solutions.capstone import loss, padded  # noqa: F401
from minitransformer import Module

D, HEADS = 64, 2
rng = np.random.default_rng(3)


def matrix(*shape):
    return Tensor(rng.normal(0, 0.02, shape).astype("float32"), requires_grad=True)


def gelu(x):
    return 0.5 * x * (1 + tanh(0.7979 * (x + 0.044715 * x**3)))


def rotate(x):
    a, b, angles = x[..., :16], x[..., 16:], np.arange(x.shape[2])[:, None] * 100 ** -np.linspace(0, 1, 16)
    return concatenate([a * np.cos(angles) - b * np.sin(angles), a * np.sin(angles) + b * np.cos(angles)], -1)


def heads(x):
    return x.reshape(len(x), -1, HEADS, 32).swapaxes(1, 2)


class Sublayer(Module):
    def __init__(self):
        self.gain = Tensor(np.ones(D, "float32"), requires_grad=True)

    def __call__(self, x, *more):
        centred = x - x.mean(-1, keepdims=True)
        return x + self.branch(self.gain * centred / (x.var(-1, keepdims=True) + 1e-5) ** 0.5, *more)


class Attention(Sublayer):
    def __init__(self):
        super().__init__()
        self.q, self.kv, self.o = matrix(D, D), matrix(D, 2 * D), matrix(D, D)

    def branch(self, x, mask, memory=None):
        kv = (x if memory is None else memory) @ self.kv
        q, k, v = heads(x @ self.q) * 32**-0.5, heads(kv[..., :D]), heads(kv[..., D:])
        scores = rotate(q) @ rotate(k).swapaxes(-1, -2) + np.where(mask, 0, -1e9)
        e = exp(scores - scores.max(-1, keepdims=True))
        return (e / e.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(x.shape) @ self.o


class FeedForward(Sublayer):
    def __init__(self):
        super().__init__()
        self.up, self.down = matrix(D, D), matrix(D, D)

    def branch(self, x):
        return gelu(x @ self.up) @ self.down


class Transformer(Module):
    def __init__(self, vocab_size):
        self.table, self.out = matrix(vocab_size, D), matrix(D, vocab_size)
        self.encoder, self.decoder = [Attention(), FeedForward()], [Attention(), Attention(), FeedForward()]

    def __call__(self, sources, targets, p=0):
        (source, real), (target, _) = padded(sources), padded([[0, *t[:-1]] for t in targets])
        x = self.encoder[1](self.encoder[0](self.table[source], real[:, None, None]))
        y = self.decoder[0](self.table[target], np.tri(target.shape[1]))
        y = self.decoder[2](self.decoder[1](y, real[:, None, None], x))
        return y / ((y * y).mean(-1, keepdims=True) + 1e-5) ** 0.5 @ self.out
