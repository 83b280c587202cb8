"""The shipped parts, in whole models and through the commands."""

from dataclasses import replace

import numpy as np
import pytest

from minitransformer import FAST_CPU, PLAIN, LanguageModel, Noise, Packed, Transformer, UserError, check_part, load
from minitransformer.config import PAPERS
from minitransformer.decoding.cache import CachedDecoder, UncachedDecoder
from minitransformer.decoding.search import beam_search
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.cpu.decoder import PooledDecoder
from minitransformer.parts import OF_TRAINING, PARTS, SETTINGS
from minitransformer.pictures.weights import attention_weights
from minitransformer.variations.muon import orthogonalised
from tests.support import SMALL_MODEL, assert_same_run, command, lively, merged, random_pairs

SHIPPED = [(kind, name) for kind, parts in PARTS.items() for name in parts if name != PAPERS[SETTINGS[kind]]]
SHIPPED += [("attention", "window:size=2"), ("feed-forward", "moe:experts=3,top_k=1"), ("norm", "layer:epsilon=0.1")]
IN_THE_MODEL = [{SETTINGS[kind]: name} for kind, name in SHIPPED if kind not in OF_TRAINING]
IN_THE_MODEL += [{"kv_heads": 1}, *({"kv_heads": 1, "positions": name} for name in ("rotary", "relative"))]
IN_THE_MODEL += [
    {"biases": False, "tied": False, "scale_embedding": False, "scale_scores": False, "scale_logits": True}
]
TOGETHER = [
    "--activation swiglu --norm-kind rms --positions rotary --norm pre",
    "--activation gelu --norm-kind rms --positions relative",
]
BLOCKS = "--kv-heads 1 --attention window:size=3 --feed-forward moe:experts=3 --loss z-loss:weight=0.01"
BATCH = random_pairs([3, 20, 1, 7], [4, 2, 18, 1])


@pytest.mark.parametrize(("kind", "name"), SHIPPED)
def test_it_passes_the_checks(kind, name):
    check_part(kind, name, examples=3)


@pytest.mark.parametrize("parts", IN_THE_MODEL, ids=str)
def test_it_trains_alike_among_plain_and_fused_operations_and_stays_in_float32(parts):
    config, results = replace(SMALL_MODEL, attention_dropout=0.2, relu_dropout=0.2, **parts), []
    for kernels in (PLAIN, FAST_CPU):
        model = Transformer(config, kernels)
        model.loss(BATCH.source, BATCH.target, 0.1, Noise(3)).backward()
        results.append(np.concatenate([p.grad.ravel() for p in model.parameters()]))
        assert model(BATCH.source, BATCH.target).dtype == np.float32
    np.testing.assert_allclose(*results, atol=1e-3)


@pytest.mark.parametrize("parts", IN_THE_MODEL, ids=str)
def test_beam_search_finds_the_same_with_every_decoder(parts):
    def search(model, decoder):
        return beam_search(decoder(model, BATCH.source), np.array([2, 20, 9, 5]), beam=3, alpha=3)

    plain, fast = (lively(Transformer(replace(SMALL_MODEL, **parts), k).astype(np.float64)) for k in (PLAIN, FAST_CPU))
    quickest = choose_decoder(fast, 3)
    assert quickest is (CachedDecoder if "attention" in parts else PooledDecoder)
    expected = search(plain, UncachedDecoder)
    assert search(plain, CachedDecoder) == search(fast, quickest) == expected and max(map(len, expected)) > 16


@pytest.mark.parametrize("task", ["translate", "lm"])
@pytest.mark.parametrize("parts", [*TOGETHER, BLOCKS])
def test_all_together_they_resume_bit_for_bit(parts, task, small, text, tmp_path):
    flags = [*small[3:], *(small[:3] if task == "translate" else ["--text", text[0], "--max-length", 16])]
    flags += f"{parts} --optimizer muon --weight-decay 0.1 --clip-norm 0.5 --schedule inverse-sqrt".split()
    for name, steps in (("unbroken", 4), ("resumed", 2), ("resumed", 4)):
        result = command("train", *flags, "--save-every", 2, "--average", 1, "--steps", steps, "--out", tmp_path / name)
        assert result.status == 0, result
    assert "Resuming from step 2" in result.err
    assert_same_run(tmp_path / "resumed", tmp_path / "unbroken")


@pytest.mark.parametrize("parts", TOGETHER)
def test_pictures_show_their_weights_and_export_names_them(parts, small, tmp_path):
    run, seen = tmp_path / "run", []
    assert command("train", *merged(*small, *parts.split(), "--steps", 1, "--out", run)).status == 0
    assert command("attention", run, "A dog.", "--out", tmp_path / "a.html", "--beam", 1).status == 0
    assert "cannot express --" in command("export", run, "--format", "marian", "--out", tmp_path / "out").refusal()

    translator = load(run, "cpu")
    weights = attention_weights(translator, "A dog.", beam=1)

    def watched(q, k, v, mask, **extras):
        return PLAIN.attention(q, k, v, mask, drop=lambda weights: seen.append(weights.data[0]) or weights, **extras)

    translator.model.kernels = replace(PLAIN, attention=watched)
    translator.model(*(Packed.of([translator.tokenizer.encode(x)]) for x in (weights.sentence, weights.translation)))
    for shown, used in zip((weights.encoder, weights.decoder, weights.cross), seen, strict=True):
        np.testing.assert_allclose(shown[0], used, atol=1e-5)


def test_rotary_refuses_a_head_of_odd_width():
    with pytest.raises(UserError, match="d_k must be even"):
        Transformer(replace(SMALL_MODEL, positions="rotary", d_k=3))


@pytest.mark.parametrize("norm", ["post", "pre"])
@pytest.mark.parametrize("positions", ["rotary", "relative"])
def test_the_first_gradient_is_of_the_usual_size_though_nothing_is_added_to_the_embeddings(positions, norm):
    """A norm multiplies the gradient of a row of zeros by a thousand, and START's row meets every norm."""
    model = LanguageModel(replace(SMALL_MODEL, layers=6, positions=positions, norm=norm, norm_kind="rms"))
    (model.loss(BATCH.source, BATCH.target) / BATCH.tokens).backward()
    assert max(abs(p.grad).max() for p in model.parameters() if p.grad is not None) < 10


@pytest.mark.parametrize("shape", [(128, 128), (16, 40), (40, 16), (1, 5)])
@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_muon_keeps_the_singular_vectors_and_brings_the_values_near_1(shape, size):
    U, _, Vt = np.linalg.svd(np.random.default_rng(0).standard_normal(shape), full_matrices=False)
    found = orthogonalised(np.float32(U * size * np.geomspace(1, 0.025, min(shape)) @ Vt))
    values = np.diag(U.T @ found @ Vt.T)
    np.testing.assert_allclose(found, U * values @ Vt, atol=1e-3)
    assert np.abs(values - 1).max() < 0.17
    assert not orthogonalised(np.zeros(shape, np.float32)).any()
