"""A table's header: the row that names its columns."""

import locale
import re
from collections.abc import Sequence

ROLES = dict.fromkeys(("source", "src", "input", "original"), "source")
ROLES |= dict.fromkeys(("target", "tgt", "trg", "output", "reference", "translation"), "target")
MORE_LANGUAGES = {  # the standard `locale` knows the two-letter codes, and many names
    **dict.fromkeys(("eng", "englisch", "anglais", "inglés", "inglese"), "en"),
    **{"deu": "de", "allemand": "de", "fra": "fr", "französisch": "fr", "spa": "es", "español": "es"},
    **{"chinese": "zh", "hindi": "hi", "vietnamese": "vi", "ukrainian": "uk", "persian": "fa", "indonesian": "id"},
}
# What else columns are often called: those that hold text, and those that describe it.
TEXTS = re.compile(
    "text|sentence|question|answer|prompt|completion|instruction|response|query|reply|context|dialogue|article|"
    "document|summary|title|review|front|back|word|term|definition|meaning"
)
LABELS = re.compile("id|index|label|category|class|intent|sentiment|topic|tag|type|domain|split|lang|language")

_FILLER = re.compile(r"\(.*\)|(?<![^ _/])(text|sentence|word|phrase)s?(?![^ _/])")
_REGIONAL = re.compile(r"([a-z]{2,3})([-_][a-z0-9]{2,4}){1,2}")
_NAME = re.compile(r"[^\W\d][\w-]*")


def column_name(cell: str) -> str | None:
    """The role or the language's code that the cell names, if it names one.

    >>> [column_name(cell) for cell in ("Source text", "en-US", "German", "text_fr", "src_lang", "Hello")]
    ['source', 'en', 'de', 'fr', None, None]
    """
    name = _FILLER.sub("", cell[:50].lower()).strip(" _/")
    if (regional := _REGIONAL.fullmatch(name)) and regional[1] not in ROLES:
        name = regional[1]
        if re.fullmatch("[a-z]{3}_[A-Z][a-z]{3}", cell):  # a language and its script, such as rus_Cyrl
            return MORE_LANGUAGES.get(name, name)
    alias = locale.locale_alias.get(name, "") if name.isalpha() else ""  # such as de_DE.ISO8859-1, for "german"
    return ROLES.get(name) or MORE_LANGUAGES.get(name) or (alias.partition("_")[0] if "_" in alias else None)


def language(cell: str) -> str | None:
    return name if (name := column_name(cell)) not in ROLES else None


def is_header(cells: Sequence[str], below: Sequence[Sequence[str]] = ()) -> bool:
    """It has two well-known names of columns, or it is plainly unlike the columns `below` it."""
    known = {column_name(x) or x.lower() for x in cells if column_name(x) or _is_well_known(x)}
    filled = [cell for cell in cells if cell]
    if len(known) >= 2 or ("en" in known and len(set(filled)) == 2 and all(map(str.isalpha, filled))):
        return True
    return all(map(_NAME.fullmatch, filled)) and any(
        all(map(str.isdigit, column))  # a name above numbers, or small letters above sentences
        or ("".join(filled).islower() and not any(map(_NAME.fullmatch, column)) and not "".join(column).islower())
        for column in below
        if sum(map(bool, column)) > 2
    )


def _is_well_known(cell: str) -> bool:
    return bool(re.fullmatch(rf"(\w*_)?({TEXTS.pattern}|{LABELS.pattern})s?_?\d?", cell[:50].lower()))
