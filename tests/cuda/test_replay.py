"""A step that is played from a tape is the ordinary step."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cupy
import numpy as np
import pytest

from minitransformer import PLAIN, LanguageModel, ModelConfig, Packed, Pairs, Trainer, Transformer, add_adapters
from minitransformer.call import current_call
from minitransformer.editing import intercept
from minitransformer.fast import twins
from minitransformer.fast.cuda import CudaKernels, replay
from minitransformer.fast.cuda.tape import Tape
from minitransformer.sublayers import FeedForward
from tests.cuda.helpers import EMULATED, PRECISIONS, each_precision, stand_in_only
from tests.support import host, perturbed, random_pairs

CONFIG = ModelConfig(vocab_size=71, layers=1, d_model=32, heads=2, d_ff=40)
LENGTHS = [
    ([3, 20, 1, 0, 6], [4, 2, 18, 3, 6]),
    ([8], [8]),  # as many tokens on each side, and 8 is a width too
    ([5, 17, 33], [16, 0, 16]),
    ([2, 300], [3, 2]),  # too long for the first tape, and for its table of sinusoids
    ([4, 4], [1, 7]),
]
BATCHES = [random_pairs(*lengths, CONFIG.vocab_size) for lengths in LENGTHS]


def trainer_of(replayed, kernels=None, config=CONFIG, kind=Transformer, lora=0):
    model = kind(config, kernels or CudaKernels(precision=PRECISIONS[-1]))
    if lora:
        add_adapters(model, lora)
    model = perturbed(model).astype(np.float32).to("cpu" if kernels is PLAIN else "cuda")
    trainer = Trainer(model, shard_tokens=30, optimizer="adam", weight_decay=0.1)
    if not replayed:
        trainer.replay = None
    return trainer


@pytest.fixture
def played(monkeypatch):
    played, play = [], replay.play
    monkeypatch.setattr(replay, "play", lambda calls: played.append(calls) or play(calls))
    return played


def assert_same_step(ours, ordinary, batch, lr=1e-3):
    """Both then have the same weights again, since Adam would make much of a gradient that is only rounding."""
    assert float(ours.step(batch, lr)) == pytest.approx(float(ordinary.step(batch, lr)), rel=1e-5)
    a, b = host(ours.weights.grad), host(ordinary.weights.grad)
    assert np.linalg.norm(a - b) <= (1e-6 if EMULATED else 5e-3) * np.linalg.norm(b)
    np.testing.assert_allclose(host(ours.weights.data), host(ordinary.weights.data), atol=2e-6 if EMULATED else 3e-3)
    ours.weights.data[...] = ordinary.weights.data


@each_precision
@pytest.mark.parametrize("norm", ["post", "pre"])
def test_losses_and_weights_are_the_ordinary_ones_with_dropout_changing_shapes_and_a_resume(
    precision, norm, played, caplog
):
    made = (CudaKernels(precision=precision), replace(CONFIG, norm=norm, layers=2 if norm == "pre" else 1))
    ours, ordinary = trainer_of(True, *made), trainer_of(False, *made)
    for step, batch in enumerate(BATCHES):
        if step == 2:
            stopped, ours = ours, trainer_of(True, *made)
            ours.model.load_state_dict(stopped.model.state_dict())
            ours.optimizer.load_state_dict(stopped.optimizer.state_dict())
            ours.steps = stopped.steps
        if batch is BATCHES[3] and EMULATED and (precision, norm) != ("bfloat16", "post"):  # it takes seconds
            continue
        played.clear()
        assert_same_step(ours, ordinary, batch)
        assert played
    assert not caplog.messages


def test_each_step_may_come_from_another_thread(played):
    ours, ordinary = trainer_of(True), trainer_of(False)
    for _ in range(2):
        played.clear()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(assert_same_step, ours, ordinary, BATCHES[1]).result()
        assert played


def test_a_language_model_is_replayed_too(played):
    ours, ordinary = (trainer_of(x, kind=LanguageModel) for x in (True, False))
    for batch in BATCHES[:2]:
        played.clear()
        assert_same_step(ours, ordinary, Pairs(Packed.of([[]] * len(batch)), batch.target))
        assert played


LLAMA = {"norm": "pre", "norm_kind": "rms", "positions": "rotary", "activation": "swiglu", "kv_heads": 1}
LLAMA |= {"biases": False, "scale_embedding": False, "start_token": 3, "tied": False}


@each_precision
@pytest.mark.parametrize(
    ("kind", "change", "lora"),
    [
        (LanguageModel, LLAMA, 0),
        (LanguageModel, LLAMA | {"layers": 2}, 8),
        (Transformer, {"norm_kind": "rms", "activation": "geglu", "positions": "rotary", "kv_heads": 1}, 0),
        (Transformer, {"activation": "exact-gelu"}, 0),
        (LanguageModel, {}, 8),
        (Transformer, {"activation": "swish", "biases": False}, 0),
    ],
    ids=["llama", "llama with lora", "post-norm with rms", "gelu", "relu with lora", "swish without biases"],
)
def test_later_parts_and_lora_are_replayed_and_match_the_written_code(kind, change, lora, precision, played, caplog):
    kernels, made = CudaKernels(precision=precision), (replace(CONFIG, **change), kind, lora)
    ours, ordinary, written = (
        trainer_of(True, kernels, *made),
        trainer_of(False, kernels, *made),
        trainer_of(False, PLAIN, *made),
    )
    assert_same_step(ours, ordinary, BATCHES[0], lr=0)  # b_K's gradient is only rounding, which Adam would magnify
    written.step(BATCHES[0], 0)
    error = np.linalg.norm(host(ours.weights.grad) - written.weights.grad) / np.linalg.norm(written.weights.grad)
    assert error < (1e-4 if precision == "float32" else 0.1)
    played.clear()
    assert_same_step(ours, ordinary, BATCHES[4], lr=0)
    assert played and not caplog.messages


class Doubled(FeedForward):
    def __call__(self, x):
        return current_call().kernels.exact(super().__call__(x)) * 2


class Same(FeedForward):
    pass


def swap_a_box(model):
    box = model.decoder[0].feed_forward
    model.decoder[0].feed_forward = Doubled.__new__(Doubled)
    vars(model.decoder[0].feed_forward).update(vars(box))


@pytest.mark.parametrize(
    ("change", "is_replayed"),
    [
        (lambda t: setattr(t.model.decoder[0].residual_2, "p", 0.5), True),
        (lambda t: setattr(t.model, "config", replace(t.model.config, dropout=0.0)), True),
        (lambda t: setattr(t, "label_smoothing", 0.3), True),
        (lambda t: t.model.encoder[0].self_attention.W_K.data.fill(0.1), True),
        (lambda t: setattr(t.model.embedding, "data", t.model.embedding.data * 2), True),
        (lambda t: setattr(t.model.encoder[0].self_attention.W_Q, "requires_grad", False), True),
        (lambda t: swap_a_box(t.model), False),
        (lambda t: setattr(t.model.decoder[0].feed_forward, "__class__", Same), True),
        (lambda t: intercept(t.model.decoder[0].residual_1.norm, lambda run: -run().astype(np.float32)), False),
        (lambda t: setattr(t.model.decoder[0].residual_1.norm, "epsilon", 0.5), True),
        (
            lambda t: setattr(t.model.encoder[0].feed_forward, "activation", lambda h, x: h.astype(np.float32).tanh()),
            False,
        ),
        (lambda t: setattr(t.model.encoder[0].self_attention.attention, "p", 0.2), False),
        (lambda t: setattr(t.model, "kernels", replace(t.model.kernels, dropout=lambda x, p, key: x)), False),
        (lambda t: setattr(t.model, "kernels", PLAIN), False),
    ],
)
def test_a_change_between_steps_is_obeyed(change, is_replayed, played):
    ours, ordinary = trainer_of(True), trainer_of(False)
    assert_same_step(ours, ordinary, BATCHES[1])
    change(ours), change(ordinary), played.clear()
    assert_same_step(ours, ordinary, BATCHES[4])
    assert bool(played) == is_replayed


@pytest.mark.parametrize("file", ["layers/attention", "model", "training/trainer"])
def test_an_edited_file_takes_the_ordinary_path(file, played, monkeypatch):
    monkeypatch.setitem(twins.EDITED, f"minitransformer/{file}.py", "0123456789abcdef")
    assert float(trainer_of(True).step(BATCHES[1], 1e-3)) > 0 and not played


def test_a_wrong_id_is_refused_as_ever():
    with pytest.raises(ValueError, match="token ids must be from 0 to 70"):
        trainer_of(True).step(Pairs(Packed.of([[3, 71]]), Packed.of([[0]])), 1e-3)


@pytest.mark.parametrize("fault", ["wrong", "raises"])
def test_a_replay_that_fails_its_check_leaves_training_to_the_ordinary_path(fault, monkeypatch, caplog):
    def play(calls):
        if fault == "raises":
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE")
        for _, function, arguments in calls[:-3]:
            function(*arguments)

    monkeypatch.setattr(replay, "play", play)
    ours, ordinary = trainer_of(True), trainer_of(False)
    for batch in BATCHES[:2]:
        assert_same_step(ours, ordinary, batch)
    assert len(caplog.messages) == 1 and "training takes the ordinary path" in caplog.text


@stand_in_only
def test_a_tape_stays_inside_its_memory_and_rounds_the_weights_in_one_launch(played):
    trainer = trainer_of(True)
    trainer.step(BATCHES[0], 1e-3)
    names = [name.partition("<")[0] for name, _, _ in played[-2]]
    assert names[0] == "convert_all" and "convert" not in names
    blocks = [x for x in trainer.replay._recorded.tape._kept if isinstance(x, cupy.ndarray)]
    assert blocks and all(cupy.memory.guards_are_whole(x._host) for x in blocks)


@stand_in_only
def test_a_thousand_different_batches_need_only_a_few_tapes_one_at_a_time(monkeypatch):
    trainer, rng, tapes = trainer_of(True), np.random.default_rng(0), []
    trainer.step(BATCHES[1], 1e-3)
    trainer.shard_tokens, make = 10_000, Tape.__init__
    monkeypatch.setattr(
        Tape, "__init__", lambda self, *arguments: tapes.append(weakref.ref(self)) or make(self, *arguments)
    )
    monkeypatch.setattr(replay, "play", lambda calls: None)  # only the host's part is wanted here
    monkeypatch.setattr(trainer, "update", lambda *_: None)
    for _ in range(1000):
        sentences = rng.integers(1, 60)
        trainer.step(random_pairs(*rng.integers(1, 60, (2, sentences)), CONFIG.vocab_size), 1e-3)
        assert sum(tape() is not None for tape in tapes) <= 1
    assert 1 <= len(tapes) <= 8
