"""The robustness part of a report: five questions, each with its answer, a figure and the tables."""

import pandas as pd

from coupled.analysis.robustness.across_formats import Tables, by_setting, robustness
from coupled.analysis.robustness.figures import draw
from coupled.analysis.robustness.sentences import answers
from coupled.analysis.robustness.tables import readable
from coupled.display.blocks import Block, Entries, Entry, Heading, Section, Text
from coupled.display.units import Units
from coupled.records.errors import UserError, note

MOST_ENTRIES = 1000
DETAILS = {"spread": ("formats",), "axes": ("values",)}  # an answer's tables that only the page has room for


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


def sections(tables: Tables, level: float, page: bool = True) -> list[Section]:
    """A section for each setting. Without `page`, only what a terminal shows."""
    found = []
    for setting, own in by_setting(tables) if tables else ():
        peers = tables["spread"][tables["spread"]["dataset"] == setting["dataset"]]
        title = ", ".join(["Prompt formats", *(setting[key] for key in setting if peers[key].nunique() > 1)])
        found.append(Section(title, _blocks(own, level, page), setting["dataset"]))
    return found


def _blocks(tables: Tables, level: float, page: bool) -> list[Block]:
    if not page:
        tables = tables | {"groups": tables["groups"].query("by != 'subject'")}
    blocks: list[Block] = []
    for answer in answers(tables):
        opens = page and not blocks  # the page's summary quotes the lead that opens a section
        blocks += [Text(answer.text, lead=True)] if opens else [Heading(answer.question), Text(answer.text)]
        names = answer.tables
        if page:
            blocks += filter(None, [draw(answer.key, tables)])
            names += DETAILS.get(answer.key, ())
        blocks += [readable(name, tables[name]) for name in names if name in tables]
    blocks.append(Text(f"Ranges are {Units(level=level).interval}s over questions, for these formats."))
    return [*blocks, Heading("Question by question"), _questions(tables["questions"])] if page else blocks


def _questions(table: pd.DataFrame) -> Entries:
    order = table.groupby("question_id")["agreement"].mean().sort_values(kind="stable")
    results: dict[str, list[dict]] = {key: [] for key in order.index[:MOST_ENTRIES]}
    shown = table[table["question_id"].isin(list(results))].fillna({"question": "", "subject": ""})
    for result in shown.to_dict("records"):
        results[result["question_id"]].append(result)
    entries = []
    for key, own in results.items():
        text, subject = own[0]["question"], own[0]["subject"]
        tags = {"Answer": "kept" if all(result["kept"] for result in own) else "changes"}
        tags |= {"Subject": subject} if subject else {}
        details = {r["model"]: f"agreement {r['agreement']:.0%}, score {r['score']:.0%}" for r in own}
        entries.append(Entry(key, text or key, f"{order[key]:.0%} agreement", tags, details=details))
    return Entries("format-questions", entries, "The questions, least steady first.", len(order))
