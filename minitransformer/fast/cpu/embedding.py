"""Embedding, positions and dropout, as one op."""

import math

import numpy as np

from autograd import grad_buffer, needs_grad
from autograd.backend import Backward
from minitransformer.fast.cpu.sums import add_rows
from minitransformer.layers.dropout import keep_mask
from minitransformer.layers.packing import START


def embed(
    table: np.ndarray, vectors: np.ndarray, ids: np.ndarray, positions: np.ndarray, p: float, key: int, is_scaled: bool
) -> tuple[np.ndarray, Backward]:
    scale = np.where(ids == START, 0, math.sqrt(table.shape[1]) if is_scaled else 1).astype(table.dtype)[:, None]
    x = table.take(ids, axis=0)
    x *= scale
    x += vectors.astype(table.dtype, copy=False).take(positions, axis=0)
    if p:
        keep = keep_mask(x.shape, p, key)
        x *= keep
        x *= 1 / (1 - p)

    def backward(dx: np.ndarray) -> tuple[np.ndarray | None, ...]:
        if p:
            dx = dx * keep
        buffer = grad_buffer(0)  # a batch touches few of the table's rows, so a gradient of its own would be mostly 0
        if (dtable := np.zeros_like(table) if buffer is None and needs_grad(0) else buffer) is not None:
            add_rows(dtable, ids, dx * (scale / (1 - p)))
        if (dvectors := np.zeros(vectors.shape, dx.dtype) if needs_grad(1) else None) is not None:
            add_rows(dvectors, positions, dx / (1 - p))
        return dtable if buffer is None else None, dvectors

    return x, backward
