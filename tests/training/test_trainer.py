from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor, grad
from minitransformer import FAST_CPU, PLAIN, Trainer, Transformer, UserError
from tests.support import SMALL_MODEL, perturbed, random_pairs

NO_DROPOUT = replace(SMALL_MODEL, dropout=0.0)
BATCH = random_pairs(*np.random.default_rng(0).integers(1, 30, (2, 60)))


def trainer_of(config=NO_DROPOUT, **options):
    return Trainer(perturbed(Transformer(config, FAST_CPU)), **options)


@pytest.mark.parametrize(("threads", "shard_tokens"), [(1, 1), (1, 200), (2, 10_000), (3, 150)])
def test_shards_and_threads_give_the_gradient_of_the_joined_batch(threads, shard_tokens):
    whole = perturbed(Transformer(NO_DROPOUT))
    loss = whole.loss(BATCH.source, BATCH.target, 0.1) / BATCH.tokens
    loss.backward()
    trainer = trainer_of(threads=threads, shard_tokens=shard_tokens)
    for _ in range(2):  # the second step must not see the first one's gradient
        assert float(trainer.step(BATCH, lr=0)) == pytest.approx(loss.item(), abs=1e-12)
    for found, expected in zip(trainer.model.parameters(), whole.parameters(), strict=True):
        np.testing.assert_allclose(found.grad, expected.grad, atol=1e-12)


def test_more_threads_than_sentences():
    batch = random_pairs([3], [900])
    assert trainer_of(threads=3).step(batch, 0.1) == trainer_of(threads=1).step(batch, 0.1)


def test_validation_has_neither_dropout_nor_smoothing():
    trainer = trainer_of(SMALL_MODEL, shard_tokens=100)
    expected = trainer.model.loss(BATCH.source, BATCH.target).item() / BATCH.tokens
    assert trainer.validate(BATCH) == pytest.approx(expected, abs=1e-12)


def test_dropout_changes_with_the_step_and_the_seed():
    a, b = trainer_of(SMALL_MODEL), trainer_of(SMALL_MODEL, seed=1)
    assert len({float(trainer.step(BATCH, lr=0)) for trainer in (a, a, b)}) == 3


def test_a_stop_between_shards_leaves_the_weights_alone():
    trainer, answers = trainer_of(threads=1, shard_tokens=100), iter([False, False, True])
    before = trainer.weights.data.copy()
    assert trainer.step(BATCH, 0.1, should_stop=lambda: next(answers)) is None
    assert trainer.steps == 0 and np.array_equal(trainer.weights.data, before)


def test_ones_own_backward_and_optimiser_are_used():
    class Descent:
        def __init__(self, parameters):
            (self.weights,) = parameters

        def step(self):
            self.weights.data -= self.lr * self.weights.grad

    def backward(loss):
        for p, gradient in zip(model.parameters(), grad(loss, model.parameters()), strict=True):
            p.grad = p.grad + 2 * gradient.data

    model, usual = perturbed(Transformer(NO_DROPOUT)), trainer_of(threads=1)
    trainer = Trainer(model, threads=1, shard_tokens=300, backward=backward, optimizer=Descent)
    before = trainer.weights.data.copy()
    trainer.step(BATCH, 0.5)
    usual.step(BATCH, 0)
    np.testing.assert_allclose(before - trainer.weights.data, usual.weights.grad, atol=1e-12)


@pytest.mark.parametrize("kernels", [PLAIN, FAST_CPU])
def test_a_weight_moves_only_while_it_is_not_frozen(kernels):
    model = perturbed(Transformer(NO_DROPOUT, kernels))
    chosen = [model.embedding, model.decoder[0].feed_forward.W_1]
    trainer = Trainer(model, threads=2)
    for wanted in (False, True, False):
        for p in chosen:
            p.requires_grad = wanted
        before = [p.data.copy() for p in model.parameters()]
        trainer.step(BATCH, 0.01)
        stayed = {p for p, old in zip(model.parameters(), before, strict=True) if np.array_equal(p.data, old)}
        assert stayed == (set() if wanted else set(chosen))


def test_every_thread_notices_that_a_weight_is_no_longer_frozen():
    trainer, usual = trainer_of(threads=2), trainer_of(threads=1)
    for wanted in (False, True):
        trainer.model.embedding.requires_grad = wanted
        trainer.step(BATCH, 0)
    usual.step(BATCH, 0)
    np.testing.assert_allclose(trainer.weights.grad, usual.weights.grad, atol=1e-12)


def test_new_arrays_of_the_same_kind_are_trained():
    trainer, usual = trainer_of(threads=2), trainer_of(threads=2)
    for _ in range(2):
        trainer.model.astype(np.float64)
        trainer.model.embedding.data = trainer.model.embedding.data / 2
        usual.model.embedding.data[...] /= 2
        assert trainer.step(BATCH, 0.01) == usual.step(BATCH, 0.01)
    np.testing.assert_equal(trainer.model.state_dict(), usual.model.state_dict())


def test_an_optimiser_may_replace_the_array_that_it_was_given():
    class Descent:
        def __init__(self, parameters):
            (self.weights,) = parameters

        def step(self):
            self.weights.data = self.weights.data - self.lr * self.weights.grad

    trainer = trainer_of(optimizer=Descent)
    before, table = trainer.model.embedding.data.copy(), trainer.model.embedding
    trainer.step(BATCH, 0.5)
    np.testing.assert_array_equal(table.data, before - 0.5 * table.grad)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda model: model.astype(np.float32), "decoder.0"),
        (lambda model: setattr(model.embedding, "data", np.zeros((1, 8))), "embedding"),
        (lambda model: setattr(model, "embedding", Tensor(model.embedding.data, True)), "embedding"),
        (lambda model: setattr(model, "scale", Tensor(1.0, True)), "scale"),
        (lambda model: model.encoder.layers.pop(), "encoder.1"),
    ],
)
def test_a_model_that_no_longer_fits_the_buffer_is_refused(change, name):
    trainer = trainer_of()
    change(trainer.model)
    with pytest.raises(UserError, match=f"{name}.*make a new Trainer"):
        trainer.step(BATCH, 0.01)


def test_a_computed_parameter_is_refused():
    model = Transformer(NO_DROPOUT)
    model.embedding = model.embedding * 0.1
    with pytest.raises(ValueError, match="computed"):
        Trainer(model)
