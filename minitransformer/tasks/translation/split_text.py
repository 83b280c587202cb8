"""Text that is still split into subwords or tokens. BLEU would count those for words, and give a wrong score."""

import re
from collections.abc import Sequence

from minitransformer.errors import UserError

SUBWORD_MARKS = {
    "@@": r"[^\s@]@@( |$)",  # subword-nmt: Fahr@@ rad
    "▁": r"(^| )▁\w",  # sentencepiece: ▁Fahr rad
    "##": r"\w ##\w+( |$)",  # WordPiece: Fahr ##rad
    "￭": r"\S￭ | ￭\S",  # OpenNMT: Fahr￭ rad
    "Ġ": r"Ġ\S+ Ġ",  # GPT-2: Ġein ĠFahr rad. One alone is a capital letter of Maltese.
}


def refuse_split_text(translations: Sequence[str], references: Sequence[Sequence[str]], tokenized: bool) -> None:
    texts = {f"the references{f' of file {i}' * (len(references) > 1)}": x for i, x in enumerate(references, 1)}
    texts["the translations"] = translations
    for name, lines in texts.items():
        _refuse_subwords(name, lines)
    split = [name for name, lines in texts.items() if looks_tokenised(lines)]
    plain = [name for name, lines in texts.items() if _often_end(lines, r"\w\.")]
    if split and plain:
        raise UserError(
            f"{split[0]} are tokenised (their lines end in ' .') but {plain[0]} are not; "
            "score plain text on both sides, or tokenise both alike and give --tokenized"
        )
    if split and not tokenized:
        raise UserError(f"{split[0]} are tokenised (their lines end in ' .'); score plain text, or give --tokenized")


def looks_tokenised(lines: Sequence[str]) -> bool:
    """A command such as `ls -l .` ends likewise. It has a word that begins with a sign, as prose has not."""
    return _often_end(["code" if re.search(r" [-/.~$?*]+\w", line) else line for line in lines], r"\w \.")


def _often_end(lines: Sequence[str], ending: str) -> bool:
    """Whether half of the lines end like this, and ten at the least."""
    return sum(bool(re.search(f"{ending}$", line)) for line in lines) >= max(10, sum(map(bool, lines)) / 2)


def _refuse_subwords(name: str, lines: Sequence[str]) -> None:
    """A stray mark is only text. It takes half of the lines; or, in a longer text, five lines and one in twenty."""
    worded = sum(map(bool, lines))
    for mark, pattern in SUBWORD_MARKS.items():
        marked = [number for number, line in enumerate(lines, 1) if re.search(pattern, line)]
        if marked and len(marked) >= max(min(worded / 2, 5), worded / 20):
            raise UserError(
                f"{name} are still in subwords ({mark} is on {len(marked):,} of {worded:,} lines, "
                f"first on line {marked[0]}); join the pieces into words, with the tool that split them"
            )
