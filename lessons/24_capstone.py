# %% [markdown]
# # 24. The capstone: your own Transformer
#
# So far you have filled in one function at a time, and the library has held them together. Now the library steps back.
# You get a nearly empty file, and write the whole encoder-decoder in it, with its training loop and its search. It
# takes 100 to 200 lines and an afternoon or two. At the end, code that is all yours translates real sentences.
#
# You may use the engine, `Module`, `Adam`, and the text that this lesson hands you. You may copy from your own answers
# to the exercises. You may not call the library's model or any of its layers.
#
# **In the paper:** all of section 3, and sections 5.3 and 5.4. This lesson leans on lessons 10 to 16, and on no later
# one, though lesson 23 will help when something goes wrong.
#
# ## Predict
#
# Your model will choose among 1,000 pieces. Its embedding table has a row of 64 numbers for each, and, as in lesson 12,
# the same table turns the decoder's last vectors into logits. Suppose that you fill it with random numbers whose
# *spread*, or standard deviation, is 1. Before any training, is the loss nearer to **1**, **7** or **25**?
#
# ## The text
#
# `load_text` gives sentence pairs that are already cut into pieces, as in lesson 08. A sentence is a plain list of ids,
# and its last id is always `END`, which is 0. Both languages share one vocabulary.

# %%
import math

import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, log_softmax, softmax, where
from lessons.show import exercises, figure, source
from lessons.text import END, load_text
from minitransformer import Module
from minitransformer.optim import Adam

text = load_text("synthetic")
print(f"{len(text.train.sources):,} pairs, {text.vocab_size:,} pieces")
short = [i for i, target in enumerate(text.train.targets) if len(target) < 9]
for ids in text.train.sources[short[0]], text.train.targets[short[0]]:
    print(ids, text.tokenizer.decode(ids), sep="\n    ")
    assert ids[-1] == END

# %% [markdown]
# There is no id for the start of a sentence, and none for padding. `END` can serve as both. The decoder's input for the
# target `[a, b, END]` is then `[END, a, b]`: the same length, shifted right, as in lesson 11.
#
# ## What you write
#
# The checks know only four names. Everything behind them is yours to design.
#
# | Name | What it does |
# |---|---|
# | `Transformer(vocab_size)` | Makes a model with random weights. `model(sources, targets)` gives the logits. |
# | `loss(model, sources, targets)` | The mean cross-entropy of the targets' tokens, as a Tensor. |
# | `train(model, sources, targets, epochs)` | Trains the model. An *epoch* is one pass over all the pairs. |
# | `translate(model, sources)` | A list of ids for each source, by greedy search. |
#
# `sources` and `targets` are lists of sentences, of any lengths. For $B$ pairs whose longest target has $T$ tokens, the
# logits are $[B, T, V]$, where $V$ is the size of the vocabulary. Row $t$ scores every piece as the target's token $t$,
# having read only the tokens before it. So the model does the padding and the shifting itself.
#
# Here is the paper's Figure 1 as a list. $S$ is the length of the longest source, and $d$ is how many numbers stand for
# a token. Sizes that work well are $d = 64$, $h = 4$ heads, $d_{ff} = 256$, and 2 layers on each side.
#
# | Part | What happens | Shape | Lesson |
# |---|---|---|---|
# | Embed the source | `table[ids]` times $\sqrt d$, plus the sinusoids | $[B, S, d]$ | 12 |
# | Each encoder layer | Self-attention, then feed-forward | $[B, S, d]$ | 11, 13 |
# | Embed the shifted target | As for the source | $[B, T, d]$ | 11, 12 |
# | Each decoder layer | Causal self-attention, cross-attention to the encoder, feed-forward | $[B, T, d]$ | 11, 14 |
# | Every attention | In each head, $\text{softmax}(QK^T / \sqrt{d_k})\,V$, where $d_k = d / h$ | | 10, 11 |
# | Every feed-forward | A linear layer up to $d_{ff}$ numbers, a ReLU, and another back to $d$ | | 13 |
# | Around every sub-layer | `x = norm(x + sublayer(x))`, each with a norm of its own | | 13 |
# | The logits | Multiply by the table, transposed | $[B, T, V]$ | 12 |
#
# In lesson 11 you cut one sentence into heads. For $B$ sentences of $L$ tokens, where $L$ is $S$ or $T$, the cut is
# `x.reshape(B, L, h, d // h).swapaxes(1, 2)`, which gives $[B, h, L, d_k]$. Reshaping straight to that shape raises no
# error, but mixes the numbers of different tokens. To join the heads again, swap back first, and then reshape.
#
# In the exercises, the weights and the inputs were handed to you. Now four jobs are yours: keeping the weights, giving
# them their first values, padding the sentences, and the training loop. The next sections take them in turn.
#
# ## Keeping the weights
#
# Give each part a class, with `Module` as its base. Make its weights in `__init__`, and use them in `__call__`.
# `Module` then finds every Tensor among the attributes, also inside other Modules, lists, tuples and dictionaries. It
# needs no `super().__init__()`. Every weight needs `requires_grad=True`, gains and biases too.

