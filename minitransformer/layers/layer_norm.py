"""Layer normalisation (Ba, Kiros and Hinton, 2016), which follows every sub-layer (section 3.1)."""

from autograd import Tensor, sqrt

EPSILON = 1e-5


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = EPSILON) -> Tensor:
    """gain * (x - mean) / sqrt(variance + epsilon) + bias, for each row of x [T, d]. The variance divides by d."""
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)  # [T, 1]
    return gain * centred / sqrt(variance + epsilon) + bias
