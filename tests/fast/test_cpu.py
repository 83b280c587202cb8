"""The fused CPU kernels compute what the plain ones do."""

import itertools
import tracemalloc
from dataclasses import fields, replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import Tensor, grad, gradcheck, no_grad
from minitransformer import FAST_CPU, PLAIN, Noise, Trainer, Transformer
from minitransformer.fast.cpu import adam, attention, long_attention, loss
from minitransformer.fast.muon import STACKED, StackedMuon
from minitransformer.layers.packing import Layout
from minitransformer.optim import Adam
from tests.layers.cases import ARGUMENTS, is_input, method
from tests.support import SMALL_MODEL, perturbed, random_pairs, read_only


@pytest.mark.parametrize("kernels", [FAST_CPU, PLAIN])
def test_a_write_to_a_weight_is_noticed_but_a_trainers_step_takes_no_checksum(kernels):
    model, batch = Transformer(SMALL_MODEL, kernels), random_pairs([3, 4], [5, 2], SMALL_MODEL.vocab_size)
    with patch("zlib.crc32", side_effect=AssertionError):
        Trainer(model).step(batch, 1e-3)
    total = model.loss(batch.source, batch.target)
    model.embedding.data[0] = 0
    with pytest.raises(RuntimeError, match="has been changed"):
        total.backward()


def value_and_gradients(function, arguments, dtype):
    arguments = [Tensor(read_only(x.astype(dtype)), True) if is_input(x) else x for x in arguments]
    y = function(*arguments)
    with no_grad():
        np.testing.assert_array_equal(function(*arguments).data, y.data)
    if y.requires_grad:  # attention with no keys at all is a constant
        y.backward(Tensor(read_only(np.asarray(np.random.default_rng(0).standard_normal(y.shape), dtype))))
    inputs = [x for x in arguments if isinstance(x, Tensor)]
    return [y.data, *(np.zeros_like(x.data) if x.grad is None else x.grad for x in inputs)]


@pytest.mark.parametrize("name", ARGUMENTS)
@given(data=st.data())
def test_value_and_gradients_match_plain(name, data):
    arguments = data.draw(ARGUMENTS[name])
    expected = value_and_gradients(method(PLAIN, name), arguments, np.float64)
    for dtype, tolerance in ((np.float64, 1e-10), (np.float32, 2e-3)):
        for found, wanted in zip(value_and_gradients(method(FAST_CPU, name), arguments, dtype), expected, strict=True):
            assert found.dtype == dtype
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ARGUMENTS)
@given(data=st.data())
def test_gradient_matches_finite_differences(name, data):
    assert gradcheck(method(FAST_CPU, name), data.draw(ARGUMENTS[name]), max_elements=4)


def test_the_loss_is_the_same_across_chunks_and_with_huge_logits():
    rng, T = np.random.default_rng(0), 2 * loss.CHUNK_ROWS + 3
    x = rng.standard_normal((T, 4)) * np.where(np.arange(T) == T - 1, 1000, 1)[:, None]
    arguments = [x, rng.standard_normal((7, 4)), rng.integers(7, size=T), 0.1]
    both = (value_and_gradients(method(kernels, "loss"), arguments, np.float64) for kernels in (FAST_CPU, PLAIN))
    for found, expected in zip(*both, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


FIELDS = [field.name for field in fields(PLAIN)]


@pytest.mark.parametrize("replaced", [c for n in range(len(FIELDS) + 1) for c in itertools.combinations(FIELDS, n)])
def test_a_whole_model_matches_plain_with_any_fields_replaced_and_dropout_on(replaced):
    used = set()

    def own(name):
        return lambda *arguments: used.add(name) or getattr(PLAIN, name)(*arguments)

    batch, results = random_pairs([3, 20, 1], [4, 2, 18]), []
    for kernels in (PLAIN, replace(FAST_CPU, **{name: own(name) for name in replaced})):
        model = perturbed(Transformer(SMALL_MODEL, kernels))
        total = model.loss(batch.source, batch.target, 0.1, Noise(3))
        total.backward()
        results.append(np.concatenate([total.data.ravel(), *(p.grad.ravel() for p in model.parameters())]))
    np.testing.assert_allclose(results[1], results[0], atol=1e-10)
    assert used == set(replaced)


def test_a_whole_model_matches_plain_on_long_sentences():
    batch, results = random_pairs([600, 2], [3, 530]), []
    for kernels in (PLAIN, FAST_CPU):
        model = perturbed(Transformer(replace(SMALL_MODEL, layers=1), kernels))
        total = model.loss(batch.source, batch.target, 0.1, Noise(3))
        total.backward()
        results.append(np.concatenate([total.data.ravel(), *(p.grad.ravel() for p in model.parameters())]))
    np.testing.assert_allclose(results[1], results[0], atol=1e-9)


@pytest.mark.parametrize("most_kept", [0, 10**6])
@pytest.mark.parametrize("size", [1, 30])  # the larger scores would overflow without a shift
@given(data=st.data())
def test_attention_in_blocks_matches_plain(most_kept, size, data):
    q, *rest = data.draw(ARGUMENTS["multi_head"])
    arguments = [q * size, *rest[:-1]]
    expected = value_and_gradients(PLAIN.multi_head, arguments, np.float64)
    with patch.object(attention, "LONG", 0), patch.multiple(long_attention, BLOCK=6, MOST_KEPT=most_kept):
        for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 1e-2)):
            for found, wanted in zip(value_and_gradients(FAST_CPU.multi_head, arguments, dtype), expected, strict=True):
                np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("offset", [-500, -55, -25, 25, 55, 500])
