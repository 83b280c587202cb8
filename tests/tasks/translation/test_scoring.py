import json
import tracemalloc
import unicodedata

import pytest
from sacrebleu.metrics import BLEU, CHRF

from minitransformer import load
from minitransformer.data.text import file_lines
from minitransformer.errors import UserError
from minitransformer.tasks import TASKS
from minitransformer.tasks.translation.bleu import score
from minitransformer.tasks.translation.paper_bleu import score_as_the_paper
from tests.support import command

CHINESE = "今天早上我们在河边看见了一只白色的小狗。"
PERSIAN = "ما هر روز به کتاب\u200cخانه می\u200cرویم و کتاب می\u200cخوانیم."
PLAIN = [f"Der Hund läuft {n} Meter weit." for n in range(40)]
TOKENISED = [line.replace(".", " .") for line in PLAIN]


def test_split_compounds_read_higher_and_are_labelled_apart():
    output, reference = ([f"Der EU-Gipfel beginnt am {day} in Berlin"] for day in ("Montag", "Dienstag"))
    paper = score_as_the_paper(output, reference)
    assert (score(output, reference).bleu, paper.bleu) == pytest.approx((48.89, 66.06), abs=0.005)
    assert "not sacreBLEU" in str(paper) and paper.published is None


def test_the_interval_is_about_sacrebleus_own(text):
    references = list(file_lines(text[1]))
    outputs = [line.replace("en ", "e ") for line in references]
    theirs = json.loads(
        BLEU().corpus_score(outputs, [references], n_bootstrap=1000).format(is_json=True, width=3, signature="x:y")
    )
    low, high = (scores := score(outputs, references)).bleu_interval
    assert low < scores.bleu < high and (high - low) / 2 == pytest.approx(theirs["confidence_var"], rel=0.15)


@pytest.mark.parametrize(("x", "figures"), [("de", {"base": 27.3, "big": 28.4}), ("fr", {"base": 38.1, "big": 41.8})])
def test_the_papers_figure_stands_beside_its_own_test_set(x, figures, data_dir):
    wmt = data_dir / "wmt14"
    sgm = wmt / "sgm" / "test-full" / f"newstest2014-{x}en-ref.{x}.sgm"
    found = json.loads(command("evaluate", "--hyp", wmt / f"newstest2014.en-{x}.{x}", "--ref", sgm, "--json").out)
    assert (found["paper"]["language"], found["paper"]["published"]) == (x, figures)
    assert found["bleu_interval"] == [100, 100]


