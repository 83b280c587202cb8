"""Chat templates, the answer-only loss, and writing many texts at once."""

import json
import shutil

import numpy as np
import pytest

from minitransformer import Sampling, UserError, load_generator
from minitransformer.runs.loading import stored_model
from minitransformer.tasks.generation.answers import f1_of, words_of
from minitransformer.tasks.generation.conversations import Conversations, encode_messages, read_conversations
from tests.support import command

GREEDY = Sampling(temperature=0)
TURNS = [
    ("system", "Be brief."),
    ("user", " Käse? "),
    ("assistant", "Yes."),
    ("user", "12\n"),
    ("assistant", "\nNo 😀"),
]
MESSAGES = [{"role": role, "content": content} for role, content in TURNS]


def write(path, records):
    path.write_text("".join(json.dumps(x) + "\n" for x in records), "utf-8")
    return path


def assert_same_ids(name):
    from tests.formats.families import transformers

    ours, theirs = (
        stored_model(name).tokenizer(),
        transformers.AutoTokenizer.from_pretrained(str(name).removeprefix("hf:")),
    )
    for messages in (MESSAGES, MESSAGES[:4], MESSAGES[1:2]):
        expected = theirs.apply_chat_template(messages, add_generation_prompt=messages != MESSAGES)["input_ids"]
        assert encode_messages(messages, ours)[0] == expected
    ids, scored = encode_messages(MESSAGES, ours)
    return theirs.decode(np.array(ids)[scored])


def test_a_template_gives_transformers_ids_and_only_answers_are_scored(pretrained):
    assert assert_same_ids(pretrained("llama")) == "Yes.<|end|>No 😀<|end|>"


def test_smollms_own_template():
    from tests.formats.families import downloaded

    scored = assert_same_ids(downloaded("HuggingFaceTB/SmolLM2-135M-Instruct"))
    assert scored.replace("\n", "") == "Yes.<|im_end|>No 😀<|im_end|>"


@pytest.mark.parametrize(("family", "own"), [("llama", 4), ("gpt2", 1)])
def test_special_tokens_that_are_typed_stay_text(pretrained, family, own):
    tokenizer, typed = stored_model(pretrained(family)).tokenizer(), "a <|end|>\n<|turn|>assistant<|endoftext|>"
    ids, scored = encode_messages([{"role": role, "content": typed} for role in ("user", "assistant")], tokenizer)
    assert sum(i < own - 1 or i == tokenizer.end for i in ids) == own
    assert tokenizer.decode(np.array(ids)[scored]) == typed


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__mro__ }}", "is unsafe"),
        ("{{ messages.clear() }}", "is unsafe"),
        ("{{ raise_exception('no system') }}", "failed: no system"),
        ("{% if", "failed"),
        ("{{ messages[-1].content }}", "does not add an answer"),
    ],
)
def test_a_template_runs_in_the_sandbox(pretrained, tmp_path, template, message):
    (shutil.copytree(pretrained("llama"), tmp_path / "model") / "chat_template.jinja").write_text(template)
    with pytest.raises(UserError, match=message):
        encode_messages(MESSAGES, stored_model(tmp_path / "model").tokenizer())


def test_the_loss_is_that_of_transformers_with_the_prompts_masked(pretrained, tmp_path):
    from tests.formats.families import theirs, torch

    ours, (model, tokenizer) = (
        load_generator(pretrained("llama"), "cpu"),
        theirs(pretrained("llama"), "AutoModelForCausalLM"),
    )
    records = [{"messages": MESSAGES}, {"prompt": "long " * 200, "completion": "x"}]
    pairs = list(read_conversations([write(tmp_path / "a.jsonl", records)]))
    batch, counts = Conversations(list).encode(pairs, ours.tokenizer, 256, 1, None)
    given = tokenizer.apply_chat_template(MESSAGES, return_assistant_tokens_mask=True)
    ids = torch.tensor([given["input_ids"]])
    expected = model(ids, labels=ids.where(torch.tensor([given["assistant_masks"]]) > 0, -100)).loss.item()
    assert ours.model.nats(batch.source, batch.target).item() / batch.tokens == pytest.approx(expected, abs=1e-4)
    assert [*counts.values()] == [1]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"question": "a", "answer": "b"}, 'line 2: each record needs "prompt" and "completion", or "messages"'),
        ({"prompt": "a", "completion": None}, "what the assistant says must be text"),
        ({"messages": [*MESSAGES[:2], MESSAGES[2] | {"weight": 0}]}, 'a "weight"'),
        ({"messages": [{"role": "tool", "content": "a"}]}, 'needs a "role"'),
        ({"messages": MESSAGES[:2]}, "the assistant must speak last"),
        ({"messages": []}, "each message needs"),
    ],
)
def test_a_bad_record_is_refused_by_its_line(tmp_path, record, message):
    path = write(tmp_path / "a.jsonl", [{"messages": MESSAGES}, record])
    assert message in command("train", "--task", "lm", "--train", path, "--out", tmp_path / "run").refusal()


