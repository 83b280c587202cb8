"""Dropout (Srivastava et al., 2014; section 5.4).

The random choices are a hash of (seed, step, shard, site, element). So there is no generator whose state a checkpoint
must hold, and the plain and the fused code drop the very same elements, which lets tests compare them.
"""

import hashlib
import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from autograd import Tensor, array_module
from autograd.backend import Array


def dropout(x: Tensor, p: float, key: int) -> Tensor:
    """Zero each element with probability p, and scale up the others so that the expected value stays the same."""
    if p == 0:
        return x
    return x * keep_mask(x.shape, p, key, array_module(x.data)) / (1 - p)


def keep_mask(shape: tuple[int, ...], p: float, key: int, xp: ModuleType = np) -> Array:
    """True with probability 1 - p. The same 64-bit key always gives the same mask."""
    size = math.prod(shape)
    bits = xp.arange((size + 1) // 2, dtype=np.uint32)  # a counter; each hashed word will decide two elements
    # Multiplying carries a changed bit upwards and the shifts bring it back down, until it has touched all 32.
    bits *= np.uint32(0x9E3779B1)
    bits += np.uint32(key & 0xFFFFFFFF)
    bits ^= bits >> 16
    bits *= np.uint32(0x85EBCA6B)
    bits += np.uint32(key >> 32 & 0xFFFFFFFF)
    bits ^= bits >> 15
    bits *= np.uint32(0xC2B2AE35)
    bits ^= bits >> 16
    return (bits.view(np.uint16)[:size] >= drop_threshold(p)).reshape(shape)


def drop_threshold(p: float) -> int:
    """An element is dropped if its 16 random bits are below this."""
    return min(round(p * 2**16), 2**16 - 1)


class Noise:
    """Hands out a key to each place (site) where one forward pass applies dropout, in the order that they ask."""

    def __init__(self, seed: int = 0, step: int = 0, shard: int = 0) -> None:
        self.seed, self.step, self.shard, self.site = seed, step, shard, 0

    def next_key(self) -> int:
        self.site += 1
        counters = f"{self.seed} {self.step} {self.shard} {self.site}".encode()
        return int.from_bytes(hashlib.blake2b(counters, digest_size=8).digest(), "little")


class Drop(NamedTuple):
    """Dropout at one site: `dropout(x, *drop)`."""

    p: float
    key: int


NO_DROP = Drop(0.0, 0)
