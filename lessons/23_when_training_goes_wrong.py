# %% [markdown]
# # 23. When training goes wrong
#
# A faulty training run seldom stops with an error. It runs to the end, prints its losses, and hands you a model that
# translates badly. You have a few curves and a few sentences. How do you work back from those to the cause?
#
# We begin with a failure that needs no bug at all. Then you will be given six runs, each with one fault planted in it,
# and nobody will tell you which. It is practice for lesson 24, where the faults will be your own.
#
# **In the paper:** section 5.4, and rows (D) of Table 3, which try the model with and without dropout. Of runs that
# failed, the paper says nothing. This lesson leans on lessons 07 (Adam), 11 (the causal mask), 12 (positions), 13
# (dropout), 15 (training) and 16 (greedy search). It trains four small models, so allow it half a minute.
#
# ## Predict
#
# We shall train a small Transformer on only 150 pairs of sentences, until it has read each about 130 times. Its loss on
# those pairs will fall almost to zero.
#
# 1. Meanwhile, what will its loss do on sentences that it has never seen: **keep falling**, **level off** or **rise**?
# 2. Here are three remedies: stop at the best moment; use dropout; use over thirty times as many pairs, but take no
#    more steps. Put them in order by how much they lower that loss, from the least to the most.
#
# ## Two losses
#
# The text is the short sentences of the synthetic English-German grammar, with one token for each word. Before any
# training we put 200 pairs aside. These are the **validation** pairs: the model is measured on them, but no gradient
# ever comes from them. Its loss per token on them is the **validation loss**, and its loss on pairs that it does learn
# from is the **training loss**. Training works only on the training loss, but the validation loss is the one that we
# care about.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import no_grad, softmax
from lessons.show import exercises, figure, source
from minitransformer import FAST_CPU, ModelConfig, Packed, Pairs, Trainer, Transformer
from minitransformer.data.grammar import synthetic_corpus
from minitransformer.optim import inverse_sqrt_schedule

(corpus,) = synthetic_corpus((20_000,))
short = [[side.lower().rstrip(".").split() for side in pair] for pair in corpus if len(pair[0].split()) <= 6]
words = ["<end>", *sorted({word for pair in short for side in pair for word in side})]
ids = {word: i for i, word in enumerate(words)}


def pack(sentences) -> Packed:
    return Packed.of([*(ids[word] for word in sentence), 0] for sentence in sentences)


pairs = Pairs(pack(english for english, _ in short), pack(german for _, german in short))
validation, many = pairs.select(np.arange(200)), pairs.select(np.arange(200, len(pairs)))
few = many.select(np.arange(150))
print(f"{len(many):,} pairs to train on, {len(validation)} for validation, {len(words)} different tokens")
assert len(many) > 30 * len(few)

# %% [markdown]
# Every run takes 600 steps of 32 pairs, from the same first weights. After each 20 steps we measure both losses, with
# dropout switched off, so that runs with and without it can be compared; `Trainer.validate` does that. Later runs will
# train on more pairs, but always on these 150 too, so we always measure the training loss on them. We also keep the
# model's predictions for the validation pairs, to look at its mistakes afterwards.

# %%
STEPS, BATCH, EVERY = 600, 32, 20
checked = np.arange(EVERY, STEPS + 1, EVERY)  # the steps at which we measure


def train(training: Pairs, dropout: float) -> dict:
    config = ModelConfig(len(words), layers=1, d_model=32, heads=4, d_ff=64, dropout=dropout)
    model, rng = Transformer(config, FAST_CPU, seed=0), np.random.default_rng(0)
    trainer = Trainer(model, label_smoothing=0, threads=1)
    run = {"training": [], "validation": [], "probabilities": []}
    for step in range(1, STEPS + 1):
        batch = training.select(rng.integers(len(training), size=BATCH))
        trainer.step(batch, inverse_sqrt_schedule(step, peak=0.01, warmup=40))
        if step % EVERY == 0:
            run["training"].append(trainer.validate(few))
            run["validation"].append(trainer.validate(validation))
            with no_grad():
                run["probabilities"].append(softmax(model(validation.source, validation.target)).data)
    return run


