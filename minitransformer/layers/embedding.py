"""From token ids to vectors (section 3.4), and where in its sentence each one stands (section 3.5)."""

import math

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.layers.packing import START


def embedding(table: Tensor, ids: np.ndarray, is_scaled: bool = True) -> Tensor:
    """Look up ids [T] in the table [V, d], and scale by sqrt(d), to the size of the sinusoids. START gives zeros."""
    scale = np.where(ids == START, 0.0, math.sqrt(table.shape[1]) if is_scaled else 1.0)  # [T]
    return table[ids] * to_device(scale[:, None], table.device)


def sinusoids(positions: np.ndarray, d_model: int) -> np.ndarray:
    """PE(pos, 2i) = sin(pos / 10000^(2i / d_model)), and PE(pos, 2i + 1) is the cosine.  [T] -> [T, d].

    It is a formula and not a table, so no sentence is too long for it.
    """
    column = np.arange(d_model)
    angles = positions[:, None] / 10000 ** (2 * (column // 2) / d_model)
    return np.where(column % 2 == 0, np.sin(angles), np.cos(angles))
