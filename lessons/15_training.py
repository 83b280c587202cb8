# %% [markdown]
# # 15. Training
#
# We have a model, a loss and an optimiser, and each has passed its checks. Surely all that is left is a loop. Yet the
# paper stops here to give an odd formula for the learning rate, with no word on why. What happens if we ignore it?
#
# That is the first of three questions that stand between a correct model and a trained one. The others are how to take
# a step on more text than fits in memory, and how to stop a long run and carry on as though nothing had happened.
#
# **In the paper:** section 5.3 and equation 3 (the learning rate), and section 5.1 (the batches). This lesson leans on
# lessons 07 (Adam), 13 (residuals and layer norm) and 14 (the whole model). It trains three small models, so allow it
# half a minute.
#
# ## Predict
#
# We shall train the same Transformer three times, from the same first weights and on the same batches. Only the
# learning rate differs:
#
# - **Bold** starts at 0.01.
# - **Timid** starts at 0.002.
# - **Patient** starts near zero, and takes 80 steps to climb to 0.01.
#
# After step 80 all three rates fall slowly, in the same proportion, so from there on Bold and Patient have exactly the
# same rate. Which has the lowest loss after 10 steps? And in what order do they finish, after 180? Write it down.
#
# ## The loop
#
# The text is the synthetic English-German grammar. To keep things small, each word is one token, and token 0 ends a
# sentence. As in lesson 14, `Packed` lays sentences end to end; `Pairs` holds a source and a target of that kind.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import no_grad
from lessons.show import exercises, figure, source
from minitransformer import FAST_CPU, ModelConfig, Packed, Pairs, Trainer, Transformer
from minitransformer.data.batching import Batches
from minitransformer.data.grammar import synthetic_corpus

(text,) = synthetic_corpus((3000,))
ids = {"<end>": 0}


def encode(sentence: str) -> list[int]:
    words = sentence.lower().replace(",", "").replace(".", "").split()
    return [ids.setdefault(word, len(ids)) for word in words] + [0]


corpus = Pairs(Packed.of(encode(english) for english, _ in text), Packed.of(encode(german) for _, german in text))
print(*text[0], f"{len(corpus):,} pairs, {len(ids)} different tokens", sep="\n")

# %% [markdown]
# A loss means little without something to compare it with. So imagine a model that reads nothing at all, and guesses
# each German word in proportion to how common it is. If word $i$ makes up a share $p_i$ of the text, that model's loss
# per token is $-\sum_i p_i \log p_i$. Any model that uses its input should do better. (`np.bincount` counts how often
# each id occurs.)

# %%
counts = np.bincount(corpus.target.ids)
shares = counts[counts > 0] / counts.sum()
blind_loss = -(shares * np.log(shares)).sum()
print(f"loss of a model that knows only how common each word is: {blind_loss:.2f}")

# %% [markdown]
# Now the loop. A **step** takes a batch of sentences, works out the loss and its gradient, and lets Adam move the
# weights; `Trainer.step` does those three things. One pass through all the text is an **epoch**, and `Batches` shuffles
# the text anew for each. Our model is narrow, but it is four layers deep on each side, and depth will matter. It runs
# on `FAST_CPU`, which computes the same formulas more quickly; lesson 18 shows how.
#
# Besides the loss we keep two measurements. One is how far a typical weight moves in a step: the *median*, which half
# of the weights exceed.
#
# The other asks whether the model gives different answers at different positions. We shall call it **variety**. Take
# the logit of one word, at two positions. If it is 3 at both, the model has said the same thing twice, and the variety
# is 0. If it is 3 and then $-3$, the two have nothing in common, and the variety is 1. In general it is the logit's
# variance over the positions, divided by its mean square: for 2 and 4, that is $1 / 10$. We average the top and the
# bottom of that fraction over all the words.

# %%
STEPS, WARMUP, PEAK = 180, 80, 0.01
config = ModelConfig(vocab_size=len(ids), layers=4, d_model=32, heads=2, d_ff=128, dropout=0.0)
probe = corpus.select(np.arange(8))  # eight sentences to take measurements on


@no_grad()
def variety(model: Transformer) -> float:
    logits = model(probe.source, probe.target).data  # [tokens, vocabulary]
    return float(logits.var(axis=0).mean() / (logits**2).mean())  # var(axis=0): the variance of each column