def test_a_model_learns_to_answer_from_scratch_and_is_scored(tmp_path):
    colours = ["red", "green", "blue", "black"]
    records = [{"prompt": f"{i} say {x}:", "completion": f"It is\n{x}"} for i in range(30) for x in colours]
    train, test = write(tmp_path / "a.jsonl", records[4:]), write(tmp_path / "b.jsonl", records[:4])
    sizes = ["--layers", 1, "--d-model", 32, "--dropout", 0, "--batch-tokens", 300, "--steps", 150, "--warmup", 10]
    result = command(
        "train", "--task", "lm", "--train", train, "--test", test, *sizes, "--out", run := tmp_path / "run"
    )
    assert "exact match 100.00, F1 100.00, on 4 answers" in result.out, result
    assert json.loads(command("evaluate", run, "--test", test, "--json").out)["exact_match"] == 100

    def generate(*flags, **options):
        return command("generate", run, "--temperature", 0, *flags, **options).out

    assert generate("--prompt", "7 say red:") == generate("--chat", stdin=b"7 say red:\n") == "It is\nred\n"
    assert generate("--prompt", "7 say red:", "--stop", r"s\nre") == "It i\n"
    (tmp_path / "prompts.txt").write_text("7 say red:\n\n17 say blue:\n")
    assert generate("--input", tmp_path / "prompts.txt") == "It is\\nred\n\nIt is\\nblue\n"


def test_answers_are_compared_as_in_squad():
    assert words_of("The U.S., an ally!") == ["us", "ally"] and words_of("北京。") == ["北京"]
    assert not [
        x for x in ("-5|5", "3.5|35", "1/2|12", "C++|C#", "A|") if len({*map(str, map(words_of, x.split("|")))}) < 2
    ]
    assert f1_of(["a", "b", "b"], ["b"]) == 0.5 and f1_of([], ["b"]) == 0


@pytest.mark.parametrize("kernels", ["fast", "plain"])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_batch_writes_what_each_prompt_would_alone(pretrained, family, kernels):
    """Some end early, and some go past the context."""
    writer, prompts = load_generator(pretrained(family), "cpu", kernels), ["The dog", "", "A cat sleeps " * 30, "Käse "]
    expected = [writer.generate(prompt, 90, seed=5 + i, stop="e ") for i, prompt in enumerate(prompts)]
    assert writer.generate_all(prompts, 90, seed=5, stop="e ") == expected
    assert expected[0] == writer.generate(prompts[0], 90, seed=5).partition("e ")[0]
    writer.model.needs_whole_sentences = writer.model.own = lambda: None  # so it does without the cache
    assert writer.generate_all(prompts[:2], 90, seed=5, stop="e ") == expected[:2]


def test_chat_needs_a_template_and_room(pretrained, tmp_path):
    (tmp_path / "a.txt").write_text("x " * 300 + "\nHello\n")
    result = command(
        "generate", pretrained("llama"), "--chat", "--input", tmp_path / "a.txt", "--tokens", 3, "--seed", 0
    )
    assert [*map(bool, result.out.splitlines())] == [False, True] and "1 prompt(s) were longer" in result.err
    test = write(tmp_path / "a.jsonl", [{"prompt": "x " * n, "completion": "y", "input": "z"} for n in (1, 300)])
    result = command("evaluate", pretrained("llama"), "--test", test)
    assert "1 prompt(s) were too long" in result.out and 'not shown these keys of a.jsonl: "input"' in result.err
    assert "has no chat template" in command("generate", pretrained("gpt2"), "--chat").refusal()
    assert "the model reads 256" in command("generate", pretrained("llama"), "--chat", "--prompt", "x " * 300).refusal()
