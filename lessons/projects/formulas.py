"""Look for each formula of section 3 in what a capstone computes. A model can learn without any one of them.

Names and classes are the learner's own, so the parts are recognised in the engine's record. A part that cannot be
recognised, such as attention written as a single op, is taken to be right.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lessons.exercises.kit import Wrong
from lessons.projects.graph import SOURCE, TARGET, Op, recorded, scaled
from lessons.text import END

S, T = 7, 11  # no width and no number of heads is likely to be either of these
PAIR = [*range(11, 10 + S), END], [*range(41, 40 + T), END]


def check_heads(model: Any) -> None:
    """A reshape is safe if each token has as many numbers after it as before."""
    for op in recorded(model, *PAIR):
        shapes = [x.value.shape for x in (*op.varying, op)]
        for length in (S, T) if op.name == "reshape" and op.varying else ():
            widths = {math.prod(shape[shape.index(length) + 1 :]) for shape in shapes if shape.count(length) == 1}
            if len(widths) > 1:
                raise Wrong(
                    f"for a sentence of {length} tokens, a reshape turns {shapes[0]} into {shapes[1]}, which mixes "
                    "different tokens' numbers. A reshape cannot exchange axes. Cut into heads with "
                    "x.reshape(B, L, h, d // h).swapaxes(1, 2). To join them, swap back first, and then reshape"
                )


def check_formulas(model: Any) -> None:
    """Takes a new model, and spoils its weights."""
    weights, rng = [p for p in model.parameters() if p.requires_grad], np.random.default_rng(0)
    for p in weights:
        p.data = p.data.astype(np.float64)  # so that a small effect can be told from none
    ops = recorded(model, *PAIR)
    _embedding_scale(ops)
    _attention_scale(ops)

    for p in weights:  # a design may start some at zero, which would hide what they do
        p.data += rng.normal(0, 0.05, p.shape) * (p.data.squeeze().ndim > 1)
    if ops := recorded(model, *PAIR):  # the gains are still as they began, which shows a norm most plainly
        _sublayers(ops)
        _residuals(ops)
        _norms(ops)

    for p in weights:
        p.data += rng.normal(0, 0.05, p.shape)
    _positions(model)


def _embedding_scale(ops: list[Op]) -> None:
    """Section 3.4. A table that starts large, or positions that start small, need no factor."""
    for op in ops:
        if op.name == "add" and len(op.varying) == 1:
            tokens, positions = sorted(op.inputs, key=lambda x: not x.reads)
            table, factor = scaled(tokens)
            if table.name == "weight" and factor <= 1 and _size(positions) > 3 * _size(tokens):
                raise Wrong(
                    f"the {op.stack}'s embeddings start at a size of {_size(tokens):.2f}, and the positions that are "
                    f"added to them at {_size(positions):.2f}, so the positions drown the tokens. "
                    "Multiply table[ids] by sqrt(d), before you add the positions (lesson 12)"
                )


def _attention_scale(ops: list[Op]) -> None:
    """Equation 1. The factor may be on the scores, the queries or the keys."""
    for op in ops:
        if op.is_attention and (scores := scaled(op.inputs[0])[0]).is_attention:
            raise Wrong(f"in {_kind(scores)}, the scores multiply the values without a softmax (lesson 10)")
        if op.name not in ("softmax", "log_softmax", "exp"):
            continue
        scores, factor = scaled(op.inputs[0])
        sides = [scaled(x) for x in scores.inputs]
        if not scores.is_attention or not all(layer.is_linear_layer for layer, _ in sides):
            continue
        matrices = [x for layer, _ in sides for x in layer.inputs if not x.reads]
        if any(scaled(x)[0].name != "weight" for x in matrices):
            continue
        factor *= math.prod(by for _, by in [*sides, *map(scaled, matrices)])
        d_k, (small, large) = scores.inputs[0].value.shape[-1], sorted(map(_size, matrices))
        # Two ways of starting the weights move the factor: the queries' matrix may start smaller than the keys', as in
        # T5; or both may start at a size of 1, and be divided by sqrt(d) when they are used.
        moved = factor * small / (large or 1), factor * sides[0][0].varying[0].value.shape[-1]
        if not any(math.isclose(x, d_k**-0.5, rel_tol=0.2) for x in (factor, *moved)):
            does = "does not divide its scores" if factor == 1 else f"divides its scores by {1 / factor:.3g}"
            raise Wrong(
                f"{_kind(scores)} {does}. One head's queries have d_k = {d_k} numbers, so it should divide by "
                f"sqrt(d_k) = {d_k**0.5:.3g}. Only then is the softmax as sharp for one d_k as for another (lesson 10)"
            )


def _sublayers(ops: list[Op]) -> None:
    """Section 3.1 and equation 2."""
    for up, down in _feed_forwards(ops):
        before, after = ((x.other_value - x.value).ravel() for x in (up, down.varying[0]))  # the biases cancel
        if before.size == after.size and np.corrcoef(before, after)[0, 1] > 1 - 1e-9:
            raise Wrong(
                f"a feed-forward network of the {down.stack} is linear: its two matrices do no more than one could. "
                "Put the ReLU between them (lesson 13)"
            )
    kinds = {_kind(op) for op in ops if _gathers(op)}
    if "cross-attention" not in kinds or any(op.is_custom for op in ops):
        return  # what seems to be missing may be written in some other way
    for stack in ("encoder", "decoder"):
        if f"the {stack}'s self-attention" not in kinds:
            raise Wrong(f"the {stack} has no self-attention, so its tokens do not see each other (lesson 14)")
        layers = {op for op in ops if op.is_linear_layer and op.stack == stack}
        if not any(layer.varying[0].after <= layers for layer in layers):
            raise Wrong(f"the {stack} has no feed-forward network, or none with two matrices (lesson 13)")


def _residuals(ops: list[Op]) -> None:
    """With x + sublayer(x) everywhere, a way leads from the table to the end of each stack, past every sub-layer."""
    downs, reached = {down for _, down in _feed_forwards(ops)}, set[Op]()
    for op in ops:
        if not (op.is_attention or op in downs) and (not op.varying or reached.intersection(op.varying)):
            reached.add(op)
    memory = [x for op in ops if op.is_attention and op.stack == "decoder" for x in op.inputs if x.reads == SOURCE]
    for end in *memory, ops[-1]:
        if end not in reached:
            raise Wrong(
                f"a sub-layer of the {end.stack} has no residual connection: its output replaces x. "
                "Add the output to x, around every attention and every feed-forward network (lesson 13)"
            )


def _norms(ops: list[Op]) -> None:
    """Whether the norm comes after one sub-layer or before the next, the next reads vectors that are equally long."""
    networks = list(_feed_forwards(ops))
    outputs = {down for _, down in networks}
    outputs |= {op for op in ops if op.is_linear_layer and all(x.is_attention for x in op.varying[0].after)}
    raw = set[Op]()  # residual sums, and what is made of them before a norm
    for op in ops:
        is_sum = op.name == "add" and len(op.varying) == 2 and any(scaled(x)[0] in outputs for x in op.inputs)
        if op.name != "matmul" and (is_sum or raw.intersection(op.inputs)):
            lengths = np.linalg.norm(np.atleast_1d(op.value), axis=-1)
            if (lengths.max() > 1.01 * lengths[lengths > 0]).any():  # no norm can lengthen a vector of zeros
                raw.add(op)
    readers = [(up, f"a feed-forward network of the {up.stack}") for up, _ in networks]
    readers += [
        (x, _kind(op))
        for op in ops
        if op.is_attention
        for side in op.inputs
        for x in side.after
        if x.is_linear_layer and x.stack == op.stack
    ]
    for layer, name in readers:
        if layer.varying[0] in raw:
            raise Wrong(
                f"{name} reads a residual sum whose vectors have not been brought to one length. Is a norm missing "
                "before it? Does your norm divide by the square root of the variance, over the last axis (lesson 13)?"
            )


def _positions(model: Any) -> None:
    """Section 3.5. Without positions, attention sees a set of tokens: it cannot tell if two have changed places."""
    source, target = PAIR
    swapped = [[*ids[:-5], ids[-4], ids[-5], *ids[-3:]] for ids in PAIR]
    if _equal(*(model([list(ids)], [list(target)]).data for ids in (source, swapped[0]))):
        raise Wrong("two tokens of the source changed places, and the logits did not. The encoder lacks positions")
    # Later layers can work out some order from the causal mask, so ask the first what its last row has gathered.
    gathered = [
        [op.value[..., -1, :] for op in recorded(model, source, ids) if _gathers(op) and op.reads == TARGET][:1]
        for ids in (target, swapped[1])
    ]
    if all(gathered) and _equal(gathered[0][0], gathered[1][0]):
        raise Wrong(
            "the decoder lacks positions: its first attention treats a token alike, wherever it stands in the target. "
            "Add positions to the target's embeddings, as you do to the source's (lesson 12)"
        )


def _feed_forwards(ops: list[Op]) -> Iterator[tuple[Op, Op]]:
    """Two linear layers, out to a width and back, where nothing but the second reads the first."""
    products = [op for op in ops if op.name == "matmul"]
    for up in products:
        users = [op for op in products if any(up in x.after for x in op.varying)]
        if up.is_linear_layer and len(users) == 1 and (down := users[0]).is_linear_layer:
            only_layers = all(x.is_linear_layer for x in down.varying[0].after)
            if only_layers and up.value.size >= up.varying[0].value.size == down.value.size:
                yield up, down


def _gathers(op: Op) -> bool:
    """Is it attention's second product, the weights times V? Or the learner's own op on Q, K and V?"""
    if op.is_custom:
        return len(op.varying) == 3
    return op.is_attention and any(x.is_attention for x in op.inputs[0].after)


def _kind(attention: Op) -> str:
    crosses = len({x.stack for x in attention.inputs}) == 2
    return "cross-attention" if crosses else f"the {attention.stack}'s self-attention"


def _size(op: Op) -> float:
    return float(np.sqrt(np.mean(np.square(op.value))))


def _equal(a: np.ndarray, b: np.ndarray) -> bool:
    rounding = 1e-11 if a.dtype == np.float64 else 1e-5
    return np.allclose(a, b, rtol=rounding, atol=rounding)
