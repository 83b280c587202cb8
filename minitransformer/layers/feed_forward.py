"""The position-wise feed-forward network (section 3.3)."""

from collections.abc import Callable

from autograd import Tensor, relu


def linear(x: Tensor, W: Tensor, b: Tensor | None) -> Tensor:
    """x W + b.  [T, d_in] -> [T, d_out]. Many later models have no b."""
    return x @ W if b is None else x @ W + b


def feed_forward(
    x: Tensor, W_1: Tensor, b_1: Tensor, W_2: Tensor, b_2: Tensor, drop: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """FFN(x) = max(0, x W_1 + b_1) W_2 + b_2  (equation 2).  [T, d] -> [T, d]. `drop` is dropout, not in the paper."""
    hidden = relu(linear(x, W_1, b_1))  # [T, d_ff]
    return linear(drop(hidden) if drop else hidden, W_2, b_2)
