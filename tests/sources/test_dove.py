import copy
import json
import shutil
from argparse import Namespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.simulated.dove import write_lite
from coupled.cli.analyze.options import filters
from coupled.records.errors import UserError, collect_notes
from coupled.sources import archives, dove_rows
from coupled.sources.dove import is_dove, read_dove
from coupled.sources.load import load

MODELS = {"maker/tiny-1B": 0.4, "maker/mix-1B-7B": 0.7}
FILE = "tiny-1B/en/0_shot/mmlu.art.parquet"


@pytest.fixture
def lite(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "BATCH_ROWS", 300)
    write_lite(tmp_path, MODELS, ["art", "law"], questions=4, formats=210)
    return tmp_path


def test_the_real_example_record_loads(real_data):
    for source in (real_data("dove/example-record.json"), real_data("dove")):
        row = load(source, text=True).iloc[0]
        assert row[["model", "dataset", "subject", "question_id", "score", "parameters"]].tolist() == [
            *("mistralai/Mistral-7B-Instruct-v0.3", "mmlu", "logical_fallacies"),
            *("mmlu.logical_fallacies/6672", 1, 7e9),
        ]
        axes = row[[f"prompt.{axis}" for axis in ("enumerator", "separator", "order", "shots")]]
        assert axes.tolist() == ["numbers", "; ", "longest_to_shortest", "0"]
        assert row["answer"] == row["target"] and row["answer"].startswith("Reasoning that")


def test_nested_parquet_reads_as_its_json_does_in_either_spelling(real_data, tmp_path):
    source = real_data("dove/example-record.json")
    (record,) = json.loads(source.read_text())
    other = copy.deepcopy(record)
    axes = other["prompt_config"]["dimensions"]
    axes |= {f"mc_{axis}": axes.pop(axis) for axis in ("enumerator", "separator", "choices_order")}
    for spelling in (record, other):
        pq.write_table(pa.Table.from_pylist([spelling]), tmp_path / "nested.parquet")
        pd.testing.assert_frame_equal(read_dove(str(tmp_path), text=True), read_dove(str(source), text=True))


def test_lite_rows_keep_their_scores_and_answers_compare_across_labels(lite):
    rows = load(lite)
    plain = pd.concat(map(pd.read_parquet, lite.rglob("*.parquet")))
    expected = plain.groupby(["model", "dimensions_1: enumerator"])["score"].agg(["sum", "size"])
    found = rows.groupby(["model", "prompt.enumerator"])["score"].agg(["sum", "size"])
    assert found.to_numpy().tolist() == expected.to_numpy().tolist()
    first = rows[rows["question_id"] == "mmlu.art/0"]
    assert set(first["answer"][first["score"] == 1]) == {"option 0 of art 0"}
    assert set(first["length"]) == {len(" Question 0 of art: " + "word " * 20)}
    assert dict(zip(rows["model"], rows["parameters"], strict=True)) == {
        "maker/tiny-1B": 1e9,
        "maker/mix-1B-7B": 7e9,
    }
    assert " " in set(rows["prompt.separator"]) and rows["format"].nunique() == 210


def test_a_filter_skips_files_unopened_and_rows_within_them(lite):
    (lite / FILE).write_bytes(b"PAR1 cut short")
    assert is_dove(str(lite))
    with pytest.raises(UserError, match="mmlu.art.parquet is damaged"):
        read_dove(str(lite))
    assert len(read_dove(str(lite), {"subject": "law"})) == 2 * 4 * 210
    assert len(read_dove(str(lite), {"model": "maker/mix-1B-7B", "prompt.enumerator": ["greek"]})) == 8 * 35
    for where, message in (({"subject": "law", "prompt.shots": 5}, "No rows"), ({"size": 1}, "no 'size'")):
        with pytest.raises(UserError, match=message):
            load(lite, where)


def test_a_list_from_the_command_line_skips_files_too_and_a_slip_in_it_is_named(lite):
    write_lite(lite, MODELS, ["bio"], questions=1, formats=2)
    (lite / FILE).write_bytes(b"PAR1 cut short")
    where = {
        "subject": ["bio", "law", "bio,law"],
        "prompt.enumerator": ["capitals", "greec", "capitals,greec"],
    }
    with collect_notes() as notes:
        assert set(read_dove(str(lite), where)["subject"]) == {"bio", "law"}
    assert notes == ["DOVE has no rows with prompt.enumerator=greec."]


def test_a_comma_as_the_separator_does_not_let_the_space_through(lite):
    where = filters(Namespace(where=[("prompt.separator", ", ")]))
    assert set(read_dove(str(lite), where)["prompt.separator"]) == {", "}


def test_lengths_come_from_the_first_file_with_no_examples(lite):
    for path in lite.glob("mix*/en/0_shot/*"):
        pd.read_parquet(path).assign(**{"dimensions_5: shots": 5}).to_parquet(path)
    (lite / "mix-1B-7B/en/0_shot").rename(lite / "mix-1B-7B/en/5_shot")
    assert read_dove(str(lite))["length"].notna().all()


def test_repeats_count_once_and_another_language_is_another_dataset(lite):
    for folder in ("tiny-1B/en/shots_0", "tiny-1B/fr/0_shot"):
        (lite / folder).mkdir(parents=True)
        shutil.copy(lite / FILE, lite / folder)
    with collect_notes() as notes:
        counts = read_dove(str(lite))["dataset"].value_counts()
    assert counts.to_dict() == {"mmlu": 3360, "mmlu:fr": 840}
    assert notes[0].startswith("840 rows of DOVE repeat")


def test_too_many_rows_are_thinned_by_whole_formats_or_refused(lite, monkeypatch):
    monkeypatch.setattr(dove_rows, "MOST_COMPACT", 1500)
    with collect_notes() as notes:
        rows = read_dove(str(lite), thin=True)
    assert 500 < len(rows) <= 1500 and f"random {len(rows) // 16} of its 210 formats" in notes[0]
    assert set(rows.groupby("format", observed=True).size()) == {16}

    monkeypatch.setattr(dove_rows, "MOST_COMPACT", 100)
    monkeypatch.setattr(dove_rows, "MOST_PLAIN", 1500)
    for thin in (True, False):
        with pytest.raises(UserError, match="--where"):
            read_dove(str(lite), thin=thin)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="score"), "lacks DOVE's columns"),
        (lambda table: table.assign(model=None), "rows with no model"),
        (lambda table: table.assign(score=-1.0), "outside 0 to 1"),
    ],
)
def test_a_faulty_file_is_named(lite, change, message):
    change(pd.read_parquet(lite / FILE)).to_parquet(lite / FILE)
    with pytest.raises(UserError, match=f"mmlu.art.parquet .*{message}"):
        read_dove(str(lite))
