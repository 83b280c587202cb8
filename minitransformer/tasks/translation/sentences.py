"""Where the sentences of a line end. A model that was trained on single sentences stops after the first."""

import re
from itertools import accumulate

import sentencex

# sentencex never cuts inside quotes or brackets, and takes these few words for abbreviations. So it is not shown them.
_QUOTES = re.compile(r"""["“”„«»‹›()\[\]「」『』（）]|(?<!\w)['‘’]|['‘’](?!\w)""")
_WORDS = re.compile(r"\b(me|no|art|ill|may|miss)(?=\. [A-Z])")
_ORDINAL = re.compile(r"(?i)(?<!\bI )\b(am|im|vom|zum|zur|de[mnrs]|die|das) \d+\. $")  # German's "am 3. Mai"
_CLOSING = re.compile(r"( »|[^\w\s])* |[”’」』）]*")  # what still belongs to a sentence, after its full stop
_LETTER = re.compile(r"[^\W\d_]")
_NO_SPACES = "。！？」』）"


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
