"""For a command that also writes its answer as a page, headed by the notes that the terminal shows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from coupled.display.terminal import print_text
from coupled.records.errors import collect_notes, note

if TYPE_CHECKING:
    from coupled.display.blocks import Section


@contextmanager
def kept_notes() -> Iterator[list[str]]:
    """Gather the notes for a page, and pass them on."""
    notes: list[str] = []
    try:
        with collect_notes() as notes:
            yield notes
    finally:
        for text in notes:
            note(text)


def write(sections: list["Section"], notes: list[str], path: str, title: str, sources: Sequence[str]) -> None:
    from coupled.display.html import write_page
    from coupled.records.wording import listing
    from coupled.report import overview

    write_page(
        [*overview.notes(notes, sources), *sections],
        path,
        title,
        listing(Path(name).name for name in sources),
    )
    print_text(f"Wrote {path}.")
