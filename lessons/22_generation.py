# %% [markdown]
# # 22. Generation
#
# The decoder predicts each token from the source and from the tokens before it. Take the source away, and it must
# predict a text from nothing but that text's own beginning. This is a **language model**. It needs no translations to
# learn from, only text, and the chatbots of today are such models, made very large: LLMs. How do we get it to write?
# And how does something that only continues a text come to answer a request?
#
# **In the paper:** only the decoder of section 3.1. Two of its authors, Kaiser and Shazeer, went on with others to use
# that alone, to write encyclopaedia articles (Liu and others, 2018). This lesson leans on lessons 06 (the loss), 12
# (positions), 14 (the model) and 16 (decoding and the cache).
#
# ## Predict
#
# 1. For translation we wanted the likeliest tokens. If a language model always takes the likeliest token, what will a
#    page of its writing look like?
# 2. We train on pieces of text that are 32 tokens long. Sinusoids are defined for every position. At position 100, with
#    three times as much text to go on, will the model predict better than at position 30, or worse?
#
# ## Half a Transformer
#
# Without a source there is no encoder, and nothing for cross-attention to read. What is left of a decoder layer is
# self-attention and a feed-forward network. That is exactly an encoder layer, with one difference: the causal mask.
#
# The text is one long stream of tokens, in which a line feed is a token like any other. We cut it into **windows** of a
# fixed length, called the **context**, and each window is a target. The loss is the one that we know,
#
# $$-\log P(\text{text}) = -\sum_t \log P(y_t \mid y_1, \ldots, y_{t-1}).$$
#
# So the trainer needs no change either. Our text is the English half of the synthetic grammar, with its last tenth held
# out. As in lesson 21, we set the trainer's commentary aside.

# %%
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source
from minitransformer import Sampling, TrainOptions, load_generator, run_training
from minitransformer.data.grammar import synthetic_corpus

text = "".join(f"{english}\n" for english, _ in synthetic_corpus((4000,))[0])
seen, held_out = text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :]
with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
    file = Path(folder, "text.txt")
    file.write_text(text, "utf-8")
    small = {"layers": 2, "d_model": 32, "d_ff": 64, "dropout": 0, "vocab_size": 600, "max_length": 32}
    brief = {"steps": 300, "batch_tokens": 384, "lr": 0.01, "warmup": 30, "save_every": 300, "threads": 1}
    options = TrainOptions(text=(file,), data_dir=Path(folder), out=Path(folder, "run"), device="cpu", **small, **brief)
    writer = load_generator(run_training(options).path, device="cpu", threads=1)
assert not hasattr(writer.model, "encoder") and not hasattr(writer.model.decoder[0], "cross_attention")

# %% [markdown]
# Here is what it learnt from: the first two windows of the text, with a bar between the tokens. A window takes no
# notice of where sentences begin, and `\n` is the line feed.

# %%
from minitransformer.tasks.generation.running_text import encode_stream, windows

examples = windows(encode_stream(seen, writer.tokenizer), writer.context)
print(f"{len(examples):,} windows of {writer.context} tokens")
for window in examples.target.ids[:64].reshape(2, 32):
    print(ascii(b"|".join(writer.tokenizer.spellings[i] for i in window).decode()))

# %% [markdown]
# Each window is 32 small questions: guess the first token from nothing, the second from the first, and so on. Nobody
# had to translate or label anything, because the text is its own answer sheet. That is why such models can learn from
# more text than anyone could ever mark.
#
# To write, we give the model the beginning of a text, called the **prompt**. It predicts the next token, we choose one
# and add it to the text, and so it goes on. There is no end token to stop it, so we say how many tokens we want. All
# that remains is how to choose.
#
# ## The likeliest token
#
# Greedy search served us well enough in lesson 16. Here it is again, as a temperature of 0, which is explained below.

# %%
greedy = writer.generate("", 300, Sampling(temperature=0)).splitlines()[:-1]
print(*greedy[:6], sep="\n")
print(f"{len(set(greedy))} different line(s) among {len(greedy)}")
assert len(set(greedy)) <= len(greedy) / 2

