# %% [markdown]
# # 18. Speed
#
# Our model is correct, and training it takes a while. Where does the time go? And what is it about a GPU that helps?
# You need no GPU for this lesson. The few ideas that make GPU code fast can all be seen on your own processor, and by
# the end you will have read two real CUDA kernels.
#
# **In the paper:** section 5.2 and the last columns of Table 2, which give the cost of training in hours and in
# floating-point operations. How to make it fast is taken for granted. This lesson leans on lessons 04 (matrix
# products), 07 (Adam) and 13 (layer norm). The times that it prints belong to the machine that ran it, and vary from
# run to run. The counts of operations and of bytes are the same everywhere.
#
# ## Predict
#
# Matrix products do well over nine tenths of a Transformer's arithmetic. All the rest (softmax, layer norm, dropout,
# biases and residual sums) shares what is left. In our plain code, what share of a training step's *time* do the matrix
# products take? Pick a percentage.
#
# ## Counting the arithmetic
#
# A **FLOP** is one floating-point operation, such as an addition or a multiplication. Multiplying a `[T, d]` matrix by
# a `[d, n]` one makes $Tn$ numbers, each from $d$ multiplications and $d$ additions: $2Tdn$ FLOPs. Since $dn$ is the
# number of weights, that is *two FLOPs for each weight and each token*. The backward pass makes two products of that
# size, one for each input's gradient. So a step of training on $T$ tokens, with $N$ weights, costs about
#
# $$6\, N\, T \ \text{FLOPs}.$$
#
# Each weight multiplies the source's tokens or the target's, never both. The two sides are about equally long, so $T$
# counts just one of them.
#
# Let us check that rule against a real step. The engine can keep a list of every op that it runs, so we can count from
# the shapes. The tokens are random, since speed does not depend on what they say.

# %%
import timeit

import matplotlib.pyplot as plt
import numpy as np
from threadpoolctl import threadpool_limits

from autograd import Tensor, context
from lessons.show import exercises, figure, source
from minitransformer import FAST_CPU, PLAIN, ModelConfig, Noise, Packed, Transformer

rng = np.random.default_rng(0)
config = ModelConfig(vocab_size=2000, layers=2, d_model=128, heads=4, d_ff=256)
english, german = (Packed.of(rng.integers(config.vocab_size, size=(32, 16))) for _ in range(2))  # 32 sentences of 16
plain = Transformer(config, PLAIN)


def forward(model: Transformer) -> Tensor:
    return model.loss(english, german, smoothing=0.1, noise=Noise())


with context.set_to(context.trace, trace := []):
    forward(plain)

ops = []  # for each op of the forward pass: its name, its input arrays and its output
for function, arguments, options in trace:
    inputs = [x.data if isinstance(x, Tensor) else x for x in arguments]
    ops.append((function.__name__, inputs, function(*inputs, **options)[0]))

flops = 3 * sum(2 * out.size * inputs[0].shape[-1] for name, inputs, out in ops if name == "matmul")
rule = 6 * sum(p.size for p in plain.parameters()) * len(german.ids)
print(f"{len(ops)} ops forward. With backward, the products do {flops:.2e} FLOPs; the rule says {rule:.2e}")
assert 0.9 < flops / rule < 1.1

# %% [markdown]
# The rule holds. Attention's own products, of queries with keys and of weights with values, involve no parameters, so
# the rule leaves them out; at the length of a sentence they are small.
#
# Now for the natural estimate. Measure how many FLOPs a second this machine does in a matrix product, and divide. To
# time anything, run it a few times and take the least, because other programs can only ever add to it. We also keep
# NumPy to one core. Otherwise it would spread the matrix products over all the cores, and leave every other op on one.


# %%
def seconds(work) -> float:
    with threadpool_limits(1):
        return min(timeit.repeat(work, number=1, repeat=5))


x, W = rng.standard_normal((512, 128), np.float32), rng.standard_normal((128, 256), np.float32)
rate = 2 * 512 * 128 * 256 / seconds(lambda: x @ W)
plain_seconds = seconds(lambda: forward(plain).backward())
print(f"this machine multiplies at {rate / 1e9:.0f} billion FLOPs a second")
print(f"at that rate a step's products take {1000 * flops / rate:.0f} ms")
print(f"the whole step takes {1000 * plain_seconds:.0f} ms")

