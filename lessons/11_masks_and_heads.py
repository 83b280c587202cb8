# %% [markdown]
# # 11. Masks, heads and cross-attention
#
# Attention lets every word look at every other. A translator needs three things more. It must be kept from looking at
# certain words; it must ask several questions at once; and while it writes German it must consult the English. All
# three turn out to be equation 1 again, with different things fed into it.
#
# We begin with the first, because leaving it out causes the most deceptive bug in the subject. What happens if a model
# can see the word that it is being asked to predict?
#
# **In the paper:** sections 3.2.2 and 3.2.3, and the last sentence of section 3.1. This lesson leans on lesson 10, and
# on the loss of lesson 06.
#
# ## How a translator is trained
#
# A Transformer has two halves. The **encoder** reads the *source*, here an English sentence. The **decoder** writes the
# *target*, here the German, one word at a time: from the source and the words so far it predicts the next, until it
# predicts a special word, `<end>`, which is the EOS of lesson 08.
#
# In training we know the whole target already, so we need not wait for the model's own guesses. We give it the true
# words, shifted one place to the right, and ask for all its predictions in one go:
#
# | position | 0 | 1 | 2 | 3 |
# |---|---|---|---|---|
# | the decoder reads | `<start>` | der | hund | schläft |
# | and should predict | der | hund | schläft | `<end>` |
#
# This is called **teacher forcing**. The recurrent network of lesson 09 used it too, but still had to go through the
# positions one after another. With attention, a few large matrix products train them all at once.
#
# ## Predict
#
# We shall train a small Transformer in just this way, with the self-attention of lesson 10 in its decoder. Then we test
# it twice, on sentences that it has never seen. First with teacher forcing: what share of the next words does it get
# right? Then on its own, given only the English: what share of the sentences does it translate correctly?
#
# Write down two percentages.
#
# ## First attempt: let every word see every word
#
# The data are short sentences from the library's synthetic grammar, with a whole word for each token, all in lower
# case.
#
# Sentences differ in length, so they do not fit into a table. The library lays them end to end, and notes their lengths
# so that it can tell them apart again. It calls this `Packed`. Here are two sentences, of three token ids and of two:

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, no_grad, softmax
from lessons.show import exercises, figure, source
from minitransformer import FAST_CPU, ModelConfig, Module, Packed, Pairs, Trainer, Transformer
from minitransformer.data.grammar import synthetic_corpus

np.set_printoptions(precision=3, suppress=True)
two = Packed.of([[5, 6, 7], [8, 9]])
print("ids:", two.ids, " lengths:", two.lengths)
print("the second alone:", two.select(np.array([1])).ids)
assert two.ids.tolist() == [5, 6, 7, 8, 9] and two.lengths.tolist() == [3, 2]

# %% [markdown]
# Given that as its target, a model returns five rows of logits, one for each id, in the same order. That is all that we
# need of it today; lesson 14 shows why the library works this way. `Pairs` holds two of them, the sources and their
# targets, and its `select` picks out whole pairs by their numbers.

# %%
(corpus,) = synthetic_corpus((12_000,))
short = [(english, german) for english, german in corpus if len(english.split()) <= 6]
english = [sentence.lower().rstrip(".").split() for sentence, _ in short]
german = [[*sentence.lower().rstrip(".").split(), "<end>"] for _, sentence in short]

vocabulary = sorted({word for sentence in english + german for word in sentence})
id_of = {word: i for i, word in enumerate(vocabulary)}
pairs = Pairs(*(Packed.of([id_of[word] for word in sentence] for sentence in side) for side in (english, german)))
test, training = pairs.select(np.arange(200)), pairs.select(np.arange(200, len(pairs)))
print(f"{len(training)} pairs to train on, {len(test)} to test on, {len(vocabulary)} different words")

# %% [markdown]
# We borrow the library's Transformer, whose other parts are the business of the next three lessons, and take out its
# safeguard. A `Layout` tells attention which words may see which. The model is made of modules, and any of them can be
# replaced. So in the place of the decoder's self-attention we put one of our own. It calls the original, with a layout
# that says only "each sentence sees itself, all of it".
#
# We borrow its training too, which lesson 15 explains. `Trainer.step` is one round of lesson 07's loop, and
# `linear_schedule` gives it a learning rate. `@no_grad()` runs a whole function without recording a graph.

# %%
from minitransformer.layers.packing import Layout
from minitransformer.optim import linear_schedule


