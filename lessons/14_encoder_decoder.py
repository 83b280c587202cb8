# %% [markdown]
# # 14. The encoder-decoder
#
# You have now met every part of the Transformer. In this lesson we put them together, and follow one sentence from
# English ids to German logits. Then we test our understanding in the strictest way we can. The paper says that its base
# model has 65 million parameters. Can we say what every one of them is for?
#
# **In the paper:** section 3.1, Figure 1, and the last column of Table 3. This lesson leans on lessons 10 to 13.
#
# ## Predict
#
# The base model has 6 encoder layers and 6 decoder layers, vectors of $d = 512$ numbers, 8 heads, feed-forward networks
# of $d_{ff} = 2048$ units, and a vocabulary of about 37,000 tokens.
#
# The paper is called *Attention Is All You Need*. What share of the parameters belongs to attention: about **30%**,
# **60%** or **90%**?
#
# ## The whole machine
#
# Here is the paper's Figure 1, drawn again. Read it from the bottom up. In its shapes, $S$ is the number of tokens in
# the source, $T$ the number in the target, and $V$ the size of the vocabulary. The code is only drawing, and you may
# skip it.

# %%
from collections import Counter
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np

from autograd import no_grad
from lessons.show import exercises, figure, source

fig, ax = plt.subplots(figsize=(8, 6.2))


def arrow(*points):
    ax.plot(*zip(*points[:-1], strict=True), color="0.25", linewidth=1.2, zorder=1)
    ax.annotate("", points[-1], points[-2], arrowprops={"arrowstyle": "->", "color": "0.25", "shrinkA": 0})


def box(x, y, text, colour):
    ax.add_patch(plt.Rectangle((x - 1.4, y - 0.27), 2.8, 0.54, facecolor=colour, edgecolor="0.4", zorder=2))
    ax.text(x, y, text, ha="center", va="center", fontsize=9)
    arrow((x, y - 0.73), (x, y - 0.27))


def tower(x, side, name, reads, sublayers):
    ax.text(x, -1.05, reads, ha="center")
    box(x, 0, "embedding + position", "#f6dbe8")
    ax.add_patch(plt.Rectangle((x - 1.9, 0.42), 3.8, 2 * len(sublayers), color="0.95", zorder=0))
    ax.text(x + 2.1 * side, 0.42 + len(sublayers), f"{name} layer, N times", rotation=90, ha="center", va="center")
    for y, sublayer in zip((1, 3, 5), sublayers, strict=False):
        box(x, y, sublayer, "#cfe3f5" if sublayer == "feed-forward" else "#fbd9c0")
        box(x, y + 1, "add & norm", "#f5f0c8")
        arrow((x, y - 0.5), (x + 1.7 * side, y - 0.5), (x + 1.7 * side, y + 1), (x + 1.4 * side, y + 1))


tower(0, -1, "encoder", "source ids [S]", ["self-attention", "feed-forward"])
tower(5, 1, "decoder", "target ids, shifted right [T]", ["masked self-attention", "cross-attention", "feed-forward"])
box(5, 7, "logits [T, V]", "#f6dbe8")
arrow((0, 4.27), (0, 4.9), (2.5, 4.9), (2.5, 3), (3.6, 3))
ax.text(1.25, 5.05, "memory [S, d]:\nkeys and values", ha="center")
ax.set(xlim=(-2.4, 7.4), ylim=(-1.2, 7.4))
ax.axis("off")
figure(fig, "14_transformer", "The encoder and decoder side by side; the encoder's memory feeds cross-attention.")

