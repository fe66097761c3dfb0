"""The tables of `robustness` as people read them: in points, with each interval beside its figure."""

import pandas as pd


def readable(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """One setting's table `name`, with the columns that a reader needs."""

    def figure(column: str, scale: float = 100) -> list[str | None]:
        return in_points(table[column], table["ci_low"], table["ci_high"], scale)

    def span(low: str, high: str) -> list[str | None]:
        return [f"{a}" if a == b else f"{a}-{b}" for a, b in zip(table[low], table[high], strict=True)]

    def points(column: str) -> list[str | None]:
        return [None if value != value else f"{100 * value:.1f}" for value in table[column]]

    def shown(column: str) -> pd.Series:
        return table[column].map({True: "yes", False: "not shown"})

    match name:
        case "spread":
            kept = ["model", "formats", "questions"]
            added = {column: points(column) for column in ("score", "worst", "best")}
            added |= {"sd seen": points("sd_seen"), "sd beyond noise": figure("spread")}
        case "size":
            kept, added = (
                ["models", "larger"],
                {"variance per tenfold size": figure("variance_slope", 100**2)},
            )
        case "enumerators":
            kept, added = ["model", "measure"], {"rare minus common": figure("rare_minus_common")}
        case "axes":
            kept = ["model", "axis", "values"]
            added = {"sd caused": figure("spread"), "% of variance": points("share")}
            added |= {"adjusted p": table["p_adjusted"], "matters": shown("named")}
        case "values":
            kept, added = ["model", "axis", "value", "formats"], {"score": figure("score")}
        case "groups":
            kept = ["model", "by", "group", "questions"]
            added = {"% one answer": points("kept"), "agreement": figure("agreement")}
        case "swaps":
            kept, added = ["a", "b"], {"a ahead": table["a_ahead"], "b ahead": table["b_ahead"]}
            for side in ("best", "worst"):
                added[f"a minus b at {side}"] = in_points(
                    *(table[f"{side}_{end}"] for end in ("diff", "low", "high"))
                )
            added["swap"] = shown("swaps")
        case "ranks":
            kept = ["model"]
            added = {"mean score": points("score"), "rank of the mean": span("rank_low", "rank_high")}
            added |= {
                "ranks seen": span("seen_low", "seen_high"),
                "rank in any format": span("any_low", "any_high"),
            }
        case _:
            kept, added = ["model", "format"], {"score": points("score")}
    return table[kept].assign(**added)


def in_points(values: pd.Series, low: pd.Series, high: pd.Series, scale: float = 100) -> list[str | None]:
    """Shares as in "4.1 (2.0 to 6.3)"."""
    return [
        None
        if value != value
        else f"{value:z.1f}" + (f" ({start:z.1f} to {end:z.1f})" if start == start else "")
        for value, start, end in zip(scale * values, scale * low, scale * high, strict=True)
    ]
