# %% [markdown]
# # 13. Feed-forward, residuals, layer norm and dropout
#
# One round of attention lets "it" find the cheese. To use what it has found, and then ask a better question, takes
# further rounds, and the paper stacks six layers in each half of the model. But a stack of layers that each work well
# can be quite untrainable. This lesson is about the parts that make depth possible, which the paper's Figure 1 hides in
# a small box called "Add & Norm":
#
# $$x \leftarrow \text{LayerNorm}(x + \text{Dropout}(\text{Sublayer}(x))).$$
#
# What is each of them for, and what goes wrong without it?
#
# **In the paper:** sections 3.1, 3.3 (equation 2) and 5.4. The paper takes residuals, layer norm and dropout from
# earlier work, and does not explain them. This lesson leans on the chain rule (lesson 02) and on the sizes of dot
# products (lesson 10).
#
# ## Predict
#
# We stack small networks, each feeding the next. Their weights are random, and carefully sized so that multiplying by
# any one matrix leaves numbers about as large as they were. We measure the gradient that reaches the first network of
# the stack.
#
# With 64 networks in the stack in place of 4, will that gradient be **about the same**, **a hundred times smaller** or
# **a billion times smaller**?
#
# ## The feed-forward network
#
# First we need the thing to be stacked. Attention fetches and averages, and that is not enough to draw conclusions.
# Suppose that a word's vector now holds two facts: whether the word is "good" (1) or "bad" (0), and whether attention
# found a "not" before it. Is the phrase praise? "Good" is, and so is "not bad"; "bad" and "not good" are not.
#
# No weighted sum of the two facts can say so, since "not" must lower the answer in one case and raise it in the other.
# We need a bend, and the simplest is $\text{relu}(z) = \max(0, z)$. Let one unit compute relu(good - not), which fires
# only for plain "good". Let another compute relu(not - good), which fires only for "not bad". Then add the two. (For
# comparison, `np.linalg.lstsq` finds the weighted sum, with a bias, that has the least squared error.)

# %%
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, relu
from lessons.show import exercises, figure, source

np.set_printoptions(precision=3, suppress=True)
facts = np.array([[1.0, 0.0], [1.0, 1.0], [0.0, 0.0], [0.0, 1.0]])  # good, not good, bad, not bad
praise = np.array([1.0, 0.0, 0.0, 1.0])

with_bias = np.column_stack([facts, np.ones(4)])  # a third column, of ones
best_sum = with_bias @ np.linalg.lstsq(with_bias, praise)[0]
two_units = relu(facts @ np.array([[1.0, -1.0], [-1.0, 1.0]])).data @ np.array([1.0, 1.0])
print(f"wanted:                {praise}\nthe best weighted sum: {best_sum}\ntwo relu units:        {two_units}")
assert np.allclose(best_sum, 0.5) and np.array_equal(two_units, praise)

# %% [markdown]
# The best weighted sum can only shrug. Matrix, relu, matrix gets it exactly. That is the feed-forward network, which is
# also called a multi-layer perceptron or MLP, and it is equation 2:
#
# $$\text{FFN}(x) = \max(0,\; xW_1 + b_1)\,W_2 + b_2, \qquad [L, d] \to [L, d_{ff}] \to [L, d].$$
#
# Each of the $d_{ff}$ columns of $W_1$ watches for some pattern, and the matching row of $W_2$ is what gets written
# when the pattern is there. The paper has $d = d_\text{model} = 512$ and four times as many units, $d_{ff} = 2048$.
#
# It calls the network *position-wise*: each word's row goes through by itself, with the same weights. So a Transformer
# alternates between two kinds of **sub-layer**. In attention the words talk, and in the feed-forward network each
# thinks over what it has heard.
#
# ## First attempt: one after another
#
# We stack feed-forward networks alone, since their arithmetic is easy to follow. Each matrix is drawn with a spread of
# $1/\sqrt{n}$, where $n$ is its number of rows; by the argument of lesson 10, that keeps sizes as they are. A function
# `wire(x, f)` says how a sub-layer `f` is connected. For a loss we take a fixed, random weighted sum of the outputs, so
# that every stack is sent the same gradient from above. To give a gradient's size as one number, we take its length as
# in lesson 10, with `np.linalg.norm`: the root of the sum of all its squares.

