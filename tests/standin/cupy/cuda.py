"""`cupy.cuda`: a card that is an H100 unless STANDIN_SM says otherwise, and cuBLAS as its manual describes it."""

import ctypes
import itertools
import operator
import os
import threading
import time
from types import MappingProxyType, SimpleNamespace

import ml_dtypes
import numpy as np

from . import memory, nccl  # noqa: F401  (they are cupy.cuda's)
from . import raw as _raw
from .arrays import counts

TYPES = {0: np.dtype(np.float32), 14: np.dtype(ml_dtypes.bfloat16)}
_handles, _thread = itertools.count(0xB1A5), threading.local()


def is_available():
    return True


class Device:
    _current = 0
    attributes = MappingProxyType({"MultiProcessorCount": 1})
    mem_info = (78 << 30, 80 << 30)

    def __init__(self, device=None):
        self._id = Device._current if device is None else device

    @property
    def id(self):
        return self._id

    @property
    def pci_bus_id(self):
        return f"0000:{self._id:02x}:00.{os.getpid() if os.environ.get('STANDIN_GPU_PER_TASK') else 0}"

    def use(self):
        Device._current = self._id

    @property
    def compute_capability(self):
        return os.environ.get("STANDIN_SM", "90")

    def synchronize(self):
        counts["waits"] += 1


class Event:
    def record(self):
        self._time = time.perf_counter()


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event._time - start_event._time)


def set_allocator(allocator=None):
    pass


def get_current_stream():
    return SimpleNamespace(ptr=0)


def get_cublas_handle():
    """As in CuPy, each thread has its own."""
    if not hasattr(_thread, "handle"):
        _thread.handle = next(_handles)
    return _thread.handle


def _column_major(address, kind, rows, columns, stride):
    dtype = TYPES[kind]
    if stride < max(rows, 1):
        raise RuntimeError("CUBLAS_STATUS_INVALID_VALUE")
    stored = (ctypes.c_char * (((columns - 1) * stride + rows) * dtype.itemsize)).from_address(address)
    return np.ndarray((rows, columns), dtype, stored, strides=(dtype.itemsize, stride * dtype.itemsize))


def _gemm_ex(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, computeType, algo
):
    """C = alpha op(A) op(B) + beta C, where op(A) is [m, k]. With beta = 0, C is not read."""
    m, n, k = map(operator.index, (m, n, k))
    if not isinstance(handle, int) or handle != get_cublas_handle():  # another thread's ends with that thread
        raise RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED")
    old_card = int(Device().compute_capability) < 80
    if (computeType, algo) != (68, -1) or Atype != Btype or Ctype not in (Atype, 0) or (Atype and old_card):
        raise RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED")
    a = _column_major(A, Atype, k, m, lda).T if transa else _column_major(A, Atype, m, k, lda)
    b = _column_major(B, Btype, n, k, ldb).T if transb else _column_major(B, Btype, k, n, ldb)
    c = _column_major(C, Ctype, m, n, ldc)
    alpha, beta = (ctypes.c_float.from_address(address).value for address in (alpha, beta))
    with np.errstate(all="ignore"):
        c[...] = alpha * (a.astype(np.float32) @ b.astype(np.float32)) + (beta * c.astype(np.float32) if beta else 0)


compiler = SimpleNamespace(CompileException=_raw.CompileException)
driver = SimpleNamespace(launchKernel=_raw.launch_kernel)
cublas = SimpleNamespace(gemmEx=_gemm_ex)
runtime = SimpleNamespace(
    getDeviceCount=lambda: int(os.environ.get("STANDIN_GPUS", 1)),
    driverGetVersion=lambda: 13000,
    getDeviceProperties=lambda device: {"name": b"stand-in on the CPU"},
)
