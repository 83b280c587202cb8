# %% [markdown]
# # 20. Variations
#
# Why eight heads, and not one? Why sinusoids? The authors did not know either, so they changed one thing at a time,
# trained again, and wrote down the score. Such an experiment is called an **ablation**. It is how nearly everything
# about neural networks has been found out, and it is easy to do in a way that finds out nothing. When may we believe
# that a change has helped?
#
# **In the paper:** section 6.2 and Table 3. This lesson leans on lessons 11 (heads), 12 (positions), 13 (the norm) and
# 15 (training).
#
# ## Predict
#
# 1. We train the very same model twice, on the same text, changing only the seed of its random numbers. Will the two
#    perplexities differ by something like 0.001%, 0.1% or 10%?
# 2. We halve the width of the model, or we give it one head in place of four. Which will hurt more?
#
# ## The knobs
#
# A setting that we choose, and that training does not learn, is called a *hyperparameter*. Table 3 has five groups of
# rows. Each is a field of `ModelConfig`, or of the trainer, and a flag of `train`.
#
# | Rows | What changes | The question |
# |---|---|---|
# | A | `heads`, with the total width fixed | Is it better to look at several places coarsely, or at one finely? |
# | B | `d_k` alone | How many numbers does it take to decide where to look? |
# | C | `layers`, `d_model`, `d_ff` | Is bigger better? |
# | D | `dropout`, `label_smoothing` | Does making the lesson harder help? |
# | E | `learned_positions` | Are the sinusoids needed, or would a table of learned vectors do? |
#
# Row B needs a word. So far each head has had $d_k = d_v = d_\text{model} / h$, but nothing requires it. Queries and
# keys meet only in a dot product, so they must match each other, and nothing else. Values are averaged, set side by
# side, and projected back by $W^O$. So with $d = d_\text{model}$, the shapes are
#
# $$W^Q, W^K : [d,\ h\,d_k] \qquad W^V : [d,\ h\,d_v] \qquad W^O : [h\,d_v,\ d]$$
#
# and each has a bias for every column. The paper prints 65 million parameters for base, and 58 million with
# $d_k = 16$. Let us see whether our reading of row B is theirs.

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source
from minitransformer import FAST_CPU, ModelConfig, Trainer, Transformer
from minitransformer.sublayers import MultiHeadAttention

rng = np.random.default_rng(0)
usual, narrow = (MultiHeadAttention(ModelConfig(d_k=d_k), rng) for d_k in (64, 16))
print("W_Q:", usual.W_Q.shape, "becomes", narrow.W_Q.shape, "  W_V stays", narrow.W_V.shape)

saved = sum(p.size for p in usual.parameters()) - sum(p.size for p in narrow.parameters())
base = 65_110_016  # with a table of 40,960 rows, as lesson 14 found
left = base - 18 * saved  # six attentions in the encoder, and twelve in the decoder
print(f"{saved:,} fewer in each attention leaves {left:,}")
assert round(left / 1e6) == 58

# %% [markdown]
# It is. Row E is simpler still. In place of the formula for position $t$, the model adds row $t$ of a table that it
# learns, just as it learns the embeddings. The price is that the table has a last row, and no sentence can be longer.
#
# ## One run each
#
# Now we do as the paper did, in miniature: one layer, the synthetic grammar, and a second or so of training. The score
# is the **perplexity** on sentences that the model has not seen: $e$ to the power of the loss for a token. Lower is
# better, and 1 would be certainty.

# %%
from minitransformer.data.batching import Batches
from minitransformer.data.encoding import encode_text
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.data.tokenizer import Tokenizer
from minitransformer.optim import linear_schedule

texts = synthetic_corpus((2000, 150))
tokenizer = Tokenizer.train([side for pair in texts[0] for side in pair], 600)
train, valid = (encode_text(pairs, tokenizer, threads=1) for pairs in texts)
BASE, STEPS = ModelConfig(vocab_size=len(tokenizer), layers=1, d_model=32, heads=4, d_ff=64, dropout=0), 90


