"""Scores a reply 1 if it follows every instruction of its prompt, read strictly."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from coupled.graders.instructions.checks import CHECKS, RELATIONS
from coupled.graders.instructions.prose import languages
from coupled.graders.kind import Fields, GraderKind, RuleGrader
from coupled.graders.protocol import Grade, Reply
from coupled.records.question import Question


def grade_instructions(reply: Reply, text: str) -> Grade:
    strict, loose = verdicts(reply.question, text)
    kinds = reply.question.meta["instruction_id_list"]
    missed = [kind for kind, followed in zip(kinds, strict, strict=True) if not followed]
    answer = f"missed {', '.join(missed)}" if missed else "followed"
    extras = {
        "loose": float(all(loose)),
        "instructions": float(len(strict)),
        "followed_strict": float(sum(strict)),
        "followed_loose": float(sum(loose)),
    }
    return Grade(answer if text.strip() else None, float(all(strict)), extras)


def verdicts(question: Question, text: str) -> tuple[list[bool], list[bool]]:
    """For each instruction, the strict verdict and the loose one.

    The loose one also tries the reply without its first line, its last line or its asterisks.
    """
    lines = text.split("\n")
    forms = [text, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    forms += [form.replace("*", "") for form in forms]
    forms = [form for form in dict.fromkeys(forms) if form.strip()]
    checks = _checks(question)
    strict = [bool(text.strip()) and check(text) for check in checks]
    return strict, [held or any(map(check, forms[1:])) for held, check in zip(strict, checks, strict=True)]


def _lists(fields: Fields) -> tuple[list[Any], list[Any]]:
    kinds, arguments = fields.get("instruction_id_list"), fields.get("kwargs")
    if not (isinstance(kinds, list) and isinstance(arguments, list) and 0 < len(kinds) == len(arguments)):
        raise ValueError("`instruction_id_list` and `kwargs` must be lists of one length.")
    return kinds, arguments


def _checks(question: Question) -> list[Callable[[str], bool]]:
    """A ValueError says why the question cannot be graded. A missing argument is never made up."""
    checks: list[Callable[[str], bool]] = []
    for kind, given in zip(*_lists(question.meta), strict=True):
        if not isinstance(kind, str) or kind not in CHECKS:
            raise ValueError(f"{kind!r} is not one of IFEval's 25 instructions.")
        given = given if isinstance(given, dict) else {}
        wanted = list(inspect.signature(CHECKS[kind]).parameters.values())[1:]
        arguments = {p.name: _argument(kind, p, given.get(p.name)) for p in wanted}
        checks.append(partial(CHECKS[kind], **arguments))
    return checks


def _argument(kind: str, parameter: inspect.Parameter, value: Any) -> Any:
    if parameter.annotation is int:
        if type(value) in (int, float) and value >= 0 and value % 1 == 0:  # tables turn 3 into 3.0
            return int(value)
    elif parameter.annotation is str:
        known = set(RELATIONS) if parameter.name.endswith("relation") else None
        known = languages() if parameter.name == "language" else known
        if isinstance(value, str) and value.strip() and (known is None or value in known):
            return value
    elif isinstance(value, list) and value and all(isinstance(word, str) and word for word in value):
        return value
    raise ValueError(f"{kind} needs a valid `{parameter.name}` in kwargs, not {value!r}.")


def _meta(prompt: str, cells: Fields) -> Fields:
    kinds, arguments = _lists(cells)
    if not all(isinstance(given, dict) for given in arguments):
        raise ValueError("kwargs must be a list of objects")
    used = [{name: value for name, value in given.items() if value is not None} for given in arguments]
    return {"instruction_id_list": kinds, "kwargs": used}  # the hub pads each with every other argument


INSTRUCTIONS = GraderKind(
    name="instructions",
    version=2,
    make=lambda version: RuleGrader(version, grade_instructions),
    roles=(),
    columns=("instruction_id_list", "kwargs"),
    meta=_meta,
    check=_checks,
    templates="open",
    answers="free text",
    ratios={f"instruction_{way}": (f"followed_{way}", "instructions") for way in ("strict", "loose")},
)
