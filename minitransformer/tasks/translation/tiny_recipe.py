"""How tiny learns to translate: the quickest way to a good score that we have found. docs/departures.md says why."""

import math

from minitransformer.config import Settings

EPOCHS = 15  # unless the run is given a length
TOKENS_A_MINUTE = 150_000  # on one core of a slow laptop; too high a guess would give too much dropout

# (Up to this many epochs, dropout, subword dropout).
DROPOUT = ((1.5, 0.0, 0.0), (3.5, 0.05, 0.0), (10, 0.1, 0.0), (20, 0.15, 0.1), (50, 0.2, 0.1), (math.inf, 0.3, 0.1))


def tiny_recipe(text_tokens: int, given: Settings) -> Settings:
    """The more a run will see, the larger its steps. The more often it will see the same text, the more dropout."""
    optimizer, norm = given.get("optimizer", "muon"), given.get("norm", "pre")
    pace = 1.0 if optimizer == "muon" else 0.5  # Adam learns about half as much from a token
    lr, warmup = (7e-3, 100) if (optimizer, norm) == ("muon", "pre") else (2.8e-3, 600)

    tokens = given.get("enough_tokens", EPOCHS * text_tokens) / pace
    if "minutes" in given:
        tokens = given["minutes"] * given["cores"] * TOKENS_A_MINUTE
    batch_tokens = given.get("batch_tokens", 1024 if pace * tokens < 5e6 else 2048 if pace * tokens < 2e7 else 4096)
    steps = max(int(tokens // batch_tokens), 1)
    if "minutes" in given:
        steps = min(steps, given.get("steps", steps))
    else:
        steps = given.get("steps", min(max(steps, 600), 50_000))

    epochs = pace * steps * batch_tokens / max(text_tokens, 1)
    dropout, subword_dropout = next(rates for most, *rates in DROPOUT if epochs <= most)
    return {
        **{"optimizer": optimizer, "norm": norm, "embedding_init": given.get("embedding_init", 0.25)},
        **{"batch_tokens": batch_tokens, "steps": steps, "lr": lr, "warmup": warmup, "schedule": "linear"},
        **{"dropout": dropout, "subword_dropout": given.get("subword_dropout", subword_dropout)},
        "weight_decay": 0.1 if optimizer == "muon" else 0.0,
        "save_every": min(max(steps // 500 * 50, 50), 500),
        "chooses_alpha": True,
    }