# %% [markdown]
# If the matrix products were all that mattered, those two times would be equal. How far apart they are depends on the
# machine: the faster it multiplies, the more the rest of the step stands out. Do not guess where the rest goes: ask a
# **profiler**, which notes the time spent inside each function. Python comes with one. We add up its figures by file.

# %%
import cProfile
from collections import Counter
from pathlib import Path

with threadpool_limits(1), cProfile.Profile(builtins=False) as profile:
    forward(plain).backward()

by_file = Counter()
for entry in profile.getstats():
    by_file[Path(entry.code.co_filename).name] += entry.inlinetime
for file, time in by_file.most_common(8):
    print(f"{time / by_file.total():4.0%}  {file}")

# %% [markdown]
# The matrix products are in `linalg.py`. Their share answers the prediction for this machine. (It can exceed our
# estimate, since not every product runs at the rate that we measured.) The other lines are the engine's own
# book-keeping, in `graph.py`, `recording.py` and `tensor.py`, and small ops: `indexing.py` only moves rows about, and
# `arithmetic.py` works element by element. If time went by FLOPs, all of those together would get less than 5%. What
# else does an op spend time on?
#
# ## Counting the bytes
#
# Numbers live in memory, and must be carried to the processor and back. Carrying is slow, and arithmetic is fast. To
# add two float32 arrays, the machine reads 8 bytes and writes 4 for each single FLOP. A matrix product also reads its
# inputs and writes its output, but it uses each number hundreds of times while it has it to hand. The ratio of FLOPs to
# bytes is called **arithmetic intensity**:
#
# | Op | FLOPs | Bytes | FLOPs for each byte |
# |---|---|---|---|
# | `[T, d] + [T, d]` | $Td$ | $12\,Td$ | $1/12$ |
# | `[T, d] @ [d, d]` | $2\,Td^2$ | $8\,Td + 4d^2$ | about $d/4$, for large $T$ |
#
# An op with a low intensity is **memory-bound**: it spends its time waiting, and a faster multiplier would not help it
# at all. One with a high intensity is **compute-bound**. Let us count the forward pass again, in bytes. For the small
# ops we allow one FLOP for each element of their largest array, which is rough, but of the right order.

# %%
arithmetic, traffic = Counter(), Counter()
for name, inputs, out in ops:
    arrays = [x for x in (*inputs, out) if isinstance(x, np.ndarray)]
    if not np.may_share_memory(out, inputs[0]):  # a transpose is only a new view of the same bytes
        kind = "products" if name == "matmul" else "the rest"
        arithmetic[kind] += 2 * out.size * inputs[0].shape[-1] if name == "matmul" else max(x.size for x in arrays)
        traffic[kind] += sum(x.nbytes for x in arrays)

shares = {
    "FLOPs, forward": arithmetic["products"] / arithmetic.total(),
    "bytes, forward": traffic["products"] / traffic.total(),
    "time, whole step": by_file["linalg.py"] / by_file.total(),
}
assert shares["FLOPs, forward"] > 0.95 and shares["bytes, forward"] < 0.35

fig, ax = plt.subplots(figsize=(7, 2.6))
percent = 100 * np.array(list(shares.values()))
bars = ax.barh(list(shares), percent, label="matrix products")
ax.bar_label(bars, fmt="%.0f%%", label_type="center", color="white")
ax.barh(list(shares), 100 - percent, left=percent, label="everything else")
ax.set(xlabel="share of the total, in per cent", xlim=(0, 100), ylim=(2.5, -0.5))
fig.legend(loc="outside upper center", ncols=2)
figure(fig, "18_shares", "Matrix products do nearly all the arithmetic, but the other ops move most of the bytes.")

# %% [markdown]
# The last bar changes from machine to machine, but the first two do not. The small ops do almost none of the
# arithmetic, and most of the carrying. Our layer norm is one line of mathematics, but the engine runs it as a string of
# ops, and most of them read a whole array and write a new one. Then the backward pass does it all again.
#
# ## Fusing
#
# We cannot do fewer FLOPs, but we can make fewer trips. To **fuse** ops is to replace several by one, with a backward
# that is derived by hand. Here is a small example: a bias and a ReLU. It makes one new array instead of two, by working
# **in place**, which means writing its result over an array that it has finished with.

# %%
from autograd import gradcheck, op


