# %% [markdown]
# # 03. Tensors and broadcasting
#
# Recording a Node takes Python many thousands of times longer than the processor needs for one multiplication. So a
# real model works on whole arrays: one Node stands for a million multiplications, and NumPy does them at full speed.
# **Does the walk from lesson 02 still work when the values are arrays?** Very nearly. This lesson finds the one thing
# that is missing, and then you write a `backward` of your own that is complete enough to train a Transformer.
#
# **In the paper:** equation 2, $\max(0, xW_1 + b_1)W_2 + b_2$, adds one vector $b_1$ to the row of every word in the
# sentence, without remark. This lesson is about that plus sign. It leans on lesson 02: ops, Nodes, Edges and the two
# rules.
#
# ## Predict
#
# A sentence has 4 words, and each word is described by 3 numbers, so `x` is a table of 4 rows and 3 columns. A
# **bias** `b` is a list of 3 weights, and `x + b` adds it to every row. Let the loss be the sum of all 12 results.
#
# **How many numbers are there in the gradient of `b`, and what are they?**
#
# ## Arrays, and their gradients
#
# An array's **shape** lists its size along each **axis**: our `x` has shape `(4, 3)`, axis 0 runs down the words, and
# axis 1 runs across their numbers, or **features**. A single number has the empty shape `()`. *Tensor* is the trade's
# word for an array with any number of axes.
#
# The loss is still one number, and we can still nudge any one element of an array and ask how much the loss cares. We
# store the answer in the same place as the element. So:
#
# > **A gradient has the same shape as the value that it belongs to.**
#
# That is the most useful sentence in this lesson. Here is lesson 02's walk again, with arrays in it.

# %%
import matplotlib.pyplot as plt
import numpy as np

from autograd import Tensor
from autograd.graph import Node, topological_order
from lessons.show import exercises, figure, source


def walk_back(loss):
    totals = {loss.node: np.array(1.0)}
    for node in reversed(topological_order([loss.node])):
        gradients = node.backward(totals[node])
        for edge in node.edges:
            totals[edge.source] = totals.get(edge.source, 0) + gradients[edge.position]
    return totals


a = Tensor([1.0, 2.0, 3.0], requires_grad=True)
c = Tensor([10.0, 20.0, 30.0], requires_grad=True)
totals = walk_back((a * c).sum())
print("da =", totals[a], "  dc =", totals[c])
assert np.array_equal(totals[a], c.data) and np.array_equal(totals[c], a.data)

# %% [markdown]
# It works unchanged. `a * c` is three separate multiplications side by side, and its backward, `dy * c` and `dy * a`,
# is three separate backwards side by side. The one new op is `sum`. Every element moves the sum at a rate of 1, so the
# backward of a sum hands a copy of its gradient to every element.
#
# ## Broadcasting
#
# In `x + b` the shapes differ. NumPy makes them match by acting as if it had copied the smaller array, which is called
# **broadcasting**. Write the two shapes one above the other, *aligned on the right*. Then:
#
# 1. If one has fewer axes, it gains new ones, of size 1, at the **front**.
# 2. Any axis of size 1 is **stretched**, by repetition, to the size of the other.
#
# If the sizes still differ, it is an error. (`np.zeros(shape)` and `np.ones(shape)` make an array full of that number.)

# %%
table = np.zeros((4, 3))
print("a row, (3,), is copied down:", table + np.array([1, 2, 3]), sep="\n")
print("a column, (4, 1), is copied across:", table + np.array([[1], [2], [3], [4]]), sep="\n")
try:
    table + np.array([1, 2, 3, 4])
except ValueError as error:
    print("(4,) is aligned with the 3, not with the 4:", error)

# %% [markdown]
# ## The obvious plan: change nothing
#
# Let us train a bias. We make up targets that are `x` shifted by `[1, 2, 3]`, plus some noise that no bias could
# explain, and run gradient descent on the squared error, with gradients from `walk_back`. `rng` is a source of random
# numbers, which gives the same ones whenever it starts from the same *seed*, here 0. `rng.normal` draws them from a
# bell curve: they lie around 0, and are typically about `scale` from it, or 1 if you do not say.

# %%
rng = np.random.default_rng(0)
x = rng.normal(size=(4, 3))
target = x + np.array([1, 2, 3]) + rng.normal(scale=0.3, size=(4, 3))


def squared_error(b):
    error = x + b - target
    return (error * error).sum()