class Unmasked(Module):
    def __init__(self, attention):
        self.attention = attention

    def __call__(self, x, memory, layout):
        see_everything = Layout(layout.query_lengths, layout.key_lengths, causal=False)
        return self.attention(x, memory, see_everything)


@no_grad()
def next_word_accuracy(model):
    return (model(test.source, test.target).data.argmax(-1) == test.target.ids).mean()


def train(with_mask, steps=300):
    """Return the trained model, and its accuracy under teacher forcing after every 25 steps."""
    model = Transformer(ModelConfig(len(vocabulary), layers=1, d_model=32, heads=4, d_ff=64, dropout=0), FAST_CPU)
    if not with_mask:
        model.decoder[0].self_attention = Unmasked(model.decoder[0].self_attention)
    trainer, rng, curve = Trainer(model, label_smoothing=0, threads=1), np.random.default_rng(0), {}
    for step in range(1, steps + 1):
        batch = training.select(rng.integers(len(training), size=48))  # 48 pairs, drawn at random
        trainer.step(batch, linear_schedule(step, peak=0.02, warmup=40, progress=step / steps))
        if step % 25 == 0:
            curve[step] = next_word_accuracy(model)
    return model, curve


# %% [markdown]
# Training takes a few seconds.

# %%
unmasked, unmasked_curve = train(with_mask=False)
print(f"next words right, on unseen sentences: {next_word_accuracy(unmasked):.1%}")
assert next_word_accuracy(unmasked) > 0.95

# %% [markdown]
# Superb, and on sentences that it has never seen, so this is not learning by heart. Now for the second test. The model
# writes a word, reads what it has written, and writes the next.


# %%
@no_grad()
def translate_and_score(model, longest=8):
    """Translate the test sentences, print a few, and return the share that are exactly right."""
    written = np.zeros((len(test), longest), int)
    for t in range(longest):
        # The model shifts its target to the right, so it reads <start> and words 0 to t - 1, but not the blank at t.
        logits = model(test.source, Packed.of(written[:, : t + 1])).data.reshape(len(test), t + 1, -1)
        written[:, t] = logits[:, t].argmax(-1)
    outputs = [" ".join(vocabulary[i] for i in row).split("<end>")[0].split() for row in written]
    for i in range(3):
        print(f"{' '.join(english[i])}\n   wanted: {' '.join(german[i][:-1])}\n   wrote:  {' '.join(outputs[i])}")
    right = np.mean([output == german[i][:-1] for i, output in enumerate(outputs)])
    print(f"sentences right: {right:.1%}")
    return right


unmasked_right = translate_and_score(unmasked)
assert unmasked_right < 0.1

# %% [markdown]
# Nonsense. How do your two numbers compare?
#
# Look again at the table of teacher forcing. Position 1 should predict "hund", and "hund" is sitting in the input at
# position 2, in plain view. Translating is hard and copying from your right-hand neighbour is easy, so gradient descent
# taught the model to copy. When it writes on its own there is no right-hand neighbour yet, and it is lost.
#
# This is called a **leak**, and test data cannot reveal it, because the test leaks in the same way. Here is a check
# that does, and that needs no training at all. Change a late word of the target, and see whether any *earlier*
# prediction moves.


# %%
@no_grad()
def effect_of_changing_word_3(model):
    """How far the logits move at each position. Word 3 is read at position 4, so 0 to 3 must not move."""
    one, changed = test.select(np.array([0])), test.target.select(np.array([0]))
    changed.ids[3] = id_of["katze"]
    return np.abs(model(one.source, one.target).data - model(one.source, changed).data).max(-1)


print("effect of changing word 3:", effect_of_changing_word_3(unmasked))
assert effect_of_changing_word_3(unmasked)[3] > 1

# %% [markdown]
# The first four numbers should be zero. Instead position 3, whose job is to predict word 3, changes its mind when we
# change the answer. It has been looking.
#
# ## The mask
#
# Position $i$ must see positions 0 to $i$ and no others. (It may see itself, since its own input is the *previous*
# word.) We write the rule as a **mask**: a table with the shape of the scores, `True` where the query of that row may
# see the key of that column. This one is a triangle, and is called *causal*, because under it the past can affect the
# future but not the reverse.
#
# How should we enforce it? Take a query with the scores (1, 2, 3), which may see only the first two keys. Here are
# three ideas. To test them, we also change the hidden score from 3 to 9, which ought to make no difference.
# (`np.where(condition, a, b)` takes `a` where the condition holds, and `b` elsewhere. In arithmetic, `True` counts as 1
# and `False` as 0.)

