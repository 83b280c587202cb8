"""Any module can be read, edited, wrapped or replaced, by its name."""

import copy
import sys
from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor, concatenate, log_softmax, no_grad
from minitransformer import (
    FAST_CPU,
    PLAIN,
    EncoderModel,
    FeedForward,
    LanguageModel,
    Module,
    MultiHeadAttention,
    Noise,
    Packed,
    Pairs,
    Trainer,
    Transformer,
    UserError,
    add_loss,
    current_call,
)
from minitransformer.decoding.cache import CachedDecoder, UncachedDecoder
from minitransformer.decoding.search import beam_search
from minitransformer.decoding.tracing import trace
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.cpu.decoder import PooledDecoder
from minitransformer.layers.packing import Layout
from minitransformer.variations.rotary import Rotary
from tests.support import SMALL_MODEL, calls_of, lively, perturbed, random_pairs

BATCH, PAIR, LARGE = random_pairs([3, 20, 1], [4, 2, 18]), random_pairs([5], [7]), random_pairs([20] * 30, [20] * 30)
CONFIG = replace(SMALL_MODEL, norm="pre", positions="relative")
NAMES = [name for name, x in Transformer(CONFIG).named_modules() if callable(x) and "coder.0" not in name]


class Wrapper(Module):
    def __init__(self, inner, change=lambda y: y):
        self.inner, self.change = inner, change

    def __call__(self, *arguments):
        return self.change(self.inner(*arguments))


def put(model, name, make):
    *path, last = name.split(".")
    parent = dict(model.named_modules())[".".join(path)] if path else model
    if last.isdigit():
        parent[int(last)] = make(parent[int(last)])
    else:
        setattr(parent, last, make(getattr(parent, last)))
    return model


def new(kernels=FAST_CPU, config=CONFIG):
    return lively(Transformer(config, kernels).astype(np.float64))


def searched(model, decoder=None):
    decoder = decoder or choose_decoder(model, 3)
    return beam_search(decoder(model, BATCH.source), np.array([4, 9, 6]), beam=3, alpha=3)


def traced(model):
    return trace(model, PAIR, ["a"] * 5, ["b"] * 7)


def loss_of(model):
    return model.loss(BATCH.source, BATCH.target, 0.1, Noise()).item()


@pytest.mark.parametrize("name", NAMES)
def test_wrapping_a_module_is_the_same_as_editing_it(name):
    def change(y):
        return y * np.linspace(-1, 2, y.shape[1])

    wrapped, edited, plain = put(new(), name, lambda x: Wrapper(x, change)), new(), new(PLAIN)
    before = loss_of(edited)
    with edited.editing({name: change}), plain.editing({name: change}):
        assert loss_of(wrapped) == pytest.approx(loss_of(edited)) == pytest.approx(loss_of(plain))
        assert loss_of(wrapped) != pytest.approx(before)
        assert UncachedDecoder not in (choose_decoder(wrapped, 3), choose_decoder(edited, 3))
        assert searched(wrapped) == searched(edited) == searched(plain, UncachedDecoder)
        ours, expected = traced(wrapped), traced(edited)
    assert loss_of(edited) == before
    np.testing.assert_allclose(ours.outputs[name].data, expected.outputs[name].data)
    np.testing.assert_allclose(ours.outputs[name].data, change(ours.outputs[f"{name}.inner"]).data)
    for kind, layers in expected.attention.items():
        np.testing.assert_allclose([x.data for x in ours.attention[kind]], [x.data for x in layers])
    assert [len(x) for x in ours.states.values()] == [3, 3]


def test_the_neighbours_of_a_wrapped_module_stay_fused():
    model = put(new(config=SMALL_MODEL), "decoder.0.feed_forward", Wrapper)
    with calls_of() as calls:
        loss_of(model)
    assert not {"attention", "layer_norm", "cross_entropy", "feed_forward"} & {n for f, n in calls if "layers/" in f}
    assert choose_decoder(model, 3) is PooledDecoder


def test_a_subclass_that_changes_nothing_takes_its_parents_way():
    class Same(Transformer):
        pass

    def work(model):
        with calls_of() as calls:
            Trainer(model, threads=1).step(BATCH, 0.01)
            searched(model)
        return {(file, name) for file, name in calls if "outline" not in file}  # which looks at each class once

    model = Same(SMALL_MODEL, FAST_CPU)
    for _, module in model.named_modules():
        module.__class__ = type("Same", (type(module),), {})
    work(Transformer(SMALL_MODEL, FAST_CPU))  # which fills some caches
    assert work(model) == work(Transformer(SMALL_MODEL, FAST_CPU))


