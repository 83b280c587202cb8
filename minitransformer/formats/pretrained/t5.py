"""T5 1.0 (Raffel et al., 2020): pre-norm, RMSNorm and relative positions, with no biases."""

from dataclasses import replace
from typing import Any

from minitransformer.config import ModelConfig
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.family import TRANSLATING, Family
from minitransformer.formats.pretrained.tokenizers import JsonTokenizer, PretrainedTokenizer
from minitransformer.sublayers import MultiHeadAttention
from minitransformer.tasks.translation import TASK
from minitransformer.variations import relative


class T5(Family):
    task, title = TASK, "T5"
    expects_prefix = True
    unused = r"decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"

    def model_config(self) -> ModelConfig:
        c = self.theirs
        is_untied = False in (c.get("tie_word_embeddings"), c.get("scale_decoder_outputs"))
        if is_untied or c.get("feed_forward_proj", "relu") != "relu":
            raise UserError(
                f"{self.files.name} is a T5 1.1 or Flan-T5, with gated layers or a second table for its logits; "
                "only T5 1.0 can be converted, such as hf:google-t5/t5-small"
            )
        self.require("num_decoder_layers", c["num_layers"])
        self.require("relative_attention_num_buckets", relative.BUCKETS)
        self.require("relative_attention_max_distance", relative.FARTHEST)
        sizes = c["vocab_size"], c["num_layers"], c["d_model"], c["num_heads"], c["d_ff"]
        tasks = c.get("task_specific_params") or {}
        prefixes = {name: x["prefix"].strip() for name, x in tasks.items() if x.get("prefix")}
        self.search = replace(
            TRANSLATING, prefix=prefixes.get("translation_en_to_de", ""), known_prefixes=[*prefixes.values()]
        )
        return ModelConfig(
            *sizes,
            **dict.fromkeys(("dropout", "attention_dropout", "relu_dropout"), c.get("dropout_rate", 0.1)),
            d_k=c["d_kv"],
            d_v=c["d_kv"],
            norm="pre",
            norm_kind=f"rms:epsilon={c.get('layer_norm_epsilon', 1e-6)}",
            positions="relative",
            biases=False,
            scale_embedding=False,
            scale_scores=False,
            scale_logits=True,
            start_token=self.token("decoder_start_token_id", c, 0),
        )

    def tokenizer(self) -> PretrainedTokenizer:
        start, end = self.config.start_token, self.token("eos_token_id", self.theirs, 1)
        return JsonTokenizer(self.files, self.config.vocab_size, start, end)

    def fill(self, model: Any) -> None:
        """Their matrices are [outputs, inputs], the transposes of ours."""
        put, weight = self.put, self.files.weight

        def put_attention(ours: MultiHeadAttention, name: str) -> None:
            put(ours.W_Q, weight(f"{name}.q.weight").T)
            put(ours.W_K, weight(f"{name}.k.weight").T)
            put(ours.W_V, weight(f"{name}.v.weight").T)
            put(ours.W_O, weight(f"{name}.o.weight").T)

        table = weight("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
        put(model.embedding, table)
        for side, stack in (("encoder", model.encoder), ("decoder", model.decoder)):
            first = f"{side}.block.0.layer.0.SelfAttention"
            put(model.positions.tables[side], weight(f"{first}.relative_attention_bias.weight").T)
            for n, layer in enumerate(stack.layers):
                name, norms = f"{side}.block.{n}.layer", [layer.residual_1.norm, layer.residual_2.norm]
                put_attention(layer.self_attention, f"{name}.0.SelfAttention")
                if side == "decoder":
                    put_attention(layer.cross_attention, f"{name}.1.EncDecAttention")
                    norms.append(layer.residual_3.norm)
                put(layer.feed_forward.W_1, weight(f"{name}.{len(norms) - 1}.DenseReluDense.wi.weight").T)
                put(layer.feed_forward.W_2, weight(f"{name}.{len(norms) - 1}.DenseReluDense.wo.weight").T)
                for i, norm in enumerate(norms):
                    put(norm.gain, weight(f"{name}.{i}.layer_norm.weight"))
            put(stack.norm.gain, weight(f"{side}.final_layer_norm.weight"))
