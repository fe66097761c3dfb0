"""A table as a folder of immutable Parquet files, which any number of writers add to with no lock.

A part is named `<stamp>-<random>-<crc32>.parquet`. Stamps order the parts, so that readers can let
the newest row for a key win, and the checksum tells a whole part from a damaged one.
"""

import os
import re
import secrets
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from coupled.files.atomic import write_atomic
from coupled.records.errors import UserError, note

DAMAGED = "damaged"
_NAME = re.compile(r"(\d{20})-[0-9a-f]{8}-([0-9a-f]{8})\b")


class _Damaged(Exception):
    pass


def write_part(folder: Path, table: pa.Table) -> None:
    data = to_parquet(table)
    # A part must sort after those that its writer could see, also on a node whose clock is behind.
    stamps = [int(found[1]) for name in _names(folder) if (found := _NAME.match(name))]
    stamp = max(time.time_ns(), max(stamps, default=0) + 1)
    write_atomic(folder / f"{stamp:020d}-{secrets.token_hex(4)}-{zlib.crc32(data):08x}.parquet", data)


def read_parts(folder: Path, read: Callable[[pq.ParquetFile], pa.Table | None]) -> list[pa.Table]:
    """What `read` takes from each whole part, oldest first. A damaged one is named and set aside."""

    def read_one(path: Path) -> pa.Table | None:
        data, found = path.read_bytes(), _NAME.match(path.name)
        if not found or int(found[2], 16) != zlib.crc32(data):
            raise _Damaged
        return read(pq.ParquetFile(pa.BufferReader(data)))

    tables = []
    with ThreadPoolExecutor(min(8, pa.cpu_count())) as pool:
        for path, future in [(folder / n, pool.submit(read_one, folder / n)) for n in _names(folder)]:
            try:
                tables.append(future.result())
            except _Damaged:
                set_aside(path)
            except FileNotFoundError:
                note(f"{path} vanished while the study was read, so its rows are left out.")
            except OSError as error:
                raise UserError(f"Cannot read {path}: {error.strerror}. Mend that and try again.") from error
    return [table for table in tables if table is not None]


def set_aside(path: Path) -> None:
    """Move a file of one of a study's tables to `damaged/`. A study that is read-only keeps it."""
    home = path.parents[1] / DAMAGED / f"{path.parent.name}-{path.name}"
    with suppress(OSError):
        home.parent.mkdir(exist_ok=True)
        path.rename(home)
    fate = f"was set aside as {home}" if home.exists() else "could not be moved"
    note(f"{path} is damaged and {fate}. Its rows are left out; run the same command again to make them.")


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False)
    return sink.getvalue().to_pybytes()


def read_columns(part: pq.ParquetFile, columns: Sequence[str]) -> pa.Table:
    """A name that ends in a full stop stands for all the columns that begin with it."""
    prefixes = tuple(name for name in columns if name.endswith("."))
    present = [name for name in part.schema_arrow.names if name in columns or name.startswith(prefixes)]
    return part.read(present, use_threads=False)


def _names(folder: Path) -> list[str]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Mend that and try again.") from error
    return sorted(name for name in names if name.endswith(".parquet") and not name.startswith("."))