plain = train(few, dropout=0)
best = int(np.argmin(plain["validation"]))
print("step   training loss   validation loss")
for i in sorted({0, best, 14, 29}):
    print(f"{checked[i]:4}   {plain['training'][i]:13.2f}   {plain['validation'][i]:15.2f}")
assert plain["training"][-1] < 0.2 and checked[best] <= STEPS / 2
assert plain["validation"][-1] > plain["validation"][best] + 0.4

# %% [markdown]
# The validation loss falls, turns, and **rises**, while the training loss goes on down. This is **overfitting**: the
# model is fitting what is peculiar to its training pairs, at the expense of all others. It fails to *generalise*.
# Nothing is wrong with the code. We asked for a low loss on 150 pairs, and learning them by heart is one way to get it.
#
# Why should that make it *worse* on new sentences? Is it getting more of their words wrong? Let us compare the model at
# its best step with the model at its last.

# %%
wrong_share, sureness = [], []
for i in (best, -1):
    p = plain["probabilities"][i]  # [tokens, vocabulary]
    wrong = p.argmax(-1) != validation.target.ids
    wrong_share.append(wrong.mean())
    sureness.append(p.max(-1)[wrong].mean())
    print(f"step {checked[i]}: {wrong.mean():.0%} of its guesses are wrong; it is {sureness[-1]:.0%} sure of those")
assert wrong_share[1] < wrong_share[0] + 0.01 and sureness[1] > sureness[0] + 0.15

# %% [markdown]
# No, it gets no more of them wrong than before. But it has become far surer of its wrong answers. Once it has the
# training pairs right, the only way to a lower loss on them is to be ever more certain. It brings that certainty to new
# sentences, where the loss, $-\log p$ of the right word, punishes a confident mistake heavily.
#
# ## Three remedies
#
# **Early stopping** means watching the validation loss, keeping the weights from its lowest point, and giving up once
# it has not improved for a while. We can read its result off the run that we have. **Dropout**, from lesson 13, zeroes
# a random share of the model's numbers at each step, so that a pair never looks quite the same twice. We shall drop
# 0.3 of them. **More data** leaves less to be gained by learning any one pair by heart. Here are the other three runs.

# %%
runs = {
    "150 pairs": plain,
    "150 pairs, dropout": train(few, dropout=0.3),
    f"{len(many):,} pairs": train(many, dropout=0),
    f"{len(many):,} pairs, dropout": train(many, dropout=0.3),
}
print(f"{'':20}   training loss   validation loss   lowest validation loss")
for name, run in runs.items():
    losses = run["validation"]
    lowest = f"{min(losses):.2f} at step {checked[np.argmin(losses)]:3}"
    print(f"{name:20}   {run['training'][-1]:13.2f}   {losses[-1]:15.2f}   {lowest:>22}")

nothing, dropout, more_data, both = (run["validation"][-1] for run in runs.values())
stopped_early = min(plain["validation"])
assert more_data + 1 < dropout < stopped_early - 0.3 < nothing - 0.7
assert dropout > runs["150 pairs, dropout"]["training"][-1] + 1 and both > more_data + 0.05

# %%
fig, axes = plt.subplots(1, 4, figsize=(10.5, 3.2), sharey=True)
for ax, (name, run) in zip(axes, runs.items(), strict=True):
    ax.plot(checked, run["training"], label="training")
    ax.plot(checked, run["validation"], "--", label="validation")
    ax.set(title=name, xlabel="step", xlim=(0, STEPS))
    ax.grid(axis="y")
axes[0].annotate("stop here", (checked[best], stopped_early), (200, 2.1), arrowprops={"arrowstyle": "->"})
axes[0].set(ylabel="loss per token", ylim=(0, None))
axes[-1].legend()
description = "On 150 pairs the two losses part. Dropout narrows the gap; more pairs close it."
figure(fig, "23_overfitting", description)

