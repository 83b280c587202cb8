from dataclasses import replace

import numpy as np
import pytest

from autograd import grad, gradcheck
from autograd.context import recording
from minitransformer import FAST_CPU, PLAIN, PRESETS, Noise, Packed, Trainer, Transformer
from minitransformer.optim import inverse_sqrt_schedule
from tests.support import DEVICE, SMALL_MODEL, perturbed, random_pairs

both_kernels = pytest.mark.parametrize("kernels", [PLAIN, FAST_CPU], ids=["plain", "fast"])


def test_base_has_the_stated_number_of_parameters():
    assert sum(p.size for p in Transformer(PRESETS["base"]).parameters()) == 63_082_496


def test_the_presets():
    shapes = {name: (c.layers, c.d_model, c.heads, c.d_ff, c.dropout) for name, c in PRESETS.items() if name != "toy"}
    assert shapes.pop("wsj") == (4, 1024, 8, 2048, 0.2)
    assert shapes == {"tiny": (4, 128, 4, 256, 0.1), "base": (6, 512, 8, 2048, 0.1), "big": (6, 1024, 16, 4096, 0.3)}


@both_kernels
def test_the_whole_model_matches_finite_differences(kernels):
    model = perturbed(Transformer(SMALL_MODEL, kernels)).to(DEVICE if kernels is PLAIN else "cpu")
    batch = random_pairs([3, 5], [4, 2])
    assert gradcheck(
        lambda *_: model.loss(batch.source, batch.target, 0.1, Noise()), model.parameters(), max_elements=3
    )


def test_the_plain_model_has_second_derivatives():
    model, batch = perturbed(Transformer(replace(SMALL_MODEL, layers=1))), random_pairs([3, 2], [2, 2])

    @recording(True)
    def slope(*_):
        return grad(model.loss(batch.source, batch.target, 0.1, Noise()), model.embedding, create_graph=True)

    assert gradcheck(slope, [model.embedding, model.encoder[0].self_attention.W_Q], max_elements=4)


@both_kernels
def test_loss_gradients_and_ten_adam_steps_match_pytorch(kernels):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle; install the extra `peers`")
    from benchmarks.torch_transformer import PaddedBatch, TorchTransformer, as_torch

    config = replace(SMALL_MODEL, vocab_size=30, d_model=16, heads=4, d_ff=24, dropout=0.0)
    ours, theirs = perturbed(Transformer(config, kernels)), TorchTransformer(config, torch.float64)
    theirs.load_state_dict(as_torch(ours.state_dict(), config))
    trainer = Trainer(ours, label_smoothing=0.1, threads=1, shard_tokens=20)
    adam = torch.optim.Adam(theirs.parameters(), betas=(0.9, 0.98), eps=1e-9)

    def assert_close(our_arrays, their_tensors):
        torch.testing.assert_close(as_torch(our_arrays, config), their_tensors, rtol=0, atol=1e-8)

    for step in range(1, 11):
        batch = random_pairs([3, 19, 1, 7], [5, 2, 20, 7], config.vocab_size, seed=step)
        adam.param_groups[0]["lr"] = lr = inverse_sqrt_schedule(step, 5e-3, warmup=4)
        adam.zero_grad()
        loss = theirs(PaddedBatch.of(batch), 0.1)
        loss.backward()
        adam.step()
        assert float(trainer.step(batch, lr)) == pytest.approx(loss.item(), abs=1e-8)
        gradients = {name: p.grad for name, p in theirs.named_parameters()}
        assert_close({name: p.grad for name, p in ours.named_parameters()}, gradients)
        assert_close(ours.state_dict(), theirs.state_dict())


@both_kernels
def test_no_position_sees_its_own_target_or_a_later_one(kernels):
    model, source = perturbed(Transformer(SMALL_MODEL, kernels)), Packed.of([[1, 2, 3]])
    before, after = (model(source, Packed.of([[4, 5, 6, token, 8]])).data for token in (7, 9))
    np.testing.assert_array_equal(before[:4], after[:4])
    assert not np.allclose(before[4], after[4])


@both_kernels
def test_a_sentence_is_unmoved_by_empty_and_long_neighbours(kernels):
    model, batch = perturbed(Transformer(SMALL_MODEL, kernels)), random_pairs([3, 0, 40, 2], [2, 3, 9, 0])
    together, alone = model(batch.source, batch.target), batch.select(np.array([0]))
    np.testing.assert_allclose(together.data[:2], model(alone.source, alone.target).data, atol=1e-12)
    together.sum().backward()
    assert np.isfinite(together.data).all() and all(np.isfinite(p.grad).all() for p in model.parameters())


@both_kernels
def test_no_target_tokens_give_no_loss_and_no_gradient(kernels):
    trainer = Trainer(Transformer(SMALL_MODEL, kernels))
    assert trainer.step(random_pairs([3, 2], [0, 0]), lr=0.1) == 0
    assert not trainer.weights.grad.any() and np.isfinite(trainer.weights.data).all()


@both_kernels
def test_dropout_is_on_only_with_noise_and_all_stays_float32(kernels):
    model, batch = Transformer(SMALL_MODEL, kernels), random_pairs([3], [4])
    a, b, noisy = (model.loss(batch.source, batch.target, 0.1, noise) for noise in (None, None, Noise()))
    noisy.backward()
    assert a.item() == b.item() != noisy.item()
    assert {noisy.dtype, *(p.grad.dtype for p in model.parameters())} == {np.dtype(np.float32)}


@pytest.mark.parametrize(("source", "target"), [([13], [1]), ([1], [13]), ([-2], [1]), ([1], [-1])])
def test_ids_outside_the_table_are_refused(source, target):
    with pytest.raises(ValueError, match="from 0 to 12"):
        Transformer(SMALL_MODEL).loss(Packed.of([source]), Packed.of([target]))