@op(fused=True)
def bias_relu(x: np.ndarray, b: np.ndarray):
    y = x + b  # a new array, so it is ours to overwrite; x is not
    np.maximum(y, 0, out=y)

    def backward(dy: np.ndarray):
        dx = dy * (y > 0)  # y is positive just where x + b was, so that need not be kept
        return dx, dx.sum(axis=0)

    return y, backward


gradcheck(bias_relu, [rng.standard_normal((3, 4)), rng.standard_normal(4)])  # raises an error if backward is wrong

# %% [markdown]
# Two rules keep this safe. Never overwrite an input or `dy`, since other ops may hold them too. And never overwrite a
# value that is still to be used.
#
# Layer norm gains more, because its backward simplifies. Take one row $x$ of $d$ numbers, with mean $\mu$ and
# $\sigma = \sqrt{\text{variance} + \epsilon}$. The normalised row is $z = (x - \mu) / \sigma$, and the output is
# $y = \text{gain} \cdot z + \text{bias}$. As in the code, write $dy$ for the gradient of the loss with respect to $y$,
# and so on. The last step is easy: $dz = \text{gain} \cdot dy$, the gain's gradient is $dy \cdot z$ summed over the
# rows, and the bias's is $dy$ summed over the rows.
#
# Now nudge one input, $x_j$. That reaches every $z_i$ by three routes: directly, if $i = j$; through the mean, which
# moves by $1/d$ of the nudge; and through $\sigma$, which moves by $z_j / d$ of it. So
#
# $$\frac{\partial z_i}{\partial x_j} = \frac{1}{\sigma}\left([i = j] - \frac{1}{d} - \frac{z_i z_j}{d}\right),$$
#
# where $[i = j]$ is 1 or 0. Multiply by $dz_i$ and add up over $i$, and the two sums turn into means along the row:
#
# $$dx = \frac{dz - \mathrm{mean}(dz) - z \cdot \mathrm{mean}(dz \cdot z)}{\sigma}.$$
#
# You can read it. Layer norm ignores a shift of the whole row, and a stretch of it, so the gradient has those two
# directions taken out. And it needs only $z$, which is `[T, d]`, and $\sigma$, which is `[T, 1]`. Every other array in
# between can be forgotten.
#
# `FAST_CPU` is the whole model given this treatment. It should compute the same thing, from fewer ops and less memory.

# %%
import tracemalloc

from autograd.graph import topological_order

found = {}
for name, kernels in {"plain": PLAIN, "fused": FAST_CPU}.items():
    model = Transformer(config, kernels)
    tracemalloc.start()
    loss = forward(model)
    count = len(topological_order([loss.node]))
    loss.backward()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    found[name] = (count, megabytes, model.embedding.grad.copy())
    time = seconds(lambda model=model: forward(model).backward())
    print(f"{name}: loss {float(loss):.1f}, {count:3} ops, at most {megabytes:3.0f} MB, {1000 * time:.0f} ms")

(plain_ops, plain_memory, plain_gradient), (fused_ops, fused_memory, fused_gradient) = found.values()
assert fused_ops < plain_ops / 4 and fused_memory < 0.7 * plain_memory
assert np.linalg.norm(fused_gradient - plain_gradient) < 0.01 * np.linalg.norm(plain_gradient)

# %% [markdown]
# `docs/results.md` has careful measurements of this fused code, beside PyTorch.
#
# ## The same ideas on a GPU
#
# A GPU has thousands of small processors, which all run the same instructions on different numbers. **CuPy** is NumPy
# for arrays in a GPU's memory. Each of our ops asks `array_module(x)` which of the two its input belongs to, so after
# `model.to("cuda")` the plain code that you have been reading is GPU code.
#
# But a GPU's arithmetic is even further ahead of its memory than a CPU's, so the small ops hurt even more. There is a
# new cost as well. A program for the GPU is called a **kernel**, and Python takes some microseconds to **launch** one,
# however little it does. So we want few kernels, moving few bytes. The quickest way to halve the bytes is to halve the
# size of a number.
#
# ### bfloat16
#
# A float32 has a sign, 8 bits of exponent, which set its range, and 23 bits of fraction, which set its precision. There
# are two ways to get down to 16 bits. **float16**, or fp16, cuts both, to 5 and 10. **bfloat16**, or bf16, keeps all 8
# bits of exponent, and only 7 of fraction: it is simply the top half of a float32. We can imitate it by clearing the
# bottom half. `view(np.uint32)` shows a float's bits as a whole number. `0xFFFF0000` is sixteen ones and then sixteen
# zeros, written in base 16, and `&` keeps only the bits where it has a one.


