"""analyze.py report: a short summary here, and the whole story as one HTML file."""

import argparse
import os
from pathlib import Path

from coupled.analysis.compare.views import ReportOptions
from coupled.cli.analyze import battles, options, pages
from coupled.display.blocks import Figure, Section, Table
from coupled.display.html import write_page
from coupled.display.save import named, numbers, save
from coupled.display.style import render
from coupled.display.terminal import print_blocks, print_text
from coupled.display.units import listed
from coupled.records.errors import UserError
from coupled.report.assemble import assemble
from coupled.stats.intervals import check_level
from coupled.store.folder import is_study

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
    check_level(args.level)
    path = _page_path(args)
    with pages.kept_notes() as notes:
        rows = battles.read_battle_files(args)
        if rows is None:
            rows = options.load_rows(args, text=True)
        elif args.lower_is_better:
            raise UserError("--lower-is-better does not apply to battles. Leave it out.")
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
    path = Path(args.to).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--to takes the name of an HTML file, as in report.html, not {args.to!r}.")
    return path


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
    from coupled.tracking.publish import log_report  # only --wandb needs it

    frames = {f"table-{name}": numbers(table) for name, table in named(sections, Table).items()}
    images = {
        f"figure-{name}": render(block.figure, "png") for name, block in named(sections, Figure).items()
    }
    print_text(log_report(args.sources, frames, images, page))
