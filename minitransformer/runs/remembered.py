"""A run folder stores no code. It remembers what code trained it, so that other code is never used unnoticed."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from minitransformer.config import PAPERS
from minitransformer.errors import UserError, say_once
from minitransformer.fingerprints import EDITED, fingerprint
from minitransformer.kernels import Kernels
from minitransformer.parts import FILES, OF_TRAINING, SETTINGS, is_ours, name_of, part_named, require_parts
from minitransformer.runs.folder import RunConfig
from minitransformer.runs.own_code import used_by

TRAINING_ONLY = {"dropout", "cross_entropy", "loss", "backward", "optimizer"}
TRAINING_FILES = {
    *(f"minitransformer/{name}.py" for name in ("optim", "parts", "layers/loss", "layers/dropout")),
    *(f"minitransformer/variations/{name}.py" for name in ("muon", "cosine", "z_loss")),
    *(name for kind in OF_TRAINING for name in (f"the {kind} part", f"what the {kind} part uses")),
}
NOT_THE_MODEL = ("minitransformer/decoding/", "minitransformer/training/", "minitransformer/variations/")


def named_parts(config: RunConfig) -> dict[str, str]:
    """By kind, those that are not the paper's."""
    settings = asdict(config.model) | asdict(config.training)
    return {kind: settings[x] for kind, x in SETTINGS.items() if settings[x] != PAPERS[x]}


def own_parts(config: RunConfig) -> list[str]:
    return [kind for kind, given in named_parts(config).items() if not is_ours(part_named(kind, given))]


def formulas_in_use(config: RunConfig) -> dict[str, str]:
    """The fingerprints of the library's files that have been edited, and of the code of the user's own parts."""
    found = {name: x for name, x in EDITED.items() if not name.startswith(NOT_THE_MODEL)}
    for kind, given in named_parts(config).items():
        with suppress(UserError):  # a part of training need not be there for the model to be used
            part, file = part_named(kind, given), FILES.get((kind, name_of(kind, given)), Path())
            if is_ours(part):
                found |= {name: x for name, x in EDITED.items() if file.as_posix().endswith(name)}
            else:
                found[f"the {kind} part"] = fingerprint(file.read_bytes()) if file.is_file() else ""
                found[f"what the {kind} part uses"] = used_by(part, file)
    return {name: x for name, x in found.items() if x}


def changed_formulas(config: RunConfig) -> set[str]:
    """Since the run was trained. If it has no record of what a part uses, nothing is known of that."""
    changed = {name for name, _ in config.formulas.items() ^ formulas_in_use(config).items()}
    return {name for name in changed if name in config.formulas or not name.endswith(" uses")}


def check_to_open(run: Path, config: RunConfig, kernels: Kernels | str) -> None:
    require_parts(config.model, config.own_parts)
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
    for name in sorted(set(own_code) - set(config.own_code)) if config.has_full_record else ():
        raise UserError(f"{run} was started without your own {name}; leave it out, {instead}")
    _mention_changes(run, config, ignored=set())


def check_to_export(run: Path, config: RunConfig) -> None:
    edited = sorted((config.formulas.keys() | formulas_in_use(config).keys()) - TRAINING_FILES)
    own = [name for name in config.own_code if name not in TRAINING_ONLY]
    for what in [f"an edited {name}" for name in edited] + [f"your own {name}" for name in own]:
        raise UserError(f"{run} computes with {what}, and an export can hold only the paper's formulas")


def _mention_changes(run: Path, config: RunConfig, ignored: set[str]) -> None:
    if changed := sorted(changed_formulas(config) - ignored):
        say_once(f"{run} was trained with another version of {', '.join(changed)}; the one that is saved now is used")
