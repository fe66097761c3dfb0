"""The two ways in which the package speaks up: an error the user can cure, and a note."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Bad input. The message names the cause and the cure, and is shown with no traceback."""


class Note(UserWarning):
    """Something that the reader of a result must know, such as samples that were left out."""


def note(text: str) -> None:
    warnings.warn(text, Note, stacklevel=2)


@contextmanager
def collect_notes(on_note: Callable[[], object] = lambda: None) -> Iterator[list[str]]:
    """Gather each distinct note in a list instead of showing it. Other warnings pass through."""
    notes: list[str] = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", Note)
        show = warnings.showwarning

        def keep(message: Warning | str, category: type[Warning], *rest: object) -> None:
            if not issubclass(category, Note):
                show(message, category, *rest)  # type: ignore[arg-type]
            elif str(message) not in notes:
                notes.append(str(message))
                on_note()

        warnings.showwarning = keep  # type: ignore[assignment]
        yield notes
