"""Where a response ends."""

from collections.abc import Iterable, Sequence

import numpy as np

from coupled.graders.thinking import MESSAGE_END, marks_in, strip_thinking
from coupled.sampling.keys import Piece


class Endings:
    """Tells where a response ends: at an end token, or with a stop string.

    An end token that also closes the thinking ends only a response that has finished thinking.
    """

    def __init__(self, pieces: Sequence[Piece | None], end_ids: Iterable[int], stops: Iterable[str]) -> None:
        self._data = [piece.data if piece and piece.namespace != "special" else b"" for piece in pieces]
        self.is_end = np.zeros(len(pieces), bool)
        self.is_end[list(end_ids)] = True
        last_bytes = {stop.encode()[-1] for stop in stops}
        self.may_stop = np.array([not last_bytes.isdisjoint(data) for data in self._data])
        self._marks = {index: mark.encode() for index, mark in marks_in(pieces).items()}
        self._shared = [
            i for i, mark in self._marks.items() if mark == MESSAGE_END.encode() and self.is_end[i]
        ]
        self.is_end[self._shared], self.may_stop[self._shared] = False, True

    def has_stop(self, tokens: Sequence[int] | np.ndarray, stops: Sequence[str]) -> bool:
        """Whether the last token completed a stop string, or closed a message that was no thinking."""
        if tokens[-1] in self._shared:
            text = b"".join(self._marks.get(token, self._data[token]) for token in tokens)
            return strip_thinking(text.decode(errors="replace")) is not None
        reach = max((len(stop.encode()) for stop in stops), default=0)
        tail = b"".join(self._data[token] for token in tokens[-reach - 1 :])
        return any(stop.encode() in tail for stop in stops)

    def could_give(self, tokens: Sequence[int], stops: Sequence[str], limit: int) -> bool:
        """Whether a response of at most `limit` tokens could be exactly these."""
        ids = np.array(tokens)
        ends = self.is_end[ids]
        for place in np.flatnonzero(self.may_stop[ids]):
            ends[place] |= self.has_stop(ids[: place + 1], stops)
        return len(ids) <= limit and not ends[:-1].any() and bool(ends[-1] or len(ids) == limit)