# %%
rng = np.random.default_rng(0)
d, d_ff = 64, 256
inputs, from_above = rng.standard_normal((2, 32, d))  # 32 words
matrices = [(rng.normal(0, d**-0.5, (d, d_ff)), rng.normal(0, d_ff**-0.5, (d_ff, d))) for _ in range(64)]


def network(W_1, W_2, x):
    return relu(x @ W_1) @ W_2


def run(wire, depth, finish=lambda x: x):
    """Return the stack's output, and the size of the gradient of each sub-layer's W_2."""
    x, watched = Tensor(inputs), []
    for W_1, W_2 in matrices[:depth]:
        watched.append(Tensor(W_2, requires_grad=True))
        x = wire(x, partial(network, W_1, watched[-1]))
    x = finish(x)
    (x * from_above).mean().backward()
    return x.data, np.array([np.linalg.norm(W_2.grad) for W_2 in watched])


# %% [markdown]
# The plain way to connect a sub-layer is to replace $x$ by $f(x)$. We try it at several depths.


# %%
def report(wire, **options):
    runs = {depth: run(wire, depth, **options) for depth in (1, 2, 4, 8, 16, 32, 64)}
    print("         size of   gradient of sub-layer")
    print("depth     output       first        last")
    for depth in (4, 16, 64):
        output, gradients = runs[depth]
        print(f"{depth:5} {output.std():10.3g} {gradients[0]:11.3g} {gradients[-1]:11.3g}")
    return runs


plain = report(lambda x, f: f(x))
shrinkage = plain[4][1][0] / plain[64][1][0]
print(f"The first gradient is {shrinkage:.0e} times smaller at depth 64 than at depth 4.")
assert 1e8 < shrinkage < 1e10

# %% [markdown]
# About **a billion times smaller**. The matrices are innocent; it is the relu, which zeroes half of the numbers, and so
# halves their mean square. Each sub-layer multiplies sizes by $\sqrt{1/2}$, forwards and backwards. That sounds
# harmless, but the chain rule multiplies, and sixty more such factors make $2^{-30}$, which is a billionth.
#
# We could draw the weights larger by $\sqrt{2}$, and balance the product on a knife's edge. But training changes the
# weights, and any factor that is not 1 ends in nothing or in infinity.
#
# ## Second attempt: add, do not replace
#
# Let a sub-layer propose a *change* to $x$:
#
# $$y = x + f(x), \qquad \text{so that} \qquad dx = dy + (\text{what comes back through } f).$$
#
# This is a **residual connection**, or skip connection. Addition hands its gradient to both of its inputs untouched, so
# there is now a road from the loss to the very first layer with no factors on it at all. And a sub-layer with nothing
# useful to say can say nothing, where before it had to learn to copy its input.
#
# Think of $x$ as a running draft, which each sub-layer reads and adds notes to. It is the reason why everything in a
# Transformer has the same width, $d_\text{model}$: notes and draft must be added together.

# %%
residual = report(lambda x, f: x + f(x))
assert residual[64][0].std() > 1e4 and residual[64][1][0] > 1e3

# %% [markdown]
# Nothing vanishes now. It explodes. Each sub-layer adds notes with half the variance of the draft that it read, so the
# variance grows by a factor of 1.5 every time. Numbers of this size would saturate every softmax that they met.
#
# ## Layer normalisation
#
# So after each addition, put the size back. Take one word's vector, say (1, 3, 5, 7). Its mean is 4; subtract that, to
# get (-3, -1, 1, 3). The mean of the squares of these is the variance, (9 + 1 + 1 + 9) / 4 = 5. Divide by its root, to
# get (-1.342, -0.447, 0.447, 1.342). The pattern is kept, and the level and the size are gone. In general, for each row
# $x$ of $d$ numbers:
#
# $$\mu = \frac{1}{d}\sum_j x_j, \qquad \sigma^2 = \frac{1}{d}\sum_j (x_j - \mu)^2, \qquad
# \text{LayerNorm}(x) = \text{gain} \cdot \frac{x - \mu}{\sqrt{\sigma^2 + \epsilon}} + \text{bias}.$$
#
# The small $\epsilon = 10^{-5}$ saves us from dividing by zero when all the numbers are equal. The *gain* and the
# *bias* are learnt vectors of $d$ numbers, which start as ones and zeros. They let the model choose a size and a level
# for each column on purpose, in place of whatever the layers below happened to produce.

# %%
from minitransformer.layers.layer_norm import layer_norm


def norm(x):
    return layer_norm(x, gain=1.0, bias=0.0)


