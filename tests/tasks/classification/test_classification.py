"""Tables of labelled texts as people keep them, and what a classifier says of them."""

import json
import shutil

import numpy as np
import pytest

from autograd import gradcheck
from minitransformer import FAST_CPU, ModelConfig, Noise, Packed, UserError, load
from minitransformer.data.columns import Wanted
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.tasks.classification.labelled import Labelled
from minitransformer.tasks.classification.model import ClassifierModel
from minitransformer.tasks.classification.scoring import score_labels
from minitransformer.tasks.classification.tables import read_tables
from tests.support import command, perturbed

(PAIRS,) = synthetic_corpus((100,))
ROWS = [(pair[side].replace(",", ""), label) for side, label in enumerate(("english", "german")) for pair in PAIRS]
SMALL = ["--task", "classify", "--layers", 1, "--d-model", 16, "--d-ff", 16, "--lr", 0.01, "--device", "cpu"]


def read(tmp_path, name, text, columns=None):
    (tmp_path / name).write_bytes(text.encode())
    return read_tables([tmp_path / name], Wanted(columns), (said := []).append), "\n".join(said)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "text,category\n", "{text},{label}\n"),
        ("a.csv", "", "{label},{text}\n"),
        ("a.csv", "\ufeffOur tickets;;\r\n\r\nid;Label;Text\r\n", "{i};{label};{text}\r\n\r\n"),
        ("a.csv", "Customer message,Department\n", '"{text}",{label}\n'),
        ("a.csv", "My survey 2024\nWhat did you think (in brief)?,Verdict\n", "{text},{label}\n"),
        ("a.csv", "समीक्षा,भावना\n", "{text},{label}\n"),
        ("a.csv", ",0,1\n", "{i},{text},{label}\n"),
        ("a.csv", ",message,team,year\n", "{i},{text},{label},2024\n"),
        ("a.tsv", "", "{i}\t{text}\t{label}\n"),
        ("a.tsv", "sentence\tlabel\tsplit\tnote\n", "{text}\t{label}\tpart {odd}\t{text}\n"),
        ("a.jsonl", "", '{{"label": "{label}", "id": {i}, "tags": [1], "text": "{text}"}}\n'),
    ],
)
def test_the_text_and_the_label_are_found(tmp_path, name, header, row):
    lines = (row.format(i=i, odd=i % 2, text=text, label=label) for i, (text, label) in enumerate(ROWS))
    assert read(tmp_path, name, header + "".join(lines))[0] == ROWS


def test_a_table_sorted_by_label_is_judged_whole(tmp_path):
    rows = [(f"{text} {i}", label) for text, label in ROWS for i in range(12)]  # its first thousand have one label
    assert read(tmp_path, "a.tsv", "".join(f"{i}\t{b}\t{a}\n" for i, (a, b) in enumerate(rows)))[0] == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "a,b,c\n" + "Some words here,x,p\nOther words there,y,q\n" * 3, "Add --columns TEXT LABEL"),
        ("a.csv", "text,label\nOne,a\nTwo, or three,b\nFour,a\n", "line 3: 3 columns, not 2"),
        (
            "a.csv",
            "label,title,content\n1,Good,All in all a fine thing\n0,Bad,It broke on the first day\n",
            "--columns",
        ),
        ("a.csv", "text,label\n", "holds no rows"),
        ("a.txt", "Only text.\nAnd more.\n", "has 1 column"),
        ("a.jsonl", '{"text": "One", "label": ["a", "b"]}', "line 1: a text and a label must each be one value"),
    ],
)
def test_what_is_not_clear_is_refused(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text)


def test_columns_line_breaks_numbers_and_gaps(tmp_path):
    text = 'x,y,z\n"Two\nlines",0,p\nOne line,1.0,q\nNo label,,p\n,1,q\nx,y,z\nGone,NaN,p\n'
    pairs, said = read(tmp_path, "a.csv", text, ("x", "2"))
    assert (
        pairs == [("Two lines", "0"), ("One line", "1.0")]
        and "Left out 3 row(s)" in said
        and "1 text(s) in a.csv hold line" in said
    )
    assert read(tmp_path, "a.csv", "hi,no\nIs that really so?,yes\nIt is certainly not,no\n")[0][0] == ("hi", "no")
    assert read(tmp_path, "a.jsonl", '{"text": "One", "label": 0}\n{"text": "Two"}')[0] == [("One", "0")]


def test_spellings_are_merged_and_a_rare_label_is_never_held_out():
    rows = [*ROWS, ("Yes it is.", "English"), ("Ja.", "GERMAN"), ("Oui.", "french"), ("Si.", "10"), ("No.", "9")]
    data = Labelled.of(rows, None, notes := [])
    assert data.labels == ["9", "10", "english", "french", "german"]
    assert "English = english" in notes[0] and "3 label(s) have only one text" in notes[-1]
    held_out = [data.train()[i][1] for i in data.take_survey(print)[0].held_out]
    assert sorted(held_out) == ["english"] * 5 + ["german"] * 5
    Labelled.of([*ROWS, (ROWS[0][0], "german")], None, notes)
    assert "1 text(s) stand with more than one label" in notes[-1]
    assert Labelled.of(rows, [("Ciao.", "italian"), ("Hi.", "English")], notes).valid == [("Hi.", "english")]
    assert "1 validation text(s) have labels that are not trained on" in notes[-1]
    for bad in (ROWS[:9], [(label, text) for text, label in ROWS]):
        with pytest.raises(UserError, match="A classifier needs 2"):
            Labelled.of(bad, None, [])


