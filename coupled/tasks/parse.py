"""From a source's table to questions."""

import json
import re
from collections import Counter
from typing import Any
from unicodedata import normalize

from coupled.files.header import column_key
from coupled.files.table_io import find_column
from coupled.records.digest import digest
from coupled.records.errors import UserError, note
from coupled.records.question import Question
from coupled.tasks import targets, values
from coupled.tasks.columns import Mapping, listing
from coupled.tasks.dataset_files import Source
from coupled.tasks.targets import Row

_TURNS = ("turns", "conversation", "messages")


def read_rows(source: Source, mapping: Mapping, grader: str) -> list[Row]:
    _check_columns(source, mapping, grader)
    rows, empty = [], 0
    for number, record in enumerate(source.frame.to_dict("records"), 1):
        where = f"{source.where}, row {number}"
        try:
            row = _row(record, source, mapping, grader, where)
        except ValueError as error:
            raise UserError(f"{where}: {error}.") from None
        if row.text:
            rows.append(row)
        elif grader == "none":  # logs of real chats have these
            empty += 1
        else:
            raise UserError(f"{where}: the question is empty. Fill it in, or remove the row.")
    if not rows:
        raise UserError(f"{source.where} has no questions. Give at least one.")
    if empty:
        note(f"{source.where}: {empty} row(s) with an empty prompt were left out.")
    _drop_typed_labels(rows)
    return rows


def _drop_typed_labels(rows: list[Row]) -> None:
    """Where every option is typed as "A) Paris", the label would be shown twice, and wrong once reordered."""
    bare = []
    for row in rows:
        pairs = zip(row.labels, row.options, strict=True)
        found = [
            re.fullmatch(rf"(?is)\(?{re.escape(label)}(?:\)|[.:] )\s*(.+)", text) for label, text in pairs
        ]
        if not found or None in found:
            return
        bare.append(tuple(match[1] for match in found if match))
    for row, options in zip(rows, bare, strict=True):
        row.options = options


def to_questions(rows: list[Row], grader: str, target_format: str) -> list[Question]:
    """In source order. Ids are given here, before any filter or limit."""
    answers = [row.target for row in rows]
    if grader in ("choice", "number", "text") and "" in answers:
        raise UserError(
            f"{rows[answers.index('')].where}: the target is empty. Fill it in, or remove the row."
        )
    if rows[0].options and any(answers):
        answers = targets.choice_targets(rows, target_format)
    elif grader == "number":
        answers = targets.number_targets(rows)
    elif grader == "text" and all(_hides_options(row) for row in rows):
        note(
            f"{rows[0].where} and on: the options seem to be inside the questions, so a reply is right only "
            "if it gives the bare letter. Put them in columns of their own to have any phrasing read."
        )
    questions, copies, subjects = [], Counter[str](), dict[str, str]()
    for row, answer in zip(rows, answers, strict=True):
        passage, text, *options = (normalize("NFC", part) for part in (row.passage, row.text, *row.options))
        key = digest(passage, text, options)
        copies[key] += 1
        name = key if copies[key] == 1 else f"{key}-{copies[key]}"
        questions.append(
            Question(
                id=name,
                text=row.text,
                passage=row.passage,
                options=row.options,
                target=answer or None,
                subject=subjects.setdefault(column_key(row.subject).rstrip("."), row.subject),
                group=digest(passage) if passage else "",
                place=int(digest("place", name)[:13], 16),
                meta=row.meta,
            )
        )
    return questions


def _hides_options(row: Row) -> bool:
    return bool(re.fullmatch("[A-Z]", row.target) and re.search(rf"[\s(]{row.target}[.):] ", row.text))


