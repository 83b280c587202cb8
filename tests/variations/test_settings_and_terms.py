"""Parts' settings, their terms of the loss, and the parts that use them."""

import math
from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor, softmax
from minitransformer import (
    FAST_CPU,
    FeedForward,
    LanguageModel,
    Module,
    MultiHeadAttention,
    Trainer,
    Transformer,
    UserError,
    add_loss,
    check_part,
    load,
    register,
)
from minitransformer.decoding.cache import CachedDecoder, UncachedDecoder
from minitransformer.decoding.tracing import trace
from minitransformer.fast.choose import choose_decoder
from minitransformer.parts import find_part
from minitransformer.runs.own_code import used_by
from minitransformer.variations.moe import MixtureOfExperts, imbalance
from tests.support import SMALL_MODEL, assert_same_run, command, metrics, perturbed, python, random_pairs

PAIR = random_pairs([6], [9])


def test_settings_take_the_type_of_their_default():
    register("loss", "mine")(lambda logits, targets, n=1, rate=0.5, is_on=False, mode="a": (n, rate, is_on, mode))
    assert find_part("loss", "mine:n=3,rate=1,is-on=True:mode=7")(None, None) == (3, 1.0, True, "7")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--attention window:width=3", "its settings (size)"),
        ("--attention window:size=2,size=3", "at most once"),
        ("--attention window:8", "as window:SETTING=VALUE"),
        ("--attention window:size=2.5", "size must be a whole number"),
        ("--attention window:size=0", "size must be 1 or more"),
        ("--activation relu:slope=1", "relu has no settings"),
        ("--feed-forward moe:experts=2,top_k=3", "top_k <= experts"),
        ("--schedule cosine:floor=nan", "floor must be a number"),
        ("--norm-kind layer:epsilon=-1", "must not be negative"),
        ("--schedule steps", "not one of inverse-sqrt, linear, cosine"),
        ("--kv-heads 3", "must divide --heads 2"),
    ],
)
def test_a_wrong_setting_is_refused_and_leaves_no_run(flags, message, small, tmp_path):
    assert message in command("train", *small, *flags.split(), "--out", tmp_path).refusal()
    assert not (tmp_path / "config.json").exists()


def test_a_window_sees_just_its_size():
    found = trace(Transformer(replace(SMALL_MODEL, attention="window:size=3")), PAIR, [""] * 6, [""] * 9).attention
    i, j = np.indices((9, 9))
    np.testing.assert_array_equal(found["decoder"][1].data[0] > 0, (j <= i) & (i - j < 3))
    np.testing.assert_array_equal(found["encoder"][0].data[1] > 0, abs(i - j)[:6, :6] < 3)
    assert (found["cross"][0].data > 0).all()


def test_grouped_queries_are_repeated_heads_with_a_smaller_cache():
    config = replace(SMALL_MODEL, heads=4, positions="rotary")
    few, full = perturbed(LanguageModel(replace(config, kv_heads=2), FAST_CPU)), perturbed(LanguageModel(config))

    def repeated(x):
        return x.reshape(*x.shape[:-1], 2, 2).repeat(2, -2).reshape(*x.shape[:-1], 8)

    full.load_state_dict({name: repeated(x) if name[-1] in "KV" else x for name, x in few.state_dict().items()})
    np.testing.assert_allclose(few(PAIR.source, PAIR.target).data, full(PAIR.source, PAIR.target).data)
    (decoder := CachedDecoder(few)).step(PAIR.target.ids[None, None])
    assert decoder.of_target[0][0].shape == (1, 9, 4)
    check_part("attention", "dot-product", examples=1)


@pytest.mark.parametrize("k", [1, 2])
def test_experts_are_the_dense_sum_with_all_but_the_top_gates_zeroed(k):
    rng = np.random.default_rng(0)
    layer, x = perturbed(MixtureOfExperts(SMALL_MODEL, rng, top_k=k)), Tensor(rng.standard_normal((30, 8)))
    p = softmax(x @ layer.router).data
    gates = np.where(p >= np.sort(p)[:, [-k]], p, 0)
    gates /= gates.sum(1, keepdims=True) if k > 1 else 1
    np.testing.assert_allclose(layer(x).data, sum(gates[:, [i]] * f(x).data for i, f in enumerate(layer.experts)))


def test_imbalance_is_1_for_equal_shares_and_the_number_of_experts_for_a_collapse():
    p, chosen = Tensor(np.eye(2)[[0, 1, 0, 0]]), np.array([[0], [1], [0], [0]])
    assert imbalance(p, chosen, np.array([2, 2])).data.tolist() == [1, 1, 2, 2]


def test_z_loss_and_cosine():
    logits = Tensor(np.log([[1, 2, 3], [4, 5, 6]]) + np.array([[0], [1000]]))
    assert find_part("loss", "z-loss:weight=2")(logits, None).data == pytest.approx(
        [2 * math.log(6) ** 2, 2 * (1000 + math.log(15)) ** 2]
    )
    rates = [find_part("schedule", "cosine")(step, 2, 10, step / 110) for step in (5, 10, 60, 110)]
    assert rates == pytest.approx([1, 2, 1.1, 0.2])


