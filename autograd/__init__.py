"""Reverse-mode automatic differentiation on NumPy or CuPy arrays.

>>> x = Tensor(3.0, requires_grad=True)
>>> (x * x).backward()
>>> float(x.grad)
6.0
"""

from autograd.backend import array_module
from autograd.context import grad_buffer, is_grad_enabled, needs_grad, no_grad
from autograd.derivatives import grad
from autograd.drawing import draw_graph
from autograd.functions import (
    broadcast_to,
    clip,
    concatenate,
    cos,
    exp,
    log,
    log_softmax,
    matmul,
    maximum,
    minimum,
    op,
    pad,
    relu,
    sigmoid,
    sin,
    softmax,
    softplus,
    sqrt,
    stack,
    tanh,
    where,
)
from autograd.gradcheck import GradcheckError, gradcheck
from autograd.tensor import Tensor

__all__ = [
    "GradcheckError",
    "Tensor",
    "array_module",
    "broadcast_to",
    "clip",
    "concatenate",
    "cos",
    "draw_graph",
    "exp",
    "grad",
    "grad_buffer",
    "gradcheck",
    "is_grad_enabled",
    "log",
    "log_softmax",
    "matmul",
    "maximum",
    "minimum",
    "needs_grad",
    "no_grad",
    "op",
    "pad",
    "relu",
    "sigmoid",
    "sin",
    "softmax",
    "softplus",
    "sqrt",
    "stack",
    "tanh",
    "where",
]
