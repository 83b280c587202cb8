"""From a pretrained model, through a run, and back out to Transformers."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from minitransformer import Sampling, load, load_generator
from minitransformer.runs.loading import stored_model
from minitransformer.tasks.parsing.tree_grammar import synthetic_trees
from minitransformer.training import memory
from tests.formats.families import ENGLISH, GERMAN, MAKERS, PAIRS, random_bert, random_distilbert, theirs, transformers
from tests.support import assert_same_run, command, metrics

GREEDY = Sampling(temperature=0)


@pytest.fixture(scope="module")
def flags_for(tmp_path_factory):
    """The text for each family."""
    home = tmp_path_factory.mktemp("text")
    rows = [
        f"{text}\t{label}\n" for pair in PAIRS[:60] for text, label in zip(pair, ("English", "German"), strict=True)
    ]
    records = [json.dumps({"prompt": a, "completion": a.split()[1]}) + "\n" for a in ENGLISH[:60]]
    files = {"labels.tsv": rows, "chat.jsonl": records, "pairs.tsv": [f"{a}\t{b}\n" for a, b in PAIRS[:60]]}
    for name, lines in (files | {"text.txt": [f"{x}\n" for x in ENGLISH[:60]]}).items():
        (home / name).write_text("".join(lines), "utf-8")
    flags = dict.fromkeys(MAKERS, ("--train", home / "pairs.tsv", "--batch-tokens", 200))
    flags |= dict.fromkeys(("bert", "distilbert"), ("--task", "classify", "--train", home / "labels.tsv"))
    flags |= {"gpt2": ("--text", home / "text.txt"), "llama": ("--task", "lm", "--train", home / "chat.jsonl")}
    return {family: [*x, "--device", "cpu", "--threads", 2] for family, x in flags.items()}


def train(*flags):
    result = command("train", *flags)
    assert result.status == 0, result.err
    return result


@pytest.mark.parametrize("lora", [[], ["--lora", 2]], ids=["whole", "lora"])
@pytest.mark.parametrize("family", MAKERS)
def test_a_run_needs_nothing_of_its_parent_resumes_exactly_and_exports(pretrained, flags_for, family, lora, tmp_path):
    parent, run, out = shutil.copytree(pretrained(family), tmp_path / "parent"), tmp_path / "run", tmp_path / "out"
    flags = [*flags_for[family], *lora, "--init-from", parent, "--lr", 0.01, "--steps", 6, "--save-every", 3]
    assert "GB of memory" in train(*flags, "--out", tmp_path / "whole").err
    shutil.copytree(tmp_path / "whole", run)
    for lost in (parent / "model.safetensors", run / "model.safetensors", run / "checkpoints/step-0000006.safetensors"):
        lost.unlink()
    shutil.rmtree(parent)
    assert "Resuming from step 3" in train(*flags, "--out", run).err
    assert_same_run(run, tmp_path / "whole")

    stored = load_file(run / "checkpoints/step-0000006.safetensors")
    assert (run / "frozen.safetensors").exists() == bool(lora) == any(name.endswith(".A") for name in stored)
    assert ("model.embedding" in stored) != bool(lora)

    assert command("export", run, "--format", "transformers", "--out", out).status == 0
    assert json.loads((out / "config.json").read_bytes())["model_type"] == stored_model(run).run.family
    assert any(
        not np.array_equal(x, load_file(out / "model.safetensors")[name])
        for name, x in load_file(pretrained(family) / "model.safetensors").items()
        if "classifier" not in name
    )
    AGREES[stored_model(run).task.name](run, out)


def classifies_alike(run, out):
    texts = [*PAIRS[70], " ".join(ENGLISH[:20])]  # the last is cut
    expected = transformers.pipeline("text-classification", str(out))(texts, truncation=True)
    for ours in (load(run, "cpu"), load(out, "cpu")):
        assert ours.classify(texts) == [x["label"] for x in expected]
        assert ours.probabilities(texts).max(-1) == pytest.approx([x["score"] for x in expected], abs=1e-4)


def writes_alike(run, out):
    ours, pipeline = load_generator(run, "cpu"), transformers.pipeline("text-generation", str(out))
    prompt = [{"role": "user", "content": ENGLISH[70]}] if ours.is_chat else ENGLISH[70]
    (expected,) = pipeline(prompt, do_sample=False, max_new_tokens=6, return_full_text=False)
    assert ours.generate(prompt, 6, GREEDY) == expected["generated_text"] != ""


def translates_alike(run, out):
    model, tokenizer = theirs(out, "AutoModelForSeq2SeqLM")
    expected = model(**tokenizer(ENGLISH[70], text_target=GERMAN[70], return_tensors="pt")).loss.item()
    for ours in (load(run, "cpu"), load(out, "cpu")):
        assert -ours.score(ENGLISH[70:71], GERMAN[70:71])[0].mean() == pytest.approx(expected, abs=1e-3)


AGREES = {"classify": classifies_alike, "lm": writes_alike, "translate": translates_alike}


@pytest.mark.parametrize(
    ("make", "kind"),
    [(random_bert, "BertModel"), (random_bert, "BertForMaskedLM"), (random_distilbert, "DistilBertForMaskedLM")],
)
def test_an_encoder_without_a_head_is_given_one(make, kind, flags_for, tmp_path):
    parent, run = make(tmp_path / "parent", kind), tmp_path / "run"
    assert "has no labels yet" in command("classify", parent).refusal()
    assert load(parent, "cpu").trace("The dog").outputs["encoder"].shape == (4, 16)
    said = train(*flags_for["bert"], "--init-from", parent, "--lr", 0.003, "--steps", 90, "--out", run).err
    assert "without its head (" in said
    assert metrics(run)[-1]["loss"] < 0.6 * metrics(run)[0]["loss"]
    assert command("export", run, "--format", "transformers", "--out", tmp_path / "out").status == 0
    classifies_alike(run, tmp_path / "out")


def test_a_label_that_the_parent_knows_keeps_its_weights_also_through_a_lora_run(pretrained, flags_for, tmp_path):
    flags = [*flags_for["bert"], "--steps", 1, "--lr", 1e-12]
    train(*flags, "--init-from", pretrained("bert"), "--lora", 1, "--out", tmp_path / "child")
    train(*flags, "--init-from", tmp_path / "child", "--out", tmp_path / "grandchild")
    parent, tuned = (load(x, "cpu").model for x in (pretrained("bert"), tmp_path / "grandchild"))
    assert tuned.config.labels == ("English", "German")
    np.testing.assert_allclose(tuned.output.W.data[:, 0], parent.output.W.data[:, 1], atol=1e-6)
    np.testing.assert_allclose(tuned.pool.W.data, parent.pool.W.data, atol=1e-6)


def test_the_prefix_is_trained_on_remembered_and_exported(pretrained, flags_for, tmp_path):
    flags = [*flags_for["t5"], "--init-from", pretrained("t5"), "--steps", 1]
    train(*flags, "--out", tmp_path / "bare")
    train(*flags, "--prefix", "the dog", "--out", run := tmp_path / "run")
    assert metrics(run)[0]["loss"] != metrics(tmp_path / "bare")[0]["loss"]
    assert "--prefix the dog" in command("train", *flags, "--prefix", "a", "--out", run).refusal()
    assert "the dog" in command("export", run, "--format", "transformers", "--out", tmp_path / "out").err
    assert load(run, "cpu").prefix == load(tmp_path / "out", "cpu").prefix == "the dog"


@pytest.mark.parametrize(("family", "lora"), [("t5", []), ("flan", ["--lora", 2]), ("marian", [])])
def test_a_translator_learns_to_parse(pretrained, family, lora, tmp_path):
    (trees,) = synthetic_trees((40,))
    (tmp_path / "trees.mrg").write_text("".join(f"{tree}\n" for tree in trees), "utf-8")
    flags = ["--trees", tmp_path / "trees.mrg", "--init-from", pretrained(family), *lora, "--lr", 0.01, "--steps", 8]
    train(*flags, "--save-every", 4, "--valid-metric", "score", "--device", "cpu", "--out", tmp_path / "run")
    assert metrics(tmp_path / "run")[-1]["loss"] < metrics(tmp_path / "run")[0]["loss"]
    (tree,) = load(tmp_path / "run", "cpu").parse(["the 犬 ¨ </s> sleeps ."], beam=1)
    assert tree.words == ["the", "犬", "¨", "</s>", "sleeps", "."] and len(tree.tags) == 6


def test_one_of_our_own_runs_takes_lora_and_exports_merged(trained, text, tmp_path):
    train("--train", *text, "--init-from", trained, "--lora", 2, "--steps", 3, "--out", run := tmp_path / "run")
    assert command("export", run, "--format", "transformers", "--out", tmp_path / "out").status == 0
    translates_alike(run, tmp_path / "out")


def test_a_model_that_would_not_fit_is_refused_before_its_weights_are_read(pretrained, flags_for, tmp_path):
    parent = shutil.copytree(pretrained("llama"), tmp_path / "parent")
    config = json.loads((parent / "config.json").read_bytes())
    huge = {"hidden_size": 16_384, "intermediate_size": 65_536, "num_hidden_layers": 900, "vocab_size": 500_000}
    (parent / "config.json").write_text(json.dumps(config | huge))
    (parent / "model.safetensors").unlink()
    refusal = command("train", *flags_for["llama"], "--init-from", parent, "--out", tmp_path / "run").refusal()
    assert "GB of memory, and only" in refusal and "add --lora 8" in refusal
    assert not (tmp_path / "run/config.json").exists()


@pytest.mark.parametrize("lora", [[], ["--lora", 3]])
@pytest.mark.parametrize("family", ["llama", "flan"])
def test_the_weights_are_counted_rightly(pretrained, flags_for, family, lora, tmp_path):
    train(*flags_for[family], "--init-from", pretrained(family), *lora, "--steps", 1, "--out", tmp_path)
    stored = ([*map(load_file, tmp_path.glob(name))] for name in ("model.*", "frozen.*"))
    trained, frozen = (sum(x.size for file in files for x in file.values()) for files in stored)
    counted = memory.count_weights(stored_model(tmp_path).run)
    assert counted == pytest.approx((trained + frozen, trained), rel=0.05)  # it leaves out the norms


def test_mistakes_are_named(pretrained, flags_for, tmp_path):
    bert, run = [*flags_for["bert"], "--steps", 1], tmp_path / "run"
    for flags, message in [
        ([*bert, "--lora", 2], "give it as --init-from"),
        ([*bert, "--init-from", pretrained("t5")], "a model for --task translate, not classify"),
        ([*flags_for["t5"], "--init-from", pretrained("bert")], "a model for --task classify, not translate"),
        ([*bert, "--init-from", pretrained("bert"), "--layers", 5], "--layers 2; leave the flag out"),
        ([*bert, "--init-from", pretrained("bert"), "--max-length", 49], "more than the 48 positions"),
        ([*bert, "--prefix", "x"], "--prefix is for a run that learns to translate"),
    ]:
        assert message in command("train", *flags, "--out", run).refusal()
    train(*bert, "--init-from", pretrained("bert"), "--lora", 1, "--out", run)
    assert (
        "from other weights"
        in command("train", *bert, "--init-from", pretrained("distilbert"), "--lora", 1, "--out", run).refusal()
    )
    assert (
        "give --format transformers" in command("export", run, "--format", "marian", "--out", tmp_path / "x").refusal()
    )
    for name in ("frozen.safetensors", "pretrained/tokenizer.json"):
        (run / name).write_bytes((run / name).read_bytes() + b" ")
        assert "missing, damaged or another run's" in command("classify", run).refusal()
