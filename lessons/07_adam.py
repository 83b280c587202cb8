# %% [markdown]
# # 07. From SGD to Adam
#
# For each weight, the gradient says which way is downhill. It does not say how far to go, because it describes the
# slope only at the spot where we stand. A translator has millions of weights, some on cliffs and some on plains, and
# we cannot tune a step for each of them by hand. **How far should each weight move?**
#
# **In the paper:** section 5.3, which says in one sentence that it uses Adam with $\beta_1 = 0.9$, $\beta_2 = 0.98$
# and $\epsilon = 10^{-9}$. By the end you will know what each of those numbers does, and will have trained a first
# network. This lesson leans on `backward` (lesson 02), table look-ups (lesson 04) and the loss (lesson 06).
#
# ## Predict
#
# One weight has a gradient of 0.001, and another a gradient of 1,000. Adam takes its first step. How much further
# does the second weight move than the first: a million times as far, a thousand times, or just as far?
#
# ## One step size for all
#
# The simplest rule is *gradient descent*: move each weight $w$ against its gradient $g$, by a fixed multiple $\eta$
# (eta), called the *learning rate*.
#
# $$w \leftarrow w - \eta \, g$$
#
# In practice $g$ comes from a small random *batch* of examples and not from all of them, so it is a noisy estimate.
# The rule is then called *stochastic* gradient descent, or SGD. A rule of this kind is an *optimiser*.
#
# Let us try it on about the easiest loss there is, with two weights and no noise:
#
# $$L = \tfrac{1}{2} w_1^2 + \tfrac{1000}{2} w_2^2.$$
#
# It is a valley, gentle along $w_1$ and steep across $w_2$, with its lowest point at $(0, 0)$. Networks are full of
# such valleys: the weights for *the* are pushed by nearly every sentence, and those for *walrus* hardly ever.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, no_grad, relu
from lessons.show import exercises, figure, source

np.set_printoptions(precision=3, suppress=True)
STEEPNESS = np.array([1.0, 1000.0])


def valley(w: Tensor) -> Tensor:
    return (STEEPNESS * w * w).sum() / 2


def sgd_path(lr: float) -> np.ndarray:
    w = Tensor([-4.0, 1.0], requires_grad=True)
    path = [w.data.copy()]
    for _ in range(100):
        w.grad = None  # backward adds to .grad, so last step's gradient must go
        valley(w).backward()
        w.data = w.data - lr * w.grad
        path.append(w.data.copy())
    return np.array(path)  # [101, 2]


# %% [markdown]
# We start at $(-4, 1)$, and take 100 steps at each of three learning rates.

# %%
paths = {lr: sgd_path(lr) for lr in (0.0005, 0.0019, 0.0021)}
for lr, path in paths.items():
    print(f"lr {lr}: ends at w1 = {path[-1, 0]:.2f}, w2 = {path[-1, 1]:.2f}")
assert all(path[-1, 0] < -3 for path in paths.values())
assert abs(paths[0.0019][-1, 1]) < 0.01 and abs(paths[0.0021][-1, 1]) > 10_000

# %% [markdown]
# No rate works. The first two have covered less than a quarter of the way along $w_1$. The third, only a tenth larger
# than the second, has thrown $w_2$ past 10,000.
#
# We can see exactly why. The gradient of $w_2$ is $1000\,w_2$, so each step multiplies $w_2$ by $1 - 1000\,\eta$. At
# $\eta = 0.0021$ that is $-1.1$: we leap across the valley, and land higher up than we started. So $\eta$ must stay
# below 0.002. But each step multiplies $w_1$ by $1 - \eta$, which at such a rate is 0.998 at best. **The steepest
# weight sets the speed limit, and all the others crawl.**
#
# A bold cure would be to ignore the gradient's size altogether, and move each weight by $\eta$ in the direction of its
# sign. That is nearly right. But a weight whose gradient is mere noise would then jump about as fast as one that has
# somewhere to go. To tell them apart we need a memory of recent gradients.
#
# ## A memory in one number
#
# Storing the last hundred gradients would take a hundred times the model's memory. A *running mean* needs only one
# number for each weight. At each step it keeps a share $\beta$ (beta) of what it had, and takes the rest from the news:
#
# $$m \leftarrow \beta \, m + (1 - \beta) \, g.$$
#
# Old gradients fade by a factor of $\beta$ each step, so $m$ is roughly the mean of the last $1 / (1 - \beta)$ of them.
# Adam (Kingma and Ba, 2015) keeps two running means for each weight:
#
# - $m$, of the gradient, with $\beta_1 = 0.9$: about 10 steps. Pushes that agree survive in it, and pushes that
#   alternate cancel. It is often called *momentum*.
# - $v$, of the gradient's square, with $\beta_2 = 0.98$: about 50 steps. Squares cannot cancel, so $\sqrt{v}$ is the
#   gradient's typical size, whatever its direction.
#
# Then it steps by $\eta \, m / \sqrt{v}$. Here is that ratio for three weights, once the means have settled. (`np.full`
# repeats one number to fill an array, and `np.resize` repeats a list.)


