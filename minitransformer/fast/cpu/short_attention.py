"""Attention for many short sentences at once.

NumPy is slow along rows as short as a sentence. So a row's sum is a matrix-vector product, its largest score is sought
only if exp could overflow without it, and whatever is broadcast over the scores is first stored at their full size.
"""

import math
from collections.abc import Callable

import numpy as np

from minitransformer.fast.cpu.sums import SAFE, at_full_size, row_sums
from minitransformer.layers.dropout import keep_mask


def short_attention(
    Q: np.ndarray,
    K: np.ndarray,
    V: np.ndarray,
    Out: np.ndarray,
    bias: np.ndarray | None,
    p: float,
    key: int,
    learned: np.ndarray | None = None,
) -> Callable[..., np.ndarray]:
    """Each is [B, h, L, width]. Fill Out, and return a function of (dOut, dQ, dK, dV) that fills the last three.

    P = softmax(Q K^T / sqrt(d_k)), D = dropout(P) and Out = D V. Without dropout, D is P.
    `bias` is the mask's. A `learned` one is added to the scores too, and the function returns its gradient.
    """
    scale = 1 / math.sqrt(Q.shape[-1])
    if learned is not None:
        bias = learned if bias is None else bias + learned
    D = P = softmax(Q @ K.mT, scale, bias, shift=learned is not None)
    if p:
        D = P * keep_mask(P.shape, p, key)
        D *= 1 / (1 - p)
    np.matmul(D, V, out=Out)

    def backward(dOut: np.ndarray, dQ: np.ndarray, dK: np.ndarray, dV: np.ndarray) -> np.ndarray:
        """dV = D^T dOut,  dD = dOut V^T,  dS = (D dD - P sum(D dD)) / sqrt(d_k),  dQ = dS K,  dK = dS^T Q."""
        np.matmul(D.mT, dOut, out=dV)
        dS = dOut @ V.mT
        dS *= D
        dS -= np.multiply(P, at_full_size(row_sums(dS), P), out=P)
        dS *= scale
        np.matmul(dS, K, out=dQ)
        np.matmul(dS.mT, Q, out=dK)
        return dS if learned is None else dS / scale

    return backward


def softmax(S: np.ndarray, scale: float, bias: np.ndarray | None, shift: bool = False) -> np.ndarray:
    """Write softmax(scale S + bias) over S. Ask for a `shift` if the bias holds anything but 0 and -inf."""
    S *= scale
    is_safe = not shift and max(-S.min(), S.max()) < 2 * SAFE
    if bias is not None:
        S += bias
    if not is_safe:
        S -= at_full_size(S.max(-1), S)
    np.exp(S, out=S)
    S *= at_full_size(1 / row_sums(S), S)
    return S
