"""The responses in the making. Each has a seat in a set of arrays, so a step loops over none of them."""

from collections.abc import Iterable, Sequence

import numpy as np

from coupled.engine.records import Draw
from coupled.engine.work import Finished, Work
from coupled.graders.thinking import MESSAGE_END, marks_in, strip_thinking
from coupled.sampling.keys import Piece
from coupled.sampling.noise import response_key, step_keys
from coupled.sampling.picks import FREE, Picks
from coupled.sampling.sampler import Picked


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


class Rows:
    def __init__(self, seats: int, works: Sequence[Work], endings: Endings) -> None:
        longest = max(draw.sampling.max_new_tokens for work in works for _, draw in work.draws)
        self._endings = endings
        self._owners: dict[int, tuple[Work, int]] = {}
        self.free = list(range(seats))[::-1]
        self.step, self.limit, self._key, self._top_k = np.zeros((4, seats), np.int64)
        self._temperature, self._top_p = np.zeros((2, seats))
        self._tokens, self._tops = np.zeros((2, seats, longest), np.int32)
        self._logprobs = np.zeros((seats, longest))

    def add(self, work: Work, index: int, draw: Draw) -> int:
        seat, sampling = self.free.pop(), draw.sampling
        self._owners[seat] = work, index
        self._key[seat] = response_key(draw.stream, draw.seed, work.question_id)
        self.step[seat], self.limit[seat] = 0, sampling.max_new_tokens
        self._temperature[seat] = sampling.temperature
        self._top_p[seat], self._top_k[seat] = sampling.top_p, sampling.top_k
        return seat

    def picks(self, seats: np.ndarray, source: np.ndarray) -> Picks:
        keys = step_keys(self._key[seats], self.step[seats])
        settings = self._temperature[seats], self._top_p[seats], self._top_k[seats]
        return Picks(source, keys, *settings, np.full(len(seats), FREE))

    def record(self, seats: np.ndarray, picked: Picked) -> tuple[np.ndarray, list[Finished]]:
        """Append a token to each row. Return which of the rows go on, and those that have left."""
        at = seats, self.step[seats]
        self._tokens[at], self._logprobs[at], self._tops[at] = picked
        self.step[seats] += 1
        stopped = self._endings.is_end[picked.token]
        for place in np.flatnonzero(self._endings.may_stop[picked.token]):
            seat = seats[place]
            tokens = self._tokens[seat, : self.step[seat]]
            stopped[place] |= self._endings.has_stop(tokens, self._owners[seat][0].stops)
        done = stopped | (self.step[seats] == self.limit[seats])
        return ~done, list(map(self._remove, seats[done].tolist(), stopped[done].tolist()))

    def _remove(self, seat: int, stopped: bool) -> Finished:
        self.free.append(seat)
        made = seat, slice(self.step[seat])
        columns = self._tokens[made].tolist(), self._logprobs[made].tolist(), self._tops[made].tolist()
        return Finished(*self._owners.pop(seat), *columns, stopped)
