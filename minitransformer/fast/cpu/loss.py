"""The projection to the vocabulary and the smoothed cross-entropy, as one op that never holds all the logits."""

import numpy as np

from autograd import is_grad_enabled
from autograd.backend import Backward
from minitransformer.fast.cpu.sums import add_rows, column_sums, exponentiate, row_sums

CHUNK_ROWS = 256  # few, so that the logits stay in the cache; but d if that is more, as each chunk reads the table
PIECES = 8192  # of the table, whose gradient is made at a time


def projected_loss(
    x: np.ndarray, table: np.ndarray, targets: np.ndarray, smoothing: float, is_frozen: bool = False
) -> tuple[np.ndarray, Backward]:
    """With logits = x table^T and q the smoothed target:  loss = log Z - sum(q logits), and dlogits = p - q.

    Only log Z and p need the logits, and those are made a chunk of rows at a time. The terms in q have closed forms,
    since q is one constant plus one spike. The gradient is made in the same pass, and backward only scales it.
    """
    (T, d), V = x.shape, len(table)
    spike, floor = 1 - smoothing, smoothing / V
    q_table = spike * table.take(targets, axis=0) + (floor and floor * column_sums(table))  # [T, d]: q @ table
    loss = -np.vecdot(x, q_table).sum(dtype=np.float64)

    if differentiate := is_grad_enabled():
        dx = np.negative(q_table, out=q_table)
    if trains_table := differentiate and not is_frozen:
        dtable, dtable_part = np.empty_like(table), np.empty_like(table[:PIECES])
        dtable[...] = -floor * column_sums(x)
        add_rows(dtable, targets, -spike * x)

    chunks = -(-T // max(CHUNK_ROWS, d))
    scratch = np.empty(V * min(T, max(CHUNK_ROWS, d)), x.dtype)
    for chunk in range(chunks):
        rows = slice(T * chunk // chunks, T * (chunk + 1) // chunks)
        e = scratch[: V * len(x[rows])].reshape(-1, V)  # [rows, V]
        np.matmul(x[rows], table.T, out=e)
        loss += np.sum(exponentiate(e), dtype=np.float64)
        Z = row_sums(e)[:, None]
        loss += np.log(Z).sum(dtype=np.float64)
        if differentiate:  # p = e / Z; dividing the thin matrices instead saves a pass over the wide one
            dx[rows] += e @ table / Z
        if trains_table:
            thin = x[rows] / Z
            for first in range(0, V, PIECES):
                some = slice(first, first + PIECES)
                dtable[some] += np.matmul(e[:, some].T, thin, out=dtable_part[: V - first])

    def backward(dloss: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return np.multiply(dx, dloss, out=dx), np.multiply(dtable, dloss, out=dtable) if trains_table else None

    return np.asarray(loss, x.dtype), backward