b = Tensor(np.zeros(3), requires_grad=True)
for step in range(61):
    loss = squared_error(b)
    if step % 20 == 0:
        print(f"step {step:2}   loss {loss.item():.6f}")
    b = Tensor(b.data - 0.1 * walk_back(loss)[b], requires_grad=True)
assert loss.item() < 1e-6

# %% [markdown]
# No error, and the loss falls to zero. It looks like a triumph, and it should worry you: three weights cannot fit
# twelve noisy numbers perfectly. Let us see what was learned, and try it on a sentence of five words.

# %%
print("b now has shape", b.shape)
print(b.data.round(2))
assert b.shape == (4, 3)
try:
    np.zeros((5, 3)) + b.data
except ValueError as error:
    print("on five words:", error)

# %% [markdown]
# Our three weights have become twelve. The backward of `add` returns `dy, dy`, and `dy` has the shape of the *output*,
# `(4, 3)`. The update then broadcast `b` to match, without a murmur. From then on each word had a private bias, which
# memorised that word's noise. A falling loss does not prove that a gradient is right.
#
# ## The backward of a copy is a sum
#
# We need no new rule to mend this. Write out what broadcasting did with the first element of the bias:
#
# $$y_{00} = x_{00} + b_0, \qquad y_{10} = x_{10} + b_0, \qquad y_{20} = x_{20} + b_0, \qquad y_{30} = x_{30} + b_0$$
#
# $b_0$ is *used four times*. That is `h + h` again, in disguise, and rule two says that its gradient is the sum of what
# its four users send back. They make up one column of `dy`. In general, with $i$ for the row and $j$ for the column:
#
# $$y_{ij} = x_{ij} + b_j \qquad\Longrightarrow\qquad
#   \frac{\partial L}{\partial b_j} = \sum_i \frac{\partial L}{\partial y_{ij}}$$
#
# In NumPy that is `dy.sum(axis=0)`. The axis that you name is the one that disappears: `(4, 3)` becomes `(3,)`.


# %%
def draw_table(ax, values, left, top, label):
    for (row, column), value in np.ndenumerate(np.atleast_2d(values)):
        ax.add_patch(plt.Rectangle((left + column, top - row - 1), 1, 1, fc=f"C{column}", ec="white", lw=2, alpha=0.3))
        ax.text(left + column + 0.5, top - row - 0.5, f"{value:g}", ha="center", va="center")
    ax.text(left - 0.2, top - len(np.atleast_2d(values)) / 2, f"{label}\n{values.shape}", ha="right", va="center")


bias, dy = np.array([5, 6, 7]), np.array([[1, 0, 2], [3, 1, 0], [0, 1, -4], [2, 1, 1]])
fig, (forward, back) = plt.subplots(1, 2, figsize=(7.5, 3.9))
draw_table(forward, bias, 0, 6.4, "b")
draw_table(forward, np.broadcast_to(bias, (4, 3)), 0, 4, "b, as\nit is used")
draw_table(back, dy.sum(axis=0), 0, 6.4, "db")
draw_table(back, dy, 0, 4, "dy")
for ax, title, start, end in ((forward, "Forward: copy down", 5.3, 4.1), (back, "Backward: add up", 4.1, 5.3)):
    for column in range(3):
        ax.annotate("", (column + 0.5, end), (column + 0.5, start), arrowprops={"color": f"C{column}", "width": 1.5})
    ax.set(title=title, xlim=(-2, 5), ylim=(0, 6.6), aspect="equal")
    ax.axis("off")
figure(fig, "03_copy_and_sum", "A bias is copied to four rows going forward; the rows' gradients are added going back.")

# %% [markdown]
# So the answer to the prediction is three numbers. When the loss is a plain sum, every element of `dy` is 1, and each
# element of `b` collects four of them. The engine's own `backward` does this, and with it the bias learns honestly:

# %%
b = Tensor(np.zeros(3), requires_grad=True)
(x + b).sum().backward()
print("the prediction: db =", b.grad)
assert np.array_equal(b.grad, [4, 4, 4])

for _ in range(60):
    b.grad = None
    squared_error(b).backward()
    b.data = b.data - 0.1 * b.grad
print(f"b = {b.data.round(2)}, loss {squared_error(b).item():.3f}")
assert b.shape == (3,) and np.allclose(b.data, (target - x).mean(axis=0)) and squared_error(b).item() > 0.1
assert np.allclose(b.data, [1, 2, 3], atol=0.45)  # three times the spread of a mean of four noises

