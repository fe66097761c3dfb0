"""analyze.py plan: the size of the next study."""

import argparse

from coupled.cli.analyze import options, tables
from coupled.display.terminal import print_json, print_table, print_text

LEGEND = """
Each row reaches its aim with {power:.0%} probability: `compare` detects a true difference of that size, or
`gate` passes an equally good model at that margin. Minutes are for both models, at the pilot's speed."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With neither --diff nor --margin, both are planned at 0.01."
    options.add_sources(parser)
    parser.add_argument("--baseline", metavar="MODEL", help="plan each model against this one only")
    parser.add_argument("--diff", type=float, help="a difference in score for `compare` to detect")
    parser.add_argument("--margin", type=float, help="a margin for `gate` to certify")
    parser.add_argument("--power", type=float, default=0.8, help="the chance of success (default: 0.8)")
    options.add_direction(parser)
    options.add_level(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.analysis.compare.sample_size import plan

    table = plan(options.load_rows(args), args.baseline, args.diff, args.margin, args.power, args.level)
    if args.json:
        print_json(table)
        return 0
    for title, block in tables.blocks(table):
        tables.print_block(title)
        shown = block[["a", "b", "estimator"]].copy()
        shown["aim"] = [f"{aim} {size:g}" for aim, size in zip(block["aim"], block["size"], strict=True)]
        shown[["seeds", "questions"]] = block[["seeds", "questions"]]
        shown["minutes"] = tables.styled(block["minutes"], ",.1f")
        shown["fits"] = block["fits"].map({True: "yes", False: "no"})
        shown["what helps"] = block["advice"]
        print_table(shown.dropna(axis="columns", how="all"))
    print_text(LEGEND.format(power=args.power))
    return 0
