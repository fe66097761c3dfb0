"""Which one-token replies choose each option of a multiple-choice question.

The choice grader decides, so that sampled one-token scores converge to the exact ones. Asking it about
a whole vocabulary for each question would be slow, so it sees only the tokens that look like an answer.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from coupled.graders.choice import read_choice
from coupled.records.errors import UserError
from coupled.sampling.keys import Piece


class Spellings:
    def __init__(self, pieces: Sequence[Piece | None], model: str) -> None:
        self._model = model
        self._alike: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._known: dict[tuple[str, ...], dict[int, int | None]] = {}
        for index, piece in enumerate(pieces):
            if piece and piece.namespace != "special":
                text = piece.data.decode(errors="replace")
                self._alike[_bare(text)][index] = text

    def of(self, labels: tuple[str, ...], options: Sequence[str] = ()) -> dict[int, int]:
        """Each token that is a whole answer, with the place of the option that it chooses."""
        blank = [""] * len(labels)
        if labels not in self._known:
            self._check(labels)
            self._known[labels] = self._read(labels, labels, blank)
        names = [unicodedata.name(label).split()[-1] for label in labels if "α" <= label <= "ω"]
        places = self._known[labels] | self._read([*options, *names], labels, options or blank)
        return {token: place for token, place in places.items() if place is not None}

    def _check(self, labels: Sequence[str]) -> None:
        for label in labels:
            if label not in (text.strip() for text in self._like(label).values()):
                raise UserError(
                    f"The label {label!r} takes several tokens in {self._model}, so a one-token reply cannot "
                    "give it. Choose another prompt.enumerator, or a mode that samples."
                )

    def _read(
        self, words: Iterable[str], labels: Sequence[str], options: Sequence[str]
    ) -> dict[int, int | None]:
        texts = {token: text for word in words for token, text in self._like(word).items()}
        return {token: read_choice(text, options, labels, cut_off=True) for token, text in texts.items()}

    def _like(self, word: str) -> dict[int, str]:
        """The tokens that are this word, but for case, spaces and punctuation."""
        if bare := _bare(word):
            return self._alike.get(bare, {})
        return {token: text for token, text in self._alike[""].items() if word and word in text}


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