# %%
rng = np.random.default_rng(0)


class Linear(Module):
    def __init__(self, inputs, outputs):
        first = rng.normal(0, 1 / math.sqrt(inputs), (inputs, outputs))
        self.W = Tensor(first.astype(np.float32), requires_grad=True)

    def __call__(self, x):  # [B, L, inputs] -> [B, L, outputs]
        B, L, inputs = x.shape
        return (x.reshape(B * L, inputs) @ self.W).reshape(B, L, -1)


class Pair(Module):
    def __init__(self):
        self.layers = [Linear(64, 256), Linear(256, 64)]


for name, p in Pair().named_parameters():
    print(name, p.shape, p.dtype)
assert len(Pair().parameters()) == 2

# %% [markdown]
# That `Linear` has two habits that save much time:
#
# - Its weights are float32, which is about twice as quick as NumPy's usual float64. A plain array, such as the
#   sinusoids, may be either, because it takes the type of the Tensor that it meets.
# - It reshapes `x` into one tall matrix. `x @ self.W` alone gives the same numbers, but makes a separate product, and a
#   separate gradient of `W`, for each sentence. Do the same for the largest product, the one that makes the logits.
#
# ## Starting the weights
#
# A model that knows nothing should give every piece the same probability, and so have the loss $\ln 1000 = 6.9$. We can
# test your prediction without a whole model. The decoder's last norm leaves vectors whose numbers have a spread of
# about 1, so random vectors can stand in for them. We try a table with a spread of 1, and one with $1/8$.

# %%
states, answers = rng.standard_normal((500, 64)), rng.integers(0, 1000, 500)
first_loss = {}
for spread in (1, 1 / 8):
    logits = Tensor(states) @ rng.normal(0, spread, (1000, 64)).T
    first_loss[spread] = -log_softmax(logits)[np.arange(500), answers].mean().item()
    print(f"table {spread:5.3f}, logits {logits.data.std():.1f}, loss {first_loss[spread]:4.1f}")
assert 23 < first_loss[1] < 29 and 6.9 < first_loss[1 / 8] < 7.7

# %% [markdown]
# It is about **25**. A logit is a sum of 64 products, so its spread is $\sqrt{64} = 8$, as a score's was in lesson 10.
# The model is very sure of pieces that it picked at random. Start the table with a spread of $1 / \sqrt d$, and every
# other matrix with $1 / \sqrt{\text{inputs}}$. Gains start at 1, and biases at 0.
#
# The first loss is the cheapest test that there is. Look at it whenever you build a model.
#
# ## Padding
#
# The sentences of a batch differ in length, but an array's rows cannot. So fill each sentence up to the length of the
# longest, which is called *padding*. Keep a second array, which says where the real tokens are. Make it from the
# lengths: `ids != END` would also hide each sentence's true end, and the model would never learn to stop.

# %%
sentences = [[7, 8, 9, 5, END], [4, END], [6, 3, END]]
lengths = np.array([len(sentence) for sentence in sentences])
ids = np.array([sentence + [END] * (lengths.max() - len(sentence)) for sentence in sentences])
real = np.arange(lengths.max()) < lengths[:, None]  # [B, L]
print(ids, real.astype(int), sep="\n\n")

