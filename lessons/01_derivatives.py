# %% [markdown]
# # 01. Derivatives by measurement
#
# A Transformer is a function with some 65 million adjustable numbers in it, called its **parameters** or **weights**.
# (These are not the attention weights of lesson 00, which are computed afresh for each sentence.) They start out
# random, and the translations are gibberish. To improve them we boil all that is wrong with the output down to a single
# number, the **loss**, and then ask the same question of every weight: *if I turn you up a little, does the loss rise
# or fall, and how fast?*
#
# The answer is a derivative. At school you found derivatives from a formula, but our function will be hundreds of
# lines of Python. **Can we find the slope of a program just by running it?**
#
# **In the paper:** nowhere, and everywhere. Section 5.3 names an *optimiser*, the rule that adjusts the weights, and
# takes for granted that something hands it the derivative of the loss with respect to every weight. Lessons 01 to 05
# build that something. This one needs no earlier lesson.
#
# ## Predict
#
# The slope of $f$ at $x$ is rise over run, for a small step $h$:
#
# $$\text{slope} \approx \frac{f(x + h) - f(x)}{h}$$
#
# Take $f(x) = x^3$ at $x = 2$, where we know the answer: $3x^2 = 12$. Python will work out the fraction with four
# steps: $h = 10^{-4}$, $10^{-8}$, $10^{-12}$ and $10^{-16}$. **Which comes closest to 12?** Write down your choice
# before you go on. A guess that you have committed to teaches you far more than one you only half made.
#
# ## A derivative is an exchange rate
#
# First, what is it that we are measuring? "The slope is 12" means that near $x = 2$, any small change in $x$ buys 12
# times as much change in $f$. We shall call a small change a **nudge**.

# %%
import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source


def cube(x):
    return x * x * x


for nudge in (0.001, 0.002, -0.001):
    change = cube(2 + nudge) - cube(2)
    print(f"nudge x by {nudge:+.3f}: f changes by {change:+.6f}, which is {change / nudge:.2f} times as much")
    assert abs(change / nudge - 12) < 0.02

# %% [markdown]
# Double the nudge and the change doubles; reverse the nudge and the change reverses. The derivative is the exchange
# rate between the two:
#
# $$\text{change in } f \;\approx\; f'(x) \times \text{nudge to } x$$
#
# Hold on to this picture. It will carry us through the chain rule, through matrices and all the way to attention.
#
# ## The obvious plan: make the step tiny
#
# The rates above were not quite 12, because the nudges were not quite zero. Calculus defines the derivative as the
# limit when $h$ shrinks, so the smallest step should win. The fraction is called a **forward difference**, since it
# steps forward from $x$.


# %%
def forward_difference(f, x, h):
    return (f(x + h) - f(x)) / h


errors = {}
for h in (1e-4, 1e-8, 1e-12, 1e-16):
    slope = forward_difference(cube, 2.0, h)
    errors[h] = abs(slope - 12)
    print(f"h {h:.0e}  slope {slope:13.10f}  error {errors[h]:.0e}")

assert min(errors, key=errors.get) == 1e-8
assert forward_difference(cube, 2.0, 1e-16) == 0

# %% [markdown]
# How did your prediction do? The winner is $10^{-8}$. Below that the answer gets *worse*, and the smallest step reports
# that $x^3$ is perfectly flat. There was no warning and no exception, only a wrong number. Two different errors are at
# work here, and they pull in opposite directions.
#
# ## Too large a step: the curve bends
#
# For the cube we can see exactly what the fraction computes. Multiply out $(2 + h)^3$:
#
# $$\frac{(2 + h)^3 - 2^3}{h} = \frac{12h + 6h^2 + h^3}{h} = 12 + 6h + h^2$$
#
# We wanted 12, and we got about $6h$ too much, because the curve steepens while we step along it. This is the
# **truncation error**. It explains the first row of the table, where $6 \times 10^{-4}$ is just the error printed. A
# tenth of the step gives a tenth of this error, as calculus promised.
#
# ## Too small a step: the digits run out
#
# A computer keeps a fixed number of significant digits. Python's own numbers are **float64**, 64 bits each, which is
# about 16 decimal digits. Neural networks mostly use **float32**, with about 7, because it takes half the memory and is
# faster. Either way, there are gaps between the numbers that can be stored. `np.spacing` says how wide the gap is.

