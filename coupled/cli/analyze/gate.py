"""analyze.py gate: an exit status for CI."""

import argparse

from coupled.cli.analyze import options, tables
from coupled.display.terminal import print_json, print_table, print_text

OUTCOMES = {  # the first verdict here that any row has decides
    "worse": (1, "Failed: a variant is worse than {baseline} by more than {margin:g}."),
    "inconclusive": (3, "Inconclusive against {baseline}."),
    "within": (0, "Passed: no variant is worse than {baseline} by more than {margin:g}."),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 within the margin, 1 worse by more than it, 2 error, 3 inconclusive."
    options.add_sources(parser)
    parser.add_argument("--baseline", required=True, metavar="MODEL", help="the model to hold the others to")
    parser.add_argument(
        "--margin", type=float, default=0.01, help="the loss of score to tolerate (default: 0.01)"
    )
    parser.add_argument(
        "--estimator",
        choices=("paired", "cross"),
        default="paired",
        help="cross needs a sweep with cross_score=true (default: paired)",
    )
    options.add_direction(parser)
    options.add_level(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.analysis.compare.gate import gate

    table = gate(options.load_rows(args), args.baseline, args.margin, args.estimator, args.level)
    status, summary = next(OUTCOMES[verdict] for verdict in OUTCOMES if verdict in set(table["verdict"]))
    if args.json:
        print_json(table)
        return status
    shown = table[[*tables.setting_columns(table), "model", "questions", "diff"]].copy()
    shown["missing"] = (
        table["missing"].astype("Int64").where(table["missing"].any() & table["missing"].notna())
    )
    shown["bounds"] = tables.interval(table["bound_low"], table["bound_high"], "+.4f")
    shown["verdict"] = table["verdict"]
    shown["questions_needed"] = table["questions_needed"].where(table["verdict"] == "inconclusive")
    print_table(shown.dropna(axis="columns", how="all"))
    if status == 3 and shown["questions_needed"].notna().any():
        summary += " Raise dataset.limit by the questions needed, and look again."
    print_text("\n" + summary.format(baseline=args.baseline, margin=args.margin))
    return status
