import errno
import os

import pytest

from coupled.files.atomic import write_atomic
from coupled.records.errors import UserError


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "new folder" / "rows.csv"
    write_atomic(path, "old é")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="the disk is full"):
        write_atomic(path, b"new")
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == "old é".encode()


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomic(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "text"


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(UserError, match="Is a directory"):
        write_atomic(tmp_path, "text")
