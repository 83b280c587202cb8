"""Dropout with the residual sum, and layer norm, as two ops; and RMSNorm."""

import numpy as np

from autograd.backend import Backward
from minitransformer.fast.cpu.sums import at_full_size, column_sums
from minitransformer.layers.dropout import keep_mask
from minitransformer.layers.layer_norm import EPSILON


def add(x: np.ndarray, y: np.ndarray, p: float, key: int) -> tuple[np.ndarray, Backward]:
    """s = x + dropout(y)."""
    if not p:
        return x + y, lambda ds: (ds, ds)
    scaled_mask = keep_mask(y.shape, p, key).astype(y.dtype)
    scaled_mask *= 1 / (1 - p)
    s = y * scaled_mask
    s += x
    return s, lambda ds: (ds, np.multiply(ds, scaled_mask, out=scaled_mask))


def norm(s: np.ndarray, gain: np.ndarray, bias: np.ndarray, epsilon: float = EPSILON) -> tuple[np.ndarray, Backward]:
    """out = gain z + bias, where z = (s - mean(s)) / std(s).

    With dz = gain dout:  ds = (dz - mean(dz) - z mean(dz z)) / std(s).
    """
    d = s.shape[1]
    z = at_full_size(s @ np.full(d, 1 / d, s.dtype), s)
    np.subtract(s, z, out=z)
    inverse_std = (1 / np.sqrt(np.vecdot(z, z) / d + epsilon))[:, None]
    z *= inverse_std
    out = z * gain
    out += bias

    def backward(dout: np.ndarray) -> tuple[np.ndarray, ...]:
        ds = dout * z
        dgain, gain_over_d = column_sums(ds), gain / d
        np.multiply(z, (ds @ gain_over_d)[:, None], out=z)  # z mean(dz z); z is ours, and this runs once
        np.multiply(dout, gain, out=ds)
        ds -= z
        ds -= (dout @ gain_over_d)[:, None]
        ds *= inverse_std
        return ds, dgain, column_sums(dout)

    return out, backward


def rms_norm(x: np.ndarray, gain: np.ndarray, epsilon: float) -> tuple[np.ndarray, Backward]:
    """out = gain z, where z = x / RMS(x). With dz = gain dout:  dx = (dz - z mean(dz z)) / RMS(x)."""
    inverse_rms = (1 / np.sqrt(np.vecdot(x, x) / x.shape[1] + epsilon))[:, None]
    z = x * inverse_rms

    def backward(dout: np.ndarray) -> tuple[np.ndarray, ...]:
        dx = dout * z
        dgain = column_sums(dx)
        np.multiply(z, (dx @ (gain / z.shape[1]))[:, None], out=z)
        np.multiply(dout, gain, out=dx)
        dx -= z
        dx *= inverse_rms
        return dx, dgain

    return z * gain, backward
