"""What the stand-in allows, held to the installed CuPy. This needs no GPU.

CuPy can make an array over memory that it does not own, without a driver. A call on such arrays runs CuPy's own
argument handling, and then stops where it first asks for the device.
"""

import inspect
import operator
import pickle
import sys
import weakref

import cupy
import numpy as np
import pytest

from minitransformer.fast.cuda import gemm
from minitransformer.fast.cuda.arrays import BFLOAT16, FLOAT32
from tests.standin import cupy as stand_in
from tests.support import ROOT, python

NO_DEVICE = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.cublas.CUBLASError)


def array(shape, dtype=FLOAT32):
    if cupy.cuda.is_available():
        return cupy.zeros(shape, dtype)
    memory = cupy.cuda.UnownedMemory(256, 1 << 30, None, device_id=0)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


def filled_in(outline):
    if isinstance(outline, dict):
        return array(**outline)
    return type(outline)(map(filled_in, outline)) if isinstance(outline, list | tuple) else outline


def test_cupy_accepts_every_kind_of_call_that_training_translating_and_the_ops_make(tmp_path):
    environment = {
        "PYTHONPATH": str(ROOT / "tests" / "standin"),
        "TEST_DEVICE": "cuda",
        "STANDIN_LOG": tmp_path / "log",
    }
    chosen = "value_is_numpys or compositions or (moves and (plain or bfloat16)) or samples or translations"
    files = ["tests/autograd/test_ops.py", "tests/cuda/test_commands.py"]
    assert (result := python("-m", "pytest", "-q", *files, "-k", chosen, env=environment, cwd=ROOT)).status == 0, result

    calls, refused = [], []
    with (tmp_path / "log").open("rb") as log:
        while log.peek():
            calls.append(pickle.load(log))
    for name, outline, options in calls:
        first, *rest = filled_in(outline)
        is_method = isinstance(first, cupy.ndarray) and name in vars(stand_in.ndarray)
        try:
            result = operator.attrgetter(name)(cupy.ndarray if is_method else cupy)(first, *rest, **options)
            assert result is not NotImplemented
        except NO_DEVICE:
            pass
        except Exception as error:
            refused.append((name, outline, options, repr(error)))
    assert not refused
    assert {"where", "add.at", "argpartition", "__matmul__", "concatenate"} <= {name for name, _, _ in calls}


def test_every_name_is_cupys_too():
    def names(namespace):
        return {name for name in vars(namespace) if name[0] != "_" and not name.isupper()}

    ours = {"arrays", "call", "counts", "host_key", "memory", "nccl", "note", "raw"}
    imported = {*sys.stdlib_module_names, "ml_dtypes", "np", "MappingProxyType", "SimpleNamespace"}
    for path in (
        "",
        "ndarray",
        "cuda",
        "cuda.Device",
        "cuda.Event",
        "cuda.compiler",
        "cuda.cublas",
        "cuda.driver",
        "cuda.runtime",
    ):
        fake, real = (operator.attrgetter(path)(x) if path else x for x in (stand_in, cupy))
        assert not [name for name in names(fake) - ours - imported if not hasattr(real, name)], path
    assert names(stand_in.get_default_memory_pool()) <= set(dir(cupy.get_default_memory_pool()))
    assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
    assert cupy.RawModule(code="", name_expressions=["k"]).name_expressions


@pytest.mark.parametrize(
    "misuse",
    [
        lambda xp, x: np.asarray(x),
        lambda xp, x: xp.where(True, x, 0),
        lambda xp, x: x.max(0, initial=0),
        lambda xp, x: xp.errstate,
        lambda xp, x: xp.zeros_like([1.0]),
        lambda xp, x: xp.broadcast_to(1.0, (2,)),
    ],
)
def test_both_refuse(misuse):
    for xp, x in ((cupy, array((2, 3))), (stand_in, stand_in.zeros((2, 3), FLOAT32))):
        with pytest.raises((TypeError, AttributeError)):
            misuse(xp, x)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x + np.ones(3),
        lambda x: np.ones(3) * x,
        lambda x: x + [1, 2, 3],  # noqa: RUF005
        lambda x: stand_in.concatenate([x, np.ones((2, 3))]),
        lambda x: x.astype(BFLOAT16)[None] @ x.T.astype(BFLOAT16),
    ],
)
def test_the_stand_in_refuses_what_cupy_would_once_it_had_a_device(misuse):
    with pytest.raises(TypeError):
        misuse(stand_in.zeros((2, 3), FLOAT32))


def test_the_constants_and_the_arguments_of_gemm_are_cupys():
    cublas, runtime = cupy.cuda.cublas, cupy.cuda.runtime
    assert (cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T) == (gemm.AS_STORED, gemm.TRANSPOSED)
    assert (cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT) == (gemm.COMPUTE_32F, gemm.DEFAULT_ALGORITHM)
    assert gemm.CUDA_TYPES == {FLOAT32: runtime.CUDA_R_32F, BFLOAT16: runtime.CUDA_R_16BF}
    declared = cublas.gemmEx.__doc__.partition("(")[2].partition(")")[0].split(", ")
    assert [x.split()[-1] for x in declared] == list(inspect.signature(stand_in.cuda.cublas.gemmEx).parameters)


def test_what_a_tape_relies_on():
    declared = cupy.cuda.driver.launchKernel.__doc__.partition("(")[2].partition(")")[0].split(", ")
    assert [x.split()[-1] for x in declared] == list(inspect.signature(stand_in.cuda.driver.launchKernel).parameters)
    assert cupy.RawKernel.kernel and cupy.cuda.function.Function.ptr
    for xp, block in ((cupy, array(64, np.uint8)), (stand_in, stand_in.empty(64, np.uint8))):
        for view_of in (lambda x: x.T, lambda x: x[:, 2:][1:], lambda x: x[:1, :1].reshape(())):
            whole = xp.ndarray((2, 4), FLOAT32, block.data)
            memory, alive, view = whole.data, weakref.ref(whole), view_of(whole)
            del whole
            assert alive() is not None and memory.ptr == block.data.ptr  # a view keeps its array alive
            del view
            assert alive() is None  # but its memory does not
