"""What every format needs: a check that it can hold the model, and the weights as plain arrays."""

from dataclasses import fields, replace

import numpy as np

from autograd import Tensor
from autograd.backend import to_device
from minitransformer.config import ModelConfig
from minitransformer.errors import UserError, flag
from minitransformer.tasks.translation.translator import EXTRA_LENGTH, MAX_SOURCE_TOKENS

MAX_POSITIONS = MAX_SOURCE_TOKENS + EXTRA_LENGTH  # both formats look their sinusoids up in a table of fixed length

# The settings that the writers carry over. A new one is refused until they learn it, so none is dropped by oversight.
KNOWN_SETTINGS = {"vocab_size", "layers", "d_model", "heads", "d_ff", "norm"}
KNOWN_SETTINGS |= {"dropout", "attention_dropout", "relu_dropout", "embedding_init"}  # these act only in training


def check_settings(config: ModelConfig, format_name: str) -> None:
    if config.d_model / config.heads == config.head_widths[0] == config.head_widths[1]:
        config = replace(config, d_k=None, d_v=None)  # the usual widths, even if they were given as flags
    for setting in fields(config):
        value = getattr(config, setting.name)
        if setting.name not in KNOWN_SETTINGS and value != setting.default:
            raise UserError(
                f"--format {format_name} cannot express {flag(setting.name)} {value}; "
                "export a run that was trained without that option"
            )


def float32(parameter: Tensor) -> np.ndarray:
    """On the CPU. It may be the parameter's own memory, so it is only to be read."""
    return to_device(parameter.data, "cpu").astype(np.float32, copy=False)