# %%
def running_mean(values: np.ndarray, beta: float) -> np.ndarray:
    """The running mean after each value, starting from 0."""
    means = [0.0]
    for value in values:
        means.append(beta * means[-1] + (1 - beta) * value)
    return np.array(means[1:])


histories = {
    "always 0.001": np.full(500, 0.001),
    "always 1000": np.full(500, 1000.0),
    "-1000, 1000, -1000, ...": np.resize([-1000.0, 1000.0], 500),
}
ratios = []
for name, g in histories.items():
    m, size = running_mean(g, 0.9)[-1], np.sqrt(running_mean(g**2, 0.98)[-1])
    ratios.append(m / size)
    print(f"{name}\n  m {m:8.3f}  sqrt(v) {size:8.3f}  ratio {m / size:.2f}")
assert np.allclose(ratios, [1, 1, 0.05], atol=0.01)

# %% [markdown]
# The gradient's scale has cancelled, and what remains measures *agreement*. A weight that is pushed the same way every
# time moves by a full $\eta$, whether the push is tiny or huge. One that is batted to and fro moves by a twentieth of
# that. So Adam's learning rate has a plain meaning, which SGD's lacks: it is about the distance that a weight moves in
# one step, when it is sure of its direction.
#
# ## The cold start
#
# There is a flaw. Both means start at 0, and that 0 is not a gradient that we ever saw. Suppose that the gradient is
# 10 every time. Any sensible mean should say 10, but with $\beta = 0.9$ ours says:
#
# | step $t$ | 1 | 2 | 3 |
# |---|---|---|---|
# | $m$ | 1 | 1.9 | 2.71 |
# | share that is still the starting 0: $\beta^t$ | 0.9 | 0.81 | 0.729 |
# | $m / (1 - \beta^t)$ | 10 | 10 | 10 |
#
# After $t$ steps, the starting 0 still holds a share $\beta^t$ of the mean, and real gradients hold only the remaining
# $1 - \beta^t$. Divide by that, and the mean is right from the first step. This is the *bias correction*.
#
# You might hope to do without it: $m$ and $v$ are both too small, so perhaps their errors cancel in the ratio. Let us
# look, with a steady gradient, for which the ratio ought to be exactly 1. We try the paper's $\beta_2$, and also 0.999,
# which is the default in most libraries.

# %%
assert np.allclose(running_mean(np.full(3, 10.0), 0.9), [1, 1.9, 2.71])

g, t = np.ones(1000), np.arange(1, 1001)
fig, ax = plt.subplots()
peaks = []
for beta_2 in (0.98, 0.999):
    m, v = running_mean(g, 0.9), running_mean(g**2, beta_2)
    assert np.allclose(m / (1 - 0.9**t), 1) and np.allclose(v / (1 - beta_2**t), 1)  # corrected, both are exact
    ratio = m / np.sqrt(v)
    peaks.append(ratio.max())
    print(f"beta_2 = {beta_2}: first step {ratio[0]:.2f}, largest {ratio.max():.2f} at step {t[ratio.argmax()]}")
    ax.semilogx(t, ratio, label=rf"uncorrected, $\beta_2$ = {beta_2}")
