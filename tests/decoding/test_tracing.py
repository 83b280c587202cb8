from dataclasses import replace

import numpy as np
import pytest

from autograd import grad, no_grad
from minitransformer import FAST_CPU, PLAIN, ModelConfig, Packed, Transformer, Translator, UserError, load
from minitransformer.decoding import tracing
from minitransformer.layers.attention import attention
from minitransformer.model import EncoderLayer
from tests.support import perturbed

SOURCE, TARGET = "The dog sleeps.", "Der alte Hund schläft."


@pytest.fixture(params=[{}, {"norm": "pre", "positions": "relative"}])
def translator(trained, request):
    tokenizer = load(trained, "cpu").tokenizer
    config = ModelConfig(len(tokenizer), layers=2, d_model=12, heads=3, d_ff=8, **request.param)
    return Translator(perturbed(Transformer(config, FAST_CPU)), tokenizer, threads=1)


def total(translator):
    return translator.score([SOURCE], [TARGET])[0].sum()


def test_scores_are_the_loss_token_by_token_in_any_batches(translator, monkeypatch):
    sources, targets = [SOURCE, "", SOURCE * 9], [TARGET, TARGET * 5, ""]
    monkeypatch.setattr(tracing, "TOKENS_AT_ONCE", 20)
    for source, target, log_p in zip(sources, targets, translator.score(sources, targets), strict=True):
        source_ids, target_ids = map(translator.tokenizer.encode, (source, target))
        with no_grad():
            loss = translator.model.loss(Packed.of([source_ids]), Packed.of([target_ids]))
        assert len(log_p) == len(target_ids) and log_p.sum() == pytest.approx(-float(loss))
    assert translator.score([], []) == []
    assert translator.score([f"{SOURCE}\r\n"], [f" {TARGET}\r\n"])[0].sum() == total(translator)
    with pytest.raises(UserError, match="2 sources but 1 targets"):
        translator.score([SOURCE] * 2, [TARGET])


def test_a_trace_holds_every_layer_and_leaves_the_model_alone(translator):
    trace, S, T = translator.trace(SOURCE, TARGET), *(len(translator.tokenizer.encode(x)) for x in (SOURCE, TARGET))
    np.testing.assert_allclose(trace.log_p.data, translator.score([SOURCE], [TARGET])[0])
    assert ["".join(trace.source), "".join(trace.target)] == [f" {SOURCE}<end>", f" {TARGET}<end>"]
    shapes = {name: [x.shape for x in layers] for name, layers in trace.states.items()}
    assert shapes == {"encoder": [(S, 12)] * 3, "decoder": [(T, 12)] * 3}
    assert [x.shape for x in trace.attention["cross"]] == [(3, T, S)] * 2
    assert translator.model.kernels is FAST_CPU and type(translator.model.encoder[0]) is EncoderLayer


def test_a_trace_and_a_translator_sum_themselves_up_in_a_line(translator):
    trace, count = translator.trace(SOURCE, TARGET), sum(p.size for p in translator.model.parameters())
    assert f"{len(trace.target)} target pieces; {len(trace.outputs)} outputs" in repr(trace) and len(repr(trace)) < 150
    assert repr(translator) == f"<Translator with a model: Transformer, {count:,} parameters; beam 4, alpha 0.6>"


def test_gradients_of_states_and_of_attention_are_those_of_finite_differences(translator):
    trace, model, h = translator.trace(SOURCE, TARGET), translator.model, 1e-6
    weights, embedded = trace.attention["cross"][1], trace.states["encoder"][0]
    d_weights, d_embedded = grad(trace.log_p.sum(), [weights, embedded])

    before = total(translator)
    model.decoder[1].cross_attention.W_O.data[4:8] *= 1 + h  # as if head 2's weights grew by as much
    assert (total(translator) - before) / h == pytest.approx((d_weights * weights).data[1].sum(), rel=1e-3)

    before, nudge = total(translator), h * np.random.default_rng(0).standard_normal(embedded.shape)
    with model.editing({"encoder_input": lambda x: x + nudge}):
        assert total(translator) - before == pytest.approx((d_embedded.data * nudge).sum(), rel=1e-3)


def test_an_attention_that_does_more_than_mix_is_obeyed(translator):
    translator.model.kernels = replace(PLAIN, attention=lambda *given, **more: attention(*given, **more).tanh())
    assert float(translator.trace(SOURCE, TARGET).log_p.sum()) == pytest.approx(total(translator))
