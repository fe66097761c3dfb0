import pandas as pd
import pytest

import coupled
from coupled.records.errors import Note, UserError


def write(tmp_path, change=lambda frame: frame):
    """Two questions. `first` is right on the first, and `second` on seed 0 of each."""
    place = pd.Series(range(40)) % 20
    frame = pd.DataFrame({"Noise": ["Coupled"] * 20 + ["Independent"] * 20, "first": place < 10})
    frame = frame.assign(Subject=(place < 10).map({True: "law", False: "art"}), second=place % 10 == 0)
    path = tmp_path / "human_eval" / "llama" / "results.csv"
    path.parent.mkdir(parents=True)
    change(frame).to_csv(path)
    return path


def test_ten_rows_make_a_question_within_each_mode(tmp_path):
    rows = coupled.load(write(tmp_path))
    assert set(rows["dataset"]) == {"humaneval"} and rows["model"].cat.categories.tolist() == [
        "first",
        "second",
    ]
    means = rows.groupby(["mode", "model", "question_id", "subject"])["score"].mean()
    expected = {
        ("first", "0", "law"): 1,
        ("first", "1", "art"): 0,
        ("second", "0", "law"): 0.1,
        ("second", "1", "art"): 0.1,
    }
    assert means["coupled"].to_dict() == means["independent"].to_dict() == expected
    assert set(rows.query("model == 'second' and score == 1")["seed"]) == {0}


def test_a_column_of_remarks_is_no_model(tmp_path):
    with pytest.warns(Note, match="Remarks"):
        rows = coupled.load(write(tmp_path, lambda frame: frame.assign(Remarks=["checked", ""] * 20)))
    assert set(rows["model"]) == {"first", "second"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.iloc[1:], "19 coupled"),
        (lambda frame: frame.sort_values("second", kind="stable"), "was the file sorted"),
        (lambda frame: frame.assign(row=range(40)), "the column 'row' has '2'"),
        (lambda frame: frame.replace("Coupled", "Shared"), "'Shared'"),
        (lambda frame: frame[["Noise", "Subject"]], "no column of True and False"),
    ],
)
def test_a_table_that_would_pair_wrongly_is_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        coupled.load(write(tmp_path, change))


def test_the_papers_own_files_give_their_differences(real_data):
    rows = coupled.load([real_data("paper/gsm8k-llama.csv"), real_data("paper/humaneval-llama.csv")])
    means = rows.groupby(["dataset", "mode", "model", "question_id"])["score"].mean()
    for pair in pd.read_csv(real_data("paper/expected-pairs.csv")).itertuples():
        differences = means[pair.dataset, pair.mode, pair.a] - means[pair.dataset, pair.mode, pair.b]
        assert (differences.mean(), differences.sem()) == pytest.approx((pair.diff, pair.se), abs=1e-5)
