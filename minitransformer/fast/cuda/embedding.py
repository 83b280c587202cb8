"""Embedding, positions and dropout, as one op."""

import numpy as np

from autograd.backend import Array, Backward
from minitransformer.fast.cuda.arrays import Gradients, dense, empty, upload
from minitransformer.fast.cuda.launch import PACK, THREADS, blocks_for, dropout_arguments, kernel


def embed(
    table: Array,
    *,
    vectors: Array,
    ids: np.ndarray,
    positions: np.ndarray,
    p: float,
    key: int,
    dtype: np.dtype,
    is_scaled: bool = True,
) -> tuple[Array, Backward]:
    rows, d = len(ids), table.shape[1]
    size = d**0.5 if is_scaled else 1.0
    (on_device, places), x, dropout = upload(ids, positions), empty(rows, d, dtype), dropout_arguments(p, key)
    kernel("embedding.cu", "embed_forward", dtype)(
        *(blocks_for(x.size, THREADS * PACK), THREADS),
        *(dense(table), on_device, dense(vectors), places, x, rows, d, size, *dropout),
    )

    def backward(dx: Array) -> list[Array | None]:
        gradients = Gradients(1)
        kernel("embedding.cu", "embed_backward", dtype)(
            *(blocks_for(dx.size, THREADS), THREADS),
            *(dense(dx), on_device, gradients.sum_for(0, table.shape), rows, d, size, *dropout),
        )
        return gradients.returned

    return x, backward
