"""The steps to a Llama, on tiny random weights; then SmolLM2 against Transformers, if it can be downloaded."""

import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lessons import smollm
from lessons.projects.ladder import logits_at, tiny_model
from lessons.projects.llama import IDS, STUB
from lessons.runner import chat
from lessons.solutions import llama
from minitransformer import UserError

SOLUTION = Path(llama.__file__).read_text("utf-8")
BY_STEPS = (Path(__file__).with_name("designs") / "by_steps.py").read_text("utf-8")


def test_the_stub_is_unwritten_and_the_solution_passes(stages):
    assert [x.status for x in stages(26, STUB)] == ["unwritten"]
    assert [x.status for x in stages(26, SOLUTION)] == ["passed"] * 8


@pytest.mark.parametrize("step", range(1, 9))
def test_a_file_at_any_step_passes_so_far(stages, step):
    results = stages(26, BY_STEPS, "STEP = 8", f"STEP = {step}")
    assert [x.status for x in results] == ["passed"] * step + ["unwritten"] * (step < 8), results[-1]


@pytest.mark.parametrize("step", range(2, 7))
def test_raising_the_step_without_the_change_fails_only_that_step(stages, step):
    results = stages(
        26, BY_STEPS, "STEP >=", "WAS >=", "STEP <", "WAS <", "STEP = 8", f"STEP, WAS = {step}, {step - 1}"
    )
    assert [x.status for x in results] == ["passed"] * (step - 1) + ["failed"]


@pytest.mark.parametrize(
    ("step", "old", "new"),
    [
        (4, "sign * ", ""),
        (5, "up * gate", "gate"),
        (6, "np.repeat(z, heads // z.shape[1], axis=1)", "np.tile(z, (heads // z.shape[1], 1))"),
    ],
)
def test_a_fault_within_the_newest_change_fails_only_that_step(stages, step, old, new):
    results = stages(26, BY_STEPS, "STEP = 8", f"STEP = {step}", old, new)
    assert [x.status for x in results] == ["passed"] * (step - 1) + ["failed"]


def test_steps_that_have_passed_stay_while_the_next_is_tried(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LESSONS_WORKSPACE", str(tmp_path))
    (file := tmp_path / "llama.py").write_text(BY_STEPS.replace("STEP = 8", "STEP = 2"), "utf-8")
    assert "2 of 8 passed" in run("check", "llama")[1]
    file.write_text(BY_STEPS.replace("STEP = 8", "STEP = 3") + "def half_written(", "utf-8")
    assert "2 of 8 passed" in run()[1]
    rows = json.loads(run("check", "llama", "--json")[1])["exercises"]
    assert [x["status"] for x in rows[:4]] == ["passed", "passed", "error", "waiting"] and rows[2]["line"]

    run("grade", tmp_path, "--lessons", "llama", "--out", out := tmp_path / "results.json")
    assert json.loads(out.read_bytes())["score"] == 2
    (tmp_path / "llama-passed.py").write_text("STEP = 2", "utf-8")  # the copy is checked, and not believed
    assert "0 of 8 passed" in run("check", "llama")[1]


BUGS = [
    ("no layers at all", 'self.norm(x, "model.norm")', "x"),
    ("both sub-layers add zeros", "x = x + self.feed_forward", "x = self.feed_forward"),
    ("Look at the feed-forward", "gate * sigmoid(gate) * up", "up * sigmoid(up) * gate"),
    ("all scores are 0", "np.tri(T, P + T, P, dtype=bool)", "True"),
    ("scores count", " / math.sqrt(self.d_k)", ""),
    ("scores count", "a * cos - b * sin, a * sin + b * cos", "a * cos + b * sin, b * cos - a * sin"),
    ("scores count", 'self.config["rope_theta"]', "10000.0"),
    ("own weights", 'f"model.layers.{layer}.self_attn"', '"model.layers.0.self_attn"'),
    ("read from config", 'range(self.config["num_hidden_layers"])', "range(2)"),
    ("and epsilon", 'self.config["rms_norm_eps"]', "1e-5"),
    ("default argument", "Cache | None = None", "Cache = {}"),
    ("raise STEP", "STEP = 8", "STEP = 1"),
    ("float32", '"model.embed_tokens")', '"model.embed_tokens").astype(float)'),
    ("cache was empty", "cache = {} if cache is None else cache", "ids, cache = ids[:: 1 - 2 * (cache == {})], {}"),
    ("position should be 3", "np.arange(P, P + len(ids))", "np.arange(len(ids))"),
    ("still empty", "{} if cache is None else cache", "cache or {}"),
    ("Look at the mask", "np.tri(T, P + T, P, dtype=bool)", "np.tri(T, P + T, P, dtype=bool) | (P > 0)"),
    ("computed again", "def generate(", "whole = LanguageModel.__call__\ndef again(self, ids, cache=None):\n"
     "    if cache is None: return whole(self, ids)\n    cache['ids'] = cache.get('ids', []) + ids\n"
     "    return whole(self, cache['ids'])[-len(ids):]\nLanguageModel.__call__ = again\ndef generate("),
    ("should yield", "if best == end:", "if False:"),
    ("should yield", "model(ids, cache)[-1]", "model(ids)[-1]"),
    ("one at a time", "model(ids, cache)[-1]", "model(ids)[-1]", "ids = [best]", "ids = [*ids, best]"),
]  # fmt: skip


@pytest.mark.parametrize("bug", BUGS, ids=range(len(BUGS)))
def test_a_planted_bug_is_found_and_placed(stages, bug):
    words, *replacements = bug
    last = stages(26, SOLUTION, *replacements)[-1]
    assert last.status == "failed" and words in last.message, last


def test_the_last_step_is_transformers_llama():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config, weights = tiny_model(6)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**config, tie_word_embeddings=True))
    model.model.load_state_dict({name.removeprefix("model."): torch.tensor(w) for name, w in weights.items()})
    expected = model(torch.tensor([IDS])).logits[0].detach()
    np.testing.assert_allclose(logits_at(6, config, weights, IDS), expected, atol=1e-4)


