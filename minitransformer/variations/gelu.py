"""The Gaussian error linear unit (Hendrycks and Gimpel, 2016): a ReLU with a rounded corner, as in BERT and GPT-2."""

import math

from autograd import Tensor, tanh
from minitransformer.parts import register

TERMS = (0.79788453, 0.036333792, -3.2855961e-05, -5.5310824e-05, 3.9781116e-06, -1.339896e-07, 1.8178703e-09)


@register("activation", "gelu")
def gelu(x: Tensor) -> Tensor:
    """x Φ(x), where Φ(x) is the chance that a standard normal number is below x. This is the paper's tanh form."""
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@register("activation", "exact-gelu")
def exact_gelu(x: Tensor) -> Tensor:
    """BERT's. The form above has two odd powers of x, and is off by up to 5e-4. Seven, fitted to Φ, are within 1e-7."""
    near = x.clip(-7, 7)  # beyond this, Φ is 0 or 1
    return 0.5 * x * (1 + tanh(sum(c * near ** (2 * i + 1) for i, c in enumerate(TERMS))))