def perplexity(changes: dict, seed: int) -> float:
    """The seed decides the first weights, and the order of the sentences."""
    trainer = Trainer(Transformer(replace(BASE, **changes), FAST_CPU, seed), threads=1)
    batches, position = Batches(train, 250, seed), 0
    for step in range(STEPS):
        batch = batches.at(position)
        position += len(batch)
        trainer.step(batch, linear_schedule(step + 1, 0.008, 10, step / STEPS))
    return float(np.exp(trainer.validate(valid)))


ROWS = {
    "base": {},
    "one head": {"heads": 1},
    "half the width": {"d_model": 16},
    "learned positions": {"learned_positions": 64},
    "the secret ingredient": {},
}
results = {name: [perplexity(changes, seed)] for seed, (name, changes) in enumerate(ROWS.items())}
for name, (score,) in results.items():
    print(f"{name:22} {score:6.2f}   {100 * (score / results['base'][0] - 1):+5.1f}%")
assert results["the secret ingredient"] != results["base"]

# %% [markdown]
# That looks like a table from a paper, and it is tempting to explain every line. But look at the code for the last one.
# The secret ingredient is nothing at all. It is the base model again, and it differs only in its seed. Whichever way
# it fell, we could have told a story about why.
#
# A medical trial would call that row a placebo. It shows that a score is not a property of a design. It is one draw
# from all the scores that the design might get, and we cannot judge a difference until we know how far those spread.
#
# ## Several runs each
#
# So we run every row again, with new seeds.

# %%
SEEDS = 4
for row, (name, changes) in enumerate(ROWS.items()):
    results[name] += [perplexity(changes, seed=100 * again + row) for again in range(1, SEEDS)]
    print(f"{name}\n ", *(f"{score:6.2f}" for score in results[name]), f" mean {np.mean(results[name]):5.2f}")

same_design = results["base"] + results["the secret ingredient"]
spread = np.std(same_design, ddof=1) / np.mean(same_design)
print(f"The same design varies by {100 * spread:.1f}% from seed to seed.")
assert 0.02 < spread < 0.3

# %% [markdown]
# That answers the first question: something like 10%, though longer runs vary less. The figure is a **standard
# deviation**, the typical distance of a score from the mean.
#
# For $n$ scores $x_i$ with the mean $\bar x$, it is
#
# $$s = \sqrt{\frac{1}{n - 1} \sum_i (x_i - \bar x)^2}.$$
#
# (We divide by $n - 1$ because the scores lie a little closer to their own mean than to the true one. In NumPy,
# `ddof=1` asks for that.)
#
# Means are steadier than single scores. In lesson 10 we used the fact that when independent numbers are added, their
# variances add. A sum of $n$ scores therefore has the variance $n s^2$, and their mean has $s^2 / n$. The difference
# between two such means has twice that. So if two designs are really equally good, their means still differ, typically
# by
#
# $$\text{standard error} = s \sqrt{2 / n}.$$
#
# Luck seldom gives much more than two standard errors: about one time in twenty. We shall call anything smaller
# **noise**. Four seeds give only a rough $s$, so we take the average variance of all the rows.

# %%
s = np.sqrt(np.mean([np.var(scores, ddof=1) for scores in results.values()]))
noise = 2 * s * np.sqrt(2 / SEEDS)
change = {name: np.mean(scores) - np.mean(results["base"]) for name, scores in results.items()}
for name in list(ROWS)[1:]:
    print(f"{name:22} {change[name]:+6.2f}   {'beyond' if abs(change[name]) > noise else 'within'} {noise:.2f}")
assert change["half the width"] > max(noise, change["one head"])
assert abs(change["the secret ingredient"]) < change["half the width"] / 2

