import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from coupled.display.blocks import Table
from coupled.display.table_text import cells, to_latex, to_markdown
from coupled.display.tabulate import Numbers, tabulate

TEXTS = ["a|b", r"\input{x} 50% & $1_2^3$ #~", "<img src=x> &amp;", "[l](http://x) *b* `c` ![i](y)", "\\|"]


def test_cells_are_formatted_and_numbers_go_right():
    frame = pd.DataFrame(
        {"name": ["007", "x\x1b"], "n": [1200, 3], "share": [-0.5, np.nan], "ok": [True, False]}
    )
    _, rows, numeric = cells(Table("t", frame, formats={"share": ".0%"}))
    assert rows == [["007", "1,200", "−50%", "yes"], ["x\\x1b", "3", "–", "no"]]
    assert numeric == [False, True, True, False]


def test_a_column_says_whether_it_holds_numbers():
    data = pd.DataFrame({"rank": ["", "7"], "low": [1, np.nan]})
    table = tabulate(
        "t", {"Id": ["007", "1"], "Rank": Numbers("{:g}".format, data["low"])}, data, by=["rank"]
    )
    assert cells(table) == (
        ["By rank", "Id", "Rank"],
        [["(none)", "007", "1"], ["7", "1", "–"]],
        [False, False, True],
    )


@pytest.mark.parametrize("text", TEXTS)
def test_markdown_renders_back_to_the_text(text):
    markdown = to_markdown(Table("t", pd.DataFrame({text: [text, "two\nlines"], "n": [1, 2]})))
    inlines = [token.children for token in MarkdownIt().enable("table").parse(markdown) if token.children]
    assert {child.type for children in inlines for child in children} == {"text"}
    shown = ["".join(child.content for child in children) for children in inlines]
    assert shown == [text, "n", text, "1", "two\\nlines", "2"]


def test_latex_holds_no_command_or_special_character_of_the_text():
    frame = pd.DataFrame({"name": TEXTS, "gap": -1.0})
    start, _, _, _, *rows, _, end = to_latex(Table("t", frame)).splitlines()
    assert (start, end, len(rows)) == (r"\begin{tabular}{lr}", r"\end{tabular}", len(TEXTS))
    for row in rows:
        cell = row.removesuffix(r" & $-$1.000 \\")
        assert not re.search(
            r"[\\{}$&#^_%~<>|\[]", re.sub(r"\\text\w+\{\}|\\[&%$#_{}]|\{[\[\]*]\}", "", cell)
        )
