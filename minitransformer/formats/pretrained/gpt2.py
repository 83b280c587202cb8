"""GPT-2 (Radford et al., 2019): the decoder alone, with pre-norm, GELU and learned positions."""

from typing import Any

import numpy as np

from minitransformer.config import ModelConfig
from minitransformer.formats.pretrained.family import Family
from minitransformer.formats.pretrained.tokenizers import JsonTokenizer, PretrainedTokenizer
from minitransformer.tasks.generation import TASK


class Gpt2(Family):
    task, title = TASK, "GPT-2"
    unused = r".*\.attn\.(masked_)?bias"  # the causal mask

    def model_config(self) -> ModelConfig:
        self.require("activation_function", "gelu_new", "gelu_pytorch_tanh")
        self.require("scale_attn_by_inverse_layer_idx", False)
        self.require("add_cross_attention", False)
        c, epsilon = self.theirs, self.theirs.get("layer_norm_epsilon", 1e-5)
        sizes = c["vocab_size"], c["n_layer"], c["n_embd"], c["n_head"], c.get("n_inner") or 4 * c["n_embd"]
        return ModelConfig(
            *sizes,
            dropout=c.get("resid_pdrop", 0.1),
            attention_dropout=c.get("attn_pdrop", 0.1),
            learned_positions=c["n_positions"],
            norm="pre",
            norm_kind="layer" if epsilon == 1e-5 else f"layer:epsilon={epsilon}",
            activation="gelu",
            tied=c.get("tie_word_embeddings", True),
            scale_embedding=False,
            scale_scores=c.get("scale_attn_weights", True),
            start_token=self.token("bos_token_id", c),
        )

    def tokenizer(self) -> PretrainedTokenizer:
        start, end = self.config.start_token, self.token("eos_token_id", self.theirs)
        return JsonTokenizer(self.files, self.config.vocab_size, start, end)

    def fill(self, model: Any) -> None:
        """Their matrices are [inputs, outputs], like ours. One of them holds W_Q, W_K and W_V side by side."""

        def weight(name: str, *tied: str) -> np.ndarray:
            return self.files.weight(f"transformer.{name}", name, *tied)

        def put(name: str, *ours: Any) -> None:
            """`ours` are a weight and its bias, or several such pairs that they store as one."""
            for kind, tensors in (("weight", ours[::2]), ("bias", ours[1::2])):
                for p, part in zip(tensors, np.array_split(weight(f"{name}.{kind}"), len(tensors), -1), strict=True):
                    self.put(p, part)

        self.put(model.embedding, weight("wte.weight", *["lm_head.weight"] * self.config.tied))
        if not self.config.tied:
            self.put(model.output.table, weight("lm_head.weight"))
        self.put(model.positions.table, weight("wpe.weight"))
        for n, layer in enumerate(model.decoder.layers):
            a, f = layer.self_attention, layer.feed_forward
            put(f"h.{n}.ln_1", layer.residual_1.norm.gain, layer.residual_1.norm.bias)
            put(f"h.{n}.attn.c_attn", a.W_Q, a.b_Q, a.W_K, a.b_K, a.W_V, a.b_V)
            put(f"h.{n}.attn.c_proj", a.W_O, a.b_O)
            put(f"h.{n}.ln_2", layer.residual_2.norm.gain, layer.residual_2.norm.bias)
            put(f"h.{n}.mlp.c_fc", f.W_1, f.b_1)
            put(f"h.{n}.mlp.c_proj", f.W_2, f.b_2)
        put("ln_f", model.decoder.norm.gain, model.decoder.norm.bias)
