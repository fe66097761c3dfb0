import csv
import datetime
import gzip
import io
import json
import pickle

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coupled.files.table_io import WRITABLE, find_column, read_table, write_table
from coupled.records.errors import UserError, collect_notes

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

HEADER = ["id", "question", "answer"]
ROWS = [
    ["007", 'Is the café "open", or not; who knows?', "None"],
    ["008", "two\nlines", "NA"],
    ["1e3", "${oc.env:HOME}", "1.50"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(separator=",", end="\n", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=end, **options).writerows([HEADER, *ROWS])
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def read(tmp_path, content, expect=HEADER, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, expect)


JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FORMS = {
    "plain": delimited(),
    **{
        name: delimited().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
    "windows": delimited(";", "\r\n").encode("cp1252"),
    "tabs": delimited("\t"),
    "pipes": delimited("|"),
    "old mac": delimited(end="\r", quoting=csv.QUOTE_ALL),
    "separator hint": "sep=;\r\n" + delimited(";"),
    "titles": "My questions, version 2\n\n" + delimited(";"),
    "padded titles": "My questions,,\n,,\n" + delimited(),
    "empty rows": "\n" + delimited(end="\n,,\n\n"),
    "empty columns": delimited(end=",,\n"),
    "header again": delimited() + "\ufeffid,question,answer\n",
    "quoted header again": delimited() + '\ufeff"id","question","answer"\n',
    "total": delimited() + "Total,,3\n",
    "fence": f"```csv\n{delimited()}```\n",
    "gzip": gzip.compress(delimited().encode()),
    "jsonl": JSONL,
    "jsonl from windows": JSONL.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json": json.dumps(RECORDS, indent=2),
    "json wrapped": json.dumps({"version": 1, "data": RECORDS}),
    "json of lists": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    **{f"json {o}": pd.DataFrame(RECORDS).to_json(orient=o) for o in ("columns", "index", "split")},
    "parquet": pd.DataFrame(RECORDS, index=[5, 3, 9]).to_parquet(),
    "xlsx": workbook([HEADER, *ROWS]),
    "xlsx with titles": workbook([["My questions"], [], *([None, *row] for row in [HEADER, *ROWS])]),
}


@pytest.mark.parametrize("expect", [HEADER, ()], ids=["names known", "names unknown"])
@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_clean_table(tmp_path, form, expect):
    assert read(tmp_path, FORMS[form], expect).to_dict("records") == RECORDS


@pytest.mark.parametrize(
    ("form", "words"), [("windows", "cp1252"), ("titles", "line 3 was taken"), ("total", "'Total'")]
)
def test_a_guess_is_never_silent(tmp_path, form, words):
    with collect_notes() as notes:
        read(tmp_path, FORMS[form])
    assert len(notes) == 1 and words in notes[0]


@pytest.mark.parametrize(
    ("content", "column", "cells"),
    [
        ("question\nOne, two or three?\nYes, or no?\n", "question", ["One, two or three?", "Yes, or no?"]),
        ("My list\nquestion\nWhy?\n", "question", ["Why?"]),
        ('id, question\n1, "a, b"\n', "question", ["a, b"]),
        ("id,question\n1, indented\n", "question", [" indented"]),
        ('id\tquestion\n1\t"Hamlet" is by whom?\n', "question", ['"Hamlet" is by whom?']),
        ("id,question\n1,a\u2028b\x85c\n", "question", ["a\u2028b\x85c"]),
        ('{"question": "a\u2028b"}\n{"question": "c"}\n', "question", ["a\u2028b", "c"]),
        ('{"id": 9007199254740993}\n{"id": null}\n', "id", [9007199254740993, None]),
        ("question,A,B\nWhich word?,id,answer\nOr?,x,y\n", "A", ["id", "x"]),
        ("id,answer\na,1\nmean,1\nmean,0\n", "id", ["a", "mean", "mean"]),
        ("| id | question |\n|---|:-:|\n| 1  | Why, then? |\n", "question", ["Why, then?"]),
        ('{"ids": [{"id": 1}], "set": [{"id": 1, "question": "a"}]}', "question", ["a"]),
        ("question\n" + "x" * 300_000, "question", ["x" * 300_000]),
        ("question\nКакой город является столицей России?\n".encode("cp1251"), "question",
         ["Какой город является столицей России?"]),
    ],
    ids=range(14),
)  # fmt: skip
def test_cells_stay_as_typed(tmp_path, content, column, cells):
    assert read(tmp_path, content)[column].tolist() == cells


def test_spreadsheet_cells_read_as_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "share", "sum", "whole", "day", "text"])
    book.active.append([7, 0.5, 0.1 + 0.2, 4.0, datetime.datetime(2024, 1, 2), "=1+1"])
    book.active["A2"].number_format, book.active["B2"].number_format = "000", "0%"
    book.save(tmp_path / "book.xlsx")
    with collect_notes() as notes:
        row = read_table(tmp_path / "book.xlsx").iloc[0].tolist()
    assert row == ["007", "50%", "0.3", "4", "2024-01-02", "=1+1"]
    assert "E2 is a date" in notes[0] and "F2 is a formula" in notes[1]


def test_merged_cells_are_pointed_out_and_a_literal_percent_sign_scales_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in (["model", "share"], ["a", 50], [None, 0.5]):
        book.active.append(row)
    book.active["B2"].number_format, book.active["B3"].number_format = "0\\%", "0.0%_)"
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    with collect_notes() as notes:
        assert read_table(tmp_path / "book.xlsx")["share"].tolist() == ["50%", "50%"]
    assert "A2:A3" in notes[0]


def test_a_stray_separator_before_an_empty_last_cell_is_pointed_out(tmp_path):
    with collect_notes() as notes:
        read(tmp_path, "question,answer,remark\nWhy?,So,\nParis, or Rome?,Paris,\n")
        read(tmp_path, "question,answer\nWhy?,So,\nHow?,Thus,\n")
    assert len(notes) == 1 and "line 3" in notes[0]


def test_the_sheet_with_the_expected_columns_is_read(tmp_path):
    with collect_notes() as notes:
        frame = read(tmp_path, workbook([["Read me"]], [HEADER, *ROWS]))
    assert frame.to_dict("records") == RECORDS and "2 sheets" in notes[0]


def test_a_short_row_is_pointed_out(tmp_path):
    with collect_notes() as notes:
        assert read(tmp_path, "id,question,answer\n1,a,b\n2,c")["answer"].tolist() == ["b", ""]
    assert "line 3" in notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("[]", "is empty"),
        ("id,question\n1,a\n2,b,c\n", "line 3: 3 cells"),
        ('id,question\n1,"never closed\n2,b\n', "line 2: a quoted cell"),
        ("id,answer,answer\n1,a,b\n", "two columns named 'answer'"),
        ('{"id": 1}\n{"id": 2\n', "starts on line 2"),
        ("id,question,answer\n1,a,b\nid,answer,question\n2,b,a\n", "line 3.*another order"),
        ("| id | question |\n|---|---|\n| 1 | a | b |\n", "line 3: 4 cells"),
        (json.dumps({"dev": RECORDS[:1], "test": RECORDS}), "'dev' and 'test'"),
        ('{"id": 1}\n[2]\n', "record 2"),
        ('{"id": 1, "id": 2}', "two different values"),
        (FORMS["utf-16"][:-1], "cut off"),
        (pickle.dumps(RECORDS), "pickle"),
        (b"\xd0\xcf\x11\xe0rest", "old Excel"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "not a text file"),
        (FORMS["parquet"][:-20], "damaged Parquet"),
        (FORMS["xlsx"][:-200], "not a readable xlsx"),
        (FORMS["gzip"][:-9], "damaged gzip"),
    ],
    ids=range(18),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content)


