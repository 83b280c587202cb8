"""The steps from the learner's capstone to a Llama. Each changes what the file computes, so the file says its STEP."""

import copy
import itertools
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from autograd import Tensor, no_grad
from lessons.exercises.kit import Wrong
from lessons.projects import Stage, Waiting, written
from lessons.projects.ladder import GROUPED_QUERIES, ROTARY, SWIGLU, Config, Weights, logits_at, tiny_model

STUB = '''\
# From 2017 to today. Check it with `python -m lessons check llama`.
# Use and change whatever you wrote for the capstone. Lesson 26 lists the names in `config` and `weights`.

STEP = 1  # the step of lesson 26 that you are on. When it passes, raise this and make the next change.


class LanguageModel:
    def __init__(self, config, weights):
        """`config` is a dictionary of sizes, and `weights` one of float32 arrays."""
        raise NotImplementedError

    def __call__(self, ids, cache=None):
        """Return the logits for one list of ids, [len(ids), vocab_size]. Row t scores what comes after ids[t].

        Ignore `cache` until step 7.
        """
        raise NotImplementedError


def generate(model, ids, end, limit):
    """Step 8. Yield the likeliest next id, again and again: at most `limit` of them, stopping before `end`."""
    raise NotImplementedError
'''

IDS = [3, 17, 5, 5, 28, 0, 11]
SIZES: list[dict[str, Any]] = [{}, {"layers": 3, "heads": 4, "d_k": 6, "eps": 0.1}]
# Simpler models, for finding a fault: their layers, the matrices set to zero, and what is left to be wrong.
SIMPLER = [
    (0, (), "with no layers at all. Look at the embeddings, any last norm, and the product that makes the logits"),
    (1, ("o_proj", "down_proj"), "when both sub-layers add zeros. Look at the residual sums and the norms"),
    (1, ("o_proj",), "when attention adds zeros. Look at the feed-forward network, and at what goes into it"),
    (1, ("q_proj", "down_proj"), "when all scores are 0. Look at attention's input, mask, values and joining of heads"),
    (1, ("down_proj",), "only when attention's scores count. Look at the queries, the keys and the scale"),
    (1, (), "only when both sub-layers are at work. Look at what the first hands to the second"),
]
SWITCHES = {ROTARY: ("q_proj",), SWIGLU: ("down_proj",)}  # with these matrices at zero, that step changes nothing


def architecture(step: int, yours: ModuleType) -> None:
    """A step has passed if the file computes its model, or that of a later step."""
    current = min(_reached(step, yours), GROUPED_QUERIES)
    try:
        return _compare(current, yours)
    except Exception as error:
        if step == current and isinstance(error, KeyError):
            advice = (
                f"KeyError: {error}. tiny_model({step}) has the names for this step. If you are further on, raise STEP"
            )
            raise Wrong(advice).with_traceback(error.__traceback__) from error
        if step == current:
            raise
    for earlier in range(current - 1, step - 1, -1):  # STEP may have been raised before the change was made
        with suppress(Exception):
            return _compare(earlier, yours)
    with suppress(Exception):  # the fault may lie wholly within the newest change
        if current in SWITCHES and not _disagreement(current, yours, *_simpler(current, 2, SWITCHES[current])):
            return None
    raise Waiting(f"your file is now at step {current}, so the steps before count once that passes" * (step == 1))


def key_value_cache(yours: ModuleType) -> None:
    config, weights = tiny_model(GROUPED_QUERIES)
    model, texts = _model(yours, config, weights), (IDS, IDS[::-1])
    for caches in ([dict[Any, Any]() for _ in range(count)] for count in (1, 2)):
        for start, stop in itertools.pairwise([0, 3, 4, 6, 7]):
            for ids, cache in zip(texts, caches, strict=False):
                expected = logits_at(GROUPED_QUERIES, config, weights, ids)[start:stop]
                if not (found := _difference(_logits(model, ids[start:stop], cache), expected)):
                    continue
                if caches[1:]:
                    cause = "One text alone is right, but here two took turns. Keep everything in `cache` itself"
                elif start == 0:
                    cause = "The cache was empty, so this should be the same as without one"
                elif not cache:
                    cause = "The dictionary that you were given is still empty. Store into it, and test `cache is None`"
                elif start == 3:
                    cause = "Its position should be 3, and it should see four keys: its own, and its layer's old ones"
                else:
                    cause = "The call before, with one id, was right. Look at the mask, and at what the cache now holds"
                raise Wrong(f"given {stop - start} id(s) after {start} in the cache, {found}.\n{cause}")

    long, cache = [i % 30 for i in range(400)], {}
    whole, one_more = (_peak_memory(partial(_logits, model, ids, cache)) for ids in (long, [1]))
    if one_more > whole / 4:
        raise Wrong(
            f"the logits are right, but one more id after 400 took {one_more:,} bytes of memory, where all 400 took "
            f"{whole:,}. So the past is being computed again. Keep each layer's keys and values, and not the ids"
        )