# %%
def chop(x) -> np.ndarray:
    """Keep only the bits that a bfloat16 has. Real hardware rounds to the nearest, which is left as an exercise."""
    return (np.asarray(x, np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


numbers = np.array([3.14159, 1e-8, 70000], np.float32)
with np.errstate(over="ignore"):
    halves = numbers.astype(np.float16)
for name, values in {"float32": numbers, "float16": halves, "bfloat16": chop(numbers)}.items():
    print(f"{name:9}", *(f"{float(value):12.6g}" for value in values))
assert halves[1] == 0 and np.isinf(halves[2]) and np.allclose(chop(numbers), numbers, rtol=0.01, atol=0)

weight, total = 1.0, 0.0
for _ in range(1000):
    weight, total = chop(weight + 0.001), chop(total + 1)
print(f"in bfloat16, 1 plus a thousand steps of 0.001 is {weight}, and a thousand ones add up to {total}")
assert weight == 1 and total == 256

# %% [markdown]
# In float16 a small gradient becomes 0, and a large sum becomes infinity. bfloat16 has no such cliffs, but it keeps
# only two or three digits, so a small number added to a large one is lost altogether. A weight stored that way would
# miss every small step. Hence **mixed precision**: the large arrays that pass between layers are in bfloat16, while the
# master copy of the weights, Adam's averages and every running sum stay in float32.
#
# ### A kernel, line by line
#
# Kernels are written in CUDA, a dialect of C++. We shall read the library's own, straight from their files. One
# caution: they have been compiled, and checked against the plain code in an emulator on a CPU, but they have **never
# been run on a GPU**. `docs/gpu.md` says what has been proven. First, Adam.

# %%
from importlib.resources import files


def show(file: str, first: str, last: str) -> None:
    """Print a kernel's lines, from the first that holds one phrase to the next that holds another."""
    lines = (files("minitransformer") / "fast" / "cuda" / file).read_text(encoding="utf-8").splitlines()
    start = next(i for i, line in enumerate(lines) if first in line)
    end = next(i for i in range(start, len(lines)) if last in lines[i])
    print(*lines[start : end + 1], sep="\n", end="\n\n")


show("adam.cu", "__global__ void adam", "return;")

# %% [markdown]
# `__global__` marks a kernel. `float* w` is the address at which an array starts; a kernel is told nothing of shapes,
# so the size comes separately. `const` promises not to write to an array, and `__restrict__` that no two overlap.
#
# There is no loop over the weights. Instead we launch one **thread** for each weight, millions of them, and every
# thread runs this same function. All that tells them apart is their number, `i`. Threads come in **blocks**, of 128
# here, so the last block may have some to spare, and those return at once.

# %%
show("adam.cu", "const float mean =", "v[i] = mean_square")

# %% [markdown]
# That is lesson 07, for one weight: the two running averages, the step, and then the averages written back. The two
# corrections are the same for every weight, so Python works them out beforehand. `mean` and `mean_square` live in
# **registers**, the thread's own few scraps of instant storage. So the whole of Adam reads four numbers and writes
# three, where NumPy would make a trip to memory for every `*` and `+`. This is fusion, complete.
#
# Layer norm is harder, because a row's mean needs the whole row, so threads must co-operate. Threads run in teams of
# 32, called **warps**, and a thread's place in its warp is its **lane**. The kernel gives each row to one warp.

# %%
show("layer_norm.cu", "const int row =", "if (row >= rows)")
show("layer_norm.cu", "float s[SLABS][PACK]", "const float mean =")

# %% [markdown]
# A thread works out its row and its lane from its block's number and its own. Then it loads its part of the row, a
# *pack* of 8 neighbouring numbers at a time. The 32 lanes together cover a *slab* of 256 columns, so the base model's
# 512 columns are two slabs, and each lane holds 16 numbers, in `s`. (`#pragma unroll` asks the compiler to write a loop
# out in full, which lets `s` live in registers.) `load` also turns bfloat16 into float32.
#
# While it has those numbers, the thread adds the sub-layer's last bias, applies dropout, adds the residual, and keeps a
# running `sum`: four ops for one trip. In the last line, the 32 lanes' sums must become one.

# %%
show("common.cuh", "float sum_of_lanes", "return value")

# %% [markdown]
# `__shfl_xor_sync` lets a lane read a register of another lane in its warp, without going through memory. Its partner
# is the lane whose number differs from its own in one bit, which Python writes as `lane ^ distance`. Everyone adds
# their partner's value to their own, and the distance halves. We can act that out, with a warp of 8 to keep the picture
# small.

# %%
lanes, values = np.arange(8), np.array([3, 1, 4, 1, 5, 9, 2, 6])
rounds = [values]
for distance in (4, 2, 1):
    rounds.append(rounds[-1] + rounds[-1][lanes ^ distance])
assert (rounds[-1] == values.sum()).all()

fig, ax = plt.subplots(figsize=(7, 3.4))
for row, distance in enumerate((4, 2, 1)):
    ax.plot([lanes, lanes], [row, row + 1], color="0.8", linewidth=1)
    ax.plot([lanes ^ distance, lanes], [row, row + 1], color="C0", linewidth=1)
for (row, lane), value in np.ndenumerate(rounds):
    ax.text(lane, row, str(value), ha="center", va="center", bbox={"boxstyle": "round", "fc": "white", "ec": "0.5"})
ax.set_yticks(range(4), ["at first", "distance 4", "distance 2", "distance 1"])
ax.set(xlabel="lane", ylim=(3.4, -0.4), title="Each lane adds its partner's value to its own")
figure(fig, "18_lanes", "After three rounds of swapping with a partner, all eight lanes hold the sum of all eight.")

# %% [markdown]
# Three rounds for 8 lanes, and so five for 32, and every lane ends up holding the total. The rest of the kernel should
# now read like lesson 13.

# %%
show("layer_norm.cu", "float squares = 0", "const float inverse =")
show("layer_norm.cu", "normed[i] = (s[slab][i] - mean)", "store(out")

# %% [markdown]
# The variance is another sum over the lanes, and `rsqrtf` is one over the square root. The row is still in registers,
# so nothing is read a second time. Last come the gain, the bias (which `result` already holds) and one write.
#
# ## Exercises
#
# 1. `fused_layer_norm` is layer norm as one op on arrays, with the backward that we derived. Like `bias_relu`, it
#    returns its value and its backward function, but leave off the `@op`. Get it right first; then see how few new
#    arrays you can make.
# 2. `fused_feed_forward` is a bug hunt. Someone has been too thrifty with memory, and broken one of the two rules.
# 3. `round_to_bfloat16` does what the hardware does. `chop` always errs towards zero, and errors that all lean one way
#    add up. Round to the *nearer* of the two bfloat16 neighbours instead; and from exactly half-way, to the one whose
#    last bit is 0. As with decimals, you can round by adding about a half and then chopping. Add to the bits, as a
#    whole number: there, neighbours are `0x10000` apart, and a half is `0x8000`.

# %%
exercises(18)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. A new processor does arithmetic ten times as fast, and has the same memory. A step used to spend 40% of its time on
#    matrix products, and the rest on small ops. At best, how much faster is it now? What would you do next, and why
#    would that help?
# 2. Mixed precision rounds the weights to bfloat16 before it multiplies by them. Why, then, does it keep a float32
#    copy? Use a weight of 1 and steps of 0.001.
#
# ## The library's code
#
# `norm` is your first exercise, and `add` is dropout and the residual sum in one op. `projected_loss` saves the most
# memory. The logits, `[tokens, vocabulary]`, are the largest array in the model, and it never holds all of them at
# once.
#
# A fused op runs only while the plain code that it stands for is unchanged. If you edit a formula in
# `minitransformer/layers/`, your version is used, and the other ops stay fused.

# %%
from minitransformer.fast.cpu.layer_norm import add, norm
from minitransformer.fast.cpu.loss import projected_loss

source(norm, add, projected_loss)

# %% [markdown]
# To remember:
#
# - Training costs about 6 FLOPs for each weight and each token.
# - Profile before you change anything. Count bytes as well as FLOPs, because small ops wait for memory.
# - Fusing saves trips to memory. Keep the plain version, to test the fused one against.
# - Store large arrays in bfloat16 if you can, but keep weights and sums in float32.
#
# One question about the paper's main result is left, for lesson 19. What would it take to run the paper's own
# experiment?
