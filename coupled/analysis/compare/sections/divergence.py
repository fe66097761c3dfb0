"""How alike cross-scored models are token by token, and what cross-scoring gained."""

from dataclasses import replace

import numpy as np

from coupled.analysis.compare import tables
from coupled.analysis.compare.cross_estimate import partings
from coupled.analysis.compare.estimators import CROSS, PAIRED
from coupled.analysis.compare.views import Result, View
from coupled.display import forest, style
from coupled.display.blocks import Block, Figure, Section, Text
from coupled.display.tabulate import Columns, Numbers, tabulate
from coupled.display.units import Units, share, shares


def build(view: View) -> list[Section]:
    result = next((result for result in view.results if CROSS in result.further), None)
    if result is None:
        return []
    crossed = result.by(CROSS)
    blocks: list[Block] = [
        Text(
            "Coupling stops helping at the first token where two responses part. Cross-scoring goes on: "
            "each model says how likely it finds the other's responses. These figures are from "
            f"{result.mode} mode."
        )
    ]
    if crossed["saved"].notna().any():
        caption = "The share of the sampling variance that each estimator removed, against independent runs."
        blocks.append(
            replace(tabulate("cross-savings", _savings(result, view.units), crossed, caption), data=None)
        )
    caption = (
        "Measured along the responses of the model under Against. KL is the divergence of the first model "
        "from it, in nats. First divergence is the median number of tokens in common, among the responses "
        "that part. A flip is a sample that one model got right and the other wrong."
    )
    blocks.append(tabulate("divergence", tables.closeness(crossed), crossed, caption))
    if crossed["identical"].notna().any():
        blocks.append(_figure(result))
    return [Section("Where the models part", blocks, view.title)]


def _savings(result: Result, units: Units) -> Columns:
    pairs = result.by(CROSS)[["a", "b"]]
    columns = tables.names(pairs)
    for estimator in (PAIRED, *result.further):
        own, heading = pairs.merge(result.by(estimator), how="left"), estimator.label.capitalize()
        columns[heading] = Numbers(share, own["saved"])
        columns[f"{heading}, {units.interval}"] = Numbers(shares, own["saved_low"], own["saved_high"])
    return columns


def _figure(result: Result) -> Figure:
    known = result.by(CROSS).dropna(subset="identical")
    pairs = known.head(len(style.PALETTE))
    parted = [partings(result.grid, result.grid.pair(row.a, row.b)) for row in pairs.itertuples()]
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
    return Figure("divergence", figure, caption + forest.only_first(len(known), "pairs", len(pairs)))
