"""Matrix products in bfloat16, which NumPy lacks, through oneDNN's C interface. Sums and results are float32."""

import ctypes
import functools
from collections.abc import Callable
from contextlib import ExitStack
from importlib import metadata
from typing import Any

import numpy as np

from autograd import is_grad_enabled
from minitransformer.fast.threads import blas_threads

Narrow = Callable[[np.ndarray], Any]  # readies a matrix to be multiplied
PACKAGE = "onednn-cpu-gomp"
FEWEST_WEIGHTS = 256 * 256  # with a smaller matrix, the rounding and the calls cost what the product saves

# From oneDNN's dnnl_types.h.
CPU, IN_ORDER, AVX512_BF16 = 1, 1, 0xE7
TYPES = {"uint16": 2, "float32": 3}
SOURCE, WEIGHTS, RESULT = 1, 33, 17


class Bfloat16:
    """A matrix, rounded. It can be sliced, transposed, and multiplied by another."""

    def __init__(self, bits: np.ndarray) -> None:
        self.bits = bits

    @staticmethod
    def of(x: np.ndarray) -> "Bfloat16":
        x = x if x.flags.forc else x.copy()
        _run("reorder", x, bits := np.empty_like(x, np.uint16))
        return Bfloat16(bits)

    @property
    def T(self) -> "Bfloat16":
        return Bfloat16(self.bits.T)

    def __getitem__(self, index: Any) -> "Bfloat16":
        return Bfloat16(self.bits[index])

    def __matmul__(self, other: "Bfloat16") -> np.ndarray:
        _run("matmul", self.bits, other.bits, y := np.empty((len(self.bits), other.bits.shape[1]), np.float32))
        return y

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, a: Any, b: Any, out: tuple[np.ndarray]) -> np.ndarray:
        """For np.matmul(a, b, out=...)."""
        assert ufunc is np.matmul
        _run("matmul", a.bits, b.bits, *out)
        return out[0]


def narrowing(precision: str, x: Any, W: Any) -> Narrow:
    """Only training is rounded, so a model is validated as it will be used."""
    is_worth_it = precision == "bfloat16" and is_grad_enabled() and W.size >= FEWEST_WEIGHTS and x.size
    return Bfloat16.of if is_worth_it and x.ndim == 2 and x.dtype == W.dtype == np.float32 else np.asarray


def why_no_bfloat16() -> str | None:
    try:
        has_it = _library().dnnl_get_effective_cpu_isa() & AVX512_BF16 == AVX512_BF16
    except metadata.PackageNotFoundError:
        return "a CPU needs the extra `bfloat16` for it, which is for Linux on x86-64"
    except OSError as error:
        return f"oneDNN cannot be loaded ({error})"
    return None if has_it else "this CPU does not have it"


@functools.cache
def _library() -> ctypes.CDLL:
    (path,) = (x for x in metadata.files(PACKAGE) or () if x.name == "libdnnl.so.3")
    return ctypes.CDLL(str(path.locate()))


@functools.cache
def _engine() -> ctypes.c_void_p:
    _call("engine_create", ctypes.byref(engine := ctypes.c_void_p()), CPU, ctypes.c_size_t(0))
    return engine


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"dnnl_{name}")(*arguments):
        raise (MemoryError if status == 1 else RuntimeError)(f"oneDNN's {name} failed with status {status}")


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", ctypes.c_void_p))


def _run(operation: str, *arrays: np.ndarray) -> None:
    """The last array is written. oneDNN keeps the machine code that it makes for each shape, so all else is quick."""
    engine, Pair = _engine(), ctypes.c_int64 * 2
    _library().omp_set_num_threads(blas_threads())  # this holds only for the thread that calls it
    with ExitStack() as made:

        def new(kind: str, *arguments: Any, by: str = "") -> ctypes.c_void_p:
            _call(by or f"{kind}_create", ctypes.byref(handle := ctypes.c_void_p()), *arguments)
            made.callback(_call, f"{kind}_destroy", handle)
            return handle

        def describe(x: np.ndarray) -> ctypes.c_void_p:
            strides = Pair(x.shape[1], 1) if x.flags.c_contiguous else Pair(*(n // x.itemsize for n in x.strides))
            kind = TYPES[x.dtype.name]
            return new("memory_desc", 2, Pair(*x.shape), kind, strides, by="memory_desc_create_with_strides")

        shapes = a, *_, y = [describe(x) for x in arrays]
        if operation == "reorder":
            roles, settings = [SOURCE, RESULT], [a, engine, y, engine, None]
        else:
            roles, settings = [SOURCE, WEIGHTS, RESULT], [engine, a, shapes[1], None, y, None]
        primitive = new("primitive", new("primitive_desc", *settings, by=f"{operation}_primitive_desc_create"))
        memories = (
            new("memory", s, engine, ctypes.c_void_p(x.ctypes.data)) for s, x in zip(shapes, arrays, strict=True)
        )
        arguments = (_Argument * len(arrays))(*map(_Argument, roles, memories))
        _call("primitive_execute", primitive, stream := new("stream", engine, IN_ORDER), len(arrays), arguments)
        _call("stream_wait", stream)
