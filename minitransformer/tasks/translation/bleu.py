"""BLEU and chrF, from sacrebleu. A score can be compared only with one that has the same signature.

BLEU counts words, and what a word is depends on the language.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from minitransformer.errors import UserError

# A letter's script is the first word of its Unicode name: THAI CHARACTER KO KAI.
UNSPACED_SCRIPTS = ("THAI", "KHMER", "LAO", "MYANMAR", "TIBETAN")
TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}  # as `sacrebleu -l` chooses them

SUBWORD_MARKS = {
    "@@": r"[^\s@]@@( |$)",  # subword-nmt: Fahr@@ rad
    "▁": r"(^| )▁\w",  # sentencepiece: ▁Fahr rad
    "##": r"\w ##\w+( |$)",  # WordPiece: Fahr ##rad
    "￭": r"\S￭ | ￭\S",  # OpenNMT: Fahr￭ rad
    "Ġ": r"Ġ\S+ Ġ",  # GPT-2: Ġein ĠFahr rad. One alone is a capital letter of Maltese.
}


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signature: str  # BLEU's
    chrf_signature: str
    sentences: int
    bleu_interval: tuple[float, float]  # 95%
    exact_match: float  # per cent of the sentences
    composed_lines: int  # how many lines `compose` changed, in all the texts

    def __str__(self) -> str:
        composed = (
            f"\nThe text was composed (Unicode NFC) before scoring, which changed {self.composed_lines:,} line(s)"
        )
        return (
            f"BLEU {self.bleu:.2f}  {self.signature}\n"
            f"     95% confidence interval {self.bleu_interval[0]:.2f} to {self.bleu_interval[1]:.2f}\n"
            f"chrF {self.chrf:.2f}  {self.chrf_signature}\n"
            f"Exact match {self.exact_match:.2f}% of {self.sentences:,} sentence(s)"
        ) + (composed if self.composed_lines else "")


def score(
    translations: Sequence[str], *references: Sequence[str], tokenized: bool = False, language: str | None = None
) -> Scores:
    """Cased, on plain text. Give the references as they were written, never after a trip through a tokenizer.

    With two references for each sentence, it is `score(translations, first_references, second_references)`.
    Some results are published on text that is already `tokenized`, and BLEU must then leave its tokens as they are.
    """
    for lines in references:
        if len(lines) != len(translations):
            raise UserError(f"{len(translations)} translations but {len(lines)} references; give one for each")
        if not any(lines):
            raise UserError("the references hold no text; check that it is the right file")
    composed = sum(compose(line) != line for lines in (translations, *references) for line in lines)
    hyps, *refs = ([compose(line.strip()) for line in lines] for lines in (translations, *references))
    refuse_split_text(hyps, refs, tokenized)
    rows = [row for row in zip(hyps, *refs, strict=True) if any(row)]  # a translation, then its references

    bleu, chrf = _metric(refs[0], tokenized, language), CHRF()
    counts = count_ngrams(bleu, rows)
    bleu.effective_order = _too_short(counts)  # for the signature
    return Scores(
        bleu=bleu_of(counts),
        chrf=min(chrf._compute_score_from_stats(count_ngrams(chrf, rows).sum(0).tolist()).score, 100.0),
        signature=str(bleu.get_signature()),
        chrf_signature=str(chrf.get_signature()),
        sentences=len(rows),
        bleu_interval=_bleu_interval(counts),
        exact_match=100 * sum(hyp in right for hyp, *right in rows if hyp) / len(rows),
        composed_lines=composed,
    )


def sentence_counts(
    translations: Sequence[str], *references: Sequence[str], tokenized: bool = False, language: str | None = None
) -> np.ndarray:
    """BLEU's counts for every line, blank ones too, so that two systems' rows can be paired."""
    hyps, *refs = ([compose(line.strip()) for line in lines] for lines in (translations, *references))
    return count_ngrams(_metric(refs[0], tokenized, language), zip(hyps, *refs, strict=True))


def compose(line: str) -> str:
    """Unicode can spell ü as one character, or as u and then two dots. They look alike, so both become the first."""
    return unicodedata.normalize("NFC", line)


def count_ngrams(metric: BLEU | CHRF, rows: Iterable[Sequence[str]]) -> np.ndarray:
    """[sentences, counts], of which the score needs only the sums. sacrebleu's `corpus_score` takes the same counts,
    but holds the n-grams of all the references in memory at once.
    """
    return np.array([metric._extract_corpus_statistics([hyp], [[ref] for ref in refs])[0] for hyp, *refs in rows])


def bleu_of(counts: np.ndarray, smoothing: str = "exp") -> float:
    """A sentence has ten counts: its length and its reference's; its matching 1- to 4-grams; all its 1- to 4-grams."""
    length, reference_length, *ngrams = counts.sum(0).tolist()
    bleu = BLEU.compute_bleu(
        ngrams[:4], ngrams[4:], length, reference_length, smoothing, effective_order=_too_short(counts)
    )
    return min(bleu.score, 100.0)


def _too_short(counts: np.ndarray) -> bool:
    """With no reference of four tokens even perfect translations would score 0, so the longer n-grams are left out."""
    return bool(counts[:, 1].max() < 4)


def _bleu_interval(counts: np.ndarray, draws: int = 1000) -> tuple[float, float]:
    """The bootstrap (Koehn, 2004): how BLEU varies over test sets drawn from this one, with replacement.

    It shows the luck of the test set, and not that of the training run. sacrebleu's own holds all draws in memory.
    """
    rng = np.random.default_rng(0)
    scores = [bleu_of(counts[rng.integers(len(counts), size=len(counts))]) for _ in range(draws)]
    low, high = np.percentile(scores, [2.5, 97.5]).tolist()
    return low, high


def base_language(code: str) -> str:
    """zh-CN and ZH_Hant are both zh."""
    return re.split("[-_]", code)[0].lower()


def _metric(references: Sequence[str], tokenized: bool, language: str | None) -> BLEU:
    """With the one of sacrebleu's tokenisers that suits the text. None of these downloads anything."""
    name = "none" if tokenized else TOKENIZERS.get(base_language(language or "")) or _tokenizer_by_script(references)
    try:
        return BLEU(tokenize=name)
    except RuntimeError:  # MeCab, which finds Japanese and Korean words, is an extra of sacrebleu's
        return BLEU(tokenize="char")


def _tokenizer_by_script(lines: Sequence[str]) -> str:
    """A fifth of the letters decides: a Chinese sentence may hold long Latin names, and a German one a Chinese name."""
    scripts = Counter[str]()
    for character, count in Counter(character for line in lines for character in line).items():
        if character.isalpha():
            scripts[unicodedata.name(character, "").partition(" ")[0]] += count
    fifth, kana = scripts.total() / 5, scripts["HIRAGANA"] + scripts["KATAKANA"]
    if scripts["HANGUL"] > fifth:
        return TOKENIZERS["ko"]
    if scripts["CJK"] + kana > fifth:  # Japanese writes kana among its Chinese characters
        return TOKENIZERS["ja" if kana > scripts["CJK"] / 10 else "zh"]
    return "char" if sum(scripts[name] for name in UNSPACED_SCRIPTS) > fifth else "13a"


def refuse_split_text(translations: Sequence[str], references: Sequence[Sequence[str]], tokenized: bool) -> None:
    """Text that is still split into subwords or tokens. BLEU would count those for words, and give a wrong score."""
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
