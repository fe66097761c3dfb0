"""Every reply that a judge has given, so that none is paid for twice.

A part file for each reply would make a study of 100,000 files, and one for each batch would lose
the batch in a kill. So each process appends lines to a file of its own, under `judge/` in the study.
"""

import json
import os
import secrets
from dataclasses import asdict
from pathlib import Path

from coupled.analysis.judge.protocol import JudgeReply
from coupled.records.digest import digest
from coupled.records.errors import UserError, note
from coupled.store.parts import DAMAGED


class Journal:
    def __init__(self, study: Path, version: str) -> None:
        self._folder = study / "judge"
        self._version = version
        self._path = self._new_path()

    def read(self) -> dict[str, JudgeReply]:
        """By call. Where a call was made again with room for a longer reply, that reply."""
        answers: dict[str, JudgeReply] = {}
        for path in sorted(self._folder.glob(f"{self._version}-*.jsonl")):
            for key, answer in self._read_file(path):
                if key not in answers or answer.max_tokens > answers[key].max_tokens:
                    answers[key] = answer
        return answers

    def open(self) -> None:
        """Find out that the study cannot be written to before anything is paid for."""
        self._append(self._path, b"")

    def add(self, key: str, answer: JudgeReply) -> None:
        record = [key, asdict(answer)]
        self._append(self._path, json.dumps([*record, digest(*record)]).encode() + b"\n")

    def _read_file(self, path: Path) -> list[tuple[str, JudgeReply]]:
        try:
            *lines, _ = path.read_bytes().split(b"\n")  # a kill, or a writer at work, leaves a line open
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}. Mend that and try again.") from None
        whole = {line: record for line in lines if (record := _parse(line))}
        if damaged := len(set(lines)) - len(whole):
            self._append(self._new_path(), b"".join(line + b"\n" for line in whole))
            home = self._folder.with_name(DAMAGED) / f"judge-{path.name}"
            home.parent.mkdir(exist_ok=True)
            path.rename(home)
            note(f"{path} has {damaged} damaged line(s) and was set aside as {home}. The rest was kept.")
        return list(whole.values())

    def _new_path(self) -> Path:
        return self._folder / f"{self._version}-{secrets.token_hex(4)}.jsonl"

    def _append(self, path: Path, data: bytes) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(
                f"Cannot write {path}: {error.strerror}. Mend that and run the same command again; "
                "the replies stored so far are whole."
            ) from None


def _parse(line: bytes) -> tuple[str, JudgeReply] | None:
    try:
        key, fields, check = json.loads(line)
        return (key, JudgeReply(**fields)) if check == digest(key, fields) else None
    except (ValueError, TypeError):
        return None
