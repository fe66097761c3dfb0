"""How often `audit` and `robustness` find what was planted, and what was not.

python -m benchmarks.audit [--studies 300]
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.simulated.labels import mislabelled_study
from benchmarks.simulated.prompts import RARE_WORSE, format_study, sample_formats
from coupled.analysis.audit.flags import audit
from coupled.analysis.robustness.across_formats import robustness
from coupled.records.errors import collect_notes

# Formats, questions, the planted step, and the size of effects that belong to no axis.
CASES = [
    ("12 sampled", 24, 0.0, 0.0),
    ("12 sampled", 200, 0.0, 0.0),
    ("12 sampled", 200, 0.0, 0.04),
    ("36 sampled", 200, 0.0, 0.0),
    ("36 sampled", 200, 0.0, 0.04),
    ("6 enumerators", 200, 0.0, 0.0),
    ("12 sampled", 200, 0.1, 0.0),
    ("12 sampled", 1000, 0.05, 0.0),
    ("36 sampled", 200, 0.05, 0.0),
    ("6 enumerators", 200, 0.1, 0.0),
]


def label_rates(studies, **settings):
    """The share of the planted labels that are flagged, and of the other questions."""
    found, others = [], []
    for seed in range(studies):
        rows, planted = mislabelled_study(seed, **settings)
        table = audit(rows)
        spoilt = table["question_id"].isin(planted)
        found.append(table["flagged"][spoilt].mean())
        others.append(table["flagged"][~spoilt].mean())
    return np.mean(found), np.mean(others)


def format_rates(studies, design, questions, size, quirks):
    """Over studies of two equally good models, of which the second is ten times as large."""
    count = int(design.split()[0])
    outcomes = []
    for seed in range(studies):
        formats = (
            sample_formats(count, seed % 10)
            if "sampled" in design
            else pd.DataFrame({"enumerator": range(count)})
        )
        models = {"a": (0.5, size), "b": (0.5, size)}
        rows, truth = format_study(seed, formats, questions, models, RARE_WORSE, quirks)
        tables = robustness(rows.assign(parameters=np.where(rows["model"] == "a", 1e8, 1e9)))
        named = set(tables["axes"]["axis"][tables["axes"]["named"]])
        spread, rare = tables["spread"].iloc[0], tables["enumerators"].iloc[0]
        outcomes.append(
            {
                "names the planted axis": "enumerator" in named if size else np.nan,
                "names an idle axis": bool(named - {"enumerator"} if size else named),
                "covers the spread": spread["ci_low"] <= np.std(truth["a"], ddof=1) <= spread["ci_high"],
                "covers the rare gap": rare["ci_low"] <= -2 * size <= rare["ci_high"],
                "false size trend": np.nan if quirks else tables["size"]["larger"][0] != "unclear",
                "false swap": np.nan if quirks else tables["swaps"]["swaps"][0],
            }
        )
    return pd.DataFrame(outcomes, dtype=float).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=300, help="for each row of the second table")
    studies = parser.parse_args().studies
    print("| P(true answer) on 95% of questions | seeds | planted labels found | other questions flagged |")
    print("|---|---|---|---|")
    for known, seeds in (((0.9, 1.0), 50), ((0.9, 0.9), 50), ((0.9, 1.0), 10)):
        found, others = label_rates(20, known=known, seeds=seeds)
        print(f"| {known[0]} to {known[1]} | {seeds} | {found:.1%} | {others:.2%} |")
    for number, case in enumerate(CASES):
        rates = format_rates(studies, *case)
        if not number:
            print(f"\n| formats | questions | planted gap | quirks (sd) | {' | '.join(rates.index)} |")
            print("|---" * (4 + len(rates)) + "|")
        cells = " | ".join("-" if np.isnan(rate) else f"{rate:.1%}" for rate in rates)
        print(f"| {case[0]} | {case[1]} | {2 * case[2]:g} | {case[3]:g} | {cells} |", flush=True)


if __name__ == "__main__":
    with collect_notes():
        main()