# %% [markdown]
# So the order here is early stopping, dropout, more data.
#
# - Early stopping costs nothing, but it can only rescue the best model that the run passed through. "Best" here means
#   the lowest validation loss. As we saw, that model need not get the most words right.
# - Dropout makes a better run. The training loss falls more slowly, and the validation loss gets lower than it ever did
#   without. A wide gap remains, though. Dropout cannot supply what 150 pairs do not contain.
# - More data closes the gap, in the same number of steps.
#
# Now look at the last panel. With plenty of pairs there was no overfitting to cure, and dropout only slowed the
# learning: after 600 steps its validation loss is higher than the third run's. So look for the gap before you reach for
# the remedy. These are single runs of a tiny model, on a grammar that can be learnt perfectly. On real text, expect
# other numbers.
#
# One caution. Once you have used the validation pairs to choose a step or a rate of dropout, their loss flatters your
# choice a little. A score that you report should come from a third set, the **test** pairs, on which nothing was
# chosen.
#
# ## How to read a run
#
# Overfitting happens to correct code. To find a real fault we need a method, and it starts with knowing what a loss
# means. Two landmarks can be worked out before any training. A model that gives each of the $V$ tokens the same
# probability has a loss of $\log V$ (lesson 06). One that knows how common each word is, and nothing else, does a
# little better (lesson 15).

# %%
counts = np.bincount(many.target.ids)
shares = counts[counts > 0] / counts.sum()
even_loss, blind_loss = np.log(len(words)), -(shares * np.log(shares)).sum()
print(f"guessing evenly: {even_loss:.2f}    knowing how common each word is: {blind_loss:.2f}")
assert blind_loss < even_loss - 1

# %% [markdown]
# To get below the second landmark, a model must use its input. It has two inputs: the English sentence, and the German
# words so far. German alone tells it a good deal, such as that a noun follows an article. So a falling loss does not
# prove that the model reads the English.
#
# It pays to record a third curve, the **gradient length**. Just before each step, take every number in every
# parameter's `.grad`, add up their squares, and take the root. Then ask five questions, in this order.
#
# 1. **Where does the loss start?** It should be near $\log V$, or a little above. No step has been taken yet, so a bad
#    first loss is the fault of the model or the loss, and never of the optimiser.
# 2. **Where does it go?** Compare it with the landmarks, and with a run that you trust. A loss that is still falling
#    needs more or larger steps. One that has gone flat has learnt all that it can. One that climbs above where it
#    started is being harmed by its steps. And be suspicious of one that falls *faster* than it should.
# 3. **Do the two losses agree?** If only the training loss is low, the model has learnt its pairs by heart.
# 4. **What does the gradient length do?** A batch's gradient depends on the batch and the weights alone. So its length
#    should jitter from batch to batch, and be large only while the weights are bad. If both curves go wrong, note which
#    does so first.
# 5. **What does the model write?** Both losses are measured with teacher forcing (lesson 11): the decoder is handed the
#    true German. Only a translation shows what it can do alone. Is it German at all? Does it follow the English? Give
#    it two sentences that differ in one way only, and see whether the translations differ in that way.
#
# Then name one cause that explains *all* the answers, and think of a small experiment that could prove you wrong.
# Change one thing at a time.
#
# Here is a healthy run, to practise on. It has the settings of our third run above: all the pairs, and no dropout. Its
# training loss is now that of each step's own batch, as a training log would show it, so the curve is rougher. The code
# below only draws and prints, and you may skip it.
#
# Under the figure is a report. Its six columns stand for steps 1 to 100, 101 to 200, and so on. It gives the mean
# training loss and gradient length over those steps, and the validation loss after the last of them. Then come four
# sentences that the model never trained on, translated by greedy search with a limit of eight words.
#
# This run and the six after it were trained beforehand, and their records stored. `lessons/broken_runs.py` made them,
# so it holds the answers: leave it closed until you have done the exercise.

# %%
from matplotlib.ticker import FormatStrFormatter

from lessons.broken_runs import SAMPLES, stored_runs

records = stored_runs()
healthy = records.pop("healthy")
steps = np.arange(1, STEPS + 1)


def draw(record: dict, name: str, left, right) -> None:
    """The losses on the left and the gradient length on the right, each with the healthy run's in grey."""
    if record is not healthy:
        left.plot([0, *checked], healthy["validation loss"], color="0.75", label="healthy run")
        right.plot(steps, healthy["gradient length"], color="0.75", linewidth=0.8)
    left.plot(steps, record["training loss"], linewidth=0.8, label="training")
    left.plot([0, *checked], record["validation loss"], "--", label="validation")
    left.axhline(even_loss, color="black", linestyle="-.", linewidth=0.8, label="guessing evenly")
    left.axhline(blind_loss, color="black", linestyle=":", linewidth=1, label="word frequencies")
    left.set(title=f"{name}: loss per token", xlabel="step", ylim=(0, None))
    right.plot(steps, record["gradient length"], color="C2", linewidth=0.8)
    right.set(title=f"{name}: gradient length", xlabel="step", yscale="log", ylim=(0.003, 500))
    right.yaxis.set_major_formatter(FormatStrFormatter("%g"))


