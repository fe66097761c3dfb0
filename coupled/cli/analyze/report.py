"""analyze.py report: a short summary here, and the whole story as one HTML file."""

import argparse
import os
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from coupled.cli.analyze import battles, options, tables
from coupled.display.blocks import Block, Bullets, Caution, Figure, Section, Table, Text
from coupled.display.terminal import print_text
from coupled.records.errors import UserError, collect_notes, note

if TYPE_CHECKING:
    from coupled.report.assemble import Report

MOST_MODELS = 20  # in a leaderboard on the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser)
    parser.add_argument(
        "--to",
        metavar="FILE.html",
        help="default: report.html, in the source if that is one study, else here",
    )
    parser.add_argument("--baseline", metavar="MODEL", help="compare each model with this one only")
    for name, kinds in (("figures", ("pdf", "svg", "png")), ("tables", ("csv", "md", "tex"))):
        parser.add_argument(
            f"--{name}",
            action="append",
            default=[],
            choices=kinds,
            help=f"also save the {name}, in the folder FILE-files; may repeat",
        )
    parser.add_argument("--wandb", action="store_true", help="log the report to the source's wandb group")
    options.add_cluster(parser)
    battles.add_verdict(parser)
    options.add_direction(parser)
    options.add_level(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.analysis.compare.views import ReportOptions
    from coupled.display.html import write_page
    from coupled.display.save import save_figures, save_tables
    from coupled.report.assemble import assemble
    from coupled.stats.intervals import check_level

    check_level(args.level)
    path = _page_path(args)
    notes: list[str] = []
    summed_up: set[str] = set()
    try:
        with collect_notes() as notes:
            rows = battles.read_battle_files(args)
            if rows is None:
                rows = options.load_rows(args, text=True)
            elif args.lower_is_better:
                raise UserError("--lower-is-better does not apply to battles. Leave it out.")
            report = assemble(rows, ReportOptions(args.baseline, args.level, args.cluster), args.verdict)
        summed_up = {text for view in report.views for text in view.main.paired["warning"].dropna()}
    finally:
        for text in notes:  # the page shows them, and so does the terminal
            if text not in summed_up:
                note(text)
    _print_summary(report)

    sections = report.sections(notes, args.sources)
    write_page(sections, path, *_titles(args))
    folder = path.with_name(f"{path.stem}-files")
    saved = save_figures(sections, folder, set(args.figures)) + save_tables(
        sections, folder, set(args.tables)
    )
    print_text(f"\nWrote {path}" + (f", and {len(saved)} files in {folder}" if saved else ""))
    if args.wandb:
        _log_to_wandb(args, sections, path)
    return 0


def _page_path(args: argparse.Namespace) -> Path:
    from coupled.store.folder import MARKER

    if args.to is None:
        source = Path(args.sources[0]).expanduser()
        return (source if len(args.sources) == 1 and (source / MARKER).exists() else Path()) / "report.html"
    path = Path(args.to).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--to takes the name of an HTML file, as in report.html, not {args.to!r}.")
    return path


def _titles(args: argparse.Namespace) -> tuple[str, str]:
    """A report gets passed on, so it names its sources without the folders that they lie in."""
    from coupled.display.units import listed

    names = [name if "://" in name else Path(name).expanduser().resolve().name for name in args.sources]
    choices = [
        f"--where {key}={Path(text).name if os.path.isabs(text) else text}" for key, text in args.where
    ]
    choices += [f"--{name} {getattr(args, name)}" for name in ("baseline", "verdict") if getattr(args, name)]
    choices += ["--cluster"] * args.cluster + ["--lower-is-better"] * args.lower_is_better
    return (
        f"Results of {listed(dict.fromkeys(names), 3)}",
        f"Made with {' '.join(choices)}" if choices else "",
    )


def _print_summary(report: "Report") -> None:
    from coupled.report.assemble import summary_of

    for view in report.views:
        tables.print_block(view.title)
        tables.print_scores(view.main.ranks.head(MOST_MODELS), view.request.level)
        if (rest := len(view.main.ranks) - MOST_MODELS) > 0:
            print_text(f"... and {rest:,} more in the report")
        print_text()
        _print_blocks(summary_of(view))
    for title, blocks in report.further_findings():
        tables.print_block(title)
        _print_blocks(blocks)


def _print_blocks(blocks: list[Block]) -> None:
    for block in blocks:
        if isinstance(block, Bullets):
            for item in block.items:
                _print_wrapped(item, "- ")
        elif isinstance(block, Text | Caution):
            _print_wrapped(("Take care. " if isinstance(block, Caution) else "") + block.text)


def _print_wrapped(text: str, mark: str = "") -> None:
    wrapper = textwrap.TextWrapper(110, mark, " " * len(mark), break_on_hyphens=False, break_long_words=False)
    print_text(wrapper.fill(text.replace("−", "-")))


def _log_to_wandb(args: argparse.Namespace, sections: list[Section], page: Path) -> None:
    from coupled.display.save import named, numbers
    from coupled.display.style import render
    from coupled.tracking.publish import log_report

    frames = {f"table-{name}": numbers(table) for name, table in named(sections, Table).items()}
    images = {
        f"figure-{name}": render(block.figure, "png") for name, block in named(sections, Figure).items()
    }
    print_text(log_report(args.sources, frames, images, page))
