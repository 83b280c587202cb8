"""The layers' values, against the paper's formulas worked by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import Tensor
from minitransformer import PLAIN, Noise, Packed
from minitransformer.layers.attention import attention, multi_head
from minitransformer.layers.dropout import Drop, dropout, keep_mask
from minitransformer.layers.embedding import embedding, sinusoids
from minitransformer.layers.layer_norm import layer_norm
from minitransformer.layers.loss import cross_entropy
from minitransformer.layers.packing import START, Layout
from tests.layers import cases


def test_attention_scales_by_the_root_of_d_k():
    q, k, v = Tensor([[1.0] * 4]), Tensor([[1.0] * 4, [0.0] * 4]), Tensor([[1.0], [0.0]])
    assert attention(q, k, v).item() == pytest.approx(math.exp(2) / (math.exp(2) + 1))


def test_masks_work_in_float16_and_on_a_row_without_keys():
    x = Tensor(np.ones((3, 2), np.float16), requires_grad=True)
    mask = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0]], bool)
    weights = attention(x, x, Tensor(np.eye(3, dtype=np.float16)), mask)
    weights.backward(np.arange(9).reshape(3, 3))
    assert weights.dtype == np.float16 and weights.data.tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 0, 0]]
    assert np.isfinite(x.grad).all()


@given(data=st.data())
def test_multi_head_is_one_query_and_one_head_at_a_time(data):
    q, k, v, layout, heads, _ = data.draw(cases.ARGUMENTS["multi_head"])
    k, v = (np.tile(x, q.shape[1] // k.shape[1]) for x in (k, v))  # all the heads may share one
    expected, row, first_key = np.zeros((len(q), v.shape[1])), 0, 0
    for queries, keys in zip(layout.query_lengths, layout.key_lengths, strict=True):
        for i in range(queries):
            seen = slice(first_key, first_key + (keys - queries + i + 1 if layout.causal else keys))
            per_head = (np.split(x, heads, -1) for x in (q[row], k[seen], v[seen], expected[row]))
            for q_i, K, V, out in zip(*per_head, strict=True):
                weights = np.exp(K @ q_i / math.sqrt(len(q_i)))
                out[:] = weights / weights.sum() @ V
            row += 1
        first_key += keys
    np.testing.assert_allclose(multi_head(Tensor(q), Tensor(k), Tensor(v), layout, heads).data, expected, atol=1e-12)


def test_a_long_sentence_does_not_pad_its_neighbours():
    lengths = [10] * 100 + [1000]
    assert sum(group.query_rows.size for group in Layout(lengths, lengths).groups) == sum(lengths)


def test_the_decoder_input_is_shifted_within_each_sentence():
    assert Packed.of([[5, 6, 0], [], [7, 0]]).shifted_right().tolist() == [START, 5, 6, START, 7]


def test_layer_norm_divides_by_n_with_epsilon_inside_the_root():
    y = layer_norm(Tensor([[0.0, 2.0]]), Tensor([1.0, 1.0]), Tensor([0.0, 0.0]))
    np.testing.assert_allclose(y.data, np.array([[-1, 1]]) / math.sqrt(1 + 1e-5), rtol=1e-12)


def test_the_norm_comes_after_dropout_and_the_sum():
    x, y = np.random.default_rng(0).standard_normal((2, 3, 8))
    s = x + y * keep_mask(y.shape, 0.5, key=7) * 2
    expected = (s - s.mean(1, keepdims=True)) / np.sqrt(s.var(1, keepdims=True) + 1e-5)
    found = PLAIN.norm(PLAIN.add(Tensor(x), Tensor(y), Drop(0.5, 7)), Tensor(np.ones(8)), Tensor(np.zeros(8)))
    np.testing.assert_allclose(found.data, expected)


def test_smoothing_is_spread_over_all_classes():
    loss = cross_entropy(Tensor(np.log([[0.7, 0.1, 0.1, 0.1]])), np.array([0]), 0.1)
    assert loss.item() == pytest.approx(0.5026, abs=1e-4)


def test_embeddings_are_scaled_and_logits_are_not():
    table = Tensor(np.ones((3, 16)))
    assert embedding(table, np.array([2, START])).data[:, 0].tolist() == [4, 0]
    assert PLAIN.logits(Tensor(np.ones((1, 16))), table).data.tolist() == [[16] * 3]


def test_sinusoids_are_interleaved_and_have_no_last_position():
    expected = [[0, 1, 0, 1], [math.sin(10**6), math.cos(10**6), math.sin(10**4), math.cos(10**4)]]
    np.testing.assert_allclose(sinusoids(np.array([0, 10**6]), 4), expected, atol=1e-9)


@pytest.mark.parametrize("p", [0.1, 0.3, 0.9])
def test_dropout_keeps_the_mean_and_its_choices_are_independent(p):
    ones, n = Tensor(np.ones((1000, 512), np.float32)), 512_000
    noises = [Noise(), Noise(seed=1), Noise(step=1), Noise(shard=1)]
    outputs = [dropout(ones, p, noise.next_key()).data for noise in [*noises, noises[0]]]  # the last is the next site
    assert outputs[0].dtype == np.float32 and np.unique(outputs[0]) == pytest.approx([0, 1 / (1 - p)])
    assert abs((outputs[0] == 0).mean() - p) < 4 * math.sqrt(p * (1 - p) / n)
    neighbours = [np.roll(outputs[0], shift) for shift in (1, 2, 3, 128, 512, 1024)]
    correlations = np.corrcoef([x.ravel() for x in outputs + neighbours])[0, 1:]
    assert np.abs(correlations).max() < 4 / math.sqrt(n)
    np.testing.assert_array_equal(dropout(ones, p, Noise().next_key()).data, outputs[0])
