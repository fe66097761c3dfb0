"""Printing for people and for programs. Users' text is shown, never obeyed by the terminal."""

import json
import math
import numbers
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd

# Control characters but tab and newline, marks that reorder a line, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_json_stream: ContextVar[TextIO | None] = ContextVar("json_stream", default=None)


def plain(text: object) -> str:
    """The text with each control character spelt out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def print_text(text: str = "", file: TextIO | None = None) -> None:
    """Print harmlessly, also where the terminal's encoding lacks a character."""
    file = file or sys.stdout
    encoding = getattr(file, "encoding", None) or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)


def print_notes(notes: Iterable[str]) -> None:
    for text in notes:
        print_text(f"note: {text}", sys.stderr)


def print_problem(text: str) -> None:
    print_text(f"error: {text}", sys.stderr)


def print_table(frame: "pd.DataFrame") -> None:
    """Aligned columns: text to the left, numbers to the right, and a dash for what is missing."""
    columns = []
    for name, column in frame.items():
        cells = [_cell(name), *(_cell(value) for value in _values(column))]
        width = max(map(len, cells))
        align = str.rjust if column.dtype.kind in "iuf" else str.ljust
        columns.append([align(cell, width) for cell in cells])
    print_text("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def print_json(frame: "pd.DataFrame") -> None:
    """One JSON list with an object per row. What is missing or not finite is null."""
    columns = {str(name): _values(column) for name, column in frame.items()}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    lines = ",\n ".join(json.dumps(_jsonable(record), allow_nan=False) for record in records)
    print(f"[{lines}]", file=_json_stream.get() or sys.stdout, flush=True)


@contextmanager
def json_only() -> Iterator[None]:
    """Keep standard output for `print_json`, and send all else that is printed to standard error."""
    token = _json_stream.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _json_stream.reset(token)


def _values(column: "pd.Series") -> list[Any]:
    return [None if gone else value for value, gone in zip(column.tolist(), column.isna(), strict=True)]


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"
    return plain(value).replace("\n", "\\n").replace("\t", "\\t")


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, numbers.Real):
        return value if math.isfinite(value) else None
    return value if value is None else str(value)