def train(rate) -> dict:
    """Train a new model, with the learning rate `rate(step)`."""
    model = Transformer(config, FAST_CPU, seed=0)
    trainer, batches = Trainer(model, label_smoothing=0.0, threads=1), Batches(corpus, batch_tokens=256, seed=0)
    run = {"model": model, "rate": [], "loss": [], "moved": [], "variety": [variety(model)]}
    position = 0  # how many sentences have been read
    for step in range(1, STEPS + 1):
        batch, before = batches.at(position), trainer.weights.data.copy()
        position += len(batch)
        run["loss"].append(float(trainer.step(batch, rate(step))))
        run["rate"].append(rate(step))
        run["moved"].append(np.median(abs(trainer.weights.data - before)))
        if step % 5 == 0:
            run["variety"].append(variety(model))
    return run


# %% [markdown]
# ## Full speed from the first step
#
# Bold goes first. Its rate holds at 0.01 until step 80, and then eases off.


# %%
def without_warmup(step: int, peak: float) -> float:
    return peak if step <= WARMUP else peak * (WARMUP / step) ** 0.5


bold = train(lambda step: without_warmup(step, PEAK))
for step in (1, 10, 20, 60, 120, 180):
    print(f"step {step:3}: loss {bold['loss'][step - 1]:.2f}")
assert np.mean(bold["loss"][-20:]) > blind_loss - 0.5

# %% [markdown]
# It begins splendidly, and then stops dead, at a number that we have seen before. Let us ask it for its likeliest word
# at each position of a sentence, given the English and the true German up to there.

# %%
words = list(ids)
sentence = corpus.select(np.arange(1))


@no_grad()
def guesses(model: Transformer) -> str:
    return " ".join(words[i] for i in model(sentence.source, sentence.target).data.argmax(axis=-1))


print("wanted: ", " ".join(words[i] for i in sentence.target.ids))
print("guessed:", guesses(bold["model"]))
print(f"variety: {bold['variety'][0]:.2f} at the start, and {min(bold['variety']):.0e} at its lowest")
assert min(bold["variety"]) < 1e-5 < 0.3 < bold["variety"][0]

# %% [markdown]
# It has become the model that reads nothing. It gives one answer, whatever the English said and whatever German came
# before. There was no error message and no infinity, and every gradient was correct. People say that such a run has
# **diverged**, whether its loss shoots up or, as here, goes flat and stays there. It is one of several ways for a run
# to fail in silence, and lesson 23 teaches you to tell them apart.
#
# ## What went wrong
#
# Two things that are harmless alone have met.
#
# **Adam's first steps are full-sized, and they add up.** In lesson 07 we saw that Adam's first step moves each weight
# by the whole learning rate $\eta$, up or down, however small its gradient. Take one of the numbers made by a matrix
# product, $y = w_1 x_1 + w_2 x_2 + w_3 x_3$, with $x = (1, -1, 1)$, and suppose that the loss wants $y$ larger. Adam
# raises $w_1$, lowers $w_2$ and raises $w_3$. Each move adds $\eta$ to $y$, and none cancels another. With $d$ inputs,
#
# $$\Delta y = \eta \sum_{i=1}^{d} |x_i| \approx 0.8\, \eta\, d,$$
#
# where 0.8 is the average of $|x_i|$ for inputs on a bell curve of variance 1, as they roughly are after layer
# norm. For us that allows a change of $0.8 \times 0.01 \times 32$, about a quarter, in numbers whose size is about 1:
# in one step, from every matrix at once. And at first all the tokens want much the same thing, which is to make the
# common words likelier. So each sub-layer quickly learns to add one large vector to every token alike.
#
# **Layer norm then squeezes out everything else.** A sub-layer ends in $\mathrm{LayerNorm}(x + \mathrm{Sublayer}(x))$.
# Say that the numbers in $x$ have variance 1, and the sub-layer adds an independent vector, also of variance 1, that is
# the same for all tokens. Variances add (lesson 10), so the sum has a spread of $\sqrt 2$, and the norm divides by
# that. So whatever made one token different from another has shrunk by $\sqrt 2$. Our decoder has twelve sub-layers.
# Let us try it, with no Transformer at all.

