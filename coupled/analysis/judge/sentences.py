"""The findings on battles as sentences and display tables, the same in the terminal and the report."""

import pandas as pd

from coupled.analysis.judge.protocol import MISSING

STRONG_LEAN = 0.5  # the first place's share less the second's, beyond which position drowns the rest
DIFFERENT_QUANTITIES = (
    "Coupled and independent win rates are different quantities: the first compares two models on the same "
    "luck, the second each on its own. More samples do not bring them together."
)


def ranks_hold(level: float) -> str:
    return f"With {level * 100:g}% confidence, all the true ranks of a table lie in their ranges."


def ranking_table(ranking: pd.DataFrame, level: float) -> pd.DataFrame:
    """One setting's rows of `rank_battles`."""
    rows = list(ranking.itertuples())
    return pd.DataFrame(
        {
            "model": ranking["model"].tolist(),
            "rank": [rank_range(row.rank_low, row.rank_high) for row in rows],
            "win rate": [_shown(row.score) for row in rows],
            f"{level * 100:g}% interval": [_span(row.ci_low, row.ci_high) for row in rows],
            "rating": [_shown(row.rating, "+z.2f") for row in rows],
            "its interval": [_span(row.rating_low, row.rating_high, "+z.2f") for row in rows],
            "battles": ranking["battles"].tolist(),
            "questions": ranking["questions"].tolist(),
        }
    )


def pair_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """One setting's rows of `pair_rates`, with each pair once."""
    pairs = pairs[pairs["a"] < pairs["b"]]
    names = {"win": "a wins", "tie": "tie", "loss": "b wins", "identical": "same text"}
    shares = {title: pairs[name].map(_shown) for name, title in names.items()}
    table = pairs[["a", "b"]].assign(**shares, battles=pairs["battles"])
    return table if pairs["identical"].any() else table.drop(columns="same text")


def change_table(changes: pd.DataFrame, level: float) -> pd.DataFrame:
    """One setting's rows of `win_rate_changes`."""
    rows = list(changes.itertuples())
    return pd.DataFrame(
        {
            "wins of": changes["a"].tolist(),
            "against": changes["b"].fillna("(average)").tolist(),
            "coupled": [_shown(row.coupled) for row in rows],
            "independent": [_shown(row.independent) for row in rows],
            "difference": [_shown(row.diff, "+z.1%") for row in rows],
            f"{level * 100:g}% interval": [_span(row.ci_low, row.ci_high, "+z.1%") for row in rows],
            "p (Holm)": ["<0.001" if p < 0.001 else _shown(p, ".3f") for p in changes["p_adjusted"]],
        }
    )


def tie_sentence(ties: pd.Series) -> str:
    """From a row of `tie_rise`."""
    span = _span(100 * ties["ci_low"], 100 * ties["ci_high"], "+z.1f")
    return (
        f"Ties are {ties['coupled']:.1%} of coupled battles and {ties['independent']:.1%} of independent "
        f"ones: a change of {100 * ties['diff']:+z.1f} points{f' ({span})' if span else ''}."
    )


def judge_sentences(habits: pd.Series) -> list[str]:
    """From a row of `judge_habits`."""
    who = f"The judge ({habits['judge']})" if pd.notna(habits["judge"]) else "The judge"
    sentences = []
    if habits["verdicts"]:
        sentences.append(
            f"{who} preferred the first place in {habits['first']:.0%} of {habits['verdicts']:,} verdicts "
            f"and the second in {habits['second']:.0%}; {habits['tie']:.0%} were ties."
        )
    if pd.notna(habits["inconsistent"]):
        sentences.append(f"Its verdict changed with the order in {habits['inconsistent']:.0%} of the pairs.")
    if pd.notna(habits["longer"]):
        span = _span(habits["longer_low"], habits["longer_high"], ".0%")
        sentences.append(
            f"The longer response took {habits['longer']:.0%} of the wins{f' ({span})' if span else ''}."
        )
    if habits["missing"]:
        sentences.append(f"Missing verdicts: {missing_causes(habits.to_dict())}.")
    return sentences or ["All the responses that met were identical, so no judge saw them."]


def position_warning(habits: pd.DataFrame) -> str:
    """From the rows of `judge_habits`; empty unless the judge leans strongly to a place."""
    if not ((habits["first"] - habits["second"]).abs() > STRONG_LEAN).any():
        return ""
    if habits["inconsistent"].notna().any():
        effect = (
            "Such a pair gives each model half a win, so a model can lead on win rate just by seldom "
            "tying. Go by the ratings, or use a stronger judge."
        )
    else:
        effect = "Each pair was judged in one order, so a model gains or loses by where it stood."
    return f"The judge mostly picks a place, not a response. {effect}"


def missing_causes(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[cause]:,} {words}" for cause, words in MISSING.items() if counts.get(cause))


def rank_range(low: int, high: int) -> str:
    return f"{low}" if low == high else f"{low}-{high}"


def _shown(value: float, style: str = ".1%") -> str | None:
    return None if pd.isna(value) else format(value, style)


def _span(low: float, high: float, style: str = ".1%") -> str | None:
    return None if pd.isna(low) else f"{low:{style}} to {high:{style}}"
