# %% [markdown]
# # 21. Parsing
#
# Nothing in the Transformer is about German. It reads one sequence of tokens and writes another. The authors tested
# that on a task which looks quite unlike translation: finding the grammatical structure of an English sentence. The
# answer there is a tree. How can a model that writes only sequences give us a tree?
#
# **In the paper:** section 6.3 and Table 4. This lesson leans on lessons 08 (tokens), 16 (search) and 17 (scoring).
#
# ## Predict
#
# 1. We train a model briefly to write trees as text, with brackets. Out of 60 sentences, how many of its answers will
#    be a tree over the right words: nearly all, or fewer than half?
# 2. A parser is marked by how well its phrases match the true ones, from 0 if none does to 100 if all do. One "parser"
#    ignores the words, and gives every sentence the same lopsided shape. Will it score under 5, or over 20?
#
# ## Trees
#
# Words gather into phrases, and phrases into larger ones. In *the man sees a dog with a hat*, the words *a dog with a
# hat* belong together: you could put *it* in their place. In *the man sees a dog with a telescope* they do not, if we
# take the likelier reading, in which the telescope goes with the seeing. Such a phrase is called a **constituent**, and
# to **parse** a sentence is to find them all.
#
# A **treebank** is a collection of parsed sentences, written with brackets. Each word has a **tag** for its part of
# speech, such as DT (determiner), NN (noun), VBZ (verb) or IN (preposition). Each phrase has a label: NP (noun phrase),
# VP (verb phrase), PP (prepositional phrase) or S (sentence).

# %%
import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source
from minitransformer.tasks.parsing.trees import parse_brackets

SUBJECT, DOG = "(NP (DT the) (NN man))", "(NP (DT a) (NN dog))"
hat, telescope = parse_brackets(
    [
        f"(S {SUBJECT} (VP (VBZ sees) (NP {DOG} (PP (IN with) (NP (DT a) (NN hat))))))",
        f"(S {SUBJECT} (VP (VBZ sees) {DOG} (PP (IN with) (NP (DT a) (NN telescope)))))",
    ]
)
for label, start, end in hat.brackets:
    print(f"{label:3} {start} to {end}:", *hat.words[start:end])
assert hat.tags == telescope.tags and set(hat.brackets) - set(telescope.brackets) == {("NP", 3, 8)}

# %% [markdown]
# So a tree is no more than its words, their tags, and a list of **brackets**. A bracket is a label, a start and an end,
# counted as Python counts a slice. The list is in the order in which the brackets open.

# %%
fig, axes = plt.subplots(1, 2, figsize=(10, 2.8))
for ax, tree in zip(axes, (hat, telescope), strict=True):
    for i, (label, start, end) in enumerate(tree.brackets):
        depth = sum(outer.end >= end for outer in tree.brackets[:i])
        colour = "#c9ddef" if (label, start, end) in telescope.brackets else "#ffc48c"
        ax.barh(-depth, end - start - 0.1, 0.8, left=start + 0.05, color=colour)
        ax.text((start + end) / 2, -depth, label, ha="center", va="center")
    for i, (word, tag) in enumerate(zip(tree.words, tree.tags, strict=True)):
        ax.text(i + 0.5, -5.2, f"{tag}\n{word}", ha="center", va="center", fontsize=9)
    ax.set(xlim=(0, 8.2), ylim=(-6, 0.6))
    ax.axis("off")
figure(fig, "21_trees", "Two sentences with the same tags. Only in the first is 'a dog with a hat' a noun phrase.")

# %% [markdown]
# ## A tree as a sentence
#
# The bracketed text is already a sequence. Make a token of each opening bracket with its label, such as `(NP`, of each
# closing one, `)NP`, and of each tag, `(NN)`. Then parsing is translation, from English into brackets. This is called
# **linearising** the tree, and the paper took it from Vinyals and others (2015).
#
# Their targets left the words out, so the decoder had to count its way along the source. With 40,000 trees it learns
# to. We have far fewer, so we keep the words, and write each one *before* the brackets that lead up to it. For each
# word in turn, the target has:
#
# 1. the word;
# 2. the brackets that closed after the previous word, the innermost first;
# 3. the brackets that open before this word, the outermost first;
# 4. its tag.
#
# The brackets that are still open at the end need no token. The order looks odd, but it puts the evidence before the
# decision: you know that *the man* has ended only when you see *sees*.

