"""One run of a comparison: trained or resumed, then scored on its validation text."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from minitransformer.config import Settings
from minitransformer.data.encoding import Encoded
from minitransformer.data.text import TextPairs
from minitransformer.errors import UserError, flag
from minitransformer.experiments.report import PERPLEXITY
from minitransformer.runs.folder import RunFolder
from minitransformer.runs.loading import open_run
from minitransformer.runs.remembered import changed_formulas
from minitransformer.training.options import TrainOptions
from minitransformer.training.run import run_training


class Measured(NamedTuple):
    scores: dict[str, float]
    settings: Settings  # as the flags and the recipe together made them
    tokens: object  # perplexities can be compared only if this is the same
    scored_on: TextPairs


def measure(options: TrainOptions, run: Path, scored_on: TextPairs | None) -> Measured:
    """Give later runs the first one's `scored_on`: a run validates only on the pairs that fit its own limits."""
    folder, task = RunFolder(run), options.chosen_task
    if folder.config.exists():
        _check_is_current(folder, options)
    run_training(options)
    config = folder.read_config()
    scores, training = {PERPLEXITY: math.exp(folder.kept().loss)}, config.training
    limits = training.max_length, training.max_ratio
    if task.score_name:
        runner = open_run(run, options.device, options.kernels, options.threads)
        if not scored_on:
            text, tokenizer = options.open_text(lambda _: None), runner.tokenizer
            encoded = text.encoded(tokenizer, *limits, folder.config, prefix=config.search.prefix)
            scored_on = task.spelled(runner, Encoded.open(encoded, tokenizer).valid)
        scores[task.score_name] = task.valid_score(runner, task.unspelled(runner, scored_on))
    settings = asdict(config.model) | asdict(training) | asdict(config.limits)
    return Measured(scores, settings, (config.tokenizer_sha256, limits), scored_on or [])


def _check_is_current(folder: RunFolder, options: TrainOptions) -> None:
    """`train` would go on with such a run. Here its scores would pass for those of the present code and length."""
    config, cure = folder.read_config(), "remove the runs that are out of date, or give another --out"
    if changed := sorted(changed_formulas(config)):
        raise UserError(f"{folder.path} was trained with another version of {', '.join(changed)}; {cure}")
    for name, stored in asdict(config.limits).items():
        if (given := getattr(options, name)) != stored and (given or name != "save_every"):  # which a recipe chooses
            raise UserError(f"{folder.path} was trained with other {flag(name)}; {cure}")
