"""analyze.py export: one row per sample, in a file that is itself a source."""

import argparse
import os
from pathlib import Path

from coupled.cli.analyze import options
from coupled.display.terminal import print_text
from coupled.files.table_io import WRITABLE, write_table
from coupled.records.errors import UserError

_FIRST = ("model", "dataset", "format", "sampling", "mode", "seed", "question_id")
_FIRST_RESULTS = ("response", "answer", "score", "finish_reason")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_sources(parser)
    parser.add_argument(
        "--to", required=True, type=Path, metavar="FILE", help="ends in .csv, .tsv, .jsonl or .parquet"
    )


def run(args: argparse.Namespace) -> int:
    target = args.to.expanduser()
    if target.suffix.lower() not in WRITABLE:
        raise UserError(f"--to {args.to} must end in one of {', '.join(WRITABLE)}.")
    if any(
        os.path.realpath(os.path.expanduser(source)) == os.path.realpath(target) for source in args.sources
    ):
        raise UserError(f"--to {args.to} would overwrite a source. Choose another name.")
    rows = options.load_rows(args, text=True)
    first = [*_FIRST, *_FIRST_RESULTS]
    rows = rows.assign(**{name: None for name in first if name not in rows})
    write_table(rows[first + [name for name in rows if name not in first]], target)
    print_text(f"Wrote {len(rows):,} rows to {args.to}")
    return 0
