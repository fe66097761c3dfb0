"""The report's commonest figure: one line per thing, with an estimate and its interval."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from coupled.display import style

LINES = 30  # more would not fit on a screen


@contextmanager
def lines(names: Sequence[str], columns: int = 1, spacing: float = 0.27) -> Iterator[tuple[Figure, Any]]:
    """A figure whose line i, from the top, bears `names[i]`."""
    if any("\n" in name for name in names):
        spacing = max(spacing, 0.4)
    with style.figure(0.95 + spacing * len(names), columns=columns, sharey=True) as (figure, panels):
        for axes in np.atleast_1d(panels):
            axes.set_yticks(range(len(names)), names)
            axes.set_ylim(len(names) - 0.4, -0.6)
            axes.tick_params(axis="y", length=0)
            axes.spines["left"].set_visible(False)
            axes.grid(axis="both")
        yield figure, panels


def estimates(
    axes: Axes, line: ArrayLike, value: ArrayLike, low: ArrayLike, high: ArrayLike, **marks: Any
) -> None:
    colour = marks.pop("color", style.BLUE)
    axes.hlines(line, low, high, color=colour, linewidth=1.6)
    axes.plot(value, line, **{"marker": "o", "markersize": 5.5, "linestyle": "", "color": colour, **marks})


def pair_name(a: str, b: str, joint: str = "−") -> str:
    gap = " " if len(a + b) <= 40 else "\n"
    return f"{style.label(a)}{gap}{joint} {style.label(b)}"


def only_first(total: int, what: str, shown: int = LINES) -> str:
    """For a caption, where a figure had no room for all."""
    return f" Shown are the first {shown} of {total:,} {what}." if total > shown else ""


def legend(figure: Figure, axes: Axes) -> None:
    """Above the panels, where it covers no point."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=4, borderaxespad=0.1)


def legend_over(axes: Axes, **spacing: Any) -> None:
    """For one panel of several."""
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderpad=0, handlelength=1, **spacing)