def _check_columns(source: Source, mapping: Mapping, grader: str) -> None:
    needs = {"choice": ["options", "target"], "code": ["test", "entry_point"]}
    for role in needs.get(grader, ["target"] if grader in ("number", "text") else []):
        if not mapping[role]:
            raise UserError(
                f"The {grader} grader needs the {role}, and {source.where} has no column that plainly holds "
                f"it. Name it with dataset.columns.{role}=NAME. {listing(source)}"
            )
    if mapping["options"] and grader in ("number", "text", "code", "instructions"):
        raise UserError(
            f"{source.where} has options in {mapping['options'][0]!r}, which the {grader} grader cannot use. "
            "Use dataset.grader=choice, or leave them out with 'dataset.columns.options=[]'."
        )
    for name in ("instruction_id_list", "kwargs") if grader == "instructions" else ():
        if not find_column(source.frame, name):
            raise UserError(
                f"The instructions grader needs a column {name!r} in {source.where}. {listing(source)}"
            )


def _row(record: dict[Any, Any], source: Source, mapping: Mapping, grader: str, where: str) -> Row:
    def cell(role: str) -> Any:
        return record[mapping[role][0]] if mapping[role] else None

    asked = cell("question")
    if column_key(mapping["question"][0]) in _TURNS:
        asked = values.structure(asked)
    if isinstance(asked, list) and len(asked) > 1 and grader != "none":
        raise ValueError("the question has several turns, but a graded question must be one. Join them")
    asked = values.first_turn(asked)
    text = values.text(asked)
    cells = [record[name] for name in mapping["options"]]
    options, labels = values.options(cells) if cells and text else ((), ())
    target, solution = _target(cell("target"), source, mapping), cell("solution")
    if "#### " in target and not options and grader in ("number", "auto"):  # as GSM8K writes it
        solution, _, target = target.rpartition("#### ")
    meta: dict[str, Any] = {}
    if grader == "code":
        meta = _code(values.raw_text(asked), values.raw_text(cell("test")), values.text(cell("entry_point")))
    elif grader == "instructions":
        meta = _instructions({column_key(name): value for name, value in record.items()})
    elif grader == "custom":
        meta = {name: None if values.is_missing(value) else value for name, value in record.items()}
        meta = json.loads(json.dumps(meta, default=str))
    if isinstance(solution, str) and (working := _working(solution)):
        meta["solution"] = working
    subject = values.text(_class_name(cell("subject"), source, mapping["subject"])) or source.subject
    return Row(where, text, values.text(cell("passage")), options, labels, target.strip(), subject, meta)


def _class_name(cell: Any, source: Source, columns: list[str]) -> Any:
    names = source.classes.get(columns[0]) if columns else None
    if names is None:
        return cell
    return names[cell] if cell is not None and cell >= 0 else None  # -1 is a label that is kept secret


def _target(cell: Any, source: Source, mapping: Mapping) -> str:
    if isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    return values.text(cell if mapping["options"] else _class_name(cell, source, mapping["target"]))


def _working(solution: str) -> str:
    """Without calculator notes, and without a closing letter that another format would make wrong."""
    solution = re.sub(r"<<[^<>]*>>", "", values.text(solution)).removeprefix("A: ")
    return re.sub(r"\n\s*\n", "\n", re.sub(r"The answer is \([A-Z]\)\.?$", "", solution)).strip()


def _code(prompt: str, test: str, entry_point: str) -> dict[str, Any]:
    if not entry_point.isidentifier():
        raise ValueError(f"the entry point {entry_point!r} is not the name of a function")
    is_stub = re.search(rf"^(async )?def {entry_point}\(", prompt, re.MULTILINE)
    stub = prompt if prompt.endswith("\n") else f"{prompt}\n"
    return {"prompt": stub if is_stub else "", "test": test, "entry_point": entry_point}


def _instructions(record: dict[str, Any]) -> dict[str, Any]:
    names, arguments = values.structure(record["instructionidlist"]), values.structure(record["kwargs"])
    if not (
        isinstance(names, list)
        and isinstance(arguments, list)
        and len(names) == len(arguments) > 0
        and all(isinstance(given, dict) for given in arguments)
    ):
        raise ValueError("instruction_id_list and kwargs must be lists of one length, and kwargs of objects")
    used = [{name: value for name, value in given.items() if value is not None} for given in arguments]
    return {"instruction_id_list": names, "kwargs": used}  # the hub pads each with every other argument
