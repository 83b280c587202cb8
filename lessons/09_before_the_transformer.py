# %% [markdown]
# # 09. Before the Transformer
#
# "Attention Is All You Need" is a reply to something. Its first pages argue with the translators of the day, and they
# are hard to follow if you have never met one. So in this lesson we build one, watch it fail, and mend it as its
# inventors did. The mend was called attention. **What was attention invented to fix, and why would anyone want to
# throw away everything else?**
#
# **In the paper:** sections 1 and 2, which take recurrent encoder-decoders for granted, and section 4 with its Table 1.
# This lesson leans on softmax and the loss (lesson 06), and on embeddings and the training loop (lesson 07). It trains
# two small networks, so allow it half a minute.
#
# ## Predict
#
# We shall set the easiest translation task imaginable, a synthetic one: read between 3 and 10 different letters, and
# write them out again. The network reads them all, and only then starts to write. It trains on every length equally,
# and learns to copy 3 letters with few mistakes. Given 9 letters, how often will it get the whole copy right: most of
# the time, about half the time, or hardly ever?
#
# ## Reading one token at a time
#
# A weight matrix has a fixed shape, and sentences have any length. A *recurrent* neural network, or RNN, copes as you
# would with a note pad. It keeps a vector $h$ of $d$ numbers, the *state*, and rewrites it after each token's embedding
# $x_t$, using the same weights every time:
#
# $$h_t = \tanh(x_t W + h_{t-1} U).$$
#
# (The function $\tanh$ squashes any number into the range from $-1$ to 1.) The trouble is that everything on the pad
# is rewritten at every step. On its way back to an early token, the gradient is multiplied by $U$ and by the slope of
# $\tanh$ once for each step. Twenty factors of 0.5 leave a millionth, so early tokens get almost no say in learning.
#
# The *long short-term memory*, or LSTM (Hochreiter and Schmidhuber, 1997), shown here in its later, usual form, adds a
# second vector, the *cell* $c$, which is edited instead of rewritten. The edits are governed by *gates*: vectors of
# numbers between 0 and 1, made by the sigmoid $\sigma(z) = 1 / (1 + e^{-z})$, that say how much of each element to let
# through. With $\odot$ for the product element by element,
#
# $$c_t = f \odot c_{t-1} + i \odot \tilde c \qquad\qquad h_t = o \odot \tanh(c_t).$$
#
# The *forget* gate $f$ says how much of the old cell to keep, the *input* gate $i$ how much of the new proposal
# $\tilde c$ to add, and the *output* gate $o$ how much to show. Where $f = 1$ and $i = 0$, a number rides along
# unchanged, and its gradient rides back unchanged too. All four vectors are computed from $x_t$ and $h_{t-1}$, so one
# matrix product makes them side by side. Below, `B` is the number of sentences in a batch.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, concatenate, no_grad, sigmoid, softmax, stack, tanh
from lessons.show import exercises, figure, source
from minitransformer.module import Module

LETTERS = "abcdefghijklmnopqrstuvwxyz"
V, E, D = len(LETTERS), 16, 32  # the sizes of the vocabulary, an embedding and a state
rng = np.random.default_rng(0)


def random_matrix(rows: int, columns: int, size: float | None = None) -> Tensor:
    """Random starting weights; by default, of the size that keeps x @ W about as large as x."""
    return Tensor(rng.normal(0, size or rows**-0.5, (rows, columns)), requires_grad=True, dtype=np.float32)


