"""The tables of `robustness` as people read them: in points, with each interval beside its figure."""

import math
from functools import partial

import pandas as pd

from coupled.display.blocks import Table
from coupled.display.tabulate import Columns, Numbers, tabulate
from coupled.display.units import p_value, rank_range

CAPTIONS = {
    "spread": "Scores over formats, in points. Noise, from seeds and the choice of questions, is part of "
    "the standard deviation (sd) seen.",
    "size": "How the variance over formats (points squared) changes with ten times the parameters. A model "
    "that only guesses is steady too.",
    "enumerators": "Rare enumerators minus common ones, in points. Agreement is how often an answer "
    "is also another format's.",
    "axes": "What each axis causes, in points. The p-values are adjusted over all axes, models and datasets.",
    "groups": "Questions by difficulty, length and subject, in percent.",
    "swaps": "For each pair, the number of formats in which each is ahead, and the gap in points where the "
    "first does most clearly best and worst. The intervals allow for that choice.",
    "ranks": "Rank sets: for the mean over formats, and for any one of the formats.",
    "values": "The mean score at each value of each axis, in percent.",
    "formats": "The score under each format, in percent.",
}
FOLDED = ("enumerators", "axes", "groups", "values", "formats")


def readable(name: str, table: pd.DataFrame) -> Table:
    """One setting's table `name`, with the columns that a reader needs."""

    def figure(column: str, low: str = "ci_low", high: str = "ci_high", scale: float = 100) -> Numbers:
        ends = zip(table[low], table[high], strict=True)  # a figure is shown even if these are missing
        return Numbers(partial(_with_interval, scale), table[column], ends)

    def ranks(kind: str) -> Numbers:
        return Numbers(rank_range, table[f"{kind}_low"], table[f"{kind}_high"])

    def points(column: str) -> Numbers:
        return Numbers("{:.1f}".format, 100 * table[column])

    def shown(column: str) -> pd.Series:
        return table[column].map({True: "yes", False: "not shown"})

    added: Columns
    match name:
        case "spread":
            kept = ["model", "formats", "questions"]
            added = {column: points(column) for column in ("score", "worst", "best")}
            added |= {"sd seen": points("sd_seen"), "sd beyond noise": figure("spread")}
        case "size":
            kept = ["models", "larger"]
            added = {"variance per tenfold size": figure("variance_slope", scale=100**2)}
        case "enumerators":
            kept, added = ["model", "measure"], {"rare minus common": figure("rare_minus_common")}
        case "axes":
            kept = ["model", "axis", "values"]
            added = {"sd caused": figure("spread"), "% of variance": points("share")}
            added |= {"adjusted p": Numbers(p_value, table["p_adjusted"]), "matters": shown("named")}
        case "values":
            kept, added = ["model", "axis", "value", "formats"], {"score": figure("score")}
        case "groups":
            kept = ["model", "by", "group", "questions"]
            added = {"% one answer": points("kept"), "agreement": figure("agreement")}
        case "swaps":
            kept, added = ["a", "b"], {"a ahead": table["a_ahead"], "b ahead": table["b_ahead"]}
            for side in ("best", "worst"):
                added[f"a minus b at {side}"] = figure(f"{side}_diff", f"{side}_low", f"{side}_high")
            added["swap"] = shown("swaps")
        case "ranks":
            kept = ["model"]
            added = {"mean score": points("score"), "rank of the mean": ranks("rank")}
            added |= {"ranks seen": ranks("seen"), "rank in any format": ranks("any")}
        case _:
            kept, added = ["model", "format"], {"score": points("score")}
    columns = {column: table[column] for column in kept} | added
    return tabulate(f"robustness-{name}", columns, table, CAPTIONS[name], name in FOLDED)


def _with_interval(scale: float, value: float, ends: tuple[float, float]) -> str:
    """As in "4.1 (2.0 to 6.3)"."""
    low, high = (scale * end for end in ends)
    return f"{scale * value:z.1f}" + ("" if math.isnan(low) else f" ({low:z.1f} to {high:z.1f})")
