"""Parsing and generation, from the command line."""

import json
import shutil

import pytest

from minitransformer import Parser, load, load_generator, run_training
from minitransformer.tasks.generation import documents, running_text
from minitransformer.tasks.parsing.tree_grammar import synthetic_trees
from minitransformer.tasks.parsing.trees import parse_brackets
from minitransformer.training.options import TrainOptions
from minitransformer.training.settings import new_config
from tests.support import assert_same_run, command, metrics

SMALL = [
    "--layers",
    "1",
    "--d-model",
    "32",
    "--d-ff",
    "64",
    "--vocab-size",
    "450",
    "--batch-tokens",
    "400",
    "--lr",
    "0.01",
    "--warmup",
    "20",
    "--threads",
    "1",
]
SMALL += ["--device", "cpu"]


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    for name, part in zip(("train", "test"), synthetic_trees((400, 12)), strict=True):
        (folder / name).write_bytes("\n".join(map(str, part)).encode())
    return folder


@pytest.fixture(scope="module")
def parser(trees):
    flags = ["--task", "parse", "--trees", trees / "train", "--steps", 120, "--save-every", 120, "--dropout", 0]
    assert command("train", *flags, *SMALL, "--out", trees / "run").status == 0
    return trees / "run"


@pytest.fixture(scope="module")
def writer(text, tmp_path_factory):
    run = tmp_path_factory.mktemp("lm") / "run"
    result = command(
        "train", "--task", "lm", "--text", text[0], "--max-length", 16, "--steps", 60, *SMALL, "--out", run
    )
    assert result.status == 0 and "nats" in result.out, result
    return run


def test_a_parser_learns_and_both_ways_of_scoring_agree(parser, trees, tmp_path):
    scores = json.loads(command("evaluate", parser, "--trees", trees / "test", "--json").out)
    assert scores["f1"] > scores["right_branching_f1"] + 15 and scores["sentences"] == 12

    sentences = [" ".join(tree.words) for tree in parse_brackets((trees / "test").read_text().split("\n"))]
    parsed = command("translate", parser, stdin="\r\n".join(["\ufeff" + sentences[0], "", *sentences[1:]]).encode()).out
    assert parsed.startswith("(ROOT (") and parsed.split("\n")[1] == ""
    (tmp_path / "parsed").write_text(parsed)
    assert (
        json.loads(command("evaluate", "--hyp", tmp_path / "parsed", "--trees", trees / "test", "--json").out) == scores
    )
    assert isinstance(load(parser), Parser) and load(parser).defaults.alpha == 0.3


def test_the_papers_parser(trees):
    options = TrainOptions(trees=(trees / "train",), preset="wsj")
    config = new_config(options, options.open_text(print).survey, None)
    assert (config.model.layers, config.model.d_model, config.search.beam, config.search.alpha) == (4, 1024, 21, 0.3)


def test_fine_tuning_refuses_a_label_that_the_parent_cannot_write(parser, trees, tmp_path):
    flags = ["--init-from", parser, "--steps", 1, "--device", "cpu"]
    assert command("train", "--trees", trees / "test", *flags, "--out", tmp_path / "same").status == 0
    (tmp_path / "new").write_text("(S (UH oh))\n(S (UH ah))\n(S (UH eh))\n")
    assert "label (UH)" in command("train", "--trees", tmp_path / "new", *flags, "--out", tmp_path / "x").refusal()


def test_a_language_model_learns_and_writes_past_its_context(writer, text):
    assert metrics(writer)[-1]["valid_loss"] < metrics(writer)[0]["loss"] - 2
    flags = ["--prompt", "The\x1b[2J dog\r\nA", "--tokens", 80, "--temperature", 0.8, "--top-k", 30, "--top-p", 0.95]
    first, again, other = (command("generate", writer, *flags, "--seed", seed).out for seed in (1, 1, 2))
    assert first == again != other and first.startswith("The [2J dog\nA") and len(first) > 100
    assert "reads the last 16" in command("generate", writer, "--prompt", "dog " * 40, "--tokens", 1).err


def test_fine_tuning_keeps_the_context(writer, text, tmp_path):
    run_training(TrainOptions(text=str(text[1]), init_from=writer, steps=1, out=tmp_path, device="cpu"))
    assert load_generator(tmp_path).context == 16


def test_the_vocabulary_is_learned_from_all_of_a_long_line():
    line = " ".join(map(str, range(900))) + "\n"
    _, sample = running_text.RunningText(line, "x").take_survey(print)
    assert sorted("".join(sample)) == sorted(line) and max(map(len, sample)) == 1000


def test_a_tree_that_is_too_long_to_parse_is_named(parser, tmp_path):
    (tmp_path / "long").write_text("(S\n(NN a))\n(S" + " (DT the)" * 1100 + ")")
    assert (
        "tree 2 (the the the the the ...) has 2,201"
        in command("evaluate", parser, "--trees", tmp_path / "long").refusal()
    )


