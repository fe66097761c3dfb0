import csv
import random
import shutil
from dataclasses import replace

import pytest
from pandas.testing import assert_frame_equal

import coupled
from coupled.cli.analyze import main as cli
from coupled.graders.protocol import Grade
from coupled.records.runs import CrossScore
from tests.fixtures.paths import FIXTURES
from tests.fixtures.studies import make_questions, write_study

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")
PIECES = [
    "=1+1",
    "'=A1",
    "@x",
    "-",
    "+",
    "None",
    "NaN",
    "007",
    "1,5",
    '"',
    ";",
    "\t",
    "\r",
    "\n",
    "\r\n",
    " ",
]
PIECES += [
    "\u2028",
    "\x1b[31m",
    "\x00",
    "\x1a",
    "<b>",
    "\\frac",
    "${oc.env:HOME}",
    "é",
    "Ã©",
    "😀",
    "\ufeff",
    "[1]",
    "#",
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Every kind of column, and awkward text in each place that takes text."""
    rng = random.Random(0)

    def awkward(least=0):
        return "".join(rng.choices(PIECES, k=rng.randint(least, 3)))

    folder = shutil.copytree(FIXTURES / "study-v1", tmp_path_factory.mktemp("x") / "s")
    questions = [
        replace(q, text=awkward(), passage=awkward(), options=(awkward(), awkward()), target=awkward(1))
        for q in make_questions(100)
    ]
    store = write_study(
        folder,
        {"=a": 0, "b, c": 0},
        questions,
        2,
        respond=lambda *_: (awkward(), Grade(awkward(1), rng.random())),
    )
    sample = store.samples()[-1]
    store.add_cross([CrossScore(sample.id, sample.run, float("-inf"))])
    return folder


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_an_export_reads_back_unchanged(study, tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    assert cli.run(["export", str(study), "--to", str(path)]) == 0
    for text in (True, False):
        back, rows = coupled.load(path, text=text), coupled.load(study, text=text)
        assert_frame_equal(back, rows, check_like=True, check_dtype=False, check_exact=True)


def test_no_cell_of_a_csv_is_a_formula(study, tmp_path):
    cli.run(["export", str(study), "--to", str(tmp_path / "rows.csv")])
    with (tmp_path / "rows.csv").open(newline="", encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=a" in cells and not [cell for cell in cells if cell.startswith(("=", "@", "\t", "\r"))]


def test_a_bare_table_gets_the_promised_columns_and_reads_back(tmp_path):
    (tmp_path / "bare.csv").write_text("model,question_id,score\nb,1,1\na,1,0\n")
    assert cli.run(["export", str(tmp_path / "bare.csv"), "--to", str(tmp_path / "rows.csv")]) == 0
    header = "model,dataset,format,sampling,mode,seed,question_id,response,answer,score,finish_reason"
    assert (tmp_path / "rows.csv").read_text().startswith(header)
    assert_frame_equal(*(coupled.compare(coupled.load(tmp_path / name)) for name in ("bare.csv", "rows.csv")))


@pytest.mark.parametrize(
    ("name", "message"), [("rows.xlsx", "ends in .csv"), ("bare.csv", "overwrite the source")]
)
def test_a_bad_target_is_refused(tmp_path, capsys, name, message):
    (tmp_path / "bare.csv").write_text(content := "model,question_id,score\na,1,1\n")
    assert cli.run(["export", str(tmp_path / "bare.csv"), "--to", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err and (tmp_path / "bare.csv").read_text() == content
