"""analyze.py report: a short summary here, and the whole story as one HTML file."""

import argparse
import os
from pathlib import Path

from coupled.analysis.compare.views import ReportOptions
from coupled.cli.analyze import options, pages
from coupled.display.blocks import Figure, Section, Table
from coupled.display.html import write_page
from coupled.display.save import named, numbers, save
from coupled.display.style import render
from coupled.display.terminal import print_blocks, print_text
from coupled.display.units import listed
from coupled.report.assemble import assemble
from coupled.stats.intervals import check_level
from coupled.store.folder import is_study
from coupled.tracking.publish import log_report

MOST_MODELS = 20  # in a leaderboard on the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add(
        parser, "sources", "--where", "--baseline", "--cluster", "--verdict", "--lower-is-better", "--level"
    )
    parser.add_argument(
        "--to",
        metavar="FILE.html",
        help="default: report.html, in the source if that is one study, else here",
    )
    for name, kinds in (("figures", ("pdf", "svg", "png")), ("tables", ("csv", "md", "tex"))):
        parser.add_argument(
            f"--{name}",
            action="append",
            default=[],
            choices=kinds,
            help=f"also save the {name}, in the folder FILE-files; may repeat",
        )
    parser.add_argument("--wandb", action="store_true", help="log the report to the source's wandb group")


def run(args: argparse.Namespace) -> int:
    check_level(args.level)
    path = _page_path(args)
    with pages.kept_notes() as notes:
        rows = options.rows_or_battles(args, text=True)
        report = assemble(rows, ReportOptions(args.baseline, args.level, args.cluster), args.verdict)
        sections = report.sections(notes, args.sources)
        notes[:] = report.untold(notes, whole_page=False)  # these go on to the terminal
    print_blocks(report.summary(MOST_MODELS))

    write_page(sections, path, *_titles(args))
    folder = path.with_name(f"{path.stem}-files")
    saved = save(sections, folder, args.figures + args.tables)
    print_text(f"\nWrote {path}" + (f", and {len(saved)} files in {folder}" if saved else ""))
    if args.wandb:
        _log_to_wandb(args, sections, path)
    return 0


def _page_path(args: argparse.Namespace) -> Path:
    if args.to is None:
        source = Path(args.sources[0]).expanduser()
        return (source if len(args.sources) == 1 and is_study(source) else Path()) / "report.html"
    options.check_target(args.to, (".html", ".htm"), args.sources)
    return Path(args.to).expanduser()


def _titles(args: argparse.Namespace) -> tuple[str, str]:
    """A report gets passed on, so it names its sources without the folders that they lie in."""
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


def _log_to_wandb(args: argparse.Namespace, sections: list[Section], page: Path) -> None:
    frames = {f"table-{name}": numbers(table) for name, table in named(sections, Table).items()}
    images = {
        f"figure-{name}": render(block.figure, "png") for name, block in named(sections, Figure).items()
    }
    print_text(log_report(args.sources, frames, images, page))
