"""Errors for habits from NumPy and PyTorch that do not suit a Tensor. Nothing here computes anything."""

from typing import Any

NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


def check_keywords(function: str, others: dict[str, Any]) -> None:
    """Refuse the keywords that a function does not know. `np.sum(x)` calls `x.sum(out=None)`, which may pass."""
    for name, value in others.items():
        if name in NUMPY_KEYWORDS:
            raise TypeError(f"{function}: the keywords are NumPy's, so write {NUMPY_KEYWORDS[name]}= for {name}=")
        if name not in ("out", "dtype") or value is not None:
            raise TypeError(f"{function} of a Tensor takes no keyword {name!r}")
