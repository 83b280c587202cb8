# %% [markdown]
# # 17. BLEU and averaging
#
# The paper's headline is one number: 28.4 BLEU. Is that 28.4% of something? Would a perfect translator get 100? And if
# your model gets 27.7, is it worse? In this lesson we build the score from nothing, and find out what it can and cannot
# tell us. Then comes the last trick in the paper's recipe, and then you will be ready to train on real text.
#
# **In the paper:** section 6.1 and Table 2, which take BLEU for granted, and give averaging two sentences. This lesson
# leans on lessons 08 (tokens), 15 (checkpoints) and 16 (decoding).
#
# ## Predict
#
# 1. Three people take the same file of translations and the same file of correct answers. Each computes BLEU in a way
#    that published papers use, and none makes a mistake. How far apart can their scores be: not at all, a rounding
#    error, or a point and more?
# 2. Take five checkpoints from one run, and average them, weight by weight. Is the resulting model worse than all five,
#    somewhere among them, or better than all five?
#
# ## Counting the right words
#
# We need a score that a program can compute. So we give it a **reference**, a translation made by a person, and ask how
# much the model's output resembles it. Demanding an exact match is too harsh, since any real sentence has many good
# translations. The simplest softer idea is **precision**: what share of the output's words are in the reference? Here
# are one honest attempt and three cheats, in English, so that you can judge them yourself.

# %%
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source

reference = "the old dog sleeps in the warm sun"
outputs = {
    "honest": "the old dog lies in the warm sun",
    "repeated": "the the the the the the the the",
    "shuffled": "sun the in dog warm old the sleeps",
    "cut short": "the old dog sleeps",
}

precision = {name: np.mean([word in reference.split() for word in text.split()]) for name, text in outputs.items()}
for name, text in outputs.items():
    print(f"{precision[name]:5.0%}  {name:10} {text}")
assert precision["honest"] < precision["repeated"] == precision["shuffled"] == precision["cut short"] == 1

# %% [markdown]
# All three cheats get full marks, and the only useful translation comes last. BLEU (Papineni and others, 2002) is this
# precision with three repairs, one for each cheat.
#
# ## Three repairs
#
# **Against repeating: clip the counts.** A word earns credit only as many times as the reference contains it. The
# reference has *the* twice, so eight of them earn 2 out of 8. Python's `Counter` does this for us: `a & b` keeps the
# smaller of the two counts of each item.

# %%
matched = Counter(outputs["repeated"].split()) & Counter(reference.split())
print(matched)
assert matched.total() == 2

# %% [markdown]
# **Against shuffling: count runs of words too.** An **n-gram** is a run of $n$ neighbouring words. A sentence of 8
# words has 7 two-grams (*the old*, *old dog*, and so on), 6 three-grams and 5 four-grams. The honest output has one
# wrong word, which spoils 2 of its two-grams, 3 of its three-grams and 4 of its four-grams. So its four clipped
# precisions, $p_1$ to $p_4$, are $7/8$, $5/7$, $3/6$ and $1/5$. Single words check what was said, and longer runs check
# the order.
#
# BLEU multiplies the four and takes the fourth root. That is their **geometric mean**, and unlike an ordinary mean it
# lets no good precision make up for a hopeless one. Here the product is $1/16$, and its fourth root is $1/2$.
#
# **Against saying little: penalise brevity.** Precision never asks what was left out. So if the output's length $c$ is
# less than the reference's length $r$, the score is multiplied by a **brevity penalty**, $e^{1 - r/c}$. Half the length
# costs a factor of $e^{-1} \approx 0.37$. A long output needs no penalty, as its spare words already lower its
# precision, and it gets no bonus either. Altogether,
#
# $$\mathrm{BLEU} = 100 \cdot \min\left(1,\ e^{1 - r/c}\right) \cdot (p_1\, p_2\, p_3\, p_4)^{1/4}.$$
#
# You will write that yourself. For now we use sacreBLEU, the standard program for it.

# %%
from sacrebleu.metrics import BLEU

plain_bleu = BLEU(tokenize="none", smooth_method="none")  # split at spaces, and follow the formula exactly
marks = {name: plain_bleu.corpus_score([text], [[reference]]) for name, text in outputs.items()}
assert [round(mark.score) for mark in marks.values()] == [50, 0, 0, 37]