ax.axhline(1, color="C2", label="corrected")
ax.set(xlabel="step", ylabel="distance moved, in learning rates", ylim=(0, 7))
ax.legend()
figure(fig, "07_bias_correction", "Without bias correction, Adam's early steps are up to 1.6 or 6.6 times too long.")
assert np.allclose(peaks, [1.6, 6.6], atol=0.05)

# %% [markdown]
# The errors do not cancel, because $v$ has the longer memory and takes longer to fill. It is in the denominator, so the
# steps soon come out too *long*: by up to 1.6 times with the paper's setting, and 6.6 times with the usual one. And
# they do so early in training, when the network is at its most fragile.
#
# ## Adam, whole
#
# At step $t = 1, 2, 3, \ldots$, for every weight separately:
#
# $$m \leftarrow \beta_1 m + (1 - \beta_1)\, g \qquad\qquad v \leftarrow \beta_2 v + (1 - \beta_2)\, g^2$$
#
# $$\hat m = \frac{m}{1 - \beta_1^t} \qquad\qquad \hat v = \frac{v}{1 - \beta_2^t}$$
#
# $$w \leftarrow w - \eta \, \frac{\hat m}{\sqrt{\hat v} + \epsilon}$$
#
# The arrays $g$, $m$ and $v$ all have the shape of $w$, and every operation works element by element. The corrected
# $\hat m$ and $\hat v$ serve for this step only; it is the uncorrected $m$ and $v$ that we keep. The tiny $\epsilon$,
# added after the root, saves us from 0 over 0 for a weight that has had no gradient yet.
#
# The library's `Adam` holds $m$, $v$ and $t$ for a list of Tensors. Let us put your prediction to it.

# %%
from minitransformer.optim import Adam

w = Tensor([0.0, 0.0], requires_grad=True)
w.grad = np.array([0.001, 1000.0])
Adam([w], lr=0.1).step()
print("after one step:", w.data)
assert np.allclose(w.data, [-0.1, -0.1])

# %% [markdown]
# **Just as far.** On the first step $\hat m = g$ and $\sqrt{\hat v} = |g|$, so every weight with a gradient moves by
# the learning rate, however little evidence there is. That is one reason why the paper starts with a tiny rate and
# raises it slowly, the *warm-up* of lesson 15.
#
# Now back to the valley. The three lines at the head of this loop are the heart of every training program: forget the
# old gradients, compute new ones, and step.

# %%
w = Tensor([-4.0, 1.0], requires_grad=True)
optimiser = Adam([w], lr=0.1)
adam_path = [w.data.copy()]
for _ in range(100):
    optimiser.zero_grad()
    valley(w).backward()
    optimiser.step()
    adam_path.append(w.data.copy())
print("Adam ends at", w.data)
assert np.abs(w.data).max() < 0.1

fig, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True)
w_1, w_2 = np.meshgrid(np.linspace(-4.5, 1, 100), np.linspace(-1.1, 1.1, 401))
for ax, path, title in zip(axes, (paths[0.0019], adam_path), ("SGD, lr 0.0019", "Adam, lr 0.1"), strict=True):
    ax.contour(w_1, w_2, (w_1**2 + 1000 * w_2**2) / 2, [2, 8, 32, 128, 512], colors="lightgrey", linewidths=0.8)
    ax.plot(*np.transpose(path), ".-", linewidth=0.8, markersize=4)
    ax.plot(0, 0, "*", color="C1", markersize=13)
    ax.set(title=f"{title}: 100 steps towards the star", xlabel="$w_1$ (gentle)")
axes[0].set_ylabel("$w_2$ (steep)")
figure(fig, "07_valley", "SGD bounces across the valley and barely advances; Adam travels along it to the minimum.")

