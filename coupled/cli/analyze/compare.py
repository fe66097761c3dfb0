"""analyze.py compare: differences between models."""

import argparse
from typing import TYPE_CHECKING

from coupled.cli.analyze import options, tables
from coupled.display.terminal import print_json, print_table, print_text
from coupled.records.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

LEGEND = """
diff is a minus b. se and the interval say whether it would hold on other questions like these;
se_sampling, whether on a rerun of the same ones. p_adjusted is Holm's, within each block.
saved is the share of sampling variance removed: it applies to se_sampling, not to se."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser)
    parser.add_argument("--baseline", metavar="MODEL", help="compare each model with this one only")
    options.add_by(parser)
    options.add_cluster(parser)
    options.add_pass_at(parser)
    options.add_direction(parser)
    options.add_level(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.analysis.compare.differences import compare
    from coupled.analysis.compare.scores import scores

    rows = options.scored_rows(args, options.load_rows(args))
    table = compare(rows, args.baseline, args.by, args.level, args.cluster)
    if table.empty:
        raise UserError(
            "There is nothing to compare: no two models have scores for the same questions and seeds in one "
            "dataset, mode, format and sampling. `analyze.py rank` shows each model's score."
        )
    if args.json:
        print_json(table)
    else:
        if args.pass_at:
            print_text(f"Scores are pass@{args.pass_at}.")
        _print(scores(rows, args.by, args.level, args.cluster), table, args.level)
    return 0


def print_comparison(rows: "pd.DataFrame", baseline: str | None = None, level: float = 0.95) -> None:
    """Print the scores and the differences of whatever the rows hold, as a sweep does at its end."""
    from coupled.analysis.compare.differences import compare
    from coupled.analysis.compare.scores import scores

    if rows["score"].isna().all():
        print_text("No response has a score. Read them with `analyze.py show`, or use `analyze.py judge`.")
        return
    known = (rows["model"] == baseline).any()
    _print(scores(rows, level=level), compare(rows, baseline if known else None, level=level), level)


def _print(scores: "pd.DataFrame", pairs: "pd.DataFrame", level: float) -> None:
    keys = list(scores.columns[:4])
    for title, block in tables.blocks(scores):
        tables.print_block(title)
        tables.print_scores(block, level)
        here = pairs.merge(block[keys].head(1)) if len(pairs) else pairs
        if len(here):
            _print_pairs(here, level)
            _print_closeness(here)
    if len(pairs):
        print_text(LEGEND)


def _print_pairs(pairs: "pd.DataFrame", level: float) -> None:
    shown = pairs[[*tables.split_columns(pairs, "a"), "a", "b", "estimator", "diff"]].copy()
    shown[f"{level * 100:g}% interval"] = tables.interval(pairs["ci_low"], pairs["ci_high"], "+.4f")
    for name in ("se", "se_sampling", "p_adjusted"):
        shown[name] = pairs[name]
    spans = tables.interval(pairs["saved_low"], pairs["saved_high"], "z.0%")
    saved = zip(tables.styled(pairs["saved"], "z.0%"), spans, strict=True)
    shown["saved"] = [f"{share} ({span})" if span else share for share, span in saved]
    print_text()
    print_table(shown.dropna(axis="columns", how="all"))


def _print_closeness(pairs: "pd.DataFrame") -> None:
    crossed = pairs[pairs["estimator"] == "cross"]
    if crossed.empty:
        return
    shown = crossed[[*tables.split_columns(crossed, "a"), "a", "b"]].copy()
    shown["kl_per_token"] = tables.styled(crossed["kl_per_token"], ".2g")
    for name in ("top_token_agreement", "identical"):
        shown[name] = tables.styled(crossed[name], ".1%")
    shown["first_divergence"] = tables.styled(crossed["first_divergence"], "g")
    for name in ("flips_up", "flips_down"):
        shown[name] = tables.styled(crossed[name], ".1%")
    print_text()
    print_table(shown.dropna(axis="columns", how="all"))
