"""Pack the page's lists and clickable points as JSON, within a budget of bytes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from coupled.display.blocks import Entries, Entry, Scatter
from coupled.display.escape import plain

LIST_BYTES = 12_000_000  # for all of a page's lists together
LONGEST_TEXT = 8_000  # characters; an answer usually stands at the end, so the middle is what goes


def to_json(data: object) -> str:
    """JSON that is safe inside a script element: with no "<", nothing in it can close the element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def pack_lists(lists: Sequence[Entries], budget: int = LIST_BYTES) -> dict[Entries, dict[str, Any]]:
    """Each list gets an equal share of the budget, and leaves what it does not need to the longer ones."""
    packed: dict[Entries, dict[str, Any]] = {}
    for block in sorted(lists, key=lambda block: len(block.entries)):
        packer = _Packer()
        share = budget // (len(lists) - len(packed))
        for entry in block.entries:
            if packer.size >= share:
                break
            packer.add(entry)
        budget -= packer.size
        total = max(block.total or 0, len(block.entries))
        packed[block] = {"texts": packer.texts, "entries": packer.entries, "total": total}
    return packed


def pack_points(scatter: Scatter, packed: dict[str, Any]) -> list[Any]:
    """For each spot of a rendered figure: [x, y, points there, their entries' places in the packed list].

    x and y are shares of the figure's size, from its top left.
    """
    places = defaultdict(list)
    for place, entry in enumerate(scatter.opens.entries[: len(packed["entries"])]):
        places[entry.key].append(place)
    to_figure = scatter.axes.transData + scatter.figure.transFigure.inverted()
    shares = to_figure.transform(np.column_stack([scatter.x, scatter.y]).astype(float))
    spots = defaultdict(list)
    for (x, y), key in zip(shares.tolist(), scatter.keys, strict=True):
        if np.isfinite(x + y):
            spots[round(x, 3), round(1 - y, 3)].append(key)
    return [
        [*spot, len(keys), sorted({place for key in keys for place in places[key]})]
        for spot, keys in spots.items()
    ]


class _Packer:
    """Entries as lists of numbers into one table of texts, since questions and responses recur."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.entries: list[Any] = []
        self.size = 0
        self._numbers: dict[str, int] = {}

    def add(self, entry: Entry) -> None:
        def numbers(*texts: str) -> list[int]:
            return [self._number(text) for text in texts]

        packed = [
            numbers(entry.key, entry.text, entry.summary),
            [numbers(*tag) for tag in entry.tags.items()],
            [numbers(panel.label, panel.text, panel.note, panel.tone) for panel in entry.panels],
            [numbers(*detail) for detail in entry.details.items()],
        ]
        self.entries.append(packed)
        self.size += len(to_json(packed)) + 1

    def _number(self, text: str) -> int:
        if text not in self._numbers:
            self._numbers[text] = len(self.texts)
            self.texts.append(plain(_clip(str(text)).replace("\r\n", "\n")))
            self.size += len(to_json(self.texts[-1]).encode()) + 1
        return self._numbers[text]


def _clip(text: str) -> str:
    if len(text) <= LONGEST_TEXT:
        return text
    half = LONGEST_TEXT // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"
