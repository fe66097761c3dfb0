import pytest

import coupled
from coupled.errors import UserError, collect_notes

pytestmark = pytest.mark.filterwarnings("ignore::coupled.errors.Note")

CLEAN = "model,question_id,mode,score\nzeta,007,coupled,0.5\nNone,007,coupled,1\nNone,7,coupled,0\n"
ROWS = [["zeta", "007", "coupled", 0.5], ["None", "007", "coupled", 1], ["None", "7", "coupled", 0]]
FORMS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "another case": CLEAN.replace("model,question_id,mode", "MODEL,Question ID,Mode")
    .replace("cou", "Cou")
    .encode(),
    "titles and empty rows": ("Results,,,\n\n" + CLEAN.replace("\n", "\n,,,\n")).encode(),
    "a full stop after a mode": CLEAN.replace("coupled", "coupled.", 1).encode(),
    "padded cells": CLEAN.replace(",", " , ").encode(),
    "words for scores": CLEAN.replace(",1\n", ",TRUE\n")
    .replace(",0\n", ",FALSE\n")
    .replace("0.5", "50%")
    .encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_files_rows(tmp_path, form):
    (tmp_path / "rows.csv").write_bytes(FORMS[form])
    rows = coupled.load(tmp_path / "rows.csv")
    assert rows[["model", "question_id", "mode", "score"]].to_numpy().tolist() == ROWS
    assert rows["model"].cat.categories.tolist() == ["zeta", "None"]


def test_names_that_differ_only_in_case_are_pointed_out(tmp_path):
    (tmp_path / "rows.csv").write_text(CLEAN + "Zeta,7,coupled,1\n")
    with collect_notes() as notes:
        coupled.load(tmp_path / "rows.csv")
    assert "'Zeta' and 'zeta'" in notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"model,question_id,score\n", "no rows"),
        (b"model,id,score\na,1,1\n", "rows.csv.*lack the column 'question_id'"),
        (b"model,question_id,score\na,1,good\n", "rows.csv.*'good'"),
        (b"\x80\x04\x95\x00", "pickle"),
    ],
)
def test_bad_files_are_refused_by_name_and_cause(tmp_path, content, message):
    (tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        coupled.load(tmp_path / "rows.csv")