def test_columns_are_found_in_any_case_but_never_guessed_between():
    frame = pd.DataFrame(columns=["Question ID", "Score", "SCORE"])
    assert find_column(frame, "missing", "question_id") == "Question ID"
    assert find_column(frame, "model") is None
    with pytest.raises(UserError, match="could both be"):
        find_column(frame, "score")


def test_no_exported_text_starts_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "'quoted'"]
    write_table(pd.DataFrame({"=name": texts, "n": -1.5}), tmp_path / "out.csv")
    header, *rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert header == ["'=name", "n"] and {row[1] for row in rows} == {"-1.5"}
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:6]] + texts[6:]


def test_an_unknown_format_is_not_written(tmp_path):
    with pytest.raises(UserError, match=r"\.parquet"):
        write_table(pd.DataFrame(RECORDS), tmp_path / "out.pkl")


awkward = st.text("'\"=+-@,;|\t\r\n \0\x1a\x1b\u2028\ufeffé07a<>${}`", max_size=8) | st.sampled_from(
    ["None", "007"]
)


@seeded
@given(st.lists(st.tuples(awkward, awkward), min_size=1, max_size=5), st.sampled_from(WRITABLE))
def test_a_written_table_reads_back_unchanged(tmp_path_factory, rows, suffix):
    frame = pd.DataFrame(rows, columns=["response", "answer"]).assign(model="m")
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    write_table(frame, path)
    assert read_table(path).to_dict("list") == frame.to_dict("list")


@settings(seeded, max_examples=300)
@given(st.sampled_from(sorted(FORMS)), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=3))
def test_damage_gives_a_table_or_a_message(tmp_path_factory, form, place, cut, junk):
    data = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    at = int(place * len(data))
    try:
        frame = read(tmp_path_factory.getbasetemp(), data[:at] + junk + data[at + cut :])
    except UserError as error:
        assert "table.csv" in str(error)
    else:
        assert frame.columns.is_unique and len(frame) <= len(ROWS) + len(data.splitlines())
