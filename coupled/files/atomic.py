"""Writes after which a file is either whole or as it was."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path

from coupled.records.errors import UserError


def write_atomic(path: str | Path, data: bytes | str) -> None:
    """Write under a hidden name that ends in `.tmp`, flush to the disk, and rename into place."""
    path = Path(path).expanduser()
    content = data.encode() if isinstance(data, str) else data
    temporary = None
    try:
        if path.exists() and not path.is_file():  # a rename would replace a device or a pipe
            path.write_bytes(content)
            return
        target = path.resolve()  # write through a link
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
        _sync_folder(target.parent)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UserError(
                f"Cannot write {path}: the disk is full ({error.strerror}). "
                "Free some space and run the same command again; what was saved before is intact."
            ) from None
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose a place you can write to.") from None
    finally:
        if temporary:
            with suppress(OSError):
                temporary.unlink()


def _sync_folder(folder: Path) -> None:
    """Make the rename survive a power cut, on the file systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
