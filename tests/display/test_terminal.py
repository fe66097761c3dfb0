import io
import sys

import pandas as pd
import pytest

from coupled.display.blocks import Bullets, Caution, Heading, Panel, Table, Text
from coupled.display.terminal import print_blocks, print_panels


def test_text_is_never_markup_or_a_control_code(capsys):
    text, shown = "[red]x[/red] :smile: \x1b[2J", "[red]x[/red] :smile: \\x1b[2J"
    table = Table("t", pd.DataFrame({text: [text]}), text)
    print_blocks([Heading(text), Text(text), Bullets([text]), Caution(text), table])
    out = capsys.readouterr().out
    assert out.count(shown) == 7 and "\x1b" not in out


@pytest.mark.parametrize("terminal", [False, True])
def test_a_row_stays_one_whole_line_however_narrow_the_output(capsys, monkeypatch, terminal):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    name = "long name " * 20 + "end"
    frame = pd.DataFrame({"Model": [name, "宽\n"], "The whole range": ["−1 to 2", None]})
    print_blocks([Table("t", frame, numeric=["The whole range"])])
    *headings, first, second = capsys.readouterr().out.splitlines()
    assert (len(headings) > 1) == terminal and sorted(" ".join(headings).split()) == [
        "Model",
        "The",
        "range",
        "whole",
    ]
    assert first.startswith(name) and first.endswith("  -1 to 2")
    assert second.split() == ["宽\\n", "-"] and len(second) + 1 == len(first)


def test_an_ascii_stream_gets_escapes_and_stays_aligned(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
    print_blocks([Table("t", pd.DataFrame({"m": ["宽"], "n": [-1]}))])
    assert stream.buffer.getvalue().decode().splitlines() == ["m        n", "\\u5bbd  -1"]


def test_panels_keep_their_width_and_all_of_their_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "51")
    texts = ["宽" * 30, "x" * 60 + " and some words", "short"]
    print_panels([Panel(name, text) for name, text in zip("abc", texts, strict=True)])
    lines = capsys.readouterr().out.splitlines()
    paired = [line.split(" |") for line in lines if "|" in line]
    assert {len(left) + left.count("宽") for left, _ in paired} == {24}
    assert "".join(right for _, right in paired[1:]).replace(" ", "") == texts[1].replace(" ", "")
    assert "".join(lines).count("宽") == 30 and lines[-3:] == ["c", "-" * 24, "short"]