class Shifting(Module):
    """It mixes each row with an earlier one, which a cache knows nothing of."""

    def __init__(self, by):
        self.by, self.needs_whole_sentences = by, by > 20

    def __call__(self, x):
        return concatenate([0 * x[: self.by], x[: -self.by]])


@pytest.mark.parametrize("by", [1, 30])
def test_a_module_that_lets_tokens_meet_is_given_whole_sentences(by):
    assert choose_decoder(put(new(), "decoder.1.feed_forward", lambda _: Shifting(by)), 1) is UncachedDecoder


def test_a_layer_that_is_used_twice_has_two_caches_and_two_names():
    model = new()
    model.decoder[1] = model.decoder[0]
    assert searched(model) == searched(model, CachedDecoder) == searched(model, UncachedDecoder)
    outputs = traced(model).outputs
    assert not np.allclose(outputs["decoder.0"].data, outputs["decoder.1"].data)
    with pytest.raises(UserError, match=r"same module as decoder\.1"), model.editing({"decoder.0": abs}):
        pass


def test_a_new_module_takes_its_place_positions_and_kernels_from_the_call():
    model, rng = new(config=replace(SMALL_MODEL, positions="rotary")), np.random.default_rng(0)
    before = loss_of(model)
    for name, kind in (("cross_attention", MultiHeadAttention), ("feed_forward", FeedForward)):
        fresh = kind(model.config, rng).astype(np.float64)
        fresh.load_state_dict(getattr(model.decoder[1], name).state_dict())
        setattr(model.decoder[1], name, fresh)
    assert loss_of(model) == before
    swapped = new(config=SMALL_MODEL)
    swapped.positions = Rotary(SMALL_MODEL, rng)
    assert loss_of(swapped) == before
    with pytest.raises(ValueError, match=r"model\.calling"):
        model.encoder[0](Tensor(np.ones((2, 8))), Layout([2], [2]))
    with pytest.raises(ValueError, match="cross=True"):
        model.decode(np.arange(2), Tensor(np.ones((2, 8))), Layout([2], [2], causal=True), Layout([2], [2]))


def test_every_thread_of_a_trainer_obeys_a_later_change():
    def trainer():
        (made := Trainer(Transformer(SMALL_MODEL, FAST_CPU), threads=2)).step(LARGE, 0)
        return made

    edited, replaced, born = trainer(), trainer(), Trainer(Transformer(SMALL_MODEL, FAST_CPU), threads=2)
    replaced.model.decoder.norm = born.model.decoder.norm = lambda y: -y
    born.steps = 1
    with edited.model.editing({"decoder.norm": lambda y: -y}):
        assert edited.step(LARGE, 0) == replaced.step(LARGE, 0) == born.step(LARGE, 0)
    assert edited.step(LARGE, 0) != born.step(LARGE, 0)


def test_a_wrong_edit_is_refused_and_undone():
    model = new()
    before = loss_of(model)
    with pytest.raises(UserError, match=r"is it decoder\.1\.feed_forward\?"):
        model.editing({"decoder.0": lambda y: 0 * y, "decoder.1.feedforward": abs}).__enter__()
    for edit in (lambda y: None, lambda y: y[:1]):
        with pytest.raises(UserError, match="must return that"), model.editing({"decoder.0": edit}):
            loss_of(model)
    with model.editing({"decoder.0": lambda y: -y}):
        twin = copy.deepcopy(model)
    assert loss_of(model) == loss_of(twin) == before


def test_a_plain_attention_call_enters_six_functions():
    """Its layout works out its tables at the first call, once for all the layers."""
    attention, x, layout = Transformer(SMALL_MODEL).encoder[0].self_attention, Tensor(np.ones((3, 8))), Layout([3], [3])
    attention(x, x, layout)
    entered = set()
    sys.setprofile(lambda frame, event, _: event == "call" and entered.add((frame.f_globals["__name__"], frame.f_code)))
    try:
        attention(x, x, layout)
    finally:
        sys.setprofile(None)
    assert len([code for module, code in entered if module.startswith("minitransformer")]) == 6


def test_a_term_is_trained_on_and_reported_but_never_validated():
    def penalised(y):
        add_loss("size", (y * y).sum(-1))
        return y

    config = replace(SMALL_MODEL, dropout=0)
    plain, model = new(config=config), put(new(config=config), "decoder.1", lambda x: Wrapper(x, penalised))
    with no_grad():
        size = float((model.read(BATCH.source, BATCH.target) ** 2).sum())
    assert loss_of(model) == pytest.approx(loss_of(plain) + size)
    ours, without = Trainer(model, shard_tokens=5), Trainer(plain)
    assert ours.validate(BATCH) == pytest.approx(without.validate(BATCH))
    assert float(ours.step(BATCH, 0)) == pytest.approx(float(without.step(BATCH, 0)))
    assert ours.terms == {"size": pytest.approx(size / BATCH.tokens)}
    assert ours.model.embedding.grad != pytest.approx(plain.embedding.grad)
    with pytest.raises(ValueError, match="a value for each token"):
        add_loss("mean", Tensor(1.0))


