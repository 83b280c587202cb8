"""Exercises for lesson 14: the whole model, and packed batches."""

import copy
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from autograd import Tensor
from lessons.exercises.kit import Exercise, Function, Mistake, Wrong, arrays, differentiate, expect
from minitransformer.config import ModelConfig
from minitransformer.kernels import PLAIN
from minitransformer.layers.packing import Layout
from minitransformer.model import DecoderLayer, Transformer
from minitransformer.sublayers import Residual

_WORDS = st.integers(2, 3).flatmap(lambda length: arrays((length, 4), low=-2, high=2))


def _add_and_norm(residual: Residual, x: Tensor, sublayer_output: Tensor) -> Tensor:
    """The picture's box. It is given what the sub-layer made, where a `Residual` is given the sub-layer itself."""
    return residual(x, lambda x: sublayer_output)


def _in_a_small_layer(f: Function, /, y: np.ndarray, memory: np.ndarray) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    layer = DecoderLayer(ModelConfig(d_model=4, heads=2, d_ff=6), rng)
    for weights in layer.parameters():  # new norms are all alike, and could be exchanged unnoticed
        weights.data += rng.uniform(-0.5, 0.5, weights.shape).astype(np.float32)
    norms = {f"norm_{i}": partial(_add_and_norm, getattr(layer, f"residual_{i}")) for i in (1, 2, 3)}
    boxes = SimpleNamespace(**vars(layer), **norms)
    layouts = {"causal": Layout([len(y)], [len(y)], causal=True), "cross": Layout([len(y)], [len(memory)], cross=True)}
    # As in a model, the inputs are results and not leaves, so `y += ...` is allowed.
    return differentiate(lambda y, memory: f(layer=boxes, y=y + 0, memory=memory + 0, **layouts), y=y, memory=memory)


def _library_layer(layer: Any, y: Tensor, memory: Tensor, causal: Layout, cross: Layout) -> Tensor:
    return DecoderLayer.__call__(layer, y, causal, memory, cross)


def _rewired(replacements: Function) -> Function:
    """The library's layer, with the boxes in replacements(layer, y) put in the place of its own."""

    def run(layer: Any, y: Tensor, memory: Tensor, causal: Layout, cross: Layout) -> Tensor:
        changed = copy.copy(layer)
        vars(changed).update(replacements(layer, y))
        return _library_layer(changed, y, memory, causal, cross)

    return run


def _each_norm(call: Function) -> Function:
    """Replace each norm(x, output) by call(norm, the layer's input, x, output)."""

    def around(norm: Function, y: Tensor) -> Function:
        return lambda x, sublayer: call(norm, y, x, sublayer(x))

    return _rewired(lambda layer, y: {f"residual_{i}": around(getattr(layer, f"norm_{i}"), y) for i in (1, 2, 3)})


DECODER_LAYER = Exercise(
    name="decoder_layer",
    kind="core",
    task="Wire a decoder layer's three sub-layers and three norms together, as in the picture.",
    stub='''
def decoder_layer(layer, y: Tensor, memory: Tensor, causal: Layout, cross: Layout) -> Tensor:
    """One layer of the decoder: the target's y [T, d] and the encoder's memory [S, d] -> [T, d].

    `causal` lays out the target against itself, and `cross` the target against the source. The layer has:

        layer.self_attention(x, memory, layout), whose queries come from x, and keys and values from memory
        layer.cross_attention(x, memory, layout), likewise
        layer.feed_forward(x)
        layer.norm_1(x, sublayer_output), layer.norm_2(...) and layer.norm_3(...), which add and then normalise
    """
    raise NotImplementedError
''',
    imports=("from autograd import Tensor", "from minitransformer.layers.packing import Layout"),
    hints=(
        "Three steps: look at the target so far, look at the source, think. Each works on the result of the last.",
        "Each step is y = norm(y, sublayer(y, ...)), with the next norm each time.",
        "The queries always come from y [T, d]. Only cross-attention takes its keys and values from memory [S, d].",
    ),
    cases=st.fixed_dictionaries({"y": _WORDS, "memory": _WORDS}),
    observe=_in_a_small_layer,
    reference=_library_layer,
    examples=6,
    mistakes=(
        Mistake(
            "The residual is added twice. Each norm does the adding itself: give it x and the sub-layer's output.",
            _each_norm(lambda norm, y, x, output: norm(x, x + output)),
        ),
        Mistake(
            "Every norm adds to the layer's first input. Each should add to the result of the step before it.",
            _each_norm(lambda norm, y, x, output: norm(y, output)),
        ),
        Mistake(
            "One norm is used three times. Each step has its own, with its own gain and bias.",
            _rewired(lambda layer, y: {"residual_2": layer.residual_1, "residual_3": layer.residual_1}),
        ),
        Mistake(
            "The memory is read with self_attention. The code is the same, but cross_attention has its own weights.",
            _rewired(lambda layer, y: {"cross_attention": layer.self_attention}),
        ),
        Mistake(
            "Cross-attention has its sides exchanged. The queries come from y, and the keys and values from memory.",
            _rewired(lambda layer, y: {"cross_attention": lambda x, m, at: layer.cross_attention(m, x, at)}),
        ),
        Mistake(
            "The memory is never read. Cross-attention takes its keys and values from it, under the `cross` layout.",
            lambda layer, y, memory, causal, cross: _rewired(
                lambda layer, y: {"cross_attention": lambda x, *_: layer.cross_attention(x, x, causal)}
            )(layer, y, memory, causal, cross),
        ),
    ),
)


