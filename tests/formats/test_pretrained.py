"""Other people's weights, against Transformers: small random models that it makes, our own export, and real ones."""

import json
import re
import shutil

import numpy as np
import pytest

from autograd import no_grad
from minitransformer import Packed, Sampling, Translator, UserError, load, load_generator
from minitransformer.errors import one_line
from minitransformer.pictures.weights import attention_weights
from tests.formats.families import (
    ENGLISH,
    GERMAN,
    PAIRS,
    downloaded,
    random_flan,
    random_gpt2,
    random_marian,
    random_t5,
    theirs,
    torch,
)
from tests.support import ROOT, command, python

MAKING = (
    "It is in this spirit that a majority of American governments have passed new laws since 2009 making the "
    "registration or voting process more difficult."
)
ITS = "The Law will never be perfect, but its application should be just - this is what we are missing, in my opinion."


@torch.inference_mode()
@no_grad()
def assert_translates_alike(name, pairs):
    ours, (model, tokenizer) = load(name, "cpu"), theirs(name, "AutoModelForSeq2SeqLM")
    sources, targets = zip(*pairs, strict=True)
    for source, target, translation, log_p in zip(
        sources, targets, ours.translate(sources, beam=1), ours.score(sources, targets), strict=True
    ):
        batch = tokenizer(f"{ours.prefix} {source}".strip(), text_target=target, return_tensors="pt")
        source_ids, target_ids = ours.source_ids(source), ours.tokenizer.encode_target(target)
        assert [source_ids, target_ids] == [batch[side][0].tolist() for side in ("input_ids", "labels")]
        expected = model(**batch)
        logits = ours.model(Packed.of([source_ids]), Packed.of([target_ids]))
        np.testing.assert_allclose(logits.data, expected.logits[0], atol=1e-3, rtol=0)
        assert -log_p.mean() == pytest.approx(float(expected.loss), abs=1e-3)
        (limit,) = ours.length_limits(Packed.of([source_ids])).tolist()
        written = model.generate(batch["input_ids"], num_beams=1, do_sample=False, max_new_tokens=limit)[0]
        spoken = [i for i in written[1:].tolist() if i not in (tokenizer.pad_token_id, tokenizer.eos_token_id)]
        marked = " [½]" if "½" in source and "t5-small" in str(name) else ""  # its vocabulary lacks that
        text = one_line(tokenizer.decode(spoken).replace("<unk>", "⁇")).strip()
        assert text, "choose weights that write something: we never give a blank translation, and Transformers may"
        assert translation == text + marked


@torch.inference_mode()
@no_grad()
def assert_writes_alike(name, prompts):
    ours, (model, tokenizer) = load_generator(name, "cpu"), theirs(name, "AutoModelForCausalLM")
    for prompt in prompts:
        ids = tokenizer(prompt)["input_ids"]
        expected = model(torch.tensor([[tokenizer.bos_token_id, *ids[:-1]]])).logits[0]
        np.testing.assert_allclose(ours.model(Packed.of([[]]), Packed.of([ids])).data, expected, atol=1e-3, rtol=0)
        written = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=20)[0, len(ids) :]
        assert ours.generate(prompt, 20, Sampling(temperature=0)) == tokenizer.decode(written, skip_special_tokens=True)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return random_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return random_gpt2(tmp_path_factory.mktemp("gpt2"))


def test_a_random_t5(t5):
    long = " ".join(ENGLISH[:12]).replace(".", ","), " ".join(GERMAN[:12])  # one sentence, past the last bucket
    assert_translates_alike(t5, [*PAIRS[:3], long])


def test_a_random_flan(tmp_path):
    assert_translates_alike(random_flan(tmp_path), PAIRS[:2])


def test_bfloat16_in_several_files(tmp_path):
    assert len(list(random_t5(tmp_path, torch.bfloat16, max_shard_size="5KB").glob("*.safetensors"))) > 1
    assert_translates_alike(tmp_path, PAIRS[:1])


@pytest.mark.parametrize(("activation", "scaled"), [("swish", True), ("relu", False)])
def test_a_random_marian(tmp_path, activation, scaled):
    folder = random_marian(tmp_path, activation_function=activation, scale_embedding=scaled)
    assert_translates_alike(folder, [*PAIRS[:3], (">>de<< The dog sleeps.", "Der Hund schläft.")])
    (favourite, *_), ours = load(folder, "cpu").search(Packed.of([[5, 0]]), np.array([9]))[0], load(folder, "cpu")
    assert ours.translate(ENGLISH[:9]) == load(folder, "cpu", "plain").translate(ENGLISH[:9])
    (folder / "generation_config.json").write_text(json.dumps({"bad_words_ids": [[favourite]]}))
    assert favourite not in load(folder, "cpu").search(Packed.of([[5, 0]]), np.array([9]))[0]


def test_a_random_gpt2(gpt2):
    assert_writes_alike(gpt2, ["The dog", "Käse 😀\n\n and"])
    assert len(load_generator(gpt2, "cpu").generate("The dog " * 50, 100, seed=0)) > 0  # past its 64 positions


