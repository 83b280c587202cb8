"""At start-up, one small batch goes through the fused kernels on the user's GPU, and through the plain code."""

import copy
import functools
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from inspect import unwrap
from types import MethodType, SimpleNamespace
from typing import Any, Literal, NamedTuple

import cupy
import numpy as np
from numpy.linalg import norm

from autograd import Tensor, context
from autograd.backend import to_device
from minitransformer.config import ModelConfig
from minitransformer.console.streams import say
from minitransformer.decoding.cache import CachedDecoder
from minitransformer.decoding.search import best_extensions
from minitransformer.fast.cuda import CudaKernels
from minitransformer.fast.cuda.adam import CudaAdam
from minitransformer.fast.cuda.arrays import BFLOAT16
from minitransformer.fast.cuda.decoder import CudaDecoder
from minitransformer.fast.cuda.papers import FAILURES, small_batch
from minitransformer.fast.deferred import Deferred
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.layers.dropout import Drop, Noise
from minitransformer.layers.packing import Layout
from minitransformer.model import Transformer
from minitransformer.optim import Adam
from minitransformer.variations.gelu import exact_gelu
from minitransformer.variations.rms_norm import RMSNorm
from minitransformer.variations.rotary import Rotary
from minitransformer.variations.swiglu import SwiGLU

# Rounding to bfloat16 costs about 0.005, provided that it flips no ReLU; so the trials keep their inputs away from 0.
TOLERANCES = {"float32": 0.005, "bfloat16": 0.05}
QUIET_SECONDS = 1.5  # it takes longer only when CuPy has to compile, which it does once

Outcome = list[np.ndarray]  # the value, then each input's gradient


class Trial(NamedTuple):
    run: Callable[[Kernels], Outcome]
    needs: str  # the twins without which it is skipped
    blames: str  # and those that are turned off if it fails


