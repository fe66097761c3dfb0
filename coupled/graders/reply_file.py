"""Grades a file of replies, each line with its own grader and question."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from string import ascii_uppercase
from typing import Any

from coupled.files.header import column_key
from coupled.graders.protocol import Grade, Reply
from coupled.graders.registry import SETTINGS, Spec, check_questions, make_grader
from coupled.graders.verdict import parse_verdict
from coupled.records.errors import UserError
from coupled.records.question import Question

Case = Mapping[str, Any]
_FIELDS = {column_key(name): name for name in ("finish_reason", "entry_point", "instruction_id_list")}


def grade_cases(cases: Sequence[Case], changes: Spec) -> list[Grade]:
    """A grade for each case, in order. Only `changes`, which the user gives, can set a grader's settings."""
    changes = dict(changes)
    cases = [{_field(key): value for key, value in case.items()} for case in cases]
    forced = changes.pop("name", "custom" if "_target_" in changes else None)
    names: list[Any] = [forced or case.get("grader") for case in cases]
    replies = [
        _reply(case, name, number) for number, (case, name) in enumerate(zip(cases, names, strict=True), 1)
    ]
    specs = {name: _spec(name, changes) for name in names if name != "verdict"}
    for key in changes:
        if not any(key in spec for spec in specs.values()):
            raise UserError(f"None of the file's graders has the setting {key!r}. Leave it out.")
    for name, reply in zip(names, replies, strict=True):
        if name in specs:
            check_questions(specs[name], [reply.question])
    grades = {}
    for name in dict.fromkeys(names):
        own = [reply for reply, other in zip(replies, names, strict=True) if other == name]
        if name == "verdict":
            grades[name] = iter([_verdict(reply) for reply in own])
        else:
            with closing(make_grader(specs[name])) as grader:
                grades[name] = iter(grader.grade(own))
    return [next(grades[name]) for name in names]


def _field(key: str) -> str:
    return _FIELDS.get(column_key(key), key.strip().lower())


def _spec(name: str, changes: Spec) -> Spec:
    return {"name": name} | {
        key: value for key, value in changes.items() if key in SETTINGS[name] or name == "custom"
    }


def _verdict(reply: Reply) -> Grade:
    verdict, target = parse_verdict(reply.text), reply.question.target
    return Grade(verdict, None if target is None else float(verdict == target))


def _reply(case: Case, name: Any, number: int) -> Reply:
    known = [*SETTINGS, "verdict"]
    if name not in known:
        raise UserError(
            f"Record {number} has the grader {name!r}. Give it a `grader` of {', '.join(known)}, or name one "
            "for all records, as in --set name=number."
        )
    text = case.get("response", ...)
    if not isinstance(text, str | int | float | None):
        raise UserError(f"Record {number} needs the text of the reply in `response`.")
    options, labels = _texts(case, "choices", number), _texts(case, "labels", number)
    if labels and len({label.lower() for label in labels} - {""}) != len(options):
        raise UserError(f"Record {number} needs one distinct label in `labels` for each of its `choices`.")
    target = None if case.get("target") in (None, "") else str(case["target"])
    if name == "choice" and target in labels:
        target = ascii_uppercase[labels.index(target) % 26]
    question = Question(
        f"on record {number}", str(case.get("question") or ""), "", options, target, meta=dict(case)
    )
    return Reply(
        question, "" if text is None else str(text), str(case.get("finish_reason") or "stop"), labels=labels
    )


def _texts(case: Case, field: str, number: int) -> tuple[str, ...]:
    values = case.get(field) or []
    if isinstance(values, str):  # a cell of a spreadsheet
        try:
            values = json.loads(values)
        except (ValueError, RecursionError):
            values = None
    if not isinstance(values, list):
        raise UserError(f'Record {number}: `{field}` must be a list, such as ["one", "two"].')
    return tuple(map(str, values))
