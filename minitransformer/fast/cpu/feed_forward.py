"""Linear layers, with the bias and the ReLU applied in place."""

import numpy as np

from autograd import needs_grad
from autograd.backend import Backward
from minitransformer.fast.cpu.bfloat16 import Narrow
from minitransformer.fast.cpu.sums import column_sums
from minitransformer.layers.dropout import keep_mask


def linear(
    x: np.ndarray, W: np.ndarray, b: np.ndarray | None, is_frozen: bool = False, narrow: Narrow = np.asarray
) -> tuple[np.ndarray, Backward]:
    """y = x W + b;  dx = dy W^T, dW = x^T dy, db = the sum of dy's rows. For a frozen W, x need not be kept."""
    x = narrow(x)
    y = x @ narrow(W)
    if b is not None:
        y += b
    kept = None if is_frozen else x

    def backward(dy: np.ndarray) -> tuple[np.ndarray | None, ...]:
        db, dy = None if b is None else column_sums(dy), narrow(dy)
        return dy @ narrow(W).T, None if kept is None else kept.T @ dy, db

    return y, backward


def adapted(
    x: np.ndarray, W: np.ndarray, A: np.ndarray, B: np.ndarray, scale: float, narrow: Narrow
) -> tuple[np.ndarray, Backward]:
    """LoRA: y = x W + h B, where h = scale x A."""
    y, h = narrow(x) @ narrow(W), x @ A * scale
    y += h @ B

    def backward(dy: np.ndarray) -> tuple[np.ndarray | None, ...]:
        dh = dy @ B.T * scale
        if (dx := narrow(dy) @ narrow(W).T if needs_grad(0) else None) is not None:
            dx += dh @ A.T
        return dx, x.T @ dy if needs_grad(1) else None, x.T @ dh, h.T @ dy

    return y, backward


def feed_forward(
    x: np.ndarray,
    W_1: np.ndarray,
    b_1: np.ndarray,
    W_2: np.ndarray,
    b_2: np.ndarray,
    p: float = 0.0,
    key: int = 0,
    narrow: Narrow = np.asarray,
) -> tuple[np.ndarray, Backward]:
    hidden, backward_1 = linear(x, W_1, b_1, narrow=narrow)
    np.maximum(hidden, np.zeros_like(W_1[0]), out=hidden)  # against a row: a scalar misses NumPy's vector loop
    if p:
        hidden *= keep_mask(hidden.shape, p, key)
        hidden *= 1 / (1 - p)
    y, backward_2 = linear(hidden, W_2, b_2, narrow=narrow)

    def backward(dy: np.ndarray) -> tuple[np.ndarray | None, ...]:
        d_hidden, dW_2, db_2 = backward_2(dy)
        assert d_hidden is not None
        d_hidden *= hidden > 0  # neither cut off by the ReLU nor dropped
        if p:
            d_hidden *= 1 / (1 - p)
        return *backward_1(d_hidden), dW_2, db_2

    return y, backward
