"""Whole steps of training, and the check at start-up."""

import importlib
from dataclasses import fields, replace

import cupy
import numpy as np
import pytest

from autograd import log_softmax
from minitransformer import PLAIN, PRESETS, ModelConfig, Trainer, Transformer
from minitransformer.decoding.cache import CachedDecoder, UncachedDecoder
from minitransformer.errors import say_once
from minitransformer.fast import sizing
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.cuda import CudaKernels, launch, papers, self_check
from tests.cuda.helpers import EMULATED, PRECISIONS, each_precision, stand_in_only
from tests.support import host, perturbed, random_pairs

CONFIG = ModelConfig(vocab_size=70, layers=2, d_model=32, heads=2, d_ff=40)
BATCH = random_pairs([3, 20, 1, 0, 6], [4, 2, 18, 3, 6], CONFIG.vocab_size)


def trainer_of(kernels, config=CONFIG, device="cuda"):
    model = perturbed(Transformer(config, kernels))
    # A ReLU that rounding flips would outweigh every other difference.
    for layer in model.encoder.layers + model.decoder.layers:
        layer.feed_forward.W_1.data /= 6
        layer.feed_forward.b_1.data[:] = np.resize([2, -2], config.d_ff)
    return Trainer(model.astype(np.float32).to(device), threads=1, shard_tokens=20)


def assert_steps_match_plain(kernels, config=CONFIG, steps=1):
    """With dropout on, and summed over two shards."""
    exact = getattr(kernels, "precision", "float32") == "float32"
    ours, plain = trainer_of(kernels, config), trainer_of(PLAIN, config, "cpu")
    for _ in range(steps):
        assert float(ours.step(BATCH, 1e-3)) == pytest.approx(plain.step(BATCH, 1e-3), rel=1e-5 if exact else 5e-3)
        whole = np.linalg.norm(plain.weights.grad)
        for (name, a), b in zip(ours.model.named_parameters(), plain.model.parameters(), strict=True):
            allowed = (1e-3 if exact else 0.05) * (np.linalg.norm(b.grad) + whole / 100)
            assert np.linalg.norm(host(a.grad) - b.grad) < allowed, name
        assert np.linalg.norm(host(ours.weights.grad) - plain.weights.grad) < (1e-4 if exact else 0.02) * whole


@pytest.mark.parametrize(
    "kernels", [PLAIN, *(CudaKernels(precision=p) for p in PRECISIONS)], ids=["plain", *PRECISIONS]
)
def test_steps_match_plain_on_the_cpu(kernels, caplog):
    assert_steps_match_plain(kernels, steps=3)
    assert not caplog.messages


@pytest.mark.parametrize("name", [field.name for field in fields(PLAIN)])
def test_a_replaced_field_is_used_among_the_fused_ones(name):
    seen = set()

    def own(x, *rest):
        seen.add(x.dtype)
        return getattr(PLAIN, name)(x, *rest)

    assert_steps_match_plain(replace(CudaKernels(precision=PRECISIONS[-1]), **{name: own}), replace(CONFIG, layers=1))
    assert seen == {np.dtype(np.float32)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heads": 8}, "attention: a head of 4"),
        ({"d_ff": 7}, "the feed-forward layer: its width of 7"),  # which also puts other weights off their alignment
        ({"d_model": 6}, "layer norm: its width of 6"),
    ],
)
def test_a_shape_that_is_not_covered_runs_plain_and_says_so_once(change, message, caplog):
    say_once.cache_clear()
    assert_steps_match_plain(CudaKernels(precision=PRECISIONS[-1]), replace(CONFIG, layers=1, **change))
    assert sum(f"slower plain code for {message}" in said for said in caplog.messages) == 1


@each_precision
@pytest.mark.parametrize(
    ("change", "messages"),
    [
        ({"norm": "pre", "relu_dropout": 0.2, "d_k": 8}, []),
        (
            {"learned_positions": 32, "attention_dropout": 0.2},
            ["positions: they are learned", "attention: it has dropout"],
        ),
    ],
)
def test_the_variations_match_plain(precision, change, messages, caplog):
    say_once.cache_clear()
    assert_steps_match_plain(CudaKernels(precision=precision), replace(CONFIG, layers=1, **change))
    assert caplog.messages == [f"Using the slower plain code for {message}" for message in messages]