def panels(shown: dict):
    fig, axes = plt.subplots(len(shown), 2, figsize=(9, 0.5 + 2.5 * len(shown)), squeeze=False)
    for (name, record), (left, right) in zip(shown.items(), axes, strict=True):
        draw(record, name, left, right)
    fig.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return fig


def report(name: str, record: dict) -> None:
    print(f"{name}: {record['exactly right']:.0%} of the validation sentences translated exactly")
    for label in ("training loss", "gradient length"):
        means = np.reshape(record[label], (6, -1)).mean(axis=1)
        print(f"  {label + ', by 100 steps':29}", *(f"{mean:6.2f}" for mean in means))
    print(f"  {'validation loss, at their end':29}", *(f"{loss:6.2f}" for loss in record["validation loss"][5::5]))
    for english, german in zip(SAMPLES, record["translations"], strict=True):
        print(f"  {english:29} -> {german or '(nothing: it ended at once)'}")
    print()


description = "Both losses fall together to near 0. The gradient length is about 1, or less."
figure(panels({"Healthy": healthy}), "23_healthy", description)
report("Healthy", healthy)
assert not set(SAMPLES) & {" ".join(english) for english, _ in short[len(validation) :]}
assert healthy["translations"] == list(SAMPLES.values()) and healthy["exactly right"] > 0.9
assert even_loss < healthy["training loss"][0] < even_loss + 1 and max(healthy["gradient length"]) < 10
assert max(healthy["training loss"][-1], healthy["validation loss"][-1]) < 0.1

# %% [markdown]
# Go through the five questions. The loss starts a little above $\log V$. It passes both landmarks and ends near zero.
# The two losses agree. The gradient length wanders about 1, and sinks as the mistakes run out; its axis is logarithmic,
# so each mark is ten times the last. And all four translations are right, even the first two, whose English has the
# same words in another order.
#
# ## Six broken runs
#
# Each of the runs A to F is the healthy run with one thing changed. Here are seven suspects, in alphabetical order.
# Each run has a different one, so one suspect is innocent.
#
# | Suspect | What was done |
# |---|---|
# | `gradients never zeroed` | The loop does not clear `.grad` between steps. |
# | `no causal mask` | Each position of the decoder may attend to all of its input, later words included. |
# | `no positions` | Nothing that is added to a word's embedding depends on where the word stands. |
# | `pairs out of line` | In training only, each English sentence is given the German of the next pair. |
# | `rate too high` | The learning rate is 100 times the healthy one, at every step. |
# | `rate too low` | The learning rate is a hundredth of the healthy one, at every step. |
# | `too few pairs` | The model trains on 150 pairs. |
#
# Before you look, write down for each suspect what you would expect to see. It is much easier to find a symptom that
# you have predicted. As you read the figures, mind the scale of each loss axis. You need little German: compare each
# translation with the healthy run's, and know that *die* is "the", *mein* is "my", and *die kuh hat die uhr* is "the
# cow has the clock".

# %%
first = {f"Run {letter}": records[letter] for letter in "ABC"}
description = "A's losses level off near 2.4. B's creep down to 5. C's fall late, to 0.4."
figure(panels(first), "23_runs_abc", description)
for name, record in first.items():
    report(name, record)

# %%
second = {f"Run {letter}": records[letter] for letter in "DEF"}
description = "D's loss swings as its gradient grows smoothly. E's falls fast. F's leaps to 60."
figure(panels(second), "23_runs_def", description)
for name, record in second.items():
    report(name, record)
assert all(even_loss < record["training loss"][0] < even_loss + 1 for record in records.values())
assert all(record["exactly right"] < 0.6 for record in records.values())

