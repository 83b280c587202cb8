# %% [markdown]
# # 08. Tokens
#
# A network cannot read letters. It has a table with a fixed number of rows, and the only thing that we can hand it is a
# list of row numbers. So before any learning starts, we must draw up a *vocabulary*, a numbered list of pieces of text,
# and cut every sentence into those pieces, which is called *tokenization*. The pieces of a cut sentence are its
# *tokens*, and their numbers are *ids*. The list is fixed once and for all, yet people will keep writing things that
# nobody has written before. **What should the pieces be?**
#
# **In the paper:** section 5.1, which says that sentences were encoded with byte-pair encoding, in one vocabulary of
# about 37,000 tokens shared by both languages. This lesson needs no calculus. It leans only on the idea of an embedding
# table (lessons 04 and 07) and of a softmax over the vocabulary (lesson 06).
#
# ## Predict
#
# The obvious pieces are words. We shall use the course's synthetic English-German *corpus*, or collection of text,
# which a small grammar makes from just 36 nouns, 17 verbs and 11 adjectives. We list every word in 200 of its German
# sentences, and then draw 1,000 new sentences from the very same grammar. How many of them will hold a word that is not
# on our list: none to speak of, about 1 in 100, or nearer 1 in 10?
#
# ## First attempt: words
#
# Before we can list the words, we must say what a word is. Cutting at the spaces is not enough: a full stop would stick
# to the word before it, and *Hund* and *Hund.* would be counted as different. So let us be generous, and treat each
# mark of punctuation as a word of its own. The pattern below finds either a run of letters, `\w+`, or one character
# that is neither a letter nor a space.

# %%
import re
from collections import Counter
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

from lessons.show import exercises, figure, source
from minitransformer.data import grammar

assert (len(grammar.BEINGS + grammar.THINGS), len(grammar.VERBS), len(grammar.ADJECTIVES)) == (36, 17, 11)
train, test = grammar.synthetic_corpus((2000, 1000))  # lists of (English, German)


def words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", text)


example = min((german for _, german in train[:200] if "," in german), key=len)
print(example)
print("cut at spaces:", "|".join(example.split()))
print("cut our way:  ", "|".join(words(example)))

# %% [markdown]
# Now we draw up the vocabulary. We collect the words of the 200 sentences, put them in alphabetical order, and number
# them. To *encode* a sentence is to replace each word by its number, and to *decode* is to look the numbers up again.

# %%
known = {word for _, german in train[:200] for word in words(german)}
listed = sorted(known)
id_of = {word: i for i, word in enumerate(listed)}

encoded = [id_of[word] for word in words(example)]
print("encoded:", *encoded)
print("decoded:", *(listed[i] for i in encoded))
assert [listed[i] for i in encoded] == words(example)

# %% [markdown]
# Those numbers are all that a network would see. Each picks out a row of the embedding table, so the table needs as
# many rows as the list has words, and the softmax at the far end needs as many logits. That is why the list cannot
# change once training has begun: a word added later would have a row that had learnt nothing.
#
# Decoding has already lost something, for it cannot tell that there was no space before the comma. We shall mend that
# later. First, the test of your prediction. The sentence above was one of the 200, so its words were bound to be on the
# list. Here are the 1,000 new ones.

# %%
spoilt = [german for _, german in test if not known.issuperset(words(german))]
print(f"{len(known)} words known; {len(spoilt)} of {len(test)} new sentences hold an unknown one")
for german in sorted(spoilt, key=len)[:3]:
    print(german, "\n  ->", *(word if word in known else "<unk>" for word in words(german)))
assert 0.06 < len(spoilt) / len(test) < 0.12

# %% [markdown]
# **Nearer 1 in 10**, even in this toy language. Every word that is not on the list has to share one id, written
# `<unk>` for "unknown". A model cannot read such a word, and it cannot write it either.
#
# Here more text would soon complete the list, but in a real language it never does. There are always new names and
# numbers, and German makes new words at will by joining old ones: *Hundebuch*, a book about dogs. Nor can we just let
# the list grow, since every entry costs a row of weights and a logit at every step. And the list is wasteful too. It
# treats *klein*, *kleine* and *kleinen* as three unrelated things, to be learnt three times over.
#
# ## Second attempt: characters
#
# Go to the other extreme, and let each character be a token.

