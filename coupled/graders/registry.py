"""Finds the graders, and makes one from its spec: a JSON object such as {"name": "code", "timeout": 30}."""

import importlib
import math
import pkgutil
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cache
from typing import Any

from coupled import graders
from coupled.graders.kind import GraderKind
from coupled.graders.protocol import Grader
from coupled.records.digest import digest
from coupled.records.errors import UserError
from coupled.records.question import Question
from coupled.records.wording import did_you_mean

Spec = Mapping[str, Any]


@cache
def kinds() -> dict[str, GraderKind]:
    """By name, each `GraderKind` that stands in a file of this package, or in a folder's grader.py."""
    found: dict[str, GraderKind] = {}
    for _, name, is_folder in pkgutil.iter_modules(graders.__path__):
        if name not in ("registry", "reply_file"):  # these use the graders
            module = importlib.import_module(f"{graders.__name__}.{name}{'.grader' if is_folder else ''}")
            for kind in (value for value in vars(module).values() if isinstance(value, GraderKind)):
                if not kind.name.isidentifier() or found.setdefault(kind.name, kind) is not kind:
                    raise ValueError(f"{module.__name__}: the name {kind.name!r} is taken, or not one word.")
    return found


def kind_of(version: str) -> GraderKind | None:
    """The kind that stored this version. None for the grades of another program."""
    return kinds().get(version.partition("-")[0])


def named_in(spec: Spec, default: str | None = None) -> Any:
    """The name of the grader that a spec asks for, unchecked. To name a function is to ask for `custom`."""
    return spec.get("name", "custom" if "_target_" in spec else default)


def make_grader(spec: Spec) -> Grader:
    """A `custom` spec imports the code that it names, so it must come from the user, not from a source."""
    name, settings = read_spec(spec)
    deciding = {key: settings[key] for key in kinds()[name].settings if key != "unsafe"}
    version = f"{name}-{kinds()[name].version}" + (f"-{digest(deciding)[:8]}" if deciding else "")
    return kinds()[name].make(version, **settings)


def check_grader(spec: Spec) -> str:
    """Refuse a grader that cannot work here, such as `code` with no sandbox. Gives its version."""
    with closing(make_grader(spec)) as grader:
        grader.grade([])
        return grader.version


def check_questions(spec: Spec, questions: Iterable[Question]) -> None:
    """Refuse a question that this grader could not grade, or could only mark wrong."""
    name, _ = read_spec(spec)
    for question in questions:
        try:
            kinds()[name].check(question)
        except ValueError as error:
            asked = f"question {question.id} ({question.text[:60]!r})"
            raise UserError(f"The {name} grader cannot grade {asked}: {error}") from None


def read_spec(spec: Spec) -> tuple[str, dict[str, Any]]:
    """The grader's name and all of its settings, checked."""
    given = {key: value for key, value in spec.items() if value is not None}
    name, given = named_in(given), {key: value for key, value in given.items() if key != "name"}
    if not isinstance(name, str) or name not in kinds():
        hint = did_you_mean(str(name), kinds()) or f" Choose one of: {', '.join(kinds())}."
        raise UserError(f"There is no grader named {name!r}.{hint}")
    defaults = kinds()[name].settings
    for key, value in given.items():
        if key in defaults:
            given[key] = _checked(name, key, value)
        elif not kinds()[name].users_code:
            raise UserError(
                f"The {name} grader has no setting {key!r}. Its settings: {', '.join(defaults) or 'none'}."
            )
    settings = defaults | given
    for key in defaults:
        if settings[key] == "":
            raise UserError(f"The {name} grader needs the setting {key!r}.")
    return name, settings


def _checked(name: str, key: str, value: Any) -> Any:
    kind = type(kinds()[name].settings[key])
    if kind in (bool, str):
        if isinstance(value, kind):
            return value
    elif type(value) in (int, float) and 0 < value < math.inf and kind(value) > 0:
        return kind(value)
    wanted = {bool: "true or false", str: "text", int: "1 or more"}.get(kind, "a number above 0")
    raise UserError(f"The {name} grader's setting {key!r} must be {wanted}, not {value!r}.")