# %%
from minitransformer.tasks.parsing.linearised import build_tree, is_symbol, linearise

sequence = linearise(hat)
print(*sequence)
assert build_tree(hat.words, filter(is_symbol, sequence)) == hat

# %% [markdown]
# Nothing is lost, since the tree can be built again. From here on there is nothing new to write: the same model and
# the same trainer, on a synthetic treebank of sentences like those two. We stop it early on purpose. `run_training`
# does what the command `train` does. Its running commentary is of no use here, so `redirect_stderr` sets that aside.

# %%
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from minitransformer import TrainOptions, Translator, load, run_training
from minitransformer.tasks.parsing.tree_grammar import synthetic_trees

training_trees, test_trees = synthetic_trees((1500, 60))
with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
    treebank = Path(folder, "trees.txt")
    treebank.write_text("\n".join(map(str, training_trees)), "utf-8")
    small = {"layers": 1, "d_model": 48, "d_ff": 96, "dropout": 0, "vocab_size": 500}
    brief = {"steps": 200, "batch_tokens": 400, "lr": 0.01, "warmup": 30, "save_every": 200, "threads": 1}
    options = TrainOptions(
        trees=(treebank,), data_dir=Path(folder), out=Path(folder, "run"), device="cpu", **small, **brief
    )
    parser = load(run_training(options).path, device="cpu", threads=1)
print(f"Trained for {options.steps} steps on {len(training_trees):,} trees.")

# %% [markdown]
# ## Just translate
#
# First we treat the model as any other translator, and let it write what it likes. An answer is of use only if it has
# the sentence's own words, each with one tag, and if each closing bracket matches the one that is open.


# %%
def fault(words: list[str], written: list[str]) -> str:
    if [item for item in written if not is_symbol(item)] != words:
        return "other words"
    if sum(item[0] == "(" and item[-1] == ")" for item in written) != len(words):
        return "not one tag for each word"
    stack = []
    for item in written:
        if item[0] == "(" and item[-1] != ")":
            stack.append(item[1:])
        elif item[0] == ")" and (not stack or stack.pop() != item[1:]):
            return "a bracket that does not match"
    return ""


sentences = [" ".join(tree.words) for tree in test_trees]
free = Translator(parser.model, parser.tokenizer, threads=1).translate(sentences, beam=1)
faults = [fault(sentence.split(), output.split()) for sentence, output in zip(sentences, free, strict=True)]
print(f"{faults.count('')} of {len(faults)} answers are trees over the right words. One that is not:")
shortest = min((i for i, found in enumerate(faults) if found), key=lambda i: len(free[i]))
print(f"  {sentences[shortest]}\n  {free[shortest]}\n  ({faults[shortest]})")
assert faults.count("") < len(faults) / 2

# %% [markdown]
# Fewer than half, to answer the first question. The model has picked up the look of a tree sooner than the knack of
# copying. More training would cure most of the faults, but never provably all. And a program that is handed a broken
# tree does not give a slightly worse answer. It crashes.
#
# ## Allow only what is legal
#
# We know the rules, so the model need not be trusted with them. At each step of the search, we work out which tokens
# could continue a real tree:
#
# | Where we are | What may come next |
# |---|---|
# | After a tag, or in the middle of a word | The source's next piece, and nothing else. After the last, the end. |
# | After a whole word, or a closing bracket | The close of the innermost open bracket; any opening one; any tag |
# | After an opening bracket | Any opening bracket, or any tag. It may not close, since it holds no word yet. |
#
# The other tokens get the probability 0, just as a masked key does in attention, and what is left is scaled to add up
# to 1. With $L$ for the set of legal tokens,
#
# $$P'(y) = \frac{P(y)}{\sum_{z \in L} P(z)} \quad \text{for } y \in L.$$
#
# One rule more makes sure that it ends: after 300 brackets, only tags are legal. The search of lesson 16 does not
# change at all. It is handed a decoder that wraps the real one, and keeps a stack of open brackets for each hypothesis.
# This is called **constrained decoding**, and it is also how a language model is made to write valid JSON.

# %%
trees = parser.parse(sentences, beam=4)
print(trees[shortest])
assert not any(fault(true.words, linearise(tree)) for tree, true in zip(trees, test_trees, strict=True))

