"""z-loss (Chowdhery et al., 2022), as in PaLM: weight * log(Z)^2, where Z is the sum that softmax divides by.

Adding one number to all the logits changes no probability, so they are free to drift to where rounding is coarse.
This term holds log Z near 0.
"""

import numpy as np

from autograd import Tensor, exp, log
from minitransformer.parts import register


@register("loss", "z-loss")
def z_loss(logits: Tensor, targets: np.ndarray, weight: float = 1e-4) -> Tensor:
    """[T, V] -> [T]."""
    top = logits.max(-1).detach()  # taken out before exp, which would overflow
    log_Z = top + log(exp(logits - top[:, None]).sum(-1))
    return weight * log_Z**2
