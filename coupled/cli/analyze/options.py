"""Arguments that several commands share."""

import argparse

import pandas as pd

from coupled.analysis.compare.pass_at_k import pass_at_rows
from coupled.analysis.direction import directed
from coupled.sources.load import load


def add_sources(
    parser: argparse.ArgumentParser,
    kinds: str = "a study folder, wandb://entity/project[/group], or a results file",
) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help=kinds)
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        type=_condition,
        metavar="KEY=VALUE",
        help="keep the rows with this column or run setting, as in mode=coupled or model=a,b; may repeat",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON list and nothing else")


def add_level(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="confidence level (default: 0.95)")


def add_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cluster", action="store_true", help="count the questions that share a passage as one unit"
    )


def add_scoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by", action="append", metavar="COLUMN", help="also split by this column, as in subject; may repeat"
    )
    add_cluster(parser)
    parser.add_argument(
        "--pass-at",
        type=int,
        metavar="K",
        help="score a question by the chance that one of K samples is right",
    )


def add_direction(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--lower-is-better",
        action="store_true",
        help="the score is a loss, such as an error rate (default: what the source says, or else higher)",
    )


def filters(args: argparse.Namespace) -> dict[str, list[str]] | None:
    """`--where` as `coupled.load` takes it. A name may hold a comma, so the whole text counts too."""
    where: dict[str, list[str]] = {}
    for key, text in args.where:
        values = where.setdefault(key, [])
        values.extend(value for value in dict.fromkeys([*text.split(","), text]) if value not in values)
    return where or None


def load_rows(args: argparse.Namespace, text: bool = False) -> pd.DataFrame:
    rows = load(args.sources, where=filters(args), text=text)
    return directed(rows, getattr(args, "lower_is_better", False))


def scored_rows(args: argparse.Namespace, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as they are, or as `--pass-at` scores them."""
    return rows if args.pass_at is None else pass_at_rows(rows, args.pass_at, args.by)


def _condition(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, as in mode=coupled, not {text!r}")
    return key, value
