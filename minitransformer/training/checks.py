"""The checks that every named part must pass, ours and yours alike."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from autograd import Tensor, gradcheck, log_softmax, no_grad
from minitransformer.config import ModelConfig
from minitransformer.decoding.cache import CachedDecoder
from minitransformer.errors import UserError
from minitransformer.fast.choose import choose_decoder
from minitransformer.fast.cpu import FAST_CPU
from minitransformer.kernels import PLAIN
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import Packed, Pairs
from minitransformer.model import Transformer
from minitransformer.parts import OF_TRAINING, SETTINGS, find_part
from minitransformer.training.trainer import Trainer


def check_part(kind: str, name: str, examples: int = 10) -> None:
    """Put the part into small models, of sizes that Hypothesis draws. Raise an AssertionError that says what is wrong.

    Its gradients must match finite differences. A sentence's logits must not depend on its neighbours in the batch.
    Decoding must give what training does, which also shows that no position sees its future. Training must resume
    bit for bit, and give the same update on one shard as on several.
    """
    part = find_part(kind, name)
    if kind == "schedule":
        return _check_schedule(part)
    try:
        from hypothesis import HealthCheck, Phase, given, settings, strategies
    except ModuleNotFoundError as error:
        raise UserError("check_part needs Hypothesis; run: pip install hypothesis") from error
    small, lengths = strategies.integers(1, 2), strategies.integers(1, 6) | strategies.just(18)
    batches = strategies.lists(strategies.tuples(lengths, lengths), min_size=2, max_size=3)
    patient = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

    # It stops at the first failure, since looking for a smaller one would take minutes.
    @settings(patient, max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)
    @given(small, small, small, strategies.booleans(), batches)
    def check(layers: int, heads: int, pairs_in_a_head: int, pre_norm: bool, sentences: list[tuple[int, int]]) -> None:
        chosen: dict[str, Any] = {} if kind in OF_TRAINING else {SETTINGS[kind]: name}
        sizes = ModelConfig(11, layers, d_model=8, heads=heads, d_ff=6, d_k=2 * pairs_in_a_head, **chosen)
        config, rng = replace(sizes, norm="pre" if pre_norm else "post"), np.random.default_rng(0)
        batch = Pairs(*(Packed.of(rng.integers(11, size=n) for n in side) for side in zip(*sentences, strict=True)))
        if kind == "loss":
            gradcheck(lambda logits: part(logits, batch.target.ids), [rng.standard_normal((batch.tokens, 11))])
        if kind not in OF_TRAINING:
            model = Transformer(config, PLAIN).astype(np.float64)
            for p in model.parameters():  # a bias of 0 or a gain of 1 could hide a fault
                p.data += 0.2 * rng.standard_normal(p.shape)
            usual = dict(
                Transformer(replace(config, **{x: getattr(ModelConfig, x) for x in chosen})).named_parameters()
            )
            own = [p for name, p in model.named_parameters() if name not in usual]
            # The table's gradient has come back through every use of the part.
            inputs = [model.embedding, *own]
            gradcheck(lambda *_: model.loss(batch.source, batch.target, 0.1, Noise()), inputs, max_elements=3)
            _check_decoding(model, batch, kind)
        if kind == "attention":
            _check_extras(config, batch)
        training: dict[str, Any] = {kind: name} if kind in OF_TRAINING else {}
        _check_shards(replace(config, dropout=0), training, batch)
        _check_resuming(config, training, batch)

    check()


@no_grad()
def _check_decoding(model: Transformer, batch: Pairs, kind: str) -> None:
    first = batch.select(np.array([0]))
    together, alone = (log_softmax(model(x.source, x.target)).data[: first.tokens] for x in (batch, first))
    assert np.allclose(together, alone, atol=1e-8), "a sentence's logits depend on padding, or on other sentences"
    for kernels in (PLAIN, FAST_CPU):
        model.kernels = kernels
        decoder = (CachedDecoder if kind == "positions" else choose_decoder(model, 1))(model, first.source)
        stepwise = [decoder.step(np.array([[token]]))[0, 0] for token in first.target.shifted_right()]
        assert np.allclose(stepwise, alone, atol=1e-8), (
            "decoding gives other logits than training: a position sees its future, or the part counts positions itself"
        )


def _check_extras(config: ModelConfig, batch: Pairs) -> None:
    """An attention may refuse a bias or dropout, by not taking that keyword. It must not take one and ignore it."""
    (model := Transformer(config)).loss(batch.source, batch.target, 0, Noise()).backward()
    for name, p in vars(model.decoder[0].cross_attention).items():
        is_unused = isinstance(p, Tensor) and p.ndim > 1 and p.requires_grad and p.grad is None
        assert not is_unused, f"the attention never uses its {name}; use it, or write `del self.{name}` in __init__"
    with suppress(TypeError):
        biased = Transformer(replace(config, positions="relative"))
        biased.loss(batch.source, batch.target).backward()
        assert biased.positions.tables["decoder"].grad is not None, "the attention is given `bias`, and ignores it"
    with suppress(TypeError):
        dropping = Transformer(replace(config, dropout=0, attention_dropout=0.5))
        losses = {dropping.loss(batch.source, batch.target, 0, Noise(seed)).item() for seed in range(3)}
        assert len(losses) > 1, "the attention is given `drop`, and ignores it"


def _check_schedule(schedule: Any) -> None:
    steps = range(1, 201)
    rates, backwards = ({n: schedule(n, 0.01, 20, (n - 1) / 200) for n in order} for order in (steps, steps[::-1]))
    assert all(0 <= rate < np.inf for rate in rates.values()) and any(rates.values()), "a rate is not above 0"
    assert rates == backwards, "a resumed run would differ: the schedule keeps state, or is random"


def _check_shards(config: ModelConfig, training: dict[str, Any], batch: Pairs) -> None:
    models = (Transformer(config).astype(np.float64) for _ in range(2))
    one, several = (Trainer(model, shard_tokens=n, **training) for model, n in zip(models, (10_000, 1), strict=True))
    for trainer in (one, several):
        trainer.step(batch, 0.01)
    assert np.allclose(one.weights.grad, several.weights.grad, rtol=0, atol=1e-10), (  # type: ignore[arg-type]
        "the update depends on the shards: the part, or its term of the loss, lets different sentences meet"
    )


def _check_resuming(config: ModelConfig, training: dict[str, Any], batch: Pairs) -> None:
    unbroken, resumed = (Trainer(Transformer(config, FAST_CPU), threads=1, **training) for _ in range(2))
    before = unbroken.weights.data.copy()
    for _ in range(2):
        unbroken.step(batch, 0.01)
    assert not np.array_equal(unbroken.weights.data, before), "training does not move the weights"
    resumed.model.load_state_dict(unbroken.model.state_dict())
    resumed.optimizer.load_state_dict({key: x.copy() for key, x in unbroken.optimizer.state_dict().items()})
    resumed.steps = unbroken.steps
    for trainer in (unbroken, resumed) * 2:
        trainer.step(batch, 0.01)
    assert np.isfinite(unbroken.weights.data).all(), "training makes weights that are not finite"
    assert np.array_equal(resumed.weights.data, unbroken.weights.data), (
        "a resumed run would differ: the part keeps state outside its Tensors (or an optimiser's `state`), or is random"
    )
