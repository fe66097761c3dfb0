"""The robustness part of a report: five questions, each with its answer, a figure and the tables."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing

from coupled.analysis.robustness.format_questions import DIFFICULTIES, LENGTHS
from coupled.analysis.robustness.formats import Tables, by_setting, robustness
from coupled.analysis.robustness.sentences import answers, lower_is_better
from coupled.analysis.robustness.tables import readable
from coupled.display import style
from coupled.display.blocks import Block, Entries, Entry, Figure, Heading, Section, Table, Text
from coupled.records.errors import UserError, note

MOST_ENTRIES = 1000
MOST_DOTS = 300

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


def build(rows: pd.DataFrame, level: float = 0.95) -> list[Section]:
    """For the main report: nothing unless a model met several formats."""
    if rows["format"].nunique() < 2:
        return []
    other_scale = rows["dataset"][(rows["score"] < 0) | (rows["score"] > 1)].unique()
    try:
        tables = robustness(rows[~rows["dataset"].isin(other_scale)], level)
    except UserError as error:  # the rest of the report does not depend on it
        note(f"The section on prompt formats was left out. {error}")
        return []
    return sections(tables, level)


def sections(tables: Tables, level: float) -> list[Section]:
    if not tables:
        return []
    found = []
    for setting, own in by_setting(tables):
        peers = tables["spread"][tables["spread"]["dataset"] == setting["dataset"]]
        varied = [value for key, value in setting.items() if peers[key].nunique() > 1]
        found.append(Section(", ".join(["Prompt formats", *varied]), _blocks(own, level), setting["dataset"]))
    return found


def _blocks(tables: Tables, level: float) -> list[Block]:
    figures = {
        "spread": _spread,
        "enumerators": _enumerators,
        "axes": _axes,
        "groups": _groups,
        "swaps": _ranks,
    }
    more = {"spread": ("formats",), "axes": ("values",)}
    blocks: list[Block] = []
    for answer in answers(tables):
        blocks += [Heading(answer.question), Text(answer.text)] if blocks else [Text(answer.text, lead=True)]
        if answer.key in tables and (figure := figures[answer.key](tables)):
            blocks.append(figure)
        for name in (*answer.tables, *more.get(answer.key, ())):
            if name in tables:
                folded = name in ("enumerators", "axes", "groups", "values", "formats")
                shown = readable(name, tables[name])
                blocks.append(
                    Table(f"robustness-{name}", shown, CAPTIONS[name], data=tables[name], folded=folded)
                )
    blocks.append(
        Text(f"Bars and brackets are {100 * level:g}% intervals over questions, for these formats.")
    )
    return [*blocks, Heading("Question by question"), _questions(tables["questions"])]


def _spread(tables: Tables) -> Figure:
    spread = tables["spread"].sort_values(["parameters", "model"], ascending=False)
    with style.figure(0.9 + 0.45 * len(spread), 1, 2, sharey=True, width_ratios=[3, 2]) as (
        figure,
        (left, right),
    ):
        for place, model in enumerate(spread["model"]):
            scores = np.sort(tables["formats"]["score"][tables["formats"]["model"] == model])
            scores = scores[np.linspace(0, len(scores) - 1, min(len(scores), MOST_DOTS)).astype(int)]
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(scores))
            left.scatter(100 * scores, place + jitter, 18, style.BLUE, alpha=0.55, linewidths=0)
        _bars(right, spread, "spread", np.arange(len(spread)), 0)
        _name_rows(left, list(spread["model"]))
        left.set_xlabel("Score under each format, %")
        right.set(xlabel="Standard deviation beyond noise, points", xlim=(0, None))
    return Figure("format-spread", figure, "Each dot is one format. Larger models stand higher.")


def _enumerators(tables: Tables) -> Figure:
    table = tables["enumerators"]
    models = list(table["model"].unique())
    with style.figure(0.9 + 0.35 * len(models), 1, 2, sharey=True) as (figure, panels):
        for axes, (measure, part) in zip(panels, table.groupby("measure", sort=False), strict=True):
            axes.axvline(0, color=style.GREY, linewidth=0.8)
            _bars(axes, part, "rare_minus_common", np.arange(len(part)), 0)
            axes.set_xlabel(f"{str(measure).capitalize()}: rare minus common, points")
        _name_rows(panels[0], models)
    left = "score better, but are less steady" if lower_is_better(tables) else "do worse"
    return Figure("rare-enumerators", figure, f"Left of the line, rare enumerators {left}.")


def _axes(tables: Tables) -> Figure | None:
    table = tables["axes"].dropna(subset="spread")
    if table.empty:
        return None
    order = table.groupby("axis")["spread"].mean().sort_values(ascending=False).index
    figure = _by_model(
        table, table["axis"], list(order), "spread", "Standard deviation that it causes, points"
    )
    return Figure("format-axes", figure, "How far each axis moves the score.")


def _groups(tables: Tables) -> Figure:
    table = tables["groups"][tables["groups"]["by"] != "subject"]
    names = table["group"].where(table["by"] == "all", table["by"] + ": " + table["group"])
    order = list(
        names[table["group"].map(["all", *DIFFICULTIES, *LENGTHS].index).sort_values().index].unique()
    )
    figure = _by_model(table, names, order, "agreement", "Chance that two formats give the same answer, %")
    caption = "Difficulty is the models' mean score. An easy question is bound to be fairly steady."
    return Figure("steady-questions", figure, caption)


def _ranks(tables: Tables) -> Figure | None:
    if "ranks" not in tables:
        return None
    ranks = tables["ranks"]
    places = np.arange(len(ranks))
    with style.figure(1.2 + 0.35 * len(ranks)) as (figure, axes):
        for kind, name, colour, height in (
            ("any", "any one format", style.SKY, 0.6),
            ("rank", "the mean over formats", style.BLUE, 0.25),
        ):
            low, high = ranks[f"{kind}_low"], ranks[f"{kind}_high"]
            axes.barh(places, high - low + 0.8, height, low - 0.4, color=colour, label=name)
        _name_rows(axes, list(ranks["model"]))
        axes.set(xticks=places + 1, xlim=(0.5, len(ranks) + 0.5), xlabel="Rank")
        figure.legend(loc="outside upper right", ncols=2)
    return Figure("format-ranks", figure, "The ranks that each model could hold.")


def _questions(table: pd.DataFrame) -> Entries:
    order = table.groupby("question_id")["agreement"].mean().sort_values(kind="stable")
    shown = table[table["question_id"].isin(order.index[:MOST_ENTRIES])]
    results: dict[str, list[dict]] = {key: [] for key in order.index[:MOST_ENTRIES]}
    for result in shown.to_dict("records"):
        results[result["question_id"]].append(result)
    entries = [
        Entry(
            key,
            own[0]["question"] if isinstance(own[0]["question"], str) else key,
            f"{order[key]:.0%} agreement",
            {"Answer": "kept" if all(result["kept"] for result in own) else "changes"}
            | (
                {"Subject": own[0]["subject"]}
                if isinstance(own[0]["subject"], str) and own[0]["subject"]
                else {}
            ),
            details={r["model"]: f"agreement {r['agreement']:.0%}, score {r['score']:.0%}" for r in own},
        )
        for key, own in results.items()
    ]
    return Entries("format-questions", entries, "The questions, least steady first.", len(order))


def _by_model(table: pd.DataFrame, names: pd.Series, order: list[str], column: str, label: str) -> Drawing:
    """A row for each name, with a bar for each model."""
    models = sorted(table["model"].unique())
    with style.figure(1.1 + len(order) * (0.16 + 0.09 * len(models))) as (figure, axes):
        for index, model in enumerate(models):
            own = table["model"] == model
            shift = 0.7 * ((index + 0.5) / len(models) - 0.5)
            _bars(axes, table[own], column, names[own].map(order.index).to_numpy() + shift, index)
        _name_rows(axes, order)
        axes.set(xlabel=label, xlim=(0, None))
        figure.legend(
            axes.containers, map(style.label, models), loc="outside upper right", ncols=min(len(models), 3)
        )
    return figure


def _bars(axes: Axes, table: pd.DataFrame, column: str, places: np.ndarray, look: int) -> None:
    value, low, high = (100 * table[key].to_numpy(float) for key in (column, "ci_low", "ci_high"))
    colour, marker = style.PALETTE[look % len(style.PALETTE)], style.MARKERS[look % len(style.MARKERS)]
    reach = np.clip([value - low, high - value], 0, None)
    axes.errorbar(value, places, xerr=reach, fmt=marker, color=colour, markersize=4.5, clip_on=False)
    axes.grid(axis="x")


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), map(style.label, names))
    axes.set_ylim(len(names) - 0.5, -0.5)