# %% [markdown]
# It goes round in a circle, which is the first answer. A source leaves few good translations, so the likeliest will
# do. But a sentence can begin in a thousand good ways. Real text is seldom the likeliest text, just as a hundred
# tosses of a coin that slightly favours heads are never all heads.
#
# ## Drawing lots
#
# So we **sample**: draw each token at random, with the probability that the model gives it. That has a fault of its
# own. Hundreds of absurd tokens each have a tiny probability, and sooner or later one is drawn. There are three common
# cures, and they are applied in this order.
#
# **Temperature** divides the logits $z$ by a number $\tau$ (tau) before the softmax:
#
# $$p_i = \frac{e^{z_i / \tau}}{\sum_j e^{z_j / \tau}}.$$
#
# At $\tau = 0.5$ each probability is squared, before they are scaled to add up to 1 again, so 0.6 and 0.3 become 4
# to 1. As $\tau$ nears 0 the likeliest takes all, which is greedy search.
#
# **Top-k** keeps only the $k$ likeliest tokens. The **nucleus** of lesson 16, or top-p, keeps the fewest whose
# probabilities reach a given mass, such as 0.8. Programs call that setting `top_p`. Unlike top-k, it keeps many tokens
# where the model is unsure, and few where it is sure.

# %%
from minitransformer.tasks.generation.generator import Window

ids = writer.tokenizer.encode("\nThe old dog")[:-1]
logits = Window(writer.model, writer.context).logits_after(ids)
order = np.argsort(-logits)[:24]  # the ids of the 24 likeliest tokens, likeliest first
ways = {"as it is": Sampling(), "temperature 0.5": Sampling(temperature=0.5), "temperature 2": Sampling(temperature=2)}
ways |= {"top-k 5": Sampling(top_k=5), "nucleus 0.8": Sampling(top_p=0.8)}

fig, axes = plt.subplots(len(ways), figsize=(8.5, 6), sharex=True, sharey=True)
for ax, (name, way) in zip(axes, ways.items(), strict=True):
    p = way.probabilities(logits)
    ax.bar(range(25), [*p[order], 1 - p[order].sum()], color=["C0"] * 24 + ["C1"])
    ax.text(0.5, 0.75, name, transform=ax.transAxes, ha="center")
axes[0].set_title("What follows 'The old dog'?")
axes[2].set_ylabel("probability")
axes[-1].set_xticks(range(25), [*(repr(writer.tokenizer.decode([i]))[1:-1] for i in order), "all others"], rotation=70)
figure(fig, "22_sampling", "One prediction, reshaped. Heat lifts the unlikely tokens; top-k and the nucleus cut them.")

# %% [markdown]
# We can measure the trade, because we know which words the grammar can put side by side.

# %%
from itertools import pairwise

known, strange, variety = set(pairwise(text.split())), {}, {}
for temperature in (0.3, 1, 2):
    written = writer.generate("", 300, Sampling(temperature=temperature), seed=0)
    neighbours = list(pairwise(written.split()[:-1]))
    strange[temperature], variety[temperature] = (
        np.mean([x not in known for x in neighbours]),
        len(set(written.split())),
    )
    print(f"temperature {temperature}: {written[:90]!a}")
    print(f"  {variety[temperature]} different words, {strange[temperature]:.0%} strange neighbours")
assert variety[0.3] < variety[1] and strange[0.3] < strange[2] and strange[1] < strange[2]

# %% [markdown]
# Cold is correct and dull, and hot is varied and wrong. No setting is best; it depends on what you want the text for.
#
# ## How good is it?
#
# There is no reference to compare with, so there is no BLEU. But we can ask how surprised the model is by text that it
# has not seen, and that is simply its loss. A loss that uses natural logarithms is said to be in **nats**; divide by
# $\log 2$ for bits.
#
# Do not compare losses *for a token* between models. One whose tokens are single letters has an easy guess each time,
# and many more guesses to make. The probability of the whole text is what they share. So add up the loss over all the
# tokens, and divide by the number of *characters*. For a baseline, we predict each character from the one before it, by
# counting. Each count starts at 1, so that no pair is impossible.

# %%
from collections import Counter

