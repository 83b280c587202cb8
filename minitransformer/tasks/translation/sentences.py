"""A line of text as the model reads it, in training and in translating alike: cleaned, and cut into sentences.

Text that looks the same is made the same. A model that was trained on single sentences stops after the first.
"""

import re
import unicodedata
from itertools import accumulate

import sentencex

# sentencex never cuts inside quotes or brackets, and takes these few words for abbreviations. So it is not shown them.
_QUOTES = re.compile(r"""["“”„«»‹›()\[\]「」『』（）]|(?<!\w)['‘’]|['‘’](?!\w)""")
_WORDS = re.compile(r"\b(me|no|art|ill|may|miss)(?=\. [A-Z])")
_ORDINAL = re.compile(r"(?i)(?<!\bI )\b(am|im|vom|zum|zur|de[mnrs]|die|das) \d+\. $")  # German's "am 3. Mai"
_CLOSING = re.compile(r"( »|[^\w\s])* |[”’」』）]*")  # what still belongs to a sentence, after its full stop
_LETTER = re.compile(r"[^\W\d_]")
_NO_SPACES = "。！？」』）"

# The soft hyphen, the zero-width space, marks of direction, the word joiner and the byte-order mark.
# The zero-width joiner and non-joiner stay: Persian and the Indian scripts spell with them.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


def clean_source(text: str) -> str:
    """Compose accents (NFC), take out invisible characters, and make every run of white space one ordinary space."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def split_sentences(line: str) -> list[str]:
    """The line must be clean: its words are parted by single spaces. Each sentence has a letter, if the line has one.

    >>> split_sentences("Dr. Lee runs. Is it far? It is 3.5 km, i.e. not far.")
    ['Dr. Lee runs.', 'Is it far?', 'It is 3.5 km, i.e. not far.']
    """
    shown = sentencex.segment("en", _QUOTES.sub(" ", _WORDS.sub(lambda word: "o" * len(word[0]), line)))
    sentences, start, has_capitals = [], 0, line != line.lower()
    for sentence, end in zip(shown[:-1], accumulate(map(len, shown)), strict=False):
        end -= len(sentence) - len(sentence.rstrip())
        end = closing.end() if (closing := _CLOSING.match(line, end)) else end
        goes_on = (has_capitals and line[end : end + 1].islower()) or _ORDINAL.search(line[max(end - 20, 0) : end])
        if not goes_on and _LETTER.search(line, start, end) and _LETTER.search(line, end):
            sentences.append(line[start:end].strip())
            start = end
    return [*sentences, line[start:].strip()]


def join_sentences(sentences: list[str]) -> str:
    return "".join(x if x[-1] in _NO_SPACES else f"{x} " for x in sentences if x).strip()
