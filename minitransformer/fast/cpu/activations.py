"""GELU and Swish, alone or as a gate, by the one formula in `fast/parts.py`."""

import numpy as np

from autograd import is_grad_enabled
from autograd.backend import Backward
from minitransformer.fast.parts import FLAT_BEYOND, Terms

BLOCK = 1 << 16  # elements; a block stays in a core's cache through all the passes


def activate(x: np.ndarray, terms: Terms) -> tuple[np.ndarray, Backward]:
    y, slope = _value_and_slope(x, terms)
    return y, lambda dy: (np.multiply(slope, dy, out=slope),)


def gate(h: np.ndarray, g: np.ndarray, terms: Terms) -> tuple[np.ndarray, Backward]:
    """y = f(h) g;  dh = dy f'(h) g, and dg = dy f(h)."""
    f, slope = _value_and_slope(h, terms)
    if not is_grad_enabled():
        return np.multiply(f, g, out=f), lambda dy: ()
    slope *= g
    return f * g, lambda dy: (np.multiply(slope, dy, out=slope), np.multiply(f, dy, out=f))


def _value_and_slope(x: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """The slope is Φ + 2 x Φ (1 - Φ) u'. It is made now, while x is in the cache, and x need not be kept."""
    y, slope = np.empty(x.shape, x.dtype), np.empty(x.shape if is_grad_enabled() else 0, x.dtype)
    slopes = tuple(2 * (2 * i + 1) * c for i, c in enumerate(terms))
    scratch = np.empty((3, min(BLOCK, x.size)), x.dtype)
    flat = x.reshape(-1), y.reshape(-1), slope.reshape(-1)
    for start in range(0, x.size, BLOCK):
        X, Y, S = (array[start : start + BLOCK] for array in flat)
        near, squares, phi = scratch[:, : len(X)]
        if terms[1:]:
            np.square(X.clip(-FLAT_BEYOND, FLAT_BEYOND, out=near), out=squares)
        np.tanh(_polynomial(terms, near if terms[1:] else X, squares, phi), out=phi)
        phi *= 0.5
        phi += 0.5
        np.multiply(X, phi, out=Y)
        if len(S):
            _polynomial(slopes, Y, squares, S)
            S *= np.subtract(1, phi, out=squares)
            S += phi
    return y, slope


def _polynomial(terms: Terms, factor: np.ndarray, squares: np.ndarray, out: np.ndarray) -> np.ndarray:
    """factor (terms[0] + terms[1] squares + ...), by Horner's rule."""
    np.multiply(squares if terms[1:] else factor, terms[-1], out=out)
    for i in reversed(range(len(terms) - 1)):
        out += terms[i]
        out *= squares if i else factor
    return out
