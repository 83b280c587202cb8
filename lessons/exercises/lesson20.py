"""Exercises for lesson 20: the shapes of attention, pre-norm, and telling a difference from luck."""

import copy
from collections.abc import Callable
from itertools import permutations
from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from autograd import Tensor
from lessons.exercises.kit import Exercise, Function, Mistake, arrays, differentiate, expect
from minitransformer.config import ModelConfig
from minitransformer.layers.packing import Layout
from minitransformer.model import EncoderLayer
from minitransformer.sublayers import MultiHeadAttention


def _counted(counts: Callable[[str], bool] = lambda name: True) -> Function:
    def count(d_model: int, heads: int, d_k: int, d_v: int) -> int:
        config = ModelConfig(d_model=d_model, heads=heads, d_k=d_k, d_v=d_v)
        attention = MultiHeadAttention(config, np.random.default_rng(0))
        return sum(p.size for name, p in attention.named_parameters() if counts(name))

    return count


ATTENTION_PARAMETERS = Exercise(
    name="attention_parameters",
    kind="core",
    task="Count the parameters of one multi-head attention whose d_k and d_v are free.",
    stub='''
def attention_parameters(d_model: int, heads: int, d_k: int, d_v: int) -> int:
    """The numbers in W_Q, W_K, W_V and W_O, and in their four biases. heads * d_k need not be d_model."""
    raise NotImplementedError
''',
    hints=(
        "There are four projections. Write down each one's inputs and outputs.",
        "A projection from m numbers to n has m * n weights and n biases.",
        "Q and K go from d_model to heads * d_k, V to heads * d_v, and O from heads * d_v back to d_model.",
    ),
    cases=st.fixed_dictionaries({name: st.integers(1, 7) for name in ("d_model", "heads", "d_k", "d_v")}),
    reference=_counted(),
    mistakes=(
        Mistake("The biases are missing. Each projection has one for every output.", _counted(lambda x: x[0] == "W")),
        Mistake("W_O and its bias are missing. They join the heads.", _counted(lambda name: name[-1] != "O")),
        Mistake(
            "d_k and d_v are exchanged. Queries and keys have d_k; values, and the inputs of W_O, have d_v.",
            lambda d_model, heads, d_k, d_v: _counted()(d_model, heads, d_v, d_k),
        ),
    ),
)


def _in_a_small_layer(f: Function, /, x: np.ndarray) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    layer = EncoderLayer(ModelConfig(d_model=4, heads=2, d_ff=6, norm="pre"), rng)
    for weights in layer.parameters():  # new norms are all alike, and could be exchanged unnoticed
        weights.data += rng.uniform(-0.5, 0.5, weights.shape).astype(np.float32)
    boxes = SimpleNamespace(**vars(layer) | {"norm_1": layer.residual_1.norm, "norm_2": layer.residual_2.norm})
    # As in a model, the input is a result and not a leaf, so `x += ...` is allowed.
    return differentiate(lambda x: f(layer=boxes, x=x + 0, layout=Layout([len(x)], [len(x)])), x=x)


def _rewired(replacements: Function) -> Function:
    def run(layer: Any, x: Tensor, layout: Layout) -> Tensor:
        changed = copy.copy(layer)
        vars(changed).update(replacements(layer, x))
        h = changed.norm_1(x)
        x = x + changed.self_attention(h, h, layout)
        return x + changed.feed_forward(changed.norm_2(x))

    return run


def _adds_to_the_normalised(layer: Any, x: Tensor, layout: Layout) -> Tensor:
    x = layer.norm_1(x)
    x = layer.norm_2(x + layer.self_attention(x, x, layout))
    return x + layer.feed_forward(x)