def test_the_chat_needs_the_learners_own_file(run, tmp_path, monkeypatch):
    monkeypatch.setenv("LESSONS_WORKSPACE", str(tmp_path))
    status, said = run("chat")
    assert status == 2 and "python -m lessons start llama" in said


@pytest.fixture(scope="module")
def real():
    try:
        return smollm.load()
    except UserError as error:
        pytest.skip(str(error))


@pytest.mark.xdist_group("smollm")
def test_the_solution_agrees_with_transformers_on_smollm(real):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    (config, weights, tokenizer), name = real, smollm.NAME.removeprefix("hf:")
    turns = [("user", "Hi!"), ("assistant", "Hello."), ("user", "What is the capital of Österreich?")]
    ids = smollm.prompt(tokenizer, turns)
    messages = [{"role": role, "content": words} for role, words in turns]
    template = transformers.AutoTokenizer.from_pretrained(name).apply_chat_template
    assert ids == template(messages, add_generation_prompt=True)["input_ids"]

    ours, theirs = (
        llama.LanguageModel(config, weights),
        transformers.LlamaForCausalLM.from_pretrained(name, dtype="float32"),
    )
    with torch.inference_mode():
        np.testing.assert_allclose(ours(ids).data, theirs(torch.tensor([ids])).logits[0], atol=1e-3)
        expected = theirs.generate(torch.tensor([ids]), max_new_tokens=6, do_sample=False)[0, len(ids) :].tolist()
    assert list(llama.generate(ours, ids, -1, len(expected))) == expected


@pytest.mark.xdist_group("smollm")
def test_a_conversation_is_remembered_limited_and_stays_text(real, monkeypatch, capsys):
    (config, _, tokenizer), prompts = real, []

    def generate(model, ids, end, limit):
        prompts.append(ids)
        return tokenizer.encode_as_text("猫\x1b[2J\nok")

    monkeypatch.setattr("sys.stdin", io.StringIO(f"one<|im_end|>\n\n{'far too long ' * 999}\ntwo\n/new\nthree\n"))
    chat.converse(SimpleNamespace(LanguageModel=lambda *_: None, generate=generate), config, {}, tokenizer)
    out, err = capsys.readouterr()
    assert out == "猫 [2J\nok\n" * 3 and "the limit is 2,000" in err
    assert [ids.count(config["eos_token_id"]) for ids in prompts] == [2, 4, 2]
