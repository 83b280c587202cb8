import functools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import gradcheck
from minitransformer import FAST_CPU, PLAIN, Generator, LanguageModel, Noise, Packed, Sampling, UserError
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.tasks.generation.draft import Draft
from minitransformer.tasks.generation.generator import Window
from minitransformer.tasks.generation.running_text import encode_stream, windows
from tests.support import SMALL_MODEL, VARIATIONS, perturbed, random_pairs

both_kernels = pytest.mark.parametrize("kernels", [PLAIN, FAST_CPU], ids=["plain", "fast"])


@functools.cache
def tokenizer():
    return Tokenizer.train(["the dog sees\nthe door\n\n"] * 5, 300, ["\n"])


def untrained(context=8):
    model = LanguageModel(replace(SMALL_MODEL, layers=1, vocab_size=len(tokenizer())), FAST_CPU)
    return Generator(model, tokenizer(), context, threads=1)


@both_kernels
def test_the_model_is_the_decoder_alone_and_matches_finite_differences(kernels):
    model, batch = perturbed(LanguageModel(SMALL_MODEL, kernels)), random_pairs([0, 0], [4, 3])
    assert not [name for name, _ in model.named_parameters() if "encoder" in name or "cross" in name]
    assert gradcheck(lambda *_: model.loss(batch.source, batch.target, 0, Noise()), model.parameters(), max_elements=2)


@both_kernels
@pytest.mark.parametrize(
    "changes", [{}, VARIATIONS["all together"] | {"learned_positions": 6}], ids=["paper", "varied"]
)
@pytest.mark.parametrize(
    ("context", "prompt", "seen"),
    [(6, 0, [0, 1, 2, 3, 4, 5, 3, 4, 5, 3]), (6, 20, [5, 3, 4, 5, 3]), (2, 0, [0, 1, 1, 1]), (1, 3, [0, 0, 0])],
)
def test_the_cache_gives_what_a_whole_pass_over_the_window_gives(kernels, changes, context, prompt, seen):
    model = perturbed(LanguageModel(replace(SMALL_MODEL, **changes), kernels))
    window, text = Window(model, context), np.random.default_rng(0).integers(13, size=40).tolist()
    for end, count in enumerate(seen, prompt):
        expected = model(Packed.of([[]]), Packed.of([text[end - count : end + 1]])).log_softmax().data[-1]
        np.testing.assert_allclose(window.logits_after(text[:end]), expected, atol=1e-10)


def test_each_token_is_computed_about_twice_however_long_the_text():
    generator, rows = untrained(context=16), []
    with generator.model.editing({"decoder_input": lambda y: rows.append(len(y)) or y}):
        generator.generate(tokens=200, seed=0)
    assert len(rows) == 200 and 350 < sum(rows) < 400


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1, 4, 2, 1]),
        ({"temperature": 0.5}, [1, 16, 4, 1]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 2, 1, 0]),
        ({"top_k": 99}, [1, 4, 2, 1]),
        ({"top_p": 0.49}, [0, 1, 0, 0]),
        ({"top_p": 0.51}, [0, 2, 1, 0]),
        ({"top_p": 0.76}, [1, 4, 2, 0]),
        ({"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),  # top-p looks at what top-k has left
        ({"temperature": 0.5, "top_p": 0.7}, [0, 1, 0, 0]),
    ],
)
def test_the_probabilities(settings, expected):
    found = Sampling(**settings).probabilities(np.log([1, 4, 2, 1]) + 1000)
    np.testing.assert_allclose(found, np.divide(expected, sum(expected)))


@pytest.mark.parametrize(
    "settings", [{"temperature": -1}, {"temperature": np.nan}, {"top_k": 0}, {"top_p": 0}, {"top_p": 1.1}]
)
def test_a_mistaken_setting_is_named(settings):
    with pytest.raises(UserError, match=f"--{next(iter(settings)).replace('_', '-')} must"):
        Sampling(**settings)


def with_logits(monkeypatch, logits_after):
    extend = Draft.extend
    monkeypatch.setattr(Draft, "extend", lambda self, _: extend(self, logits_after([i for i in self.ids if i >= 0])))
    return untrained()


