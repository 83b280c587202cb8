"""Transformers as an oracle. It is slow to import, so no other test file does."""

import numpy as np
import pytest

from minitransformer import ModelConfig, Packed, Pairs, Transformer, Translator
from minitransformer.data.tokenizer import EOS, UNK
from minitransformer.formats.marian import write_marian
from tests.formats.cases import (
    SHAPES,
    assert_greedy_agrees,
    our_logits,
    random_case,
    run_documented_example,
    sentences_of,
)
from tests.support import command, lively


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch", reason="Transformers needs PyTorch; install the extra `peers`")
    with torch.no_grad():
        yield torch


@pytest.fixture(scope="module")
def transformers(torch):
    return pytest.importorskip("transformers", reason="Transformers is the oracle; install the extra `peers`")


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("marian") / "exported" / "marian"
    assert command("export", trained, "--format", "marian", "--out", out).status == 0
    return out


@pytest.fixture(scope="module")
def tokenizer(transformers, exported):
    return transformers.MarianTokenizer.from_pretrained(exported)


@pytest.fixture(scope="module")
def marian(transformers, exported):
    model, report = transformers.MarianMTModel.from_pretrained(exported, output_loading_info=True)
    assert not any(report.values())  # no weight is missing, left over or of another shape
    return model


def assert_same_logits(torch, marian, model, pairs):
    pad = marian.config.pad_token_id
    source, target = (
        torch.nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in sentences_of(side)], True, pad)
        for side in (pairs.source, pairs.target)
    )
    logits = marian(input_ids=source, attention_mask=source != pad, labels=target).logits[target != pad]
    np.testing.assert_allclose(logits[:, :pad].numpy(), our_logits(model, pairs).data, rtol=0, atol=1e-4)
    assert logits.softmax(-1)[:, pad].max() < 1e-9


@pytest.mark.parametrize("shape", SHAPES)
def test_logits_of_random_weights_agree(torch, transformers, translator, shape, tmp_path):
    model, pairs = random_case(shape, translator.tokenizer)
    write_marian(model, translator.tokenizer, tmp_path)
    assert_same_logits(torch, transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path), model, pairs)


def test_a_pre_norm_model_translates_as_pegasus_and_marian_refuses_it(transformers, translator, sentences, tmp_path):
    config = ModelConfig(len(translator.tokenizer), 2, 16, 2, 8, norm="pre")
    ours = Translator(lively(Transformer(config)), translator.tokenizer)
    write_marian(ours.model, ours.tokenizer, tmp_path)
    theirs = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path)(sentences[:8], padding=True, return_tensors="pt")
    expected = ours.search(Packed.of(map(ours.tokenizer.encode, sentences[:8])), np.full(8, 6), beam=1)
    assert theirs.generate(**inputs, num_beams=1, max_length=7)[:, 1:].tolist() == expected
    with pytest.raises(Exception, match="use AutoModelForSeq2SeqLM"):
        transformers.MarianMTModel.from_pretrained(tmp_path)


