"""Which of the named parts have twins. Each device has its own code for them."""

import math
from inspect import unwrap

import numpy as np

from minitransformer.variations import gelu, swish
from minitransformer.variations.rms_norm import RMSNorm
from minitransformer.variations.rotary import Rotary
from minitransformer.variations.swiglu import GEGLU, SwiGLU

# GELU and Swish are each x Φ(x), with Φ(x) = (1 + tanh(u)) / 2. These are the factors of x, x^3, x^5 and so on in u.
Terms = tuple[float, ...]
SWISH: Terms = (0.5,)
GELU: Terms = (math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi))
FLAT_BEYOND = 7  # with more than one term, Φ is 0 or 1 from here on

# For each written function: the name of its twin in `twins.py`, and any terms.
WRITTEN: dict[object, tuple[str, Terms]] = {
    gelu.gelu: ("gelu", GELU),
    gelu.exact_gelu: ("gelu", gelu.TERMS),
    swish.swish: ("swish", SWISH),
    unwrap(SwiGLU.__call__): ("swiglu", SWISH),
    unwrap(GEGLU.__call__): ("swiglu", GELU),
    unwrap(RMSNorm.__call__): ("rms_norm", ()),
}
ROTATE = Rotary.rotate


def waves(theta: bytes, length: int) -> np.ndarray:
    """[length, 2, d_k]: rotary's cosines and sines, such that y = x cos + (x with its halves swapped) sin."""
    angles = np.arange(length)[:, None] * np.frombuffer(theta)
    return np.stack([np.hstack([np.cos(angles)] * 2), np.hstack([-np.sin(angles), np.sin(angles)])], axis=1)


def table_length(positions: np.ndarray) -> int:
    """A power of two, so that few tables are ever made."""
    return 1 << max(int(positions.max(initial=0)), 255).bit_length()
