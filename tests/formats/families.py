"""Small random models of every family, made and saved by Transformers."""

import io
import json
from collections import Counter

import pytest
import sentencepiece

from minitransformer.data.grammar import synthetic_corpus

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

(PAIRS,) = synthetic_corpus((300,))
ENGLISH, GERMAN = map(list, zip(*PAIRS, strict=True))
TEMPLATE = """{% for message in messages %}
  {% if message.role == "system" and not loop.first %}{{ raise_exception("it must come first") }}{% endif %}
{{ bos_token + message.role }}
{% set said = message.content | trim + eos_token %}
{% if message.role == "assistant" %}{% generation %}{{ said }}{% endgeneration %}{% else %}{{ said }}{% endif %}

{% endfor %}
{% if add_generation_prompt %}
{{ bos_token }}assistant
{% endif %}"""


def saved(model, tokenizer, folder, **options):
    """Every weight is drawn anew from one seed, and made to matter, the biases and gains too."""
    torch.manual_seed(0)
    for name, p in [*model.named_parameters(), *model.named_buffers()]:
        if p.is_floating_point() and "embed_positions" not in name:
            p.data.copy_(0.3 * torch.randn_like(p) + (p.ndim == 1 and name.endswith("weight")))
    model.save_pretrained(folder, **options)
    tokenizer.save_pretrained(folder)
    return folder


def random_t5(folder, dtype=torch.float32, settings=None, **options):
    """Its vocabulary is counted, because the one that `tokenizers` would learn differs from run to run."""
    text = " ".join(ENGLISH + GERMAN)
    words = [f"▁{word}" for word, _ in Counter(text.split()).most_common(90)]
    vocab = [(x, -1.0) for x in ["<pad>", "</s>", "<unk>", *sorted(set(text.replace(" ", "▁"))), *words]]
    sizes = {"d_model": 12, "d_kv": 5, "d_ff": 20, "num_layers": 2, "num_heads": 3, "decoder_start_token_id": 0}
    config = transformers.T5Config(vocab_size=len(vocab) + 3, **sizes, **settings or {})
    model = transformers.T5ForConditionalGeneration(config)
    if settings:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    return saved(model.to(dtype), transformers.T5Tokenizer(vocab=vocab, extra_ids=0), folder, **options)


def random_flan(folder):
    return random_t5(folder, settings={"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False})


def random_marian(folder, **settings):
    """As OPUS-MT is made: a sentencepiece model for each language, and one vocabulary with padding last."""
    pieces = ["</s>", "<unk>", ">>de<<"]
    for name, lines in (("source", ENGLISH), ("target", GERMAN)):
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=(model := io.BytesIO()), vocab_size=70, minloglevel=2
        )
        (folder / f"{name}.spm").write_bytes(model.getvalue())
        pieces += sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(list(range(3, 70)))
    vocab = {piece: i for i, piece in enumerate(dict.fromkeys([*pieces, "<pad>"]))}
    (folder / "vocab.json").write_text(json.dumps(vocab), "utf-8")
    tokenizer = transformers.MarianTokenizer(*(str(folder / x) for x in ("source.spm", "target.spm", "vocab.json")))
    settings = {"activation_function": "gelu"} | settings
    sizes = {"layers": 2, "attention_heads": 3, "ffn_dim": 20}
    settings |= {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    ids = {"pad_token_id": vocab["<pad>"], "decoder_start_token_id": vocab["<pad>"], "forced_eos_token_id": None}
    config = transformers.MarianConfig(vocab_size=len(vocab), d_model=12, **settings, **ids)
    return saved(transformers.MarianMTModel(config), tokenizer, folder)


def byte_tokenizer(*special, **settings):
    cutter = tokenizers.ByteLevelBPETokenizer()
    cutter.train_from_iterator(ENGLISH, 300, show_progress=False, special_tokens=["<|endoftext|>", *special])
    learned = json.loads(cutter.to_str())["model"]
    return transformers.GPT2Tokenizer(vocab=learned["vocab"], merges=[tuple(x) for x in learned["merges"]], **settings)


def random_gpt2(folder):
    sizes = {"n_embd": 12, "n_layer": 2, "n_head": 3, "n_positions": 64, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=300, **sizes))
    return saved(model, byte_tokenizer(), folder)


def random_llama(folder, **settings):
    """A chat model, with grouped queries and a table of its own for the logits."""
    tokenizer = byte_tokenizer("<|turn|>", "<|end|>", bos_token="<|turn|>", eos_token="<|end|>")
    tokenizer.chat_template = TEMPLATE
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"intermediate_size": 24, "head_dim": 8, "max_position_embeddings": 256, "rope_theta": 500.0}
    config = transformers.LlamaConfig(vocab_size=300, bos_token_id=1, eos_token_id=2, **sizes | settings)
    return saved(transformers.LlamaForCausalLM(config), tokenizer, folder)


def word_pieces():
    text = " ".join(ENGLISH + GERMAN).lower()
    letters, words = sorted({*text, *"0123456789"} - {" "}), Counter(text.split()).most_common(99)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{x}" for x in letters), *dict(words)]
    return {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}


def random_bert(folder, kind="BertForSequenceClassification"):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    labels = {"id2label": dict(enumerate(["sad", "English", "glad"]))}
    config = transformers.BertConfig(vocab_size=len(word_pieces()), max_position_embeddings=48, **sizes, **labels)
    tokenizer = transformers.BertTokenizer(vocab=word_pieces(), model_max_length=48)
    return saved(getattr(transformers, kind)(config), tokenizer, folder)


def random_distilbert(folder, kind="DistilBertForSequenceClassification"):
    sizes = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24, "max_position_embeddings": 48}
    config = transformers.DistilBertConfig(vocab_size=len(word_pieces()), **sizes)
    tokenizer = transformers.DistilBertTokenizer(vocab=word_pieces(), model_max_length=48)
    return saved(getattr(transformers, kind)(config), tokenizer, folder)


MAKERS = {
    **{"bert": random_bert, "distilbert": random_distilbert, "gpt2": random_gpt2, "llama": random_llama},
    **{"t5": random_t5, "flan": random_flan, "marian": random_marian},
}


def downloaded(name):
    try:
        transformers.AutoTokenizer.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")
    return f"hf:{name}"


def theirs(name, kind):
    name = str(name).removeprefix("hf:")
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(name)
