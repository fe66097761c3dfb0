"""analyze.py robustness: does a result survive a change of prompt format, or of scale?"""

import argparse
import textwrap
from typing import TYPE_CHECKING

from coupled.cli.analyze import options, pages, tables
from coupled.display.terminal import print_json, print_table, print_text
from coupled.records.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

    from coupled.analysis.robustness.formats import Tables
    from coupled.display.blocks import Section


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A SOURCE may also be DOVE or DataDecide: a file, a folder, or hf://datasets/OWNER/NAME."
    options.add_sources(parser)
    parser.add_argument("--to", metavar="FILE.html", help="also write the answers as a page, with figures")
    options.add_direction(parser)
    options.add_level(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.sources import datadecide, dove

    if args.to and not args.to.lower().endswith(".html"):
        raise UserError(f"--to takes the name of an HTML file, as in robustness.html, not {args.to!r}.")
    if args.lower_is_better and any(datadecide.is_datadecide(s) or dove.is_dove(s) for s in args.sources):
        raise UserError("--lower-is-better does not apply to DOVE or DataDecide. Leave it out.")
    with pages.kept_notes() as notes:
        if all(map(datadecide.is_datadecide, args.sources)):
            sections = _recipes(datadecide.read_scores(args.sources, options.filters(args)), args)
        elif all(map(dove.is_dove, args.sources)):
            sections = _formats(dove.read_dove(args.sources, options.filters(args), thin=True), args)
        else:
            sections = _formats(options.load_rows(args, text=True), args)
    if args.to:
        pages.write(sections, notes, args.to, "Robustness", args.sources)
    return 0


def _formats(rows: "pd.DataFrame", args: argparse.Namespace) -> list["Section"]:
    from coupled.analysis.robustness.formats import by_setting, robustness

    found = robustness(rows, args.level)
    if not found:
        raise UserError(
            f"Read {len(rows):,} row(s), but no model has three scored questions in two prompt formats. "
            "Sweep an axis, as in `launch.py -m prompt.enumerator=capitals,greek`, or give a `format` column."
        )
    if args.json:
        import pandas as pd

        nested = [
            setting | {name: table.to_dict("records") for name, table in own.items()}
            for setting, own in by_setting(found)
        ]
        print_json(pd.DataFrame(nested))
    else:
        _print_answers(found)
    if args.to:
        from coupled.analysis.robustness.section import sections

        return sections(found, args.level)
    return []


def _print_answers(found: "Tables") -> None:
    from coupled.analysis.robustness.formats import by_setting
    from coupled.analysis.robustness.sentences import answers
    from coupled.analysis.robustness.tables import readable

    for setting, own in by_setting(found):
        tables.print_block(", ".join(value for value in setting.values() if value != "unknown"))
        for answer in answers(own):
            print_text(f"\n{answer.question}\n{textwrap.fill(answer.text, 100)}")
            for name in answer.tables:
                print_text()
                table = readable(name, own[name])
                print_table(table[table["by"] != "subject"] if "by" in table else table)
    print_text("\nScores and spreads are in points, with intervals in brackets.")
    print_text("For each subject, question and format: --to FILE.html, or --json")


def _recipes(scores: "pd.DataFrame", args: argparse.Namespace) -> list["Section"]:
    from coupled.analysis.robustness.decisions import decisions, readable, summary

    table = decisions(scores, args.level)
    if args.json:
        print_json(table)
    else:
        for dataset, own in table.groupby("dataset"):
            tables.print_block(str(dataset))
            print_text(textwrap.fill(summary(own), 100))
            print_table(readable(own))
    if args.to:
        from coupled.analysis.robustness.decisions_section import sections

        return sections(table)
    return []