def test_the_scores_are_as_defined():
    class Fixed:
        labels, mention_losses = ("a", "b", "c"), lambda _: None

        def classify(self, texts):
            return list(texts)

    words, figures = score_labels(Fixed(), [("a", "A"), ("a", "a"), ("a", "b"), ("b", "b"), ("b", "new")])
    assert figures["accuracy"] == 60 and figures["macro_f1"] == pytest.approx(100 * (4 / 5 + 2 / 4 + 0) / 3)
    assert figures["unknown_labels"] == {"new": 1} and "b was taken for a" in words and "never trained on" in words
    with pytest.raises(UserError, match="""the test's labels are "0", but the model's are "a", "b", "c\""""):
        score_labels(Fixed(), [("a", "0")])


def test_gradients_match_finite_differences():
    model = perturbed(ClassifierModel(ModelConfig(5, 1, 8, 2, 8, labels=tuple("abcdefg")), FAST_CPU))
    source, target = Packed.of([[1, 2, 3], [4]]), Packed.of([[6], [0]])
    assert gradcheck(lambda *_: model.loss(source, target, 0.1, Noise()), model.parameters(), max_elements=2)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("classifier")
    rows = [*ROWS[:90], *ROWS[100:190], (" ".join(text for text, _ in ROWS[:20]), "english")]
    for name, some in (("train.tsv", rows), ("test.tsv", ROWS[89:100] + ROWS[190:])):
        (home / name).write_text("".join(f"{a}\t{b.replace('german', '$x$')}\n" for a, b in some), "utf-8")
    files = ["--train", home / "train.tsv", "--test", home / "test.tsv", "--out", home / "run"]
    result = command("train", *SMALL, *files, "--steps", 40, "--max-length", 60)
    assert "accuracy 100.00" in result.out and "trained on 1 of these 21" in result.out, result
    assert "Cut 1 of" in result.err and "texts/s" in result.err
    return home / "run"


def test_classify_keeps_lines_in_step_and_counts_what_it_cuts(run):
    lines = f"{PAIRS[95][0]}\n\n{PAIRS[95][1]}\x1b\n{'the dog ' * 99}\n"
    result = command("classify", run, stdin=lines.encode())
    assert result.out == "english\n\n$x$\nenglish\n" and "1 text(s) were too long" in result.err
    first, blank, *_ = map(json.loads, command("classify", run, "--json", stdin=lines.encode()).out.splitlines())
    assert (
        first["label"] == "english" and sum(first["probabilities"].values()) == pytest.approx(1) and not blank["label"]
    )
    classifier, texts = load(run, "cpu"), [text for text, _ in ROWS]
    alone = np.concatenate([classifier.probabilities([x]) for x in texts[::40]])
    np.testing.assert_allclose(classifier.probabilities(texts)[::40], alone, atol=1e-5)


def test_evaluate_scores_and_draws(run, tmp_path):
    (tmp_path / "test.csv").write_text(f"label,text\nenglish,{ROWS[95][0]}\nEnglish,{ROWS[195][0]}\n", "utf-8")
    flags = ["--test", tmp_path / "test.csv", "--json"]
    figures = json.loads(command("evaluate", run, *flags, "--output", tmp_path / "a.svg").out)
    assert figures["accuracy"] == 50 and figures["confusions"] == [{"label": "english", "taken_for": "$x$", "count": 1}]
    assert "english → $x$" in (tmp_path / "a.svg").read_text("utf-8")
    other = shutil.copytree(run, tmp_path / "other")
    assert len(json.loads(command("evaluate", run, other, *flags).out)["systems"]) == 2
    assert "--beam has no effect" in command("evaluate", run, *flags, "--beam", 2).refusal()


def test_a_run_is_scored_on_the_columns_that_it_learned_and_a_strange_test_is_refused_at_once(tmp_path):
    (table := tmp_path / "a.csv").write_text(
        "text,label,checked\n" + "".join(f"{a},{b},{b[0]}\n" for a, b in ROWS), "utf-8"
    )
    flags = [*SMALL, "--train", table, "--steps", 1, "--out", tmp_path / "run"]
    (tmp_path / "b.csv").write_text("One thing,x\nAnother thing,y\n")
    assert "the test's labels are" in command("train", *flags, "--test", tmp_path / "b.csv").refusal()
    assert command("train", *flags, "--columns", "text", "checked").status == 0
    assert 'column 3 ("checked") as the label' in command("evaluate", tmp_path / "run", "--test", table).err


def test_other_commands_say_what_it_is(run, trained, tmp_path):
    assert "a classifier" in command("translate", run).refusal()
    assert "a translation model" in command("classify", trained).refusal()
    assert "no family" in command("export", run, "--format", "transformers", "--out", tmp_path / "x").refusal()


def test_it_can_be_compared_and_fine_tuned_on_other_labels(run, tmp_path):
    flags = ["--task", "classify", "--steps", 2, "--device", "cpu"]
    result = command("compare", *flags, "--rows", "heads=1", "--seeds", 2, "--out", tmp_path / "rows")
    assert "accuracy" in result.out, result
    assert command("train", *flags, "--data", "synthetic", "--init-from", run, "--out", tmp_path / "run").status == 0
    assert load(tmp_path / "run", "cpu").labels == ["English", "German"]
