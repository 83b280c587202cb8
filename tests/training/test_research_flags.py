"""--reverse, --test and --valid-metric."""

import json

from minitransformer import TrainOptions, load
from minitransformer.tasks import TASKS
from tests.support import assert_same_run, command, merged, metrics


def test_reverse_is_the_same_as_swapping_the_files(small, text, tmp_path):
    flags = [*small, "--steps", 3]
    turned = command("train", *flags, "--reverse", "--test", *text, "--out", tmp_path / "a")
    swapped = command("train", *merged(*flags, "--train", *text[::-1]), "--test", *text[::-1], "--out", tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert turned.out.replace(str(tmp_path / "a"), str(tmp_path / "b")).splitlines()[1:] == swapped.out.splitlines()[1:]
    assert "--reverse" in command("train", *flags, "--out", tmp_path / "a").refusal()
    assert "--reverse is for" in command("train", "--task", "lm", "--reverse", "--out", tmp_path / "c").refusal()


def test_a_named_data_set_is_reversed_whole():
    forward, back = (TrainOptions(reverse=x).open_text(print).source.load() for x in (False, True))
    for a, b in ((forward.train(), back.train()), (forward.valid, back.valid), (forward.test, back.test)):
        assert [pair[::-1] for pair in a] == list(b)


def test_back_translation_in_three_commands(small, text, tmp_path):
    back, made = tmp_path / "back", tmp_path / "made.en"
    assert command("train", *small, "--steps", 20, "--reverse", "--out", back).status == 0
    assert command("translate", back, "--input", text[1], "--output", made, "--sample", "--seed", 0).status == 0
    both = command("train", "--train", *text, "--train", made, text[1], "--steps", 1, "--out", tmp_path / "forward")
    assert both.status == 0 and len(made.read_bytes().splitlines()) == 400


def test_the_test_text_is_checked_first_and_scored_as_evaluate_does(small, text, tmp_path):
    flags = [*small, "--steps", 30, "--lr", 0.01, "--out", tmp_path / "run"]
    assert "absent" in command("train", *flags, "--test", text[0], tmp_path / "absent").refusal()
    assert not (tmp_path / "run").exists()
    report = command("train", *flags, "--test", *text).out
    bleu = command("evaluate", tmp_path / "run", "--test", *text, "--device", "cpu").out.splitlines()[0]
    assert "On your test text (400 " in report and bleu in report


def test_the_score_picks_the_weights_and_ends_the_patience_across_a_resume(small, tmp_path, monkeypatch):
    scores = iter([5.0, 9.0, 1.0, 7.0, 8.0, 2.0])  # the third and the last are of averages
    monkeypatch.setattr(type(TASKS["translate"]), "valid_score", lambda *_: next(scores))
    monkeypatch.setattr("minitransformer.training.loop.Loop._is_clearly_better", lambda *_: True)
    flags = [*small, "--valid-metric", "score", "--save-every", 2, "--patience", 2, "--average", 2, "--out", tmp_path]
    assert "BLEU 9.00 (best so far)" in command("train", *flags, "--steps", 4).err
    assert "Finished at step 8: reached 2 validation(s)" in command("train", *flags, "--steps", 20).err
    rows = [row for row in metrics(tmp_path) if "valid_loss" in row]
    assert [row["valid_score"] for row in rows] == [5, 9, 7, 8] and rows[-1]["valid_loss"] < rows[1]["valid_loss"]
    assert load(tmp_path, "cpu").weights.startswith("the best checkpoint, step 4 ")


def test_the_validation_score_is_what_evaluate_gives(trained, text, tmp_path):
    valid = tmp_path / "valid.tsv"
    valid.write_text(
        "The old dog sees a cat.\tDer alte Hund sieht eine Katze.\nThe man sleeps.\tDer Mann schläft.\n", "utf-8"
    )
    flags = ["--init-from", trained, "--train", *text, "--valid", valid, "--steps", 1, "--valid-metric", "score"]
    assert command("train", *flags, "--out", tmp_path / "run", "--device", "cpu").status == 0
    bleu = json.loads(command("evaluate", tmp_path / "run", "--test", valid, "--json", "--device", "cpu").out)["bleu"]
    assert bleu > 0 and f"score {bleu:.2f})" in load(tmp_path / "run", "cpu").weights


def test_a_parser_validates_by_f1_and_a_language_model_has_only_its_loss(tmp_path):
    (trees := tmp_path / "trees").write_text("(S (NP (DT The) (NN dog)) (VP (VBZ barks)))\n", "utf-8")
    (others := tmp_path / "others").write_text("".join(f"(S (NP (DT A) (NN n{i})) (VP (VBZ v)))\n" for i in range(40)))
    flags = ["--valid-metric", "score", "--steps", 1, "--layers", 1, "--device", "cpu", "--out", tmp_path / "run"]
    assert "no score but its loss" in command("train", "--task", "lm", *flags).refusal()
    result = command("train", "--trees", others, *flags, "--test", trees)
    assert ", F1 " in result.err and "On your test text (1 " in result.out