def generation(yours: ModuleType) -> None:
    config, weights = tiny_model(GROUPED_QUERIES)
    weights["model.embed_tokens.weight"] /= 20  # or the tied table makes it repeat its last id
    model, text, read = _model(yours, config, weights), list(IDS), []
    for _ in range(6):
        text.append(int(logits_at(GROUPED_QUERIES, config, weights, text)[-1].argmax()))
    greedy = text[len(IDS) :]

    def counted(ids: list[int], cache: Any = None) -> Any:
        read.append(len(ids))
        return model(ids, cache)

    for end, limit in (-1, 6), (greedy[3], 6), (-1, 1):
        read.clear()
        expected = list(itertools.takewhile(end.__ne__, greedy[:limit]))
        actual = [int(i) for i in itertools.islice(written(yours, "generate")(counted, list(IDS), end, limit), 20)]
        if sum(read) > len(IDS) + limit:
            raise Wrong(
                f"the model was given {read} ids in turn. With a cache, give it the prompt and then one at a time"
            )
        if actual != expected:
            raise Wrong(f"generate(model, {IDS}, end={end}, limit={limit}) should yield {expected}, not {actual}")


def _reached(step: int, yours: ModuleType) -> int:
    if not isinstance(current := getattr(yours, "STEP", None), int):
        raise Wrong("the file must say which step it is on, with a line such as STEP = 1")
    if current < step:
        raise NotImplementedError(f"set STEP = {step}, and make that step's change")
    return current


def _after_the_architecture(step: int, check: Callable[[ModuleType], None], yours: ModuleType) -> None:
    _reached(step, yours)
    with no_grad():
        check(yours)


def _compare(step: int, yours: ModuleType) -> None:
    for sizes in SIZES:
        config, weights = tiny_model(step, **sizes)
        if found := _disagreement(step, yours, config, weights):
            cause = (
                "It is right at other sizes. Is each size, and epsilon, read from config?"
                if sizes
                else _where(step, yours)
            )
            raise Wrong(f"on tiny_model({step}{''.join(f', {k}={v}' for k, v in sizes.items())}), {found}.\n{cause}")


def _where(step: int, yours: ModuleType) -> str:
    """Try the simplest models first. The first to go wrong holds a fault."""
    for layers, zeroed, advice in SIMPLER:
        with suppress(Exception):  # a sound design may need at least one layer
            if _disagreement(step, yours, *_simpler(step, layers, zeroed)):
                return f"Your model was tried again with parts switched off. It is wrong {advice}."
    return "It is right with one layer. Does each layer have its own weights, and read the output of the one before?"


def _simpler(step: int, layers: int, zeroed: tuple[str, ...]) -> tuple[Config, Weights]:
    config, weights = tiny_model(step, layers)
    return config, {name: 0 * w if name.split(".")[-2] in zeroed else w for name, w in weights.items()}


def _disagreement(step: int, yours: ModuleType, config: Config, weights: Weights) -> str | None:
    model = _model(yours, config, weights)
    if not np.allclose(logits := _logits(model, IDS), _logits(model, IDS), atol=1e-5, equal_nan=True):
        raise Wrong(
            "the same ids gave other logits the second time. Is dropout on, or is `cache={}` a default argument?"
        )
    return _difference(logits, logits_at(step, config, weights, IDS))


def _model(yours: ModuleType, config: Config, weights: Weights) -> Any:
    return written(yours, "LanguageModel")(*copy.deepcopy((config, weights)))


def _logits(model: Any, ids: list[int], *cache: dict) -> np.ndarray:
    logits = model(list(ids), *cache)
    logits = logits.data if isinstance(logits, Tensor) else logits
    if not isinstance(logits, np.ndarray) or logits.shape != (len(ids), 30):
        got = f"the shape {logits.shape}" if isinstance(logits, np.ndarray) else type(logits).__name__
        raise Wrong(f"for {len(ids)} id(s) the model should return logits of the shape {(len(ids), 30)}, not {got}")
    if logits.dtype != np.float32:
        raise Wrong(f"the logits are {logits.dtype}. Keep to float32, or a real model will be many times slower")
    return logits