@st.composite
def _sizes(draw: st.DrawFn) -> dict[str, Any]:
    heads, d_k, layers = (draw(st.integers(1, 3)) for _ in range(3))
    vocab_size, d_ff = draw(st.integers(1, 20)), draw(st.integers(1, 12))
    return {"vocab_size": vocab_size, "layers": layers, "d_model": heads * d_k, "heads": heads, "d_ff": d_ff}


def _counted(times: Function = lambda name: 1) -> Function:
    """Build the model, and count each parameter times(its name) times."""
    return lambda **sizes: sum(times(name) * p.size for name, p in Transformer(ModelConfig(**sizes)).named_parameters())


COUNT_PARAMETERS = Exercise(
    name="count_parameters",
    kind="core",
    task="Work out the exact number of parameters in a Transformer from its sizes, without building it.",
    stub='''
def count_parameters(vocab_size: int, layers: int, d_model: int, heads: int, d_ff: int) -> int:
    """The parameters of a model with `layers` layers in the encoder, and as many again in the decoder."""
    raise NotImplementedError
''',
    hints=(
        "Count one attention, one feed-forward network and one norm. Then see how many of each the picture has.",
        "A matrix [m, n] and its bias have m * n + n. Attention has four such, the feed-forward network two; "
        "a norm has 2 * d_model. The one table has no bias.",
        "An encoder layer has 1 attention, 1 feed-forward network and 2 norms; a decoder layer has 2, 1 and 3. "
        "The feed-forward matrices are [d_model, d_ff] and [d_ff, d_model].",
    ),
    cases=_sizes(),
    reference=_counted(),
    rtol=0,
    atol=0,
    examples=20,
    mistakes=(
        Mistake(
            "The table is counted three times. Source, target and logits share one.",
            _counted(lambda name: 3 if name == "embedding" else 1),
        ),
        Mistake("The embedding table is missing.", _counted(lambda name: name != "embedding")),
        Mistake("The matrices' biases are missing.", _counted(lambda name: ".b_" not in name)),
        Mistake("The norms' gains and biases are missing.", _counted(lambda name: "norm" not in name)),
        Mistake("A decoder layer has three norms, not two.", _counted(lambda name: "residual_3" not in name)),
        Mistake("Attention has a fourth matrix, W_O, and its bias.", _counted(lambda name: not name.endswith("_O"))),
        Mistake(
            "The decoder's layers are counted like the encoder's. They also have cross-attention, and a norm for it.",
            _counted(lambda name: "cross" not in name and "residual_3" not in name),
        ),
    ),
)


@st.composite
def _lengths(draw: st.DrawFn) -> dict[str, Any]:
    sentences, causal = draw(st.integers(1, 3)), draw(st.booleans())
    lengths = st.lists(st.integers(1, 3), min_size=sentences, max_size=sentences)
    queries = draw(lengths)
    return {"query_lengths": queries, "key_lengths": list(queries) if causal else draw(lengths), "causal": causal}


def _seen_by_attention(query_lengths: list[int], key_lengths: list[int], causal: bool) -> np.ndarray:
    """With equal scores and the identity for values, attention returns its weights."""
    q, k = (Tensor(np.zeros((sum(lengths), 1))) for lengths in (query_lengths, key_lengths))
    return PLAIN.multi_head(q, k, Tensor(np.eye(len(k))), Layout(query_lengths, key_lengths, causal), 1).data > 0


def _agrees_with_the_layout(f: Function, /, **case: Any) -> None:
    mask = f(**case)
    if not isinstance(mask, np.ndarray) or mask.dtype != bool:
        raise Wrong("the mask must be a NumPy array of booleans")
    expect("mask", mask, _seen_by_attention(**case))


PACKED_MASK = Exercise(
    name="packed_mask",
    kind="variant",
    task="Make the one large mask under which each sentence of a packed batch attends only to itself.",
    stub='''
def packed_mask(query_lengths: list[int], key_lengths: list[int], causal: bool) -> np.ndarray:
    """[sum(query_lengths), sum(key_lengths)] booleans: True where the query (row) may see the key (column).

    The queries of sentence n see the keys of sentence n, and no others. If `causal`, the two lists are equal, and
    a query sees no key that comes after it.
    """
    raise NotImplementedError
''',
    imports=("import numpy as np",),
    hints=(
        "Label every query and every key with the number of its sentence, and compare the labels.",
        "Query i sees key j if their labels are equal and, when causal, j <= i as well.",
        "A column of labels [T, 1] compared with a row of labels [S] broadcasts to [T, S].",
    ),
    cases=_lengths(),
    properties=(_agrees_with_the_layout,),
    examples=30,
    mistakes=(
        Mistake(
            "Queries see their whole sentence even when `causal` is true.",
            lambda query_lengths, key_lengths, causal: _seen_by_attention(query_lengths, key_lengths, False),
        ),
        Mistake(
            "The causal mask is one large triangle, so a sentence can read all those before it.",
            lambda **case: np.tri(sum(case["key_lengths"])) > 0 if case["causal"] else _seen_by_attention(**case),
        ),
        Mistake(
            "Under the causal mask a query cannot see its own position, so the first of a sentence sees nothing.",
            lambda **case: np.tril(_seen_by_attention(**case), -1) if case["causal"] else _seen_by_attention(**case),
        ),
        Mistake(
            "Rows and columns are exchanged. The queries are the rows.",
            lambda **case: _seen_by_attention(**case).T,
        ),
    ),
)

EXERCISES = [DECODER_LAYER, COUNT_PARAMETERS, PACKED_MASK]