# %%
texts = [text for pair in test for text in pair]
in_words, in_characters = np.mean([len(words(text)) for text in texts]), np.mean([len(text) for text in texts])
print(f"{len(set(''.join(texts)))} different characters")
print(f"a sentence has {in_words:.1f} words, or {in_characters:.1f} characters, on average")
assert 4 < in_characters / in_words < 6

# %% [markdown]
# Now a few dozen pieces can spell any word. But sentences are about five times as long, and we pay for length. A
# translator does its work once for each token. Worse, the Transformer compares every token with every other, so that
# part of its work grows about 25-fold.
#
# We would like both: common words whole, so that sentences are short, and rare words spelt from parts, so that none is
# unknown. Pieces of this kind are called *subwords*.
#
# ## Byte-pair encoding, by hand
#
# *Byte-pair encoding*, or BPE, began as a way to compress files. Sennrich, Haddow and Birch (2016) turned it on words:
#
# 1. Start with every word spelt as single characters.
# 2. Count each pair of neighbouring pieces, within words, over the whole text.
# 3. *Merge* the commonest pair: glue it into one new piece, wherever it occurs. Write the merge down.
# 4. Go back to 2, until the vocabulary is as large as you want.
#
# Take a text with only four different words: *sagt* (says) 5 times, *sagen* (to say) twice, *fragt* (asks) 3 times and
# *lesen* (to read) 4 times. Before you run the cell, find the commonest pair yourself. Remember that a pair in *sagt*
# counts five times. We put each piece in brackets, so that you can see where it ends.


# %%
def show(text: str) -> tuple[str, int]:
    """Print the words as they are now cut, and their commonest pairs. Return the winner and its count."""
    pairs = Counter(a + b for word in text.split() for a, b in pairwise(re.findall(r"\[.*?\]", word)))
    print("words:", *(f"{count} x {word} " for word, count in Counter(text.split()).items()))
    print("pairs:", *(f"{count} x {pair} " for pair, count in pairs.most_common(4)), "\n")
    return pairs.most_common(1)[0]


text = "[s][a][g][t] " * 5 + "[s][a][g][e][n] " * 2 + "[f][r][a][g][t] " * 3 + "[l][e][s][e][n] " * 4
assert show(text) == ("[a][g]", 10)

# %% [markdown]
# The pair `[a][g]` occurs in three of the words, $5 + 2 + 3 = 10$ times in all. We glue it, and count again. The new
# count is needed because a merge changes its neighbours: `[g][t]` no longer exists, and `[ag][t]` has appeared. Here
# are the first four merges, each of them the winner of the count before it.

# %%
text = text.replace("[a][g]", "[ag]")
assert show(text) == ("[ag][t]", 8)

text = text.replace("[ag][t]", "[agt]")
assert show(text) == ("[e][n]", 6)

text = text.replace("[e][n]", "[en]")
assert show(text) == ("[s][agt]", 5)

text = text.replace("[s][agt]", "[sagt]")
show(text)
assert text.count("[") == 65 - 10 - 8 - 6 - 5 == 36

# %% [markdown]
# The commonest word is now one piece, and rarer ones are still in parts. Each merge added one entry to the vocabulary,
# and shortened the text by its count: from 65 pieces to 36. Along the way the method found *en*, a real German ending.
# It also found *agt*, which means nothing. BPE knows no grammar. It only counts.
#
# What has been learnt is the **list of merges, in order**. To cut a word, even one that we have never seen, spell it
# out and replay the list from the top. Nothing is counted any more. Here are *fragen* (to ask) and *sagten* (said),
# neither of which was in the text:
#
# | merge | fragen | sagten |
# |---|---|---|
# | | `f r a g e n` | `s a g t e n` |
# | 1. `a` + `g` | `f r ag e n` | `s ag t e n` |
# | 2. `ag` + `t` | | `s agt e n` |
# | 3. `e` + `n` | `f r ag en` | `s agt en` |
# | 4. `s` + `agt` | | `sagt en` |
#
# The order matters, because merges compete for letters. If `b` + `c` was learnt before `a` + `b`, then *abc* becomes
# `a bc`, and the later merge finds no `b` to work on. Replaying in order cuts each word just as it would have been cut
# in the training text, so the model always meets it in the same form.
#
# ## A real tokenizer: sentencepiece
#
# Counting afresh after each merge would be slow on millions of sentences, so the library leaves this job to the
# sentencepiece package. Its `Tokenizer` learns from both languages at once, as the paper's did. A name or a number is
# then cut the same way on both sides, and the model can copy it across piece by piece.

