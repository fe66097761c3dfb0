from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from coupled.files.encoding import decode, peek
from coupled.records.errors import collect_notes

WESTERN = ("It’s John’s", "25°C", "5 µm", "São Paulo", "Où est le café ?")
ENGLISH = "".join(f"{n},What is {n} plus four?\n" for n in range(2000))


def read(data):
    with collect_notes() as notes:
        return decode(data, Path("table.csv")), notes


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.text(), st.sampled_from(["utf-8", "utf-8-sig"]))
@example("Ã©∑\x1b\0", "utf-8")
@example("# coding: cp1251\né", "utf-8")
@example(ENGLISH * 5 + "é", "utf-8")
def test_valid_utf8_is_always_read_as_utf8(body, encoding):
    assert read(f"question\n{body}".encode(encoding)) == (f"question\n{body}", [])


@pytest.mark.parametrize(
    ("before", "question", "page"),
    [
        *((before, text, "cp1252") for before in ("", ENGLISH) for text in WESTERN),
        ("", "Какой город является столицей России?", "cp1251"),
        ("", "日本の首都はどこですか。", "cp932"),
    ],
    ids=range(12),
)
def test_a_code_page_is_read_and_named(before, question, page):
    text = f"id,question\n{before}x,{question}\n"
    found, notes = read(text.encode(page))
    assert found == text and len(notes) == 1 and f"read as {page}" in notes[0]


def test_utf8_with_a_stray_byte_is_not_misread_in_silence():
    assert "is not UTF-8" in read("id\nné\n".encode() + b"caf\xe9\n")[1][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gbk"])
@pytest.mark.parametrize("size", [100, 104, 108])
def test_a_peek_may_end_inside_a_character(tmp_path, encoding, size):
    (tmp_path / "log.json").write_bytes(('{"doc": "' + "中文" * 100).encode(encoding))
    with collect_notes() as notes:
        assert peek(tmp_path / "log.json", size).startswith('{"doc": "')
        assert peek(tmp_path / "gone.json") == ""
    assert not notes
