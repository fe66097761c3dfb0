"""Build a table from its columns, each of which says whether it holds numbers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from coupled.display.blocks import Table
from coupled.records.wording import label


class Numbers(list[str | None]):
    """A column of numbers as text. `show` gets a value from each of the `columns`, unless one is missing."""

    def __init__(self, show: Callable[..., str | None], *columns: Iterable[Any]) -> None:
        super().__init__(None if any(map(pd.isna, row)) else show(*row) for row in zip(*columns, strict=True))


Columns = dict[str, Iterable[Any]]  # by heading


def tabulate(
    name: str,
    columns: Columns,
    data: pd.DataFrame,
    caption: str = "",
    folded: bool = False,
    by: Iterable[str] = (),
) -> Table:
    """`data` has the same rows at full precision. Its columns `by`, such as the subject, lead the table."""
    leading = {
        f"By {key}" if key.capitalize() in columns else key.capitalize(): [
            None if pd.isna(value) else label(value) or "(none)" for value in data[key]
        ]
        for key in by
    }
    frame = pd.DataFrame({heading: list(cells) for heading, cells in (leading | columns).items()})
    numeric = [heading for heading, cells in columns.items() if isinstance(cells, Numbers)]
    return Table(name, frame, caption, data=data, folded=folded, numeric=numeric)


def filled(columns: Mapping[str, Iterable[Any]]) -> Columns:
    """Those that have something in them."""
    return {heading: cells for heading, cells in columns.items() if not all(map(pd.isna, cells))}