@each_precision
@pytest.mark.parametrize(
    "parts",
    [
        {"activation": "gelu", "positions": "rotary"},
        {"activation": "swiglu", "positions": "relative", "norm_kind": "rms"},
        {"positions": "rotary", "norm_kind": "rms", "norm": "pre"},
    ],
    ids=str,
)
def test_the_shipped_parts_train_and_decode_as_on_the_cpu(precision, parts):
    kernels, config = CudaKernels(precision=precision), replace(CONFIG, layers=1, **parts)
    assert_steps_match_plain(kernels, config)
    pair, model = BATCH.select(np.array([0])), trainer_of(kernels, config).model
    expected = log_softmax(trainer_of(PLAIN, config, "cpu").model(pair.source, pair.target)).data
    for decoder in (CachedDecoder(model, pair.source), UncachedDecoder(model, pair.source)):
        stepwise = [host(decoder.step(np.array([[token]])))[0, 0] for token in pair.target.shifted_right()]
        np.testing.assert_allclose(np.float32(stepwise), expected, atol=1e-4 if precision == "float32" else 0.15)


@each_precision
def test_muon_with_decay_and_clipping_follows_the_cpu_and_resumes(precision):
    def trainer(kernels, device):
        model = trainer_of(kernels, replace(CONFIG, layers=1, norm="pre"), device).model
        return Trainer(model, threads=1, shard_tokens=20, optimizer="muon", weight_decay=0.5, clip_norm=0.1)

    ours, plain = trainer(CudaKernels(precision=precision), "cuda"), trainer(PLAIN, "cpu")
    for _ in range(3):
        expected = plain.step(BATCH, 0.01)
        assert float(ours.step(BATCH, 0.01)) == pytest.approx(expected, rel=1e-4 if precision == "float32" else 0.01)
        ours.optimizer.load_state_dict(ours.optimizer.state_dict())
    assert np.linalg.norm(host(ours.weights.grad)) == pytest.approx(0.1, rel=1e-3)


@stand_in_only
def test_shards_are_smaller_where_plain_code_runs_among_the_fused(monkeypatch):
    monkeypatch.setattr(sizing, "free_gpu_bytes", lambda: 2**27)

    def tokens(kernels, **parts):
        return sizing.choose_shard_tokens(Transformer(replace(CONFIG, **parts), kernels).to("cuda"))

    own = replace(CudaKernels(), layer_norm=lambda *arguments: PLAIN.layer_norm(*arguments))
    assert tokens(CudaKernels()) > tokens(PLAIN) == tokens(own) == tokens(CudaKernels(), positions="relative")


@stand_in_only
@pytest.mark.parametrize("kernels", [PLAIN, CudaKernels()], ids=["plain", "fast"])
def test_a_step_never_waits_for_the_device(kernels):
    trainer = trainer_of(kernels)
    trainer.step(BATCH, 1e-3)  # which first checks the replay
    before = cupy.counts["waits"]
    losses = [trainer.step(BATCH, 1e-3) for _ in range(2)]
    assert cupy.counts["waits"] == before
    assert float(losses[1]) > 0 and cupy.counts["waits"] == before + 1


@stand_in_only
@pytest.mark.parametrize("norm", ["post", "pre"])
def test_activations_never_pass_through_cupys_own_kernels(norm, monkeypatch):
    """That is what fusing is for: no separate pass for a cast, a bias or a sum of gradients."""
    arrays, sizes = importlib.import_module("cupy.arrays"), []
    trainer, call = trainer_of(CudaKernels(), replace(CONFIG, norm=norm)), arrays.call
    trainer.replay = None

    def watched(name, function, arguments, *rest, **options):
        if name not in ("__getitem__", "fill", "reshape"):
            sizes.append(arguments[0].size)
        return call(name, function, arguments, *rest, **options)

    monkeypatch.setattr(arrays, "call", watched)
    trainer.step(BATCH, 1e-3)
    assert set(sizes) == {1}


@each_precision
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_runs_fused_and_passes_the_check_with_room_to_spare(preset, precision, caplog, monkeypatch):
    say_once.cache_clear()
    config = PRESETS[preset]
    if EMULATED:  # a thread at a time is slow; the sizes that choose the kernels stay
        config = replace(config, vocab_size=100, d_ff=64)
        monkeypatch.setattr(papers, "SOURCE_LENGTHS", np.array([5, 2]))
        monkeypatch.setattr(papers, "TARGET_LENGTHS", np.array([3, 4]))
    errors = self_check.differences(CudaKernels(precision=precision), config)
    assert all(error < self_check.TOLERANCES[precision] / 2 for error in errors.values()), errors
    assert not caplog.messages


