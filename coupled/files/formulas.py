"""A reversible escape that keeps a spreadsheet from running a cell's text as a formula."""

import re

# Text that already starts with apostrophes is escaped too, so that the escape can be undone.
_RISKY = re.compile(r"'*(?:[\t\r]|\s*[-=+@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"[-+][0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


def escape(text: str) -> str:
    return "'" + text if _is_risky(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_risky(text[1:]) else text


def _is_risky(text: str) -> bool:
    return bool(_RISKY.match(text)) and not _NUMBER.fullmatch(text)
