# %% [markdown]
# # 19. The paper
#
# You have now met every part of "Attention Is All You Need" but its experiment. The authors trained on 4.5 million
# pairs of sentences, and their base model scored 27.3 BLEU. What would it take for you to do the same, with the code
# that you have been reading? And how far should you believe the tables?
#
# One thing first. The library has the command for this experiment, but **we have not made the run**, and its GPU code
# has never run on a GPU. Every BLEU score in this lesson is the paper's, and every time for a GPU is the paper's or an
# estimate.
#
# **In the paper:** sections 5 and 6, with Tables 2, 3 and 4. Have it open beside you. This lesson leans on lessons 14
# (the parameters), 15 (shards), 17 (BLEU) and 18 (FLOPs).
#
# ## Predict
#
# 1. The base model took 12 hours on eight GPUs of 2016. How long would it take on the machine in front of you: a night,
#    a week, or months?
# 2. Suppose that one modern GPU can do the run in an hour. How long will eight of them take?
#
# ## The size of the job
#
# The data is **WMT14**, from a yearly contest in machine translation: the proceedings of the European Parliament, news
# commentary, and pages gathered from the web. The test set, *newstest2014*, is 3,003 sentences of news. The library's
# default settings are the paper's, so we can read the size of the job from them. To spare your memory, we count the
# parameters of one layer of each kind, and multiply.

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source
from minitransformer import FAST_CPU, PRESETS, ModelConfig, Noise, Packed, Pairs, Trainer, Transformer
from minitransformer.config import Limits, TrainingConfig

base, steps, batch_tokens = PRESETS["base"], Limits().steps, TrainingConfig().batch_tokens
sample = Transformer(replace(base, layers=1, vocab_size=1000), FAST_CPU)  # a slice of the base model, at full width
in_layers = sum(p.size for p in sample.parameters()) - sample.embedding.size
parameters = base.layers * in_layers + base.vocab_size * base.d_model
flops = 6 * parameters * steps * batch_tokens
print(f"{parameters:,} parameters, {steps:,} steps of {batch_tokens:,} target tokens: {flops:.1e} FLOPs")
assert parameters == 63_082_496 and 0.9e18 < flops < 1e18

the_papers = 12 * 3600 * 8 * 9.5e12  # seconds, times GPUs, times the FLOPs that it assumes for each in a second
print(f"Table 2's way of counting: {the_papers:.1e} FLOPs")
assert round(the_papers / 1e18, 1) == 3.3

# %% [markdown]
# About a billion billion. Table 2 says $3.3 \times 10^{18}$, and both are right: we counted the arithmetic that the
# model needs, and the paper counted what its GPUs could have done in the time. After lesson 18, you know where the
# difference goes.
#
# ## Just run it?
#
# Let us try. We time that slice of the base model on 250 random tokens, forward and backward, and scale up.

# %%
import timeit

rng = np.random.default_rng(0)
english, german = (Packed.of(rng.integers(1000, size=(10, 25))) for _ in range(2))
seconds = min(timeit.repeat(lambda: sample.loss(english, german, 0.1, Noise()).backward(), number=1, repeat=2))
rate = 6 * (in_layers + sample.embedding.size) * len(german.ids) / seconds
print(f"this machine trains at about {rate / 1e9:.0f} billion FLOPs a second")
print(f"one step would take {flops / steps / rate:,.0f} seconds, and the whole run {flops / rate / 86400:,.0f} days")