rows = Tensor(np.array([[1.0, 3, 5, 7], [1000, 3000, 5000, 7000], [2, 2, 2, 2]]))
print(norm(rows).data)
assert np.allclose(norm(rows).data[:2], [-1.342, -0.447, 0.447, 1.342], atol=1e-3) and not norm(rows).data[2].any()

# %% [markdown]
# The row that was a thousand times larger comes out the same. Notice that the mean and the variance are taken *along a
# row*, within one word. Taken down the columns, they would make each word depend on all the others, later ones
# included, and the leak of lesson 11 would be back.
#
# ## Before or after?
#
# There are two places to put the norm. The paper puts it after the sum, which is now called **post-norm**. Many later
# models put it on the way into the sub-layer, and once more at the very end of the stack, which is called **pre-norm**,
# or pre-LN.
#
# $$\text{post-norm: } x \leftarrow \text{LayerNorm}(x + f(x)) \qquad\quad
# \text{pre-norm: } x \leftarrow x + f(\text{LayerNorm}(x))$$

# %%
print("Post-norm")
post = report(lambda x, f: norm(x + f(x)))
print("Pre-norm")
pre = report(lambda x, f: x + f(norm(x)), finish=norm)
assert all(0.01 < gradients.min() <= gradients.max() < 1 for _, gradients in [*post.values(), *pre.values()])
assert 0.6 < post[64][1][-1] / post[4][1][-1] < 1.6 and pre[64][1][-1] / pre[4][1][-1] < 0.4

# %% [markdown]
# Both work: at every depth the output has size 1, and the gradients are of a usable size. To see how they differ, we
# draw the gradient of each sub-layer in the deepest stack, and also how much of the input can still be recognised in
# the output. For that we use their *correlation*, which is the cosine of the angle between them, once each has had its
# mean taken off: 1 for a scaled copy, and 0 for no resemblance.


# %%
def resemblance(output):
    a, b = ((x - x.mean()).ravel() for x in (inputs, output))  # each as one long vector
    return a @ b / (np.linalg.norm(a) * np.linalg.norm(b))


fig, (left, middle, right) = plt.subplots(1, 3, figsize=(9, 3.6))
wirings = {"f(x)": plain, "x + f(x)": residual, "post-norm": post, "pre-norm": pre}
for colour, (name, runs) in enumerate(wirings.items()):
    left.loglog(list(runs), [gradients[0] for _, gradients in runs.values()], color=f"C{colour}", label=name)
    if name.endswith("norm"):
        middle.plot(range(1, 65), runs[64][1], color=f"C{colour}")
        right.semilogx(list(runs), [resemblance(output) for output, _ in runs.values()], "o-", color=f"C{colour}")
left.set(title="Does the gradient survive?", xlabel="depth of the stack", ylabel="gradient of the first sub-layer")
middle.set(title="Which sub-layers get it?", xlabel="sub-layer, in a stack of 64", ylabel="gradient", ylim=0)
right.set(title="Does the input survive?", xlabel="depth of the stack", ylabel="correlation of output with input")
for ax in (left, right):
    ax.set_xticks([1, 4, 16, 64], ["1", "4", "16", "64"])
    ax.minorticks_off()
fig.legend(loc="outside upper center", ncols=4)
figure(
    fig, "13_depth", "Only stacks with a residual and a norm keep their gradients; pre-norm keeps more of its input."
)
assert abs(resemblance(post[64][0])) < 0.08 and resemblance(pre[64][0]) > 0.12

# %% [markdown]
# In the first panel, the two normed stacks lie almost on top of each other, while the others run off towards zero and
# infinity.
#
# The other two plots show the difference. Under post-norm the draft is shrunk back to size 1 after every addition, so
# each sub-layer's notes are as loud as the last one's, and older ones fade by a constant factor each time. Every
# sub-layer, however deep the stack, has a large say, and a large gradient. Under pre-norm the draft itself is never
# shrunk. It grows slowly, while the notes stay the same size, so each new note counts for less. The input is still
# faintly there after 64 sub-layers, and the later ones have small gradients.
#
# We have only measured stacks before training, but this is the usual account of why post-norm is the more delicate to
# train: a step of the optimiser moves every sub-layer at once, and each has a strong hold on the output. It helps to
# begin with very small steps, as the paper does: that is the *warm-up* of lesson 15. The library follows the paper, and
# also draws its matrices at half the spread that we used here, so that each sub-layer starts by saying little.
#
# ## Dropout
#
# The last part has nothing to do with depth. A model with millions of weights can learn its training sentences by
# heart, through fragile coincidences between its numbers. **Dropout** spoils those: during training it sets each number
# to zero with probability $p$, choosing afresh at every step, so that no number can be relied upon to be there. When
# the model translates, nothing is dropped. Any such measure against learning by heart is called *regularisation*.
#
# Done naively, this has a flaw. Let us drop a quarter of a great many ones.

