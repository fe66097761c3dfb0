"""analyze.py show: the variants' responses to one question side by side, marked where they part."""

import argparse
import os
import re
import shutil
import string
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from coupled.cli.analyze import options
from coupled.display.side_by_side import side_by_side
from coupled.display.terminal import print_text
from coupled.records.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

MARK = "»"
Row = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser)
    parser.add_argument(
        "--question", metavar="TEXT", help="the start of a question's id, or words of its text"
    )
    parser.add_argument(
        "--limit", type=int, default=5, metavar="N", help="show at most N sets of responses (default: 5)"
    )


def run(args: argparse.Namespace) -> int:
    if args.limit < 1:
        raise UserError(f"--limit must be 1 or more, not {args.limit}.")
    rows = options.load_rows(args, text=True)
    if "response" not in rows or rows["response"].isna().all():
        raise UserError("These results hold no responses. Give a study, or a table with a column `response`.")
    print_responses(_matching(rows, args.question) if args.question else rows, args.limit)
    return 0


def print_responses(rows: "pd.DataFrame", limit: int = 5) -> None:
    """Each set is the responses of all variants to one question, in one setting and under one seed."""
    from coupled.store.rows import SETTING

    repeat = rows.groupby([*SETTING, "model", "question_id"]).cumcount()
    rows = rows.assign(seed=rows["seed"].fillna(repeat) if "seed" in rows else repeat)
    order = ["dataset", "place", "question_id", "seed", *SETTING[1:]]
    sets = rows.groupby([name for name in order if name in rows], dropna=False).ngroup()
    width, last = shutil.get_terminal_size().columns, None
    for _, own in rows[sets < limit].groupby(sets):
        records = own.sort_values("model").astype(object).where(own.notna(), None).to_dict("records")
        first = records[0]
        if last != (last := (first["dataset"], first["question_id"])):
            print_text("\n".join(_question_lines(first)))
        setting = ", ".join(f"{name} {first[name]}" for name in SETTING[1:])
        print_text(f"\n{setting}, seed {int(first['seed'])}")
        print_text("\n".join(side_by_side(_columns(records), width)))
    print_text(f"\n{MARK} marks the word at which a response first parts from the first column's.")
    if (total := sets.max() + 1) > limit:
        print_text(f"These are {limit} of {total} sets. Choose others with --question, --where or --limit.")


def parting(first: str, second: str) -> int | None:
    """The start of the word in which two texts first differ; None if they are the same."""
    if first == second:
        return None
    place = len(os.path.commonprefix([first, second]))
    if not any(re.match("[A-Za-z0-9]", text[place : place + 1]) for text in (first, second)):
        return place
    return len(first[:place].rstrip(string.ascii_letters + string.digits))


def _matching(rows: "pd.DataFrame", wanted: str) -> "pd.DataFrame":
    """An id wins over the start of one, and that over a text, unless it is too short to be meant."""
    ids = rows["question_id"]
    tests = [ids == wanted, ids.str.startswith(wanted) & (len(wanted) >= 4)]
    if "question" in rows:
        tests.append(rows["question"].str.contains(wanted, case=False, regex=False, na=False))
    for found in tests:
        if found.any():
            return rows[found]
    raise UserError(f"No question has an id that starts with {wanted!r}, or that text. Try fewer words.")


def _question_lines(row: Row) -> Iterator[str]:
    yield f"\n== {row['dataset']}, question {row['question_id']}"
    yield from filter(None, (row.get("passage"), row.get("question")))
    for letter, option in zip(string.ascii_uppercase, row.get("options") or (), strict=False):
        yield f"  {letter}. {option}"
    if row.get("target"):
        yield f"target: {row['target']}"


def _columns(records: list[Row]) -> list[tuple[str, str, str]]:
    """A heading, a body and a foot for each variant."""
    texts = [_response(row) for row in records]
    places = [parting(texts[0], text) for text in texts]
    places[0] = min((place for place in places if place is not None), default=None)
    columns: list[tuple[str, str, str]] = []
    for row, text, place in zip(records, texts, places, strict=True):
        facts = (
            [f"answer {row['answer']}"] if row.get("answer") else ["no answer"] * bool(row.get("unparsed"))
        )
        facts += [f"score {row['score']:.4g}"] if row["score"] is not None else []
        facts += ["cut off"] * (row.get("finish_reason") == "length")
        facts += ["same text"] * (place is None and bool(columns))
        body = text if place is None else text[:place] + MARK + text[place:]
        columns.append((row["model"], body, ", ".join(facts)))
    return columns


def _response(row: Row) -> str:
    """Under `mode=exact` there is no text, but a probability for each option."""
    chances = zip(string.ascii_uppercase, row.get("probabilities") or (), strict=False)
    return row["response"] or "\n".join(f"{letter} {chance:.4f}" for letter, chance in chances)