def test_tokenised_text_is_split_at_spaces_alone():
    ours, theirs = ["ein hund rennt am strand. da"], ["ein hund rennt am strand . da"]
    assert score(ours, theirs).bleu == pytest.approx(100)
    found = score(ours, theirs, tokenized=True)
    # 5/6, 3/5, 2/4 and 1/3 of the n-grams match, and six tokens stand for seven.
    assert found.bleu == pytest.approx(100 * (5 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** 0.25 * 2.718281828 ** (1 - 7 / 6))
    assert "tok:none" in found.signature and found.bleu_interval == pytest.approx((found.bleu,) * 2)


@pytest.fixture
def no_mecab(monkeypatch):
    for language in ("ja", "ko"):
        monkeypatch.setattr(f"sacrebleu.tokenizers.tokenizer_{language}_mecab.MeCab", None)


@pytest.mark.parametrize(
    ("line", "language", "tokenizer"),
    [
        (CHINESE, None, "zh"),
        ("我们用 Python 和 NumPy 训练模型。", None, "zh"),
        ("OK, see you at 8", "zh-CN", "zh"),
        ("OK, see you at 8", "ZH_Hant", "zh"),
        (CHINESE, "target", "zh"),
        ("今朝、川のそばで白い犬を見ました。", None, "char"),
        ("東京都新宿区", "ja-JP", "char"),
        ("오늘 아침 강가에서 흰 개를 보았다.", None, "char"),
        ("เช้านี้เราเห็นสุนัขสีขาว", "th", "char"),
        ("ខ្ញុំឃើញឆ្កែពណ៌ស", None, "char"),
        ("ຂ້ອຍເຫັນໝາສີຂາວ", None, "char"),
        ("ခွေးဖြူကိုမြင်တယ်", None, "char"),
        ("ངས་ཁྱི་དཀར་པོ་མཐོང་།", None, "char"),
        ("Sie wohnt seit Jahren in 北京.", None, "13a"),
        (PERSIAN, "fa", "13a"),
    ],
)
def test_words_are_found_as_the_language_needs(line, language, tokenizer, no_mecab):
    perfect, nearly = (score([x], [line], language=language) for x in (line, line[:-1]))
    assert perfect.bleu == pytest.approx(100) and f"|eff:no|tok:{tokenizer}|" in perfect.signature
    assert 0 < nearly.bleu == BLEU(tokenize=tokenizer).corpus_score([line[:-1]], [[line]]).score


def test_a_test_set_of_short_lines_can_score_100():
    dates = ["Montag", "guten Morgen", "bis bald"]
    found = score(dates, dates)
    assert (found.bleu, *found.bleu_interval, score_as_the_paper(dates, dates).bleu) == pytest.approx([100] * 4)
    assert "|eff:yes|" in found.signature
    # Four words of five match, and one pair of words of two.
    assert score(["Montag", "guten Morgen", "bis dann"], dates).bleu == pytest.approx(100 * (4 / 5 * 1 / 2) ** 0.5)
    assert score([*dates, PLAIN[0]], [*dates, PLAIN[0]]).bleu_interval == pytest.approx((100, 100))


def test_short_translations_of_long_references_score_0_as_in_sacrebleu():
    found = score(["Der Hund läuft"], PLAIN[:1])
    assert found.bleu == 0 and "|eff:no|" in found.signature


def test_several_references_give_sacrebleus_scores(text):
    first = list(file_lines(text[1]))
    second = ["" if i % 7 == 0 else line.replace("er ", "ie ") + " Ja" for i, line in enumerate(first)]
    outputs = ["" if i % 9 == 0 else line.replace("er ", "ie ").replace("en ", "e ") for i, line in enumerate(first)]
    found, bleu, chrf = score(outputs, first, second), BLEU(), CHRF()
    assert [found.bleu, found.chrf] == [x.corpus_score(outputs, [first, second]).score for x in (bleu, chrf)]
    assert [found.signature, found.chrf_signature] == [str(x.get_signature()) for x in (bleu, chrf)]


def test_an_exact_match_is_with_any_reference_but_never_a_blank_one():
    found = score(["ja", "nein ", "Doch", "", ""], ["ja", "nie", "doch", "so", ""], ["jawohl", "nein", "", "", ""])
    assert (found.exact_match, found.sentences) == (50, 4) and "Exact match 50.00% of 4" in str(found)


def test_accents_score_alike_however_they_are_stored():
    decomposed = [unicodedata.normalize("NFD", line) for line in PLAIN]
    for sides in ((PLAIN, decomposed), (decomposed, PLAIN)):
        found = score(*sides)
        assert (found.bleu, found.chrf, found.exact_match, score_as_the_paper(*sides).bleu) == pytest.approx([100] * 4)
        assert found.composed_lines == 40 and "composed" in str(found)
    assert "composed" not in str(score(PLAIN, PLAIN))


@pytest.mark.parametrize("tokenized", [False, True])
@pytest.mark.parametrize(
    "line",
    ["Ein Fahr@@ rad", "▁Ein ▁Fahr rad", "Ein Fahr ##rad", "Ein Fahr￭ rad", "Ein Fahr ￭rad", "Da Ġein ĠFahr rad"],
)
def test_subwords_are_refused(line, tokenized):
    with pytest.raises(UserError, match="the translations are still in subwords"):
        score([line], ["Ein Fahrrad"], tokenized=tokenized)
    with pytest.raises(UserError, match=r"references of file 2 are still in subwords .* 5 of 40 lines, .* line 36"):
        score(PLAIN, PLAIN, PLAIN[:35] + [line] * 5, tokenized=tokenized)


@pytest.mark.parametrize(
    "lines",
    [
        ["Schreib an anna@example.org oder an @anna."],
        ["@@", "@@ -1,4 +1,5 @@"],
        ["## Kapitel eins", "Siehe ## Kapitel zwei"],
        ["ein T ##AT##-##AT## Shirt"],
        ["Ġanni mar il-Ġermanja f'Ġunju."],
        ["Der Kurs stieg: ▁▂▃▅▇"],
        [*PLAIN, "Tippe Fahr@@ rad ein.", "Das Zeichen x@@ trennt."],
        [*PLAIN, *TOKENISED[:15]],
        ["Ein Mann . . ."] * 40,
        [f"{x} -{n} ." for x in ("ls", "du") for n in range(20)],
        [*[f"git add {n} ." for n in range(12)], *[f"cat notes{n}" for n in range(30)]],
    ],
)
def test_text_that_only_resembles_split_text_is_scored(lines):
    assert score(lines, lines).exact_match == 100


def test_tokenised_text_is_scored_only_against_its_like_and_only_as_such():
    assert score(TOKENISED, TOKENISED, tokenized=True).bleu == pytest.approx(100)
    with pytest.raises(UserError, match="or give --tokenized"):
        score(TOKENISED, TOKENISED)
    for tokenized in (False, True):
        with pytest.raises(UserError, match=r"the translations are tokenised .* but the references are not"):
            score(TOKENISED, PLAIN, tokenized=tokenized)
        with pytest.raises(UserError, match=r"the references are tokenised .* but the translations are not"):
            score(PLAIN, TOKENISED, tokenized=tokenized)


def test_the_papers_manner_simplifies_the_punctuation_of_the_translations_only():
    curly, straight = ["Er sagte laut “Halt”"], ['Er sagte laut "Halt"']
    assert score_as_the_paper(curly, straight).bleu == pytest.approx(100)
    curly = ["Er sagte dann sehr laut „Halt“"]  # the last of eight tokens no longer matches
    assert score_as_the_paper(curly, curly).bleu == pytest.approx(100 * (7 / 8 * 6 / 7 * 5 / 6 * 4 / 5) ** 0.25)


@pytest.mark.parametrize(
    ("line", "language", "rules"),
    [
        (PLAIN[0], None, "de"),
        ("L'été est déjà là.", "fr-CA", "fr"),
        ("Собака бежит по полю.", "ru", "ru"),
        ("L'été est déjà là.", None, None),
        ("Собака бежит по полю.", None, None),
        ("Bu sabah bir kedi geldi.", "tr", None),
        (PERSIAN, "fa", None),
        (PERSIAN, None, None),
        (CHINESE, "zh", None),
        (CHINESE, None, None),
        ("It's the dog's ball.", None, "en"),
    ],
)
def test_the_papers_manner_is_given_only_with_the_languages_rules(line, language, rules):
    paper = score_as_the_paper([line], [line], language=language)
    assert (paper and paper.language) == rules


@pytest.mark.parametrize("scorer", [score, score_as_the_paper])
def test_no_n_grams_are_kept_in_memory(scorer):
    lines = [" ".join(f"w{i}x{j}" for j in range(20)) for i in range(300)]
    scorer(PLAIN, PLAIN)  # for its imports
    tracemalloc.start()
    scorer(lines, lines)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / len(lines) < 4000  # bytes; less than the n-grams of one line take


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([CHINESE], "BLEU 100.00  nrefs:1|case:mixed|eff:no|tok:zh"),
        (TOKENISED, "BLEU 100.00  nrefs:1|case:mixed|eff:no|tok:none"),
        (["Ein Fahr@@ rad"], "Not scored: the references are still in subwords"),
    ],
)
def test_the_report_after_training_scores_likewise(lines, expected, trained, monkeypatch):
    model = load(trained)
    monkeypatch.setattr(model, "translate", lambda sources: sources)
    *_, report = TASKS["translate"].final_report(model, list(zip(lines, lines, strict=True)), "a test set", "files")
    assert expected in report
