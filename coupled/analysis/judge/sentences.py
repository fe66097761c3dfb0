"""The findings on battles as sentences."""

import pandas as pd

from coupled.analysis.judge.protocol import MISSING
from coupled.display.units import Units, shares
from coupled.records.wording import counted

STRONG_LEAN = 0.5  # the first place's share less the second's, beyond which position drowns the rest
DIFFERENT_QUANTITIES = (
    "Coupled and independent win rates are different quantities: the first compares two models on the same "
    "luck, the second each on its own. More samples do not bring them together."
)


def under(mode: str) -> str:
    return "" if mode == "unknown" else f" in {mode} mode"


def leader(ranking: pd.DataFrame) -> str:
    """From one setting's rows of `rank_battles`."""
    top, rivals = ranking.iloc[0], (ranking["rank_low"].iloc[1:] == 1).sum()
    where, by_rating = under(top["mode"]), top["ranked_by"] == "rating"
    if pd.isna(top["rating"]):
        return f"The models{where} fall into groups that never met, and cannot be ranked."
    best = ranking["rating" if by_rating else "score"]
    if (level_with := (best.iloc[0] - best < 1e-9).sum()) > 1:
        return f"{level_with} models are level at the top{where}."
    lead = (
        f"with a rating of {top['rating']:+z.2f}" if by_rating else f"winning {top['score']:.1%} on average"
    )
    others = counted(rivals, "other model") if rivals else "no other model"
    return f"{top['model']} leads{where}, {lead}; {others} could be first."


def ties(rise: pd.Series) -> str:
    """From a row of `tie_rise`."""
    units = Units()
    span = "" if pd.isna(rise["ci_low"]) else f" ({units.gaps(rise['ci_low'], rise['ci_high'], brief=True)})"
    return (
        f"Ties are {rise['coupled']:.1%} of coupled battles and {rise['independent']:.1%} of independent "
        f"ones: a change of {units.gap(rise['diff'], brief=True)} points{span}."
    )


def of_judge(habits: pd.Series) -> str:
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
        span = "" if pd.isna(low := habits["longer_low"]) else f" ({shares(low, habits['longer_high'])})"
        sentences.append(f"The longer response took {habits['longer']:.0%} of the wins{span}.")
    if habits["missing"]:
        sentences.append(f"Missing verdicts: {missing_causes(habits.to_dict())}.")
    return " ".join(sentences) or "All the responses that met were identical, so no judge saw them."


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