# %%
import sentencepiece

from minitransformer.data.tokenizer import EOS, SPACE_MARK, UNK, Tokenizer

lines = [text for pair in train for text in pair]
tokenizer = Tokenizer.train(lines, vocab_size=600)


def pieces(tokenizer: Tokenizer, text: str) -> list[str]:
    vocabulary = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model)
    return [vocabulary.id_to_piece(i).replace(SPACE_MARK, "_") for i in tokenizer.encode(text)]


sentence = "Die kleinen Hunde sehen das Hundebuch."
ids = tokenizer.encode(sentence)
print("pieces:", *pieces(tokenizer, sentence))
print("ids:   ", ids)
print("back:  ", tokenizer.decode(ids))
assert tokenizer.decode(ids) == sentence and ids[-1] == EOS and not any("Hundebuch" in line for line in lines)

# %% [markdown]
# *Hundebuch* was never in the training text, and it goes through unharmed. There are two new things in that output.
#
# **The space is part of the piece.** Sentencepiece turns each space into a mark, ▁, which we print as `_`, and puts
# one more at the start of the text. A piece with the mark begins a word, and a piece without it continues one. So to
# get the text back we join the pieces, turn the marks into spaces, and drop that first one. There are no rules about
# punctuation to get wrong.
#
# **The sentence ends with `</s>`,** the *end-of-sentence* token, or EOS, which lesson 00 drew as `<end>`. It stands for
# no text. The model learns to predict it like any other token, and that is how a translation comes to stop. Whatever
# follows it is ignored.
#
# One hole remains: a *character* that the training text never held. Our corpus has no digits and no euro sign. But a
# computer stores any character as one to four *bytes*, in the encoding called UTF-8, and there are only 256 different
# bytes. So the vocabulary keeps a piece for each of them, as a last resort.

# %%
price = "Das Buch kostet 9 €."
print(*pieces(tokenizer, price))
assert "€".encode() == bytes([0xE2, 0x82, 0xAC]) and "<0xE2> <0x82> <0xAC>" in " ".join(pieces(tokenizer, price))

for odd in [price, "50 m²", "  two  spaces ", "犬", "🐕", ""]:
    assert UNK not in tokenizer.encode(odd) and tokenizer.decode(tokenizer.encode(odd)) == odd

# %% [markdown]
# The euro sign became three byte pieces, which mean something only when they are put together again. With this,
# nothing is ever unknown, and decoding returns exactly the text that was encoded. That matters when we come to measure:
# a tokenizer that quietly turned "m²" into "m2" would cost even a perfect translator marks. Of course, being able to
# spell a thing is not the same as understanding it. A model knows little about pieces that it has rarely seen.
#
# ## How many pieces?
#
# The size of the vocabulary is a dial, with characters at one end and words at the other. Let us turn it. The smallest
# possible size holds the 256 bytes, EOS, an unused `<unk>`, and the text's characters, with no merges at all.

# %%
from minitransformer.data.tokenizer import smallest_vocabulary

sizes = [smallest_vocabulary(lines), 340, 400, 500, 600, 800, 1000]
tokenizers = [Tokenizer.train(lines, size) for size in sizes]
lengths = [np.mean([len(each.encode(text)) - 1 for text in texts]) for each in tokenizers]  # not counting EOS
for size, each in list(zip(sizes, tokenizers, strict=True))[::2]:
    print(f"{size:5}:", *pieces(each, "Die kleinen Hunde schlafen.")[:-1])
