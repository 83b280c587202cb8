"""A run folder stores no code. It remembers what code trained it, so that other code is never used unnoticed."""

from dataclasses import asdict
from pathlib import Path

from minitransformer.errors import UserError, say_once
from minitransformer.fast.twins import EDITED, fingerprint
from minitransformer.kernels import Kernels
from minitransformer.parts import FILES, PARTS, SETTINGS, find_part
from minitransformer.runs.folder import RunConfig

TRAINING_ONLY = {"dropout", "cross_entropy", "loss", "backward", "optimizer"}
TRAINING_FILES = {
    *(f"minitransformer/{name}.py" for name in ("optim", "parts", "variations/muon", "layers/loss", "layers/dropout")),
    "the optimizer part",
}
NOT_THE_MODEL = {f"minitransformer/{name}.py" for name in ("decoding/cache", "decoding/search", "training/trainer")}


def named_parts(config: RunConfig) -> dict[str, str]:
    """By kind, those that are not the paper's."""
    settings = asdict(config.model) | asdict(config.training)
    return {kind: settings[x] for kind, x in SETTINGS.items() if settings[x] != next(iter(PARTS[kind]))}


def require_parts(config: RunConfig, training: bool) -> None:
    for kind, name in named_parts(config).items():
        if kind != "optimizer" or training:
            find_part(kind, name)


def formulas_in_use(config: RunConfig) -> dict[str, str]:
    """The fingerprints of the files that have been edited, and of those that hold the run's named parts."""
    files = {f"the {kind} part": FILES.get((kind, name), Path()) for kind, name in named_parts(config).items()}
    parts = {name: fingerprint(path.read_bytes()) for name, path in files.items() if path.is_file()}
    return {name: found for name, found in EDITED.items() if name not in NOT_THE_MODEL} | parts


def check_to_open(run: Path, config: RunConfig, kernels: Kernels | str) -> None:
    require_parts(config, training=False)
    given = kernels.replaced if isinstance(kernels, Kernels) else []
    for name in sorted(set(config.own_code) - TRAINING_ONLY - set(given)):
        raise UserError(
            f"{run} was trained with your own {name}, which a run folder cannot store; "
            "open it from Python, with load(run, kernels=...) and the kernels that trained it"
        )
    _mention_changes(run, config, ignored=TRAINING_FILES)


def check_to_resume(run: Path, config: RunConfig, own_code: list[str]) -> None:
    instead = "or give another --out for a new run"
    for name in sorted(set(config.own_code) - set(own_code)):
        raise UserError(f"{run} was started with your own {name}; give it to run_training again, {instead}")
    for name in sorted(set(own_code) - set(config.own_code)) if config.first_format > 1 else ():  # 1 kept no record
        raise UserError(f"{run} was started without your own {name}; leave it out, {instead}")
    _mention_changes(run, config, ignored=set())


def check_to_export(run: Path, config: RunConfig) -> None:
    edited = sorted((config.formulas.keys() | formulas_in_use(config).keys()) - TRAINING_FILES)
    own = [name for name in config.own_code if name not in TRAINING_ONLY]
    for what in [f"an edited {name}" for name in edited] + [f"your own {name}" for name in own]:
        raise UserError(f"{run} computes with {what}, and an export can hold only the paper's formulas")


def _mention_changes(run: Path, config: RunConfig, ignored: set[str]) -> None:
    if changed := sorted({name for name, _ in config.formulas.items() ^ formulas_in_use(config).items()} - ignored):
        say_once(f"{run} was trained with another version of {', '.join(changed)}; the one that is saved now is used")
