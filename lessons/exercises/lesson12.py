"""Exercises for lesson 12: embeddings and positions."""

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st

from autograd import Tensor
from lessons.exercises.kit import Exercise, Function, Mistake, Wrong, arrays, differentiate, expect
from minitransformer.kernels import PLAIN
from minitransformer.layers import embedding as library

_POSITIONS = st.lists(st.integers(0, 20) | st.integers(0, 600), min_size=1, max_size=3).map(np.array)
_WIDTHS = st.sampled_from([2, 4, 6, 8])


def _with_exponents(exponent: Function) -> Function:
    """Sines and cosines by turns, at the speeds 10000 ** -exponent(column, d_model)."""

    def encode(positions: np.ndarray, d_model: int) -> np.ndarray:
        column = np.arange(d_model)
        return np.sin(np.outer(positions, 1e4 ** -exponent(column, d_model)) + column % 2 * np.pi / 2)

    return encode


SINUSOIDS = Exercise(
    name="sinusoids",
    kind="core",
    task="Write the paper's positional encoding, in NumPy.",
    stub='''
def sinusoids(positions: np.ndarray, d_model: int) -> np.ndarray:
    """Whole numbers [L], in any order -> their encodings [L, d_model], in float64. d_model is even.

    Column 2i is the sine of hand i's angle, and column 2i + 1 is the cosine of the same angle.
    """
    raise NotImplementedError
''',
    imports=("import numpy as np",),
    hints=(
        "Make a table of angles: a row for each position, a column for each hand. Each angle fills two columns.",
        "The angle of hand i is pos / 10000 ** (2 * i / d_model), for i from 0 to d_model / 2 - 1.",
        "positions[:, None] times the speeds is [L, d_model / 2]. Write into out[:, 0::2] and out[:, 1::2].",
    ),
    cases=st.fixed_dictionaries({"positions": _POSITIONS, "d_model": _WIDTHS}),
    reference=library.sinusoids,
    mistakes=(
        Mistake(
            "Each column has a speed of its own. Columns 2i and 2i + 1 are one hand, and share the exponent 2i / d.",
            _with_exponents(lambda column, d: column / d),
        ),
        Mistake(
            "The exponent is twice too large. In 2i / d, i counts the hands, so 2i is already the column's number.",
            _with_exponents(lambda column, d: 4 * (column // 2) / d),
        ),
        Mistake("The exponent is i / d. It should be 2i / d.", _with_exponents(lambda column, d: column // 2 / d)),
        Mistake(
            "All the sines come first, and then all the cosines. That trains as well, but the paper alternates them.",
            lambda positions, d_model: library.sinusoids(positions, d_model)[:, np.r_[0:d_model:2, 1:d_model:2]],
        ),
        Mistake(
            "Sine and cosine have changed places. The even columns hold the sines.",
            lambda positions, d_model: library.sinusoids(positions, d_model)[:, np.arange(d_model) ^ 1],
        ),
        Mistake(
            "The rows are for positions 0, 1, 2 and so on. Use the positions that you are given.",
            lambda positions, d_model: library.sinusoids(np.arange(len(positions)), d_model),
        ),
    ),
)


@st.composite
def _table_and_ids(draw: st.DrawFn) -> dict[str, Any]:
    V, d = draw(st.integers(1, 4)), draw(st.sampled_from([2, 4]))
    ids = draw(st.lists(st.integers(0, V - 1), min_size=1, max_size=4))
    return {"table": draw(arrays((V, d), low=-1, high=1)), "ids": np.array(ids)}


def _front_door(table: Tensor, ids: np.ndarray) -> Tensor:
    return PLAIN.embed(table, ids, np.arange(len(ids)), PLAIN.sinusoids(len(ids), table.shape[1]))


def _faulty_door(scale_all: bool, ids_as_positions: bool) -> Function:
    def run(table: Tensor, ids: np.ndarray) -> Tensor:
        clocks = library.sinusoids(ids if ids_as_positions else np.arange(len(ids)), table.shape[1])
        return library.embedding(table, ids) + clocks * (math.sqrt(table.shape[1]) if scale_all else 1)

    return run


EMBED = Exercise(
    name="embed",
    kind="bug hunt",
    task="This turns a sentence's ids into the vectors that the first layer reads, with two faults. Mend them.",
    stub='''
def embed(table: Tensor, ids: np.ndarray) -> Tensor:
    """One sentence's ids [L] -> the first layer's input [L, d], given the embedding table [V, d]."""
    d = table.shape[1]
    x = table[ids] + library.sinusoids(ids, d)
    return x * math.sqrt(d)
''',
    imports=(
        "import math",
        "import numpy as np",
        "from autograd import Tensor",
        "from minitransformer.layers import embedding as library",
    ),
    hints=(
        "What does a word that occurs twice get, each time? And what was the square root meant to make louder?",
        "x = sqrt(d) * table[id] + PE(position).",
        "The positions are [L], like the ids, but they count 0, 1, 2, ... whatever the words are.",
    ),
    cases=_table_and_ids(),
    observe=differentiate,
    reference=_front_door,
    mistakes=(
        Mistake(
            "Both faults are still there. To begin with, a word gets the same vector wherever it stands.",
            _faulty_door(scale_all=True, ids_as_positions=True),
        ),
        Mistake(
            "The positions are right, but sqrt(d) scales them too, so the word is as faint beside them as ever.",
            _faulty_door(scale_all=True, ids_as_positions=False),
        ),
        Mistake(
            "The scale is right, but the sinusoids encode each token's id, and not its place in the sentence.",
            _faulty_door(scale_all=False, ids_as_positions=True),
        ),
        Mistake(
            "The sqrt(d) has gone altogether. The embeddings need it; only the sinusoids do not.",
            lambda table, ids: _front_door(table / math.sqrt(table.shape[1]), ids),
        ),
    ),
)


@st.composite
def _rows_and_positions(draw: st.DrawFn) -> dict[str, Any]:
    positions = draw(_POSITIONS)
    return {"x": draw(arrays((len(positions), draw(_WIDTHS)), np.float64)), "positions": positions}


def _keeps_lengths(f: Function, /, x: np.ndarray, positions: np.ndarray) -> None:
    turned = f(x=x, positions=positions)
    if not isinstance(turned, np.ndarray) or turned.shape != x.shape:
        raise Wrong(f"the result must be a NumPy array with the shape of x, {x.shape}")
    after, before = (np.hypot(rows[:, 0::2], rows[:, 1::2]) for rows in (turned, x))
    expect("length of each hand, which turning must not change", after, before)


def _moves_clocks_on(f: Function, /, x: np.ndarray, positions: np.ndarray) -> None:
    d = x.shape[1]
    turned = f(x=library.sinusoids(np.ones_like(positions), d), positions=positions)
    expect("PE(1) turned by pos, which is PE(1 + pos)", turned, library.sinusoids(1 + positions, d), atol=1e-3)


def _only_distance_matters(f: Function, /, x: np.ndarray, positions: np.ndarray) -> None:
    here, later = (f(x=x.copy(), positions=positions + shift) for shift in (0, 7))
    expect("dot products of the rows, when all move on by 7 positions", later @ later.T, here @ here.T, atol=1e-2)


def _mixed(new_hand: Function) -> Function:
    """Replace each hand by new_hand(u, w, sin, cos)."""

    def run(x: np.ndarray, positions: np.ndarray) -> np.ndarray:
        clocks = library.sinusoids(positions, x.shape[1])
        return np.stack(new_hand(x[:, 0::2], x[:, 1::2], clocks[:, 0::2], clocks[:, 1::2]), -1).reshape(x.shape)

    return run


ROTARY = Exercise(
    name="rotary",
    kind="variant",
    task="Turn each pair of columns of a query or key by its hand's angle at that row's position.",
    stub='''
def rotary(x: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """x [L, d] and positions [L] -> a new array [L, d]. d is even.

    In each row, columns 2i and 2i + 1 are turned by the angle that hand i of the sinusoids has at that position.
    """
    raise NotImplementedError
''',
    imports=("import numpy as np",),
    hints=(
        "Your `sinusoids` already holds the sine and the cosine of every angle that you need.",
        "(u, w) becomes (u cos b + w sin b, w cos b - u sin b). Both use the old u and the old w.",
        "u = x[:, 0::2] and w = x[:, 1::2] are [L, d / 2], and so are the sines and the cosines.",
    ),
    cases=_rows_and_positions(),
    properties=(_keeps_lengths, _moves_clocks_on, _only_distance_matters),
    mistakes=(
        Mistake(
            "The sinusoids are added, as in the paper. Here they should turn each hand.",
            _mixed(lambda u, w, sin, cos: (u + sin, w + cos)),
        ),
        Mistake(
            "The hands turn backwards. That would serve as well, but here we turn them as the clock does.",
            _mixed(lambda u, w, sin, cos: (u * cos - w * sin, w * cos + u * sin)),
        ),
        Mistake(
            "A minus sign is missing, so the hands are stretched and not turned.",
            _mixed(lambda u, w, sin, cos: (u * cos + w * sin, w * cos + u * sin)),
        ),
        Mistake(
            "The new w is computed from the new u. A slice is a view, so writing into the array has changed u.",
            _mixed(lambda u, w, sin, cos: (u * cos + w * sin, w * cos - (u * cos + w * sin) * sin)),
        ),
    ),
)

EXERCISES = [SINUSOIDS, EMBED, ROTARY]