# %% [markdown]
# The **encoder**, on the left, turns the $S$ tokens of the source into $S$ vectors. Each of its layers has two
# *sub-layers*. Self-attention lets the words consult one another, and then the feed-forward network works on each word
# alone. The arrows round the sides are the residual connections of lesson 13: "add & norm" adds a sub-layer's input to
# its output, and applies layer norm to the sum. What leaves the last layer is the *memory*: still one vector for each
# source token, but now one that knows its context.
#
# The **decoder** does the same for the $T$ positions of the target, with one more sub-layer. Its three steps are a
# translator's: *what have I written so far? what does the source say about what comes next? what do I make of that?*
# Every decoder layer reads the same memory, from the encoder's last layer, and that arrow is the only connection
# between the halves.
#
# The $N$ layers have the same design, but each has weights of its own.
#
# ## One sentence, step by step
#
# Let us walk through the picture with the course's trained toy model, which has $N = 2$ and $d = 64$. (If no earlier
# lesson has trained it, that happens now, once.) We call the encoder's sub-layers ourselves, so here is what each one
# takes.
#
# | Call | What it does |
# |---|---|
# | `layer.self_attention(x, x, layout)` | Makes queries from the first `x`, and keys and values from the second. |
# | `layer.feed_forward(x)` | Passes each row of `x` through the feed-forward network. |
# | `layer.residual_1(x, f)` | "Add & norm": the layer norm of `x + f(x)`. `residual_2` is the next such box. |
#
# The `f` that a residual is given must be a function of `x` alone. `layer.feed_forward` is one already, so we hand it
# over without calling it. Attention takes three arguments, so we wrap it:
# `lambda x: layer.self_attention(x, x, layout)` is a small function with no name, which takes `x` and returns what
# stands after the colon. Nothing is computed until the residual calls it.
#
# The `Layout` does the job of lesson 11's mask: it says which queries may see which keys. It takes a list of lengths,
# with one for each sentence of the batch. Our batch is one sentence, so `Layout([S], [S])` means that each of $S$
# queries sees all $S$ keys. `Packed.of` makes a batch from lists of token ids.

# %%
from lessons.toy import toy_run
from minitransformer import PLAIN, ModelConfig, Packed, Transformer, load
from minitransformer.layers.embedding import embedding, sinusoids
from minitransformer.layers.packing import Layout

translator = load(toy_run(), device="cpu")
model, tokenizer = translator.model, translator.tokenizer
english = Packed.of([tokenizer.encode("The man has seen the dog.")])
S, d = len(english.ids), model.config.d_model
everything = Layout(query_lengths=[S], key_lengths=[S])


def encoder_layer(layer, x):
    x = layer.residual_1(x, lambda x: layer.self_attention(x, x, everything))
    return layer.residual_2(x, layer.feed_forward)


x = embedding(model.embedding, english.ids) + sinusoids(np.arange(S), d)
for layer in model.encoder:
    x = encoder_layer(layer, x)
memory = x

print("source ids", english.ids.shape, "-> memory", memory.shape)
assert np.allclose(memory.data, model.encode(english).data, atol=1e-3)

# %% [markdown]
# That loop is the entire encoder. The decoder needs two layouts. In `causal`, each of the $T$ target positions sees
# itself and those before it. In `cross`, each sees all $S$ rows of the memory. Cross-attention is called like
# self-attention, but its keys and values come from the memory: `layer.cross_attention(y, memory, cross)`.
#
# We feed the decoder the true translation, shifted right as in lesson 11: to predict *Der Mann hat*, it reads `<start>`
# *Der Mann*. Here we call each decoder layer whole, because writing its inside is your first exercise.

# %%
german = Packed.of([tokenizer.encode("Der Mann hat den Hund gesehen.")])
T, previous = len(german.ids), german.shifted_right()
causal, cross = Layout([T], [T], causal=True), Layout([T], [S], cross=True)

y = embedding(model.embedding, previous) + sinusoids(np.arange(T), d)
for layer in model.decoder:
    y = layer(y, causal, memory, cross)
logits = y @ model.embedding.T

print("target ids", previous.shape, "-> y", y.shape, "-> logits", logits.shape)
for t, probabilities in enumerate(logits.softmax().data):
    best = tokenizer.decode([probabilities.argmax()]) or "<end>"
    print(f"{probabilities.max():4.0%} {tokenizer.decode(german.ids[:t])} [{best}]")
assert np.allclose(logits.data, model(english, german).data, atol=1e-3)
assert (logits.data.argmax(-1) == german.ids).mean() > 0.8

