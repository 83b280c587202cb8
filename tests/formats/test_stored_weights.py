"""Nothing that a pretrained model stores is ignored: it is used, known to be harmless, or refused by name."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from minitransformer import UserError
from minitransformer.runs.loading import open_run
from tests.formats.families import transformers
from tests.support import command

TABLES = {"gpt2": "transformer.wte.weight", "t5": "shared.weight", "marian": "model.shared.weight"}
TIED = [
    ("gpt2", "lm_head.weight"),
    ("t5", "lm_head.weight"),
    ("t5", "decoder.embed_tokens.weight"),
    ("marian", "lm_head.weight"),
    ("marian", "model.decoder.embed_tokens.weight"),
]


@pytest.fixture
def folder(pretrained, family, tmp_path):
    return shutil.copytree(pretrained(family), tmp_path / "model")


def opened(folder):
    return open_run(folder, "cpu", "plain", 1)


def store(folder, name, value):
    save_file(load_file(folder / "model.safetensors") | {name: value}, folder / "model.safetensors")


def change(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings))


@pytest.mark.parametrize(("family", "name"), TIED)
def test_a_second_table_must_be_a_copy(folder, family, name):
    table = load_file(folder / "model.safetensors")[TABLES[family]]
    store(folder, name, table)
    opened(folder)
    store(folder, name, table + 0.1)
    with pytest.raises(UserError, match=f"the {name} of .* differs from its {TABLES[family]}"):
        opened(folder)


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("llama", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8}}, "has rope_parameters"),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 2}}, "has rope_scaling"),
        ("llama", {"hidden_act": "gelu"}, "has hidden_act gelu"),
        ("llama", {"mlp_bias": True}, "has mlp_bias True"),
        ("llama", {"tie_word_embeddings": True}, "lm_head.weight of .* differs"),
        ("bert", {"position_embedding_type": "relative_key"}, "has position_embedding_type"),
        ("bert", {"is_decoder": True}, "has is_decoder"),
        ("bert", {"architectures": ["BertForTokenClassification"]}, "has architectures"),
        ("bert", {"architectures": ["BertModel"]}, "classifier.bias"),
        ("bert", {"problem_type": "multi_label_classification"}, "has problem_type"),
        ("bert", {"id2label": {"0": "score"}}, "has num_labels 1"),
        ("distilbert", {"activation": "silu"}, "has activation silu"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(folder, settings, message):
    change(folder / "config.json", **settings)
    with pytest.raises(UserError, match=message):
        opened(folder)


@pytest.mark.parametrize("family", ["bert"])
def test_an_older_berts_names_and_vocabulary_give_the_same(folder):
    texts = ["The Dog sleeps, naïvely.", "犬 3½"]
    expected, weights = opened(folder).probabilities(texts), load_file(folder / "model.safetensors")
    older = {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x for k, x in weights.items()}
    save_file(older, folder / "model.safetensors")
    (folder / "vocab.txt").write_text("".join(f"{x}\n" for x in opened(folder).tokenizer.pieces()), "utf-8")
    (folder / "tokenizer.json").unlink()
    np.testing.assert_array_equal(opened(folder).probabilities(texts), expected)


@pytest.mark.parametrize("family", [*TABLES, "llama", "bert", "distilbert"])
def test_a_weight_without_a_place_is_refused(folder):
    store(folder, "lm_head.bias", np.ones(3, np.float32))
    with pytest.raises(UserError, match=r"has the weight lm_head\.bias"):
        opened(folder)


@pytest.mark.parametrize("family", ["gpt2"])
def test_stored_masks_are_harmless_but_a_layer_too_many_is_not(folder):
    store(folder, "transformer.h.0.attn.bias", np.tri(64, dtype=bool))
    store(folder, "transformer.h.0.attn.masked_bias", np.array(-1e4, np.float32))
    opened(folder)
    change(folder / "config.json", n_layer=1)
    with pytest.raises(UserError, match=r"has the weight transformer\.h\.1\."):
        opened(folder)


@pytest.mark.parametrize("family", ["marian"])
def test_stored_positions_must_be_the_sinusoids(folder):
    table = transformers.MarianMTModel.from_pretrained(folder).model.encoder.embed_positions.weight.detach().numpy()
    store(folder, name := "model.encoder.embed_positions.weight", table.astype(np.float16))
    opened(folder)
    store(folder, name, table * 0.9)
    with pytest.raises(UserError, match=f"the {name} of .* is not the sinusoids"):
        opened(folder)


@pytest.mark.parametrize("family", ["marian"])
def test_tokens_added_to_marian_are_refused(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<term>"])
    tokenizer.save_pretrained(folder)
    assert "has added_tokens.json, with <term>" in command("translate", folder).refusal()


@pytest.mark.parametrize("family", TABLES)
def test_a_token_may_be_given_as_a_list_of_one(folder, family):
    before = opened(folder).tokenizer
    settings = folder / ("generation_config.json" if family == "marian" else "config.json")
    change(settings, eos_token_id=[before.end], bos_token_id=[before.start], decoder_start_token_id=[before.start])
    after = opened(folder).tokenizer
    assert (after.start, after.end) == (before.start, before.end)
    change(settings, eos_token_id=[0, 5])
    with pytest.raises(UserError, match=r"has eos_token_id \[0, 5\]"):
        opened(folder)


def test_a_pegasus_export_without_sinusoids_or_the_converters_settings_still_opens(small, tmp_path):
    out = tmp_path / "out"
    assert command("train", *small, "--steps", 1, "--norm", "pre", "--out", tmp_path / "run").status == 0
    assert command("export", tmp_path / "run", "--format", "marian", "--out", out).status == 0
    config, weights = json.loads((out / "config.json").read_bytes()), load_file(out / "model.safetensors")
    (out / "config.json").write_text(json.dumps({k: v for k, v in config.items() if "normalize" not in k}))
    save_file({k: v for k, v in weights.items() if "positions" not in k}, out / "model.safetensors")
    assert opened(out).model.config.norm == "pre"
