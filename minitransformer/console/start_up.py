"""Ctrl-C while a command is still importing ends it at once, with no traceback. There is nothing to save yet."""

import re
import signal
import sys

_was_changed = False


def start_of_imports() -> None:
    """Only under `python -m` with one of our commands: a program that imports us keeps its own handler."""
    global _was_changed
    before_the_flags = " ".join(sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1])
    is_a_command = re.search(r"(^| )-m ?(minitransformer(\.\w+)?|lessons)$", before_the_flags)
    if is_a_command and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _was_changed = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def end_of_imports() -> None:
    if _was_changed:
        signal.signal(signal.SIGINT, signal.default_int_handler)