# %% [markdown]
# Each line is one row of the logits. It shows the German that this position was allowed to see, and then, in brackets,
# the token that the model finds likeliest to come next. That token's probability is at the left. All the rows were
# computed together, in a single pass. There is nothing else in a Transformer.
#
# ## First attempt at counting
#
# If that is so, we should be able to count the base model's parameters from the picture. An attention sub-layer has
# four $[d, d]$ matrices: $W^Q$, $W^K$, $W^V$ and $W^O$. Heads only slice them, so the number of heads does not matter.
# A feed-forward network has two matrices of $d \cdot d_{ff}$ numbers. And the picture has three pink boxes: the
# source's embedding, the target's embedding, and the product that makes the logits. Each needs a $[V, d]$ table.

# %%
N, V, d, d_ff = 6, 37_000, 512, 2048
attentions, feed_forwards = N + 2 * N, N + N  # in the encoder + in the decoder
matrices = attentions * 4 * d * d + feed_forwards * 2 * d * d_ff

print(f"with three tables: {matrices + 3 * V * d:11,}")
print(f"with one:          {matrices + V * d:11,}")
assert round((matrices + 3 * V * d) / 1e6) == 101 and round((matrices + V * d) / 1e6) == 63

# %% [markdown]
# 101 million is hopelessly wrong. What the picture does not show is that the three pink boxes are *the same table*.
# Lesson 12 used one table both to embed tokens and to make the logits. English and German share one vocabulary, so the
# source can use that table as well.
#
# That brings us down to 63 million, and now we are two million short. Perhaps it is the small things that we left out?
# Each matrix in a sub-layer has a bias, with a number for each of its columns. (The paper's formulas show none for
# attention's four, but the authors' first code has them, and so has ours.) Each "add & norm" has a gain and a bias, of
# $d$ numbers each. Positions, softmax and dropout have no parameters, and the logits have no bias.
#
# Let us ask the library, which can list its parameters by name. `ModelConfig()` holds the base model's sizes, and
# `replace` copies it with some of them changed. To save memory we build just one encoder layer and one decoder layer,
# and multiply by $N$.


# %%
def inventory(config):
    """The parameters in one encoder layer and one decoder layer, by the kind of sub-layer."""
    counts = Counter()
    for name, weights in Transformer(replace(config, layers=1, vocab_size=1)).named_parameters():
        if name != "embedding":  # the others are such as decoder.0.cross_attention.W_Q
            kind = next(kind for kind in ("attention", "feed_forward", "norm") if kind in name)
            counts[kind] += weights.size
    return counts


pair = inventory(ModelConfig())
parts = {kind: N * count for kind, count in pair.items()} | {"table": V * d}
total = sum(parts.values())
for kind, count in parts.items():
    print(f"{kind:13} {count:11,} {count / total:6.1%}")
print(f"{'total':13} {total:11,}\nof which biases and gains are {total - matrices - V * d:,}")
assert total == 63_082_496 and round(parts["attention"] / total, 1) == 0.3
assert max(parts, key=parts.get) == "feed_forward" and total - matrices - V * d < 100_000

# %% [markdown]
# There is the answer to your prediction: attention has about **30%** of the parameters, no more than the table, and the
# largest share belongs to the humble feed-forward networks. But the biases and gains come to less than a tenth of a
# million. We are still two million short.
#
# ## The missing two million
#
# Have we missed a part? Table 3 lets us play detective, because it also gives the sizes of models with 2, 4 and 8
# layers. If we had overlooked something inside a layer, our error would grow with the number of layers. All the sizes
# are in millions. "Ours" is our count with 37,000 tokens. The last column tests another suspect, by counting again with
# a larger vocabulary.

# %%
in_the_paper = {2: 36, 4: 50, 6: 65, 8: 80}  # layers: millions of parameters
print("layers  paper  ours  missing  V = 40,960")
for layers, millions in in_the_paper.items():
    ours, larger = ((layers * pair.total() + rows * d) / 1e6 for rows in (37_000, 40_960))
    print(f"{layers:6}  {millions:5}  {ours:4.1f}  {millions - ours:7.1f}  {larger:10.1f}")
    assert 1.5 < millions - ours < 2.5 and round(larger) == millions