# %% [markdown]
# The loss is higher, and the model is better: `b` is near the `[1, 2, 3]` that we hid, and what remains is the noise.
#
# Notice the symmetry. **The backward of a sum is a copy, and the backward of a copy is a sum.** You will meet this pair
# in every layer of the Transformer.
#
# ## Any shape at all
#
# Broadcasting copies in two ways, so there are two things to undo. Take a value of shape `(3, 1)` that was broadcast to
# `(2, 3, 4)`, and align the shapes on the right:
#
# | | axis 0 | axis 1 | axis 2 |
# |---|---|---|---|
# | the gradient that arrives | 2 | 3 | 4 |
# | the value | | 3 | 1 |
# | what broadcasting did | added the axis | nothing | stretched it |
# | how to undo that | sum, and drop the axis | nothing | sum, and keep it with size 1 |
#
# `sum` drops the axis unless you say `keepdims=True`. `ravel()` lays an array's numbers out in one line, row after row,
# which here only makes them easier to print. `.all()` asks whether every answer in an array is `True`, and `.any()`
# whether at least one is. Each of the 3 elements was used $2 \times 4 = 8$ times:

# %%
arrived = np.ones((2, 3, 4))
without_added = arrived.sum(axis=0)
without_stretched = without_added.sum(axis=1, keepdims=True)  # what was axis 2 is now axis 1
print(arrived.shape, "->", without_added.shape, "->", without_stretched.shape, "holding", without_stretched.ravel())

column = Tensor(np.zeros((3, 1)), requires_grad=True)
(column + np.zeros((2, 3, 4))).sum().backward()
assert np.array_equal(column.grad, without_stretched) and (column.grad == 8).all()

# %% [markdown]
# We call this **unbroadcasting**. It needs only the gradient and the shape that the value had. Every op of arithmetic
# can broadcast its inputs, so rather than teach each of them to undo it, we do it in one place, in the walk. That is
# why an Edge records the shape of its input.
#
# ## Going the other way: a sum along one axis
#
# The backward of `x.sum(axis)` copies the gradient back along the axis that vanished. It is tempting to leave the
# copying to broadcasting, but broadcasting adds axes only at the *front*. Here we sum each row of a square table, and
# the three sums have gradients 1, 2 and 3. So the first row should get 1s, the second 2s, and the third 3s.
# `np.broadcast_to` does the copying that broadcasting would do, and `np.expand_dims` inserts an axis of size 1.

# %%
dy = np.array([1.0, 2.0, 3.0])
careless = np.broadcast_to(dy, (3, 3))
careful = np.broadcast_to(np.expand_dims(dy, 1), (3, 3))  # (3,) -> (3, 1): put axis 1 back first
print("careless:", careless, "careful:", careful, sep="\n")

square = Tensor(np.zeros((3, 3)), requires_grad=True)
(square.sum(axis=1) * dy).sum().backward()
assert np.array_equal(square.grad, careful) and not np.array_equal(square.grad, careless)

# %% [markdown]
# The careless gradient has the right shape and the wrong numbers. On a table of `(4, 3)` it would have raised an error,
# so here is a habit worth having: **test with a different size on every axis.**
#
# ## Everything the walk must know
#
# You now have all the mathematics. What separates `walk_back` from an engine that can train a Transformer is a few
# points of bookkeeping. Let us look at one real Node, for `2 * b`.

# %%
b = Tensor(np.array([1, 2, 3], np.float32), requires_grad=True)
node = (2 * b).node
print("name:", node.name)
for edge in node.edges:
    kind = "a Node" if isinstance(edge.source, Node) else "a leaf"
    print(f"edge: position {edge.position}, shape {edge.shape}, dtype {edge.dtype}, from {kind}")
print("its backward returns", len(node.backward(np.ones(3, np.float32))), "gradients")
assert [edge.position for edge in node.edges] == [1]