# %% [markdown]
# The weights are the same, and now every answer is a tree. Whether it is the right tree is another matter.
#
# ## Marking a tree
#
# A bracket counts as right if the true tree has one with the same label, start and end. Tags are not counted.
#
# Suppose that a parser gives the telescope sentence the hat's tree. It has proposed 7 brackets, and the true tree
# has 6. All 6 are among the 7, and the odd one out is the noun phrase *a dog with a telescope*. We can ask two
# questions:
#
# - **Precision**: what share of the proposed brackets are true? Here, 6 of 7.
# - **Recall**: what share of the true brackets were proposed? Here, 6 of 6.
#
# Precision alone could be won by proposing one safe bracket, and recall by proposing every bracket there is. So the two
# fractions are merged into one, by adding their tops and adding their bottoms. The result is called $F_1$. It lies
# between the two, and is high only if both are:
#
# $$F_1 = \frac{2 \times \text{matched}}{\text{proposed} + \text{true}} = \frac{6 + 6}{7 + 6} = 0.923.$$
#
# All three are reported out of 100, so this parser scores 92.3. For a whole test set, each of the three counts is added
# up over all the sentences before dividing. A bracket can occur twice in one tree, as in `(NP (NP ...))`, and each true
# bracket can be matched only once. The standard program for this, EVALB, also leaves out punctuation, and so do we.
#
# Here are our model's marks on the 60 test sentences. Below them is the lopsided parser of your prediction. It makes
# *right-branching* trees, in which every word but the last opens a phrase that runs to the end of the sentence.

# %%
from dataclasses import replace

from minitransformer.tasks.parsing.bracket_scoring import right_branching, score_trees

assert np.isclose(score_trees([replace(telescope, brackets=hat.brackets)], [telescope]).f1, 100 * 12 / 13)
scores = score_trees(trees, test_trees)
print(f"our model: F1 {scores.f1:.1f}\n  precision {scores.precision:.1f}, recall {scores.recall:.1f}")
print(f"right-branching: F1 {scores.right_branching_f1:.1f}, with brackets like")
for label, start, end in right_branching(hat).brackets:
    print(f"  {label:3}", *hat.words[start:end])
assert 20 < scores.right_branching_f1 < scores.f1 - 20

# %% [markdown]
# Over 20, to answer the second question. English tends to put long phrases last, so many true phrases do run to the end
# of the sentence. Of the seven brackets above, the whole sentence and *sees a dog with a hat* are right, and no word
# had to be read. A score means little until it stands beside such a **baseline**.
#
# The paper's parser scored 91.3 on the Wall Street Journal, with 40,000 trees to learn from. That was within half a
# point of the best of Table 4's other "WSJ only" rows, parsers that had been designed for nothing else. Those trees
# need a licence. `docs/tasks.md` shows how to train on an open treebank, in ten minutes.
#
# ## Exercises
#
# In all three, a bracket is a tuple `(label, start, end)`.
#
# 1. `linearise` writes a tree as the target, by the four steps above.
# 2. `bracket_f1` scores a set of sentences. `collections.Counter` can count brackets, and `a & b` keeps what two
#    Counters share.
# 3. `crossing` counts a worse kind of mistake. A wrong bracket may only be too detailed, and fit inside the true tree.
#    It **crosses** a true bracket if the two overlap, and neither contains the other. No tree could hold both.

# %%
exercises(21)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. Constrained decoding makes every answer a well-formed tree. What would it make of a model that had never been
#    trained? What does that tell you about how to judge a parser?
# 2. A true tree has 10 brackets. One parser proposes a single bracket, which is right. Another proposes 40, among them
#    all 10. Work out precision, recall and $F_1$ for each. Why not just take the mean of precision and recall?
#
# ## The library's code
#
# `WellFormed` has the `step` and `keep` of any decoder; `_mark_legal` is the table above.

# %%
from minitransformer.tasks.parsing.well_formed import WellFormed

source(linearise, WellFormed, score_trees)

# %% [markdown]
# To remember:
#
# - Whatever can be written as a sequence can be a translation. How you write it decides how hard it is to learn.
# - Rules that must always hold belong in the search, and not in the weights.
# - $F_1$ balances what was wrongly proposed against what was missed. Give a baseline beside it.
#
# We have changed the target. Lesson 22 takes away the source.
