"""No translation is cut short, left out or derailed by characters that cannot be seen."""

import json
import random
import unicodedata

import numpy as np
import pytest

from minitransformer import ModelConfig, Packed, Transformer, Translator, load
from minitransformer.config import Search
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.data.tokenizer import EOS, Tokenizer
from minitransformer.tasks.translation import searcher as searcher_module
from tests.support import command

SENTENCES = ["The dog sleeps.", "A king laughs.", "My old cat has seen the book.", "The man sings."]
TINY = ["--layers", 1, "--d-model", 32, "--d-ff", 64, "--dropout", 0, "--warmup", 20, "--device", "cpu"]


def run_on(pairs, folder, *flags):
    (folder / "pairs.tsv").write_bytes("".join(f"{a}\t{b}\n" for a, b in pairs).encode())
    assert command("train", "--train", folder / "pairs.tsv", *TINY, *flags, "--out", folder / "run").status == 0
    return load(folder / "run", "cpu")


def test_every_sentence_of_a_line_is_translated(trained):
    translator = load(trained, "cpu")
    assert translator.translate([" ".join(SENTENCES), ""]) == [" ".join(translator.translate(SENTENCES)), ""]


def test_a_model_of_paragraphs_is_given_its_lines_whole(tmp_path):
    translator = run_on([(f"{i} dogs sleep. They dream.", f"{i} Hunde") for i in range(40)], tmp_path, "--steps", 1)
    assert translator.sentences_of(" ".join(SENTENCES)) == [" ".join(SENTENCES)]


@pytest.mark.parametrize("labels", [("other", "about a pet"), ("Thank you.", "We are sorry to hear that.")])
def test_a_model_of_labels_gives_one_for_a_line(labels, tmp_path):
    pairs = [(english, labels[len(english) > 25]) for english, _ in synthetic_corpus((100,))[0]]
    assert run_on(pairs, tmp_path, "--steps", 1).sentences_of(" ".join(SENTENCES)) == [" ".join(SENTENCES)]


def test_a_flag_gives_any_model_its_lines_whole(trained):
    line, translator = " ".join(SENTENCES), load(trained, "cpu")
    whole = translator.translate_ids(Packed.of([translator.source_ids(line)]))
    assert command("translate", trained, "--no-split-lines", stdin=line.encode()).out.splitlines() == whole
    assert whole != translator.translate([line])


@pytest.mark.parametrize("flags", [[], ["--n-best", 2], ["--sample"]])
def test_what_the_model_cannot_read_is_copied_and_counted(flags, trained):
    result = command("translate", trained, *flags, stdin="😍😍\n小狗在跑。\nThe dog sleeps.😍 The man sings.".encode())
    emoji, chinese, mixed = result.out.splitlines()[:: 2 if "--n-best" in flags else 1]
    assert (emoji, chinese) == ("😍😍", "小狗在跑。") and " [😍] " in mixed
    assert "2 sentence(s) held nothing" in result.err and "1 sentence(s) had characters" in result.err


def test_a_fine_tuned_model_may_have_learned_another_script(trained, tmp_path):
    (tmp_path / "a.tsv").write_text("собака\tHund\nкошка\tKatze\n", "utf-8")
    command("train", "--train", tmp_path / "a.tsv", "--init-from", trained, "--steps", 1, "--out", tmp_path / "run")
    dog, emoji = load(tmp_path / "run").translate(["собака", "😍"])
    assert "собака" not in dog and emoji == "😍"


def test_a_model_of_dates_is_too(tmp_path):
    pairs = [(f"{'' if year % 14 else 'Tue. '}July 24, {year}", f"{year}-07-24") for year in range(1900, 2000)]
    assert run_on(pairs, tmp_path, "--steps", 1).sentences_of("Tue. July 24, 1984") == ["Tue. July 24, 1984"]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_text_that_looks_the_same_is_given_to_the_model_as_it_was_trained(form):
    tokenizer = Tokenizer.train([trained_on := unicodedata.normalize(form, "Der Bär läuft.")], 300)
    translator = Translator(Transformer(ModelConfig(len(tokenizer), 1, 8, 2, 8)), tokenizer)
    for line in ("Der Bär läuft.", "Der\u00a0Ba\u0308r  läuft.", "\ufeffDer \u200bBär\tläu\u00adft.\u200e"):
        assert [*map(translator.source_ids, translator.sentences_of(line))] == [tokenizer.encode(trained_on)]
    assert translator.translate(["\u200b"]) == [""]


def test_the_length_limit_follows_the_training_text(tmp_path, monkeypatch):
    rng = random.Random(0)
    sources = ["".join(rng.choices("abcdef", k=rng.randint(5, 30))) for _ in range(100)]
    translator = run_on([(x, x * 6) for x in sources], tmp_path, "--pieces", "characters", "--steps", 1)
    limits = []
    monkeypatch.setattr(searcher_module, "beam_search", lambda _, most, *rest: limits.extend(most) or [[260, EOS]])
    translator.translate(["a" * 60])
    assert 362 <= limits[0] < 800


def test_ordinary_text_keeps_the_papers_limit_and_a_cut_is_said(trained, monkeypatch):
    assert load(trained).defaults == Search(stretch=1, split_lines=True)
    monkeypatch.setattr(searcher_module, "beam_search", lambda *_: [[300, 301]])
    assert "1 translation(s) reached the length limit" in command("translate", trained, stdin=b"A dog.").err


@pytest.mark.parametrize("beam", [1, 4])
def test_a_model_that_would_rather_stop_at_once_still_writes_something(beam, trained):
    translator = load(trained, "cpu")
    last_norm, table = translator.model.decoder[-1].residual_3.norm, translator.model.embedding.data
    table[EOS] *= 10
    last_norm.gain.data[...], last_norm.bias.data[...] = 0, table[EOS]
    assert np.argmax(table @ table[EOS]) == EOS and all(translator.translate(SENTENCES, beam=beam))


def test_single_characters_learn_to_rewrite_dates(tmp_path):
    rng = random.Random(0)
    days = {(rng.randint(10, 28), rng.randint(10, 12), rng.randint(1900, 2099)) for _ in range(1500)}
    pairs = [(f"{d}/{m}/{y}", f"{y}-{m}-{d}") for d, m, y in sorted(days, key=lambda _: rng.random())]
    translator = run_on(pairs[50:], tmp_path, "--pieces", "characters", "--steps", 500, "--lr", 0.01)
    assert len(translator.tokenizer.encode("12/11/2001")) == 12  # with the space before it, and EOS
    (tmp_path / "test.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in pairs[:50]))
    scores = json.loads(command("evaluate", tmp_path / "run", "--test", tmp_path / "test.tsv", "--json").out)
    assert scores["exact_match"] >= 90