# %% [markdown]
# There are two gradients and only one Edge, since the constant has none. So always pick out an Edge's gradient by its
# `position`. This table is all that you need of the engine:
#
# | Name | What it is |
# |---|---|
# | `loss.data` | An array that holds one number. |
# | `loss.node` | The Node that made the loss. The walk starts here, with a gradient of 1: `np.ones_like(loss.data)`. |
# | `node.edges` | One Edge for each input that needs a gradient. |
# | `node.backward(dy)` | Takes the gradient of the Node's output, as an array. Returns an entry for each input. |
# | `edge.position` | Which of those entries belongs to this Edge. |
# | `edge.source` | Where to send it: a Node if `isinstance(edge.source, Node)`, and otherwise a leaf Tensor. |
# | `edge.shape`, `edge.dtype` | The input's shape and type of number, which its gradient must have too. |
# | `leaf.grad` | Where the result goes. It is `None`, or an array that holds the gradient so far. |
#
# And these are the six things that a real graph will demand of you:
#
# 1. **Call each backward once, after all its users, and without recursion.** The fast ops of lesson 18 overwrite their
#    saved values as they go, so a second call would give nonsense.
# 2. **Fit each gradient to its Edge, before you add it to anything.** Unbroadcast it to `edge.shape`, and convert it
#    with `.astype(edge.dtype, copy=False)`, which costs nothing if the type is right already.
# 3. **An entry may be `None`**, which means "nothing to send". Skip it. It follows that a Node may receive nothing from
#    any of its users. Then skip that Node too.
# 4. **Add to a leaf's `.grad`; do not replace it.** The trainer calls `backward` on several parts of a batch, and
#    expects the sum. If `.grad` is `None`, this is the first gradient: store a *copy*, `np.array(gradient)`.
# 5. **Never write into a gradient that an op gave you.** Write `total = total + gradient`, not `total += gradient`.
# 6. **Let go of what you have used.** This one is only good manners: `totals.pop(node)` frees a gradient as soon as it
#    has been passed on, and in a large model that is a lot of memory.
#
# The copy in 4 and the warning in 5 have one cause, and it is worth seeing once. `add` does not return two gradients.
# It returns *the same array* twice, and `+=` on an array changes it for everyone who holds it.

# %%
da, dc = (a + c).node.backward(np.ones(3))
da += 100  # meant for a alone
print("dc =", dc)
assert da is dc and (dc == 101).all()

# %% [markdown]
# ## Exercises
#
# **`unbroadcast(gradient, shape)`** sums a gradient down to the shape of a value that was broadcast. Undo the added
# axes and then the stretched ones, as in "Any shape at all". `gradient.ndim` is its number of axes. The shape may be
# `()`, or may be the gradient's own, and then there is nothing to do.
#
# **`mean_along(x, axis)`** is a bug hunt. Someone has written an op for the mean along one axis, and tested it with
# `axis=0`. Find out what it gets wrong, and mend it.
#
# **`backward(loss)`** is the big one: your own backpropagation, on the engine's real graph. Start from `walk_back`, and
# work through the six points. Use your own `unbroadcast`, and paste in your `backward_order` from lesson 02 (its
# section "Finding the order" has the method), because the check does not let you borrow the library's. It returns
# nothing, and leaves its results in the leaves. About fifteen lines will do, besides those two helpers.
#
# If you try it on a square, `x**2`, NumPy may warn about the logarithm of a negative number. That comes from the
# gradient of the constant 2, which the library's walk tells the op to leave out, and yours simply never uses.
#
# This is no practice piece. At the end of the course, `python -m lessons train` trains a real Transformer on real
# sentences, and every gradient will pass through the function that you write today.

# %%
exercises(3)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. A bias of shape `(3,)` is added to 4 rows. Someone unbroadcasts its gradient with a mean over the rows, in place of
#    a sum. What is wrong with the result? Why might training seem to work all the same?
# 2. A model's outputs have the shape `(4, 1)`, and its targets `(4,)`. The loss is `((outputs - targets) ** 2).sum()`.
#    What does this really compute, and what will the model learn? Would measuring the gradient expose the mistake?
#
# ## The library's code
#
# `unbroadcast` does both kinds of sum in one call. `backpropagate` is your walk, with each chore given to a function of
# its own. `_plan` puts the Nodes in order, and leaves out branches that nobody asked about. `_run_backward` calls one
# Node's backward, and hands each gradient to `_fit`, which is point 2. `Totals` is our `totals`, and its `add` holds
# point 4. You can skip `buffer` and `unshared`, which only save time and memory, and `create_graph`, which is for the
# second derivatives of lesson 05.

# %%
from autograd.graph import Totals, _fit, _plan, _run_backward, backpropagate, unbroadcast
from autograd.ops import reduction

source(unbroadcast, backpropagate, _plan, _run_backward, _fit, Totals, reduction.mean, reduction._spread)

# %% [markdown]
# To remember:
#
# - A gradient has the shape of its value. If it does not, something is wrong, however nicely the loss falls.
# - Broadcasting uses a value many times, so its backward is a sum. The backward of a sum is a copy.
# - Shapes align on the right. Test with a different size on every axis.
# - The walk is now finished. From here on we only add ops.
#
# So far each output element has depended on the elements in its own place. Lesson 04 takes up the two ops that move
# information about, and do most of a Transformer's work: what are the gradients of a matrix product and of a look-up?
