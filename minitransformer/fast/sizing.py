"""How much a device works on at a time. CuPy is imported only inside the functions that need it."""

from minitransformer.base import Model
from minitransformer.config import PAPERS, ModelConfig
from minitransformer.fast.twins import TWINS, usable_twins
from minitransformer.kernels import SHARD_TOKENS
from minitransformer.parts import SETTINGS

MOST_SHARD_TOKENS = 65_536
CPU_CACHED_TOKENS, MOST_CACHED_TOKENS = 20_000, 80_000
CPU_HYPOTHESES = 384
CPU_SHARD_BYTES = 384 << 20


def bytes_a_token(c: ModelConfig, length: int = 0) -> int:
    """About what the CPU's kernels keep for the backward, in sentences of this length."""
    return 4 * c.layers * (12 * c.d_model + 3 * c.d_ff + c.heads * length)


def cpu_shard_tokens(config: ModelConfig) -> int:
    """Fewer for a deep model. Dropout depends on the shards, so this must not depend on the machine."""
    return max(min(SHARD_TOKENS, CPU_SHARD_BYTES // bytes_a_token(config) // 64 * 64), 64)


def choose_shard_tokens(model: Model) -> int:
    """On a GPU, as many as fill half of its free memory, by a count of what a token's backward needs to keep."""
    if model.embedding.device == "cpu":
        return cpu_shard_tokens(model.config)
    c, precision = model.config, getattr(model.kernels, "precision", None)
    has_parts = any(getattr(c, x, PAPERS[x]) != PAPERS[x] for x in SETTINGS.values())
    if precision and not has_parts and usable_twins(model.kernels) >= TWINS.keys() - {"replay"}:
        size = (c.layers * (22 * c.d_model + 2 * c.d_ff) + c.vocab_size) * (2 if precision == "bfloat16" else 4)
    else:  # every small op keeps its inputs, and attention pads
        size = (c.layers * (120 * c.d_model + 6 * c.d_ff) + 8 * c.vocab_size) * 4
    return min(max(free_gpu_bytes() // 2 // size // 256 * 256, 256), MOST_SHARD_TOKENS)


def choose_hypotheses(model: Model) -> int:
    """How many a batch decodes at once. On a CPU, more would be no faster: their keys would fall out of its cache."""
    return CPU_HYPOTHESES if model.embedding.device == "cpu" else MOST_CACHED_TOKENS


def choose_cached_tokens(model: Model, wanted: int) -> int:
    """How many tokens the key-value cache of one batch may hold, when all the sentences together would need `wanted`.

    The cache is larger at every step, so CuPy's pool would never find a freed block that fits, and would ask the driver
    each time. Taking one large block and giving it straight back leaves the pool something to cut them all from.
    """
    if model.embedding.device == "cpu":
        return CPU_CACHED_TOKENS * (2 if model.config.d_model <= 128 else 1)  # or Python's share of a step is large
    import cupy

    c = model.config
    token_bytes = 4 * (6 * c.layers * c.d_model + c.vocab_size // 8)  # three copies of k and v, and the search's arrays
    tokens = max(min(wanted, MOST_CACHED_TOKENS, free_gpu_bytes() // 2 // token_bytes), 1)
    cupy.empty(tokens * token_bytes, "uint8")
    return tokens


def free_gpu_bytes() -> int:
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free  # CUPY_GPU_MEMORY_LIMIT
