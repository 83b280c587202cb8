"""Forward and backward from a tape, so that Python has almost nothing to do in a step.

The model runs once, on a made-up batch that is a little larger than any seen so far, and its calls go on a tape. Every
batch that fits then plays that tape, with its own ids, sizes and dropout keys. Nothing is padded: the GPU does the same
arithmetic as on the ordinary path. A batch that does not fit has a larger tape made, and there is only ever one.
"""

import logging
from typing import Any, NamedTuple

import cupy
import numpy as np

from autograd import Tensor, context, op
from autograd.backend import Array, Backward
from autograd.graph import backpropagate, topological_order
from minitransformer.base import Model
from minitransformer.fast.cuda.arrays import FLOAT32, sections
from minitransformer.fast.cuda.attention import TILE, tiles_of
from minitransformer.fast.cuda.linear import round_all
from minitransformer.fast.cuda.papers import FAILURES, is_recordable, small_batch
from minitransformer.fast.cuda.tape import Tape, Unrecordable, play, recording
from minitransformer.layers.dropout import Noise
from minitransformer.layers.packing import START, Layout, Packed
from minitransformer.model import Transformer
from minitransformer.outline import Outline

TOLERANCE = 0.01  # between the two paths, which differ only in the order of atomic additions


class Replay:
    """Stands in for the model in a step of training. Whatever a tape cannot do is left to the model itself."""

    def __init__(self, model: Model) -> None:
        self.model, self.is_on = model, False
        self._made_for: tuple[Outline, list[bool]] | None = None
        self._recorded: Recorded | None = None

    def begin_step(self, outline: Outline, gradients: Array, are_trained: list[bool]) -> None:
        """The gradients have just been zeroed. A new outline means that something in the model has been replaced."""
        if (outline, are_trained) != self._made_for:
            self._made_for, self._recorded = (outline, are_trained), None
            # A plugin, an edit or a part of anyone's own might do something else at each step.
            self.is_on = any(are_trained) and is_recordable(self.model) and self._agrees(gradients)

    def loss(self, source: Packed, target: Packed, smoothing: float, noise: Noise) -> Tensor:
        if not self.is_on or not _is_usual(self.model, source, target):
            return self.model.loss(source, target, smoothing, noise)
        inputs = _inputs(self.model, source, target)
        sizes = Sizes.of(inputs, source, target)
        if not (self._recorded and self._recorded.suits(sizes, smoothing)):
            room, self._recorded = sizes.with_room(self._recorded.room if self._recorded else None), None
            cupy.get_default_memory_pool().free_all_blocks()  # the old tape's are too small to be of use
            self._recorded = Recorded(self.model, room, smoothing)
        return self._recorded.loss(inputs, noise)

    def _agrees(self, gradients: Array) -> bool:
        """Try a small batch both ways, on this model and this GPU."""
        source, target = small_batch(self.model.config.vocab_size)
        inputs = _inputs(self.model, source, target)
        try:
            recorded = Recorded(self.model, Sizes.of(inputs, source, target).with_room(None), 0.1)
            (loss := self.model.loss(source, target, 0.1, Noise())).backward()
            expected = gradients.copy()
            gradients.fill(0)
            (replayed := recorded.loss(inputs, Noise())).backward()
            if not np.isfinite(size := _length(expected)):
                return False  # weights that have diverged are not the GPU's fault
            expected -= gradients
            same_loss = abs(replayed.item() - loss.item()) <= TOLERANCE * abs(loss.item())
            if same_loss and _length(expected) <= TOLERANCE * size:
                return True
            problem = "disagrees with the ordinary path"
        except Unrecordable:
            return False
        except FAILURES as error:
            problem = f"fails ({type(error).__name__}: {str(error).strip()[:200]})"
        finally:
            gradients.fill(0)
        logging.getLogger("minitransformer").warning(
            "On this GPU the replay of a step %s, so training takes the ordinary path; please report this", problem
        )
        return False


class Sizes(NamedTuple):
    inputs: np.ndarray  # the integers in each of `_inputs`; the first two are the source's and the target's tokens
    longest: int  # sentence, which decides how many sinusoids are needed

    @classmethod
    def of(cls, inputs: list[np.ndarray], source: Packed, target: Packed) -> "Sizes":
        return cls(np.array([x.size for x in inputs]), int(max(source.lengths.max(), target.lengths.max())))

    def holds(self, other: "Sizes") -> bool:
        return other.longest <= self.longest and bool((other.inputs <= self.inputs).all())

    def with_room(self, before: "Sizes | None") -> "Sizes":
        inputs, longest = self.inputs + self.inputs // 16 + 256, max(1 << self.longest.bit_length(), 256)
        if before:
            inputs, longest = np.maximum(inputs, before.inputs), max(longest, before.longest)
        return Sizes(np.maximum(inputs, longest), longest)