@pytest.mark.parametrize("norm", ["post", "pre"])
def test_our_own_export_comes_back(small, tmp_path, norm):
    run, out = tmp_path / "run", tmp_path / "marian"
    assert command("train", *small, "--steps", 30, "--lr", 0.01, "--norm", norm, "--out", run).status == 0
    assert command("export", run, "--format", "marian", "--out", out).status == 0
    original, back = load(run, "cpu"), load(out, "cpu")
    np.testing.assert_allclose(*(np.concatenate(x.score(ENGLISH[:9], GERMAN[:9])) for x in (original, back)), atol=1e-4)
    back.defaults = original.defaults
    assert back.translate(ENGLISH[:20]) == original.translate(ENGLISH[:20])


@pytest.mark.xdist_group("t5-small")
def test_t5_small():
    pairs = [(MAKING, "In diesem Sinne."), (ITS, "Das Gesetz wird nie perfekt sein."), ("Où est ma 3½ €?", "Wo?")]
    assert_translates_alike(downloaded("google-t5/t5-small"), pairs)


@pytest.mark.xdist_group("t5-small")
def test_t5_small_redraws_the_papers_appendix_and_is_told_its_task(tmp_path):
    name = downloaded("google-t5/t5-small")
    making = command("attention", name, MAKING, "--word", "making", "--out", tmp_path / "3.pdf").out
    assert 'In layer 3, head 2, "making" looks at "difficult" 71%, "more" 28%' in making
    its = command("attention", name, ITS, "--word", "its", "--out", tmp_path / "4.svg").out
    assert 'In layer 5, head 5, "its" looks at "Law"' in its

    lines = "Thank you.\ntranslate English to French: Thank you.\nThank 犬.\n".encode()
    result = command("translate", name, "--device", "cpu", stdin=lines)
    assert "Dank" in result.out.splitlines()[0] and "erci" in result.out.splitlines()[1]
    assert '"translate English to German:"' in result.err and "1 sentence(s) had characters" in result.err


def test_distilgpt2():
    assert_writes_alike(downloaded("distilbert/distilgpt2"), ["The Transformer is a", "In 2017,  Käse\n\n"])


def test_distilgpt2_goes_on_after_a_space_and_past_its_context():
    writer, greedy = load_generator(downloaded("distilbert/distilgpt2"), "cpu"), Sampling(temperature=0)
    prompt = "The capital of France is"
    for spaces in (" ", "   "):
        assert " " + writer.generate(prompt + spaces, 8, greedy) == writer.generate(prompt, 8, greedy)
    ids = writer.tokenizer.encode(" ".join(ENGLISH * 9))
    for length in (1018, 1500):
        assert len(list(writer.stream(writer.tokenizer.decode(ids[:length]), 10, greedy))) == 10


@torch.inference_mode()
def test_distilgpt2s_attention_has_each_row_under_the_piece_that_is_read():
    name, text = downloaded("distilbert/distilgpt2"), "The quick brown fox jumps over the lazy dog"
    model, tokenizer = theirs(name, "AutoModelForCausalLM")
    model.set_attn_implementation("eager")
    ids = tokenizer(text)["input_ids"]
    expected = torch.cat(model(torch.tensor([[tokenizer.bos_token_id, *ids]]), output_attentions=True).attentions)
    weights = attention_weights(load_generator(name, "cpu"), text)
    np.testing.assert_allclose(weights.decoder, expected, atol=1e-4)
    view = weights.view(layer=3, head=12)  # it looks at the piece before
    assert view.queries == ["<start>", *(tokenizer.decode([i]) for i in ids)]
    assert [view.keys[row.argmax()] for row in view.weights[1:]] == view.queries[:-1]


def test_every_command_takes_a_folder_without_pytorch(t5, gpt2, text, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('PyTorch was imported')")
    (tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in PAIRS[:4]), "utf-8")
    calls = [
        ("translate", t5, "--input", text[0], "--beam", 1, "--prefix", "The"),
        ("evaluate", t5, "--test", "pairs.tsv"),
        ("attention", t5, "The dog sleeps.", "--word", "dog"),
        ("generate", gpt2, "--prompt", "The", "--tokens", 5),
        ("evaluate", gpt2, "--text", text[0]),
        ("attention", gpt2, "The dog sleeps.", "--word", "sleeps"),
    ]
    script = f"""import importlib
for name, *flags in {[[*map(str, call)] for call in calls]}:
    assert importlib.import_module("minitransformer." + name).main(flags) == 0"""
    assert (result := python("-c", script, cwd=tmp_path)).status == 0, result.err
    assert "It holds a language model" in command("translate", gpt2).refusal()
    assert "is a Transformers folder, and not a run" in command("export", t5, "--format=marian", "--out=x").refusal()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "is of the family mamba; only BERT, DistilBERT, GPT-2, Llama, Marian or T5"),
        ({"model_type": "pegasus"}, "is of the family pegasus"),
        ({"feed_forward_proj": "gated-silu"}, "has feed_forward_proj gated-silu"),
        ({"dense_act_fn": "silu"}, "has dense_act_fn silu"),
        ({"quantization_config": {"bits": 4}}, "has quantization_config"),
        ({"num_decoder_layers": 1}, "has num_decoder_layers 1"),
        ({"relative_attention_max_distance": 64}, "has relative_attention_max_distance 64"),
        ({"d_ff": 21}, "do not fit its config.json"),
        ({"num_layers": 3, "num_decoder_layers": 3}, "lacks the weight decoder.block.2"),
        ({"vocab_size": 9}, "does not fit its 9 rows"),
        ({"d_model": "wide"}, "config.json of"),
    ],
)
def test_what_we_cannot_compute_is_refused_by_name(t5, tmp_path, changes, message):
    config = shutil.copytree(t5, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | changes))
    assert message in command("translate", config.parent).refusal()