# %%
for dtype in (np.float64, np.float32):
    print(f"{dtype.__name__}: the next number after 2 is 2 + {np.spacing(dtype(2)):.1e}")

print("2 + 1e-16 == 2 is", 2 + 1e-16 == 2)
print(f"f(2 + 1e-12) = {cube(2 + 1e-12):.15f}")
print(f"f(2)         = {cube(2.0):.15f}")
assert 2 + 1e-16 == 2

# %% [markdown]
# A step of $10^{-16}$ is too short to reach the next number, so $x$ never moved, and the slope came out as 0. A step
# of $10^{-12}$ does move it, but look at the two values that we then subtract. Their first eleven digits are the same,
# and cancel. Only five are left, and the last of those is noise.
#
# This is **rounding error**. Each value of $f$ is off by a small fraction $\varepsilon$ of itself, where $\varepsilon$
# is about $10^{-16}$ in float64 and $10^{-7}$ in float32. Dividing by $h$ magnifies that. So for a function whose
# values and slopes are of ordinary size, the total error is roughly
#
# $$\underbrace{h}_{\text{truncation}} \;+\; \underbrace{\varepsilon / h}_{\text{rounding}}$$
#
# Shrink one term and the other grows. The best we can do is to make them equal, at $h = \sqrt{\varepsilon}$. In float64
# that is $10^{-8}$: the winner in our table.
#
# ## A better ruler: step both ways
#
# Stepping forward overestimated the slope by $6h$. Stepping *back* from 2 underestimates it by the same amount: it
# gives $12 - 6h + h^2$. Average the two, and those errors cancel. The average is the **central difference**; both are
# kinds of *finite difference*:
#
# $$\frac{f(x + h) - f(x - h)}{2h} = 12 + h^2$$
#
# Mind the $2h$: the two points are now two steps apart. The truncation error has fallen from $6h$ to $h^2$, so a tenth
# of the step gives a *hundredth* of the error. We can afford a larger step, and stay well clear of the rounding.
# (`np.isclose` asks whether two numbers are equal but for rounding. Its `rtol` is the gap allowed, as a share of the
# second number.)


# %%
def central_difference(f, x, h):
    return (f(x + h) - f(x - h)) / (2 * h)


for h in (0.1, 0.01, 0.001):
    forward, central = forward_difference(cube, 2.0, h), central_difference(cube, 2.0, h)
    print(f"h = {h:<5}   forward {forward:.6f}   central {central:.6f}")
    assert np.isclose(forward, 12 + 6 * h + h**2, rtol=1e-9) and np.isclose(central, 12 + h**2, rtol=1e-9)

# %% [markdown]
# Now for the whole picture: both rulers, both precisions, and every step from 1 down to $10^{-17}$. Rounding can be
# lucky at any one point, so we take 200 points near $x = 2$ and average the *relative* error: the error as a share of
# the true slope. The points are held in an **array** from the package NumPy, `np` for short. An array is a list or a
# table of numbers of one type, its `dtype`, and its `shape` says how many there are: `(200,)` here, or `(2, 3)` for 2
# rows of 3. Arithmetic on an array applies to every element, so the same functions serve.
#
# The cell uses a little more NumPy, which you will meet again and again:
#
# | Code | What it gives |
# |---|---|
# | `np.linspace(0, 1, 5)` | Five evenly spaced numbers: 0, 0.25, 0.5, 0.75, 1 |
# | `np.logspace(-2, 0, 3)` | Ten to the power of such numbers: 0.01, 0.1, 1 |
# | `x.astype(np.float64)` | A copy of `x` with another `dtype` |
# | `x.min()`, `x.argmin()` | The smallest number, and its place: for 7, 3, 5, they are 3 and 1 |
# | `x < 6` | An answer for each element: `False, True, True` |
# | `x[x < 6]` | The elements at which the answer is `True`: 3, 5. Join two conditions with `&`. |