class Recorded:
    """One tape of forward and backward, for every batch up to a size."""

    def __init__(self, model: Model, room: Sizes, smoothing: float) -> None:
        self.model, self.room, self.smoothing = model, room, smoothing
        self.trained = next(p for p in model.parameters() if p.requires_grad)
        source, target = _made_up(room, model.config.vocab_size)
        self.sections, size = sections(room.inputs)
        self.integers, self.dloss = cupy.zeros(size, np.int32), cupy.zeros((), FLOAT32)
        places = [self.integers[section] for section in self.sections]
        inputs = list(zip(_inputs(self.model, source, target), places, strict=True))
        self.tape = tape = Tape((len(source.ids), len(target.ids)), inputs)

        with context.set_to(recording, tape):
            loss = model.loss(source, target, smoothing, noise := Noise())
            if not loss.node or any(node.replay for node in topological_order([loss.node])):  # an op of CuPy's own
                raise Unrecordable
            forward, tape.calls = tape.calls, []
            backpropagate([(loss.node, self.dloss)])
            self.backward, tape.calls = tape.calls, []
            if tape.roundings:
                round_all(tape.roundings)
        self.forward, self.value = tape.calls + forward, loss.data
        again = Noise()
        self.keys = [tape.keys[again.next_key()] for _ in range(noise.site)]
        self.blocks = [tape.blocks[place.data.ptr] for place in places[5:]]

    def suits(self, sizes: Sizes, smoothing: float) -> bool:
        is_alike = (smoothing, cupy.cuda.get_current_stream().ptr) == (self.smoothing, self.tape.stream)
        return is_alike and cupy.cuda.get_cublas_handle() == self.tape.handle and self.room.holds(sizes)

    def loss(self, inputs: list[np.ndarray], noise: Noise) -> Tensor:
        integers = np.empty(self.integers.size, np.int32)
        for section, x in zip(self.sections, inputs, strict=True):
            integers[section][: x.size].reshape(x.shape)[...] = x
        self.integers[...] = cupy.asarray(integers)  # unlike `set`, this does not wait for the last step
        for rows, ids in zip(self.tape.rows.values(), inputs, strict=False):
            rows[...] = len(ids)
        for blocks, tiles in zip(self.blocks, inputs[5:], strict=True):
            blocks[...] = len(tiles) * self.model.config.heads
        for key in self.keys:
            key[...] = noise.next_key()
        return _whole_model(self.trained, recorded=self)


@op(fused=True)
def _whole_model(weight: Array, *, recorded: Recorded) -> tuple[Array, Backward]:
    """The weight is an input only so that backward is called. The tape adds to every parameter's `.grad` by itself."""
    play(recorded.forward)

    def backward(dloss: Array) -> tuple[None]:
        recorded.dloss[...] = dloss
        play(recorded.backward)
        return (None,)

    return recorded.value, backward


def _inputs(model: Any, source: Packed, target: Packed) -> list[np.ndarray]:
    """All that the model uploads for a batch: ids, positions, and from the sixth on, attention's tiles."""
    encoder, cross = Layout(source.lengths, source.lengths), Layout(target.lengths, source.lengths)
    decoder, previous = Layout(target.lengths, target.lengths), target.shifted_right()
    previous[previous == START] = model.decoder_input.start_token
    tiles = [tiles_of(encoder, False), tiles_of(decoder, False), tiles_of(cross, False), tiles_of(cross, True)]
    return [source.ids, target.ids, previous, encoder.positions, decoder.positions, *tiles]


def _made_up(room: Sizes, vocab_size: int) -> tuple[Packed, Packed]:
    """The tape knows each count and each input by its value, so no two may be alike.

    The counts of tokens are odd, whereas every width is even; and they are a tile or more apart.
    """
    S, T = (least | 1 for least in room.inputs[:2].tolist())
    while abs(S - T) < TILE or vocab_size in (S, T):
        S, T = S + 4, T + 2
    rng, starts = np.random.default_rng(0), np.arange(0, max(S, T), room.longest)
    source, target = (Packed(rng.integers(vocab_size, size=n), np.clip(n - starts, 0, room.longest)) for n in (S, T))
    return source, target


def _length(vector: Array) -> float:
    return float((vector * vector).sum()) ** 0.5


def _is_usual(model: Model, source: Packed, target: Packed) -> bool:
    """The model knows what to do with an empty side, and what to say of a wrong id."""
    sides = (source, target) if isinstance(model, Transformer) else (target,)
    return (
        target.scored is None
        and target.before is None
        and len(source) == len(target)
        and all(
            0 < len(x.ids) == x.lengths.sum() and x.ids.min() >= 0 and x.ids.max() < model.config.vocab_size
            for x in sides
        )
    )