big = N * inventory(ModelConfig(d_model=1024, heads=16, d_ff=4096)).total()
big_totals = [round((big + rows * 1024) / 1e6) for rows in (37_000, 40_960)]
print(f"The big model: 213 in the paper; ours {big_totals[0]} or {big_totals[1]}.")
assert N * pair.total() + 40_960 * d == 65_110_016 and big_totals == [214, 218]

# %% [markdown]
# The gap stays at about two million, give or take the paper's rounding. So our layers are right, and the difference
# lies in the one thing outside them, the table. Two million numbers are about 4,000 more rows of 512. And indeed the
# authors' first public code, tensor2tensor, fixes the English-German table at 40,960 rows. With that size the base
# model has 65,110,016 parameters, and all four lines round to the paper's figures.
#
# This is good evidence, though not proof: the paper gives its big model 213 million, and neither vocabulary gives us
# that. Expect 63 million when you build the base model with 37,000 tokens, and do not go looking for a bug.
#
# ## Many sentences at once
#
# Training takes hundreds of sentences at a step, and they differ in length. The usual answer is to pad them all to the
# longest, into an array of shape $[B, L, d]$ for $B$ sentences, and to mask the padding. But padding goes through every
# matrix product just as words do. How much is wasted on a batch from our synthetic grammar?

# %%
from minitransformer.data.grammar import synthetic_corpus

(corpus,) = synthetic_corpus((100,))
batch = Packed.of(tokenizer.encode(sentence) for sentence, _ in corpus)
padded = len(batch) * batch.lengths.max()
print(f"{len(batch.ids)} tokens in {padded} places: {1 - len(batch.ids) / padded:.0%} would be padding")
assert len(batch.ids) / padded < 0.7

# %% [markdown]
# The paper lessens the waste by putting sentences of similar length together. The library gets rid of it, by an
# observation that you can check against the picture: *every box but attention treats each row alone*. The table, the
# feed-forward networks and the norms neither know nor care which sentence a row belongs to. So lay the sentences end to
# end, as one matrix with a row for each real token, and keep their lengths beside it. That is a **packed** batch, the
# `Packed` that you met in lesson 11.
#
# Of course, we may not forget the lengths. Here we encode a sentence alone, then with a neighbour as if the two were
# one sentence, and then properly packed.

# %%
sentences = ["The dog sleeps.", "My cat has seen a bird.", "The children play."]
first, second, third = (tokenizer.encode(sentence) for sentence in sentences)
with no_grad():
    alone = model.encode(Packed.of([second])).data
    run_together = model.encode(Packed.of([first + second])).data[len(first) :]
    packed = model.encode(Packed.of([first, second])).data[len(first) :]

print(f"largest change in its memory, run together: {np.abs(run_together - alone).max():.4f}")
print(f"largest change in its memory, packed:       {np.abs(packed - alone).max():.4f}")
assert np.abs(run_together - alone).max() > 0.1 and np.allclose(packed, alone, atol=1e-3)

# %% [markdown]
# Run together, the sentence changes: it has been reading its neighbour, and its positions are wrong. Three things must
# respect the boundaries. Positions start again from 0 in each sentence. The shift to the right puts `<start>` before
# each sentence. And a query sees only the keys of its own sentence, which is what a `Layout` is for.
#
# We can draw a layout by running attention with it, and looking at the weights. The function returns only the weighted
# sums of the values, so we need a trick. For the values we take `np.eye`, the *identity matrix*, which has ones down
# its diagonal and zeros elsewhere. Key $j$ then hands over a 1 in column $j$ and nothing else, so attention's output is
# simply its weights. With queries and keys of zeros, all the scores are equal, so a weight is above zero just where a
# query may see a key.

# %%
from autograd import Tensor

