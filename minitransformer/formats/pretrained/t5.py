"""T5 1.0 (Raffel et al., 2020): pre-norm, RMSNorm and relative positions, with no biases."""

from typing import Any

from minitransformer.config import ModelConfig, Search
from minitransformer.errors import UserError
from minitransformer.formats.pretrained.family import Family
from minitransformer.formats.pretrained.runners import STRETCH, PretrainedTranslator
from minitransformer.formats.pretrained.tokenizers import JsonTokenizer, PretrainedTokenizer
from minitransformer.model import Transformer
from minitransformer.sublayers import MultiHeadAttention
from minitransformer.tasks.translation import TASK
from minitransformer.variations import relative, rms_norm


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
        self.require("layer_norm_epsilon", rms_norm.EPSILON)
        self.require("relative_attention_num_buckets", relative.BUCKETS)
        self.require("relative_attention_max_distance", relative.FARTHEST)
        sizes = c["vocab_size"], c["num_layers"], c["d_model"], c["num_heads"], c["d_ff"]
        return ModelConfig(*sizes, d_k=c["d_kv"], d_v=c["d_kv"], norm="pre", norm_kind="rms", positions="relative")

    def tokenizer(self) -> PretrainedTokenizer:
        start, end = self.token("decoder_start_token_id", self.theirs, 0), self.token("eos_token_id", self.theirs, 1)
        return JsonTokenizer(self.files, self.config.vocab_size, start, end)

    def fill(self, model: Transformer) -> None:
        """Their matrices are [outputs, inputs], the transposes of ours. Our biases stay at zero."""
        put, weight = self.put, self.files.weight

        def put_attention(ours: MultiHeadAttention, name: str) -> None:
            put(ours.W_Q, weight(f"{name}.q.weight").T * self.config.head_widths[0] ** 0.5)  # T5 has no / sqrt(d_k)
            put(ours.W_K, weight(f"{name}.k.weight").T)
            put(ours.W_V, weight(f"{name}.v.weight").T)
            put(ours.W_O, weight(f"{name}.o.weight").T)

        table = weight("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
        self.put_unscaled_table(model, table)  # T5 divides its logits by sqrt(d_model) too
        for side, stack in (("encoder", model.encoder), ("decoder", model.decoder)):
            first = f"{side}.block.0.layer.0.SelfAttention"
            put(model.positions.tables[side], weight(f"{first}.relative_attention_bias.weight").T)
            for n, layer in enumerate(stack.layers):
                name, norms = f"{side}.block.{n}.layer", [layer.norm_1, layer.norm_2]
                put_attention(layer.self_attention, f"{name}.0.SelfAttention")
                if side == "decoder":
                    put_attention(layer.cross_attention, f"{name}.1.EncDecAttention")
                    norms.append(layer.norm_3)
                put(layer.feed_forward.W_1, weight(f"{name}.{len(norms) - 1}.DenseReluDense.wi.weight").T)
                put(layer.feed_forward.W_2, weight(f"{name}.{len(norms) - 1}.DenseReluDense.wo.weight").T)
                for i, norm in enumerate(norms):
                    put(norm.part.gain, weight(f"{name}.{i}.layer_norm.weight"))
            put(stack[-1].part.gain, weight(f"{side}.final_layer_norm.weight"))

    def runner(self, model: Any, tokenizer: PretrainedTokenizer, threads: int | None) -> PretrainedTranslator:
        """T5's paper searches as ours does, with beam 4 and alpha 0.6."""
        translator = PretrainedTranslator(model, tokenizer, threads, defaults=Search(stretch=STRETCH, split_lines=True))
        tasks = self.theirs.get("task_specific_params") or {}
        translator.known_prefixes = tuple(x["prefix"].strip() for x in tasks.values() if x.get("prefix"))
        translator.prefix = tasks.get("translation_en_to_de", {}).get("prefix", "").strip()
        return translator