def _difference(actual: np.ndarray, expected: np.ndarray) -> str | None:
    if not len(wrong := np.argwhere(~np.isclose(actual, expected, rtol=1e-3, atol=1e-3))):
        return None
    row, column = wrong[0]
    values = f"{actual[row, column]:.4f} where {expected[row, column]:.4f} is expected"
    return f"the first wrong logit is [{row}, {column}]: {values}" + ". The rows before it are right" * int(row > 0)


def _peak_memory(work: Callable[[], Any]) -> int:
    """It shows how much was computed, as a clock would, but is the same every time."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


STAGES = [
    Stage(
        name="decoder_alone",
        task="Step 1. Drop the encoder and cross-attention, and take the weights that you are given.",
        hints=(
            "What is left of a decoder layer is an encoder layer with a causal mask. Nothing is shifted or padded.",
            "x = table[ids] + positions[:T], with no sqrt(d). Each layer is x = input_layernorm(x + attention(x)), "
            "then x = post_attention_layernorm(x + feed_forward(x)). The logits are x @ table.T.",
            "A matrix is [outputs, inputs], so use x @ W.T. Only the norms have biases. If your parts expect a batch, "
            "start from np.array([ids]) and return logits[0].",
        ),
        check=partial(architecture, 1),
    ),
    Stage(
        name="pre_norm",
        task="Step 2. Move each norm in front of its sub-layer, and add one after the last layer.",
        hints=(
            "The sub-layer reads a normalised copy. The sum that runs through the layers is left as it is.",
            "x = x + attention(input_layernorm(x)), then x = x + feed_forward(post_attention_layernorm(x)).",
            "Queries, keys and values all come from the normalised copy. `model.norm` comes just before the logits.",
        ),
        check=partial(architecture, 2),
    ),
    Stage(
        name="root_mean_square",
        task="Step 3. Make every norm an RMSNorm.",
        hints=(
            "It is layer norm with two things taken out.",
            "x / sqrt(mean(x * x) + eps) * weight. No mean is subtracted, and there is no bias.",
            'The mean is over the last axis, with keepdims=True. eps is config["rms_norm_eps"].',
        ),
        check=partial(architecture, 3),
    ),
    Stage(
        name="rotary_positions",
        task="Step 4. Add no positions to the embeddings. Turn each head's queries and keys instead.",
        hints=(
            "After splitting into heads, turn the queries and the keys, in every layer. Leave the values alone.",
            "With a and b the two halves of a head's vector, it becomes (a cos - b sin, a sin + b cos). "
            "Pair i at position t has the angle t / rope_theta ** (2 * i / d_k).",
            "The angles are [T, d_k / 2], where d_k is one head's width. Join the halves with autograd's concatenate.",
        ),
        check=partial(architecture, 4),
    ),
    Stage(
        name="gated_units",
        task="Step 5. Make the feed-forward network a SwiGLU.",
        hints=(
            "There are now two matrices on the way up. One makes values, and the other says how much of each passes.",
            "down(silu(gate(x)) * up(x)), where silu(g) = g * sigmoid(g). The ReLU is gone.",
            "gate(x) and up(x) are both [T, d_ff], and * multiplies them number by number.",
        ),
        check=partial(architecture, 5),
    ),
    Stage(
        name="grouped_queries",
        task="Step 6. Let several heads of queries share one head of keys and values.",
        hints=(
            "The keys and values split into fewer heads than the queries do, each as wide as before.",
            "With g = heads // key_value_heads, query head i uses key head i // g: neighbours share.",
            "If k is [key_value_heads, T, d_k], then k[np.arange(heads) // g] is [heads, T, d_k]. Likewise for v.",
        ),
        check=partial(architecture, 6),
    ),
    Stage(
        name="key_value_cache",
        task="Step 7. Given a `cache`, which starts as an empty dictionary, read only the ids that are new.",
        hints=(
            "Each layer puts its new keys and values after those in the cache, stores them all, and attends to all.",
            "If the cache holds P positions, the new ones are P, P + 1 and so on. Turn keys before you store them.",
            "The mask is np.tri(T, P + T, P, dtype=bool). Test `cache is None`, for an empty dictionary is false too.",
        ),
        check=partial(_after_the_architecture, 7, key_value_cache),
    ),
    Stage(
        name="generation",
        task="Step 8. Write `generate`: greedy search with your cache, yielding each id as it is chosen.",
        hints=(
            "Make an empty cache. Give the model the whole prompt once, and after that only the id just chosen.",
            "The next id is int(model(ids, cache)[-1].argmax()). If it is `end`, return. Otherwise yield it.",
            "Use `model` only by calling it. Its ids are always a list, even when there is just one.",
        ),
        check=partial(_after_the_architecture, 8, generation),
    ),
]