# %% [markdown]
# All six start with a reasonable loss, and all six ran to the end without an error. Not one is a good translator. For
# some the curves are enough, and for others you will need the sentences.
#
# ## Catching it sooner
#
# Reading a failed run is the slow way to find a fault. Most can be caught in seconds, by a check that a correct model
# must pass. Lesson 24 puts your own Transformer through checks such as these:
#
# - **The first loss** is near $\log V$.
# - **No view of the future:** change a later target word, and no earlier prediction moves.
# - **Padding changes nothing:** a sentence gets the same predictions alone as beside a longer one.
# - **Every parameter gets a gradient.** One that gets none has been left out of the computation.
# - **One batch is memorised.** This is overfitting on purpose. A model that cannot learn a few sentences by heart has a
#   fault that more data will not mend.
# - **A held-out score:** it translates sentences that it has never seen, with no teacher.
#
# One fault can pass all of these: losing *part* of a gradient. Python's `math` functions cause it. `math.exp(x)` turns
# the Tensor into a plain number first, and the engine treats a plain number as a constant. The value is right, and
# there is no error. Take $x e^x$, whose slope at 1 is $e + e$.

# %%
import math

from autograd import Tensor, exp, grad, gradcheck

x = Tensor(1.0, requires_grad=True)
(whole,), (partial,) = grad(x * exp(x), x), grad(x * math.exp(x), x)
print(f"slope with autograd's exp: {whole:.2f}    with math.exp: {partial:.2f}")
assert math.isclose(whole.item(), 2 * math.e) and math.isclose(partial.item(), math.e)
assert not gradcheck(lambda x: x * math.exp(x), [x], raise_exception=False)

# %% [markdown]
# Half of the slope is missing. `float(x)`, `x.item()` and `x.data` cut the graph in the same way. So keep `math` for
# constants, such as $\sqrt{d_k}$, and give any formula of your own to `gradcheck` (lesson 05), which does notice.
#
# ## Exercises
#
# 1. **`diagnose_runs`** returns your verdict on each of the runs A to F. If one is wrong, the check tells you what
#    evidence to look at again, and not the answer.
# 2. **`stop_early`** is early stopping. A validation loss is noisy, so one bad measurement should not end a run. We
#    stop after a number of measurements in a row with no new lowest loss, and that number is called the **patience**.
#    With the losses 3, 2, 2.5, 2.2, 1 and a patience of 2, we stop at the fourth, keep the weights from the second, and
#    never see the 1.
#
# Then experiment. How many pairs does this model need before the gap closes? And once your diagnoses have passed, open
# `lessons/broken_runs.py`, and give its `train` a milder fault, such as a rate only ten times too high. Would you have
# noticed?

# %%
exercises(23)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. A friend trains on a small corpus, with and without dropout, for the same number of steps. "The run with dropout
#    ends with the higher training loss, so dropout is doing harm." What is wrong with the reasoning? Say what they
#    should compare instead, and describe a case in which their conclusion would be right all the same.
# 2. Suppose that your code for reading the training text pairs each English sentence with the German of the next line.
#    Would the check "one batch is memorised" catch that? Explain why or why not. Then say how the training loss of a
#    long run on a large corpus could still fall well below the loss of knowing the word frequencies, and name a quick
#    way to find the fault.
#
# ## The library's code
#
# `Trainer.validate` gives the model no `noise`, which is what switches dropout off. `reason_to_stop` is early stopping,
# for `python -m minitransformer.train --patience`. `Watch` looks at the loss after every step, and ends a run whose
# loss has risen to worse than guessing evenly. Which of the six runs would it let through?

# %%
from minitransformer.training.divergence import Watch
from minitransformer.training.loop import reason_to_stop

source(Trainer.validate, reason_to_stop, Watch)

# %% [markdown]
# To remember:
#
# - A training loss says little alone. Put it beside the validation loss, the two landmarks and a run that you trust.
# - Overfitting is a gap between the two losses. Early stopping limits the harm, dropout narrows the gap, and more data
#   did most of all.
# - Record the gradient length, and always read some translations. A low loss is not yet a translator.
# - Predict a fault's symptoms, look for one cause that explains them all, and change one thing at a time.
#
# You have now met every part of the Transformer, and several ways to break it. In lesson 24 you write a whole one.
