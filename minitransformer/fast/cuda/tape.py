"""A tape is a list of calls to the GPU, written down once and then made again for each batch; see `replay.py`.

While a tape is being recorded, launches and products are put on it and not made. A number that differs between
batches is kept in a NumPy array of no dimensions. Each call reads it from there, so to change it is to change them all.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import cupy
import numpy as np

from autograd.backend import Array

Call = tuple[str, Callable[..., None], tuple[Any, ...]]  # a name for profiles, a function and its arguments


class Unrecordable(Exception):
    """The model does something that a tape cannot hold."""


class Tape:
    def __init__(self, rows: Iterable[int], inputs: Sequence[tuple[np.ndarray, Array]]) -> None:
        """`rows` are the token counts of the batch that is recorded, and must be unlike every other size in the model.

        `inputs` are the arrays that it will upload, each with the place on the GPU where a later batch's will be.
        """
        self.calls: list[Call] = []
        self.inputs = inputs
        self.stream = cupy.cuda.get_current_stream().ptr
        self.handle = cupy.cuda.get_cublas_handle()  # CuPy makes one for each thread, and destroys it with the thread
        self.rows = {count: np.array(count, np.int32) for count in rows}
        self.keys = defaultdict[int, np.ndarray](lambda: np.array(0, np.uint64))  # dropout's, by the one recorded
        self.blocks = defaultdict[int, np.ndarray](lambda: np.array(0))  # attention's, by the address of its tiles
        self.roundings: list[tuple[Array, Array]] = []  # each weight matrix, and where its rounded copy goes
        self._kept: list[Any] = []  # all that the calls point to
        self._free: list[Array] = []

    def launch(self, name: str, kernel: Any, blocks: int, threads: int, arguments: dict[str, Any]) -> None:
        """The driver takes the address of each argument. CuPy would work those out at every launch; we do it once.

        A smaller batch gets the same blocks, and the kernel's own test of `rows` sends the spare ones home.
        """
        values: list[np.ndarray] = []
        for parameter, x in arguments.items():
            if isinstance(x, cupy.ndarray):
                self._kept.append(x.data)  # its memory, and not the array; see `empty`
                values.append(np.array(x.data.ptr, np.uintp))
            elif parameter == "rows" or (parameter == "key" and x):
                values.append((self.keys if parameter == "key" else self.rows)[int(x)])
            else:
                values.append(np.array(np.uintp(0) if x is None else x))
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        self._kept += kernel, values, addresses
        grid = self.blocks[arguments["tiles"].data.ptr] if "tiles" in arguments else blocks
        launch = (kernel.kernel.ptr, grid, 1, 1, threads, 1, 1, 0, self.stream, addresses.ctypes.data, 0)
        self.calls.append((name, cupy.cuda.driver.launchKernel, launch))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """The tape owns this memory for good. Once the array and its views are gone, a later array may have it."""
        size = int(np.prod(shape)) * dtype.itemsize
        if fitting := [i for i, block in enumerate(self._free) if size <= block.size <= 2 * size]:
            block = self._free.pop(min(fitting, key=lambda i: self._free[i].size))
        else:
            self._kept.append(block := cupy.empty(size, np.uint8))
        array = cupy.ndarray(shape, dtype, block.data)
        weakref.finalize(array, self._free.append, block)
        return array

    def place_of(self, integers: np.ndarray) -> Array:
        if len(places := [place for recorded, place in self.inputs if np.array_equal(integers, recorded)]) != 1:
            raise Unrecordable
        return places[0]


recording: ContextVar[Tape | None] = ContextVar("recording", default=None)


def play(calls: list[Call]) -> None:
    for _, function, arguments in calls:
        function(*arguments)