@pytest.mark.parametrize("kernels", [PLAIN, FAST_CPU])
def test_validation_is_plain_cross_entropy_whatever_the_loss_is(kernels):
    own = replace(kernels, cross_entropy=lambda logits, *rest: PLAIN.cross_entropy(logits, *rest) + (logits**2).sum())
    assert Trainer(new(own)).validate(BATCH) == pytest.approx(Trainer(new()).validate(BATCH))


@pytest.mark.parametrize("kind", [Transformer, LanguageModel, EncoderModel])
def test_a_batch_says_which_rows_are_scored(kind):
    model, whole = perturbed(kind(replace(SMALL_MODEL, dropout=0), FAST_CPU)), random_pairs([4, 2, 18], [4, 2, 18])
    scored = np.arange(24) % 5 == 0
    batch = Pairs(whole.source, Packed(whole.target.ids, whole.target.lengths, scored.astype(int)))
    log_p = log_softmax(model(whole.source, whole.target)).data[np.arange(24), whole.target.ids]
    trainer = Trainer(model, label_smoothing=0, shard_tokens=3)
    assert trainer.validate(batch) == pytest.approx(-log_p[scored].mean()) == pytest.approx(trainer.step(batch, 0.01))


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_frozen_weight_has_no_gradient_or_moment_until_it_is_thawed(optimizer):
    models = [Transformer(SMALL_MODEL, FAST_CPU) for _ in range(2)]
    later = Trainer(models[1], optimizer=optimizer, threads=2)
    for model in models:
        model.embedding.requires_grad = False
    first = Trainer(models[0], optimizer=optimizer, threads=2)
    for trainer in (first, later) * 2:
        trainer.step(LARGE, 0.01)
    assert models[0].embedding.grad is None and first.weights.size == later.weights.size - models[0].embedding.size
    before = models[0].embedding.data.copy()
    for trainer in (first, later):
        trainer.model.embedding.requires_grad = True
        trainer.step(LARGE, 0.01)
    np.testing.assert_allclose(first.weights.data, later.weights.data, atol=1e-6)
    assert not np.array_equal(models[0].embedding.data, before)


def test_every_thread_sees_a_change_to_a_modules_array():
    model = put(Transformer(SMALL_MODEL, FAST_CPU), "decoder.1", Wrapper)
    model.decoder[1].mask = np.ones(8, np.float32)
    model.decoder[1].__class__ = type("Masked", (Wrapper,), {"__call__": lambda x, *a: x.inner(*a) * x.mask})
    (trainer := Trainer(model, threads=2)).step(LARGE, 0)
    model.decoder[1].mask[:] = 0
    assert float(trainer.step(LARGE, 0)) == pytest.approx(np.log(SMALL_MODEL.vocab_size))


def test_a_layer_may_have_its_own_number_of_heads():
    model = new(config=SMALL_MODEL)
    model.decoder[0].self_attention = lively_attention(replace(SMALL_MODEL, heads=4))
    assert searched(model) == searched(model, UncachedDecoder)


def lively_attention(config):
    return perturbed(MultiHeadAttention(config, np.random.default_rng(0)))


def test_a_trace_gives_a_layers_own_attention_weights_or_none():
    class Attending(Wrapper):
        def __call__(self, x):
            return self.inner(x) + 0 * self.extra(x, x, current_call().layout)

    model = put(new(), "decoder.0.feed_forward", Attending)
    model.decoder[0].feed_forward.extra = lively_attention(CONFIG)
    np.testing.assert_allclose(traced(model).attention["decoder"][0].data, traced(new()).attention["decoder"][0].data)
    for change in (Tensor.tanh, lambda y: y * np.arange(4)):
        model.kernels = replace(PLAIN, attention=lambda *a, f=change, **more: f(PLAIN.attention(*a, **more)))
        assert traced(model).attention["cross"] == [None, None]


def test_the_trial_of_the_cache_has_a_beam():
    class OneQueryEach(Wrapper):
        def __call__(self, y, memory, layout):
            lengths = np.repeat(layout.key_lengths, current_call().layout.query_lengths[: len(layout.key_lengths)])
            return self.inner(y, memory, layout) * lengths[:, None]

    assert choose_decoder(put(new(), "decoder.0.cross_attention", OneQueryEach), 3) is UncachedDecoder
