"""BLEU on the validation text, and choosing the length penalty by it."""

import numpy as np
from sacrebleu.metrics import BLEU

from minitransformer.layers.packing import Pairs
from minitransformer.tasks.task import even_sample, in_parts, is_clear, texts
from minitransformer.tasks.translation.bleu import bleu_of, count_ngrams
from minitransformer.tasks.translation.languages import choose_tokenizer
from minitransformer.tasks.translation.translator import Translator

ALPHAS = (0.6, 0.9)  # from 1 on, a translation can better its score by running on
FEWEST_TOKENS, MOST_TOKENS = 1000, 20_000  # to choose on
SHARE = 0.01  # of the tokens that were trained on, so that choosing takes about a twentieth as long as training


def valid_bleu(translator: Translator, valid: Pairs, alpha: float | None = None) -> float:
    found = translator.translate_ids(valid.source, alpha=alpha)
    references = texts(valid.target, translator.tokenizer)
    metric = BLEU(tokenize=choose_tokenizer(references, None))
    return bleu_of(count_ngrams(metric, zip(found, references, strict=True)))


def best_alpha(translator: Translator, valid: Pairs, trained_tokens: int) -> float:
    """The paper's, unless the other is clearly better: with 0.6, a small model often writes a tenth too little."""
    tokens = min(SHARE * trained_tokens, valid.tokens, MOST_TOKENS)
    if tokens < FEWEST_TOKENS or not (parts := in_parts(even_sample(valid, tokens))):
        return min(translator.defaults.alpha, ALPHAS[1])  # fine-tuning keeps its parent's
    papers, longer = (np.array([valid_bleu(translator, part, alpha) for part in parts]) for alpha in ALPHAS)
    return ALPHAS[1] if is_clear(longer - papers) else ALPHAS[0]