# %%
steps = np.logspace(-17, 0, 69)
curves = {}
for dtype in (np.float32, np.float64):
    x = np.linspace(1.9, 2.1, 200, dtype=dtype)
    exact = 3 * x.astype(np.float64) ** 2
    for name, ruler in (("forward", forward_difference), ("central", central_difference)):
        curve = np.array([np.mean(abs(ruler(cube, x, dtype(h)) / exact - 1)) for h in steps])
        curves[dtype.__name__, name] = curve
        print(f"{dtype.__name__} {name}: best step {steps[curve.argmin()]:.0e}, relative error {curve.min():.0e}")

assert 1e-6 < curves["float32", "central"].min() < 1e-4 and curves["float64", "central"].min() < 1e-10
assert curves["float32", "central"][steps < 1.1e-6].min() > 0.01
assert curves["float64", "central"][(steps > 0.9e-6) & (steps < 1.1e-4)].max() < 1e-8

# %%
fig, ax = plt.subplots(figsize=(7.5, 4.4))
for (precision, name), curve in curves.items():
    colour, dashes = "C1" if precision == "float32" else "C0", "--" if name == "forward" else "-"
    ax.loglog(steps, curve, dashes, color=colour, label=f"{precision}, {name}")
ax.text(2e-17, 1e-8, "step too small:\nthe digits run out")
ax.text(1, 1e-10, "step too large:\nthe curve bends", ha="right")
ax.set(xlabel="step $h$", ylabel="relative error of the measured slope", ylim=(1e-12, 1e3))
ax.legend(loc="upper center", ncols=2)
figure(fig, "01_error_against_step", "Error against step size is a V, deepest for central differences in float64.")

# %% [markdown]
# Read each curve from right to left. As the step shrinks the error falls, twice as steeply for the central difference.
# Then it meets the rounding error and climbs again, until the step is lost altogether and the answer is 100% wrong.
#
# At its very best, float32 gives about five correct digits, and with a step of $10^{-6}$ it does not give two. Float64
# gives eight or more for any step from $10^{-6}$ to $10^{-4}$, so there is no need to hunt for the best one. Hence the
# rule for the rest of the course: **train in float32, but measure slopes in float64, with central differences and a
# step of about $10^{-6}$.**
#
# ## Many weights: the gradient
#
# Here is a model with two weights. It guesses the length of a German sentence from the length $x$ of the English one,
# as $wx + b$. Its loss $L$ is the mean of its squared mistakes on four made-up examples.
#
# With two weights there are two slopes. Nudge $w$ while $b$ is held still, and you measure the **partial derivative**
# $\partial L / \partial w$; the curly $\partial$ only says that there are other inputs, and that they stay put. Then
# put $w$ back and do the same for $b$. The slopes, one for each weight, together make the **gradient**.

# %%
english = np.array([2.0, 3.0, 5.0, 6.0])
german = np.array([3.0, 3.0, 6.0, 6.0])


def loss(w, b):
    return np.mean((w * english + b - german) ** 2)


def gradient(w, b):
    slope_w = central_difference(lambda nudged: loss(nudged, b), w, 1e-6)
    slope_b = central_difference(lambda nudged: loss(w, nudged), b, 1e-6)
    return slope_w, slope_b


slope_w, slope_b = gradient(0.0, 0.0)
print(f"at w = 0, b = 0 the loss is {loss(0.0, 0.0)}; its slope is {slope_w:.4f} in w and {slope_b:.4f} in b")
assert np.allclose([slope_w, slope_b], [-40.5, -9])

# %% [markdown]
# Both slopes are negative, so turning either weight up will bring the loss down, and $w$ has four and a half times the
# effect of $b$. What if we nudge both at once? For small nudges, the two effects simply **add**:

# %%
expected = slope_w * 0.001 + slope_b * 0.002
actual = loss(0.001, 0.002) - loss(0.0, 0.0)
print(f"nudge w by 0.001 and b by 0.002: the slopes predict {expected:.4f}, and the loss changes by {actual:.4f}")
assert np.isclose(expected, actual, rtol=0.01)

# %% [markdown]
# That small fact is half of backpropagation, as you will see in the next lesson. It also tells us how to learn. Move
# each weight *against* its own slope, by a small multiple $\eta$ of that slope, called the **learning rate**:
#
# $$w \leftarrow w - \eta \frac{\partial L}{\partial w}, \qquad b \leftarrow b - \eta \frac{\partial L}{\partial b}$$
#
# Each weight then changes the loss by slope times nudge, which is $-\eta \times \text{slope}^2$, and a square is never
# negative. So as long as the step is small, the loss goes down. Doing this over and over is **gradient descent**.

