"""Users' text is shown, never obeyed."""

import re

# Control characters but tab and newline, marks that reorder a line, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """The text with each control character spelt out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: object) -> str:
    """The same, with tabs and newlines spelt out too."""
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")
