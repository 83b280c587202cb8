"""BLEU as the paper measured it. It reads higher than sacreBLEU, and can be compared only with its own kind."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU

from minitransformer.tasks.translation.bleu import base_language, bleu_of, compose, count_ngrams

# Moses has rules for these. It also lists the abbreviations of some Asian languages, but may cut their words wrongly.
LANGUAGES = "ca cs de el en es et fi fr ga hu is it lt lv nl pl pt ro ru sk sl sv".split()  # noqa: SIM905

# The full newstest2014, known by its references, with its language and the scores of the paper's Table 2.
TEST_SETS = {
    "a23c8a6312fea541157da7844a64979c9317f4c9406c3dff7c7e66f03222f49e": ("de", {"base": 27.3, "big": 28.4}),
    "73dc107b2e7859e8ef63dc17d08da20b351b1463e58d9adda587f611df2e6d4c": ("fr", {"base": 38.1, "big": 41.8}),
}


@dataclass(frozen=True)
class PaperScore:
    bleu: float
    language: str  # whose rules the tokeniser followed
    published: dict[str, float] | None  # the paper's own figures, if this is its test set

    def __str__(self) -> str:
        line = (
            f"In the paper's manner (Moses tokens for {self.language}, compounds split; not sacreBLEU): {self.bleu:.2f}"
        )
        figures = " and ".join(f"{bleu} for {preset}" for preset, bleu in (self.published or {}).items())
        return f"{line}\n     on this test set the paper reports {figures}" if figures else line


def score_as_the_paper(
    translations: Sequence[str], *references: Sequence[str], language: str | None = None
) -> PaperScore | None:
    """The steps of the authors' script, get_ende_bleu.sh; or None, for a language whose words they cannot find.

    Simplify the punctuation, of the translations only. Tokenise both sides as Moses does, and make each inner hyphen a
    token. Then take cased BLEU without smoothing.
    """
    from sacremoses import MosesPunctNormalizer, MosesTokenizer  # slow to import

    hyps, *refs = ([compose(line) for line in lines] for lines in (translations, *references))
    language, published = TEST_SETS.get(_digest(refs), (base_language(language or ""), None))
    language = language or _german_or_english(refs[0])
    if language not in LANGUAGES:
        return None
    moses, simplified = MosesTokenizer(language), MosesPunctNormalizer().replace_unicode_punct

    def tokenised(line: str) -> str:
        return re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", moses.tokenize(line, return_str=True))

    rows = ([tokenised(line) for line in row] for row in zip(map(simplified, hyps), *refs, strict=True))
    return PaperScore(bleu_of(count_ngrams(BLEU(tokenize="none"), rows), smoothing="none"), language, published)


def is_a_papers_test_set(references: Sequence[str]) -> bool:
    return _digest([references]) in TEST_SETS


def _digest(references: Sequence[Sequence[str]]) -> str:
    return hashlib.sha256("\n".join(compose(x) for lines in references for x in lines if x).encode()).hexdigest()


def _german_or_english(lines: Sequence[str]) -> str:
    """The one whose commonest words are the commoner here; or neither, if most lines leave the German alphabet."""
    foreign = sum(any(map(str.isalpha, re.sub("[a-zäöüß]", "", line.lower()))) for line in lines)
    if foreign > sum(map(bool, lines)) / 2:
        return ""
    words = Counter(word for line in lines for word in line.lower().split())
    english, german = (sum(words[x] for x in common.split()) for common in ("the a and of is", "der die ein eine und"))
    return "en" if english > german else "de"
