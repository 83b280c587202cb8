"""The one place that picks fast code: the device, and the precision, kernels and decoder that suit it.

CuPy is imported only inside the functions that need it.
"""

import logging
import re
from collections.abc import Callable
from typing import Any, Literal

from minitransformer.base import Model
from minitransformer.config import ModelConfig
from minitransformer.decoding.cache import BatchDecoder, CachedDecoder, UncachedDecoder, cache_is_right
from minitransformer.decoding.search import Decoder
from minitransformer.errors import UserError, say_once
from minitransformer.fast.cpu import FAST_CPU, CpuKernels
from minitransformer.fast.cpu.bfloat16 import why_no_bfloat16
from minitransformer.fast.cpu.decoder import WIDEST_BEAM, PooledDecoder
from minitransformer.fast.cpu.padded_cache import PaddedDecoder
from minitransformer.fast.fused import Fused
from minitransformer.fast.installed import OLDEST_CUPY, how_to_mend_cupy
from minitransformer.fast.twins import mention_edits, usable_twins
from minitransformer.heads import Heads
from minitransformer.kernels import PLAIN, Kernels
from minitransformer.outline import own_code

Device = Literal["auto", "cpu", "cuda"]
KernelChoice = Literal["fast", "plain"]
Precision = Literal["auto", "bfloat16", "float32"]

NO_CUPY = "a GPU needs CuPy, which is not installed"
CPU_ONLY = "FAST_CPU does not run there; start from PLAIN or CudaKernels"


def choose_device(wanted: Device, kernels: KernelChoice | Kernels | None = None) -> Literal["cpu", "cuda"]:
    """Return "cpu" or "cuda". "auto" takes a GPU when CuPy is installed and finds one, and the kernels can use it."""
    if wanted not in ("auto", "cpu", "cuda"):
        raise UserError(f"--device must be auto, cpu or cuda, not {wanted!r}")
    if wanted == "cpu":
        return "cpu"
    problem = CPU_ONLY if isinstance(kernels, CpuKernels) else _why_no_gpu()
    if wanted == "cuda" and problem:
        problem += f"; {how_to_mend_cupy()}" if problem == NO_CUPY else ""
        raise UserError(f"--device cuda: {problem}, or use --device cpu")
    if problem not in (None, NO_CUPY, CPU_ONLY):  # whoever installed CuPy expects a GPU
        logging.getLogger("minitransformer").warning("Using the CPU: %s", problem)
    return "cpu" if problem else "cuda"