fig, axes = plt.subplots(1, 4, figsize=(10, 3), sharey=True)
for ax, (name, mark) in zip(axes, marks.items(), strict=True):
    heights, labels = [*np.divide(mark.counts, mark.totals), mark.bp], ["$p_1$", "$p_2$", "$p_3$", "$p_4$", "brevity"]
    fractions = [f"{count}/{total}" for count, total in zip(mark.counts, mark.totals, strict=True)]
    ax.bar_label(ax.bar(labels, heights, color=["C0"] * 4 + ["C1"]), [*fractions, f"{mark.bp:.2f}"])
    ax.set(title=f"{name}: BLEU {mark.score:.0f}", ylim=(0, 1.12))
axes[0].set_ylabel("factor in the score")
figure(fig, "17_bleu", "The four precisions and the brevity penalty of four outputs. Each cheat fails on one of them.")

# %% [markdown]
# The honest output now wins. But notice that one reasonable word, *lies* for *sleeps*, cost it half its marks, and that
# *explodes* would have cost just the same. BLEU knows nothing of meaning. A good human translation, which seldom uses
# the very words of another, scores far below 100. And a decent sentence that happens to share no four-gram with its
# reference scores 0.
#
# So BLEU is meant for a whole **test set**, of a thousand sentences or more that the model has never seen, where such
# luck evens out. It is not the mean of the sentences' scores. Each $p_n$ is the clipped matches of all the sentences
# added up, divided by the n-grams of all the outputs added up; $c$ and $r$ are total lengths; and the formula is used
# once. Each sentence is still matched only against its own reference.
#
# ## One output, three scores
#
# The formula counts words, and we have not said what a word is. Is *T-Shirt* one word or three? Is *Ein* the same as
# *ein*? Here are four German sentences and their references, all invented for this lesson, scored in three ways.

# %%
from minitransformer.tasks.translation.bleu import score
from minitransformer.tasks.translation.paper_bleu import score_as_the_paper

references = [
    "Ein Mann in einem blauen T-Shirt steht auf einer Leiter.",
    "Zwei Kinder spielen am Strand mit einem roten Ball.",
    "Auf der Straße wartet eine Frau auf den Bus.",
    "Der BMX-Fahrer springt über eine hohe Mauer.",
]
translations = [
    "Ein Mann mit einem blauen T-Shirt steht auf der Leiter.",
    "Am Strand spielen zwei Kinder mit einem roten Ball.",
    "Eine Frau wartet auf der Straße auf den Bus.",
    "Ein BMX-Fahrer springt über eine Mauer.",
]
standard = score(translations, references)
scores = {
    "sacreBLEU's default": standard.bleu,
    "in the paper's manner": score_as_the_paper(translations, references).bleu,
    "lower-cased": BLEU(lowercase=True).corpus_score(translations, [references]).score,
}
for manner, value in scores.items():
    print(f"{value:.1f}  {manner}")
assert min(scores["in the paper's manner"], scores["lower-cased"]) > standard.bleu + 1

# %% [markdown]
# So the answer to the first question is: a point and more, without a letter of the translation changing. The paper's
# authors split words at hyphens before they scored, as their published scripts show. One right word, *T-Shirt*, thus
# becomes three right words and a run of right n-grams. Many papers on small data sets lower-case everything first.
#
# Our sentences were chosen to make the gaps wide. On the paper's test set, people who scored one model both ways found
# about 0.7 between sacreBLEU and the paper's manner. So your 27.7, if it is sacreBLEU, may well *equal* the paper's
# 28.4. That is why sacreBLEU takes plain text, does its own splitting, and prints a **signature** of its settings.
# Compare two scores only if the test set and the signature are the same.

# %%
print(standard)
assert standard.bleu_interval[1] - standard.bleu_interval[0] > 5

