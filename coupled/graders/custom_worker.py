"""The process in which a custom grader's function is imported and called."""

import faulthandler
import inspect
import math
import numbers
import pkgutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from coupled.graders.own_code import OwnCode
from coupled.graders.protocol import Grade, Reply
from coupled.records.digest import digest
from coupled.records.errors import UserError


def serve() -> None:
    """Answer the first request with the grader's version, and each later one with a grade."""
    pipe, function = Connection(int(sys.argv[1])), None
    del sys.argv[1:]
    with suppress(EOFError, OSError):  # the other end has closed
        while True:
            request, limit = pipe.recv()
            faulthandler.dump_traceback_later(limit + 10, exit=True)  # in case nobody is left to stop us
            answer: object
            try:
                if function is None:
                    function = _Function(*request)
                    answer = function.version
                else:
                    answer = function.grade(request), function.code.unforeseen()
            except UserError as error:
                answer = error
            faulthandler.cancel_dump_traceback_later()
            sys.stdout.flush()
            pipe.send(answer)


class _Function:
    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        self._path, self._settings = path, settings
        try:
            self.code = OwnCode(path)
            self._function = pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:
            raise UserError(
                f"The grader {path!r} cannot be imported: {error!r}. Name it as module.function, "
                "with the module in the working folder or on PYTHONPATH."
            ) from None
        try:
            signature = inspect.signature(self._function)
            self._wants_question = "question" in signature.parameters
            signature.bind("", "", **settings, **({"question": None} if self._wants_question else {}))
        except (TypeError, ValueError) as error:
            call = ", ".join(["response", "target", *(f"{key}=..." for key in settings)])
            raise UserError(f"The grader {path} must be a function that takes ({call}): {error}.") from None
        source, imported = self.code.behind(inspect.getmodule(self._function))
        self.version = f"custom-{digest(path, settings, source, *imported)}"

    def grade(self, reply: Reply) -> Grade:
        question = reply.question
        extra = {"question": question} if self._wants_question else {}
        try:
            result = self._function(reply.text, question.target, **self._settings, **extra)
        except (Exception, SystemExit) as error:
            raise UserError(f"The grader {self._path} failed on question {question.id}: {error!r}.") from None
        fields = dict(result) if isinstance(result, Mapping) else {"score": result}
        answer = fields.pop("answer", reply.text.strip() or None)
        unscored = isinstance(result, Mapping) and "score" in fields and fields["score"] is None
        score = fields.pop("score", None)
        if not (unscored or _is_number(score)) or not all(map(_is_number, fields.values())):
            raise UserError(
                f"The grader {self._path} gave {repr(result)[:80]} for question {question.id}. Return "
                "a finite number, True or False, or a dict with 'score' and perhaps 'answer' and numbers."
            )
        extras = {str(name): float(value) for name, value in fields.items()}
        return Grade(None if answer is None else str(answer), None if unscored else float(score), extras)


def _is_number(value: Any) -> bool:
    value = value.item() if getattr(value, "shape", None) == () else value  # a NumPy scalar
    return isinstance(value, numbers.Real) and math.isfinite(value)
