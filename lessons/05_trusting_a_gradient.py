# %% [markdown]
# # 05. Trusting a gradient
#
# Most bugs announce themselves. A wrong gradient does not: the program runs, the loss usually still falls, and the
# model just ends up worse than it should be. You then spend a week blaming the learning rate. Everything in the rest
# of this course stands on the engine, so before we build on it: **how can we be sure that a backward is right?**
#
# **In the paper:** taken for granted, since the authors' library had been tested by others. We are writing our own.
# This lesson leans on lesson 01 (central differences), lesson 02 (an op and its backward) and lesson 04 (the matrix
# product, and `@op`).
#
# ## Predict
#
# An op called `rotate` moves every element of a list one place to the right, and brings the last one round to the
# front: `[a, b, c, d]` becomes `[d, a, b, c]`. Its backward should move each gradient one place to the *left*, back to
# where its number came from. We shall plant a bug, and move them to the right.
#
# The natural test is to sum the outputs to get a loss, call `backward`, and compare with central differences.
#
# 1. We shall run that test on 100 random lists. **How many of the 100 will expose the bug?**
# 2. **What is the shortest list on which this backward can be wrong at all?**
#
# ## The obvious plan: sum, and compare
#
# First we need the test. `agrees` takes a function that makes a loss from a Tensor. It finds the gradient both ways, in
# float64 as lesson 01 advised, and says whether they match. The rows of `h * np.eye(n)` are the $n$ nudges: each has
# `h` in one place, and zeros elsewhere. `np.allclose` allows each pair of numbers a gap of `atol`, plus `rtol` times
# the size of the second.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor, op
from lessons.show import exercises, figure, source


def agrees(loss, x, h=1e-6):
    leaf = Tensor(x, requires_grad=True)
    loss(leaf).backward()
    measured = [
        (loss(Tensor(x + nudge)).item() - loss(Tensor(x - nudge)).item()) / (2 * h) for nudge in h * np.eye(len(x))
    ]
    return np.allclose(leaf.grad, measured, rtol=1e-4, atol=1e-6)


# %% [markdown]
# A test must do two things: pass code that is right, and fail code that is wrong. So before we rely on it, we try it on
# an op whose slope we know. Here is a square, once with its true slope, $2x$, and once with the 2 forgotten.


# %%
@op
def square(x):
    return x * x, lambda dy: (dy * 2 * x,)


@op
def careless_square(x):
    return x * x, lambda dy: (dy * x,)


rng = np.random.default_rng(0)
lists = [rng.normal(size=5) for _ in range(100)]


def times_caught(f):
    return sum(not agrees(lambda x: f(x).sum(), x) for x in lists)


print(f"the right square fails on {times_caught(square)} lists")
print(f"the careless one fails on {times_caught(careless_square)}")
assert (times_caught(square), times_caught(careless_square)) == (0, 100)

# %% [markdown]
# It raises no false alarm, and it catches the slip every time. Now for the op of your prediction. `np.roll(x, 1)` moves
# the elements one place to the right, and `np.roll(x, -1)` one place to the left.


# %%
@op
def rotate(x):
    def backward(dy):
        return (np.roll(dy, 1),)  # the bug: this should be -1

    return np.roll(x, 1), backward


print(f"the bug was caught {times_caught(rotate)} times in 100")
assert times_caught(rotate) == 0

# %% [markdown]
# Not once. A million lists would do no better, because we have been varying the wrong thing. A backward has *two*
# things to work from: the op's input, and the gradient `dy` that arrives from above. The backward of `sum` sends 1 to
# every element, so in all 100 tests, `dy` was `[1, 1, 1, 1, 1]`. Rotate that to the left or to the right, and it is
# the same.
#
# The arriving gradient has a formal name that you will see in libraries, ours included: the **cotangent**. It means
# `dy`, and nothing more.
#
# ## What a test can see
#
# Recall the **Jacobian**, the table of all of an op's local derivatives. Row $i$, column $j$ holds the rate
# $J_{ij} = \partial y_i / \partial x_j$ at which output $i$ moves with input $j$. The two rules of lesson 02, multiply
# and add, say that every backward computes
#
# $$dx_j = \sum_i dy_i \, J_{ij}$$
#
# That is `dy @ J`, a vector times a matrix as in lesson 04, which is why a backward is also called a *vector-Jacobian
# product*. It mixes the rows of $J$, with `dy` as the recipe. If `dy` is 1 in one place and 0 elsewhere, we get one row
# by itself, so we can make any backward confess the table that it believes in. `y.backward(dy)` starts the walk from a
# `dy` of our choosing.