# %% [markdown]
# Three more things are printed. The **confidence interval** says how much the score owes to the luck of the test set.
# It comes from the **bootstrap**: draw a new test set of the same size from this one, with repeats allowed, score it,
# and do that a thousand times. With four sentences the interval is wide. It narrows with the square root of their
# number, so be slow to believe in a small gain on a small test set. **chrF** is a second opinion, which counts runs
# of characters instead of words, and so gives part marks for the right word with the wrong ending. And **exact match**
# is the share of translations that equal their reference, letter for letter.
#
# ## Averaging checkpoints
#
# The paper does not score the weights that training ended with. It scores the average of the last checkpoints: five for
# the base model, and twenty for the big one that scored 28.4.
#
# That should sound suspicious, for an average of two good networks need not be any good. Take a tiny network with two
# hidden units, $y = \mathrm{relu}(x) + \mathrm{relu}(-x)$, which computes the size of $x$. Its first weights are
# $(1, -1)$. Now list the same two units the other way round, $(-1, 1)$. This twin computes exactly the same function,
# since a sum does not care about the order of its terms. But the average of $(1, -1)$ and $(-1, 1)$ is $(0, 0)$, a
# network that always answers 0.
#
# We can make such a twin of our toy model. In a feed-forward layer, hidden unit $j$ is column $j$ of $W_1$, element $j$
# of $b_1$ and row $j$ of $W_2$. We draw one random order for the units, with `permutation`, and put all three into that
# order. Then we average the model with its twin, weight by weight.
#
# We judge by the loss on **validation** text: sentences that are not trained on, and are kept apart from the test set
# as well, so that no choice of ours is tuned to the final examination.

# %%
from lessons.toy import toy_run
from minitransformer import Packed, Pairs, Trainer, load
from minitransformer.tasks.translation.datasets import load_dataset

translator, synthetic = load(toy_run(), device="cpu", threads=1), load_dataset("synthetic", None, print)
model, trainer = translator.model, Trainer(translator.model, threads=1)


def encode(pairs: list[tuple[str, str]]) -> Pairs:
    return Pairs(*(Packed.of(map(translator.tokenizer.encode, side)) for side in zip(*pairs, strict=True)))


valid = encode(synthetic.valid[:60])


def validation_loss(weights: dict[str, np.ndarray]) -> float:
    model.load_state_dict(weights)
    return trainer.validate(valid)


def snapshot() -> dict[str, np.ndarray]:
    return {name: w.copy() for name, w in model.state_dict().items()}


# %%
original, twin = snapshot(), snapshot()
order = np.random.default_rng(0).permutation(model.config.d_ff)
for name, w in original.items():
    if name.endswith(("W_1", "b_1")):
        twin[name] = w[..., order]  # along the last axis, however many there are
    elif name.endswith("W_2"):
        twin[name] = w[order]
halfway = {name: (original[name] + twin[name]) / 2 for name in original}

losses = [validation_loss(weights) for weights in (original, twin, halfway)]
print("the original {:.3f}, its twin {:.3f}, their average {:.3f}".format(*losses))
assert np.isclose(losses[0], losses[1], rtol=1e-3) and losses[2] > 1.2 * losses[0]

# %% [markdown]
# The average is worse than either, because it blends each hidden unit with one that does a different job. Two separate
# runs are in the same position: nothing makes their units line up.
#
# Checkpoints from late in *one* run do line up. They differ for another reason. Each batch's gradient is the true one
# plus noise, so the weights never settle at the bottom of the valley: they rattle about it, by an amount that grows
# with the learning rate. Suppose that one weight's best value is 0, and five checkpoints hold $0.3$, $-0.2$, $0.1$,
# $-0.4$ and $0.3$. Their average, $0.02$, is nearer than any of them. Near the bottom, the excess loss goes as the
# square of the distance, and averaging $k$ independent errors divides their mean square by $k$. (Their variances add,
# as in lesson 10, and dividing the sum by $k$ divides its variance by $k^2$.)
#
# Our toy run has stopped rattling, because its rate fell to zero. The paper's rate never does. So let us train on for a
# little, at a steady rate, and keep five checkpoints.

# %%
from minitransformer.data.batching import Batches

model.load_state_dict(original)
batches, position, checkpoints = Batches(encode(synthetic.train()[:600]), batch_tokens=128, seed=0), 0, {}
for step in range(1, 41):
    batch = batches.at(position)
    position += len(batch)
    trainer.step(batch, lr=0.002 * min(step / 5, 1))
    if step % 8 == 0:
        checkpoints[step] = snapshot()

average = {name: np.mean([weights[name] for weights in checkpoints.values()], axis=0) for name in original}
each, averaged = [validation_loss(weights) for weights in checkpoints.values()], validation_loss(average)
print("the five checkpoints:", *(f"{loss:.3f}" for loss in each), f"  their average: {averaged:.3f}")
assert averaged < min(each) and averaged - losses[0] < 0.6 * (np.mean(each) - losses[0])

