"""What commit b1ac109 printed and exported. Fields may be added, but none may go or change its value."""

import json

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import coupled
from tests.released.stored import DATA

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.filterwarnings("ignore::UserWarning")]

# Grading a model's own replies again is meant to follow the graders' newest rules.
MAY_CHANGE = {"grade-study": ("score", "unparsed")}


def changes(new, old, where, free=()):
    """Each place at which `new` lacks or contradicts `old`. The fields in `free` need only be there."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield f"{where}.{key} is gone"
            elif key not in free:
                yield from changes(new[key], old[key], f"{where}.{key}", free)
    elif isinstance(old, list) and isinstance(new, list):
        if len(new) != len(old):
            yield f"{where} had {len(old)} items, and has {len(new)}"
        for index, pair in enumerate(zip(new, old, strict=False)):
            yield from changes(*pair, f"{where}[{index}]", free)
    elif new != (pytest.approx(old, rel=1e-9, abs=1e-12) if isinstance(old, float) else old):
        yield f"{where} was {old!r}, and is {new!r}"


def test_only_an_added_field_is_no_change():
    old = [{"a": 0.5, "b": [{"c": None}]}]
    assert not list(changes([{"a": 0.5 + 1e-13, "b": [{"c": None, "d": 1}]}], old, ""))
    assert len(list(changes([{"a": 0.5001, "b": [{}, {}]}], old, ""))) == 3


@pytest.mark.parametrize("name", sorted(path.stem for path in (DATA / "json").iterdir()))
def test_json_keeps_every_field_and_value(name, analyze):
    call, *expected = map(json.loads, (DATA / "json" / f"{name}.jsonl").read_text().splitlines())

    outcome = analyze(*call["command"].split(), "--json")

    assert outcome.status == call["status"], outcome.err
    assert expected
    assert list(changes(json.loads(outcome.out), expected, name, MAY_CHANGE.get(name, ()))) == []


@pytest.mark.parametrize(
    ("source", "file", "read"),
    [
        ("study", "study.parquet", pd.read_parquet),
        ("study --where dataset=demo --where mode=coupled", "demo.csv", pd.read_csv),
    ],
)
def test_an_export_keeps_every_column_and_row(source, file, read, analyze):
    outcome = analyze("export", *source.split(), "--to", f"new-{file}")

    assert outcome.status == 0, outcome.err
    new, old = read(f"new-{file}"), read(file)
    assert [column for column in new if column in old] == list(old)
    assert_frame_equal(new[list(old)], old, rtol=1e-9, atol=1e-12)


def test_a_released_export_loads_with_the_studys_scores(released):
    columns = ["model", "dataset", "format", "sampling", "mode", "seed", "question_id", "score"]

    def scores(source):
        return sorted(map(str, coupled.load(source)[columns].to_numpy().tolist()))

    assert scores("study.parquet") == scores("study")
