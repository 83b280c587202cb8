"""A fine-tuned model, as a folder for Transformers: in the family that it came from, with its own tokenizer."""

import json
from pathlib import Path
from typing import Any

from safetensors.numpy import save_file

from minitransformer.base import Model
from minitransformer.config import Search
from minitransformer.formats.pretrained import family_of
from minitransformer.formats.pretrained.files import WEIGHTS, Files


def write_transformers(model: Model, files: Files, folder: Path, search: Search) -> None:
    """Fill an empty folder. `files` are those that the run has kept of the pretrained model."""
    family = family_of(files)
    for name, content in files.small.items():
        (folder / name).write_bytes(content)
    documents: dict[str, Any] = {"config.json": family.their_config(model.config, search)}
    if "decoder_start_token_id" in family.theirs:
        ids = {name: x for name, x in family.generation.items() if name.endswith("_token_id")}
        stored = files.json(name) if (name := "generation_config.json") in files.small else ids
        documents[name] = stored | {"num_beams": search.beam, "length_penalty": search.alpha, "max_length": 512}
        documents[name].pop("_from_model_config", None)
    elif family.theirs["model_type"] == "llama" and "tokenizer_config.json" in files.small:
        generic = {
            "tokenizer_class": "PreTrainedTokenizerFast"
        }  # with GPT-2's, it would not follow all of tokenizer.json
        documents["tokenizer_config.json"] = files.json("tokenizer_config.json") | generic
    for name, content in documents.items():
        (folder / name).write_bytes(f"{json.dumps(content, indent=2)}\n".encode())
    save_file(family.their_weights(model), folder / WEIGHTS, {"format": "pt"})
    (folder / WEIGHTS).chmod((folder / "config.json").stat().st_mode)  # safetensors leaves it to its owner alone