# %% [markdown]
# Those figures depend on the machine. For scale, at 100 billion FLOPs a second the run takes 110 days. It would fit in
# memory, thanks to shards, and it would survive restarts, thanks to checkpoints; but this is a job for a GPU.
#
# ## On one GPU
#
# From a copy of the project, with an NVIDIA card:
#
# ```
# python -m pip install -e ".[cuda13]"    # or cuda12, whichever version nvidia-smi shows
# python -m minitransformer.train --data multi30k-en-de
# python -m minitransformer.train --data wmt14-en-de --preset base
# ```
#
# Never begin with the long run. Multi30k comes first because it is quick, and `docs/results.md` tells you what it
# should score; `docs/gpu.md` describes a fuller check. The last command then does all of this, and you know why at each
# step:
#
# | It | Section | Lesson |
# |---|---|---|
# | downloads the text, and learns 37,000 pieces for both languages | 5.1 | 08 |
# | builds six layers a side, 512 wide, with 8 heads | 3 | 10 to 14 |
# | takes 100,000 steps of Adam, after a warm-up of 4,000 | 5.3 | 07, 15 |
# | uses dropout and label smoothing, each of 0.1 | 5.4 | 13, 06 |
# | averages the last five checkpoints | 6.1 | 17 |
# | translates newstest2014, with a beam of 4 and $\alpha = 0.6$ | 6.1 | 16 |
# | prints sacreBLEU, and BLEU in the paper's manner | 6.1 | 17 |
#
# Only the second of those scores can be compared with 27.3. One GPU takes the same steps as the paper's eight, since it
# can work through a batch in shards. While it runs, `python -m minitransformer.plot runs/wmt14-en-de-base` draws the
# curves, and you know what a loss that goes flat early means.
#
# ## On eight
#
# The usual way to use several GPUs is **data parallelism**. Each has a **worker**, a process with its own copy of the
# whole model, and each worker takes a share of every batch. The shares should be equal in work, since all must wait for
# the slowest. So the sentences are put in order of length, and dealt out like cards.
#
# Each worker then has a different gradient, and the copies must somehow stay the same. We might let each take its own
# step of Adam, and then average the weights. Or we might add up the gradients first, and let all take the same step.
# Does it matter? We can play all eight workers, one after another, and compare with one worker that has the whole
# batch.

# %%
from minitransformer.training.workers import Workers

small = ModelConfig(vocab_size=20, layers=1, d_model=16, heads=2, d_ff=32, dropout=0.0)
lengths = rng.integers(3, 30, size=64)
batch = Pairs(*(Packed.of(rng.integers(20, size=n) for n in lengths) for _ in range(2)))


def share_of(rank: int) -> Pairs:
    workers = Workers()
    workers.rank, workers.size = rank, 8  # a worker's number is called its rank
    return batch.select(workers.share(np.arange(len(batch)), lengths))