# %% [markdown]
# Better than all five, for no more training and no more cost when translating. It wins back much of what the rattling
# cost, which is the same job that a rate falling to zero had done for the original. We can look at the valley itself,
# by walking in a straight line from the first of those checkpoints to the last, and from the original to its twin.

# %%
walks = {
    "Two checkpoints of one run": (checkpoints[8], checkpoints[40], "step 8", "step 40"),
    "A model and its shuffled twin": (original, twin, "original", "twin"),
}
fig, axes = plt.subplots(1, 2, figsize=(8, 3.2))
along = np.linspace(0, 1, 5)
for ax, colour, (title, (a, b, first, last)) in zip(axes, ("C0", "C1"), walks.items(), strict=True):
    curve = [validation_loss({name: (1 - t) * a[name] + t * b[name] for name in a}) for t in along]
    ax.plot(along, curve, "o-", color=colour)
    ax.set_xticks([0, 0.5, 1], [first, "their average", last])
    ax.set(title=title, ylabel="validation loss")
figure(fig, "17_averaging", "Between two checkpoints of one run lies a valley; between shuffled twins, a hill.")

# %% [markdown]
# Averaging helps only when the checkpoints differ by noise. In a short run that is still learning fast, the older ones
# are simply worse. So the library validates the average, and takes it only if it beats the last checkpoint clearly.
#
# ## Exercises
#
# 1. `bleu` is the formula above, for a test set whose sentences are already split into words. A slice of a list, made
#    into a tuple, can be counted by a `Counter`.
# 2. `average_checkpoints` is a bug hunt. It reads the checkpoints one at a time, because twenty of the big model's
#    would fill a laptop's memory. It was tested on two checkpoints, and passed.
# 3. `fading_average` is a cousin that the library does not have. It trusts recent checkpoints more: the newest counts
#    1, the one before it `decay`, the one before that `decay ** 2`, and so on. Divide by the total of those counts, for
#    the same reason that Adam corrects its averages.

# %%
exercises(17)

# %% [markdown]
# ## On to real text
#
# You now know every part of the recipe, and the synthetic grammar has nothing more to teach you. **Multi30k** is 29,000
# captions of photographs, written in English and translated into German by people. It is small enough for a laptop, and
# real enough to be hard. The first command downloads it, trains, and scores the result on its test set:
#
# ```
# python -m minitransformer.train --data multi30k-en-de
# echo "A dog runs across the grass." | python -m minitransformer.translate runs/multi30k-en-de-tiny
# ```
#
# To save you time, it takes a few ideas that came after the paper, and its first lines name them. The finale below
# keeps to the paper. Add `--minutes 15` to choose a run's length. `docs/results.md` gives the scores and times that we
# measured, and the validation loss along the way, so you can tell early whether yours is on track. Do not be too
# pleased when you pass the paper's 28.4. Captions are short and repetitive, and the paper's test set is news.
#
# And then the finale:
#
# ```
# python -m lessons train --data multi30k-en-de
# ```
#
# This is the same trainer, running on **your** code: your backward pass from lesson 03, your loss from lesson 06, your
# Adam from lesson 07, your attention from lesson 11, and your layer norm and dropout from lesson 13. It says which
# parts are yours. When it has finished, give it a sentence of your own. You will know where every number came from.
#
# ## Questions to answer in writing
#
# 1. Write a reference of at least ten words, and two translations of it: one that has the opposite meaning and a high
#    BLEU, and one that has the right meaning and a low BLEU. Why is the score useful all the same?
# 2. Averaging five late checkpoints of one run helps. Would you expect the same from the final weights of five runs
#    with different seeds? From five checkpoints spread over the whole of one run? Explain each.
#
# ## The library's code
#
# The library leaves the computing of BLEU to sacreBLEU, on purpose: a score is worth more when everyone gets it from
# the same program. In `score_as_the_paper`, find the line that splits at hyphens.

# %%
from minitransformer.runs.checkpoints import Checkpoints

source(score, score_as_the_paper, Checkpoints.average)

# %% [markdown]
# To remember:
#
# - BLEU is clipped n-gram precision with a penalty for brevity, added up over a whole test set.
# - A score means nothing without its test set and its signature.
# - Late checkpoints of one run differ by noise, and their average cancels some of it.
#
# While your model trains, you may wonder what the computer is doing with all that time. That is lesson 18.
