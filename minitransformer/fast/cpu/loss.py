"""The projection to the vocabulary and the smoothed cross-entropy, as one op that never holds all the logits."""

import numpy as np

from autograd import grad_buffer, is_grad_enabled
from autograd.backend import Backward
from minitransformer.fast.cpu.bfloat16 import Narrow
from minitransformer.fast.cpu.sums import add_rows, column_sums, exponentiate, row_sums

CHUNK_ROWS = 256  # few, so that the logits stay in the cache; but d if that is more, as each chunk reads the table
PIECES = 4096


def projected_loss(
    x: np.ndarray,
    table: np.ndarray,
    targets: np.ndarray,
    smoothing: float,
    is_frozen: bool = False,
    narrow: Narrow = np.asarray,
) -> tuple[np.ndarray, Backward]:
    """With logits = x table^T and q the smoothed target:  loss = log Z - sum(q logits), and dlogits = p - q.

    Only log Z and p need the logits, and those are made a chunk of rows at a time. The terms in q have closed forms,
    since q is one constant plus one spike. The gradient is made in the same pass, and backward only scales it;
    unless there are few rows. Then their logits are kept, and backward adds straight into the table's gradient.
    `narrow` rounds a product's inputs to bfloat16 if that was asked for, and otherwise does nothing.
    """
    (T, d), V = x.shape, len(table)
    spike, floor = 1 - smoothing, smoothing / V
    q_table = spike * table.take(targets, axis=0) + (floor and floor * column_sums(table))  # [T, d]: q @ table
    loss = -np.vecdot(x, q_table).sum(dtype=np.float64)

    differentiate, chunks = is_grad_enabled(), -(-T // max(CHUNK_ROWS, d))
    trains_table = differentiate and not is_frozen
    if waits := trains_table and 0 < T <= 2 * d:  # so few logits take less room than the gradient and a chunk
        chunks = 1
    dx = np.negative(q_table, out=q_table)
    dtable = np.zeros_like(table) if trains_table and not waits else None

    scratch = np.empty(V * -(-T // max(chunks, 1)), x.dtype)
    narrow_table = narrow(table)
    for chunk in range(chunks):
        rows = slice(T * chunk // chunks, T * (chunk + 1) // chunks)
        e = scratch[: V * len(x[rows])].reshape(-1, V)  # [rows, V]
        np.matmul(narrow(x[rows]), narrow_table.T, out=e)
        loss += np.sum(exponentiate(e), dtype=np.float64)
        Z = row_sums(e)[:, None]
        loss += np.log(Z).sum(dtype=np.float64)
        if differentiate:  # p = e / Z; dividing the thin matrices instead saves a pass over the wide one
            e = narrow(e)
            dx[rows] += e @ narrow_table / Z
        if dtable is not None:
            _add_product(dtable, e, narrow(x[rows] / Z))
    kept = (e, Z) if waits else None

    def backward(dloss: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        if not trains_table:
            return np.multiply(dx, dloss, out=dx), None
        buffer, thin = grad_buffer(1) if kept else None, x * dloss
        if dtable is None:
            total = np.zeros_like(table) if buffer is None else buffer
        else:
            total = np.multiply(dtable, dloss, out=dtable)
        if kept:
            _add_product(total, kept[0], narrow(thin / kept[1]))
        if floor:
            total -= floor * column_sums(thin)
        add_rows(total, targets, -spike * thin)
        return np.multiply(dx, dloss, out=dx), total if buffer is None else None

    return np.asarray(loss, x.dtype), backward


def _add_product(total: np.ndarray, wide: np.ndarray, thin: np.ndarray) -> None:
    """total += wide^T thin, some pieces of the table at a time."""
    for first in range(0, len(total), PIECES):
        total[first : first + PIECES] += wide[:, first : first + PIECES].T @ thin