fig, ax = plt.subplots(figsize=(7.5, 3.2))
ax.axvspan(*(np.mean(results["base"]) + np.array([-noise, noise])), color="0.9", label="noise around base")
for y, scores in enumerate(results.values()):
    ax.plot(scores, [y] * SEEDS, "C0o", alpha=0.5, label=None if y else "a seed")
    ax.plot(np.mean(scores), y, "C1|", markersize=18, markeredgewidth=2.5, label=None if y else "their mean")
ax.set(xlabel="perplexity (lower is better)", yticks=range(len(ROWS)), yticklabels=list(ROWS), ylim=(4.5, -0.5))
ax.legend(loc="upper right")
figure(fig, "20_seeds", "Four seeds of each design. Halving the width lies far outside the band of noise around base.")

# %% [markdown]
# Halving the width is far outside the band, and that is the second answer. A mean inside the band does not show that a
# change does nothing. It shows that this experiment is too small to tell. And since the band narrows only as
# $1 / \sqrt{n}$, to see an effect half as large takes four times the runs.
#
# Three cautions remain.
#
# - **Many rows make luck likelier.** One comparison in twenty passes by chance, so a table of twenty rows will
#   probably hold one false finding. Run the winner again, with fresh seeds.
# - **The answer belongs to the budget.** Our models had ninety steps, so we have measured which learns *soonest*.
#   Dropout usually loses such a race, though it wins the paper's, where models train long enough to memorise.
# - **Choose on validation text.** Each choice that you make by a score flatters that score. This is why Table 3 uses
#   newstest2013, and keeps newstest2014 for the end.
#
# Now read Table 3 again. It gives one run for each row, which at 12 hours on eight GPUs is understandable. Two layers
# in place of six cost 2.1 BLEU, and no dropout costs 1.2: those are large. Learned positions cost 0.1, and the authors
# rightly call that "nearly identical". Whether 16 heads beat 4, by 0.3, the table alone cannot say.
#
# `python -m benchmarks.ablation` runs any of the rows with several seeds, and `docs/results.md` has some on Multi30k.
#
# ## Three more knobs
#
# The paper's translation models have none of these, but the authors' code soon took them up. `attention_dropout` drops
# attention weights after the softmax, and `relu_dropout` drops the hidden units of the feed-forward layer. `norm="pre"`
# is the pre-norm of lesson 13: each sub-layer reads a normalised copy of $x$, and its output is added to $x$ itself,
#
# $$x \leftarrow x + \text{Sublayer}(\text{LayerNorm}(x)).$$
#
# ## Exercises
#
# 1. `attention_parameters` counts the parameters of one multi-head attention, from the shapes at the top.
# 2. `pre_norm_layer` is an encoder layer with the norm before each of its two sub-layers.
# 3. `luck` judges a difference with no formula for the spread. If two designs were the same, it would not matter which
#    scores carried which name. So deal the scores into two groups of the same sizes, in every possible way, and count
#    how often the means differ by at least as much as they really did. That is called a **permutation test**.

# %%
exercises(20)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. You try 20 changes, once each, and the best beats the base model by two standard errors. What should you believe,
#    and what should you do next? Do you expect its lead to grow or shrink?
# 2. After 90 steps, with four seeds each, a model with dropout is clearly worse than one without. Another change lies
#    inside the band of noise. What has each result shown, and what has it not?
#
# ## The library's code
#
# One class, `Residual`, puts the norm after the sum or before the sub-layer. In `MultiHeadAttention`, look for $d_k$
# and $d_v$. Later ideas, such as rotary positions, RMSNorm, a sliding window and a mixture of experts, have a short
# file each in `minitransformer/variations/`.

# %%
from minitransformer.sublayers import Residual

source(ModelConfig, MultiHeadAttention, Residual)

# %% [markdown]
# To remember:
#
# - A score is a draw. Run the unchanged model with other seeds before you explain any difference.
# - Two means of $n$ runs differ by about $s \sqrt{2 / n}$ through luck alone.
# - An ablation answers for its own data, size and budget.
#
# Every variation so far has been a translator. Lesson 21 asks whether the same model can do something else.