# %%
def pull_back(f, x, dy):
    leaf = Tensor(x, requires_grad=True)
    f(leaf).backward(dy)
    return leaf.grad


x = np.array([5.0, 6.0, 7.0, 8.0])
believed = np.array([pull_back(rotate, x, dy) for dy in np.eye(4)])  # a row for each output
true = np.array([(np.roll(x + nudge, 1) - np.roll(x - nudge, 1)) / 2e-6 for nudge in 1e-6 * np.eye(4)]).T.round(6)
assert not np.allclose(believed, true) and np.allclose(believed.sum(axis=0), true.sum(axis=0))

uneven = np.array([3, 1, 4, 2])
fig, axes = plt.subplots(1, 2, figsize=(8, 4.4))
for ax, J, title in zip(axes, (true, believed), ("The true Jacobian", "What our backward believes"), strict=True):
    ax.imshow(J, cmap="Blues", vmin=0, vmax=2.5)
    for (row, column), value in np.ndenumerate(J):
        ax.text(column, row, f"{value:g}", ha="center", va="center")
    results = "\n".join(f"dy = {dy} gives dx = {(dy @ J).astype(int)}" for dy in (np.ones(4, int), uneven))
    ax.set(title=title, xlabel=f"input $j$\n\n{results}", ylabel="output $i$", xticks=range(4), yticks=range(4))
    ax.grid(False)
figure(
    fig, "05_jacobians", "Two different Jacobians have the same column sums, so a dy of ones cannot tell them apart."
)

# %% [markdown]
# The two tables do not have a single 1 in the same place. But a `dy` of all ones only adds up each column, and the
# column sums are equal. That test is blind to every bug that only mixes up the elements of `dy`. It is even blind to a
# backward that forgets to multiply by `dy` altogether, since multiplying by 1 changes nothing.
#
# The cure is to make `dy` **random**. For a wrong table to give the right answer, its errors would have to cancel for
# the very numbers that we happened to draw, and the chance of that is next to nothing. To measure the same thing, we
# use the loss `(y * dy).sum()`, which cares about each output at just the rate `dy`.


# %%
def passes(f, x, dy):
    return agrees(lambda x: (f(x) * dy).sum(), x)


caught = sum(not passes(rotate, x, rng.normal(size=5)) for x in lists)
print(f"with a random dy, the bug was caught {caught} times in 100")
assert caught == 100

# %% [markdown]
# From none to all, on the same lists.
#
# ## Let the computer choose the examples
#
# We still chose the length, 5, ourselves, and people are poor at choosing the cases that break their own code. Lesson
# 03's bug needed a particular axis, and lesson 04's needed a repeated word. So instead of listing examples, we state a
# **property** that must hold for *all* inputs, here that backward agrees with measurement, and let a program hunt for
# an exception.
#
# The package **Hypothesis** does this. You describe the possible inputs with a **strategy**: ours is "a list of up to
# 12 pairs of whole numbers", each pair being one element of `x` and one of `dy`. `find` draws examples until one meets
# a condition, which for us is that the test fails.

# %%
import random

from hypothesis import Phase, find, settings
from hypothesis import strategies as st

numbers = st.integers(-99, 99)
cases = st.lists(st.tuples(numbers, numbers), min_size=1, max_size=12)
failures = []


def fails(pairs):
    x, dy = np.array(pairs, float).T  # [n, 2] -> [2, n], whose two rows are x and dy
    if passes(rotate, x, dy):
        return False
    failures.append(pairs)
    return True


search = settings(phases=[Phase.generate, Phase.shrink], database=None, deadline=None)
smallest = find(cases, fails, settings=search, random=random.Random(3))
for label, pairs in (("first failure", failures[0]), ("after shrinking", smallest)):
    x, dy = np.array(pairs).T
    print(f"{label}:\n  x  = {x}\n  dy = {dy}")