pairs, singles, alphabet = Counter(pairwise(seen)), Counter(seen), len(set(text))
by_counting = -np.mean([np.log((pairs[a, b] + 1) / (singles[a] + alphabet)) for a, b in pairwise(held_out)])
scores = writer.score(held_out)
print(f"counting pairs: {by_counting:.2f} nats a token, and a character")
print(f"our model:      {np.log(scores.perplexity):.2f} nats a token, {scores.nats_per_character:.2f} a character")
assert scores.nats_per_character < by_counting / 2 and np.log(scores.perplexity) > by_counting

# %% [markdown]
# By the token, counting would seem to win. By the character, it is not close.
#
# ## Past the context
#
# We have been writing hundreds of tokens with a model that was trained on 32. What if we simply let the positions run
# on? Here is the loss at each position, on windows four times as long as those that it knows.

# %%
from autograd import log_softmax, no_grad

stream = encode_stream(held_out, writer.tokenizer)
long = windows(stream[: len(stream) // 128 * 128], 128)
with no_grad():
    log_p = log_softmax(writer.model(long.source, long.target)).data  # [tokens, vocabulary]
loss_at = -log_p[np.arange(long.tokens), long.target.ids].reshape(-1, 128).mean(0)  # [128]
inside, outside = loss_at[8:32].mean(), loss_at[64:].mean()
print(f"loss inside the context {inside:.2f}, and well past it {outside:.2f}")
assert outside > inside + 0.05

fig, ax = plt.subplots(figsize=(7.5, 3))
ax.plot(np.arange(2, 128, 4), loss_at.reshape(-1, 4).mean(1), "o-")
ax.axvspan(0, 32, color="0.9", label="positions seen in training")
ax.set(xlabel="position in the window", ylabel="loss (nats a token)", xlim=(0, 128))
ax.legend(loc="lower right")
figure(fig, "22_context", "The loss is lowest at the positions that the model was trained on, and rises past them.")

# %% [markdown]
# Worse, then. The paper chose sinusoids in the hope that they would carry over to longer sequences. The formula does,
# but the weights have never been asked to make sense of it there, or to attend over so many keys.
#
# So the model must only ever see the last 32 tokens or fewer, numbered from the start of a window. We could slide the
# window on by one token at each step. But then every token's position changes, and with it every key and value, and the
# cache of lesson 16 would be useless. The library lets the window fill, and then starts it again from the newer half of
# its text. One pass reads that half, and the cache serves until the window is full again. Each token is thus computed
# about twice, where sliding would compute it 32 times.

# %%
window, ids, lengths = Window(writer.model, writer.context), [], []
for token in stream[:80]:
    window.logits_after(ids)
    ids.append(int(token))
    lengths.append(window.length)
print("positions in the cache:", *lengths[28:52])
assert max(lengths) == 32 and min(lengths[32:]) == 17

# %% [markdown]
# ## From continuing to answering
#
# A language model does not answer a request. It continues it, with whatever would be likely to follow in its training
# text. Let us ask ours for a sentence about each of the grammar's people and animals. We count a reply as right if its
# first line begins with *The* and the noun that we asked for.

# %%
from minitransformer.data.grammar import BEINGS

nouns = [noun.english for noun in BEINGS]


def request(noun: str) -> str:
    return f"Tell of the {noun}.\n"


def share_answered() -> float:
    replies = [writer.generate(request(noun), 16, Sampling(temperature=0)).split("\n")[0] for noun in nouns]
    for noun, reply in list(zip(nouns, replies, strict=True))[:3]:
        print(f"{request(noun)}  -> {reply}")
    share = np.mean([reply.split()[:2] == ["The", noun] for noun, reply in zip(nouns, replies, strict=True)])
    print(f"{share:.0%} of {len(nouns)} requests are answered")
    return share


assert share_answered() < 0.2

# %% [markdown]
# In its text, one line never had anything to do with the line before. The cure is more training, from the weights that
# it has, on examples of a request followed by a good reply. The first, long stage is called **pre-training**. Training
# further on other text is **fine-tuning**, and when that text is requests and replies, it is **instruction tuning**.
#
# The model and the loss stay as they are, with one refinement: only the tokens of the *reply* count in the loss. The
# model reads the request, but we do not want it to learn to write requests. The reply's line feed counts too, for that
# is how it learns where to stop.

# %%
from minitransformer import Packed
from minitransformer.layers.loss import cross_entropy
from minitransformer.optim import Adam

dialogues = [  # each is (the request's ids, the reply's ids)
    [encode_stream(part, writer.tokenizer).tolist() for part in (request(line.split()[1]), line)]
    for line in seen.splitlines(keepends=True)[:-1]
    if line.startswith("The ") and line.split()[1] in nouns and len(line.split()) <= 8
]
rng, optimiser = np.random.default_rng(0), Adam(writer.model.parameters())
for step in range(1, 401):
    batch = [dialogues[i] for i in rng.integers(len(dialogues), size=16)]
    target = Packed.of(asked + reply for asked, reply in batch)
    in_reply = np.concatenate([[False] * len(asked) + [True] * len(reply) for asked, reply in batch])
    logits = writer.model(Packed.of([[]] * len(batch)), target)  # the sources are empty
    optimiser.lr = 0.01 * min(step / 10, 1, (401 - step) / 200)  # warm up, hold, and fall to 0
    optimiser.zero_grad()
    cross_entropy(logits[in_reply], target.ids[in_reply]).backward()
    optimiser.step()

print(f"After tuning on {len(dialogues)} examples:")
assert share_answered() > 0.7
tuned = writer.score(held_out).nats_per_character
print(f"plain text: {scores.nats_per_character:.2f} nats a character before, {tuned:.2f} now")
assert tuned > scores.nats_per_character

# %% [markdown]
# It now does as it is asked. It is still only predicting the next token; what has changed is the kind of text that it
# expects. There was a price, for it has become worse at the plain text that it first learnt. And it has learnt just one
# request, about nouns that it was tuned on.
#
# A chatbot is made in the same way, from a great variety of requests. A conversation is written out as one text, with
# special tokens to mark whose turn it is, and the program stops sampling when the model ends its turn. Most are then
# tuned further, towards the replies that people preferred when shown two. Lesson 26 lets you talk to a small one.

# %% [markdown]
# ## Exercises
#
# 1. `tempered` turns logits into the probabilities to draw from, with a temperature and top-k. Remember from lesson 06
#    what a large logit does to `exp`; a small temperature makes them all large.
# 2. `nats_per_character` is a bug hunt. It is right when the windows are equally long, and each token is one character.
# 3. `min_p` is a newer way to cut off the tail: keep the tokens that are at least some fraction as likely as the
#    likeliest.

# %%
exercises(22)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. One language model has a loss of 1.2 nats a token, and its tokens are single characters. Another has 3.0 nats a
#    token, and its tokens average four characters. Which predicts the text better? Would sampling from it at a lower
#    temperature make it know more?
# 2. In instruction tuning, the request's tokens do not count in the loss. Does any gradient reach the request's
#    positions? Why does a model that has only been pre-trained often reply to a question with more questions?
#
# ## The library's code
#
# `LanguageModel` is what is left of the Transformer: one stack, of encoder layers, under a causal layout. In `Window`,
# look for the line that starts again.
#
# A `Packed` target can carry our `in_reply` with it, as its field `scored`. Then `model.loss` and the `Trainer` count
# only those tokens.

# %%
from minitransformer import LanguageModel

source(LanguageModel, Sampling, Window)

# %% [markdown]
# To remember:
#
# - A language model is the decoder alone, trained on windows of plain text.
# - To write, sample. Temperature, top-k and the nucleus trade variety against mistakes.
# - Compare language models by the character, and not by the token.
# - A model knows only the positions that it was trained on.
# - Instruction tuning is the same training, on requests and replies, with the loss on the replies alone.
#
# Try `python -m minitransformer.train --minutes 5 --text` with a book that you like. You have now been through the
# whole paper, so read it once more, from the top. Wherever it says that something helps, you can take that thing out,
# and see.
#
# The remaining lessons are about working on your own. Lesson 24 is the capstone, if you have not yet written it. Lesson
# 25 sets the model beside PyTorch, and lesson 26 brings it from 2017 to today. But first, lesson 23: what do you do
# when training goes wrong?
