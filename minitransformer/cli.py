"""What the commands share: flags, and one line for a mistake."""

import io
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from typing import TypeVar

import tyro

from minitransformer.devices import is_out_of_memory
from minitransformer.errors import UserError, one_line
from minitransformer.fast.cpu.memory import keep_freed_memory
from minitransformer.streams import leave_broken_pipe, use_utf8
from minitransformer.training.signals import Interrupted

Options = TypeVar("Options")


def run_command(
    name: str,
    flags: type[Options],
    command: Callable[[Options], None],
    argv: Sequence[str] | None = None,
    program: str | None = None,
) -> int:
    """Parse the flags, run the command, and return the exit status."""
    use_utf8()
    keep_freed_memory()
    try:
        command(_parse(program or f"python -m minitransformer.{name}", flags, argv))
        sys.stdout.flush()
    except BrokenPipeError:
        return leave_broken_pipe()
    except (UserError, OSError) as error:
        return _fail(f"error: {error}", 1)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cure = "lower --shard-tokens or --threads, or take a smaller --preset"
        return _fail(f"error: out of memory; {cure if name == 'train' else 'lower --threads, or use --device cpu'}", 1)
    except Interrupted as stop:
        return _fail(str(stop), 128 + stop.signal_number)
    except KeyboardInterrupt:
        return _fail("Stopped." + (" Give the same command again to resume." if name == "train" else ""), 130)
    return 0


def _fail(message: str, status: int) -> int:
    if message:  # of several workers, only the first says that they stopped
        print(one_line(message), file=sys.stderr)
    return status


def _parse(program: str, flags: type[Options], argv: Sequence[str] | None) -> Options:
    """tyro reports a mistake in a box of many lines; keep the words of its first section."""
    report = io.StringIO()
    try:
        with redirect_stderr(report):
            return tyro.cli(flags, prog=program, args=argv, config=(tyro.conf.DisallowNone,))
    except SystemExit as stop:
        if not stop.code:  # --help
            raise
    box = re.sub(r"\x1b\[[0-9;]*m|[│╰╯]", " ", report.getvalue()).partition("\n")[2]  # without colours, sides and title
    first = next((section for section in re.split(r"[─-]{3,}", box) if section.strip()), "")
    words = re.sub(r"^Error parsing \w+: | Got errors:.*", "", " ".join(first.split())).rstrip(".")
    raise UserError(f"{words}; see {program} --help")