source_lengths, target_lengths = [4, 6, 3], [5, 7, 3]
layouts = {
    "encoder": (Layout(source_lengths, source_lengths), "source", "source"),
    "decoder": (Layout(target_lengths, target_lengths, causal=True), "target", "target"),
    "cross": (Layout(target_lengths, source_lengths, cross=True), "target", "source"),
}
fig, axes = plt.subplots(1, 3, figsize=(8.5, 3.2))
for ax, (name, (layout, asks, answers)) in zip(axes, layouts.items(), strict=True):
    q, k = (Tensor(np.zeros((lengths.sum(), 1))) for lengths in (layout.query_lengths, layout.key_lengths))
    sees = PLAIN.multi_head(q, k, Tensor(np.eye(len(k))), layout, heads=1).data > 0
    assert sees[0, 0] and not sees[0, -1] and not sees[-1, 0]
    ax.pcolormesh(sees, cmap="Blues", vmin=-0.1, vmax=1.3, edgecolors="white", linewidth=0.5)
    ax.set(title=name, xlabel=f"key: row of the packed {answers}", ylabel=f"query: row of the packed {asks}")
    ax.set(aspect="equal", xticks=np.cumsum([0, *layout.key_lengths]), yticks=np.cumsum([0, *layout.query_lengths]))
    ax.invert_yaxis()
figure(fig, "14_packed", "Who may see whom in a packed batch of three sentences: a block for each sentence.")

# %% [markdown]
# Each sentence pair has its own dark block: a square in the encoder, a triangle in the decoder, and a rectangle between
# the two. One could use these pictures as masks, but in a large batch nearly all the scores would then be computed only
# to be hidden. So the library, inside attention and nowhere else, gathers sentences of similar length into small padded
# groups, applies the masked attention of lesson 11, and packs the results again.
#
# ## Exercises
#
# 1. **`decoder_layer`** is one decoder layer, the large grey box on the right of the first picture. You are given its
#    three sub-layers, and its three "add & norm" boxes as the picture draws them, with two arrows going in:
#    `layer.norm_1(x, output)` is the layer norm of `x + output`. So you call each sub-layer yourself, and need no
#    `lambda`. Think about where each attention gets its keys and values, and what each norm adds to.
# 2. **`count_parameters`** gives the exact size of any model, biases and gains included, by arithmetic alone. For the
#    base model you should get 63,082,496.
# 3. **`packed_mask`** makes the three pictures above as arrays, which the library never does.
#    `np.repeat(np.arange(len(lengths)), lengths)` labels each row with the number of its sentence.

# %%
exercises(14)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. You double one thing at a time in the base model: the number of heads, the length of the sentences, and $d$
#    together with $d_{ff}$. What does each do to the number of parameters, and why?
# 2. You change the last word of the source. Which rows of the logits can change? And which can change if you leave the
#    source alone, and change the third token of the target? Give the route in each case.
#
# ## The library's code
#
# You can now read the whole of `model.py`. The three lines of `DecoderLayer.__call__` are your first exercise, written
# with residuals. A `Stack` runs $N$ layers in turn. In `Transformer`, `Input` is the box "embedding + position", and
# `read` is our walk from the ids to the decoder's last `y`. Its base class, `Model`, owns the one table, and turns `y`
# into logits and a loss.
#
# No layer takes an argument for dropout or for the kernels. `with self.calling():` makes the note that `current_call()`
# reads, as in lessons 11 and 13, and it lasts until the indented lines end. In training, the note holds `noise`, which
# hands out dropout's keys. A layer that is called on its own, as ours were, uses the plain kernels and no dropout.
#
# Every module is named by the path that leads to it, such as `decoder.0.cross_attention`, and `print(model)` shows them
# all. By those names you can read a module's output, in `translator.trace(sentence).outputs`, or change it, with
# `model.editing`. `docs/looking-inside.md` shows how.

# %%
from minitransformer.base import Model
from minitransformer.model import DecoderLayer, EncoderLayer
from minitransformer.sublayers import Stack

source(EncoderLayer, DecoderLayer, Stack, Transformer, Model, Packed, Layout)

# %% [markdown]
# To remember:
#
# - An encoder layer is self-attention and a feed-forward network. A decoder layer has cross-attention between the two.
# - One table serves the source, the target and the logits.
# - Base has 63 million parameters with 37,000 tokens, and the feed-forward networks have the largest share.
# - Only attention mixes rows, so a batch can be sentences laid end to end.
#
# The machine is built, and all its numbers are random. How do we get it to learn? That is lesson 15.
