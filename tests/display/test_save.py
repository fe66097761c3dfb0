from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest

from coupled.display import style
from coupled.display.blocks import Figure, Section, Table
from coupled.display.save import named, save
from coupled.files.table_io import read_table
from coupled.records.errors import Note


def figure_titled(title):
    with style.figure() as (figure, axes):
        axes.set_yticks([0], [title])
    return Figure("plot", figure)


def test_names_are_distinct_and_stay_in_the_folder():
    table = Table("scores", pd.DataFrame())
    sections = [Section("", [table], part) for part in ("../My Set", "my/set", "数", "x" * 999)]
    assert list(named(sections, Table)) == [
        "my-set-scores",
        "my-set-scores-2",
        "scores",
        "x" * 80 + "-scores",
    ]


def test_figures_keep_names_as_text_and_leave_matplotlib_alone(tmp_path):
    before, name = dict(matplotlib.rcParams), r"$\nosuch$ <a> & b"
    svg, pdf, png = save([Section("", [figure_titled(name)])], tmp_path, ["svg", "pdf", "png"])
    assert name in ElementTree.parse(svg).getroot().itertext()
    assert pdf.read_bytes().startswith(b"%PDF") and b"/Type3" not in pdf.read_bytes()
    assert png.read_bytes().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before


def test_a_character_that_a_pdf_would_lose_is_noted(tmp_path):
    with pytest.warns(Note, match="SVG"):
        save([Section("", [figure_titled("模型")])], tmp_path, ["pdf"])


def test_csv_has_full_precision_and_no_formula(tmp_path):
    data = pd.DataFrame({"model": ["=1+1"], "score": [1 / 3]})
    (path,) = save([Section("", [Table("t", data.round(1), data=data)])], tmp_path, ["csv"])
    assert "\n=" not in path.read_text()
    model, score = read_table(path).iloc[0]
    assert (model, float(score)) == ("=1+1", 1 / 3)
