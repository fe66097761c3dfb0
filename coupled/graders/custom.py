"""Grades with the user's own function, named by its dotted path."""

import inspect
import math
import numbers
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from coupled.digest import digest
from coupled.errors import UserError
from coupled.graders.records import Grade, Reply
from coupled.graders.thinking import strip_thinking


class CustomGrader:
    """Calls `function(response, target, **settings)`, with `question=` too if it has that parameter.

    The function returns a score, or a dict with `score`, perhaps `answer`, and any further numbers.
    """

    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        self._path, self._settings = path, settings
        self._function = _import(path)
        try:
            signature = inspect.signature(self._function)
            self._wants_question = "question" in signature.parameters
            signature.bind("", "", **settings, **({"question": None} if self._wants_question else {}))
        except (TypeError, ValueError) as error:
            call = ", ".join(["response", "target", *(f"{key}=..." for key in settings)])
            raise UserError(f"The grader {path} must be a function that takes ({call}): {error}.") from None
        self.version = f"custom-{digest(path, settings, _source(self._function))}"

    def grade(self, replies: Sequence[Reply]) -> list[Grade]:
        return [self._grade(reply) for reply in replies]

    def close(self) -> None:
        pass

    def _grade(self, reply: Reply) -> Grade:
        question = reply.question
        text = strip_thinking(reply.text, reply.thinking_open)
        if text is None:
            return Grade(None, 0.0)
        extra = {"question": question} if self._wants_question else {}
        try:
            result = self._function(text, question.target, **self._settings, **extra)
        except (Exception, SystemExit) as error:
            raise UserError(
                f"The grader {self._path} failed on question {question.id}: {error!r}. "
                "The responses are kept: mend the function and run the same command again."
            ) from error
        fields = dict(result) if isinstance(result, Mapping) else {"score": result}
        answer = fields.pop("answer", text.strip() or None)
        unscored = isinstance(result, Mapping) and "score" in fields and fields["score"] is None
        if "score" not in fields or not all(
            _is_number(v) or (k == "score" and unscored) for k, v in fields.items()
        ):
            raise UserError(
                f"The grader {self._path} gave {repr(result)[:80]} for question {question.id}. Return "
                "a finite number, True or False, or a dict with 'score' and perhaps 'answer' and numbers."
            )
        score = fields.pop("score")
        extras = {str(name): float(value) for name, value in fields.items()}
        return Grade(None if answer is None else str(answer), None if unscored else float(score), extras)


def _import(path: str) -> Callable[..., Any]:
    if os.getcwd() not in sys.path:  # an installed command does not look in the working folder
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise UserError(
            f"The grader {path!r} cannot be imported: {error!r}. Name it as module.function, "
            "with the module in the working folder or on PYTHONPATH."
        ) from error


def _source(function: Callable[..., Any]) -> str:
    """The text of the function's module, so that an edit to it or to a helper there makes grades stale."""
    file = getattr(inspect.getmodule(function), "__file__", None)
    return Path(file).read_bytes().decode(errors="replace") if file and os.path.isfile(file) else ""


def _is_number(value: Any) -> bool:
    value = value.item() if getattr(value, "shape", None) == () else value  # a NumPy scalar
    return isinstance(value, numbers.Real) and math.isfinite(value)