# %% [markdown]
# Padding must be kept out of three places.
#
# 1. **Attention to the source,** both in the encoder and from the decoder. The scores are $[B, h, \text{queries},
#    \text{keys}]$, so the mask `real[:, None, None, :]` hides the padded keys from every head and every query.
# 2. **The decoder's self-attention.** The causal mask does this for free, since padding comes after every real token.
# 3. **The loss.** Take the mean over the real tokens only. A Tensor can be indexed by an array of True and False, so
#    `logits[real]` is $[N, V]$, with a row for each of the targets' $N$ real tokens. `ids[real]` is their answers, and
#    the rest is lesson 06's cross-entropy. Write it yourself, with or without label smoothing.
#
# Hide keys, and never queries. A query with every key hidden would divide 0 by 0, and one `nan` spreads to all the
# weights. Let the padded rows compute their nonsense; nothing reads them.

# %%
scores = Tensor(np.zeros((3, 1, 5, 5)))  # equal scores, so that the weights show only the mask
masks = {"source padding": real[:, None, None, :], "causal": np.tri(5, dtype=bool)}
fig, axes = plt.subplots(2, 3, figsize=(6.5, 4.4))
for row, (name, mask) in zip(axes, masks.items(), strict=True):
    weights = softmax(where(mask, scores, -np.inf)).data
    for b, ax in enumerate(row):
        ax.imshow(weights[b, 0], cmap="Blues", vmin=0, vmax=0.6)
        ax.axhspan(lengths[b] - 0.5, 4.5, color="white", alpha=0.75, linewidth=0)
        ax.set(title=f"{lengths[b]} real tokens", xlabel="key", ylabel=f"{name}\nquery" if b == 0 else "")
        ax.set(xticks=range(5), yticks=range(5))
        assert not weights[b, 0, : lengths[b], lengths[b] :].any()
figure(fig, "24_masks", "Under either mask, no real query gives any weight to padding. Padded rows are drawn faintly.")

# %% [markdown]
# ## The loop
#
# Here is a whole training loop, around a model too simple to translate: it guesses each German piece from the one
# before. Yours can have the same shape. The rate rises for a fifth of the steps, which is lesson 15's warm-up, and then
# falls to 0. Work out the number of steps from `epochs`, because the checks ask for both short runs and long ones.

# %%
guesses = Tensor(np.zeros((text.vocab_size, text.vocab_size), np.float32), requires_grad=True)
optimizer = Adam([guesses])
targets, epochs, size, peak = text.train.targets[:1000], 2, 32, 0.3

step, steps, losses = 0, epochs * math.ceil(len(targets) / size), []
for _ in range(epochs):
    order = rng.permutation(len(targets))
    for start in range(0, len(order), size):
        batch = [targets[i] for i in order[start : start + size]]
        step += 1
        optimizer.lr = peak * min(step / (0.2 * steps), (steps + 1 - step) / (0.8 * steps))
        optimizer.zero_grad()
        before, after = np.concatenate([[END, *target[:-1]] for target in batch]), np.concatenate(batch)
        loss = -log_softmax(guesses[before])[np.arange(len(after)), after].mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
print(f"loss {losses[0]:.2f} at first, and {losses[-1]:.2f} after {steps} steps")
assert math.isclose(losses[0], math.log(1000), rel_tol=1e-4) and losses[-1] < 4

# %% [markdown]
# A Transformer needs a far lower peak rate: about 0.004 at $d = 64$, and half of that at $d = 128$. Padding is wasted
# work, so training is quicker if each batch has sentences of similar length, and the batches come in a random order.
#
# ## The search
#
# `translate` is lesson 16's greedy search, on a whole batch. Suppose that the model has written `[a, b]` for one
# source. This chooses its next token:
#
# ```python
# logits = model([source], [[a, b, END]])  # [1, 3, V]
# best = logits.data[0, -1].argmax()
# ```
#
# The last row has read only `a` and `b`. The `END` just holds the place of the token to be chosen, and the shift to the
# right drops it. At the start nothing is written, so the target is `[END]`.
#
# Do this inside `with no_grad():`, for all the sources at once. Stop when every sentence has written `END`, or after
# twice the longest source's length and 10 more steps. Then cut each sentence after its own first `END`.
#
# ## Exercises
#
# `python -m lessons start capstone` writes `workspace/capstone.py`. The check goes through six stages, and stops at the
# first that fails. The first four need only `Transformer` and `loss`, and take a few seconds. They are worth running on
# any new model that you build.
#
# A model can learn a few sentences with a formula missing, and only do worse on real text. So before the fifth stage
# trains your model, it follows one pair through the engine's graph, and looks for each of these:
#
# | Formula | How its absence shows |
# |---|---|
# | The division by $\sqrt{d_k}$ | The softmax is given $QK^T$ as it is, or divided by some other number. |
# | The ReLU | What a feed-forward network's second matrix reads is linear in what its first wrote. |
# | The positions | Two tokens change places, and attention gathers the same as before. |
# | The table's $\sqrt d$ | The positions start over three times as large as the embeddings. |
# | A residual connection | No way leads from the embeddings to the end of the stack without entering a sub-layer. |
# | A norm | A sub-layer reads a residual sum whose vectors differ in length. |
#
# The design is still yours. Norms before the sub-layers, another activation and learned positions all pass.
#
# The last stage trains your model for 3 epochs. If that is not enough, it trains a new one for 10.