@pytest.mark.parametrize("shape", ["even", "pre-norm"])
def test_ctranslate2_converts_the_export(transformers, translator, shape, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    model, pairs = random_case(shape, translator.tokenizer)
    write_marian(model, translator.tokenizer, tmp_path)
    converter = ctranslate2.converters.TransformersConverter(str(tmp_path))
    theirs = ctranslate2.Translator(converter.convert(str(tmp_path / "converted")))
    pieces = np.array(translator.tokenizer.pieces())
    sources, targets = ([pieces[ids].tolist() for ids in sentences_of(side)] for side in (pairs.source, pairs.target))
    scores = theirs.score_batch(sources, [target[:-1] for target in targets])  # it adds the end to a target
    expected = our_logits(model, pairs).log_softmax().data[np.arange(pairs.tokens), pairs.target.ids]
    np.testing.assert_allclose(np.concatenate([x.log_probs for x in scores]), expected, atol=1e-4)


def test_pegasus_is_given_its_sinusoids(transformers, translator, tmp_path):
    write_marian(random_case("pre-norm", translator.tokenizer)[0], translator.tokenizer, tmp_path)
    theirs, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    for table in (theirs.model.encoder.embed_positions, theirs.model.decoder.embed_positions):
        np.testing.assert_allclose(table.weight, table.create_weight(), atol=1e-6)


def test_logits_of_a_trained_run_agree(torch, marian, translator, sentences):
    sides = (Packed.of(map(translator.tokenizer.encode, texts)) for texts in (sentences[:32], sentences[32:64]))
    assert_same_logits(torch, marian, translator.model, Pairs(*sides))


def test_padding_adds_next_to_nothing_to_the_loss_of_fine_tuning(marian, tokenizer, sentences):
    from transformers.trainer_pt_utils import LabelSmoother

    batch = tokenizer(sentences[:1], text_target=sentences[1:2], return_tensors="pt")
    logits, loss = marian(**batch).logits, LabelSmoother(epsilon=0.1)
    without_padding = loss({"logits": logits[..., :-1]}, batch.labels).item()
    assert loss({"logits": logits}, batch.labels).item() == pytest.approx(without_padding, abs=0.01)


def test_greedy_translations_agree(marian, tokenizer, translator, sentences):
    def search(batch, limits):
        inputs = tokenizer(batch, padding=True, return_tensors="pt")
        outputs = marian.generate(**inputs, num_beams=1, max_length=1 + max(limits)).tolist()
        cut = [ids[1 : 1 + limit] for ids, limit in zip(outputs, limits, strict=True)]  # the first is the start token
        return tokenizer.batch_decode(cut, skip_special_tokens=True)

    assert_greedy_agrees(translator, sentences, search)


def test_generation_defaults_are_ours(marian):
    defaults = marian.generation_config
    assert (defaults.num_beams, defaults.length_penalty, defaults.max_length) == (4, 0.6, 4096 + 50)


@pytest.mark.parametrize("search", [{"num_beams": 1}, {}, {"num_beams": 1, "do_sample": True}])
def test_neither_padding_nor_a_forced_end_is_generated(torch, transformers, translator, tmp_path, search):
    """Every real token's logit is far below padding's here, so padding would win."""
    model = Transformer(ModelConfig(len(translator.tokenizer), layers=1, d_model=4, heads=1, d_ff=4))
    model.embedding.data += 2
    model.embedding.data[EOS] += 5
    model.decoder[-1].residual_3.norm.bias.data -= 30
    write_marian(model, translator.tokenizer, tmp_path)
    transformers.MarianMTModel.from_pretrained(tmp_path).save_pretrained(tmp_path / "saved again")
    marian = transformers.MarianMTModel.from_pretrained(tmp_path / "saved again")
    (output,) = marian.generate(torch.tensor([[300, EOS]]), max_length=6, **search).tolist()
    assert len(output) == 6 and not {marian.config.pad_token_id, EOS} & set(output[1:])


@pytest.mark.parametrize(
    "line",
    [
        "",
        "the dog sees a cat",
        "雪 🙂 naïve ég",  # spelled out in bytes
        "m² ﬁ ½ Ａ e\u0301 a\u00a0b",  # Unicode normalisation would change these
        "„so“ – it 's  two\tspaces … , no ?",  # and Moses' punctuation rules these
        "a </s> b <pad><unk> <0x41>",
        "a\0b\nc",
    ],
)
def test_the_tokenizer_encodes_and_decodes_as_ours(tokenizer, translator, line):
    ids = translator.tokenizer.encode(line)
    assert tokenizer(line).input_ids == tokenizer(text_target=line).input_ids == ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == line


def test_half_a_character_decodes_as_ours(tokenizer, translator):
    ids = translator.tokenizer.encode("a 雪")[:-2]
    assert tokenizer.decode(ids) == translator.tokenizer.decode(ids) == "a \ufffd\ufffd"


def test_the_tokenizer_differs_where_the_docs_say(tokenizer, translator):
    assert tokenizer(">>de<< a").input_ids == [UNK, *translator.tokenizer.encode(" a")]
    assert tokenizer("a\u2581b").input_ids == translator.tokenizer.encode("a b")
    assert tokenizer.decode(translator.tokenizer.encode(" a\u2581b "), skip_special_tokens=True) == "a b"
    assert (tokenizer.decode([UNK], skip_special_tokens=True), translator.tokenizer.decode([UNK])) == ("", " ⁇ ")


def test_the_documented_example_runs(transformers, exported, monkeypatch):
    monkeypatch.chdir(exported.parent.parent)
    example = run_documented_example("transformers")
    assert isinstance(example["model"], transformers.MarianMTModel)
    assert isinstance(example["tokenizer"], transformers.MarianTokenizer)
    assert [type(line) for line in example["translations"]] == [str, str] and all(example["translations"])