assert all(a > b for a, b in pairwise(lengths)) and lengths[-1] < 1.1 * in_words
assert lengths[0] - lengths[2] > lengths[2] - lengths[-1]

fig, ax = plt.subplots()
ax.plot(sizes, lengths, "o-")
for height, name in [(in_characters, "one token for each character"), (in_words, "one token for each word")]:
    ax.axhline(height, color="grey", linestyle="--", linewidth=1)
    ax.text(380, height - 3, name, color="dimgrey")
ax.set(xlabel="pieces in the vocabulary", ylabel="tokens in a held-out sentence, on average", ylim=(0, None))
figure(fig, "08_vocabulary_size", "Sentences shorten quickly with the first merges, then level off at a token a word.")

# %% [markdown]
# The first hundred or so merges do more than all the rest together, because BPE takes the commonest pairs first. Our
# toy language soon runs out of words to learn. Real text keeps offering rarer ones, and the question is when they stop
# being worth their keep. Each new piece shortens sentences a little less, costs as many weights as any other, and
# turns up less often for the model to learn from.
#
# So the right size grows with the data. The paper, with 4.5 million sentence pairs, uses about 37,000 pieces. Our
# `tiny` model, meant for the 29,000 pairs of the Multi30k data set, has at most 8,000. Either way the table is a large
# part of the model:

# %%
from minitransformer import PRESETS, Transformer

tiny = sum(p.size for p in Transformer(PRESETS["tiny"]).parameters())
for name, total in {"tiny": tiny, "the paper's base": 65_000_000}.items():
    config = PRESETS[name.split()[-1]]
    V, d = config.vocab_size, config.d_model
    print(f"{name}: {V:,} pieces x {d} numbers each = {V * d:,} weights, {V * d / total:.0%} of the model")
    assert V * d / total > 0.25
assert (PRESETS["tiny"].vocab_size, PRESETS["base"].vocab_size) == (8000, 37_000)

# %% [markdown]
# An id means nothing apart from the tokenizer that issued it: row 412 of a trained table is one particular piece. That
# is why every training run keeps its `tokenizer.model` beside its weights. It is also why a loss per token can be
# compared only between models that cut their text the same way.
#
# ## Exercises
#
# The library leaves BPE to sentencepiece, so the first two have no answer to copy. Work with lists of pieces, such as
# `["s", "ag", "t"]`. There are no space marks or bytes in these two.
#
# 1. `apply_merges` cuts one word by replaying a list of merges. Apply each merge throughout the word, from left to
#    right, before you go on to the next. A piece can be used only once: `a` + `a` turns `a a a` into `aa a`.
# 2. `learn_merges` finds that list, from words and their counts. Count every pair of neighbours, so that `a a a` holds
#    `a` + `a` twice. Break ties as you like, and stop early if no pair is left. Your `apply_merges` may help.
# 3. `join_pieces` turns sentencepiece's pieces back into text. It is fine on plain English, and garbles some other
#    text. Find out which, and mend it. In Python, `.encode()` turns a string into its UTF-8 `bytes`, and `.decode()`
#    turns them back.

# %%
exercises(8)

# %% [markdown]
# ## Questions to answer in writing
#
# 1. A tokenizer learnt only from English is given a page of Greek. Is anything lost? What happens to the number of
#    tokens, and what does that mean for a model that uses it?
# 2. You learn a new tokenizer, of the same size, from slightly different text, and use it with your trained model. No
#    error is raised. What happens, and why?
#
# ## The library's code
#
# Nearly all of it is settings. Look for the four that make it lossless, and for the care that `encode` takes over text
# that happens to contain the space mark itself.

# %%
source(Tokenizer)

# %% [markdown]
# **To remember**
#
# - Words leave too much unknown, and characters make sentences too long. Subwords lie between.
# - BPE merges the commonest pair of neighbours again and again. To cut new text, replay the merges in order.
# - With marks for spaces and bytes as a last resort, any text survives the round trip.
# - From here on, a sentence is a list of ids that ends with EOS.
#
# Those lists come in every length, while a weight matrix has only one shape. Lesson 09 asks how networks read and
# wrote sentences before the Transformer, and what held them back.