# %%
exercises(24)

# %% [markdown]
# ### Then, real text
#
# Training on real text takes a quarter of an hour or more, so you will want to keep the result. `state_dict()` gives a
# Module's weights as a dictionary of arrays, which NumPy can save, and `load_state_dict` copies them into a new model
# of the same sizes. For a sentence of your own, `text.tokenizer` turns words into ids and back.
#
# Put this at the end of your file. The `if` matters: the check imports your file, and should not wait for the training.
#
# ```python
# if __name__ == "__main__":
#     import sys
#     from pathlib import Path
#
#     from lessons.text import load_text
#
#     text = load_text("multi30k-en-de")  # 29,000 captions, downloaded once
#     model = Transformer(text.vocab_size)
#     saved = Path(__file__).with_suffix(".npz")
#     if sentences := sys.argv[1:]:
#         model.load_state_dict(np.load(saved))
#         for ids in translate(model, text.tokenizer.encode_all(sentences)):
#             print(text.tokenizer.decode(ids))
#     else:
#         train(model, text.train.sources, text.train.targets, epochs=5)
#         np.savez(saved, **model.state_dict())
#         sources, translations = text.valid.sources, []
#         for start in range(0, len(sources), 50):
#             translations += translate(model, sources[start : start + 50])
#         print("BLEU", text.bleu(translations, text.valid.targets))
# ```
#
# Run alone, the file trains the model and saves it as `workspace/capstone.npz`, in place of any earlier one. Given
# sentences, it loads that and translates them:
#
# ```text
# python workspace/capstone.py
# python workspace/capstone.py "A dog runs on the beach." "Two men are playing chess."
# ```
#
# The model has read only captions of photographs, so it does best on sentences like those. Its vocabulary needs no
# saving, because `load_text` makes the same one each time, for as long as you keep the same `sentencepiece`.
#
# Have `train` print the loss now and then, so that you can see it fall. BLEU is lesson 17's measure of a translation,
# from 0 to 100. Aim for 25. It helps to have $d = 128$, dropout of 0.1 and label smoothing. The check wants dropout off
# in `model(sources, targets)`, so give that call a further argument, such as `p=0`, which only `train` sets. Choose
# your settings on `text.valid`, and score `text.test` once, at the end.
#
# When you have finished, or are truly stuck, `python -m lessons solution capstone` prints ours.
#
# ## Questions to answer in writing
#
# 1. Your model passes `one_batch`, so it can learn six pairs by heart. Name a fault that would get through that stage,
#    but is caught by an earlier one. Why does learning by heart not show it?
# 2. A friend forgets to hide the source's padding. Her batches always hold sentences of nearly equal length, and her
#    training loss looks fine. When will she notice, and what will she see?
#
# ## The library's code
#
# Compare your model with the library's when you have finished. It computes the same things, but lays a batch's
# sentences end to end, and so needs no padding. Its embedding table and its loss are in its base class, `Model`.

# %%
from minitransformer import Transformer
from minitransformer.base import Model

source(Module, Transformer, Model)

# %% [markdown]
# To remember:
#
# - Check a new model in this order: the first loss, the future, padding, gradients, one batch, and then a long run.
# - Tell padding by lengths. Hide it as a key, and leave it out of the loss.
# - A whole Transformer, with its training and its search, fits on a few pages.
#
# Lesson 25 sets our solution beside the same file in PyTorch. Lesson 26 turns yours into a chat model.
