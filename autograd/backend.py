"""Where an array lives: NumPy on the CPU, or CuPy on a GPU. The data decides, never a global setting."""

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray; a Tensor while an op is replayed for a second derivative
Backward: TypeAlias = Callable[[Array], Sequence[Array | None]]  # the output's gradient -> one gradient for each input
ArrayOp: TypeAlias = Callable[..., tuple[Array, Backward]]  # arrays -> the output, and its backward
Axis: TypeAlias = int | tuple[int, ...] | None


def device_of(x: object) -> str | None:
    """Return "cpu" or "cuda" for an array, and None for anything else, such as a number."""
    if isinstance(x, np.ndarray):
        return "cpu"
    cupy = sys.modules.get("cupy")  # if nobody has imported CuPy, x cannot be one of its arrays
    return "cuda" if cupy and isinstance(x, cupy.ndarray) else None


def array_module(*arrays: Array) -> Any:
    """Return the module whose functions work on these arrays: `numpy`, `cupy` or, for Tensors, `autograd.functions`."""
    for x in arrays:
        if hasattr(x, "requires_grad"):
            return sys.modules["autograd.functions"]
    return sys.modules["cupy"] if "cuda" in map(device_of, arrays) else np


def check_same_device(name: str, values: Iterable[object]) -> None:
    """Refuse to mix devices: a silent copy between them would cost more than the arithmetic."""
    if {"cpu", "cuda"} <= set(map(device_of, values)):
        raise ValueError(f"{name}: one operand is on the cpu and another on cuda; move one with .to(device)")


def to_device(x: Array, device: str) -> Array:
    """Return the array on "cpu" or "cuda", copying it only if it is not there yet."""
    if device == "cpu":
        return x.get() if device_of(x) == "cuda" else x
    if device != "cuda":
        raise ValueError(f"unknown device {device!r}; use 'cpu' or 'cuda'")
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise RuntimeError("the cuda device needs CuPy; install the extra `cuda12` or `cuda13`") from error
    if not cupy.cuda.is_available():
        raise RuntimeError("CuPy finds no GPU; check the driver with nvidia-smi")
    return cupy.asarray(x)


def is_floating(dtype: np.dtype) -> bool:
    """Only floating-point values have gradients. NumPy does not count bfloat16 among its own floats."""
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")


def widened(x: Array) -> Array:
    """Sums and counts need float32 at least. In float16, 2,048 + 1 is 2,048, and 70,000 is infinite."""
    return x.astype(np.float32) if x.dtype.itemsize < 4 and is_floating(x.dtype) else x
