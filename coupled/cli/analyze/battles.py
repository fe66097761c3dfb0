"""Battles on the command line, for `rank`, `report` and `judge`: their files, and their tables."""

import argparse

import pandas as pd

from coupled.analysis.judge.battle_files import read_battles
from coupled.analysis.judge.section import build
from coupled.cli.analyze import options
from coupled.cli.analyze.sections import print_sections
from coupled.records.errors import UserError, note


def add_verdict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verdict",
        metavar="COLUMN",
        help="in a table of battles, the column that says who won (default: winner)",
    )


def read_battle_files(args: argparse.Namespace) -> pd.DataFrame | None:
    """The battles of the sources, or None if these are not tables of battles."""
    found = {source: read_battles(source, args.verdict, options.filters(args)) for source in args.sources}
    others = [source for source, battles in found.items() if battles is None]
    if len(others) == len(found):
        if args.verdict:
            raise UserError(
                f"--verdict needs a table of battles, with columns model_a and model_b. {others[0]} is none."
            )
        return None
    if others:
        raise UserError(
            f"{others[0]} is no table of battles, and another source is. Give them one at a time."
        )
    datasets = [name for own in found.values() if own is not None for name in own["dataset"].unique()]
    for name in sorted({name for name in datasets if datasets.count(name) > 1}):
        note(f"Several files hold the dataset {name}, and their battles were pooled.")
    return pd.concat(found.values(), ignore_index=True)


def print_battles(frame: pd.DataFrame, verdict: str | None = None, level: float = 0.95) -> None:
    print_sections(build(frame, verdict, level, page=False))