# %%
class LSTM(Module):
    def __init__(self, inputs: int) -> None:
        self.W = random_matrix(inputs + D, 4 * D)
        self.b = Tensor(np.repeat([1, 0, 0, 0], D), requires_grad=True, dtype=np.float32)  # f starts mostly open

    def __call__(self, inputs: list[Tensor], h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        z = concatenate([*inputs, h], axis=1) @ self.W + self.b  # [B, 4 D]
        gates, proposal = sigmoid(z[:, : 3 * D]), tanh(z[:, 3 * D :])
        f, i, o = gates[:, :D], gates[:, D : 2 * D], gates[:, 2 * D :]  # each [B, D]
        c = f * c + i * proposal
        return o * tanh(c), c


# %% [markdown]
# (`Module` only collects an object's Tensors, so that we can hand them all to Adam. `concatenate` joins Tensors end to
# end along an axis that they have, and `stack`, below, along a new one. `z[:, :D]` is the first `D` columns of every
# row. `np.repeat` gives each of its four numbers `D` times over.)
#
# ## An encoder and a decoder
#
# The translators of 2014 joined two such networks, in a design called sequence to sequence, or seq2seq. The *encoder*
# reads the *source* sentence, leaving a state after each token. The *decoder* writes the *target* sentence. At each
# step it is given the token that it wrote before, and a vector that sums up the source, called the *context*. From
# these it updates its own state, and makes logits for the next token.
#
# The natural context is the encoder's last state, the only one that has seen the whole sentence. We write that in a
# roundabout way, as a weighted sum of all the states with the weights $0, \ldots, 0, 1$. You will soon see why.
#
# In training we give the decoder the *correct* previous token, whatever it would have written itself, so that one slip
# does not spoil the rest of the example. This is *teacher forcing*. In a test there is no teacher, and it is fed its
# own best guess. To keep the code short, we tell it how many letters to write, and do without lesson 08's
# end-of-sentence token.


# %%
class EncoderDecoder(Module):
    def __init__(self) -> None:
        self.table = random_matrix(V + 1, E, size=1)  # the extra row stands for "nothing written yet"
        self.encoder, self.decoder, self.output = LSTM(E), LSTM(E + D), random_matrix(2 * D, V)

    def look(self, s: Tensor, states: Tensor) -> Tensor:
        """Each encoder state's share of the context, given the decoder's state s. Here, all goes to the last."""
        shares = np.zeros((1, states.shape[1], 1), np.float32)  # [1, n, 1], which broadcasts over B and D
        shares[0, -1, 0] = 1
        return Tensor(shares)

    def __call__(self, letters: np.ndarray, teacher: np.ndarray | None = None) -> tuple[Tensor, list[Tensor]]:
        B, n = letters.shape
        h = c = blank = Tensor(np.zeros((B, D), np.float32))
        states = []
        for j in range(n):
            h, c = self.encoder([self.table[letters[:, j]]], h, c)
            states.append(h)
        states = stack(states, axis=1)  # [B, n, D]

        h, c, previous, logits, looks = blank, blank, np.full(B, V), [], []
        for t in range(n):
            looks.append(self.look(h, states))
            context = (looks[-1] * states).sum(1)  # [B, D]
            h, c = self.decoder([self.table[previous], context], h, c)
            logits.append(concatenate([h, context], axis=1) @ self.output)  # [B, V]
            previous = logits[-1].data.argmax(-1) if teacher is None else teacher[:, t]
        return stack(logits, axis=1), looks  # [B, n, V]


# %% [markdown]
# The training loop is that of lesson 07. Every batch is freshly drawn, so there is nothing to memorise, and its
# sentences share one length. The learning rate falls to 0 over the last third, to let the weights settle. Nobody has
# to derive the gradient of all those loops: our engine records whatever ran.
#
# Two idioms are new. `argsort` gives the places of an array's numbers from the smallest to the largest: for 7, 3, 5 it
# gives 1, 2, 0. On random numbers, that is a shuffle. And the loss wants one row for each token, whichever sentence it
# is from, so `reshape(-1, V)` turns the logits from `[B, n, V]` into `[B * n, V]`, and `reshape(-1)` lines the targets
# up to match.

# %%
from minitransformer.layers.loss import cross_entropy
from minitransformer.optim import Adam

LENGTHS, STEPS = range(3, 11), 360


def sentences(count: int, n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((count, V)).argsort(axis=1)[:, :n]  # [count, n]: the first n of a shuffled alphabet


def train(model: EncoderDecoder) -> None:
    optimiser, data = Adam(model.parameters()), np.random.default_rng(1)  # every model gets the same batches
    for step in range(STEPS):
        letters = sentences(32, LENGTHS[step % len(LENGTHS)], data)
        logits, _ = model(letters, teacher=letters)
        optimiser.lr = 0.02 * min(1, 3 * (1 - step / STEPS))
        optimiser.zero_grad()
        cross_entropy(logits.reshape(-1, V), letters.reshape(-1)).backward()
        optimiser.step()


plain = EncoderDecoder()
train(plain)

# %% [markdown]
# Now the test: 200 new sentences of each length, with no teacher.


# %%
def examine(model: EncoderDecoder) -> tuple[dict[int, float], dict[int, float]]:
    """For each length, the share of letters that are right, and the share of whole sentences."""
    by_letter, whole, data = {}, {}, np.random.default_rng(2)
    print("letters  perfect  an example")
    for n in LENGTHS:
        letters = sentences(200, n, data)
        with no_grad():
            written = model(letters)[0].data.argmax(-1)
        by_letter[n], whole[n] = (written == letters).mean(), (written == letters).all(axis=1).mean()
        given, copy = ("".join(LETTERS[i] for i in ids[0]) for ids in (letters, written))
        print(f"{n:7} {whole[n]:8.0%}  {given:>10} -> {copy}")
    return by_letter, whole


plain_letters, plain_whole = examine(plain)
assert plain_whole[3] > 0.75 and plain_whole[9] < 0.1

# %% [markdown]
# **Hardly ever.** The network has plainly understood the task, since it copies short sentences well. But all that the
# decoder will ever know of the source must pass through the encoder's last state, 32 numbers, whether the sentence has
# three tokens or three hundred. Each new letter has to be packed in without disturbing the others. Look at the failed
# copies: they hold many of the right letters, in a muddled order. This is the *bottleneck*.
#
# A wider state and longer training would push the collapse further out, and real systems had both. But they showed the
# same shape of curve: the longer the sentence, the worse the translation.
#
# ## Let the decoder look back
#
# You would not translate a paragraph by reading it once, shutting the book and writing from memory. You would glance
# back at the part that you need. And the encoder did leave a state at every position, each with its own letter fresh
# in it. We have been multiplying all but one of them by 0.
#
# Bahdanau, Cho and Bengio (2015) let the decoder choose those weights, afresh at every step. It cannot simply pick one
# position, because a pick has no gradient. But lesson 06 gave us a soft way to choose: score the candidates, and take a
# softmax. Say that three states are $(1, 0)$, $(0, 1)$ and $(1, 1)$, and that they score 2, 1 and 0. The weights are
# 0.665, 0.245 and 0.090, and the context is
#
# $$0.665 \cdot (1, 0) + 0.245 \cdot (0, 1) + 0.090 \cdot (1, 1),$$
#
# which comes to $(0.755, 0.335)$: mostly the first state. The scores come from a small network that compares the
# decoder's state $s$, "what I need now", with each encoder state $h_j$, "what is here":
#
# $$e_j = \tanh(s W + h_j U)\, v \qquad\qquad \alpha = \mathrm{softmax}(e) \qquad\qquad
# \text{context} = \sum_j \alpha_j h_j.$$
#
# This is *attention*. $W$ and $U$ are `[D, D]`, and $v$ is `[D, 1]`. None of them depends on the sentence's length, yet
# the memory that they consult grows with it. Only one method of our model has to change. (The original also read the
# source in both directions, and had in place of the LSTM a simpler unit, which is the first exercise.)


# %%
class WithAttention(EncoderDecoder):
    def __init__(self) -> None:
        super().__init__()
        self.W, self.U, self.v = random_matrix(D, D), random_matrix(D, D), random_matrix(D, 1, size=0.5)

    def look(self, s: Tensor, states: Tensor) -> Tensor:
        scores = tanh((s @ self.W)[:, None] + states @ self.U) @ self.v  # [B, 1, D] + [B, n, D] -> [B, n, 1]
        return softmax(scores, axis=1)  # over the n positions of the source


assert np.allclose(softmax([2.0, 1.0, 0.0]).data @ [[1, 0], [0, 1], [1, 1]], [0.755, 0.335], atol=1e-3)

attentive = WithAttention()
train(attentive)
attentive_letters, attentive_whole = examine(attentive)
assert attentive_whole[10] < attentive_whole[3]
assert attentive_letters[9] > plain_letters[9] + 0.25 and attentive_whole[7] > plain_whole[7] + 0.3

# %% [markdown]
# The same batches, the same number of steps and the same size of state give a very different result. Let us draw both
# curves, and beside them the weights $\alpha$, to see where the decoder looked. (In an index, `...` stands for "all the
# other axes". `alpha @ np.arange(8)` is the weighted average of the positions 0 to 7, and `np.diff` subtracts each such
# average from the next.)

# %%
letters = sentences(200, 8, np.random.default_rng(3))
with no_grad():
    alpha = stack(attentive(letters)[1], axis=1).data[..., 0]  # [B, written, read]
in_step = (np.diff(alpha @ np.arange(8), axis=1) > 0).mean()
print(f"the centre of attention moves to the right in {in_step:.0%} of steps")
assert in_step > 0.75

fig, (curves, grid) = plt.subplots(1, 2, figsize=(9, 3.8), width_ratios=(5, 4))
for name, shares in [("last state only", plain_letters), ("with attention", attentive_letters)]:
    curves.plot(list(shares), [100 * share for share in shares.values()], "o-", label=name)
curves.set(title="The bottleneck", xlabel="letters in the sentence", ylabel="letters copied right (%)", ylim=(0, 104))
curves.legend(loc="lower left")
fig.colorbar(grid.imshow(alpha[0], cmap="Blues", vmin=0, vmax=1), label=r"weight $\alpha$")
labels = [LETTERS[i] for i in letters[0]]
grid.set(title="Where the decoder looks", xlabel="encoder state, after reading", ylabel="letter to be written")
grid.set(xticks=range(8), xticklabels=labels, yticks=range(8), yticklabels=labels)
figure(fig, "09_bottleneck", "Accuracy collapses with length unless the decoder attends; its gaze follows the source.")

# %% [markdown]
# Attention sags a little too: after so little training, it can still lose its place in the longest sentences. But it no
# longer has to hold them in its head.
#
# Each row of the grid is one step of the decoder, and adds up to 1. The dark band runs down the diagonal: the decoder
# moves along the source as it writes, like a finger under a line of text. The band is blurred, and need not be sharp,
# since each state also remembers the letters just before its own. We never told the decoder where to look. Looking in
# the right place lowered the loss, and the gradient did the rest.
#
# ## What is still wrong
#
# By 2016 the best translators were mostly of this kind: LSTMs with attention. Now look at the two `for` loops in our
# model. Step 7 cannot begin until step 6 has ended, even in training, when the whole sentence is known. A graphics card
# can do thousands of multiplications at once, but not if each is waiting for the one before.
#
# The encoder's job is to turn $n$ vectors of $d$ numbers into $n$ new ones that know about their surroundings. Section
# 4 of the paper compares three kinds of layer that can do it:
#
# - *Recurrence*, which we have met.
# - *Convolution*: each output is computed from a window of $k$ neighbouring inputs, with the same weights everywhere.
# - *Self-attention*: each position attends, as our decoder did, but to the positions of its *own* sentence. We borrow
#   the library's function for now; lesson 10 builds it.

# %%
from minitransformer.layers.attention import attention

WIDTH = 256  # d
W_x, W_h, W_left, W_here, W_right = (random_matrix(WIDTH, WIDTH) for _ in range(5))


def recurrence(x: Tensor) -> Tensor:  # each layer is [n, d] -> [n, d]
    states = [Tensor(np.zeros(WIDTH, np.float32))]
    for row in x @ W_x:
        states.append(tanh(row + states[-1] @ W_h))
    return stack(states[1:])


def convolution(x: Tensor) -> Tensor:  # k = 3
    padded = concatenate([np.zeros((1, WIDTH)), x, np.zeros((1, WIDTH))])
    return tanh(padded[:-2] @ W_left + x @ W_here + padded[2:] @ W_right)


def self_attention(x: Tensor) -> Tensor:
    return attention(x, x, x)


LAYERS = {"recurrence": recurrence, "convolution": convolution, "self-attention": self_attention}

# %% [markdown]
# Which inputs can affect which outputs? We can ask the engine: take the gradient of one output, and see where in the
# input it is not 0.

# %%
n = 12
fig, axes = plt.subplots(1, 3, figsize=(9, 3.7), sharey=True)
links = []
for ax, (name, layer) in zip(axes, LAYERS.items(), strict=True):
    reach = np.zeros((n, n), bool)
    for position in range(n):
        x = random_matrix(n, WIDTH)
        layer(x)[position].sum().backward()
        reach[position] = x.grad.any(axis=1)
    links.append(reach.sum())
    ax.pcolormesh(range(n), range(n), reach, cmap="Blues", vmin=-0.1, vmax=1.4, edgecolors="white")
    ax.set(title=name, xlabel="input position", aspect="equal", ylim=(n - 0.5, -0.5))
axes[0].set_ylabel("output position")
figure(fig, "09_reach", "One layer's reach: recurrence sees the past, convolution its neighbours, self-attention all.")
assert links == [n * (n + 1) // 2, 3 * n - 2, n * n]

# %% [markdown]
# A dark square means "can affect". Recurrence reaches the whole past, but by relay: news of the first token is
# rewritten $n$ times before it gets to the last. Convolution reaches only its neighbours, so distant words meet only
# in a tall stack of layers. Self-attention joins every pair directly. The paper calls the number of hops between two
# positions the *path length*. It matters because the gradient must come back the same way, and German can put a verb
# twenty words from its subject.
#
# Next, the waiting. We count the longest chain of operations in each layer's graph, each of which needs the result of
# the one before. No number of processors can shorten that chain.

# %%
from autograd.graph import topological_order


def longest_chain(y: Tensor) -> int:
    depth = {}
    for node in topological_order([y.node]):  # each node comes after its inputs
        depth[node] = 1 + max(depth.get(edge.source, 0) for edge in node.edges)
    return depth[y.node]


chains = {}
print("longest chain   n = 16    128   1024")
for name, layer in LAYERS.items():
    chains[name] = [longest_chain(layer(random_matrix(n, WIDTH))) for n in (16, 128, 1024)]
    print(f"{name:15}", *(f"{length:6}" for length in chains[name]))
assert chains["recurrence"] == [3 * n + 2 for n in (16, 128, 1024)]
assert len(set(chains["convolution"])) == len(set(chains["self-attention"])) == 1

# %% [markdown]
# The recurrent chain grows with the sentence, and the other two do not. Last, the amount of arithmetic, which we can
# read off the code. Recurrence and convolution multiply each of $n$ vectors by $d \times d$ matrices, so eight times
# the length means eight times the arithmetic. Self-attention compares $n^2$ pairs of vectors, at $d$ multiplications
# each, so for it eight times the length means 64 times the arithmetic.
#
# You have now worked out the paper's Table 1. $O(\ldots)$ means "grows in proportion to".
#
# | Layer | Arithmetic | Steps that must wait for each other | Longest path |
# |---|---|---|---|
# | self-attention | $O(n^2 d)$ | $O(1)$ | $O(1)$ |
# | recurrent | $O(n d^2)$ | $O(n)$ | $O(n)$ |
# | convolutional | $O(k n d^2)$ | $O(1)$ | $O(\log_k n)$ |
#
# The $\log_k n$ is for *dilated* convolutions, whose windows have gaps that widen from layer to layer; with plain
# windows it is $O(n / k)$. The paper has a fourth row too, for self-attention restricted to a window. Its first row
# counts attention alone: the full layer of lesson 11 also multiplies each vector by $d \times d$ matrices.
#
# Self-attention wins or ties in the last two columns. It wins in the first whenever $n < d$, and a sentence has some 30
# tokens while the paper's $d$ is 512. Hence the bet in the title: keep the mend, and throw away the thing that it was
# mending.
#
# ## Exercises
#
# The library has neither of these. Write them with Tensor operations, and the engine will supply their gradients. Use
# the engine's `concatenate`, `sigmoid` and `tanh`, not NumPy's functions. A Tensor cannot be written into, as in
# `y[t] = ...`, so build each result from whole Tensors, as `convolution` above does.
#
# 1. `gru_cell` is the *gated recurrent unit* that Bahdanau's translator used. It has no separate cell, and only two
#    gates. The *reset* gate $r$ says how much of the old state the proposal may see, and the *update* gate $z$ how much
#    of the state to replace. With $[x, h]$ for two vectors joined end to end,
#
#    $$r = \sigma([x, h]\, W_r) \qquad z = \sigma([x, h]\, W_z) \qquad \tilde h = \tanh([x, r \odot h]\, W_h)$$
#
#    $$h_{\text{new}} = (1 - z) \odot h + z \odot \tilde h.$$
#
# 2. `dilated_convolution` is the layer behind that $\log_k n$. It has an odd number $k$ of matrices $W_0, \ldots,
#    W_{k-1}$, and its window is centred on position $t$. The positions that it reads, its *taps*, are `dilation` apart.
#    Positions beyond either end of the sentence count as zeros, and there is no $\tanh$. With $k = 3$ and dilation 4,
#
#    $$y_t = x_{t-4} W_0 + x_t W_1 + x_{t+4} W_2.$$
#
#    Three such layers, with dilations 1, 3 and 9, let each output see 27 positions.

# %%
exercises(9)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. Attention gave our decoder a way round the bottleneck. Why is doubling the size of the state not the same cure?
#    Which of the recurrent network's troubles did attention leave as it was?
# 2. With $d = 512$, compare a layer of self-attention with a recurrent layer, on a sentence of 30 tokens and on a book
#    of 100,000. Which does less arithmetic in each case? Why is that not the whole story of which is faster?
#
# ## The library's code
#
# There is no LSTM in the library: that is the point of the paper. Here is what took its place. Set it beside `look`,
# and you will find the same three steps: scores, softmax, weighted sum. But the small scoring network has shrunk to one
# matrix product, and there is no loop. Lesson 10 asks you to write this function, so you may prefer to leave it folded.

# %%
source(attention)

# %% [markdown]
# **To remember**
#
# - An encoder reads the source, and a decoder writes the target one token at a time. The Transformer keeps this plan.
# - One vector of fixed size between them is a bottleneck, which tightens as sentences grow.
# - Attention is a weighted sum of all the states, with weights from a softmax over learnt scores.
# - Recurrence makes each position wait for the last. Self-attention does not, at a cost that grows as $n^2$.
#
# Lesson 10 builds the paper's attention, and asks why its scores are divided by $\sqrt{d_k}$.