def test_the_last_tenth_is_held_out_and_scored_as_in_training(writer, text, tmp_path):
    whole = text[0].read_text()
    (tmp_path / "tenth").write_text(tenth := whole[len(whole) * 9 // 10 :])
    scores = json.loads(command("evaluate", writer, "--text", tmp_path / "tenth", "--json").out)
    assert scores["characters"] == len(tenth)
    assert scores["perplexity"] == pytest.approx(metrics(writer)[-1]["valid_perplexity"], rel=1e-4)


@pytest.mark.parametrize("task", ["trees", "text"])
def test_a_run_resumes_bit_for_bit_from_a_file_saved_another_way(task, text, trees, tmp_path):
    clean = trees / "train" if task == "trees" else text[0]
    (windows := tmp_path / "windows.txt").write_bytes(
        b"\xef\xbb\xbf" + clean.read_bytes().strip().replace(b"\n", b"\r\n")
    )
    flags = [*SMALL, "--schedule", "inverse-sqrt", "--average", 1, "--save-every", 2, "--max-length", 128]
    for file, out, steps in ((clean, "whole", 4), (clean, "run", 2), (windows, "run", 4)):
        assert command("train", f"--{task}", file, *flags, "--steps", steps, "--out", tmp_path / out).status == 0
    assert_same_run(tmp_path / "run", tmp_path / "whole")


@pytest.mark.parametrize(("task", "name", "words"), [("parse", "trees", "right-branching"), ("lm", "text", "nats")])
def test_each_task_has_an_offline_default(task, name, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("minitransformer.tasks.parsing.parser.EXTRA_LENGTH", 2)  # untrained, it would use them all
    assert words in command("train", "--task", task, "--steps", 1, *SMALL).out
    assert [path.name for path in (tmp_path / "runs").iterdir()] == [f"synthetic-{name}-toy"]


@pytest.mark.parametrize("ending", ["", "\n", "\r\n\r\n\r\n"])
def test_blank_lines_are_text_except_at_the_end(ending, tmp_path):
    (tmp_path / "text").write_bytes(f"a \n\n b{ending}".encode())
    assert documents.read_text([tmp_path / "text"] * 2) == "a \n\n b\n" * 2


def test_a_run_of_another_task_is_refused_with_what_to_do(trained, parser, writer, trees, text, tmp_path):
    export = ["--format", "marian", "--out", tmp_path / "x"]
    for words, arguments in [
        ("`generate`", ["translate", writer]),
        ("give running text with --text", ["evaluate", writer, "--test", *text]),
        ("`evaluate --test`", ["generate", trained]),
        ("`evaluate --test`", ["evaluate", trained, "--trees", trees / "test"]),
        ("`evaluate --trees`", ["evaluate", parser, "--text", text[0]]),
        ("`evaluate --trees`", ["export", parser, *export]),
        ("--alpha has no effect", ["evaluate", writer, "--text", text[0], "--alpha", 0]),
        ("--beam has no effect", ["evaluate", "--hyp", text[1], "--ref", text[1], "--beam", 2]),
        ("--tokenized has no effect", ["evaluate", parser, "--trees", trees / "test", "--tokenized"]),
        ("--task parse, not lm", ["train", "--text", text[0], "--init-from", parser, "--out", tmp_path / "y"]),
        ("started with --task parse", ["train", "--text", text[0], "--out", shutil.copytree(parser, tmp_path / "z")]),
    ]:
        assert words in command(*arguments).refusal(), arguments


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ("--task lm --trees FILE", "", "--trees is not for --task lm; give its text with --text"),
        ("--task parse --data multi30k-en-de", "", "give its text with --trees"),
        ("--text FILE --trees FILE", "", "--trees and --text both"),
        ("--text", "", "--text needs a file"),
        ("--text FILE", " \n\n", "holds no text"),
        ("--text FILE", "abc", "too short"),
        ("--text FILE", "abcdefghi\n" * 11, "over the limit of 100 characters"),
        ("--trees FILE", "", "holds no tree"),
        ("--trees FILE", "(S (NN a))\n(S (NN b)", "line 2"),
        ("--trees FILE --valid empty", "(S (NN a))", "empty holds no files"),
        ("--trees FILE", "(S (NN a))", "one tree is too few"),
        ("--trees FILE --max-length 2", "(S (NN a))\n(S (NN b))\n(S (NN c))\n", "all 2 training trees are longer"),
        ("--trees missing", "", "cannot read missing"),
    ],
)
def test_a_mistake_is_named(flags, content, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(documents, "MAX_CHARACTERS", 100)
    (tmp_path / "FILE").write_text(content)
    (tmp_path / "empty").mkdir()
    assert message in command("train", *flags.split()).refusal()
    assert not list(tmp_path.glob("runs/*/config.json"))
