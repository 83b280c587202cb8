import json

import pytest

from minitransformer.data.formats import read_pairs
from minitransformer.tasks.translation.translator import Translator
from tests.support import command, python


def write(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def write_pairs(folder, pairs):
    return [write(folder / name, lines) for name, lines in zip("ab", zip(*pairs, strict=True), strict=True)]


def figures(*arguments):
    result = command("evaluate", *arguments, "--json")
    assert result.status == 0, result
    return json.loads(result.out)


@pytest.mark.parametrize("languages", [[], ["--languages", "en", "zh"], ["--languages", "en-US", "zh-CN"]])
def test_chinese_scores_as_in_the_sacrebleu_command(languages, tmp_path):
    ref = write(tmp_path / "ref", ["今天早上我们在河边看见了一只白色的小狗。"])
    hyp = write(tmp_path / "hyp", ["今天早上我们在湖边看见了一只黑色的小狗。"])
    assert figures("--hyp", ref, "--ref", ref, *languages)["bleu"] == pytest.approx(100)
    ours = figures("--hyp", hyp, "--ref", ref, *languages)
    theirs = json.loads(python("-m", "sacrebleu", ref, "-i", hyp, "-l", "en-zh", "-w", 4, "-f", "json").out)
    assert (round(ours["bleu"], 4), ours["signature"]) == (theirs["score"], theirs["signature"])
    assert "paper" not in ours


def test_every_score_uses_every_reference(tmp_path):
    lines = ["Ein Hund rennt über die Wiese.", "Zwei Kinder spielen am Strand."]
    hyp = write(tmp_path / "hyp", lines)
    a = write(tmp_path / "a", [lines[0], "Am Meer toben zwei Kleine."])
    b = write(tmp_path / "b", ["Auf dem Gras läuft ein Tier.", lines[1]])
    found = figures("--hyp", hyp, "--ref", a, b)
    scores = found["bleu"], found["chrf"], found["exact_match"], found["paper"]["bleu"], *found["bleu_interval"]
    assert scores == pytest.approx([100] * 6) and found["signature"].startswith("nrefs:2|")
    assert figures("--hyp", hyp, "--ref", b)["exact_match"] == 50
    assert "short has 1" in command("evaluate", "--hyp", hyp, "--ref", a, write(tmp_path / "short", ["Ja"])).refusal()


def test_a_test_set_that_cannot_be_scored_is_refused_before_translating(trained, text, tmp_path, monkeypatch):
    def refusal(*test):
        return command("evaluate", trained, "--test", *test).refusal()

    monkeypatch.delattr(Translator, "translate")
    english, german = text
    assert f"wrong direction for {trained}; swap" in refusal(german, english)
    pairs = list(read_pairs(text))[:3]
    table = write(tmp_path / "a.tsv", [f"{de}\t{en}" for en, de in pairs])
    assert "wrong direction" in refusal(table)
    rows = write(tmp_path / "a.jsonl", [json.dumps({"translation": {"en": en, "de": de}}) for en, de in pairs])
    assert "wrong direction" in refusal(rows, "--languages", "de", "en")
    assert "still in subwords" in refusal(*write_pairs(tmp_path, [("A bicycle", "Ein Fahr@@ rad")]))


HONEST = {
    "copying": lambda pairs: [(en, en) for en, _ in pairs],
    "close languages": lambda pairs: [(en, en.replace("the", "de").replace("s.", "t.")) for en, _ in pairs],
    "both directions": lambda pairs: [*pairs, *((de, en) for en, de in pairs)],
}


@pytest.mark.parametrize("task", HONEST)
def test_other_tasks_are_not_taken_for_the_wrong_direction(task, text, small, tmp_path):
    pairs = HONEST[task](list(read_pairs(text)))
    flags = ["--train", *write_pairs(tmp_path, pairs), *small[3:], "--steps", 60, "--lr", 0.01]
    assert command("train", *flags, "--out", tmp_path / "run").status == 0
    for test in (pairs[:1], pairs[:3], pairs[:20], pairs[-20:]):
        assert figures(tmp_path / "run", "--test", *write_pairs(tmp_path, test), "--beam", 1)["sentences"] == len(test)


def test_a_model_that_knows_nothing_is_scored_either_way_round(text, small, tmp_path):
    assert command("train", *small, "--steps", 1, "--out", tmp_path / "run").status == 0
    files = write_pairs(tmp_path, list(read_pairs(text))[:20])
    for test in (files, files[::-1]):
        assert figures(tmp_path / "run", "--test", *test, "--beam", 1)["sentences"] == 20