# %%
rng = np.random.default_rng(0)


def normalise(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


surviving = {}
for size in (0.1, 0.5, 1.0):
    x = normalise(rng.standard_normal((100, 512)))  # 100 tokens, all different
    for _ in range(12):
        x = normalise(x + size * rng.standard_normal(512))  # the same vector is added to each
    surviving[size] = x.std(axis=0).mean()
    print(f"size {size}: {surviving[size]:5.1%} of the difference survives")
assert surviving[0.1] > 0.9 and surviving[1.0] < 0.03

# %% [markdown]
# Small additions do no harm. Large ones leave about $(1/\sqrt 2)^{12} = 1/64$ of the signal. And the trap has a lid,
# because the gradient travels back through the same twelve divisions: the signal that could mend the lower layers is
# faint too. This is a sketch and not a proof, but it makes a prediction. Small steps at the start should let the model
# find a use for its input before the input is drowned.
#
# ## Warm-up
#
# There are two ways to take small steps at the start. Timid takes small steps always. Patient raises its rate in a
# straight line, which is called **warm-up**.

# %%
from minitransformer.optim import inverse_sqrt_schedule, paper_peak

timid = train(lambda step: without_warmup(step, PEAK / 5))
patient = train(lambda step: inverse_sqrt_schedule(step, PEAK, WARMUP))
runs = {"Bold": bold, "Timid": timid, "Patient": patient}

early = {name: run["loss"][9] for name, run in runs.items()}
late = {name: np.mean(run["loss"][-20:]) for name, run in runs.items()}
print("loss     at step 10  last 20 steps")
for name in runs:
    print(f"{name:8} {early[name]:10.2f} {late[name]:14.2f}")
print("Patient guessed:", guesses(patient["model"]))
assert early["Bold"] < early["Timid"] < early["Patient"]
assert patient["variety"][-1] > 0.1
assert late["Patient"] + 0.4 < late["Timid"] < late["Bold"] - 0.4

# %%
fig, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3.4))
steps = np.arange(1, STEPS + 1)
for (name, run), colour in zip(runs.items(), ("C1", "C2", "C0"), strict=True):
    left.plot(steps, run["rate"], color=colour, label=name, linestyle="--" if run is patient else "-")
    middle.plot(steps, run["loss"], color=colour, linewidth=1.2)
    right.semilogy(np.arange(0, STEPS + 1, 5), run["variety"], color=colour)
middle.axhline(blind_loss, color="black", linestyle=":", linewidth=1, label="reading nothing")
left.set(xlabel="step", ylabel="learning rate", title="Three schedules")
middle.set(xlabel="step", ylabel="loss per token", title="Bold stalls", ylim=(0, None))
right.set(xlabel="step", ylabel="variety of the predictions", title="because all positions look alike")
left.legend(loc=(0.58, 0.25))
middle.legend()
figure(fig, "15_warmup", "Without warm-up the loss stalls and the predictions become alike; with it, the model learns.")

# %% [markdown]
# How did your prediction fare? The order at step 10 is the exact reverse of the order at the finish. Patient also
# learns the word frequencies first, and its variety dips as it does so, but it never falls so far that it cannot climb
# out. Timid is safe too, and pays for its safety on every later step.
#
# Why can Patient bear, at step 80, the very rate that ruined Bold? Partly because it no longer takes the whole step.
# Adam divides the average gradient by the gradient's typical size. Once the easy lesson has been learnt, batches
# disagree about which way to go, their gradients partly cancel in the average, and the step shrinks by itself.

# %%
fraction = np.array(patient["moved"]) / np.array(patient["rate"])
print(f"a typical weight moves {fraction[0]:.2f} of the rate at step 1, and {fraction[WARMUP - 1]:.2f} at step 80")
assert fraction[0] > 0.95 and fraction[WARMUP - 1] < 0.4

# %% [markdown]
# Now the paper's formula can be read. Steps count from 1, and the warm-up lasts 4,000 of them:
#
# $$\mathit{lrate} = d_\text{model}^{-0.5} \cdot
# \min\left(\mathit{step}^{-0.5},\ \mathit{step} \cdot \mathit{warmup}^{-1.5}\right)$$
#
# The second term of the minimum is a straight line through zero: the warm-up. The first falls for ever, because late in
# training the noise in each batch matters more, and smaller steps average it away. They cross where
# $\mathit{step} = \mathit{warmup}$, which is what the strange power $-1.5$ is for. The factor in front gives a wider
# model a lower rate, since more inputs add up in each output.

