"""The pooled decoder finds what the plain cache finds."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import log_softmax
from minitransformer import FAST_CPU, PLAIN, Packed, Transformer
from minitransformer.decoding.cache import CachedDecoder, UncachedDecoder
from minitransformer.decoding.search import beam_search, greedy_search
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.cpu.best_tokens import best_tokens
from minitransformer.fast.cpu.decoder import PooledDecoder
from tests.support import SMALL_MODEL, perturbed, random_pairs


@given(
    V=st.sampled_from([1, 2, 31, 32, 33, 700]),
    n=st.sampled_from([1, 3, 90]),
    width=st.integers(1, 4),
    k=st.integers(1, 40),
    size=st.sampled_from([0.1, 1, 100]),
    offset=st.sampled_from([0, -200]),
    last_is_dead=st.booleans(),
    has_bias=st.booleans(),
)
def test_the_best_tokens_are_those_of_a_full_sort(V, n, width, k, size, offset, last_is_dead, has_bias):
    rng = np.random.default_rng(V * n + k)
    y, table = (rng.standard_normal(shape, np.float32) for shape in ((n * width, 5), (V, 5)))
    y *= size
    y[:, 0], table[:, 0] = offset, 1  # moves all of a row's logits, so far that exp gives 0
    log_p = -rng.random((n, width), np.float32)
    if last_is_dead:
        log_p[:, -1] = -np.inf
    bias = 3 * rng.standard_normal(V, np.float32) * has_bias
    extended = (log_p.reshape(-1, 1) + log_softmax(y.astype(float) @ table.T + bias).data).reshape(n, -1)

    scores, places = best_tokens(y.reshape(n, width, -1), table, log_p, k, bias if has_bias else None)
    np.testing.assert_allclose(scores, -np.sort(-extended)[:, :k], atol=1e-3)
    np.testing.assert_allclose(np.take_along_axis(extended, places, 1), scores, atol=1e-3)
    assert scores.dtype == np.float32 and all(len(set(row)) == len(row) for row in places.tolist())


@pytest.mark.parametrize("positions", ["sinusoidal", "relative"])
@pytest.mark.parametrize(("beam", "vocab_size"), [(1, 13), (2, 70), (4, 13), (7, 3)])
def test_searches_agree_as_pools_grow_and_sentences_end_in_any_order(beam, vocab_size, positions):
    rng, config = np.random.default_rng(beam), replace(SMALL_MODEL, vocab_size=vocab_size, positions=positions)
    plain, fast = (perturbed(Transformer(config, k)) for k in (PLAIN, FAST_CPU))
    sources = Packed.of(rng.integers(vocab_size, size=length) for length in (3, 20, 1, 7, 7, 2))
    limits = np.array([2, 40, 9, 1, 21, 9])

    def search(decoder):
        return greedy_search(decoder, limits) if beam == 1 else beam_search(decoder, limits, beam, alpha=3)

    expected = search(CachedDecoder(plain, sources))
    assert search(PooledDecoder(fast, sources)) == expected
    assert max(map(len, expected)) > 16  # past a pool's first size


@pytest.mark.parametrize("decoder", [CachedDecoder, PooledDecoder])
def test_a_cache_gives_the_logits_of_training_all_through_a_long_sentence(decoder):
    plain, fast = (perturbed(Transformer(replace(SMALL_MODEL, layers=1), k)) for k in (PLAIN, FAST_CPU))
    pair = random_pairs([300], [270])
    decoding = decoder(fast, pair.source)
    stepwise = [decoding.step(np.array([[token]]))[0, 0] for token in pair.target.shifted_right()]
    np.testing.assert_allclose(stepwise, log_softmax(plain(pair.source, pair.target)).data, atol=1e-10)


def test_slots_that_no_hypothesis_sees_are_filled_again():
    model, source = perturbed(Transformer(SMALL_MODEL, FAST_CPU)), Packed.of([[3, 4], [5]])
    pooled, plain, rng = PooledDecoder(model, source), CachedDecoder(model, source), np.random.default_rng(0)
    previous = np.full((2, 1), -1)
    for _ in range(60):
        np.testing.assert_allclose(pooled.step(previous), plain.step(previous), atol=1e-10)
        parents, previous = rng.integers(previous.shape[1], size=(2, 4)), rng.integers(13, size=(2, 4))
        for decoder in (pooled, plain):
            decoder.keep(np.arange(2), parents)
    assert pooled.sees.shape[2] < 2 * 60  # and not 4 * 60


def test_it_steps_aside_for_another_attention_and_for_a_very_wide_beam():
    own = replace(FAST_CPU, attention=lambda *arguments: PLAIN.attention(*arguments))
    cases = [(FAST_CPU, 4), (own, 4), (PLAIN, 4), (FAST_CPU, 128)]
    chosen = [choose_decoder(Transformer(SMALL_MODEL, kernels), beam) for kernels, beam in cases]
    assert chosen == [PooledDecoder, UncachedDecoder, CachedDecoder, CachedDecoder]


@pytest.mark.parametrize("kind", [CachedDecoder, PooledDecoder])
def test_a_decoders_memory_is_freed_as_soon_as_it_is_dropped(kind):
    decoder = kind(Transformer(SMALL_MODEL, FAST_CPU), random_pairs([3], [1]).source)
    decoder.step(np.array([[1]]))
    alive = weakref.ref(decoder)
    del decoder
    assert alive() is None
