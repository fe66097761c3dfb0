import numpy as np
import pandas as pd
import pytest

from coupled.records.errors import UserError
from coupled.store.rows import SETTING, normalize, row_keys, stack

TABLE = pd.DataFrame({"model": ["a", "a", "b"], "question_id": [7, 8.0, "7"], "score": [True, False, True]})


def test_three_columns_are_enough_and_nothing_unknown_is_made_up():
    rows = normalize(TABLE)
    assert rows["question_id"].tolist() == ["7", "8", "7"] and rows["score"].tolist() == [1, 0, 1]
    assert rows[list(SETTING)].iloc[0].tolist() == ["default", "unknown", "default", "unknown"]
    assert not {"seed", "answer", "unparsed", "finish_reason"} & set(rows.columns)
    assert normalize(rows).equals(rows) and list(TABLE.columns) == ["model", "question_id", "score"]


def test_unparsed_is_known_only_where_answers_and_scores_are():
    rows = normalize(TABLE.assign(answer=["A", None, None], score=[1, 0, None]))
    assert rows["unparsed"].fillna(-1).tolist() == [0, 1, -1]
    assert "unparsed" not in normalize(TABLE.assign(answer=None))


def test_missing_settings_take_the_default():
    rows = normalize(TABLE.assign(mode=["coupled", None, None], base=["x", "x", None]))
    assert rows["mode"].tolist() == ["coupled", "unknown", "unknown"] and rows["base"].tolist() == [
        "x",
        "x",
        "b",
    ]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (TABLE.drop(columns="score"), "lack the column 'score'"),
        (TABLE.assign(score=["1", "right", "0"]), "'right'.*not a number"),
        (TABLE.assign(score=[1, np.inf, 0]), "Row 2.*infinite"),
        (TABLE.assign(model=["a", "", "b"]), "Row 2.*no model"),
        (TABLE.assign(question_id=[1, None, 2]), "Row 2.*no question_id"),
        (TABLE.assign(model=[["a"], ["b"], ["c"]]), "plain values"),
        (TABLE.assign(question_id=7, seed=0), "a has several rows for question 7 and seed 0"),
        ("results/default", "Expected a DataFrame"),
    ],
)
def test_bad_tables_are_refused_by_cause(frame, message):
    with pytest.raises(UserError, match=message):
        normalize(frame)


def test_stacking_keeps_labels_that_only_some_frames_have():
    rows = stack([normalize(TABLE.assign(answer="A")), normalize(TABLE.assign(model="c"))])
    assert (
        rows["model"].tolist() == list("aabccc")
        and rows["answer"].isna().tolist() == [False] * 3 + [True] * 3
    )
    assert rows["answer"].dtype == "category"


def test_row_keys_group_as_pandas_does_also_past_64_bits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 300, (300, 12))).sample(900, replace=True, random_state=0)
    frame[0] = frame[0].where(frame[0] > 50).astype("category")
    expected = frame.groupby(list(frame), dropna=False, sort=False).ngroup()
    assert (pd.factorize(row_keys(frame, list(frame)))[0] == pd.factorize(expected)[0]).all()