# %% [markdown]
# SGD spends its steps bouncing between the walls. Adam sets off diagonally, both weights at the same speed, swings past
# the bottom because of its momentum, and settles. To be fair to SGD, this valley suits Adam, because it lies along an
# axis. Adam evens out the scales of separate weights; it cannot straighten a valley that runs diagonally.
#
# ## A first network learns
#
# We now have every part of a learning machine: a gradient, a loss and an optimiser. Let us give it a piece of German.
#
# The word for *the* depends on the noun's gender, and on its *case*, which is its role in the sentence. The dog is
# *der Hund* when it does something, *den Hund* when you see it, and *dem Hund* when you help it.
#
# | gender | it does something | you see it | you help it |
# |---|---|---|---|
# | masculine | der Hund | den Hund | dem Hund |
# | feminine | die Katze | die Katze | der Katze |
# | neuter | das Pferd | das Pferd | dem Pferd |
#
# We take 36 nouns, and show the network each one in two of these three cases. The third is held back for a test. We
# never show it this table, or mention gender. In the code, `held_back` has a `True` or a `False` for each example.
# Indexing with it keeps the rows that are `True`, and `~` turns each answer into its opposite.

# %%
from minitransformer.data.grammar import BEINGS, THE, THINGS

NOUNS, ARTICLES = BEINGS + THINGS, ["der", "die", "das", "den", "dem"]
examples = np.array(
    [(i, case, ARTICLES.index(THE[case][noun.gender])) for i, noun in enumerate(NOUNS) for case in range(3)]
)  # each row: noun, case, article
held_back = examples[:, 0] % 3 == examples[:, 1]
train, test = examples[~held_back], examples[held_back]
print("some of the training set:", ", ".join(f"{ARTICLES[a]} {NOUNS[i].german}" for i, _, a in train[::13]))
assert (len(NOUNS), len(train), len(test)) == (36, 72, 36)

# %% [markdown]
# The network looks the noun up in a table, which gives it just two numbers. Such a learnt vector is an *embedding*. A
# matrix turns those into 32 *hidden* numbers, to which we add a learnt vector for the case. Then comes `relu`, which
# replaces negative numbers by 0. Without some such bend, the two matrix products would collapse into one, and the case
# could not change what the noun means. A last matrix gives a logit for each of the five articles.
#
# The weights start as small random numbers. Were they all equal, the hidden numbers would all get the same gradient,
# and stay alike for ever.

# %%
from minitransformer.layers.loss import cross_entropy

rng = np.random.default_rng(0)
shapes = [(len(NOUNS), 2), (3, 32), (2, 32), (32, len(ARTICLES))]
parameters = [Tensor(rng.normal(0, 0.1, shape), requires_grad=True) for shape in shapes]
noun_table, case_table, W_1, W_2 = parameters


def network(batch: np.ndarray) -> Tensor:
    hidden = relu(noun_table[batch[:, 0]] @ W_1 + case_table[batch[:, 1]])  # [T, 2] -> [T, 32]
    return hidden @ W_2  # [T, 5]


optimiser = Adam(parameters, lr=0.02)
losses, trails = [], []
for _ in range(300):  # the data is so small that each batch is all of it
    trails.append(noun_table.data.copy())
    optimiser.zero_grad()
    loss = cross_entropy(network(train), train[:, 2], smoothing=0.1) / len(train)
    loss.backward()
    optimiser.step()
    losses.append(loss.item())

# %% [markdown]
# Lesson 06 tells us what to expect. The loss should start near $\log 5$, and can fall no lower than the floor that
# smoothing sets. The real test is the 36 combinations that the network has never seen. Its choice is the article with
# the largest logit, and `argmax(-1)` gives the place of the largest number along the last axis: one place for each row.

# %%
floor = -0.92 * np.log(0.92) - 4 * 0.02 * np.log(0.02)
with no_grad():  # we are only looking, so the engine need not record a graph
    right = (network(test).data.argmax(-1) == test[:, 2]).sum()
print(f"first loss {losses[0]:.2f} (log 5 = {np.log(5):.2f}), last loss {losses[-1]:.2f} (floor {floor:.2f})")
print(f"unseen combinations: {right} of {len(test)} right")
assert abs(losses[0] - np.log(5)) < 0.05 and 0 <= losses[-1] - floor < 0.02 and right >= 30