# %%
from minitransformer.layers.dropout import dropout

ones = Tensor(np.ones(100_000), requires_grad=True)
naive = ones.data * (rng.random(ones.shape) >= 0.25)
dropped = dropout(ones, p=0.25, key=7)
dropped.sum().backward()
print(f"only zeroed: {naive[:8]}  mean {naive.mean():.2f}")
print(f"dropout:     {dropped.data[:8]}  mean {dropped.data.mean():.2f}")
print(f"gradient:    {ones.grad[:8]}")
assert abs(naive.mean() - 0.75) < 0.01 and abs(dropped.data.mean() - 1) < 0.01
assert np.allclose(ones.grad, dropped.data)

# %% [markdown]
# With zeroing alone, the next layer would be trained on inputs that average 0.75, and then be given 1 when it matters.
# So real dropout divides the survivors by $1 - p$, which keeps the average where it was. The backward pass comes free,
# since we have only multiplied by a constant array: a dropped number gets no gradient.
#
# The `key` is a seed. The same key gives the same zeros, which makes a training run repeatable, and the trainer
# supplies a new one for each use.
#
# The paper uses $p = 0.1$ on each sub-layer's output *before* it is added, so that the road for the gradient is never
# cut, and once on the embeddings with their positions. Without dropout, its score in Table 3 falls from 25.8 BLEU to
# 24.6.
#
# ## Exercises
#
# The course's finale trains a real translator with your first two.
#
# 1. **`layer_norm`** is the formula above, on Tensors. `x.mean(-1, keepdims=True)` keeps a last axis of length 1, so
#    that the mean broadcasts back over its row. Use the engine's `sqrt`, and stay with Tensors throughout: the mean and
#    the variance depend on $x$ too, and the gradient must flow through them.
# 2. **`dropout`** draws its random numbers from `np.random.default_rng(key)`. Your zeros need not fall where the
#    library's do. The check asks that the right share is dropped, each number by itself, that the others are scaled,
#    and that the key decides.
# 3. **`rms_norm`** is a cheaper norm, which many recent models use, and lesson 26 will. It subtracts no mean
#    and adds no bias: $\text{gain} \cdot x / \sqrt{\frac{1}{d}\sum_j x_j^2 + \epsilon}$.

# %%
exercises(13)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. A residual connection gives the gradient a road with no factors on it. Is that still true under post-norm? Under
#    pre-norm? Follow the road from the output to the input in each formula.
# 2. Someone leaves dropout switched on while translating. Someone else switches it off, but had trained without
#    dividing by $1 - p$. What does each of them see?
#
# ## The library's code
#
# The first `return` in `Residual` is the formula at the top of this lesson: run the sub-layer, `add` its output to `x`
# with dropout, and take the `norm`. Below it is pre-norm. There the norm must run *before* the sub-layer, and that
# is why `Residual` is given the sub-layer itself, as a function to call, and not its output.
#
# `current_call()` is the model's note about the call in progress, as in lesson 11. It holds the kernels, and in
# training it also hands out dropout's keys: `call.drop(p)` gives the rate and the next key. Outside training it gives a
# rate of 0, so nothing is dropped. The library's dropout gets its random bits by scrambling each element's index with
# the key, so that its plain and its fast versions can drop the very same elements.

# %%
from minitransformer import Kernels
from minitransformer.layers.feed_forward import feed_forward
from minitransformer.sublayers import Residual

source(feed_forward, layer_norm, dropout, Residual, Kernels.add)

# %% [markdown]
# To remember:
#
# - Attention moves information between words; the feed-forward network works on it within each word.
# - Depth multiplies. A residual connection gives the gradient a road round the multiplications.
# - Layer norm, within each word, keeps the sums from growing. The paper puts it after the addition.
# - Dropout zeroes at random during training, and scales up the rest so that the average stays the same.
#
# That was the last part. Do they really add up to the paper's model, with its 65 million parameters? Lesson 14 puts
# them together, and counts.