assert len(smallest) == 3 and not x.any() and abs(dy).sum() == 1 and failures[0] != smallest

# %% [markdown]
# The first failure is a jumble that tells you only that something is wrong. Hypothesis then **shrinks** it: it drops
# elements and moves numbers towards zero, and keeps each change after which the test still fails. What is left is
# almost a diagnosis, because everything in it is there for a reason:
#
# - `x` is all zeros, so the bug does not depend on the input's values.
# - `dy` has a single 1, so it is enough to follow one gradient and see where it lands.
# - The length is 3, which answers the second prediction. In a ring of one or two, a step to the left and a step to the
#   right come to the same place. A hand-written test on `[1.0, 2.0]` would have passed, even with a random `dy`.
#
# This is how `python -m lessons check` treats your exercises, and why the inputs that it complains of are so small. In
# a test suite you would write the same thing with Hypothesis's decorator `@given`.
#
# ## The engine's own checker
#
# `gradcheck` packs up the comparison: float64, central differences, a random `dy`, and every element of every input. If
# a long computation fails, it checks each op in it separately, and names the culprit. (Here `tanh` is just one more op;
# we shall draw it below.)

# %%
from autograd import GradcheckError, gradcheck

x = rng.normal(size=4)
print("without rotate:", gradcheck(lambda x: (x * x).tanh() + x, [x]))
try:
    gradcheck(lambda x: rotate(x * x).tanh() + x, [x])
except GradcheckError as error:
    report = str(error)
print(report)
assert "The op at fault is rotate" in report

# %% [markdown]
# It cannot ask for exact equality, since a measured slope is never exact. It allows a gap of $10^{-6}$, plus
# $10^{-4}$ of the slope's size. Honest gaps are far smaller than that, and real bugs are nearly always far larger.
#
# There is one well-known false alarm. The function **ReLU**, $\max(0, x)$, which the Transformer uses in every layer,
# has a corner at 0: the slope is 0 on the left and 1 on the right. At the corner itself there is no derivative. The
# engine says 0, by convention, while a central difference straddles the corner and says one half.

# %%
for point in (-0.3, 0.0, 0.3):
    verdict = gradcheck(lambda x: x.relu(), [np.array([point])], raise_exception=False)
    print(f"relu at {point:4}: {'passes' if verdict else 'fails'}")
    assert verdict == (point != 0)

# %% [markdown]
# So when a check fails, first ask whether the input sits on a corner or a tie. Remember too what a pass means: that the
# backward matches *the forward that you wrote*. If the forward is the wrong formula, you have the exact gradient of the
# wrong formula. Values need tests of their own.
#
# ## The gradient of a gradient
#
# The engine has one more trick, and it follows from what you know. A backward pass is only more arithmetic:
# multiplications and additions, one after another. What if we ran *that* arithmetic on Tensors, so that it was recorded
# too? Then the gradient would have a graph of its own, and we could walk back through it, to get the slope of the
# slope.
#
# The engine's function `grad(y, x)` returns gradients instead of storing them in `.grad`. It gives a tuple, with a
# Tensor for each input. With `create_graph=True`, it records its own work.

# %%
from autograd import grad

x = Tensor(2.0, requires_grad=True)
(first,) = grad(x * x * x, x, create_graph=True)
(second,) = grad(first, x, create_graph=True)
(third,) = grad(second, x)
print(f"x^3 at 2:   3 x^2 = {first.item()}   6 x = {second.item()}   6 = {third.item()}")
assert (first.item(), second.item(), third.item()) == (12, 12, 6)

# %% [markdown]
# No op was told its second derivative. The backward of a multiplication is made of multiplications, and those have a
# backward already. The same goes for every op in the package `autograd`, so we can go on as long as we like.
#
# Let us do it for $\tanh$, an S-shaped function, at 200 points at once. Each output depends on its own input alone, so
# the gradient of their sum holds each point's own slope.

# %%
x = Tensor(np.linspace(-3, 3, 200), requires_grad=True)
derivatives = [x.tanh()]
for _ in range(3):
    derivatives += grad(derivatives[-1].sum(), x, create_graph=True)

