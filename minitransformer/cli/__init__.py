"""What the commands share: flags, and one line for a mistake."""

import functools
import io
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import fields
from typing import Any, TypeVar, cast

import tyro

from minitransformer.console.flags import Files
from minitransformer.console.start_up import end_of_imports
from minitransformer.console.streams import is_broken_pipe, leave_broken_pipe, say, use_utf8
from minitransformer.errors import UserError, flag
from minitransformer.fast.choose import is_out_of_memory
from minitransformer.fast.cpu.memory import keep_freed_memory
from minitransformer.training.signals import Interrupted

Options = TypeVar("Options")
TRAINING = ("train", "compare")


def command(name: str, flags: type[Options]) -> Callable[[Callable[[Options], None]], Callable[..., int]]:
    """Turn a function of parsed flags into `main(argv=None)`, which returns the exit status."""
    return lambda function: functools.partial(run_command, name, flags, function)


def run_command(
    name: str,
    flags: type[Options],
    function: Callable[[Options], None],
    argv: Sequence[str] | None = None,
    program: str | None = None,
) -> int:
    """Parse the flags, run the command, and return the exit status."""
    use_utf8()
    end_of_imports()
    keep_freed_memory()
    try:
        function(parse_flags(program or f"python -m minitransformer.{name}", flags, argv))
        sys.stdout.flush()
    except (UserError, OSError) as error:
        return leave_broken_pipe() if is_broken_pipe(error) else _fail(f"error: {error}", 1)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cure = "lower --shard-tokens or --threads, or take a smaller --preset"
        return _fail(f"error: out of memory; {cure if name in TRAINING else 'lower --threads, or use --device cpu'}", 1)
    except Interrupted as stop:
        return _fail(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        return _fail("Stopped." + (" Give the same command again to resume." if name in TRAINING else ""), 130)
    return 0


def _fail(message: str, status: int) -> int:
    try:
        if message:  # of several workers, only the first says that they stopped
            say(message)
    except OSError:
        leave_broken_pipe()
    return status


def _refuse_repeats(flags: Any, argv: Sequence[str]) -> None:
    """Flags that name files add up. Of any other flag, the parser would keep the last value and drop the rest."""
    once = {flag(field.name) for field in fields(flags) if field.type != Files}
    given: list[list[str]] = [[""]]  # each flag, followed by its values
    for word in argv:
        if word.startswith("--"):
            name, *value = word.split("=", 1)
            given.append([name.replace("_", "-"), *value])
        else:
            given[-1].append(word)
    first: dict[str, list[str]] = {}
    for name, *values in given:
        if name in once and first.setdefault(name, values) != values:
            raise UserError(
                f"{name} is given twice, as {' '.join(first[name])} and as {' '.join(values)}; give it once"
            )


def parse_flags(program: str, flags: type[Options], argv: Sequence[str] | None) -> Options:
    """tyro reports a mistake in a box of many lines; keep the words of its first section."""
    _refuse_repeats(flags, argv := sys.argv[1:] if argv is None else argv)
    report = io.StringIO()
    try:
        with redirect_stderr(report):
            return tyro.cli(
                flags, prog=program, args=argv, config=(tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff)
            )
    except SystemExit as stop:
        if not stop.code:  # --help
            raise
        cause: BaseException | None = stop
        while cause := cause and cause.__context__:  # one of our own checks, whose words the box would break up
            if isinstance(cause, UserError):
                raise cause from None
    box = re.sub(r"\x1b\[[0-9;]*m|[│╰╯]", " ", report.getvalue()).partition("\n")[2]  # without colours, sides and title
    first = next((section for section in re.split(r"[─-]{3,}", box) if section.strip()), "")
    words = re.sub(r"^Error parsing \w+: | Got errors:.*", "", " ".join(first.split())).rstrip(".")
    if re.match(r"Missing value for argument '\w", words):  # tyro says so of an unknown flag before a positional
        known = {flag(field.name) for field in fields(cast(Any, flags))}
        unknown = [x for x in argv if x[:1] == "-" and x.replace("_", "-").partition("=")[0] not in known]
        words = f"Unrecognized options: {unknown[0]}" if unknown else words
    raise UserError(f"{words}; see {program} --help")