# %%
may_see = np.array([True, True, False])
ideas = {
    "set the score to 0": lambda scores: softmax(scores * may_see).data,
    "set the weight to 0": lambda scores: softmax(scores).data * may_see,
    "set the score to -inf": lambda scores: softmax(np.where(may_see, scores, -np.inf)).data,
}
verdicts = []
for name, weights_of in ideas.items():
    before, after = weights_of(np.array([1.0, 2.0, 3.0])), weights_of(np.array([1.0, 2.0, 9.0]))
    print(f"{name}\n  hidden score 3: {before}\n  hidden score 9: {after}")
    verdicts.append(before[2] == 0 and np.allclose(before, after))
assert verdicts == [False, False, True]

# %% [markdown]
# A score of 0 is an ordinary score: $e^0 = 1$, and the hidden word gets its share. Zeroing the weight comes too late:
# the hidden score has been in softmax's denominator, so it still leaks through the size of the other weights. But
# $e^{-\infty} = 0$. The hidden word gets nothing and takes nothing from the others, exactly as if it had not been
# written yet. So:
#
# $$S_{ij} = \begin{cases} q_i \cdot k_j / \sqrt{d_k} & \text{if } i \text{ may see } j \\ -\infty & \text{if not,}
# \end{cases}$$
#
# $$O = \text{softmax}(S)\,V.$$
#
# The backward pass needs no change. In lesson 10, $dS_{ij}$ had a factor $P_{ij}$ in front, and that is now zero.
#
# Now we train the same model, from the same first weights and on the same batches, with the mask in place.

# %%
masked, masked_curve = train(with_mask=True)
masked_right = translate_and_score(masked)
print(f"next words right: {next_word_accuracy(masked):.1%}")
print("effect of changing word 3:", effect_of_changing_word_3(masked))
assert masked_right > 0.5 and effect_of_changing_word_3(masked)[:4].max() < 1e-4
assert unmasked_curve[100] > masked_curve[100] + 0.05

fig, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.4), width_ratios=[2, 1])
for name, curve, share in [("no mask", unmasked_curve, unmasked_right), ("causal mask", masked_curve, masked_right)]:
    left.plot(list(curve), [100 * accuracy for accuracy in curve.values()], label=name)
    right.bar_label(right.bar(name, 100 * share), fmt="%.1f%%")
left.set(title="With teacher forcing", xlabel="training step", ylabel="next words right (%)", ylim=(0, 108))
right.set(title="On its own, after training", ylabel="sentences right (%)", ylim=(0, 108))
left.legend(loc="lower right")
figure(fig, "11_leak", "The unmasked model learns to predict next words sooner, but only the masked one translates.")

# %% [markdown]
# Now it translates, and changing word 3 moves nothing before position 4. Yet judged by the first plot, you would keep
# the broken model: it learns faster. When a training curve looks too good, make the model write something.
#
# Masks have a second use. To put sentences of different lengths into one array, we fill up the short ones with
# *padding*, and no word should attend to that. A padding mask hides whole columns, and is the same for every query.
# Where both masks are needed, a key must pass both: `causal & not_padding`.
#
# ## Several heads
#
# To choose between *der*, *die*, *den* and *dem* for "the", a translator needs two facts from two places: the gender of
# the noun, and the case that the verb demands. But a query has only one weight of 1 to share out. Could it give half to
# each?
#
# Let every word's value be two numbers, and suppose that we need the first number of word A and the second of word B.

