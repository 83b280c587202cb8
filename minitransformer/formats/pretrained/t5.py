"""T5 (Raffel et al., 2020): pre-norm, RMSNorm and relative positions, with no biases.

Version 1.1, as in Flan-T5, has a gate in its feed-forward layers, and a second table for its logits.
"""

from dataclasses import replace
from typing import Any

from minitransformer.config import ModelConfig, Search
from minitransformer.formats.pretrained.family import TRANSLATING, Family
from minitransformer.tasks.translation import TASK
from minitransformer.variations import relative

NAMES = {"embedding": "shared", "output.table": "lm_head"}
for side, last in (("encoder", 1), ("decoder", 2)):  # they number a layer's sub-layers
    ours, theirs = f"{side}.N", f"{side}.block.N.layer"
    NAMES |= {
        f"positions.tables.{side}": f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
        **{f"{ours}.self_attention.W_{x}": f"{theirs}.0.SelfAttention.{x.lower()}" for x in "QKVO"},
        **{f"{ours}.cross_attention.W_{x}": f"{theirs}.1.EncDecAttention.{x.lower()}" for x in "QKVO"},
        f"{ours}.feed_forward.W_1": f"{theirs}.{last}.DenseReluDense.wi",
        f"{ours}.feed_forward.activation.V": f"{theirs}.{last}.DenseReluDense.wi_1",
        f"{ours}.feed_forward.W_2": f"{theirs}.{last}.DenseReluDense.wo",
        **{f"{ours}.residual_{i + 1}.norm.gain": f"{theirs}.{i}.layer_norm" for i in range(3)},
        f"{side}.norm.gain": f"{side}.final_layer_norm",
    }
ACTIVATIONS = {"relu": ("relu", "relu"), "gated-gelu": ("geglu", "gelu_new")}  # our name, and their dense_act_fn


class T5(Family):
    task, title, names = TASK, "T5", NAMES
    tied = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
    unused = r"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.theirs = {"decoder_start_token_id": 0, "eos_token_id": 1, "feed_forward_proj": "relu"} | self.theirs
        if self.theirs["feed_forward_proj"] != "relu":
            self.names = {name: f"{x}_0" if x.endswith(".wi") else x for name, x in NAMES.items()}

    def settings(self) -> tuple[ModelConfig, Search]:
        c = self.theirs
        self.require("feed_forward_proj", *ACTIVATIONS)
        activation, their_name = ACTIVATIONS[c["feed_forward_proj"]]
        self.require("dense_act_fn", their_name)
        self.require("num_decoder_layers", c["num_layers"])
        self.require("relative_attention_num_buckets", relative.BUCKETS)
        self.require("relative_attention_max_distance", relative.FARTHEST)
        sizes = c["vocab_size"], c["num_layers"], c["d_model"], c["num_heads"], c["d_ff"]
        tasks = c.get("task_specific_params") or {}
        prefixes = {name: x["prefix"].strip() for name, x in tasks.items() if x.get("prefix")}
        prefix = prefixes.get("translation_en_to_de", "") if c.get("prefix") is None else c["prefix"].strip()
        is_scaled = c.get("scale_decoder_outputs", c.get("tie_word_embeddings", True))
        return ModelConfig(
            *sizes,
            **dict.fromkeys(("dropout", "attention_dropout", "relu_dropout"), c.get("dropout_rate", 0.1)),
            d_k=c["d_kv"],
            d_v=c["d_kv"],
            norm="pre",
            norm_kind=f"rms:epsilon={c.get('layer_norm_epsilon', 1e-6)}",
            positions="relative",
            activation=activation,
            biases=False,
            tied=is_scaled or "lm_head.weight" not in self.files.homes,  # Transformers 5 says "tied" of them all
            scale_embedding=False,
            scale_scores=False,
            scale_logits=is_scaled,
            start_token=self.token("decoder_start_token_id"),
        ), replace(TRANSLATING, prefix=prefix, known_prefixes=[*prefixes.values()])

    def their_config(self, config: ModelConfig, search: Search) -> dict[str, Any]:
        return super().their_config(config, search) | {"prefix": search.prefix and f"{search.prefix} "}