# %%
w, b = 0.0, 0.0
for step in range(1001):
    if step in (0, 1, 2, 10, 100, 1000):
        print(f"step {step:4}   w = {w:.3f}   b = {b:.3f}   loss = {loss(w, b):.4f}")
    slope_w, slope_b = gradient(w, b)
    w, b = w - 0.03 * slope_w, b - 0.03 * slope_b

assert np.allclose([w, b], np.polyfit(english, german, 1), atol=0.001)  # NumPy's exact best line

# %% [markdown]
# It has found the best straight line, and nobody differentiated anything by hand. In principle you could now train a
# Transformer.
#
# ## The catch
#
# Each weight needs two runs of the whole model. Suppose that one run of the paper's model on a *batch*, a group of
# sentences handled together, takes only a tenth of a second.

# %%
runs = 2 * 65_000_000
days = runs * 0.1 / (24 * 60 * 60)
print(f"one gradient: {runs:,} runs, or {days:.0f} days")
assert round(days) == 150

# %% [markdown]
# That is five months for one step of gradient descent. The authors took 100,000 steps, and each took them 0.4 seconds
# (section 5.2). Clearly they knew a better way.
#
# Yet do not throw the ruler away. It needs no insight into the function, so it shares no mistakes with any cleverer
# method. Whenever we derive a gradient from now on, measurement will be the judge.
#
# ## Exercises
#
# **`measure_gradient(f, x, h)`** does for a whole array of weights what `gradient` did for two. `f` takes an array and
# returns one number. Return a float64 array of the same shape as `x`, in which each element is the central difference
# for that element of `x` alone. Three things will help:
#
# - `for index in np.ndindex(x.shape):` visits every position of an array of any shape, and `x[index]` is the element.
#   `np.zeros(x.shape)` makes a float64 array to hold the answers.
# - `y = x` does not copy an array: after it, writing to `y[index]` changes the caller's `x` too. `x.copy()` does.
# - `x` may arrive in float32, and you have seen what a small step does there. `x.astype(np.float64)` is a copy with
#   more digits.
#
# **`curvature(f, x, h)`** measures the second derivative of a function of one number: the slope of its slope. Measure
# the slope between $x$ and $x + h$, and the slope between $x - h$ and $x$. The middles of those two intervals are $h$
# apart, so how fast is the slope changing? Simplify on paper until `f` is called three times. Afterwards, try it on
# `cube` with smaller and smaller steps. Why does it break down sooner than the first derivative did?
#
# In a terminal, `python -m lessons start 1` writes a file for you to fill in, `check 1` tests it, and `hint 1` helps.

# %%
exercises(1)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. You measure a slope with a central difference and get a poor answer. You divide the step by 10, and the error grows
#    about tenfold. Which of the two errors is at work, and how can you tell? Name two things that would help.
# 2. Gradient descent moves each weight against its slope, and we showed that this lowers the loss. Yet with a large
#    learning rate the loss can rise. Which step of our argument fails? Show it with $L = w^2$, starting from $w = 1$.
#
# ## The library's code
#
# The library measures slopes for one purpose only: to test the fast method. You will meet `gradcheck` properly in
# lesson 05. For now, find today's three decisions in it: `eps` (its name for $h$) is $10^{-6}$, the inputs are turned
# into float64, and the formula in `_mismatch` divides by `2 * eps`.

# %%
from autograd.gradcheck import _mismatch, gradcheck

source(gradcheck, _mismatch)

# %% [markdown]
# To remember:
#
# - A derivative is an exchange rate: the output changes by slope times nudge. The effects of several nudges add.
# - A measured slope suffers from bending if the step is large, and from rounding if it is small.
# - Measure with central differences, in float64, with a step near $10^{-6}$.
# - It costs two runs for every weight: good for checking, hopeless for training.
#
# Those 130 million runs are nearly all the same computation, repeated with one number changed. Lesson 02 asks whether
# we can run the model *once*, and get every slope from that.
