"""What came after the paper, a file each. Each is registered just as a part of your own would be."""

from minitransformer.variations import (
    cosine,
    gelu,
    moe,
    muon,
    relative,
    rms_norm,
    rotary,
    swiglu,
    swish,
    window,
    z_loss,
)

__all__ = ["cosine", "gelu", "moe", "muon", "relative", "rms_norm", "rotary", "swiglu", "swish", "window", "z_loss"]