# %% [markdown]
# It supplies articles that it never saw with those nouns. To find out how, we can plot the embeddings, since each is
# only two numbers. We also measure how far apart they lie. `np.linalg.norm` is the **length** of a vector by
# Pythagoras, the root of the sum of its squares, and the length of the difference between two points is their distance.

# %%
genders = np.array([noun.gender for noun in NOUNS])
distances = np.linalg.norm(noun_table.data[:, None] - noun_table.data, axis=-1)  # [36, 36]
same = genders[:, None] == genders
assert distances[same].mean() < distances[~same].mean() / 4

fig, (curve, table) = plt.subplots(1, 2, figsize=(9, 3.6))
curve.plot(losses)
curve.axhline(floor, color="grey", linestyle="--", linewidth=1, label="the floor")
curve.set(title="Training", xlabel="step", ylabel="loss per example", ylim=(0, 1.7))
curve.legend()
for gender, (name, marker) in enumerate([("masculine", "o"), ("feminine", "s"), ("neuter", "^")]):
    x, y = np.array(trails)[:, genders == gender].transpose(2, 0, 1)  # each [steps, nouns]
    table.plot(x, y, color=f"C{gender}", linewidth=0.7, alpha=0.6)
    table.scatter(x[-1], y[-1], marker=marker, color=f"C{gender}", edgecolors="black", label=name, zorder=3)
table.set(title="Each noun's path, and where it ends", xlabel="first number", ylabel="second number")
table.legend()
figure(fig, "07_first_network", "The loss falls to its floor, and the nouns' embeddings gather by gender.")

# %% [markdown]
# Each line in the second panel is one noun. The colours are ours, added afterwards; the paths are the network's. The
# nouns set out from a random huddle in the middle. Those that take the same articles were pushed the same way, until
# they had gathered at three spots, and what the network learns about one noun now holds for its neighbours. Nobody
# programmed the idea of gender. It was simply the easiest way to lower the loss, and whatever the Transformer knows
# about German, it comes by in the same way.
#
# ## Exercises
#
# 1. `adam_update` is one step of Adam on NumPy arrays, from the formulas above. It returns nothing, and must change
#    `w`, `m` and `v` *in place*. Beware: `m = ...` only points the local name at a new array, and the caller never
#    sees it. `m[...] = ...`, `m *= ...` and `m += ...` write into the array that you were given. This function will
#    train your own translator at the end of the course.
# 2. `adamw_update` adds *weight decay*, a gentle pull of every weight towards 0, which discourages a network from
#    memorising. Its strength is a small number $\lambda$ (lambda), `decay` in the code. The old way was to add
#    $\lambda w$ to the gradient, but Adam would rescale that along with everything else. AdamW keeps it apart: first
#    shrink the weights, $w \leftarrow (1 - \eta \lambda)\, w$, and then take an ordinary Adam step with the untouched
#    gradient. The paper does not use it; most of its descendants do.
# 3. `minimise` is a training loop that runs without complaint, and even lowers the loss at first. Find its fault.

# %%
exercises(7)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. You change the loss from a mean over 1,000 tokens to a sum, so that every gradient is 1,000 times as large. What
#    happens to the steps of SGD, and to those of Adam? When would Adam notice?
# 2. A rare word's row has had a gradient of 0 for a thousand steps. It gets one small gradient, and then zeros again.
#    Under Adam, does the row move on the steps *after* that one? Does it matter how small the gradient was?
#
# ## The library's code
#
# `update` is the formulas, line for line. The rest is bookkeeping. Notice `state_dict`: $m$, $v$ and $t$ are part of a
# run's state, and a run that is stopped and resumed must save them along with the weights.

# %%
source(Adam)

# %% [markdown]
# **To remember**
#
# - With one step size for all, the steepest weight sets the limit and the others crawl.
# - Adam divides a running mean of the gradient by its typical size, so each weight moves by up to about $\eta$ a step.
# - Both means start at 0. Dividing by $1 - \beta^t$ undoes that.
# - Training is a loop of three lines: `zero_grad`, `backward`, `step`.
#
# Our network knew 36 nouns, each with its own row in a table. Real text has no such list. Lesson 08 asks what the rows
# should stand for.