# %%
peak, steps = paper_peak(d_model=512, warmup=4000), np.arange(1, 30_001, 20)
assert round(peak, 5) == 7.0e-4

fig, ax = plt.subplots(figsize=(7, 3.2))
ax.plot(steps, peak * steps / 4000, ":", color="C1", label="the rising term")
ax.plot(steps, peak * (4000 / steps) ** 0.5, ":", color="C2", label="the falling term")
ax.plot(steps, [inverse_sqrt_schedule(step, peak, 4000) for step in steps], label="the smaller of the two")
ax.set(xlabel="step", ylabel="learning rate", ylim=(0, 1.6 * peak), title=f"The base model's rate peaks at {peak:.4f}")
ax.legend()
figure(fig, "15_schedule", "Equation 3 is the lower of a rising line and a falling curve, which cross at step 4,000.")

# %% [markdown]
# ## A batch that does not fit
#
# Each of the paper's steps learns from about 25,000 target tokens. The backward pass needs the values that the forward
# pass made for every one of them, and for the base model those would fill a laptop's memory. The way out is that the
# gradient of a sum is the sum of the gradients. Cut the batch into **shards**, run forward and backward on one at a
# time, and let the gradients pile up in `.grad`. Then take one step. This is **gradient accumulation**.
#
# There is a trap in it. Suppose that one shard has a single token, with loss 4, and another has three, with loss 2
# each. The loss per token is $(4 + 2 + 2 + 2) / 4 = 2.5$. But the mean of the two shards' means is $(4 + 2) / 2 = 3$:
# the lone token has been given as much say as the other three together. Here is the same slip with a real model, and a
# batch cut into its short and its long sentences.

# %%
small = ModelConfig(vocab_size=len(ids), layers=1, d_model=16, heads=2, d_ff=32, dropout=0.1)
model = Transformer(small, FAST_CPU)
batch = corpus.select(np.arange(20))
by_length = np.argsort(batch.target.lengths, kind="stable")
short, long = batch.select(by_length[:10]), batch.select(by_length[10:])


def summed_gradient(pairs: Pairs) -> np.ndarray:
    """The embedding table's gradient, for the loss summed over the tokens."""
    model.embedding.grad = None
    model.loss(pairs.source, pairs.target).backward()
    return model.embedding.grad


whole = summed_gradient(batch) / batch.tokens
attempts = {
    "mean of the means": (summed_gradient(short) / short.tokens + summed_gradient(long) / long.tokens) / 2,
    "sum, divided once": (summed_gradient(short) + summed_gradient(long)) / batch.tokens,
}
errors = {name: np.linalg.norm(g - whole) / np.linalg.norm(whole) for name, g in attempts.items()}
print(f"shards of {short.tokens} and {long.tokens} tokens")
for name, error in errors.items():
    print(f"{name}: {error:.2%} away from the whole batch's gradient")
assert errors["mean of the means"] > 0.05 and errors["sum, divided once"] < 1e-4

# %% [markdown]
# The wrong version would still train, only with a quiet bias towards short sentences, which is why this bug lives long.
# It is also why our loss is a *sum* over tokens. Nothing in the right version cares whether the shards take turns on
# one core, or run side by side on eight GPUs. Lesson 19 makes use of that.
#
# ## Stopping, and going on
#
# A long run will be interrupted, so now and then we save a **checkpoint**: all that is needed to go on. Are the weights
# enough? There is a sharp test. Stop a run half-way, go on from the checkpoint in a new trainer, and ask for the same
# final weights as an unbroken run, to the last bit. We shall try it with each ingredient left out in turn. Every run
# takes ten steps in all, five before the stop and five after it, so any difference is due to what was left out.

# %%
import copy


