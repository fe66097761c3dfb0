"""Which column holds what: as the user says, or guessed where it is obvious."""

import re
import string
from dataclasses import asdict

from coupled.files.header import column_key
from coupled.files.table_io import find_column
from coupled.records.errors import UserError
from coupled.tasks.dataset_files import Source
from coupled.tasks.spec import Columns

# For each role, tiers of names. The first tier with a match decides, and two matches in it are no guess.
_GUESSES = {
    "question": (
        ("question", "prompt", "problem", "query", "question_text"),
        ("instruction", "turns", "conversation", "messages", "questions", "prompts"),
        ("input", "text", "q"),
    ),
    "passage": (("passage", "context", "narrative", "story", "article"),),
    "options": (("choices", "options"), ("endings", "candidates")),
    "target": (
        ("answer", "target", "label", "gold", "correct_answer", "answer_key", "ground_truth", "expected"),
        ("answer_index", "answer_idx", "correct_option", "correct", "expected_answer", "final_answer"),
        ("answers", "answer_choice", "expected_output", "gold_answer"),
    ),
    "subject": (("subject",), ("category",), ("topic",)),
    "solution": (("solution",), ("cot_content",), ("rationale",), ("explanation",)),
    "test": (("test", "tests"),),
    "entry_point": (("entry_point",),),
}
_OPTION_PREFIXES = ("option", "choice", "opt", "op", "answer", "ending", "")

Mapping = dict[str, list[str]]  # the columns of each role; only the options can have several


def expected_names(columns: Columns) -> list[str]:
    given = [name for value in asdict(columns).values() for name in _names(value)]
    return given + [name for tiers in _GUESSES.values() for tier in tiers for name in tier]


def map_columns(source: Source, columns: Columns) -> Mapping:
    given = {role: value for role, value in asdict(columns).items() if value is not None}
    mapping = {role: [_named(source, role, name) for name in _names(value)] for role, value in given.items()}
    taken = {name for names in mapping.values() for name in names}
    mapping |= {role: _guess(source, role, taken) for role in _GUESSES if role not in given}
    if not mapping["question"]:
        raise UserError(
            f"{source.where} has no column that is plainly the question. Name it with "
            f"dataset.columns.question=NAME. {listing(source)} Its first row must be a header."
        )
    return mapping


def listing(source: Source) -> str:
    return f"Its columns are {', '.join(repr(str(name)[:40]) for name in source.frame.columns[:30])}."


def _names(value: object) -> list[str]:
    if value is None or value == "":
        return []
    return [str(name) for name in value] if isinstance(value, list | tuple) else [str(value)]


def _named(source: Source, role: str, name: str) -> str:
    found = find_column(source.frame, name)
    if found is None:
        raise UserError(f"dataset.columns.{role}: {source.where} has no column {name!r}. {listing(source)}")
    return found


def _guess(source: Source, role: str, taken: set[str]) -> list[str]:
    for tier in _GUESSES[role]:
        columns = (find_column(source.frame, name) for name in tier)
        found = [column for column in columns if column and column not in taken]
        if len(found) > 1:
            raise UserError(
                f"{source.where}: the {role} could be in {found[0]!r} or in {found[1]!r}. "
                f"Choose with dataset.columns.{role}=NAME."
            )
        if found:
            return found
    return _option_columns(source, taken) if role == "options" else []


def _option_columns(source: Source, taken: set[str]) -> list[str]:
    """A run such as A, B, C or option_1, option_2."""
    columns = {re.sub(r"[().:]", "", column_key(name)): name for name in source.frame if name not in taken}
    for prefix in _OPTION_PREFIXES:
        for labels in (string.ascii_lowercase, range(100), range(1, 100)):
            keys = [f"{prefix}{label}" for label in labels]
            found = [key for key in keys if key in columns]
            if found[:2] == keys[:2]:
                run = next((i for i, key in enumerate(keys) if key not in columns), len(keys))
                if keys[run + 1 : run + 2] == found[run : run + 1] != []:
                    raise UserError(
                        f"{source.where}: the option columns skip {keys[run]!r}. "
                        "Name them with 'dataset.columns.options=[A,B,C]'."
                    )
                return [columns[key] for key in keys[:run]]
    return []
