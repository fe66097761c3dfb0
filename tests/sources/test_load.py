import subprocess
import sys

import pandas as pd
import pytest

import coupled
from coupled.files.table_io import write_table
from coupled.records.errors import UserError, collect_notes
from tests.fixtures.studies import write_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study")).folder


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ({"mode": "coupled"}, 120),
        ({"seed": range(2), "model": ["big"]}, 80),
        ({"seed": "0", "temperature": "0.70"}, 80),
        ({"subject": "odd", "sampling": "T=0.7 max=256"}, 120),
        ({"model": ["big", "small", "big,small"]}, 240),
    ],
)
def test_filters_take_run_settings_and_columns(study, where, count):
    with collect_notes() as notes:
        rows = coupled.load(study, where)
    assert len(rows) == count and not notes
    assert all(set(rows[name].cat.categories) == set(rows[name]) for name in ("model", "question_id", "run"))


def test_a_mistyped_filter_is_named(study):
    with pytest.raises(UserError, match="no rows with mode=copled.*coupled, independent"):
        coupled.load(study, {"mode": "copled"})
    with pytest.raises(UserError, match="Did you mean 'subject'"):
        coupled.load(study, {"subjects": "odd"})
    with collect_notes() as notes:
        coupled.load(study, {"model": ["big", "smal"]})
    assert "no rows with model=smal" in notes[0]


def test_studies_join_and_a_filter_may_empty_one(study, tmp_path):
    write_study(tmp_path, {"third": 0.5}, grader=({"name": "number"}, "another version"))
    with collect_notes() as notes:
        assert coupled.load([study, tmp_path]).groupby("model").size().to_dict() == dict.fromkeys(
            ["big", "small", "third"], 120
        )
        assert len(coupled.load([study, tmp_path], {"model": "third"})) == 120
    assert "different graders on sums" in notes[0] and "no rows with model=third" in notes[1]


def test_a_sample_in_two_sources_counts_once_and_a_conflict_is_refused(study, tmp_path):
    rows = coupled.load(study)
    write_table(rows, tmp_path / "same.csv")
    write_table(rows.assign(score=1 - rows["score"]), tmp_path / "other.csv")
    with collect_notes() as notes:
        assert len(coupled.load([study, tmp_path / "same.csv"])) == 240
    assert "share 240 samples" in notes[0]
    with pytest.raises(UserError, match="several rows"):
        coupled.load([study, tmp_path / "other.csv"])


def test_an_export_of_other_weights_is_not_mixed_in(study, tmp_path):
    write_table(
        coupled.load(study).assign(weights="retrained").eval("seed = seed + 10"), tmp_path / "later.csv"
    )
    with pytest.raises(UserError, match="2 different weights"):
        coupled.load([study, tmp_path / "later.csv"])


def test_a_table_without_seeds_joins_a_study(study, tmp_path):
    write_table(pd.DataFrame({"model": "own", "question_id": ["q", "q"], "score": 1}), tmp_path / "own.csv")
    rows = coupled.load([study, tmp_path / "own.csv"])
    assert len(rows) == 242 and rows["seed"].isna().sum() == 2


def test_two_tables_with_the_same_ids_and_no_seeds_are_pointed_out(tmp_path):
    for name, model in [("gsm8k", "a"), ("mmlu", "a"), ("rival", "b")]:
        (tmp_path / f"{name}.csv").write_text(f"model,question_id,score\n{model},1,1\n{model},1,0\n")
    with collect_notes() as notes:
        coupled.load([tmp_path / "gsm8k.csv", tmp_path / "rival.csv"])
        assert not notes
        coupled.load([tmp_path / "gsm8k.csv", tmp_path / "mmlu.csv"])
    assert "count as repeated samples" in notes[0]


def test_what_is_no_source_is_named(tmp_path):
    write_study(tmp_path / "inner", questions=1)
    for source, message in [
        (tmp_path, "Did you mean.*inner"),
        (tmp_path / "nowhere", "There is no study or file"),
        ("wandb://only-entity", "must have the form"),
        ("s3://bucket/rows.csv", "not a source that can be read"),
        ([], "at least one source"),
    ]:
        with pytest.raises(UserError, match=message):
            coupled.load(source)


def test_loading_imports_neither_torch_nor_wandb(study):
    script = "import sys, coupled; coupled.load(sys.argv[1]); assert not {'torch', 'wandb'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", script, study]).returncode == 0
