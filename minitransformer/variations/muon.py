"""Muon (Jordan et al., 2024): momentum, made orthogonal before it is used.

A matrix's gradient is usually dominated by a few directions. Muon moves the matrix equally far in all of them. It is
for the matrices inside the layers; Adam moves the rest. The step is scaled to the size of Adam's, so that one learning
rate serves both (Liu et al., 2025).
"""

import math
from collections.abc import Mapping

from autograd import Tensor, array_module
from autograd.backend import Array
from minitransformer.optim import Adam, Optimizer
from minitransformer.parts import register

MOMENTUM = 0.85  # the usual 0.95 is for runs of far more steps

# Each (a, b, c) maps a singular value s to a s + b s^3 + c s^5, and is the best such map for the range that the one
# before it leaves (Amsel et al., 2025). Together they bring every s from 0.015 to 1 within 0.17 of 1.
NEWTON_SCHULZ = ((7.8977, -22.849, 16.8329), (3.3813, -2.4878, 0.4943), (2.3773, -1.712, 0.4112))


@register("optimizer", "muon")
class Muon(Optimizer):
    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        super().__init__(parameters)
        self.adam = Adam([Tensor(0.0)])  # only for its formula

    def is_for_muon(self, name: str) -> bool:
        return self.parameters[name].ndim == 2 and name.startswith(("encoder.", "decoder."))

    def update(self, name: str, w: Array, g: Array, state: dict[str, Array]) -> None:
        zeros = array_module(w).zeros_like
        if self.is_for_muon(name):
            m = state["m"] = MOMENTUM * state.get("m", 0) + g
            ahead = g + MOMENTUM * m  # Nesterov's look ahead
            w -= self.lr * 0.2 * math.sqrt(max(w.shape[-2:])) * orthogonalised(ahead)
        else:
            if not state:
                state.update(m=zeros(w), v=zeros(w))
            self.adam.lr = self.lr
            self.adam.update(w, g, state["m"], state["v"], self.steps)


def orthogonalised(G: Array) -> Array:
    """About U V^T, if G = U S V^T: the singular values move toward 1, by products alone. G is [..., rows, columns]."""
    if G.shape[-2] > G.shape[-1]:  # so that A is the smaller of the two squares
        return orthogonalised(G.swapaxes(-1, -2)).swapaxes(-1, -2)
    X = G / _norm(G)
    for step, (a, b, c) in enumerate(NEWTON_SCHULZ):
        A = X @ X.swapaxes(-1, -2)
        A_2 = A @ A
        if step == 0:  # A_2 has the singular values s^4, so this is just above the largest s; divide X by it
            top = 1.01 * _norm(A_2) ** 0.25
            a, b, c = a / top, b / top**3, c / top**5
        X = a * X + (b * A + c * A_2) @ X
    return X


def _norm(X: Array) -> Array:
    """Frobenius's, of each matrix. It is at least the largest singular value, and never 0."""
    return (X * X).sum((-2, -1), keepdims=True) ** 0.5 + 1e-12
