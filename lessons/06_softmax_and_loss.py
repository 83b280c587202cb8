# %% [markdown]
# # 06. Softmax and the loss
#
# A translator writes one *token* at a time. For now, think of a token as a word; lesson 08 refines that. Before each
# one, the network gives a score to every token in its vocabulary, and we know from the training text which one a
# person wrote. But backpropagation has to start from a single number. **How do we turn thousands of scores and one
# right answer into one number that says how wrong the network was?**
#
# **In the paper:** the box marked "Softmax" at the top of Figure 1, section 3.4, and label smoothing in section 5.4.
# The loss itself is never written down, because the authors assume that you know it. This lesson leans on
# broadcasting (lesson 03) and indexing (lesson 04).
#
# ## Predict
#
# Write down two guesses before you read on.
#
# 1. We shall find that the scores 2, 1 and 0 stand for the probabilities 0.67, 0.24 and 0.09. What do the scores 102,
#    101 and 100 stand for?
# 2. A loss measures how wrong a model is. Suppose that a model always knew the next token. What is the lowest value
#    that the paper's loss could reach: 0, about 0.1, or more than 1?
#
# ## From scores to probabilities
#
# Take a vocabulary of three tokens: *Hund*, *Katze* and *Maus*. The network's scores for them, called *logits*, come
# out of a matrix product, so they can be any numbers at all. Probabilities must be positive and add up to 1. Two
# steps get us there: raise $e$ to each score, which makes it positive, and divide by the total.
#
# | | Hund | Katze | Maus | total |
# |---|---|---|---|---|
# | logit $z$ | 2 | 1 | 0 | |
# | $e^z$ | 7.39 | 2.72 | 1.00 | 11.11 |
# | probability $p$ | 0.665 | 0.245 | 0.090 | 1 |
#
# This is the *softmax*. For a vocabulary of $V$ tokens,
#
# $$p_i = \frac{e^{z_i}}{\sum_{j=1}^{V} e^{z_j}}.$$
#
# Where "take the maximum" would give everything to the winner, softmax gives the winner the most and the others a
# share. Each extra point of score multiplies a token's share by $e$ against its rivals. Let us type the formula in as
# it stands, in float32, the precision in which we shall train.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, log_softmax, softmax
from lessons.show import exercises, figure, source

np.set_printoptions(precision=3, suppress=True)


def naive_softmax(z: np.ndarray) -> np.ndarray:
    return np.exp(z) / np.exp(z).sum()


z = np.array([2, 1, 0], np.float32)
with np.errstate(all="ignore"):  # NumPy would warn us; we want to see the damage
    for scores in (z, z + 100, z - 200):
        print(f"{scores!s:20} -> {naive_softmax(scores)}")
    assert np.allclose(naive_softmax(z), [0.665, 0.245, 0.090], atol=1e-3)
    assert np.isnan(naive_softmax(z + 100)).all() and np.isnan(naive_softmax(z - 200)).all()

limit = np.log(np.finfo(np.float32).max)
print(f"exp overflows float32 above {limit:.1f}")
assert round(float(limit), 1) == 88.7

# %% [markdown]
# The first row matches the table. The other two are `nan`, "not a number". $e^{102}$ is too large for float32, so it
# *overflows* to infinity, and infinity over infinity has no value. $e^{-198}$ is too small, so it *underflows* to 0,
# and 0 over 0 has none either. Anything computed from a `nan` is `nan`, so one such token would spread through the
# gradients to the weights, and end a day's training.
#
# ## Only differences matter
#
# Add the same number $c$ to every score, and watch it cancel:
#
# $$\frac{e^{z_i + c}}{\sum_j e^{z_j + c}} = \frac{e^c \, e^{z_i}}{e^c \sum_j e^{z_j}} = p_i.$$
#
# That answers the first prediction: on paper, 102, 101 and 100 stand for the same probabilities as 2, 1 and 0. It also
# hands us the cure. We may shift the scores as we please, so let us subtract the largest, $m$. Every exponent is then
# at most 0, and nothing can overflow. One of them is exactly 0, so the total is at least 1, and we never divide by 0.
# The engine's `softmax` does this.
#
# In training, the logits are a matrix of shape `[T, V]`: a row for each of the `T` tokens to be predicted, and a column
# for each of the `V` candidates. Each row is a separate question, with its own maximum and its own total. (`np.stack`
# makes a matrix from a list of rows.)

