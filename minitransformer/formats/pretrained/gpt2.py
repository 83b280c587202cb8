"""GPT-2 (Radford et al., 2019): the decoder alone, with pre-norm, GELU and learned positions."""

from minitransformer.config import ModelConfig, Search
from minitransformer.formats.pretrained.family import Family
from minitransformer.tasks.generation import TASK

NAMES = {
    "embedding": "transformer.wte",
    "positions.table": "transformer.wpe",
    "decoder.N.residual_1.norm.gain": "transformer.h.N.ln_1",
    **{f"decoder.N.self_attention.W_{x}": "transformer.h.N.attn.c_attn" for x in "QKV"},
    "decoder.N.self_attention.W_O": "transformer.h.N.attn.c_proj",
    "decoder.N.residual_2.norm.gain": "transformer.h.N.ln_2",
    "decoder.N.feed_forward.W_1": "transformer.h.N.mlp.c_fc",
    "decoder.N.feed_forward.W_2": "transformer.h.N.mlp.c_proj",
    "decoder.norm.gain": "transformer.ln_f",
    "output.table": "lm_head",
}


class Gpt2(Family):
    task, title, names, transposes = TASK, "GPT-2", NAMES, False
    tied, unused = ("lm_head.weight",), r".*\.attn\.(masked_)?bias"  # the causal mask

    def settings(self) -> tuple[ModelConfig, Search]:
        self.require("activation_function", "gelu_new", "gelu_pytorch_tanh")
        self.require("scale_attn_by_inverse_layer_idx", False)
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
            start_token=self.token("bos_token_id"),
        ), Search(context=c["n_positions"])

    def stored_as(self, name: str) -> list[str]:
        return [name, name.removeprefix("transformer.")]