def favouring(weights):
    logits = np.full(len(tokenizer()), -50.0)
    for piece, weight in weights.items():
        logits[tokenizer().pieces().index(piece)] = np.log(weight)
    return logits


def test_tokens_are_drawn_by_their_probability_and_never_eos(monkeypatch):
    generator = with_logits(monkeypatch, lambda ids: favouring({"d": 3, "o": 1, "</s>": 9, "<unk>": 9}))
    counts = Counter(generator.generate(tokens=1000, seed=0))
    assert counts["d"] + counts["o"] == 1000 and 700 < counts["d"] < 800


def test_a_character_of_several_tokens_arrives_whole(monkeypatch):
    generator = with_logits(monkeypatch, lambda ids: favouring({["<0xC3>", "<0xBC>"][len(ids) % 2 == 0]: 1}))
    assert list(generator.stream(tokens=5, seed=0)) == ["", "ü", "", "ü", "\ufffd"]


def test_a_prompt_that_ends_inside_a_token_is_completed(monkeypatch):
    generator = with_logits(monkeypatch, lambda ids: favouring({"▁dog": 1, "\n": 1000}))
    assert generator.generate("the ", tokens=2, seed=0) == "dog\n"


def test_a_model_of_documents_may_end_its_text_but_not_because_its_context_is_full(monkeypatch):
    generator = with_logits(monkeypatch, lambda ids: favouring({"d": 1, "</s>": 9 if len(ids) >= 99 else 0.1}))
    monkeypatch.setattr(generator.tokenizer, "start", generator.tokenizer.end)  # as in GPT-2
    generator.context, greedy = 100, Sampling(temperature=0)
    assert [generator.generate("\n" * length, 20, greedy) for length in (90, 150)] == ["d" * 20] * 2
    generator.context = 200
    assert generator.generate("\n" * 90, 20, greedy) == "d" * 9


@pytest.mark.parametrize("prompt", ["", " ", "the  ", "the dog " * 3, "the dog " * 500])
def test_our_own_model_writes_every_token_after_any_prompt(prompt):
    assert len(list(untrained().stream(prompt, 30, seed=0))) == 30


def test_a_trace_has_a_row_for_the_start_and_for_every_piece():
    generator = untrained(context=4)
    trace, longer = generator.trace("the dog"), generator.trace("the dog sees")
    assert trace.target == ["the", " dog"] and trace.log_p.shape == (2,)
    np.testing.assert_allclose(trace.states["decoder"][-1].data, longer.states["decoder"][-1].data[:3], atol=1e-5)
    with pytest.raises(UserError, match="has 4 tokens; this model can trace 1 to 3"):
        generator.trace("the dog sees\n")
    assert repr(generator).startswith("<Generator with a model: LanguageModel") and "context 4" in repr(generator)


def test_the_seed_decides_the_text():
    a, again, b, unseeded = (untrained().generate("the", 30, seed=seed) for seed in (1, 1, 2, None))
    assert a == again and len({a, b, unseeded}) == 3


@given(st.lists(st.text() | st.sampled_from(["\n", " ", "\u2581", "the dog\n" * 130, "x" * 1001])).map("".join))
def test_running_text_is_encoded_without_loss(text):
    ids = encode_stream(text, tokenizer())
    assert b"".join(tokenizer().spellings[i] for i in ids) == text.encode()
    assert ids.tolist() == tokenizer().encode(text)[:-1]


def test_the_score_counts_every_token_once_and_divides_by_characters():
    generator, text = untrained(context=4), "the dög sees\nthe door\n"
    generator.model.embedding.data[:] = 0  # so that every token has the probability 1 / V
    ids, V = encode_stream(text, tokenizer()), len(tokenizer())
    assert len(ids) % 4 and windows(ids, 4).target.lengths.tolist() == [4] * (len(ids) // 4) + [len(ids) % 4]
    scores = generator.score(text)
    assert (scores.characters, scores.tokens, scores.perplexity) == (22, len(ids), pytest.approx(V, rel=1e-4))
    assert scores.bits_per_character == pytest.approx(len(ids) * np.log2(V) / 22)
