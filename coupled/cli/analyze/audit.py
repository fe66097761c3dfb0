"""analyze.py audit: find questions whose label is suspect, and apply a review of them."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from coupled.cli.analyze import options, pages, tables
from coupled.display.terminal import print_json, print_table, print_text
from coupled.records.errors import UserError, note

if TYPE_CHECKING:
    import pandas as pd

    from coupled.analysis.meanings import Embed

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser)
    add = parser.add_argument
    add("--max-correct", type=float, default=0.1, metavar="P", help="flag at or below this (default: 0.1)")
    add(
        "--min-consistency",
        type=float,
        default=-0.8,
        metavar="S",
        help="and at or above this (default: -0.8)",
    )
    add("--embedder", metavar="MODEL", help=f"clusters free text (default: {EMBEDDER})")
    add(
        "--to",
        action="append",
        default=[],
        metavar="FILE",
        help="write the suspects for review (.csv, .tsv, .jsonl, .parquet) or the map (.html); may repeat",
    )
    add("--corrections", metavar="FILE", help="apply a review, and show how scores and ranks move")
    options.add_level(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from coupled.analysis.audit.corrections import correct, movement
    from coupled.analysis.audit.flags import audit, cautions
    from coupled.analysis.audit.review_file import read_corrections, write_review
    from coupled.analysis.audit.suspects import suspects
    from coupled.analysis.direction import signs
    from coupled.files.table_io import WRITABLE

    for path in args.to:
        if not path.lower().endswith((".html", *WRITABLE)):
            raise UserError(f"--to takes a name that ends in .html, {', '.join(WRITABLE)}, not {path!r}.")
        if Path(path).expanduser().resolve() in [Path(name).expanduser().resolve() for name in args.sources]:
            raise UserError(f"--to would write over the source {path}. Give it another name.")
    corrections = read_corrections(args.corrections) if args.corrections else None
    with pages.kept_notes() as notes:
        rows = options.load_rows(args, text=True)
        if (signs(rows) < 0).any():
            raise UserError("An audit reads a score as the chance of being right, and here lower is better.")
        moved = None if corrections is None else movement(rows, correct(rows, corrections), args.level)
        if moved is not None:
            print_json(moved) if args.json else _print_movement(moved)
            if not args.to:
                return 0
        table = audit(rows, args.max_correct, args.min_consistency, args.level, _embedder(args))
    for text in cautions(table, rows):  # the page has these beside the flags
        note(text)
    listed = suspects(table, rows)
    if moved is None:
        print_json(table) if args.json else _print_audit(table, listed, args)
    for path in args.to:
        if path.lower().endswith(".html"):
            from coupled.analysis.audit.section import sections

            page = sections(table, rows, args.max_correct, args.min_consistency, moved)
            pages.write(page, notes, path, "Audit", args.sources)
        else:
            write_review(listed, path)
            print_text(f"Wrote {path}. Fill in `correction` or `exclude`, then give it to --corrections.")
    return 0


def _embedder(args: argparse.Namespace) -> "Embed | None":
    from coupled.analysis.meanings import sentence_embedder

    can_embed = args.embedder or find_spec("sentence_transformers")
    return sentence_embedder(args.embedder or EMBEDDER) if can_embed else None


def _print_audit(table: "pd.DataFrame", listed: "pd.DataFrame", args: argparse.Namespace) -> None:
    from coupled.analysis.audit.flags import flagged_shares

    print_text(
        f"A flag means P(correct) <= {args.max_correct:g} with consistency >= {args.min_consistency:g}."
    )
    shares = flagged_shares(table)
    for title, block in tables.blocks(shares):
        tables.print_block(title)
        print_table(block.loc[:, "model":].assign(share=tables.styled(block["share"], ".1%")))
    for title, block in tables.blocks(table[~table["dataset"].isin(shares["dataset"])]):
        tables.print_block(f"{title}: no question could be checked; means over questions")
        print_table(block.groupby("model", observed=True)[["p_correct", "consistency"]].mean().reset_index())
    for dataset, own in listed.groupby("dataset"):
        tables.print_block(f"{dataset}: {len(own):,} suspect question(s)")
        shown = own.head(LISTED).assign(
            agree=own["models_agree"].astype("str") + " of " + own["models_checked"].astype("str")
        )
        for name, width in (("question", 50), ("gold", 16), ("models_answer", 16)):
            shown[name] = [_start(text, width) for text in shown[name].fillna("")]
        print_table(shown[["question_id", "agree", "mean_p_correct", "gold", "models_answer", "question"]])
    if len(listed) and not args.to:
        print_text("\nFor the whole list, to review: --to review.csv")


def _print_movement(moved: "pd.DataFrame") -> None:
    from coupled.analysis.audit.corrections import readable

    for title, block in tables.blocks(moved):
        tables.print_block(title)
        print_table(readable(block))


def _start(text: str, width: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
