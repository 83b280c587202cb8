"""SmolLM2-135M-Instruct, a small Llama by Hugging Face (Apache 2.0): for the learner's own code."""

from typing import Any

import numpy as np

from minitransformer.runs.loading import stored_model

NAME = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"

Turns = list[tuple[str, str]]  # who spoke ("user" or "assistant"), and what they said


def load() -> tuple[dict[str, Any], dict[str, np.ndarray], Any]:
    """Its config, its weights as float32 under their own names, and its tokenizer. The first call downloads 270 MB."""
    stored: Any = stored_model(NAME)
    return stored.family.theirs, {name: stored.files.weight(name) for name in stored.files.homes}, stored.tokenizer()


def prompt(tokenizer: Any, turns: Turns) -> list[int]:
    """The whole conversation, in the model's own template, up to where the assistant is about to speak."""
    ids, _ = tokenizer.template.encode([{"role": speaker, "content": words} for speaker, words in turns])
    return ids
