"""Standard output and standard error, as every command wants them."""

import io
import os
import sys


def use_utf8() -> None:
    """Whatever the locale, and with the same bytes on every system."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def leave_broken_pipe() -> int:
    """The reader has gone, as after `| head`. Return the status that a shell expects then."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # it takes what Python flushes on its way out
    return 141
