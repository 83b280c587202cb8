"""The table of named parts. A run stores their names, and `--plugin` adds your own. See docs/change-one-thing.md."""

import functools
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from autograd import Tensor
from minitransformer.call import current_call
from minitransformer.config import PAPERS
from minitransformer.errors import UserError, flag
from minitransformer.module import Module
from minitransformer.optim import Adam, Optimizer, inverse_sqrt_schedule, linear_schedule

Part = TypeVar("Part")

# For each kind, its parts by name. None is the formula as `layers/` writes it; the paper's boxes register themselves.
PARTS: dict[str, dict[str, Any]] = {
    "activation": {"relu": None},
    "norm": {},
    "positions": {},
    "attention": {},
    "feed-forward": {},
    "loss": {"cross-entropy": None},
    "optimizer": {"adam": Adam},
    "schedule": {
        "inverse-sqrt": lambda step, peak, warmup, progress: inverse_sqrt_schedule(step, peak, warmup),
        "linear": linear_schedule,
    },
}
SETTINGS = {kind: kind.replace("-", "_") for kind in PARTS} | {"norm": "norm_kind"}  # `norm` is where the norm stands
OF_TRAINING = ("loss", "optimizer", "schedule")  # a trained model can be used without these
OF_ROWS = ("activation", "norm", "feed-forward")  # these map each token's row to a row
FILES: dict[tuple[str, str], Path] = {}  # where each (kind, name) was registered


def register(kind: str, name: str) -> Callable[[Part], Part]:
    """Give a function or a class a name, by which a flag or a `ModelConfig` can ask for it."""
    if kind not in PARTS:
        raise UserError(f"there is no kind of part called {kind!r}; the kinds are {', '.join(PARTS)}")
    if name == PAPERS[SETTINGS[kind]] and name in PARTS[kind]:
        raise UserError(f"the {kind} {name!r} is the paper's; give yours another name")

    def add(part: Any) -> Any:
        base = Optimizer if kind == "optimizer" else Module  # or its state, or its weights, would not be saved
        if (isinstance(part, type) or kind in ("positions", "optimizer")) and base not in getattr(part, "__mro__", ()):
            raise UserError(f"the {kind} {name!r} must be a subclass of minitransformer.{base.__name__}")
        if kind in ("loss", "schedule") and isinstance(part, type):
            raise UserError(f"the {kind} {name!r} must be a function")
        if kind == "positions":  # it is given the rest of `Positions`, so that any Module will do
            missing = [method for method in ("vectors", "rotate", "bias") if not getattr(part, method, None)]
            if len(missing) == 3:
                raise UserError(f"the positions {name!r} need a method called vectors, rotate or bias")
            for method in missing:
                setattr(part, method, None)
        is_a_box = getattr(part.__call__, "__module__", "") == "minitransformer.sublayers"  # it calls the kernels
        if kind in OF_ROWS and isinstance(part, type) and not is_a_box:
            part.__call__ = _in_full_precision(part.__call__)  # type: ignore[method-assign]
        PARTS[kind][name], FILES[kind, name] = part, Path(sys._getframe(1).f_code.co_filename).absolute()
        return part

    return add


def _in_full_precision(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A GPU may keep activations in bfloat16. A part never has to think of that."""
    return functools.wraps(method)(lambda self, *inputs: current_call().kernels.part(MethodType(method, self), *inputs))


class Function(Module):
    """A part that is a function of rows, as a module, so that its output has a name."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function

    def __call__(self, x: Tensor, *for_a_gate: Tensor) -> Tensor:
        return current_call().kernels.part(self.function, x)


def name_of(kind: str, given: str) -> str:
    """Without the settings: "window:size=8" names "window"."""
    name = given if given in PARTS[kind] else given.partition(":")[0]
    if name not in PARTS[kind]:
        raise UserError(
            f"the run needs {flag(SETTINGS[kind])} {name}, which is not one of {', '.join(PARTS[kind])}; "
            "if it is a part of your own, give the --plugin that registers it (from Python, import that file)"
        )
    return name


def part_named(kind: str, given: str) -> Any:
    return PARTS[kind][name_of(kind, given)]


def is_ours(code: Any) -> bool:
    """Is this function or class the library's own?"""
    return code is None or str(getattr(getattr(code, "func", code), "__module__", "")).startswith("minitransformer.")


def find_part(kind: str, given: str) -> Any:
    """The part, with its settings filled in. Those are its arguments whose default is a number, a bool or a text."""
    name, settings = name_of(kind, given), {}
    part, mistake = PARTS[kind][name], f"{flag(SETTINGS[kind])} {given}"
    if given == name:
        return part
    arguments = inspect.signature(part).parameters.values() if part and part is not Adam else ()
    kinds = {x.name: type(x.default) for x in arguments if type(x.default) in (int, float, bool, str)}
    for each in re.split("[,:]", given.partition(":")[2]):
        setting, is_given, value = each.partition("=")
        if (setting := setting.replace("-", "_")) not in kinds or not is_given or setting in settings:
            takes = f"give each of its settings ({', '.join(kinds)}) at most once, as {name}:SETTING=VALUE"
            raise UserError(f"{mistake}: {takes if kinds else f'{name} has no settings'}")
        try:
            is_bool = kinds[setting] is bool
            if kinds[setting] is float and not np.isfinite(float(value)):
                raise ValueError
            settings[setting] = bool(["false", "true"].index(value.lower())) if is_bool else kinds[setting](value)
        except ValueError as error:
            wanted = {int: "a whole number", float: "a number", bool: "true or false"}[kinds[setting]]
            raise UserError(f"{mistake}: {setting} must be {wanted}") from error
        if is_ours(part) and settings[setting] < 0:
            raise UserError(f"{mistake}: {setting} must not be negative")
    return functools.partial(part, **settings)


def make_part(kind: str, config: Any, rng: np.random.Generator) -> Any:
    """The part that a `ModelConfig` names. A class may own weights, so each place in the model gets a new one."""
    given = getattr(config, SETTINGS[kind])
    part, make = part_named(kind, given), find_part(kind, given)
    if not isinstance(part, type):
        return Function(make) if part and kind in OF_ROWS else make
    made = make() if inspect.getattr_static(part, "__init__") is object.__init__ else make(config, rng)
    return made.astype(np.float32)  # one float64 weight would make the whole model float64


def require_parts(model: Any, own: Sequence[str], training: Any = None) -> None:
    """A plugin may take over the name of one of our parts. So a run remembers which were its `own`."""
    for kind, setting in SETTINGS.items():
        if (given := getattr(training if kind in OF_TRAINING else model, setting, None)) is None:
            continue
        find_part(kind, given)
        if is_ours(part_named(kind, given)) == (kind in own):
            whose = "a plugin's part" if kind in own else "minitransformer's own part"
            cure = "give the --plugin that registers it" if kind in own else "give your plugin's another name"
            raise UserError(f"this model's {flag(setting)} {given} is {whose} of that name; {cure}")


def run_plugins(files: Iterable[Path]) -> None:
    """Only files that the user names are run. Opening a run folder never runs anything in it."""
    for path in files:
        if not path.is_file():
            raise UserError(f"--plugin {path} is not a file; check the path")
        sys.path.append(str(path.resolve().parent))  # as for a script, so that it can import its neighbours
        try:
            runpy.run_path(str(path), run_name=f"plugin_{path.stem}")
        except Exception as error:
            lines = [f", line {x.lineno}" for x in traceback.extract_tb(error.__traceback__) if x.filename == str(path)]
            raise UserError(f"--plugin {path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
