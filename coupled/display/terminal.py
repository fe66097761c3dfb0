"""Printing for people and for programs. Users' text is shown, never obeyed by the terminal."""

import json
import math
import numbers
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TextIO

import rich.box
import rich.table
import rich.text
from rich.console import Console, RenderableType

from coupled.display.blocks import Block, Bullets, Caution, Heading, Panel, Section, Table, Text
from coupled.display.escape import one_line, plain
from coupled.display.table_text import cells

if TYPE_CHECKING:
    import pandas as pd

WIDEST_PROSE = 110
NARROWEST_PANEL = 24

_DASHES = str.maketrans("−–", "--")  # so that a number can be searched for and pasted
_json_stream: ContextVar[TextIO | None] = ContextVar("json_stream", default=None)


def print_text(text: str = "", file: TextIO | None = None) -> None:
    print(_printable(text, file), file=file, flush=True)


def print_notes(notes: Iterable[str]) -> None:
    for text in notes:
        print_text(f"note: {text}", sys.stderr)


def print_problem(text: str) -> None:
    print_text(f"error: {text}", sys.stderr)


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print the text and the tables, folded or not. Figures and lists of entries are for the page only."""
    last = None
    for block in blocks:
        if not isinstance(block, Heading | Text | Bullets | Caution | Table):
            continue
        if isinstance(block, Heading) or not isinstance(last, Heading | None):
            print_text()
        last = block
        match block:
            case Heading(text):
                _print_rich(_literal(f"== {one_line(text)} ==", "bold"))
            case Text(text, lead):
                _print_prose(text, "bold" if lead else "")
            case Caution(text):
                _print_prose(f"Take care. {text}", "yellow")
            case Bullets(items):
                for item in items:
                    _print_prose(item, mark="- ")
            case Table(caption=caption):
                _print_cells(*cells(block))
                if caption:
                    _print_prose(caption, "dim")


def print_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        print_blocks([Heading(": ".join(filter(None, [section.part, section.title]))), *section.blocks])


def print_table(frame: "pd.DataFrame") -> None:
    """A frame as it is, with four decimals."""
    _print_cells(*cells(Table("", frame, formats=dict.fromkeys(frame.select_dtypes("float"), ".4f"))))


def print_panels(panels: Sequence[Panel]) -> None:
    """Texts side by side, each under its label and over its note. Those that do not fit go on below."""
    width = Console().width
    across = min(len(panels), max(1, (width + 3) // (NARROWEST_PANEL + 3)))  # " | " parts the columns
    for start in range(0, len(panels), across):
        band = panels[start : start + across]
        noted = any(panel.note for panel in band)
        table = rich.table.Table(box=rich.box.ASCII, show_edge=False, pad_edge=False, show_footer=noted)
        for panel in band:
            each = max(2, (width + 3) // across - 3)
            table.add_column(_literal(panel.label), _literal(panel.note), width=each, overflow="fold")
        table.add_row(*(_literal(panel.text.replace("\r\n", "\n").expandtabs(4)) for panel in band))
        if start:
            print_text()
        _print_rich(table)


def print_json(frame: "pd.DataFrame") -> None:
    """One JSON list with an object per row. What is missing or not finite is null."""
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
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


def _printable(text: str, file: TextIO | None = None) -> str:
    """Harmless, also where the terminal's encoding lacks a character."""
    encoding = getattr(file or sys.stdout, "encoding", None) or "utf-8"
    return plain(text).encode(encoding, "backslashreplace").decode(encoding)


def _literal(text: str, style: str = "") -> rich.text.Text:
    """Unlike a string, this is not searched for markup, emoji or things to highlight."""
    return rich.text.Text(_printable(text), style)


def _print_rich(shown: RenderableType) -> None:
    """With no limit to the width, so that nothing is cut and a row stays one line."""
    console = Console(width=sys.maxsize, height=1, force_jupyter=False)  # TERM=dumb heeds no width alone
    with console.capture() as captured:  # on a closed pipe rich would exit with 1, a verdict of `gate`
        console.print(shown)
    print("\n".join(line.rstrip(" ") for line in captured.get().splitlines()), flush=True)


def _print_prose(text: str, style: str = "", mark: str = "") -> None:
    """Wrapped between words on a terminal. In a pipe a paragraph stays one line."""
    width = min(_width(), WIDEST_PROSE) if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(width, mark, " " * len(mark))
    wrapper.break_on_hyphens = wrapper.break_long_words = False
    _print_rich(_literal(wrapper.fill(one_line(text).replace("−", "-")), style))


def _print_cells(headings: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> None:
    """On a terminal that is too narrow, headings take several lines. Rows never do."""
    columns = [
        [_literal(one_line(text).translate(_DASHES if right else {})) for text in texts]
        for right, *texts in zip(numeric, headings, *rows, strict=True)
    ]
    narrow = sum(max(text.cell_len for text in column) + 2 for column in columns) - 2 > _width()
    table = rich.table.Table(box=None, pad_edge=False)
    for right, (heading, *texts) in zip(numeric, columns, strict=True):
        width = max(text.cell_len for text in [*(heading.split(" ") if narrow else [heading]), *texts])
        table.add_column(heading, justify="right" if right else "left", width=width)
    if rows:  # a column as one cell is many times faster
        table.add_row(*(rich.text.Text("\n").join(texts) for _, *texts in columns))
    _print_rich(table)


def _width() -> int:
    return Console().width if sys.stdout.isatty() else sys.maxsize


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