def run_for(steps: int, saved: dict) -> dict:
    """Go on from whatever was saved, in a new trainer, and return a checkpoint."""
    trainer = Trainer(Transformer(small, FAST_CPU), threads=1)
    if "weights" in saved:
        trainer.model.load_state_dict(saved["weights"])
    if "Adam's averages" in saved:
        trainer.optimizer.load_state_dict(saved["Adam's averages"])
    trainer.steps, position = saved.get("step", 0), saved.get("place in the text", 0)
    batches = Batches(corpus, batch_tokens=64, seed=0)
    for _ in range(steps):
        batch = batches.at(position)
        position += len(batch)
        trainer.step(batch, inverse_sqrt_schedule(trainer.steps + 1, PEAK, warmup=4))
    state = {"weights": trainer.model.state_dict(), "Adam's averages": trainer.optimizer.state_dict()}
    return copy.deepcopy(state | {"step": trainer.steps, "place in the text": position})


unbroken, halfway = run_for(10, {}), run_for(5, {})
print("left out           largest gap in a weight")
for left_out in ("Adam's averages", "step", "place in the text", "nothing"):
    resumed = run_for(5, {name: value for name, value in halfway.items() if name != left_out})
    gap = max(abs(resumed["weights"][name] - w).max() for name, w in unbroken["weights"].items())
    print(f"{left_out:18} {gap:.4f}")
    assert (gap == 0) == (left_out == "nothing")

# %% [markdown]
# All four are needed. Without its averages, Adam starts again with a full-sized step, and at the full rate: Bold's
# mistake, in the middle of a run. Without the step, the schedule starts again, and so does dropout's series of masks.
# Without its place in the text, the model rereads the same sentences.
#
# Did you expect a fifth, the state of the random number generator? This model does use dropout. But the library works
# out each dropout mask from the seed and the step, and each shuffle from the seed and the epoch, so there is no such
# state to lose. That is why you can press Ctrl-C during `python -m minitransformer.train`, give the same command
# tomorrow, and lose nothing.
#
# ## Exercises
#
# 1. `learning_rate` is equation 3.
# 2. `accumulate` is a bug hunt. It should leave the whole batch's gradient in the parameters' `.grad`, one shard at a
#    time. It works when the shards are the same size.
# 3. `clip_gradients` is a safeguard that many trainers use, though the paper does not mention it. The library's is
#    `--clip-norm`. Treat all the gradients together as one long vector, whose length is the square root of the sum of
#    all the squares. If that length is over a limit, scale everything down by one factor, so that the length is the
#    limit. One freak batch then cannot swamp Adam's averages.
#
# Then experiment. Would Bold escape with two layers instead of four? How short can Patient's warm-up be? And when a run
# of your own goes wrong, turn to lesson 23, "When training goes wrong".

# %%
exercises(15)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. Bold and Patient have the same rate from step 80 on, and only Patient learns. A friend concludes that 0.01 is too
#    high a rate for this model. Another would rescue Bold by starting a warm-up at step 80. What would you say to each?
# 2. One shard has 100 tokens and another 900. If you average the two shards' mean losses, how much does a token of each
#    count, compared with what it should? Why would a test with equal shards miss this?
#
# ## The library's code
#
# In `Trainer.step`, `learn` is the forward and the backward pass of one shard. `sum_gradients` zeroes the gradients and
# calls it for each shard, perhaps on several threads; then `update` lets Adam move the weights. Find the line that
# divides by the whole batch's tokens. You can skip `replay`, which is for a GPU, and `terms` and the "loss part", which
# are for later models that add something to their loss.
#
# `State` is what a checkpoint holds besides the weights and Adam's averages. The library's ready-made sizes of model
# are called *presets*. The two small ones, toy and tiny, use `linear_schedule`, which has a warm-up too, but falls to
# zero, because a short run knows when it will end.

# %%
from minitransformer.optim import linear_schedule
from minitransformer.runs.checkpoints import State

source(inverse_sqrt_schedule, linear_schedule, Trainer.step, State)

# %% [markdown]
# To remember:
#
# - A loss that goes flat at the level of the word frequencies means that the model has stopped reading its input.
# - Warm-up gets a deep post-norm model past its first steps, so that it can use a high rate afterwards.
# - Add up the shards' losses, and divide once, by the tokens of the whole batch.
# - A checkpoint is the weights, Adam's averages, the step and the place in the text.
#
# So far the decoder has always been shown the true translation up to the word that it must guess. Lesson 16 takes that
# help away. How does the model write a whole sentence alone?
