"""Llama (Touvron et al., 2023), as in SmolLM2: the decoder alone, with RMSNorm, rotary positions and SwiGLU."""

from minitransformer.config import ModelConfig, Search
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.family import Family
from minitransformer.formats.pretrained.tokenizers import JsonTokenizer, PretrainedTokenizer
from minitransformer.tasks.generation import TASK

NAMES = {
    "embedding": "model.embed_tokens",
    "decoder.N.residual_1.norm.gain": "model.layers.N.input_layernorm",
    **{f"decoder.N.self_attention.W_{x}": f"model.layers.N.self_attn.{x.lower()}_proj" for x in "QKVO"},
    "decoder.N.residual_2.norm.gain": "model.layers.N.post_attention_layernorm",
    "decoder.N.feed_forward.W_1": "model.layers.N.mlp.gate_proj",
    "decoder.N.feed_forward.activation.V": "model.layers.N.mlp.up_proj",
    "decoder.N.feed_forward.W_2": "model.layers.N.mlp.down_proj",
    "decoder.norm.gain": "model.norm",
    "output.table": "lm_head",
}


class Llama(Family):
    task, title, names = TASK, "Llama", NAMES
    tied, unused = ("lm_head.weight",), r".*\.rotary_emb\.inv_freq"

    def settings(self) -> tuple[ModelConfig, Search]:
        c, name = self.theirs, "rope_scaling" if self.theirs.get("rope_scaling") else "rope_parameters"
        rope = {"rope_theta": c.get("rope_theta", 10_000)} | (c.get(name) or {})
        if rope.keys() - {"rope_theta", "rope_type"} or rope.get("rope_type", "default") != "default":
            raise UserError(f"{self.files.name} has {name} {c[name]}; only plain rotary positions can be converted")
        self.require("hidden_act", "silu", "swish")
        self.require("rope_interleaved", False)
        self.require("partial_rotary_factor", 1)
        self.require("mlp_bias", biases := c.get("attention_bias", False))
        sizes = c["vocab_size"], c["num_hidden_layers"], c["hidden_size"], c["num_attention_heads"]
        return ModelConfig(
            *sizes,
            d_ff=c["intermediate_size"],
            dropout=0.0,
            attention_dropout=c.get("attention_dropout") or 0.0,
            d_k=c.get("head_dim"),
            d_v=c.get("head_dim"),
            kv_heads=c.get("num_key_value_heads"),
            norm="pre",
            norm_kind=f"rms:epsilon={c.get('rms_norm_eps', 1e-6)}",
            positions=f"rotary:base={rope['rope_theta']}",
            activation="swiglu",
            biases=biases,
            tied=c.get("tie_word_embeddings", False),
            scale_embedding=False,
            start_token=self.token("bos_token_id"),
        ), Search(context=c.get("max_position_embeddings", 2048))

    def tokenizer(self, config: ModelConfig) -> PretrainedTokenizer:
        end = self.token("eos_token_id", self.generation)
        return JsonTokenizer(self.files, self.theirs["vocab_size"], config.start_token, end)