# %%
rows = np.stack([z, z + 100, z - 200])  # [T, V] = [3, 3]
p = softmax(Tensor(rows)).data
print(p)
assert np.allclose(p, naive_softmax(z))

# %% [markdown]
# ## From probabilities to a loss
#
# Say that the person wrote *Hund*. We could count mistakes: 0 if the top score is on the right token, and 1 if not.
# But a small nudge to a weight almost never changes which score is on top, so the gradient of that count is 0, and
# gives us nothing to follow. We need a measure that notices every small improvement.
#
# The probability given to the right token is such a measure. For a whole text, we multiply those probabilities
# together, and a product of thousands of small numbers underflows. So we take the logarithm, which turns the product
# into a sum, and change the sign so that lower is better. If $t$ is the right token, called the *target*, its loss is
#
# $$L = -\log p_t.$$
#
# Logarithms are natural ones throughout the course. Think of $L$ as surprise: 0 if the model was certain and right,
# $-\log 0.665 = 0.408$ for our *Hund*, and without limit as the model grows certain of something else.
#
# One value is worth remembering. A model that knows nothing gives every token $1/V$, and its loss is $\log V$: 10.5
# for the paper's 37,000 tokens. A fresh model should start in that neighbourhood, which makes a handy check. Going the
# other way, $e^L$ for the mean loss $L$ is called *perplexity*, the "PPL" of the paper's Table 3. A perplexity of 5
# means "as unsure as if choosing among five equally likely tokens".
#
# There is a second trap here. Let us score a model that is confidently wrong: it puts *Maus* 120 points behind, and
# *Maus* is the answer.

# %%
assert round(-np.log(float(p[0, 0])), 3) == 0.408 and round(np.log(37_000), 1) == 10.5

confident = Tensor(np.array([120, 1, 0], np.float32), requires_grad=True)
with np.errstate(all="ignore"):
    loss = -softmax(confident)[2].log()
    loss.backward()
print("loss", loss.item(), " gradient", confident.grad)
assert np.isinf(loss.item()) and np.isnan(confident.grad).all()

# %% [markdown]
# The softmax did its job: $e^{-120}$ rounds to 0, which is as close as float32 can get. But then we took the logarithm
# of that 0. The true loss is about 120, a perfectly ordinary number, and we lost it by passing through a probability
# on the way. So we do the logarithm on paper first:
#
# $$\log p_i = z_i - \log \sum_j e^{z_j} = (z_i - m) - \log \sum_j e^{z_j - m}.$$
#
# The only logarithm left is that of a sum between 1 and $V$, which is safe. That logarithm of a sum is known as
# *logsumexp*. The whole formula is `log_softmax`, and it is why a library's loss function usually asks for logits and
# not for probabilities.

# %%
confident.grad = None
loss = -log_softmax(confident)[2]
loss.backward()
print("loss", loss.item(), " gradient", confident.grad)
assert np.isclose(loss.item(), 120) and np.allclose(confident.grad, [1, 0, -1])

# %% [markdown]
# ## The gradient: what you said, minus what was true
#
# That gradient is suspiciously tidy. To see why, write the loss as $L = -z_t + \log \sum_j e^{z_j}$, and differentiate
# with respect to one score $z_i$. The first term gives $-1$ if $i$ is the target, and otherwise 0. For the second,
# the chain rule gives one over the sum, times $e^{z_i}$, and that is the softmax again:
#
# $$\frac{\partial}{\partial z_i} \log \sum_j e^{z_j} = \frac{e^{z_i}}{\sum_j e^{z_j}} = p_i.$$
#
# Let $q$ be the probabilities, or *distribution*, that we wanted: 1 at the target and 0 elsewhere. Then
#
# $$\frac{\partial L}{\partial z_i} = p_i - q_i.$$
#
# We check it against the library's loss, `cross_entropy`, which takes logits `[T, V]` and the targets' ids `[T]`.
# Indexing with `None` inserts an axis of size 1, so `z[None]` is a matrix of one row.

# %%
from minitransformer.layers.loss import cross_entropy

logits = Tensor(z[None], requires_grad=True)  # one token to predict: [1, 3]
cross_entropy(logits, np.array([0])).backward()
wanted = np.array([1, 0, 0])
assert np.allclose(logits.grad[0], p[0] - wanted, atol=1e-6)