# %%
half_each, only_a, only_b = np.array([0.5, 0.5]), np.array([1.0, 0.0]), np.array([0.0, 1.0])
fetched = []
for values in (np.array([[1.0, 0.0], [0.0, 1.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])):  # rows: word A, word B
    one_head = half_each @ values
    two_heads = np.array([only_a @ values[:, 0], only_b @ values[:, 1]])
    print(f"A = {values[0]}, B = {values[1]}\n  one average:         {one_head}\n  one for each column: {two_heads}")
    fetched.append((one_head.tolist(), two_heads.tolist()))
assert fetched == [([0.5, 0.5], [1, 1]), ([0.5, 0.5], [0, 0])]

# %% [markdown]
# The right answers are (1, 1) and (0, 0), and a single average gives the same blur for both. An average forgets which
# word said what. But if each *column* of the values may have weights of its own, both facts arrive intact.
#
# That is **multi-head attention**, or MHA. Cut the columns of $Q$, $K$ and $V$ into $h$ slices of
# $d_k = d_\text{model}/h$ columns each. Run equation 1 on each slice separately; each such run is a **head**. Lay the
# results side by side again, and multiply by one more learnt matrix, $W^O$, which lets what any head has found be
# written into any column:
#
# $$\text{head}_i = \text{Attention}(XW_i^Q,\; XW_i^K,\; XW_i^V),$$
#
# $$\text{MultiHead}(X) = \text{Concat}(\text{head}_1, \dots, \text{head}_h)\,W^O.$$
#
# Here $W_i^Q$ is the $i$-th slice of the columns of $W^Q$. Note that we slice *after* multiplying, so every head draws
# on the whole of each word's vector. The paper has $d_\text{model} = 512$ and $h = 8$, which is where $d_k = 64$ comes
# from. Eight narrow heads have just as many parameters as one wide head, yet in its Table 3 they score 25.8 BLEU
# against 24.9.
#
# No loop is needed. Attention treats any axes in front as separate problems, so we only have to move the heads to the
# front. For $L$ words:
#
# | step | shape |
# |---|---|
# | *project*: multiply by $W^Q$, $W^K$ or $W^V$ | $[L, d_\text{model}]$ |
# | reshape, to cut each row into $h$ slices | $[L, h, d_k]$ |
# | exchange the first two axes | $[h, L, d_k]$ |
# | attend, with scores of shape $[h, L, L]$ | $[h, L, d_k]$ |
# | exchange them back, and reshape | $[L, d_\text{model}]$ |
# | multiply by $W^O$ | $[L, d_\text{model}]$ |
#
# Here is the cutting, for three words and two heads. Each number's tens say which word it belongs to, and its units
# which column.

# %%
x = 10 * np.arange(1, 4)[:, None] + np.arange(4)  # [L, d_model] = [3, 4]
heads = x.reshape(3, 2, 2).swapaxes(0, 1)  # [h, L, d_k]
print(f"x:\n{x}\nhead 1:\n{heads[0]}\nhead 2:\n{heads[1]}")
assert np.array_equal(heads[0], x[:, :2]) and np.array_equal(heads[1], x[:, 2:])

# %% [markdown]
# Each head has every word, and half of the columns. (We count heads and layers from 1, as the paper and the library's
# pictures do, so head 1 is `heads[0]`.)
#
# ## Cross-attention: who asks, and who answers?
#
# The decoder has yet to look at the English. The encoder leaves one vector for each source word, together called the
# **memory**. So we have two sentences and three roles to fill. Which sentence gives the queries, which the keys, and
# which the values?
#
# You can work it out from the shapes. Keys and values come in pairs, so they must be from the same sentence. The output
# has one row for each *query*, and the decoder needs one row for each German position.

# %%
from minitransformer.layers.attention import attention

rng = np.random.default_rng(0)
target, memory = Tensor(rng.standard_normal((4, 8))), Tensor(rng.standard_normal((6, 8)))  # 4 German words, 6 English
print("queries from the target:", attention(target, memory, memory).shape)
print("queries from the memory:", attention(memory, target, target).shape)
assert attention(target, memory, memory).shape == target.shape

# %% [markdown]
# **The side that is being written asks; the side that is being read answers.** This is **cross-attention**, which the
# paper calls encoder-decoder attention. It needs no causal mask, because the whole source is known before the first
# word is written. That completes the Transformer's three uses of attention:
#
# | | queries from | keys and values from | hidden, besides padding |
# |---|---|---|---|
# | encoder self-attention | source | source | nothing |
# | decoder self-attention | target | target | later positions |
# | cross-attention | target | memory | nothing |
#
# Let us see all three at work in the course's toy model, which has two layers of four heads and knows the whole
# synthetic grammar. (If no earlier lesson has trained it, that happens now, once.)

# %%
from lessons.toy import toy_run
from minitransformer import load
from minitransformer.pictures.weights import attention_weights

seen = attention_weights(load(toy_run(), device="cpu"), "The man has seen a dog.")
print(seen.translation)
above_the_diagonal = np.triu(seen.decoder, k=1)  # the rest is set to 0
assert not above_the_diagonal.any() and np.allclose(seen.cross.sum(-1), 1, atol=1e-4)

uses = {
    "encoder": (seen.encoder, seen.source, seen.source),
    "decoder": (seen.decoder, seen.target, seen.decoder_input),
    "cross": (seen.cross, seen.target, seen.source),
}
fig, axes = plt.subplots(3, 4, figsize=(8.5, 7.6), sharey="row")
for row, (name, (weights, rows, columns)) in zip(axes, uses.items(), strict=True):
    for head, ax in enumerate(row):
        image = ax.imshow(weights[-1, head], cmap="Blues", vmin=0, vmax=1)
        ax.set_title(f"{name}, head {head + 1}")
        ax.set_xticks(range(len(columns)), columns, rotation=90)
        ax.set_yticks(range(len(rows)), rows)
    row[0].set_ylabel("query" if name == "encoder" else "query, about to write")
fig.supxlabel("key", fontsize=10)
fig.colorbar(image, ax=axes, shrink=0.4, label="weight")
figure(fig, "11_three_uses", "The four heads of the toy model's last layer, in encoder, decoder and cross-attention.")

# %% [markdown]
# Read each small picture row by row: a row shows where one query put its weight. In the top four, follow the row for
# "a". Its German depends on the noun and on the verb; does one head look at "dog", and another at "seen"? In the middle
# four, everything above the diagonal is blank. That is the mask. In the bottom four, find the row for *gesehen*, which
# German sends to the end of the sentence, and see which heads reach back for "seen".
#
# Nobody gave the heads their jobs. They differ because their random first weights did, so your pictures may not be
# quite like anyone else's, and some heads will have no job that you can name. The two pictures at the end of lesson 10
# show the same in a model that learnt from real text: look at them again, and see how differently its eight heads treat
# one word.
#
# ## Exercises
#
# 1. **`masked_attention`** is your attention of lesson 10, with a mask. The engine's `where(condition, a, b)` takes `a`
#    where the condition holds and `b` elsewhere, and broadcasts as NumPy's does. This function will train a real
#    translator in the course's finale, at the end of lesson 17.
# 2. **`multi_head_attention`** is a bug hunt. It runs, and every shape is right, but it has two faults. One shows only
#    with several heads; the other only in cross-attention. Try its way of cutting on the numbered `x` above.
# 3. **`window_mask`** makes a mask that the library does not have. The scores of $L$ words take $L^2$ numbers, so
#    models for very long texts often let each word see only itself and the few words before it. Compare a column of
#    positions, `np.arange(length)[:, None]`, with a row of them, and let broadcasting make the table.

# %%
exercises(11)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. A decoder has two layers, and only the *second* has a causal mask. Can it see the word that it must predict? Trace
#    the route, and describe a test that needs no training.
# 2. Eight heads of 64 columns have as many parameters as one head of 512. What can the eight do that the one cannot?
#    What does each of them give up?
#
# ## The library's code
#
# `attention` also copes with a query that may see no key at all, for which softmax would give 0 / 0. The "groups" in
# `multi_head` belong to packed batches, which lesson 14 explains.
#
# `MultiHeadAttention` is one class for all three uses: only `memory` and the layout differ. It makes the queries, keys
# and values, lets the heads attend, and multiplies by $W^O$. In the paper's model, its `self.attention` only hands them
# on to `multi_head`, and `kv_heads` is $h$.
#
# Where the code says `linear`, read `x @ W + b`. The library has each such formula in a plain version and in faster
# ones, and a set of them is called the *kernels*. When you call a model, it notes which kernels it uses.
# `current_call()` lets any module inside it read that note, so that the kernels need not be handed down as an argument
# from module to module.

# %%
from minitransformer.layers.attention import multi_head
from minitransformer.sublayers import MultiHeadAttention

source(attention, multi_head, MultiHeadAttention)

# %% [markdown]
# To remember:
#
# - Teacher forcing trains all positions at once, and the causal mask is what keeps it honest.
# - Mask the scores, with $-\infty$, before the softmax.
# - Heads are slices of the columns. Each has its own attention weights, so each can fetch from a different word.
# - Queries come from the side being written; keys and values from the side being read.
#
# One thing should puzzle you. The leaky model learnt to copy from "the next position", yet nothing in equation 1
# mentions positions. How did it know which word was next? That is lesson 12.