def _why_no_gpu() -> str | None:
    try:
        import cupy

        if int(cupy.__version__.partition(".")[0]) < OLDEST_CUPY:
            return f"CuPy {cupy.__version__} is older than {OLDEST_CUPY}; {how_to_mend_cupy()}"
        if cupy.cuda.runtime.getDeviceCount():  # `is_available` would hide the reason, such as too old a driver
            return None
        reason = "no device"
    except (ImportError, RuntimeError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return NO_CUPY
        reason = " ".join(str(error).split())[:300]
    return f"CuPy finds no GPU ({reason}); check that nvidia-smi shows one; if it does, {how_to_mend_cupy()}"


def choose_precision(wanted: Precision, kernels: KernelChoice | Kernels, device: str) -> Literal["bfloat16", "float32"]:
    if wanted not in ("auto", "bfloat16", "float32"):
        raise UserError(f"--precision must be auto, bfloat16 or float32, not {wanted!r}")
    if device == "cuda" and kernels == "fast":
        import cupy

        capability = cupy.cuda.Device().compute_capability  # "75" for a T4, "80" for an A100
        problem = None if int(capability) >= 80 else f"this GPU (sm_{capability}) does not have it"
    elif wanted == "bfloat16" and kernels == "fast":
        problem = why_no_bfloat16()
    else:  # a CPU takes it only when asked, so that a run's numbers do not depend on what is installed
        problem = "only --kernels fast has it"
    if wanted == "bfloat16" and problem:
        raise UserError(f"--precision bfloat16: {problem}; leave the flag out")
    return "float32" if wanted == "float32" or problem else "bfloat16"


def choose_kernels(
    wanted: KernelChoice | Kernels,
    device: str,
    config: ModelConfig,
    precision: Literal["bfloat16", "float32"],
    training: bool = True,
) -> Kernels:
    """The fused CUDA kernels are first compiled, and checked against the plain code at this model's sizes."""
    if isinstance(wanted, Kernels):
        return wanted
    if wanted not in ("fast", "plain"):
        raise UserError(f"--kernels must be fast or plain, not {wanted!r}")
    if wanted == "fast":
        mention_edits()  # before there are threads, which could each say it
    if device == "cpu":
        return PLAIN if wanted == "plain" else FAST_CPU if precision == "float32" else CpuKernels(precision=precision)
    import cupy

    try:  # CuPy looks for NVRTC and cuBLAS only when they are first used
        probe = cupy.zeros((8, 8), "float32") + 1
        probe @ probe
        if wanted == "plain":
            return PLAIN
        from minitransformer.fast.cuda import CudaKernels
        from minitransformer.fast.cuda.self_check import checked

        return checked(CudaKernels(precision=precision), config, training)
    except (ImportError, RuntimeError, cupy.cuda.compiler.CompileException) as error:
        if is_out_of_memory(error):
            raise UserError(
                "the GPU has no free memory; see what holds it with nvidia-smi, or use --device cpu"
            ) from error
        if isinstance(error, ModuleNotFoundError) and error.name == "ml_dtypes":
            raise UserError("the GPU's kernels need one more package; run: python -m pip install ml-dtypes") from error
        cure = f"{how_to_mend_cupy()} (a card older than a T4 needs `cuda12`), or use --device cpu"
        raise UserError(f"the GPU cannot be used ({str(error).strip()[:300]}); {cure}") from error


def is_out_of_memory(error: Exception) -> bool:
    """CuPy's pool raises a MemoryError, but the driver and cuBLAS allocate too, and each has its own word."""
    words = ("cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


def choose_decoder(model: Model, beam: int, has_source: bool = True) -> Callable[[Any, Any], Decoder]:
    """The quickest that gives what the model's own code does."""
    kernels, twins, own = model.kernels, usable_twins(model.kernels), own_code(model)
    if "cache" not in twins:
        return UncachedDecoder
    if own and not cache_is_right(model, has_source):
        say_once("Your code in this model needs whole sentences, so it decodes without the cache, and more slowly")
        return UncachedDecoder
    if not has_source or not isinstance(kernels, Fused):
        return CachedDecoder
    if kernels.device == "cuda":
        from minitransformer.fast.cuda.decoder import CudaDecoder

        return CudaDecoder if CudaDecoder.covers(model) else CachedDecoder
    return PooledDecoder if beam <= WIDEST_BEAM and _suits_a_pool(model) else CachedDecoder


def choose_batch_decoder(model: Model) -> type[BatchDecoder] | None:
    """For a language model. None if it must do without a cache."""
    if choose_decoder(model, 1, has_source=False) is UncachedDecoder:
        return None
    return PaddedDecoder if _suits_a_pool(model) and not model.positions.bias else BatchDecoder


def _suits_a_pool(model: Model) -> bool:
    """A pool has a layout and an attention of its own, which your code must not meet."""
    meets_it = any(not re.search(r"^(positions|output|encoder)|\.(feed_forward|norm)\b", x) for x in own_code(model))
    heads = [x for _, x in model.named_modules() if isinstance(x, Heads)]
    meets_it |= any(x.part is not None or x.heads != model.config.heads for x in heads)
    is_fused = type(model.kernels) is CpuKernels and {"pooled_cache", "multi_head"} <= usable_twins(model.kernels)
    return is_fused and not meets_it


def describe(model: Model) -> str:
    """Where the model computes: "cpu", or such as "cuda (Tesla T4, float32)"."""
    precision = getattr(model.kernels, "precision", "float32")
    if model.embedding.device == "cpu":
        return "cpu" if precision == "float32" else f"cpu ({precision})"
    return f"cuda ({gpu_name()}, {precision})"


def gpu_name() -> str:
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