def first_step(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """What these sentences add to the batch's gradient, and how Adam would move the weights if that were all."""
    trainer = Trainer(Transformer(small, FAST_CPU), threads=1)
    before = trainer.weights.data.copy()
    trainer.step(pairs, lr=0.001, tokens=batch.tokens)
    return trainer.weights.grad, trainer.weights.data - before


whole_gradient, whole_move = first_step(batch)
gradients, moves = zip(*(first_step(share_of(rank)) for rank in range(8)), strict=True)
weights_error = np.linalg.norm(np.mean(moves, axis=0) - whole_move) / np.linalg.norm(whole_move)
gradient_error = np.linalg.norm(np.sum(gradients, axis=0) - whole_gradient) / np.linalg.norm(whole_gradient)
print("tokens for each worker:", *(share_of(rank).tokens for rank in range(8)))
print(f"averaging the weights: the move is {weights_error:.1%} away from one worker's")
print(f"adding the gradients:  the sum is {gradient_error:.1%} away from one worker's")
assert weights_error > 0.2 and gradient_error < 1e-3

# %% [markdown]
# It matters, because Adam's step is not in proportion to the gradient. If one worker's gradient for a weight is $+9$
# and another's is $-1$, their first steps are equal and opposite, and average to nothing. The true gradient is $+8$,
# and calls for a full step.
#
# So workers add their gradients, exactly as shards did in lesson 15. The operation that takes an array from each worker
# and leaves every worker with the sum is called an **all-reduce**. There is one in each step, between the backward pass
# and Adam, and that is all the mathematics there is to it. `mpiexec` is the program that starts the workers:
#
# ```
# mpiexec -n 8 python -m minitransformer.train --data wmt14-en-de --preset base
# ```
#
# ### Passing the gradients round
#
# If all seven others sent their gradients to worker 0, it would have seven times as much to receive as anyone has to
# send. A **ring** shares that out. Seat the $n$ workers in a circle, and cut each one's gradient into $n$ chunks. In
# every round, each worker sends one chunk to the next worker, and they all send different chunks.
#
# With three workers, follow chunk 0. Worker 0 sends its own to worker 1, which adds its own. In the next round worker 1
# sends that on to worker 2, which adds its own, and now has the full sum. In two more rounds the finished chunk goes on
# to worker 0 and then to worker 1, who simply copy it. Meanwhile chunks 1 and 2 have made the same journey, starting
# from workers 1 and 2. That is $2(n - 1)$ rounds, each with $1/n$ of the gradient. However many workers there are, none
# sends more than twice the size of its gradient.
#
# ### Eight times as fast?
#
# The GPUs' work divides by eight. Two things do not. One is the all-reduce. The other is Python, which has the same
# hundreds of kernels to launch in each step, however few tokens they are for. Python queues work while the GPU runs, so
# a step takes as long as the slower of those two, and then the all-reduce. Here is that reasoning as a formula, with
# three **assumed** figures for a fast modern GPU. Change them, and see what follows.

# %%
GPU_MS = 30  # assumed: one GPU's work on 25,000 tokens
PYTHON_MS = 20  # assumed: launching one step's kernels
BYTES_PER_MS = 200e6  # assumed: the link from one GPU to the next


def step_ms(gpus: int, tokens: int) -> float:
    all_reduce = 2 * (gpus - 1) / gpus * 4 * parameters / BYTES_PER_MS
    return max(GPU_MS * tokens / 25_000 / gpus, PYTHON_MS) + all_reduce


counts = np.arange(1, 9)
same_batch = [step_ms(1, 25_000) / step_ms(n, 25_000) for n in counts]
larger_batch = [n * step_ms(1, 25_000) / step_ms(n, n * 25_000) for n in counts]
print(f"on these assumptions one GPU needs {steps * step_ms(1, 25_000) / 60_000:.0f} minutes")
print(f"eight are {same_batch[-1]:.1f} times as fast, or {larger_batch[-1]:.1f} times with eight times the batch")
assert same_batch[-1] < 2 and larger_batch[-1] > 7  # remove this line when you change the assumptions

fig, ax = plt.subplots(figsize=(6.5, 3.6))
ax.plot(counts, counts, ":", color="0.5", label="the ideal")
ax.plot(counts, larger_batch, "o-", label="25,000 tokens for each GPU")
ax.plot(counts, same_batch, "o-", label="25,000 tokens among them all, as in the paper")
ax.set(xlabel="GPUs", ylabel="tokens a second, relative to one GPU", title="An estimate, not a measurement")
ax.legend()
figure(fig, "19_scaling", "By this estimate, more GPUs help little unless the batch grows with them.")

# %% [markdown]
# So the answer to the second question may be: not much less than an hour. On these assumptions, the batch that kept
# eight GPUs busy in 2017 is about enough for one today. To use eight well you must enlarge the batch and take fewer
# steps, and then it is no longer the paper's recipe. `docs/paper.md` has the commands, and what to install.
#
# ## Reading the tables
#
# Table 2 is the claim: better translations than any earlier model's, for a fraction of the training. Table 3 is more
# useful to us. It is an **ablation**, which changes one thing at a time to see what each is worth. Its scores are on
# the validation set, newstest2013, without averaging, which is why its base model has 25.8 and not 27.3.

# %%
TABLE_3 = {  # some of the paper's rows: BLEU on newstest2013
    "2 layers, not 6": 23.7,
    "d_model 256, not 512": 24.5,
    "no dropout": 24.6,
    "1 head, not 8": 24.9,
    "d_k 16, not 64": 25.1,
    "no label smoothing": 25.3,
    "32 heads, not 8": 25.4,
    "8 layers, not 6": 25.5,
    "learned positions": 25.7,
    "d_model 1,024, not 512": 26.0,
    "d_ff 4,096, not 2,048": 26.2,
    "the big model": 26.4,
}
change = np.array(list(TABLE_3.values())) - 25.8
fig, ax = plt.subplots(figsize=(7, 4))
ax.bar_label(ax.barh(list(TABLE_3), change, color=np.where(change < 0, "C1", "C0")), fmt="%+.1f", padding=3)
ax.axvline(0, color="black", linewidth=0.8)
ax.set(xlabel="change in BLEU from the base model's 25.8", xlim=(-2.4, 0.9), title="From the paper's Table 3")
figure(
    fig, "19_table_3", "In the paper's ablations, depth, width and dropout matter most, and the kind of position least."
)

# %% [markdown]
# Read it as lesson 17 taught you. Each row is a single score, with no error bar, so a few tenths may be luck. What
# stands out is that depth, width and dropout matter, that several heads beat one, and that the famous sinusoids do no
# better than a learned table. Two things in the full table deserve a look. Without label smoothing the perplexity is
# *better* and BLEU is worse, for smoothing teaches the model to be unsure, which the loss punishes and a search does
# not mind. And there is no row for the warm-up, the residuals or layer norm. You have run some of those experiments
# yourself.
#
# Table 4 puts the same architecture to a different task, finding the grammatical structure of English sentences, by
# writing each tree out as a sequence. It does well with hardly any tuning. That was the first hint of what came next:
# nothing in the Transformer is about translation.
#
# ## Where we depart from it
#
# No paper says everything, and to reproduce one is to make choices. These are the main ones. `docs/paper.md` has
# them all.
#
# | | The paper | Here |
# |---|---|---|
# | Batches | Sentences of similar length, to save padding | Drawn at random, since packed batches have none |
# | Pieces | Byte-pair encoding of text that was already split into words | The same on raw text, so nothing is lost |
# | First weights | Not stated | Small and random, so that each sub-layer starts by changing little |
# | Final weights | The average of the last checkpoints | The last one, unless others validate clearly better |
# | BLEU | Not stated; the authors' scripts split at hyphens | sacreBLEU, and the paper's kind labelled apart |
# | Parameters | 65 million | 63 million; lesson 14 accounts for the difference |
#
# So if you make the run, do not expect 27.3 to the decimal. Report what you got, with its signature, your settings and
# your hardware.
#
# ## Exercises
#
# 1. `deal` gives one worker its share of a batch. Every worker calls it separately, and they do not confer, so together
#    their answers must cover each sentence exactly once. `np.argsort` gives the indices that would sort an array, but
#    keeps equal lengths in their order only if you pass `kind="stable"`.
# 2. `ring_chunk` is the timetable of the ring: which chunk does a worker send in a given round? Draw the three workers
#    on paper first. The check runs a whole all-reduce by your timetable.

# %%
exercises(19)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. Eight workers could each take a step and then average their weights, or they could average their gradients and take
#    one step. Show that with plain SGD these are the same. Why are they not with Adam?
# 2. You repeat the base run, and get 26.6 BLEU where the paper has 27.3. Before you look for a bug, what would you
#    check about the two numbers? Give three things, and say how each could make a gap.
#
# ## The library's code
#
# `Workers` is all that the trainer knows of parallelism; this is the version for one worker, where most methods have
# nothing to do. With several, `sum` becomes the all-reduce. And here, last, is the model. It should hold no surprises.

# %%
source(Workers, Transformer)

# %% [markdown]
# To remember:
#
# - The base model is about $10^{18}$ FLOPs of training. Do such sums before you start a run.
# - Workers add their gradients, and all take the same step. More workers help only if each has enough to do.
# - A published number comes with a test set, a way of scoring, some luck, and choices that nobody wrote down.
#
# That is the paper's main experiment. If you have not yet run `python -m lessons train --data multi30k-en-de`, do: it
# is your own code, translating. The next three lessons are for its other experiments. Lesson 20 asks how the authors
# knew which parts mattered.