t = np.tanh(x.data)
assert np.allclose(derivatives[2].data, -2 * t * (1 - t**2))  # worked out by hand
assert np.allclose(derivatives[3].data, np.gradient(derivatives[2].data, x.data), atol=0.01)  # measured

fig, ax = plt.subplots(figsize=(7.5, 3.6))
for curve, label in zip(derivatives, ("tanh", "first derivative", "second", "third"), strict=True):
    ax.plot(x.data, curve.data, label=label)
ax.axhline(0, color="0.7", lw=0.8, zorder=0)
ax.set(xlabel="$x$", ylabel="value")
ax.legend(loc="lower right")
figure(fig, "05_higher_derivatives", "Tanh and its first three derivatives, each found by differentiating the last.")

# %% [markdown]
# You can check it by eye: wherever one curve has a peak or a trough, the next crosses zero. Notice also how the first
# derivative dies away on both sides. Where a function goes flat, almost no gradient gets back through it, and whatever
# lies before it stops learning. That will matter in lesson 10.
#
# Training a Transformer needs only first derivatives. Second ones tell you how quickly the gradient changes as you
# move, and so how long a step you can trust it for. With $n$ weights there are $n \times n$ of them, a table called the
# **Hessian**, $H_{ij} = \partial^2 L / \partial x_i \partial x_j$. Like the Jacobian, it is too large to build, but it
# can be multiplied by a vector without being built. You will do that below.
#
# ## Exercises
#
# **`backward_is_right(f, x, rng)`** turns the tables: you write the test, and we supply the suspects. `f` is an op on
# arrays with one input, so `y, backward = f(x)`, and `backward(dy)` returns `(dx,)`. Return `True` if its backward is
# right at `x`, and otherwise `False`. `x` is float64 and has any shape, and `y` may have a different one. Draw `dy`
# with `rng.normal(size=y.shape)`, and use the tolerances of `agrees`. No Tensors are needed. Some of the suspects are
# subtle, and one returns a gradient of the wrong shape, which `np.allclose` would happily broadcast.
#
# **`transpose(x, axes)`** is a bug hunt. `x.transpose(axes)` reorders the axes of an array, so that axis `i` of the
# result is axis `axes[i]` of `x`. This op has passed every test on matrices. Run the check first, and see how much the
# shrunken example tells you before you read the code.
#
# **`hessian_times(f, x, v)`** returns the vector $Hv$, whose element $i$ is $\sum_j H_{ij} v_j$, for a function `f`
# from a Tensor to a loss, at the array `x`. The idea is that `(gradient * v).sum()` is a single number, and so has a
# gradient of its own. Write out its slope with respect to one $x_i$, and compare that with element $i$ of $Hv$. Two
# calls of `grad` will do it. Return an array, with `.data`.

# %%
exercises(5)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. An op's backward ignores `dy`, and returns the gradient that would be right if `dy` were all ones. Why does it pass
#    the sum-and-compare test? Without using random numbers, how could you catch it?
# 2. Your op passes `gradcheck` on a thousand inputs. A friend's op fails on one input, which holds an exact 0. Describe
#    how yours could be wrong, and your friend's right.
#
# ## The library's code
#
# You glanced at `gradcheck` in lesson 01, and can now read all of it. Look for the random `cotangents`, and for the
# second run that finds the op at fault. `_replay` is the whole secret of second derivatives: it calls the op again, on
# Tensors instead of arrays. In the repository, `tests/autograd/` puts every op through Hypothesis in this lesson's way.

# %%
from autograd.gradcheck import _mismatch
from autograd.ops import shaping
from autograd.recording import _replay

source(gradcheck, _mismatch, grad, _replay, shaping.transpose)

# %% [markdown]
# To remember:
#
# - A backward multiplies `dy` by the Jacobian. A `dy` of ones tests only its column sums, so use a random one.
# - State a property, let the computer hunt for an exception, and read the shrunken example as a clue.
# - Check in float64 and away from corners, and test the forward separately.
# - A backward pass is itself a computation, so it can be differentiated too.
#
# The engine is complete, and we have reason to trust it. So far, though, our losses have been squared errors. A
# translator does not guess a number: it chooses a word. Lesson 06 asks how to put a loss on a choice.
