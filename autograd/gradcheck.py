"""Check a backward against the definition of the derivative, (f(x + eps) - f(x - eps)) / (2 eps)."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from autograd import context
from autograd.backend import Array, device_of, is_floating, to_device
from autograd.derivatives import grad
from autograd.functions import op
from autograd.tensor import Tensor


class GradcheckError(AssertionError):
    """Backward and finite differences disagree."""


def gradcheck(
    function: Callable[..., Tensor | Sequence[Tensor]],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-6,
    rtol: float = 1e-4,
    max_elements: int | None = None,
    seed: int = 0,
    raise_exception: bool = True,
) -> bool:
    """Return True if the gradients of `function(*inputs)` match central differences; otherwise raise GradcheckError.

    >>> gradcheck(lambda x: x.tanh(), [Tensor([0.5, -1.0], requires_grad=True)])
    True

    Tensors that require a gradient are checked, and so are bare floating-point arrays. The check runs in float64 and
    leaves the inputs as they were. Outputs are weighted by a random cotangent, because weights of one hide faults:
    the plain sum of a softmax has gradient 0, whatever its backward does with the differences between elements.
    `max_elements` checks only so many random elements of each input.
    """
    values = inputs if isinstance(inputs, tuple | list) else [inputs]
    arguments = [Tensor(x, requires_grad=True) if device_of(x) and is_floating(x.dtype) else x for x in values]
    if not any(isinstance(x, Tensor) and x.requires_grad for x in arguments):
        raise ValueError("gradcheck has nothing to check: no input requires a gradient")
    find_mismatch = functools.partial(_mismatch, eps=eps, atol=atol, rtol=rtol, max_elements=max_elements, seed=seed)

    with ExitStack() as loans, context.recording(True):
        for x in arguments:  # in float32, rounding would drown a difference taken over so small a step
            if isinstance(x, Tensor) and is_floating(x.dtype):
                loans.callback(setattr, x, "_data", x.data)  # x gets its own array back at the end
                x._data = x.data.astype(np.float64, copy=False)
        mismatch = find_mismatch(function, arguments)
        if mismatch is None or not raise_exception:
            return mismatch is None

        # The whole is wrong. To name the part, run it once more and check each op alone, on the values that it saw.
        report = f"gradcheck failed for {getattr(function, '__name__', 'the function')}: {mismatch}"
        calls: list[Any] = []
        with context.set_to(context.trace, calls):
            function(*arguments)
        for part, seen, options in calls:
            copies = [Tensor(x.data, x.requires_grad) if isinstance(x, Tensor) else x for x in seen]
            if mismatch := find_mismatch(functools.partial(op(part), **options), copies):
                raise GradcheckError(f"{report}\nThe op at fault is {part.__name__}: {mismatch}")
        raise GradcheckError(f"{report}\nEach op passes alone: look for a detach(), a .data or a random number.")


def _mismatch(
    function: Any, arguments: list[Any], eps: float, atol: float, rtol: float, max_elements: int | None, seed: int
) -> str | None:
    """Describe the first element whose two derivatives differ, if there is one."""
    rng = np.random.default_rng(seed)

    def run() -> list[Tensor]:
        result = function(*arguments)
        outputs = list(result) if isinstance(result, tuple | list) else [result]
        if not all(isinstance(y, Tensor) for y in outputs):
            raise TypeError("gradcheck needs a function that returns Tensors; decorate an array function with @op")
        return outputs

    def outputs_after_nudge(x: Tensor, element: tuple[int, ...], step: float) -> list[Array]:
        original = x.data
        x._data = original.copy()  # x stays the same Tensor, so a function that reaches it through a model sees this
        x._data[element] += step
        outputs = [np.array(to_device(y.data, "cpu"), float) for y in run()]  # recorded: the function may call grad
        x._data = original
        return outputs

    outputs = run()
    cotangents = [rng.standard_normal(y.shape) for y in outputs]
    checked = {position: x for position, x in enumerate(arguments) if isinstance(x, Tensor) and x.requires_grad}
    seeds = [(y, to_device(dy, y.device)) for y, dy in zip(outputs, cotangents, strict=True) if y.requires_grad]
    gradients = grad([y for y, _ in seeds], list(checked.values()), [dy for _, dy in seeds], allow_unused=True)

    for (position, x), gradient in zip(checked.items(), gradients, strict=True):
        by_backward = np.zeros(x.shape) if gradient is None else to_device(gradient.data, "cpu")
        for flat_index in np.sort(rng.permutation(x.size)[:max_elements]):
            element = tuple(int(i) for i in np.unravel_index(flat_index, x.shape))
            above, below = outputs_after_nudge(x, element, eps), outputs_after_nudge(x, element, -eps)
            measured = 0.0
            for a, b, cotangent in zip(above, below, cotangents, strict=True):
                moved = a != b  # an output that stays at -inf, such as a masked score, has not moved
                measured += ((a[moved] - b[moved]) * cotangent[moved]).sum() / (2 * eps)
            if not (np.isfinite(measured) and abs(by_backward[element] - measured) <= atol + rtol * abs(measured)):
                return (
                    f"input {position}, element {element}: "
                    f"backward gives {by_backward[element]:.8g}, finite differences give {measured:.8g}"
                )
    return None
