"""How alike cross-scored models are token by token, and what cross-scoring gained."""

import numpy as np
import pandas as pd

from coupled.analysis.compare.views import Result, View
from coupled.display import forest, style
from coupled.display.blocks import Block, Figure, Section, Table, Text
from coupled.display.units import Units, share, shares


def build(view: View) -> list[Section]:
    result = next((result for result in view.results if len(result.crossed)), None)
    if result is None:
        return []
    crossed = result.crossed
    blocks: list[Block] = [
        Text(
            "Coupling stops helping at the first token where two responses part. Cross-scoring goes on: "
            "each model says how likely it finds the other's responses. These figures are from "
            f"{result.mode} mode."
        )
    ]
    if crossed["saved"].notna().any():
        caption = "The share of the sampling variance that each estimator removed, against independent runs."
        blocks.append(Table("cross-savings", _savings(result, view.units), caption))
    caption = (
        "Measured along the responses of the model under Against. KL is the divergence of the first model "
        "from it, in nats. First divergence is the median number of tokens in common, among the responses "
        "that part. A flip is a sample that one model got right and the other wrong."
    )
    blocks.append(Table("divergence", _closeness(crossed), caption, data=crossed))
    if crossed["identical"].notna().any():
        blocks.append(_figure(result))
    return [Section("Where the models part", blocks, view.title)]


def _savings(result: Result, units: Units) -> pd.DataFrame:
    rows = list(result.crossed.merge(result.paired, on=["a", "b"], suffixes=("", "_paired")).itertuples())
    return pd.DataFrame(
        {
            "Model": [r.a for r in rows],
            "Against": [r.b for r in rows],
            "Paired": [share(r.saved_paired) for r in rows],
            f"Paired, {units.interval}": [shares(r.saved_low_paired, r.saved_high_paired) for r in rows],
            "Cross-scored": [share(r.saved) for r in rows],
            f"Cross-scored, {units.interval}": [shares(r.saved_low, r.saved_high) for r in rows],
        }
    )


def _closeness(crossed: pd.DataFrame) -> pd.DataFrame:
    percent = Units().score
    shown = crossed[["a", "b"]].set_axis(["Model", "Against"], axis="columns")
    shown["KL per token"] = crossed["kl_per_token"].map(lambda kl: f"{kl:.2g}", na_action="ignore")
    shown["Same top token"] = crossed["top_token_agreement"].map(percent)
    shown["Identical responses"] = crossed["identical"].map(percent)
    shown["First divergence"] = crossed["first_divergence"].map("{:g}".format, na_action="ignore")
    shown["Flips to right"] = crossed["flips_up"].map(percent)
    shown["Flips to wrong"] = crossed["flips_down"].map(percent)
    return shown


def _figure(result: Result) -> Figure:
    known = result.crossed.dropna(subset="identical")
    pairs = known.head(len(style.PALETTE))
    parted = [_parted(result, row.a, row.b) for row in pairs.itertuples()]
    last = max(np.nanmax(each, initial=0) for each in parted) + 2
    tokens = np.unique(np.linspace(0, last, 300).round())
    with style.figure(2.9 + 0.2 * len(pairs)) as (figure, axes):
        for at, (row, places) in enumerate(zip(pairs.itertuples(), parted, strict=True)):
            gone = np.searchsorted(np.sort(places), tokens) / len(places)  # NaN, never parted, sorts last
            marks = {"marker": style.MARKERS[at], "markevery": 0.15, "markersize": 4}
            axes.step(tokens, gone, where="post", label=f" {forest.pair_name(row.a, row.b, 'and')}", **marks)
        axes.set(
            xlabel="Tokens generated", ylabel="Responses that have parted", xlim=(0, last), ylim=(0, None)
        )
        axes.locator_params(axis="x", integer=True)
        axes.grid(axis="y")
        style.percent_ticks(axes.yaxis)
        figure.legend(loc="outside upper left")
    caption = "The share of paired responses that differ within their first so many tokens."
    if len(known) > len(pairs):
        caption += f" Shown are the first {len(pairs)} of {len(known)} pairs."
    return Figure("divergence", figure, caption)


def _parted(result: Result, a: str, b: str) -> np.ndarray:
    grid = result.grid
    places = np.fmin(grid.values(f"parted_from.{a}", b), grid.values(f"parted_from.{b}", a))
    return places[~np.isnan(grid.pair(a, b).difference)]
