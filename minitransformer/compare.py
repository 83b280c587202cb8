"""python -m minitransformer.compare"""

import re
import sys
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import tyro

from minitransformer.cli import command, parse_flags
from minitransformer.config import Preset, Settings
from minitransformer.console.flags import Flag, Groups, with_flags
from minitransformer.console.streams import say
from minitransformer.errors import UserError, flag
from minitransformer.experiments.measure import Measured, measure
from minitransformer.experiments.report import PERPLEXITY, plot, table
from minitransformer.files.storage import replacing
from minitransformer.parts import run_plugins
from minitransformer.runs.folder import RunFolder
from minitransformer.training.options import SETTINGS, TrainOptions
from minitransformer.training.settings import new_config

CHANGEABLE = [Flag("preset", "", Preset | None, None), *(each for each in SETTINGS if each.name != "seed")]


@dataclass(frozen=True, kw_only=True)
class Options(TrainOptions):
    """Find out whether a change helps, as in the paper's Table 3. Give the command again to resume, or to add rows.

    The flags of `train` describe the base row. Each other row changes some of them, and is trained with several seeds.
    """

    rows: tuple[str, ...] = ()
    """Each row's changes, such as: heads=1 norm=pre,activation=gelu"""
    test: tyro.conf.Suppress[Groups] = ()  # rows are compared on the validation text, so that a test text stays unseen
    seeds: int = 3
    """Runs for each row."""
    out: Path | None = None
    """The folder for all the runs (otherwise runs/compare)."""


@command("compare", Options)
def main(options: Options) -> None:
    if not options.rows:
        raise UserError("give the changes to try, as in: --rows heads=1 norm=pre,activation=gelu")
    if options.seeds < 2:
        raise UserError("--seeds must be at least 2, or there is no spread to compare a difference with")
    if not (options.steps or options.minutes):
        raise UserError("give --steps or --minutes, so that every row has the same chance")
    run_plugins(chain(*options.plugin))
    base: Any = replace(options, plugin=())
    rows = {"base": base} | {row: replace(base, **_changes(row)) for row in options.rows}
    _check_rows(rows)

    home, seeds, runs = options.out or Path("runs/compare"), range(options.seeds), dict[tuple[str, int], Measured]()
    for seed in seeds:  # every row once before any twice, so that a row that fails does so early
        for row, flags in rows.items():
            run = home / f"{row.replace(':', '_')}-seed-{(number := (options.seed or 0) + seed)}"
            runs[row, seed] = measure(
                replace(flags, out=run, seed=number), run, runs["base", 0].scored_on if runs else None
            )

    first = runs["base", 0]
    scores = {name: {row: [runs[row, seed].scores[name] for seed in seeds] for row in rows} for name in first.scores}
    if any(each.tokens != first.tokens for each in runs.values()):
        say("Perplexity is left out: the rows predict different pieces, or different sentences")
        del scores[PERPLEXITY]
    print(*table(scores, {row: _differences(runs[row, 0].settings, first.settings) for row in rows}), sep="\n")
    with replacing(home / "compare.png", made_from=[RunFolder(run).config]) as aside:
        plot(scores, f"On the validation text, over {options.seeds} seeds").savefig(aside, dpi=110)
    say(f"Wrote {home / 'compare.png'}")


def _changes(row: str) -> Settings:
    """The values are read just as `train` reads its flags."""
    if not re.fullmatch(r"[\w-]+=[\w.+-]+([,:][\w-]+=[\w.+-]+)*", row):
        raise UserError(f"--rows {row}: write a row as NAME=VALUE, with commas between several, such as heads=1")
    given: list[tuple[str, str]] = []
    for change in row.split(","):
        name, _, value = change.partition("=")
        if (name := name.lstrip("-").replace("-", "_")) in {each.name for each in CHANGEABLE}:
            given.append((name, value))
        elif given and ":" in given[-1][1]:  # one more setting of a part
            given[-1] = given[-1][0], f"{given[-1][1]},{change}"
        else:
            raise UserError(f"--rows {row}: {flag(name)} is not a setting of the model or of its training")
    words = [f"{flag(name)}={value}" for name, value in given]
    parsed = parse_flags("python -m minitransformer.train", with_flags(CHANGEABLE), words)
    return {name: getattr(parsed, name) for name, _ in given}


def _check_rows(rows: dict[str, TrainOptions]) -> None:
    """Before any is trained."""
    base = rows["base"]
    survey, parent = base.open_text(say).survey, base.parent_config()
    made, pieces = dict[str, object](), set[object]()
    for row, flags in rows.items():
        config = new_config(flags, survey, parent)
        settings = config.model, config.training, config.limits
        for other in (other for other in made if made[other] == settings):
            raise UserError(f"the rows {other} and {row} have the same settings; leave one out")
        made[row] = settings
        pieces.add((config.model.vocab_size, config.training.pieces, config.training.max_length))
    if len(pieces) > 1 and not base.chosen_task.score_name:
        raise UserError("these rows would predict different pieces, so their perplexities could not be compared")


def _differences(settings: Settings, base: Settings) -> Settings:
    return {name: value for name, value in settings.items() if value != base[name]}


if __name__ == "__main__":
    sys.exit(main())
