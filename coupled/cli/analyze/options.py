"""Arguments that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from coupled.analysis.compare.pass_at_k import pass_at_rows
from coupled.analysis.direction import directed
from coupled.analysis.judge.battle_files import read_battles
from coupled.records.errors import UserError, note
from coupled.sources.load import load


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key, value


SCORING = ("--by", "--cluster", "--pass-at")
_SHARED: dict[str, tuple[str, dict[str, Any]]] = {
    "sources": (
        "a study folder, wandb://entity/project[/group], or a results file",
        {"nargs": "+", "metavar": "SOURCE"},
    ),
    "--where": (
        "keep the rows with this column or run setting, as in mode=coupled or model=a,b; may repeat",
        {"action": "append", "default": [], "type": key_and_value, "metavar": "KEY=VALUE"},
    ),
    "--baseline": ("set each model against this one only", {"metavar": "MODEL"}),
    "--by": (
        "also split by this column, as in subject; may repeat",
        {"action": "append", "metavar": "COLUMN"},
    ),
    "--cluster": ("count the questions that share a passage as one unit", {"action": "store_true"}),
    "--pass-at": (
        "score a question by the chance that one of K samples is right",
        {"type": int, "metavar": "K"},
    ),
    "--verdict": (
        "in a table of battles, the column that says who won (default: winner)",
        {"metavar": "COLUMN"},
    ),
    "--lower-is-better": (
        "the score is a loss, such as an error rate (default: what the source says, or else higher)",
        {"action": "store_true"},
    ),
    "--level": ("confidence level (default: 0.95)", {"type": float, "default": 0.95}),
    "--json": ("print one JSON list and nothing else", {"action": "store_true"}),
}


def add(parser: argparse.ArgumentParser, *names: str, **helps: str) -> None:
    """`helps` replace the usual words."""
    for name in names:
        text, settings = _SHARED[name]
        parser.add_argument(name, help=helps.get(name.lstrip("-"), text), **settings)


def check_target(path: str, endings: Sequence[str], sources: Sequence[str]) -> None:
    """For `--to`."""
    if not path.lower().endswith(tuple(endings)):
        raise UserError(f"--to takes a name that ends in {', '.join(endings)}, not {path!r}.")
    if Path(path).expanduser().resolve() in [Path(name).expanduser().resolve() for name in sources]:
        raise UserError(f"--to would overwrite the source {path}. Give it another name.")


def filters(args: argparse.Namespace) -> dict[str, list[str]] | None:
    """`--where` as `coupled.load` takes it. A name may hold a comma, so the whole text counts too."""
    where: dict[str, list[str]] = {}
    for key, text in args.where:
        values = where.setdefault(key, [])
        values.extend(value for value in dict.fromkeys([*text.split(","), text]) if value not in values)
    return where or None


def load_rows(args: argparse.Namespace, text: bool = False) -> pd.DataFrame:
    """The sources' rows, as `--lower-is-better` and `--pass-at` score them."""
    rows = directed(load(args.sources, filters(args), text), getattr(args, "lower_is_better", False))
    return rows if getattr(args, "pass_at", None) is None else pass_at_rows(rows, args.pass_at, args.by)


def rows_or_battles(args: argparse.Namespace, text: bool = False) -> pd.DataFrame:
    found = {source: read_battles(source, args.verdict, filters(args)) for source in args.sources}
    others = [source for source, battles in found.items() if battles is None]
    if len(others) == len(found):
        if args.verdict:
            raise UserError(
                f"--verdict needs a table of battles, with columns model_a and model_b. {others[0]} is none."
            )
        return load_rows(args, text)
    if others:
        raise UserError(
            f"{others[0]} is no table of battles, and another source is. Give them one at a time."
        )
    if args.lower_is_better or getattr(args, "pass_at", None) is not None:
        flag = "--lower-is-better" if args.lower_is_better else "--pass-at"
        raise UserError(f"{flag} does not apply to battles. Leave it out.")
    datasets = [name for own in found.values() if own is not None for name in own["dataset"].unique()]
    for name in sorted({name for name in datasets if datasets.count(name) > 1}):
        note(f"Several files hold the dataset {name}, and their battles were pooled.")
    return pd.concat(found.values(), ignore_index=True)