panels = {"logits $z$": z, "probabilities $p$": p[0], "wanted $q$": wanted, "gradient $p - q$": logits.grad[0]}
fig, axes = plt.subplots(1, 4, figsize=(9, 2.8))
for ax, (title, values) in zip(axes, panels.items(), strict=True):
    ax.bar_label(ax.bar(["Hund", "Katze", "Maus"], values, color=["C1", "C0", "C0"]), fmt="%.2f", padding=2)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(title=title, ylim=(-1.3, 2.6) if values is z else (-0.6, 1.2), yticks=[])
    ax.spines["left"].set_visible(False)
figure(fig, "06_gradient", "Three logits, their softmax, the wanted distribution, and the gradient p minus q.")

# %% [markdown]
# Training moves against the gradient. So the right token's score is pushed up by as much probability as it lacks,
# and each wrong token's is pushed down by as much as it took. The pushes never exceed 1, however bad the mistake, and
# they fade only as the answer comes right.
#
# ## Label smoothing
#
# They fade, but they never stop. Softmax cannot give exactly 1, so $p - q$ is never 0, and training keeps driving the
# right token's score further ahead. For translation that is a poor lesson to teach. The person wrote *Auto*, but
# *Wagen* would have done as well, and we are asking the model to rule it out for ever.
#
# *Label smoothing* asks for less. Take a small share $\varepsilon$ of the wanted probability away from the target, and
# spread it evenly over **all** $V$ tokens, the target included. The loss then weighs every token's surprise by how much
# we wanted that token. In this general form it is called the *cross-entropy*, and with all of $q$ on one token, the
# negative log-likelihood or NLL:
#
# $$q_i = \begin{cases} 1 - \varepsilon + \varepsilon / V & \text{if } i = t \\
# \varepsilon / V & \text{otherwise} \end{cases}$$
#
# $$L = -\sum_i q_i \log p_i.$$
#
# With $\varepsilon = 0$ this is the loss that we had. With $\varepsilon = 0.3$ and our three tokens, $q$ is 0.8, 0.1
# and 0.1. The surprises are 0.408, 1.408 and 2.408, so
#
# $$L = 0.8 \cdot 0.408 + 0.1 \cdot 1.408 + 0.1 \cdot 2.408 = 0.708.$$
#
# Because $q$ still adds up to 1, the gradient is still $p - q$.

# %%
logits.grad = None
loss = cross_entropy(logits, np.array([0]), smoothing=0.3)
loss.backward()
print(f"loss {loss.item():.3f}  gradient {logits.grad[0]}")
assert round(loss.item(), 3) == 0.708 and np.allclose(logits.grad[0], p[0] - [0.8, 0.1, 0.1], atol=1e-6)

# %% [markdown]
# There is no need to build $q$, which is as large as the logits. Collect the terms in $\varepsilon / V$, and the loss
# is a blend of the target's surprise and the mean surprise of all tokens:
#
# $$L = (1 - \varepsilon)\,(-\log p_t) + \varepsilon \cdot \frac{1}{V} \sum_i (-\log p_i).$$
#
# ## The floor under the loss
#
# Now the gradient can reach 0, at $p = q$. But the loss there is not 0. It is $-\sum_i q_i \log q_i$, called the
# *entropy* of $q$. Let us see it with the paper's numbers, $\varepsilon = 0.1$ and $V = 37{,}000$. We play a model that
# knows the answer, and put the right token further and further ahead of all the others.

# %%
V, smoothing = 37_000, 0.1
leads = np.linspace(0, 25, 76)


def loss_with_lead(lead: float, smoothing: float) -> float:
    scores = np.zeros((1, V))
    scores[0, 0] = lead
    return cross_entropy(Tensor(scores), np.array([0]), smoothing).item()


