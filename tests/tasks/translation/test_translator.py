import shutil

import pytest

from minitransformer import UserError, load
from minitransformer.tasks.translation import searcher as searcher_module
from minitransformer.tasks.translation.bleu import score

SENTENCES = ["The dog sleeps.", "Today my old cat has seen the red book because a man can sing.", "A king laughs."]


@pytest.fixture(scope="module")
def translator(trained):
    return load(trained, "cpu")


def test_order_and_blank_lines_are_kept(translator, text):
    source_of = {translator.translate([line])[0]: line for line in text[0].read_text("utf-8").splitlines()[:12]}
    a, b, c, *_ = filter(None, source_of)
    assert translator.translate([source_of[a], "", source_of[b], "  ", source_of[c]]) == [a, "", b, "", c]
    assert translator.translate([]) == []


def test_a_moved_folder_plain_kernels_and_small_batches_change_nothing(translator, trained, tmp_path, monkeypatch):
    expected = translator.translate(SENTENCES)
    moved = shutil.copytree(trained, tmp_path / "my runs, größer", ignore=shutil.ignore_patterns("checkpoints"))
    monkeypatch.setattr("minitransformer.fast.sizing.CPU_CACHED_TOKENS", 1)
    assert load(str(moved), "cpu", "plain", threads=2).translate(SENTENCES) == expected


def test_a_sentence_far_longer_than_any_in_training_gives_one_line(translator):
    (output,) = translator.translate(["the dog " * 300], beam=2)
    assert output and "\n" not in output


def test_a_translation_has_at_most_fifty_tokens_more_than_its_source(translator, monkeypatch):
    limits = []
    monkeypatch.setattr(searcher_module, "beam_search", lambda _, most, *rest: limits.extend(most) or [[300, 0]])
    translator.translate(["The dog"])
    assert limits == [len(translator.tokenizer.encode("The dog")) - 1 + 50]


def test_line_breaks_and_terminal_codes_that_a_model_spells_are_harmless(translator, monkeypatch):
    monkeypatch.setattr(searcher_module, "beam_search", lambda *_: [translator.tokenizer.encode("a\nb\rc\x1b[2J")])
    assert translator.translate(["dog"]) == ["a b c [2J"]


def test_limits_are_refused_by_name(translator):
    with pytest.raises(UserError, match=r"line 2 has .* over the limit of 4,096"):
        translator.translate(["a", "dog " * 5000])
    for options in ({"beam": 0}, {"beam": 129}, {"alpha": -1}, {"alpha": float("nan")}):
        with pytest.raises(UserError, match=f"--{next(iter(options))} must be"):
            translator.translate(["a"], **options)
    with pytest.raises(TypeError, match="list"):
        translator.translate("A dog runs.")


def test_bleu_is_cased_and_keeps_hyphens():
    scores = score(["Der EU-Gipfel beginnt am Montag in Berlin"], ["Der EU-Gipfel beginnt am Dienstag in Berlin"])
    assert scores.bleu == pytest.approx(48.89, abs=0.01)
    assert scores.signature.startswith("nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:")


def test_every_line_counts_toward_the_score():
    references = ["Ein Hund rennt über die Wiese.", "Zwei Männer stehen vor einem Haus."]
    assert score(references, references).bleu == 100
    assert score([references[0], "Eine Frau liest ein dickes Buch."], references).bleu < 60
    assert score(["", ""], references).bleu == 0
    with pytest.raises(UserError, match="1 translations but 2 references"):
        score(references[:1], references)
    with pytest.raises(UserError, match="no text"):
        score([], [])
