"""What the tasks' recipes share: the settings that suit a preset, and the text's name or size."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from minitransformer.config import PRESETS, Settings
from minitransformer.data.dataset import Survey

PAPER_RECIPES: dict[str, Settings] = {
    "base": {},  # the defaults in config.py
    "big": {"steps": 300_000, "average": 20, "save_every": 600},  # ten minutes of the paper's run
    "wsj": {"warmup": 16_000, "average": 1, "beam": 21},  # section 6.3; the warm-up is from the authors' code
}

SYNTHETIC_RECIPE: Settings = {"dropout": 0.0, "batch_tokens": 768}


def estimated_tokens(survey: Survey, given: Settings) -> int:
    return survey.tokens * (4 if given["pieces"] == "characters" else 1)


def sized(preset: str, survey: Survey, given: Settings, tokens_a_piece: int = 200) -> Settings:
    """Base, big and wsj follow the paper whatever the text. Toy and tiny are scaled to it, for a run on a CPU."""
    if preset in PAPER_RECIPES:
        return dict(PAPER_RECIPES[preset])
    toy, tokens = preset == "toy", estimated_tokens(survey, given)
    batch_tokens = 1024 if toy or tokens < 2_000_000 else 4096
    steps = _between(600, 30 * tokens // batch_tokens, 50_000)  # 30 epochs
    return {
        "vocab_size": _between(1000, tokens // tokens_a_piece, PRESETS[preset].vocab_size),
        "dropout": 0.1,
        "batch_tokens": batch_tokens,
        "lr": 2.7e-3 if toy else 2.2e-3,
        "warmup": 100 if toy else _between(200, steps // 10, 1000),
        "schedule": "linear",
        "steps": steps,
        "save_every": _between(50, steps // 30 // 50 * 50, 500),
    }


def named_recipe(recipes: Mapping[str, Settings], data_name: str, preset: str) -> Settings:
    """What is known to be better for this data set. A key is a pattern for "DATA PRESET"; all that match apply."""
    matching = (recipe for pattern, recipe in recipes.items() if fnmatchcase(f"{data_name} {preset}", pattern))
    return {name: value for recipe in matching for name, value in recipe.items()}


def fine_tuning(settings: Settings, tokens: int) -> Settings:
    """A short, gentle run, so that the new text does not wash out what the model knows."""
    batch_tokens = min(settings["batch_tokens"], 2048)
    steps = _between(200, 10 * tokens // batch_tokens, 20_000)
    return {
        **{"batch_tokens": batch_tokens, "lr": (settings["lr"] or 7e-4) / 4, "warmup": 50, "schedule": "linear"},
        **{"steps": steps, "save_every": _between(20, steps // 200 * 10, 500)},
        "max_ratio": max(settings["max_ratio"], 100.0),  # the old vocabulary may spell one side in far more pieces
    }


def for_pretrained(tuning: Settings, tokens: int, family: str, steps: int | None) -> Settings:
    """A few epochs of small batches. `tuning` has the model's settings, then the task's, and then the user's.

    The rate gives the usual ones: 2e-4 at MiniLM's width, and 5e-5 at BERT's. T5's weights are larger than the others'.
    """
    lr = min(30 / tuning["d_model"] ** 2, 1e-3) * (3 if family == "t5" else 1)
    lr = float(f"{_between(2e-4, 5 * lr, 1e-3) if tuning['lora'] else lr:.1e}")
    steps = steps or _between(tuning["fewest_steps"], tuning["epochs"] * tokens // tuning["batch_tokens"], 20_000)
    return {
        **{"lr": lr, "schedule": "linear", "steps": steps},
        **{"warmup": max(steps // 10, 1), "save_every": _between(20, -(-steps // 4), 1000), "average": 1},
    }


def _between(lowest: Any, value: Any, highest: Any) -> Any:
    return min(max(lowest, value), highest)
