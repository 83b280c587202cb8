from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from minitransformer import Packed, Pairs
from minitransformer.data.batching import Batches
from minitransformer.layers.packing import shards

lengths = st.lists(st.integers(1, 30), min_size=1, max_size=40)


def numbered(lengths):
    """Sentence i is the token i, repeated."""
    return Pairs(Packed.of([i] for i in range(len(lengths))), Packed.of([i] * n for i, n in enumerate(lengths)))


@given(lengths, st.integers(1, 200))
def test_batches_are_full_and_each_epoch_has_every_pair_once(lengths, batch_tokens):
    corpus, seen = numbered(lengths), []
    batches = Batches(corpus, batch_tokens, seed=1)
    while len(seen) < 3 * len(corpus):
        batch = batches.at(len(seen))
        assert batch.target.ids.tolist() == [i for i in batch.source.ids for _ in range(lengths[i])]
        assert batch.tokens <= batch_tokens or len(batch) == 1
        assert batch.tokens > batch_tokens - max(lengths) or len(batch) == len(corpus)
        np.testing.assert_array_equal(Batches(corpus, batch_tokens, seed=1).at(len(seen)).source.ids, batch.source.ids)
        seen += batch.source.ids.tolist()
    assert Counter(seen[: 3 * len(corpus)]) == dict.fromkeys(range(len(corpus)), 3)


def test_the_order_changes_with_the_seed_and_the_epoch():
    corpus = numbered([1] * 50)
    assert len({tuple(Batches(corpus, 50, seed).at(start).source.ids) for seed in (0, 1) for start in (0, 50)}) == 4


@given(lengths, st.integers(1, 100), st.integers(1, 4))
def test_shards_hold_each_pair_once_and_are_bounded(lengths, shard_tokens, workers):
    parts = shards(numbered(lengths), shard_tokens, workers)
    assert sorted(i for part in parts for i in part.source.ids) == list(range(len(lengths)))
    assert all(2 / 3 * part.tokens <= shard_tokens + max(lengths) for part in parts)


def test_long_sentences_count_for_their_attention_area():
    assert len(shards(numbered([2000] * 4), 6000)) > len(shards(numbered([20] * 400), 6000)) == 1
