"""Bytes to text, in the encodings that editors and spreadsheets save."""

import codecs
import re
from pathlib import Path

from coupled.records.errors import UserError, note

_MARKS = (  # UTF-32 first: its little-endian mark starts with that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_OTHER_SCRIPTS = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "cp950", "gbk"]
_CURE = "Save it as UTF-8 (in Excel: CSV UTF-8)"


def decode(data: bytes, path: Path) -> str:
    encoding = _unicode_encoding(data)
    if encoding is None and b"\0" in data[:64].partition(b"\n")[0]:
        raise UserError(f"{path} is not a text file. Save it as CSV, TSV, JSON, JSONL, Parquet or xlsx.")
    try:
        return data.decode(encoding or "utf-8").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        if encoding is None and not _mostly_utf8(data):
            return _decode_code_page(data, path)
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: the file is {error.encoding.upper()} but has a byte that is not. "
            f"It is cut off or mixes encodings. Mend that line. {_CURE}."
        ) from None


def _unicode_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero byte of each ASCII character of the header.
    even, odd = data[0:16:2], data[1:16:2]
    if odd and not any(odd) and all(even):
        return "utf-16-le"
    if odd and not any(even) and all(odd):
        return "utf-16-be"
    return None


def _mostly_utf8(data: bytes) -> bool:
    text = data.decode("utf-8", "replace")
    bad = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - bad >= bad


def _decode_code_page(data: bytes, path: Path) -> str:
    """No file says which code page it is in, so the guess is always shown with a piece of the text."""
    encoding: str | None = "cp1252"
    high = re.findall(rb"[\x80-\xff]+", data)
    if 2 * sum(len(run) for run in high if len(run) > 3) > sum(map(len, high)):  # words, not accents
        from charset_normalizer import from_bytes

        best = from_bytes(data, cp_isolation=_OTHER_SCRIPTS).best()
        encoding = best.encoding if best else None
    try:
        text = data.decode(encoding or "ascii")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8, and its encoding cannot be told. {_CURE}.") from None
    first = next(i for i, character in enumerate(text) if not character.isascii())
    sample = text[max(first - 15, 0) : first + 15]
    note(f"{path} is not UTF-8, so it was read as {encoding}. If {sample!r} looks wrong: {_CURE}.")
    return text


def peek(path: Path, size: int = 2**20) -> str:
    """A file's start, in which only the ASCII can be relied on. It never notes or raises."""
    try:
        with path.open("rb") as file:
            return file.read(size).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return ""  # whoever reads the file will say why