def test_in_a_comparison_only_t5_gets_the_prefix(t5, trained, tmp_path, monkeypatch):
    (tmp_path / "pairs.tsv").write_text("\t".join(PAIRS[0]), "utf-8")
    assert command("export", trained, "--format", "marian", "--out", tmp_path / "marian").status == 0
    prefixes = []
    monkeypatch.setattr(Translator, "translate", lambda self, lines: prefixes.append(self.prefix) or lines)
    for models in ([trained, tmp_path / "marian", t5], [trained, tmp_path / "marian"], [trained]):
        assert command("evaluate", *models, "--test", tmp_path / "pairs.tsv", "--prefix", "go").status == 0
    assert prefixes == ["", "", "go", "", "go", "go"]


def test_a_name_in_the_wrong_place_is_explained():
    assert "write hf:google-t5/t5-small" in command("translate", "google-t5/t5-small").refusal()
    assert "is a pretrained model" in command("export", "hf:a/b", "--format=marian", "--out=x").refusal()


def test_missing_and_damaged_files_are_named_and_nothing_is_run(t5, tmp_path):
    folder = shutil.copytree(t5, tmp_path / "model")
    (folder / "modeling.py").write_text("raise SystemExit('it ran')")
    config = json.loads((folder / "config.json").read_bytes()) | {"auto_map": {"AutoModel": "modeling.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    assert load(folder, "cpu").translate(ENGLISH[:1]) == load(t5, "cpu").translate(ENGLISH[:1])

    for name in ("model.safetensors", "tokenizer.json"):
        (folder / name).write_bytes((t5 / name).read_bytes()[:500])
        with pytest.raises(UserError, match=f"the {name} of .* is damaged"):
            load(folder, "cpu")
        (folder / name).rename(folder / "pytorch_model.bin")
        with pytest.raises(UserError, match=f"has no {name}"):
            load(folder, "cpu")


@pytest.mark.xdist_group("t5-small")
def test_the_examples_of_looking_inside(tmp_path, monkeypatch, capsys):
    downloaded("google-t5/t5-small")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "english.txt").write_text("\n".join(ENGLISH[:30]), "utf-8")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/looking-inside.md").read_text("utf-8"), re.DOTALL)
    exec("".join(blocks), made := {})
    assert made["right"].sum() > made["wrong"].sum() + 3 and max(made["losses"]) > 0
    _, most_salient, *rest = capsys.readouterr().out.splitlines()
    *by_layer, always_no = map(float, re.findall(r"([\d.]+)% right", "\n".join(rest)))
    assert most_salient == " dog" and max(by_layer[1:]) > always_no


def test_no_sentence_of_a_line_is_lost_but_a_summary_reads_them_all():
    translator, line = load(downloaded("google-t5/t5-small"), "cpu"), "The dog sleeps. The cat runs."
    assert translator.translate([line]) == [" ".join(translator.translate(["The dog sleeps.", "The cat runs."]))]
    french = "translate English to French:"
    assert translator.sentences_of(f"{french} {line}") == [f"{french} The dog sleeps.", f"{french} The cat runs."]
    assert translator.sentences_of(f"summarize: {line}") == [f"summarize: {line}"]
    translator.prefix = "summarize:"
    assert translator.sentences_of(line) == [line] and translator.sentences_of(" ") == []


@pytest.mark.xdist_group("t5-small")
def test_nothing_that_t5_reads_or_writes_vanishes():
    name, lines = downloaded("google-t5/t5-small"), "I love this song.😍 We play it every day.\n🎉🎉\n"
    result = command("translate", name, "--prefix", "translate English to Spanish:", stdin=lines.encode())
    assert 'its files list only "summarize:", "translate English to German:"' in result.err
    song, party = result.out.splitlines()
    assert re.search(r"Ich liebe .* \[😍\] Wir spielen", song) and party == "🎉🎉"

    result = command("translate", name, "--prefix", "", stdin=b"The <extra_id_0> barks.")
    assert result.out.startswith("<extra_id_0>") and "its files" not in result.err
    translator = load(name, "cpu")
    translator.search = lambda *_: [translator.tokenizer.encode("sur œufs")]
    assert translator.translate(["on eggs"]) == ["sur ⁇ufs"] == [translator.n_best(["on eggs"], 1)[0][0].translation]
    assert translator.losses["translation(s) lack a character, marked ⁇"] == 2
