"""Makes a grader from its spec, a JSON object such as {"name": "regex", "pattern": "\\d+"}."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coupled.graders.choice import grade_choice
from coupled.graders.custom import CustomGrader
from coupled.graders.number import grade_number, parse_target
from coupled.graders.protocol import Grade, Grader, Reply
from coupled.graders.text import regex_rule, text_rule
from coupled.graders.thinking import lost_its_marks, strip_thinking
from coupled.records.digest import digest
from coupled.records.errors import UserError
from coupled.records.question import Question

Spec = Mapping[str, Any]
Rule = Callable[[Reply, str], Grade]  # takes the reply and its text without the thinking

# Each grader's settings, with their defaults.
SETTINGS: dict[str, dict[str, Any]] = {
    "choice": {},
    "number": {},
    "text": {"ignore_case": True},
    "regex": {"pattern": "", "ignore_case": False},
    "code": {"timeout": 10.0, "memory_mb": 2048, "unsafe": False},
    "instructions": {},
    "custom": {"_target_": ""},
    "none": {},
}
# Raise a grader's number whenever its rules change, so that stored grades are made again.
# A change to `strip_thinking` changes them all.
RULES = {"choice": 2, "number": 2, "text": 2, "regex": 2, "code": 2, "instructions": 2, "none": 1}


@dataclass(frozen=True)
class RuleGrader:
    """Grades each reply on its own."""

    version: str
    rule: Rule

    def grade(self, replies: Sequence[Reply]) -> list[Grade]:
        return [
            Grade(None, None)
            if lost_its_marks(reply)
            else self.rule(reply, strip_thinking(reply.text, reply.thinking_open) or "")
            for reply in replies
        ]

    def close(self) -> None:
        pass


def make_grader(spec: Spec) -> Grader:
    """A `custom` spec imports the code that it names, so it must come from the user, not from a source."""
    name, settings = read_spec(spec)
    if name == "custom":
        return CustomGrader(settings.pop("_target_"), settings)
    deciding = {key: value for key, value in settings.items() if key != "unsafe"}
    version = f"{name}-{RULES[name]}" + (f"-{digest(deciding)[:8]}" if deciding else "")
    if name == "code":
        from coupled.graders.code.grader import CodeGrader

        return CodeGrader(version, **settings)
    return RuleGrader(version, _rule(name, settings))


def check_grader(spec: Spec) -> str:
    """Refuse a grader that cannot work here, such as `code` with no sandbox. Gives its version."""
    grader = make_grader(spec)
    try:
        grader.grade([])
        return grader.version
    finally:
        grader.close()


def check_questions(spec: Spec, questions: Iterable[Question]) -> None:
    """Refuse a question that this grader could not grade, or could only mark wrong."""
    name, _ = read_spec(spec)
    for question in questions:
        if problem := _problem(name, question):
            raise UserError(
                f"The {name} grader cannot grade question {question.id} ({question.text[:60]!r}): {problem}"
            )


def read_spec(spec: Spec) -> tuple[str, dict[str, Any]]:
    """The grader's name and all of its settings, checked."""
    given = {key: value for key, value in spec.items() if value is not None}
    name = given.pop("name", "custom" if "_target_" in given else None)
    if not isinstance(name, str) or name not in SETTINGS:
        close = difflib.get_close_matches(str(name), SETTINGS, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose one of: {', '.join(SETTINGS)}."
        raise UserError(f"There is no grader named {name!r}. {hint}")
    defaults = SETTINGS[name]
    for key, value in given.items():
        if key in defaults:
            given[key] = _checked(name, key, value)
        elif name != "custom":
            raise UserError(
                f"The {name} grader has no setting {key!r}. Its settings: {', '.join(defaults) or 'none'}."
            )
    settings = defaults | given
    for key in defaults:
        if settings[key] == "":
            raise UserError(f"The {name} grader needs the setting {key!r}.")
    return name, settings


def _checked(name: str, key: str, value: Any) -> Any:
    kind = type(SETTINGS[name][key])
    if kind in (bool, str):
        if isinstance(value, kind):
            return value
    elif type(value) in (int, float) and 0 < value < math.inf and kind(value) > 0:
        return kind(value)
    wanted = {bool: "true or false", str: "text"}.get(kind, "a number above 0")
    raise UserError(f"The {name} grader's setting {key!r} must be {wanted}, not {value!r}.")


def _rule(name: str, settings: dict[str, Any]) -> Rule:
    if name == "instructions":
        from coupled.graders.instructions.grader import grade_instructions

        return grade_instructions
    if name in ("text", "regex"):
        return text_rule(**settings) if name == "text" else regex_rule(**settings)
    return {"choice": grade_choice, "number": grade_number}.get(name, lambda reply, text: Grade(None, None))


def _problem(name: str, question: Question) -> str | None:
    target = question.target
    if name == "choice":
        letters = [chr(ord("A") + index) for index in range(len(question.options))]
        if not 2 <= len(letters) <= 26:
            return f"it has {len(letters)} options. Give 2 to 26, or use another grader."
        if target is not None and target not in letters:
            return f"its target {target!r} is not one of {', '.join(letters)}. Correct the target."
    if name == "number" and target is not None and parse_target(target) is None:
        return f"its target {target[:60]!r} is not one number. Correct it, or use the text grader."
    if name == "code":
        from coupled.graders.code.grader import problem

        return problem(question)
    if name == "instructions":
        from coupled.graders.instructions.grader import problem

        return problem(question)
    return None