@pytest.mark.parametrize("length", [5, 300])
def test_attention_in_float32_is_right_wherever_the_scores_lie(offset, length):
    q, k, v = np.random.default_rng(0).standard_normal((3, length, 4))
    q[:, 0], k[:, 0] = 2 * offset, 1
    arguments = [q, k, v, Layout([length], [length], causal=True), 1]
    expected = value_and_gradients(PLAIN.multi_head, arguments, np.float64)
    for found, wanted in zip(value_and_gradients(FAST_CPU.multi_head, arguments, np.float32), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())


def test_the_longest_sentences_keep_no_scores():
    x, layout = np.ones((2048, 8), np.float32), Layout([2048], [2048])
    tracemalloc.start()
    _, backward = attention.multi_head(x, x, x, layout, 2)
    backward(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 2048**2 * 4 / 2  # half of the scores' bytes


def test_fused_ops_refuse_a_second_derivative():
    model, batch = Transformer(SMALL_MODEL, FAST_CPU), random_pairs([2], [2])
    with pytest.raises(RuntimeError, match="fused op"):
        grad(model.loss(batch.source, batch.target), model.embedding, create_graph=True)


@pytest.mark.parametrize("threads", [1, 3])
def test_adam_matches_plain(threads):
    rng = np.random.default_rng(0)
    start = rng.standard_normal(2 * adam.BLOCK + 5)
    a, b = Tensor(start.copy(), True), Tensor(start.copy(), True)
    optimizers = Adam([a], lr=0.1, eps=1e-3), adam.CpuAdam([b], threads, lr=0.1, eps=1e-3)
    for _ in range(4):
        a.grad = b.grad = read_only(rng.standard_normal(start.shape))
        for optimizer in optimizers:
            optimizer.step()
    np.testing.assert_allclose(b.data, a.data, atol=1e-12)


@pytest.mark.parametrize("threads", [1, 3])
def test_muon_matches_plain_with_a_frozen_weight_and_goes_on_from_the_others_state(threads, monkeypatch):
    monkeypatch.setitem(STACKED, "cpu", 200)  # several stacks of a shape, and some of only one matrix
    models = [perturbed(Transformer(SMALL_MODEL, kernels)) for kernels in (PLAIN, FAST_CPU)]
    plain, fast = (Trainer(model, optimizer="muon", threads=threads).optimizer for model in models)
    assert isinstance(fast, StackedMuon) and not isinstance(plain, StackedMuon)
    for step in range(5):
        for optimizer in (plain, fast):
            rng, optimizer.lr = np.random.default_rng(step), 0.1
            for name, p in optimizer.parameters.items():
                p.grad, p.requires_grad = read_only(rng.standard_normal(p.shape)), step > 1 or "0.feed" not in name
            optimizer.step()
        if step == 2:
            ours, theirs = fast.state_dict(), plain.state_dict()
            plain.load_state_dict(ours), fast.load_state_dict(theirs)
    for name, expected in models[0].state_dict().items():
        np.testing.assert_allclose(models[1].state_dict()[name], expected, atol=1e-10, err_msg=name)