def checked(kernels: CudaKernels, config: ModelConfig, training: bool = True) -> CudaKernels:
    """The kernels, without any that is wrong on this GPU. The formulas that those stand for will run as written."""
    trials, began = _trials(config, training), time.monotonic()
    for number, (name, trial) in enumerate(trials.items(), 1):
        if not set(trial.needs.split()) <= kernels.twins:  # it runs as written, and an edit may magnify any rounding
            continue
        if time.monotonic() - began > QUIET_SECONDS:
            say(f"Compiling and checking the GPU's kernels, {number} of {len(trials)}: {name}")
        try:
            errors = _errors(trial.run(kernels), trial.run(PLAIN))
            wrong = [f"{way} is off by {x:.2g}" for way, x in errors.items() if not x <= TOLERANCES[kernels.precision]]
        except FAILURES as error:
            wrong = [f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"]
        if wrong:
            float(cupy.zeros((), np.float32) + 1)  # after some faults nothing works, and then this raises too
            kernels = replace(kernels, failed=kernels.failed | set(trial.blames.split()))
            logging.getLogger("minitransformer").warning(
                "On this GPU the fused %s %s fails its check (%s), so the slower plain code runs; please report this",
                *(kernels.precision, name, wrong[0]),
            )
    return kernels


def differences(kernels: CudaKernels, config: ModelConfig) -> dict[tuple[str, str], float]:
    """The relative error of each op, "forward" and "backward"."""
    errors = {name: _errors(trial.run(kernels), trial.run(PLAIN)) for name, trial in _trials(config, True).items()}
    return {(name, way): error for name in errors for way, error in errors[name].items()}


def _errors(ours: Outcome, true: Outcome) -> dict[str, float]:
    """Each gradient is judged alone, or the matrices would drown out the biases.

    But the key bias has a true gradient of 0. So to a gradient's own norm is added a third of what its share of the
    whole gradient's norm would be.
    """
    errors = {"forward": float(norm(ours[0] - true[0]) / norm(true[0]))}
    if pairs := list(zip(ours[1:], true[1:], strict=True)):
        typical = norm([norm(b) for _, b in pairs]) / sum(b.size for _, b in pairs) ** 0.5
        errors["backward"] = float(np.max([norm(a - b) / (norm(b) + typical * b.size**0.5 / 3) for a, b in pairs]))
    return errors


def _trials(config: ModelConfig, training: bool) -> dict[str, Trial]:
    """Each op alone, so that a fault has a name, and then all together. Only what the run will use is compiled."""
    later = _parts_of(config)
    sizes = ("vocab_size", "d_model", "heads", "d_ff", "d_k", "d_v", "norm", "relu_dropout")  # the rest runs plain
    config = ModelConfig(layers=1, **{name: getattr(config, name) for name in sizes})
    rng, d, d_ff, heads = np.random.default_rng(0), config.d_model, config.d_ff, config.heads
    source, target = small_batch(config.vocab_size)
    causal, cross = Layout(target.lengths, target.lengths, causal=True), Layout(target.lengths, source.lengths)

    def draw(*shape: int, std: float = 1.0) -> np.ndarray:  # exact in bfloat16, so that both sides get the same input
        return (rng.standard_normal(shape, np.float32) * std).astype(BFLOAT16).astype(np.float32)

    def projection(d_in: int = d, d_out: int = d) -> list[np.ndarray]:
        return [draw(d_in, d_out, std=d_in**-0.5), draw(d_out, std=0.3)]

    x, memory, table = draw(len(target.ids), d), draw(len(source.ids), d), draw(config.vocab_size, d, std=d**-0.5)
    (d_k, d_v), drop = config.head_widths, Drop(0.1, Noise().next_key())
    qkv = [*projection(d, heads * d_k), *projection(d, heads * d_k), *projection(d, heads * d_v)]
    hidden = [x.round(), draw(d, d_ff).round(), draw(d_ff).round() + 0.5]

    def attend(k: Kernels, layout: Layout, x: Tensor, memory: Tensor | None, *w: Tensor) -> Tensor:
        stored = k.dtype if isinstance(k, CudaKernels) else np.float32  # as in the model, so that the projections fuse
        x = x.astype(stored)
        memory = x if memory is None else memory.astype(stored)
        return k.multi_head(k.linear(x, *w[:2]), k.linear(memory, *w[2:4]), k.linear(memory, *w[4:]), layout, heads)

    def outcome(compute: Callable[[], Tensor], inputs: list[Tensor]) -> Outcome:
        with context.recording(training):
            y = compute().astype(np.float32)
        if training:
            y.backward(to_device(np.asarray(np.random.default_rng(1).standard_normal(y.shape), np.float32), y.device))
        return [to_device(array, "cpu") for array in (y.data, *(x.grad for x in inputs if training))]

    def trial(twins: str, function: Callable[..., Tensor], *arrays: np.ndarray) -> Trial:
        def run(kernels: Kernels) -> Outcome:
            inputs = [Tensor(to_device(array, _home(kernels)), requires_grad=True) for array in arrays]
            return outcome(lambda: function(kernels, *inputs), inputs)

        return Trial(run, twins, twins)

    def loss(k: Kernels, x: Tensor, table: Tensor) -> Tensor:
        return k.loss(Deferred("logits", k.logits, x, table, None), target.ids, 0.1)

    def embed(k: Kernels, table: Tensor) -> Tensor:
        return k.embed(table, target.shifted_right(), causal.positions, k.sinusoids(target.lengths.max(), d), drop)

    @functools.cache
    def first_model() -> Transformer:
        model = Transformer(config)
        for layer in (model.encoder[0], model.decoder[0]):
            layer.feed_forward.b_1.data[:] = np.resize([3, -3], d_ff)
        return model

    def model_on(kernels: Kernels) -> Transformer:
        model = copy.deepcopy(first_model()).to(_home(kernels))
        model.kernels = kernels
        return model

    def whole_model(kernels: Kernels) -> Outcome:
        model = model_on(kernels)
        run = (lambda: model.loss(source, target, 0.1, Noise())) if training else (lambda: model(source, target))
        return outcome(run, model.parameters())

    def search(kernels: Kernels) -> Outcome:
        """Two steps, between which the hypotheses change places. log V is added, or it would hide any error."""
        model, tokens = model_on(kernels), target.ids[:4].reshape(2, 2)
        decoder = (CudaDecoder if CudaDecoder.covers(model) else CachedDecoder)(model, source.select(np.arange(2)))
        best_extensions(decoder, tokens, np.zeros((2, 2), np.float32), 4)
        decoder.keep(np.array([1]), np.array([[1, 0]]))
        return [best_extensions(decoder, tokens[:1], np.zeros((1, 2), np.float32), 4)[0] + np.log(config.vocab_size)]

    def adam(kernels: Kernels) -> Outcome:
        w = Tensor(to_device(np.zeros_like(x), _home(kernels)), requires_grad=True)
        optimizer = (Adam if kernels is PLAIN else CudaAdam)([w])
        for gradient in (x, x * x):
            w.grad = to_device(gradient, w.device)
            optimizer.step()
        return [to_device(w.data, "cpu"), to_device(optimizer.v[0], "cpu")]

    def add_norm(k: Kernels, x: Tensor, W: Tensor, b: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        if config.norm == "pre":
            return k.add(x, k.linear(k.norm(x, gain, bias), W, b), drop)
        return k.norm(k.add(x, k.linear(x, W, b), drop), gain, bias)

    ops = "embed linear multi_head feed_forward add norm logits loss"
    trials = {
        "embedding": trial("embed", embed, table),
        "projection": trial("linear", lambda k, *inputs: k.linear(*inputs), x, *projection()),
        "self-attention": trial("multi_head", lambda k, x, *w: attend(k, causal, x, None, *w), x, *qkv),
        "cross-attention": trial("multi_head", lambda k, *inputs: attend(k, cross, *inputs), x, memory, *qkv),
        "feed-forward layer": trial("feed_forward", lambda k, *w: k.feed_forward(*w), *hidden, *projection(d_ff, d)),
        "layer norm": trial("add norm", add_norm, x, *projection(), *draw(2, d)),
        "logits": trial("logits", lambda k, *inputs: k.logits(*inputs), x, table),
    }

    def of_part(k: Kernels, written: Any, *inputs: Tensor, **weights: Tensor | None) -> Tensor:
        return k.part(MethodType(unwrap(written.__call__), SimpleNamespace(epsilon=1e-6, **weights)), *inputs)

    def rotated(k: Kernels, q: Tensor) -> Tensor:
        return k.rotate(Rotary(config, rng), q, causal.positions, d_k)

    def in_groups(k: Kernels, q: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return k.multi_head(q, key, value, causal, 2)

    of_parts = {
        "activation": trial("gelu swish", lambda k, h: k.part(exact_gelu, h), draw(len(x), d_ff)),
        "gate": trial("swiglu", lambda k, h, x, V: of_part(k, SwiGLU, h, x, V=V, c=None), x, x, projection()[0]),
        "RMSNorm": trial("rms_norm", lambda k, x, gain: of_part(k, RMSNorm, x, gain=gain), x, draw(d)),
        "rotation": trial("rotary", rotated, draw(len(x), heads * d_k)),
        "grouping": trial("grouped", in_groups, draw(len(x), 2 * d_k), draw(len(x), d_k), draw(len(x), d_v)),
    }
    trials |= {name: each for name, each in of_parts.items() if later[name]}
    if training:
        trials |= {"loss": trial("loss", loss, x, table), "Adam": Trial(adam, "adam", "adam")}
    whole = Trial(whole_model, "cache embed multi_head feed_forward norm loss", ops)
    return trials | {"model as a whole": whole, "search": Trial(search, f"cache pooled_cache {ops}", "pooled_cache")}


def _parts_of(config: ModelConfig) -> dict[str, bool]:
    """Which of the trials of later parts it needs."""
    return {
        "activation": config.activation in ("gelu", "exact-gelu", "swish"),
        "gate": config.activation in ("swiglu", "geglu"),
        "RMSNorm": config.norm_kind.partition(":")[0] == "rms",
        "rotation": config.positions.partition(":")[0] == "rotary" and not config.head_widths[0] % 2,
        "grouping": config.kv_heads not in (None, config.heads),
    }


def _home(kernels: Kernels) -> Literal["cpu", "cuda"]:
    """The plain code runs on the CPU. On the GPU it would first have to compile dozens of CuPy's own kernels."""
    return "cpu" if kernels is PLAIN else "cuda"
