"""Low-rank adaptation (Hu et al., 2021): h = x W + (alpha / r) x A B, where W is frozen and only A and B are trained.

W is [d_in, d_out], while A is [d_in, r] and B is [r, d_out], with a rank r as small as 8. That is about a hundredth of
the weights. The others need no gradient, no moments in Adam, and no place in a checkpoint.
"""

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.module import Module, normal
from minitransformer.sublayers import FeedForward, MultiHeadAttention
from minitransformer.variations.swiglu import Gated

ALPHA = 16  # dividing it by r lets one learning rate suit every rank
PROJECTIONS = {MultiHeadAttention: ("W_Q", "W_K", "W_V", "W_O"), FeedForward: ("W_1", "W_2"), Gated: ("V",)}


class LoRA(Module):
    """It takes the place of a matrix W, and answers `x @ W` for it."""

    __array_ufunc__ = None  # NumPy's sign that `x @ self` is left to __rmatmul__

    def __init__(self, W: Tensor, rank: int, rng: np.random.Generator) -> None:
        self.W, self.scale = W, ALPHA / rank
        A, B = normal(rng, (len(W), rank), std=(3 * len(W)) ** -0.5).data, np.zeros((rank, W.shape[1]))
        # With B at 0, training starts from just what W does.
        self.A, self.B = (Tensor(to_device(x.astype(W.dtype), W.device), requires_grad=True) for x in (A, B))

    def __rmatmul__(self, x: Tensor) -> Tensor:
        return x @ self.W + self.scale * (x @ self.A @ self.B)  # [T, d_in] -> [T, d_out]


def add_adapters(model: Module, rank: int, seed: int = 0, but: tuple[str, ...] = ()) -> dict[str, Tensor]:
    """Adapt each projection in the layers. Freeze and return the model's own weights, `but` those that begin so."""
    rng, own = np.random.default_rng([seed, 2]), {p for p in model.parameters() if p.requires_grad}
    for _, module in list(model.named_modules()):
        for name in (name for kind, names in PROJECTIONS.items() if isinstance(module, kind) for name in names):
            if isinstance(W := getattr(module, name, None), Tensor):
                setattr(module, name, LoRA(W, rank, rng))
    frozen = {name: p for name, p in model.named_parameters() if p in own and not name.startswith(but)}
    for p in frozen.values():
        p.requires_grad = False
    return frozen


def merge_adapters(model: Module) -> None:
    """W + (alpha / r) A B is an ordinary matrix again, so the tuned model is no slower than the one it came from."""
    for _, module in list(model.named_modules()):
        for name, x in vars(module).items():
            if isinstance(x, LoRA):
                x.W.data += x.scale * (x.A.data @ x.B.data)
                setattr(module, name, x.W)
