"""analyze.py gate: an exit status for CI."""

import argparse

from coupled.analysis.compare import tables
from coupled.analysis.compare.estimators import ESTIMATORS, PAIRED
from coupled.analysis.compare.gate import INCONCLUSIVE, WITHIN, WORSE, gate
from coupled.cli.analyze import options
from coupled.display.blocks import Text
from coupled.display.terminal import print_blocks, print_json
from coupled.display.units import Units

OUTCOMES = {  # the first verdict here that any row has decides
    WORSE: (1, "Failed: a variant is worse than {baseline} by more than {margin:g} ({points})."),
    INCONCLUSIVE: (3, "Inconclusive against {baseline}."),
    WITHIN: (0, "Passed: no variant is worse than {baseline} by more than {margin:g} ({points})."),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 within the margin, 1 worse by more than it, 2 error, 3 inconclusive."
    options.add(parser, "sources", "--where", "--lower-is-better", "--level", "--json")
    parser.add_argument("--baseline", required=True, metavar="MODEL", help="the model to hold the others to")
    parser.add_argument(
        "--margin", type=float, default=0.01, help="the loss of score to tolerate (default: 0.01)"
    )
    parser.add_argument(
        "--estimator",
        choices=list(ESTIMATORS),
        default=PAIRED.name,
        help="cross needs a sweep with cross_score=true (default: paired)",
    )


def run(args: argparse.Namespace) -> int:
    table = gate(options.load_rows(args), args.baseline, args.margin, args.estimator, args.level)
    status, summary = next(OUTCOMES[verdict] for verdict in OUTCOMES if verdict in set(table["verdict"]))
    if args.json:
        print_json(table)
        return status
    if status == 3 and table["questions_needed"].gt(0).any():
        summary += " Raise dataset.limit by the questions needed, and look again."
    summary = summary.format(baseline=args.baseline, margin=args.margin, points=Units().amount(args.margin))
    print_blocks([tables.verdicts(table), Text(summary, lead=True)])
    return status