def test_terms_are_logged_and_a_cosine_run_resumes_bit_for_bit(small, tmp_path, monkeypatch):
    flags, step = [*small, "--feed-forward", "moe", "--loss", "z-loss", "--schedule", "cosine"], Trainer.step
    flags += ["--steps", 6, "--save-every", 3]
    assert command("train", *flags, "--out", tmp_path / "whole").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self, *rest: 1 / 0 if self.steps == 4 else step(self, *rest))
        with pytest.raises(ZeroDivisionError):
            command("train", *flags, "--out", tmp_path / "resumed")
    assert "Resuming from step 3" in command("train", *flags, "--out", tmp_path / "resumed").err
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    assert all(row["terms"].keys() == {"balance", "z-loss"} for row in metrics(tmp_path / "whole"))


def test_the_check_catches_a_term_that_depends_on_the_shards():
    @register("feed-forward", "mine")
    class OverTheBatch(FeedForward):
        def __call__(self, x):
            add_loss("spread", ((x - x.mean(0)) ** 2).sum(-1))
            return super().__call__(x)

    with pytest.raises(AssertionError, match="depends on the shards"):
        check_part("feed-forward", "mine")


def test_an_attention_may_own_its_projections_and_keeps_the_cache():
    @register("attention", "latent")
    class Latent(MultiHeadAttention):
        def __init__(self, config, rng, rank=3):
            super().__init__(config, rng)
            self.down = Tensor(rng.standard_normal((config.d_model, rank)), requires_grad=True)

        def __call__(self, x, memory, layout):
            return super().__call__(x, memory @ self.down @ self.down.T / 4, layout)

    check_part("attention", "latent:rank=2", examples=2)
    model = Transformer(replace(SMALL_MODEL, attention="latent:rank=2"), FAST_CPU)
    assert model.decoder[0].cross_attention.down.shape == (8, 2) and choose_decoder(model, 4) is CachedDecoder


def test_an_attention_that_counts_positions_itself_is_given_whole_sentences():
    @register("attention", "mine")
    def counting(q, k, v, mask, place):
        return FAST_CPU.attention(q * (1 + np.arange(q.shape[2])[:, None]), k, v, mask)

    assert choose_decoder(Transformer(replace(SMALL_MODEL, attention="mine"), FAST_CPU), 1) is UncachedDecoder


def test_a_part_that_takes_one_of_our_names_is_never_mistaken_for_ours(small, tmp_path, forget_parts):
    assert command("train", *small, "--activation", "gelu", "--steps", 1, "--out", tmp_path / "ours").status == 0
    register("activation", "gelu")(lambda h: h.tanh())
    assert command("train", *small, "--activation", "gelu", "--steps", 1, "--out", tmp_path / "mine").status == 0
    with pytest.raises(UserError, match="give your plugin's another name"):
        load(tmp_path / "ours", "cpu")
    forget_parts()
    with pytest.raises(UserError, match="give the --plugin that registers it"):
        load(tmp_path / "mine", "cpu")


def test_compare_takes_settings_and_notices_an_edit_to_a_plugins_helper(small, tmp_path):
    (tmp_path / "helper.py").write_text("SLOPE = 1\n")
    (tmp_path / "idea.py").write_text(
        "from helper import SLOPE\nfrom minitransformer import register\n"
        "register('activation', 'mine')(lambda h, a=1, b=1: a * b * SLOPE * h)\n"
    )
    flags = [*small, "--plugin", "idea.py", "--steps", 1, "--seeds", 2, "--rows", "activation=mine:a=2,b=3,heads=1"]
    first = python("-m", "minitransformer.compare", *flags, cwd=tmp_path)
    assert "`--heads 1` `--activation mine:a=2,b=3`" in first.out, first
    (tmp_path / "helper.py").write_text("SLOPE = 20\n")
    again = python("-m", "minitransformer.compare", *flags, cwd=tmp_path)
    assert "another version of what the activation part uses" in again.refusal()


def test_a_part_that_is_written_again_in_a_notebook_has_another_fingerprint(tmp_path):
    cells = (
        "SLOPE = 1\ndef helper(x): return SLOPE * x\n"
        "class Part(Module):\n  size = 4\n  def __call__(self, x, power=2): return helper(x) + 5\n"
    )

    def of(source):
        exec(compile(source, "<cell>", "exec"), names := {"Module": Module, "__name__": "__main__"})
        return used_by(names["Part"], tmp_path / "<cell>")

    changes = {"= 1": "= 7", "* x": "/ x", "= 4": "= 7", "=2": "=7", "+ 5": "+ 7"}
    assert len({of(cells), *(of(cells.replace(old, new)) for old, new in changes.items())}) == 6
    assert of(cells) == of(f"\n# again\n{cells}")


@pytest.mark.parametrize("given", ["mine", "mine:size=40"])
def test_a_part_may_say_that_it_needs_whole_sentences(given):
    part = register("attention", "mine")(lambda q, k, v, mask, place, size=32: FAST_CPU.attention(q, k, v, mask))
    part.needs_whole_sentences = True
    assert choose_decoder(Transformer(replace(SMALL_MODEL, attention=given), FAST_CPU), 1) is UncachedDecoder


def test_the_check_catches_a_forgotten_projection():
    @register("attention", "mine")
    class Forgetful(MultiHeadAttention):
        def __call__(self, x, memory, layout):
            return x * self.attention(x @ self.W_Q, memory @ self.W_K, memory @ self.W_V, layout)

    with pytest.raises(AssertionError, match="never uses its W_O"):
        check_part("attention", "mine")