@pytest.mark.parametrize(
    ("right", "wrong", "message", "twin"),
    [
        ("dK.add(scale * P", "dK.add(-scale * P", "self-attention fails its check (backward", "multi_head"),
        ("output[i] > 0 ? gradient[i] : 0", "gradient[i]", "feed-forward layer fails its check (back", "feed_forward"),
        ("result[i] += gains", "result[i] = gains", "layer norm fails its check (forward", "add norm"),
        ("if (db) add_slab", "if (!db && db) add_slab", "layer norm fails its check (backward", "add norm"),
        ("mean * correction_1", "mean", "Adam fails", "adam"),
        ("history ? history[key] : key", "history ? history[first] : key", "search fails", "pooled_cache"),
        ("float* total, int rows) {", "float* total, int rows) { oops", "loss fails its check (CompileExc", "loss"),
    ],
)
def test_a_kernel_that_fails_the_check_is_named_and_training_goes_on_without_it(
    right, wrong, message, twin, monkeypatch, caplog
):
    source_of, config = launch.source_of, replace(CONFIG, heads=4, layers=1)
    monkeypatch.setattr(launch, "source_of", lambda file: source_of(file).replace(right, wrong))
    launch.kernel.cache_clear()
    try:
        kernels = self_check.checked(CudaKernels(precision=PRECISIONS[-1]), config)
        assert kernels.failed == set(twin.split()) and len(caplog.messages) == 1 and message in caplog.text
        assert_steps_match_plain(kernels, config, steps=2)
    finally:
        launch.kernel.cache_clear()


@pytest.mark.parametrize(
    ("right", "wrong", "twin"),
    [("", "", ""), ("2 * value * (1 - phi)", "value", "swiglu"), ("direction * partner", "partner", "rotary")],
)
def test_the_check_tries_the_later_parts_that_a_model_has(right, wrong, twin, monkeypatch):
    source_of = launch.source_of
    config = replace(CONFIG, kv_heads=1, positions="rotary", norm_kind="rms", activation="swiglu")
    monkeypatch.setattr(launch, "source_of", lambda file: source_of(file).replace(right, wrong))
    launch.kernel.cache_clear()
    try:
        assert self_check.checked(CudaKernels(precision=PRECISIONS[-1]), config).failed == set(twin.split())
    finally:
        launch.kernel.cache_clear()


def test_the_check_shows_its_progress_when_it_is_slow_and_compiles_no_backward_for_translating(monkeypatch, capsys):
    names, call = [], launch.Kernel.__call__
    monkeypatch.setattr(launch.Kernel, "__call__", lambda self, *x: names.append(self.name) or call(self, *x))
    monkeypatch.setattr(self_check, "QUIET_SECONDS", -1)
    assert not self_check.checked(CudaKernels(precision="float32"), CONFIG, training=False).failed
    assert "kernels, 3 of 9: self-attention\n" in capsys.readouterr().err
    assert names and not [x for x in names if any(word in x for word in ("backward", "adam", "entropy", "residual"))]


@pytest.mark.parametrize(
    "change",
    [
        {"kv_heads": 1, "positions": "rotary", "norm": "pre", "norm_kind": "rms", "activation": "swiglu"},
        {"feed_forward": "moe:experts=2", "attention": "window:size=3"},
        {
            "biases": False,
            "tied": False,
            "scale_embedding": False,
            "scale_scores": False,
            "norm_kind": "layer:epsilon=1",
        },
    ],
    ids=["llama", "experts and a window", "fields"],
)
@each_precision
def test_the_later_blocks_train_and_decode_as_on_a_cpu(change, precision):
    config, results = replace(CONFIG, **change), []
    for kernels, device in ((CudaKernels(precision=precision), "cuda"), (PLAIN, "cpu")):
        trainer = Trainer(model := Transformer(config, kernels).to(device), loss="z-loss", shard_tokens=999)
        loss = float(trainer.step(BATCH, 0))
        decoder = choose_decoder(model, 1)(model, BATCH.source.select(np.array([0])))
        log_p = [host(decoder.step(np.array([[token]]))) for token in (-1, 3, 5)]
        results.append([loss, *trainer.terms.values(), host(trainer.weights.grad), np.array(log_p)])
    for ours, expected in zip(*results, strict=True):
        assert np.linalg.norm(ours - expected) < {"float32": 1e-3, "bfloat16": 0.1}[precision] * np.linalg.norm(
            expected
        )
