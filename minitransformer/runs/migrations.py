"""What earlier releases stored, as this one would have stored it. No other file knows a run's older formats.

Format 3 gave each residual connection a norm of its own, and so changed some weights' names.
"""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from minitransformer.files.storage import Damaged, format_of, load_arrays
from minitransformer.optim import laid_out
from minitransformer.parts import SETTINGS

OLD_PARTS = {  # those that the library had
    "activation": ("relu", "gelu", "swish", "swiglu"),
    "norm": ("layer", "rms"),
    "positions": ("sinusoidal", "rotary", "relative"),
    "attention": ("dot-product",),
    "optimizer": ("adam", "muon"),
}
OLD_NAMES = {
    r"^(\w+\.\d+)\.norm_(\d)\.(?:part\.)?": r"\1.residual_\2.norm.",
    r"^(encoder|decoder)\.\d+\.(?:part\.|(?=(?:gain|bias)$))": r"\1.norm.",  # the last norm was numbered as a layer
    r"^(\w+\.\d+\.(?:self|cross)_attention\.attention)\.": r"\1.part.",
    r"^positions$": "positions.table",
}


def current_config(stored: dict[str, Any], version: int, weights: Path) -> dict[str, Any]:
    if version == 1:  # it did not record whether its lines were single sentences; those average under 50 tokens
        state = {"tokens": 0, "sentences": 0}
        with suppress(FileNotFoundError, Damaged, KeyError):
            state = load_arrays(weights, None)[1]["state"]
        stored["search"] = stored.get("search", {}) | {"split_lines": state["tokens"] < 50 * state["sentences"]}
    if version <= 2:
        stored["has_full_record"] = stored.pop("first_format", version) > 1
        settings = stored["model"] | stored["training"]
        own = [kind for kind, ours in OLD_PARTS.items() if settings.get(SETTINGS[kind], ours[0]) not in ours]
        ours = [f"the {kind} part" for kind in OLD_PARTS if kind not in own]  # they have a fingerprint only if edited
        stored["formulas"] = {name: x for name, x in stored.get("formulas", {}).items() if name not in ours}
        stored["own_parts"] = own
    return stored


def read_weights(path: Path, prefix: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """As `load_arrays`. A run that was resumed holds files of several formats."""
    weights, info = load_arrays(path, prefix)
    if info and "loss" not in info:  # format 1 has the loss of each checkpoint; an average's is in its words, rounded
        losses = [validation[1] for validation in info.get("state", {}).get("validations", [])]
        rounded = re.findall(r"average .*\(validation loss ([\d.]+)\)", info.get("weights", ""))
        info["loss"] = min([*losses, *(float(x) - 0.0005 for x in rounded)], default=math.inf)
    return ({_renamed(name): x for name, x in weights.items()} if format_of(path) <= 2 else weights), info


def read_optimizer(path: Path) -> dict[str, np.ndarray]:
    state = load_arrays(path, "optimizer.")[0]
    if format_of(path) > 2:
        return state
    sizes = {_renamed(name): x.size for name, x in sorted(load_arrays(path, "model.")[0].items())}
    state = laid_out(state, sizes, dict(sorted(sizes.items())))
    return {_renamed(name) + colon + key: state[x] for x in state for name, colon, key in [x.partition(":")]}


def _renamed(name: str) -> str:
    for old, new in OLD_NAMES.items():
        name = re.sub(old, new, name)
    return name
