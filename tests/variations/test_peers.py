"""Each shipped part computes what PyTorch's or Transformers' does."""

from dataclasses import replace

import numpy as np
import pytest

from autograd import Tensor
from minitransformer import Trainer, Transformer
from minitransformer.parts import PARTS
from minitransformer.positions import Place
from minitransformer.sublayers import FeedForward
from tests.support import SMALL_MODEL, perturbed, random_pairs

torch = pytest.importorskip("torch")
llama = pytest.importorskip("transformers.models.llama.modeling_llama")
t5 = pytest.importorskip("transformers.models.t5.modeling_t5")

LLAMA = llama.LlamaConfig(hidden_size=8, num_attention_heads=2, intermediate_size=12, mlp_bias=True)
BATCH = random_pairs([3, 20, 1], [4, 2, 18])


def part(kind, name):
    return perturbed(PARTS[kind][name](SMALL_MODEL, np.random.default_rng(0)))


def assert_close(ours, theirs, tolerance):
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=0, atol=tolerance)


def assert_same_function(ours, theirs, shape, tolerance=1e-12):
    """In its value and in its gradient."""
    x, dy = 2 * np.random.default_rng(0).standard_normal((2, *shape))
    a, b = Tensor(x, requires_grad=True), torch.tensor(x, requires_grad=True)
    y, expected = ours(a), theirs(b)
    y.backward(dy)
    expected.backward(torch.tensor(dy))
    assert_close(y.data, expected, tolerance)
    assert_close(a.grad, b.grad, tolerance)


def test_gelu_is_pytorchs_tanh_form():
    assert_same_function(PARTS["activation"]["gelu"], torch.nn.GELU("tanh"), (50, 8))


def test_rms_norm_is_pytorchs():
    ours, theirs = part("norm", "rms"), torch.nn.RMSNorm(8, eps=1e-6)
    theirs.weight.data = torch.tensor(ours.gain.data)
    assert_same_function(ours, theirs, (50, 8))


def test_swiglu_is_llamas_feed_forward_layer():
    ours = perturbed(FeedForward(replace(SMALL_MODEL, activation="swiglu"), np.random.default_rng(0)))
    theirs, gate = llama.LlamaMLP(LLAMA), ours.activation
    weights = {"gate_proj": (ours.W_1, ours.b_1), "up_proj": (gate.V, gate.c), "down_proj": (ours.W_2, ours.b_2)}
    for name, (W, b) in weights.items():
        getattr(theirs, name).weight.data, getattr(theirs, name).bias.data = (
            torch.tensor(W.data.T),
            torch.tensor(b.data),
        )
    assert_same_function(ours, theirs, (50, 8))


def test_rotary_is_llamas():
    positions = np.array([0, 1, 2, 7, 300, 5])

    def theirs(x):
        cos, sin = llama.LlamaRotaryEmbedding(LLAMA)(x, torch.tensor(positions[None]))  # its angles are float32
        return llama.apply_rotary_pos_emb(x[None], x[None], cos, sin, unsqueeze_dim=2)[0][0]

    assert_same_function(lambda x: part("positions", "rotary").rotate(x, positions), theirs, (6, 2, 4), 1e-6)


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
def test_the_relative_bias_is_t5s_at_every_distance(stack):
    ours, positions = part("positions", "relative"), np.arange(300)
    config = t5.T5Config(d_model=8, d_kv=4, num_heads=2, is_decoder=stack == "decoder")
    theirs = t5.T5Attention(config, has_relative_attention_bias=True, layer_idx=0)
    theirs.relative_attention_bias.weight.data = torch.tensor(ours.tables[stack].data.T)
    place = Place(stack, 0, positions[None, None, :, None], positions[None, None, None])
    assert_close(ours.bias(place).data, theirs.compute_bias(300, 300), 0)


def both_trained(optimizers, clip_norm=None, **options):
    """Each parameter's name, and how far it moved under our trainer and under PyTorch, given the same gradients."""
    model = perturbed(Transformer(SMALL_MODEL))
    start = {name: x.copy() for name, x in model.state_dict().items()}
    theirs = {name: torch.tensor(x, requires_grad=True) for name, x in start.items()}
    trainer, optimizers = Trainer(model, threads=1, clip_norm=clip_norm, **options), optimizers(theirs)
    rng = np.random.default_rng(0)
    trainer.step(BATCH, lr=0, should_stop=lambda: True)  # gives each parameter its view of one gradient buffer
    gradient = trainer.weights.grad = model.embedding.grad.base[:-1]
    for size in (1, 0.001, 3, 0.1):  # the second is too short to be clipped
        gradient[:] = size * rng.standard_normal(gradient.shape)
        for name, p in model.named_parameters():
            theirs[name].grad = torch.tensor(p.grad)
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(theirs.values(), clip_norm)
        for optimizer in optimizers:
            optimizer.step()
        trainer.update(gradient, lr=0.01)
    return [(name, x - start[name], theirs[name] - torch.tensor(start[name])) for name, x in model.state_dict().items()]


def adamw(parameters, decay):
    """As usual, only matrices decay."""
    groups = [{"params": [p], "weight_decay": decay * (p.ndim > 1)} for p in parameters]
    return torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.98), eps=1e-9)


@pytest.mark.parametrize(("decay", "clip_norm"), [(0.3, None), (0, 1.0), (0.3, 1.0)])
def test_decay_is_adamws_and_clipping_is_pytorchs(decay, clip_norm):
    for _, ours, theirs in both_trained(lambda named: [adamw(named.values(), decay)], clip_norm, weight_decay=decay):
        assert_close(ours, theirs, 1e-12)


def test_muon_is_pytorchs_but_for_how_it_orthogonalises(monkeypatch):
    def exactly(G, *_):
        U, _, Vt = np.linalg.svd(np.asarray(G), full_matrices=False)
        return U @ Vt

    monkeypatch.setattr("minitransformer.variations.muon.orthogonalised", exactly)
    monkeypatch.setattr("torch.optim._muon._zeropower_via_newtonschulz", lambda *given: torch.tensor(exactly(*given)))

    def optimizers(named):
        matrices = {name: p for name, p in named.items() if ".W_" in name}
        muon = torch.optim.Muon(
            matrices.values(), lr=0.01, weight_decay=0.3, momentum=0.85, adjust_lr_fn="match_rms_adamw"
        )
        return [muon, adamw([p for name, p in named.items() if name not in matrices], 0.3)]

    for name, ours, theirs in both_trained(optimizers, optimizer="muon", weight_decay=0.3):
        error = np.linalg.norm(ours - theirs.detach().numpy()) / np.linalg.norm(ours)
        assert error < 1e-10, name
