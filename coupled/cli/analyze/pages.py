"""For a command that also writes its answer as a page, headed by the notes that the terminal shows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from coupled.display.blocks import Section
from coupled.display.html import write_page
from coupled.display.terminal import print_text
from coupled.records.errors import NoteText, collect_notes, note
from coupled.records.wording import listing
from coupled.report import overview


@contextmanager
def kept_notes() -> Iterator[list[NoteText]]:
    """Gather the notes for a page, and pass them on."""
    notes: list[NoteText] = []
    try:
        with collect_notes() as notes:
            yield notes
    finally:
        for text in notes:
            note(text)


def write(
    sections: list[Section], notes: Sequence[str], path: str, title: str, sources: Sequence[str]
) -> None:
    subtitle = listing(Path(name).name for name in sources)
    write_page([*overview.notes(notes, sources), *sections], path, title, subtitle)
    print_text(f"Wrote {path}.")
