"""Mistakes that the user can mend, and how text from outside is shown."""

import functools
import logging
import re

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")  # they turn the text after them around
UNDECODED = re.compile("[\ud800-\udfff]")  # how Python keeps bytes that it cannot decode


class UserError(ValueError):
    """Its message is one line that names the cause and the cure. The commands print it without a traceback."""


def one_line(text: str) -> str:
    """Take out line breaks and a terminal's control codes, so that text stays text, and stays one line."""
    return UNDECODED.sub("\ufffd", _REORDERING.sub("", _CONTROLS.sub(" ", text)))


@functools.cache
def say_once(message: str) -> None:
    logging.getLogger("minitransformer").warning(one_line(message))


def quoted(text: str) -> str:
    """Someone's text, short enough for a message."""
    return f'"{text[:80]}{"..." * (len(text) > 80)}"'


def spreadsheet_cell(value: str | float) -> str | float:
    """A spreadsheet would run text that begins like a formula. An apostrophe before it keeps it text."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip(' \t"').startswith((*"=+-@", *"＝＋－＠")) else text


def require_unicode(text: str, name: str) -> None:
    if UNDECODED.search(text):
        raise UserError(f"{name} is not valid UTF-8; set your terminal to UTF-8, and type it again")


def flag(name: str) -> str:
    """The command-line spelling of a setting: d_model is --d-model."""
    return "--" + name.replace("_", "-")


def one_of(words: list[str]) -> str:
    """As a message lists choices: a, b or c."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
