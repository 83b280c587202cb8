"""llama.cpp's side of a race: a Llama's weights in 16 bits, timed by llama.cpp's own benchmark."""

import json
import subprocess
from pathlib import Path

from benchmarks.pretrained_sides import Tuning, their_model
from benchmarks.race import Side

PROGRAM = "llama-batched-bench"


def _write_gguf(name: str, path: Path) -> None:
    """The program reads random ids, so the file needs no tokenizer, and its heads need not be in llama.cpp's order."""
    import gguf

    model, file = their_model(Tuning(name, 1)), gguf.GGUFWriter(path, "llama")
    c = model.config
    file.add_tokenizer_model("none")
    file.add_vocab_size(c.vocab_size)
    file.add_context_length(c.max_position_embeddings)
    file.add_block_count(c.num_hidden_layers)
    file.add_embedding_length(c.hidden_size)
    file.add_feed_forward_length(c.intermediate_size)
    file.add_head_count(c.num_attention_heads)
    file.add_head_count_kv(c.num_key_value_heads)
    file.add_layer_norm_rms_eps(c.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, c.num_hidden_layers)
    for key, p in model.named_parameters():
        file.add_tensor(str(names.get_name(key, [".weight"])), (p.half() if p.ndim > 1 else p).detach().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def writing(name: str, folder: Path, threads: int, prompt_tokens: int, tokens: int) -> Side:
    """A turn gives the seconds that the program reports, which leave out its start."""
    _write_gguf(name, path := folder / "model.gguf")

    def write(prompts: list[str]) -> float:
        flags = {"-m": path, "-t": threads, "-c": 4096, "-npp": prompt_tokens, "-ntg": tokens, "-npl": len(prompts)}
        command = [PROGRAM, "--output-format", "jsonl", *(str(x) for flag in flags.items() for x in flag)]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        return next(json.loads(line)["t"] for line in lines if line.startswith(b"{"))

    return Side(write)
