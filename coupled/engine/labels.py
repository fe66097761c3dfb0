"""Which tokens spell each label of a multiple-choice question."""

from collections import defaultdict
from collections.abc import Sequence

from coupled.errors import UserError
from coupled.sampling.keys import Piece

_WRAPPING = " \t\r\n()[]{}*_$`'\".,:"


class Spellings:
    def __init__(self, pieces: Sequence[Piece | None]) -> None:
        self._exact: defaultdict[str, list[int]] = defaultdict(list)
        self._bare: defaultdict[str, list[int]] = defaultdict(list)
        for index, piece in enumerate(pieces):
            if piece and piece.namespace != "special":
                text = piece.data.decode(errors="replace")
                self._exact[text.strip()].append(index)
                self._bare[text.strip(_WRAPPING).lower()].append(index)

    def of(self, label: str, model: str) -> list[int]:
        """The tokens that are this label alone: with spaces, brackets or a full stop, in either case."""
        tokens = self._bare.get(label.lower()) if label.isalnum() else self._exact.get(label)
        if not tokens or label not in self._exact:
            raise UserError(
                f"The label {label!r} takes several tokens in {model}, so a one-token reply cannot give it. "
                "Choose another prompt.enumerator, or a mode that samples."
            )
        return tokens