plain, smoothed = (np.array([loss_with_lead(lead, epsilon) for lead in leads]) for epsilon in (0, smoothing))
q_right, q_wrong = 1 - smoothing + smoothing / V, smoothing / V
floor = -q_right * np.log(q_right) - (V - 1) * q_wrong * np.log(q_wrong)
best_lead = np.log(q_right / q_wrong)  # the lead at which p = q
print(f"lowest loss without smoothing: {plain.min():.3f}")
print(f"lowest loss with smoothing:    {smoothed.min():.3f}, at a lead of {leads[smoothed.argmin()]:.1f}")
print(f"entropy of q:                  {floor:.3f}, at a lead of {best_lead:.1f}")
assert plain.min() < 1e-6 and (np.diff(plain) < 0).all()  # diff: each element minus the one before
assert round(floor, 2) == 1.38 and 0 <= smoothed.min() - floor < 1e-3 and round(best_lead, 1) == 12.7

# %%
fig, ax = plt.subplots()
ax.plot(leads, plain, label="no smoothing: further ahead is always better")
ax.plot(leads, smoothed, label="smoothing 0.1: too far ahead costs more")
ax.axhline(floor, color="grey", linestyle="--", linewidth=1)
ax.plot(best_lead, floor, "o", color="C1")
ax.text(0, floor + 0.15, f"the floor, {floor:.2f}", color="dimgrey")
ax.set(xlabel="lead of the right token's logit over all the others", ylabel="loss for one token")
ax.legend()
figure(fig, "06_floor", "Without smoothing the loss falls towards 0; with it, the loss turns upwards at 1.38.")

# %% [markdown]
# So the answer to the second prediction is **more than 1**. A model that is never wrong still scores 1.38 at best,
# and beyond a lead of 12.7 it is punished for being too sure. The floor is lower for a smaller vocabulary, and is why
# the loss in lesson 00 levelled off near 1. When your training curve flattens well above 0 in lesson 15, part of that
# height is this floor, and no amount of training will remove it. For the same reason, never compare the losses of two
# runs that differ in smoothing or in vocabulary.
#
# Is it worth it? In the paper's Table 3, turning smoothing off *improves* the perplexity, from 4.92 to 4.67. (That
# comparison is fair, since perplexity is computed from the plain loss, $-\log p_t$, however the model was trained.) Yet
# BLEU, the score for the translations themselves (lesson 17), falls from 25.8 to 25.3. The smoothed model is worse at
# betting on the next token, and better at the job.
#
# One last choice: for `T` tokens, our loss is the **sum** of their losses, not the mean. A large batch is computed in
# parts of unequal size. Sums can simply be added and divided once at the end, whereas a mean of means would give the
# tokens of a small part too much say.
#
# ## Exercises
#
# 1. `row_softmax` is a softmax that passes the obvious tests, and sometimes returns `nan`. Find out when, and mend it.
# 2. `cross_entropy` is the smoothed loss, summed over the tokens. Write it with Tensor operations, and the engine will
#    find its gradient. You may use `log_softmax`, and Tensors have `.sum(axis)` and `.mean(axis)` as arrays do. To take
#    one entry from each row, index with two arrays: `x[np.arange(T), columns]`. This function will train your own
#    translator at the end of the course.
# 3. `log_sum_exp` is $\log \sum_j e^{x_j}$ for each row, written as an op: a function on NumPy arrays that returns its
#    value and its backward. Both the safe way to compute it and its derivative appear above, and `max` takes `axis` and
#    `keepdims` as `sum` does. The library has no such op, so there is nothing to copy.

# %%
exercises(6)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. Add 5 to every logit of a row, or multiply every logit by 5. What does each do to the probabilities, and to the
#    loss when the top token is the wrong one? Why must the gradients of a row's logits add up to 0?
# 2. One run ends with a training loss of 1.9, with label smoothing of 0.1. Another ends at 1.2, without smoothing. Can
#    you say which model is better? What would you measure to find out?
#
# ## The library's code
#
# Notice that both ops share one shift, and that their backwards reuse the output `y`. The loss has no backward of its
# own: $p - q$ emerges when the engine chains the pieces together.

# %%
from autograd.ops import probability

source(probability, cross_entropy)

# %% [markdown]
# **To remember**
#
# - Softmax sees only the differences between scores, so subtract each row's largest before you exponentiate.
# - The loss is $-\sum_i q_i \log p_i$. Compute it from logits, and expect a fresh model to score about $\log V$.
# - Its gradient with respect to the logits is $p - q$.
# - Smoothing keeps the model from growing too sure, and puts a floor under the loss.
#
# We now have a number to make smaller, and a gradient that says which way to go. Lesson 07 asks how far to step.