PRE_NORM_LAYER = Exercise(
    name="pre_norm_layer",
    kind="core",
    task="Wire an encoder layer with the norm before each sub-layer.",
    stub='''
def pre_norm_layer(layer, x: Tensor, layout: Layout) -> Tensor:
    """Self-attention, then the feed-forward network: [T, d] -> [T, d]. There is no dropout. The layer has:

    layer.self_attention(x, memory, layout), whose queries come from x, and keys and values from memory
    layer.feed_forward(x)
    layer.norm_1(x) and layer.norm_2(x), which only normalise
    """
    raise NotImplementedError
''',
    imports=("from autograd import Tensor", "from minitransformer.layers.packing import Layout"),
    hints=(
        "x itself is never normalised. It only has things added to it.",
        "Each step is x = x + sublayer(norm(x)).",
        "Attention takes its queries, its keys and its values from the same normalised [T, d].",
    ),
    cases=st.fixed_dictionaries({"x": st.integers(2, 3).flatmap(lambda length: arrays((length, 4), low=-2, high=2))}),
    observe=_in_a_small_layer,
    reference=_rewired(lambda layer, x: {}),
    examples=8,
    mistakes=(
        Mistake("The output is added to the normalised copy. Add it to x itself.", _adds_to_the_normalised),
        Mistake(
            "One norm is used twice. Each sub-layer has its own, with its own gain and bias.",
            _rewired(lambda layer, x: {"norm_2": layer.norm_1}),
        ),
        Mistake(
            "Only the queries are normalised. The keys and values come from the normalised copy too.",
            _rewired(lambda layer, x: {"self_attention": lambda h, _, *rest: layer.self_attention(h, x, *rest)}),
        ),
    ),
)


def _share_of_shuffles(counts: Callable[[float, float], bool]) -> Function:
    """Slowly, by every order of the scores. counts(a shuffle's difference, the real one) says which to count."""

    def share(a: list[int], b: list[int]) -> float:
        def gap(scores: tuple[int, ...]) -> float:  # times len(a) * len(b), so that ties are exact
            return sum(scores[: len(a)]) * len(b) - sum(scores[len(a) :]) * len(a)

        return float(np.mean([counts(gap(order), gap((*a, *b))) for order in permutations(a + b)]))

    return share


def _is_the_share(f: Function, a: list[int], b: list[int]) -> None:
    expect("the share", f(a, b), 1 - _share_of_shuffles(lambda dealt, real: dealt**2 < real**2)(a, b))


LUCK = Exercise(
    name="luck",
    kind="variant",
    task="How often would two groups' means differ this much, if their scores had been dealt out at random?",
    stub='''
def luck(a: list[int], b: list[int]) -> float:
    """Of all ways to choose len(a) of the scores in a + b, the share whose mean differs from that of the others by at
    least as much as mean(a) does from mean(b), in either direction. The real choice is one of them.

    luck([1, 2], [3, 4]) is 2 / 6. Rounding must not break a tie: allow 1e-9.
    """
    raise NotImplementedError
''',
    imports=("from itertools import combinations",),
    hints=(
        "Measure the real gap. Then try every choice, and count those whose gap is no smaller.",
        "The gap is abs(mean of the chosen - mean of the others). The others' sum is the total less the chosen ones'.",
        "combinations(a + b, len(a)) gives each choice once, even where scores are equal.",
    ),
    cases=st.fixed_dictionaries({name: st.lists(st.integers(0, 9), min_size=2, max_size=3) for name in "ab"})
    | st.just({"a": [0, 3], "b": [0, 1, 1]}),  # here rounding breaks ties
    properties=(_is_the_share,),
    examples=20,
    mistakes=(
        Mistake(
            "Ties are not counted. The real choice is always one, so the answer is never 0.",
            _share_of_shuffles(lambda dealt, real: abs(dealt) > abs(real)),
        ),
        Mistake(
            "Only one direction is counted. Compare the sizes of the gaps, without their signs.",
            _share_of_shuffles(lambda dealt, real: dealt >= real),
        ),
    ),
)

EXERCISES: list[Exercise] = [ATTENTION_PARAMETERS, PRE_NORM_LAYER, LUCK]
