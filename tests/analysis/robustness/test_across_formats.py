import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated.prompts import RARE_WORSE, format_study, sample_formats
from coupled.analysis.robustness.across_formats import by_setting, robustness
from coupled.analysis.robustness.section import build
from coupled.analysis.robustness.sentences import answers
from coupled.records.errors import UserError, collect_notes
from coupled.store.rows import normalize

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")

MODELS = {"small": (0.5, 0.13), "large": (0.5, 0.0), "best": (0.75, 0.0)}


@pytest.fixture(scope="module")
def planted():
    """Only `small` minds the enumerator: it beats `large` under common ones, and loses under rare ones."""
    rows, truth = format_study(0, sample_formats(36), 500, MODELS, RARE_WORSE)
    rows["parameters"] = rows["model"].map({"small": 1e8, "large": 1e9, "best": 1e10})
    return rows, truth, robustness(normalize(rows))


def words(tables):
    (_, own), *_ = by_setting(tables)
    return {answer.key: answer.text for answer in answers(own)}


def test_the_spread_is_the_planted_one_and_larger_models_are_steadier(planted):
    _, truth, tables = planted
    for row in tables["spread"].to_dict("records"):
        assert row["ci_low"] <= np.std(truth[row["model"]], ddof=1) <= row["ci_high"] < row["ci_low"] + 0.03
    assert "for 1 of 3 models, most for small" in words(tables)["spread"]
    assert "the larger are steadier" in words(tables)["spread"]


def test_the_planted_axis_and_the_rare_enumerators_are_found(planted):
    tables = planted[2]
    named = tables["axes"][tables["axes"]["named"]]
    assert named[["model", "axis"]].to_numpy().tolist() == [["small", "enumerator"]]
    assert named["share"].item() > 0.9
    rare = tables["enumerators"].set_index(["model", "measure"]).loc["small", "score"]
    assert rare["rare_minus_common"] == pytest.approx(-0.26, abs=0.03)
    assert "score worse for small, and are less steady for small" in words(tables)["enumerators"]
    assert words(tables)["axes"].startswith("Vary enumerator. ")


def test_only_the_pair_that_swaps_is_named(planted):
    tables = planted[2]
    assert words(tables)["swaps"].startswith("These swap places beyond noise: large with small.")
    ranks = tables["ranks"].set_index("model")
    assert ranks.loc["best", ["rank_low", "rank_high", "seen_high"]].tolist() == [1, 1, 1]
    assert ranks.loc["large", ["seen_low", "seen_high", "any_low", "any_high"]].tolist() == [2, 3, 2, 3]


def test_missing_scores_are_noted_and_change_little(planted):
    rows, _, tables = planted
    with collect_notes() as notes:
        sparse = robustness(normalize(rows.sample(frac=0.8, random_state=0)))
    assert sparse["spread"]["spread"].max() == pytest.approx(tables["spread"]["spread"].max(), abs=0.01)
    assert sparse["axes"]["named"].tolist().count(True) == 1
    [missing] = [text for text in notes if "missing by chance" in text]
    assert all(f"% for {model}" in missing for model in rows["model"].unique())


def test_a_longer_run_of_one_format_and_a_model_with_one_format_do_not_count(planted):
    rows = planted[0].query("model == 'small' and format in ['0', '1', '2']")
    more = rows[rows["format"] == "0"].assign(question_id=lambda own: own["question_id"] + "x", score=1.0)
    with collect_notes() as notes:
        tables = robustness(normalize(pd.concat([rows, more, more.assign(model="single")])))
    pd.testing.assert_frame_equal(tables["spread"], robustness(normalize(rows))["spread"])
    assert "left out single" in notes[0]
    assert "left out scores" in notes[1] and "500 for small" in notes[1]


def table_of(answers, **columns):
    """Rows from one string per question, with a letter per format. A is right, and "-" is unparsed."""
    records = [
        {"model": "m", "question_id": question, "format": str(column), "score": float(letter == "A")}
        | {
            "answer": None if letter == "-" else letter,
            "question": question,
            "subject": question[0],
            **columns,
        }
        for question, letters in answers.items()
        for column, letter in enumerate(letters)
    ]
    return pd.DataFrame(records)


def test_a_question_keeps_its_answer_whether_right_or_wrong():
    tables = robustness(
        normalize(table_of({"a": "AAAA", "ab": "BBBB", "bcd": "AABB", "bcde": "B---", "bcdef": "----"}))
    )
    questions = tables["questions"].set_index("question_id")
    assert questions["agreement"].tolist() == pytest.approx([1, 1, 1 / 3, 0, 0])
    assert questions["kept"].tolist() == [True, True, False, False, False]
    groups = tables["groups"].set_index(["by", "group"])["agreement"].sort_index()
    assert groups["subject"].to_dict() == pytest.approx({"a": 1, "b": 1 / 9})
    assert groups["length"].to_dict() == pytest.approx({"short": 1, "medium": 2 / 3, "long": 0})
    assert groups["difficulty"].to_dict() == pytest.approx({"easy": 1, "middling": 1 / 3, "hard": 1 / 3})
    assert "columns such as prompt.enumerator" in words(tables)["axes"]


def test_over_seeds_a_format_gives_its_usual_answer():
    seeds = [
        table_of(dict.fromkeys("abc", letters), seed=seed) for seed, letters in enumerate(["AA", "AC", "BA"])
    ]
    assert robustness(normalize(pd.concat(seeds)))["questions"]["kept"].all()


def test_a_tie_over_seeds_goes_to_the_first_seed_in_any_order_of_rows():
    seeds = [table_of(dict.fromkeys("abc", letters), seed=seed) for seed, letters in enumerate(["AB", "BA"])]
    for order in (seeds, [seeds[1][::2], seeds[0], seeds[1][1::2]]):
        assert robustness(normalize(pd.concat(order)))["questions"]["agreement"].tolist() == [0, 0, 0]


def test_programs_and_bare_scores_agree_where_their_scores_do():
    rows = table_of({"a": "AA", "b": "AB", "c": "BC"})
    programs = rows.assign(answer=[f"return {n}" for n in range(6)], grader="code-1")
    for own in (programs, rows.drop(columns="answer")):
        assert robustness(normalize(own))["questions"]["kept"].tolist() == [True, False, True]
        assert robustness(normalize(own.assign(score=0.0)))["questions"]["kept"].all()


def test_a_questions_length_counts_its_passage_and_options():
    rows = table_of(dict.fromkeys("abc", "AB"), options=("one", "two"))
    rows["passage"] = rows["question_id"].map({"a": "a long story"})
    assert robustness(normalize(rows))["questions"]["length"].tolist() == [19, 7, 7]


def test_a_format_that_pools_two_values_of_an_axis_is_refused():
    rows = pd.concat(table_of(dict.fromkeys("abc", "AB"), **{"prompt.shots": shots}) for shots in (0, 5))
    with pytest.raises(UserError, match="different values of prompt.shots"):
        robustness(normalize(rows))
    with collect_notes() as notes:
        assert build(normalize(rows)) == []
    assert "was left out" in notes[0]


def test_two_axes_that_always_change_together_claim_nothing(planted):
    rows = planted[0].query("model == 'small'")
    axes = robustness(normalize(rows.assign(**{"prompt.twin": rows["prompt.enumerator"]})))["axes"]
    twins = axes.set_index("axis").loc[["enumerator", "twin"]]
    assert twins["ci_low"].tolist() == [0, 0] and twins["share"].isna().all() and not twins["named"].any()


def test_a_format_that_gets_no_readable_answers_is_pointed_out():
    sampled = table_of(dict.fromkeys("abc", "A-"))
    exact = table_of(dict.fromkeys("abc", "AB"), mode="exact")
    for rows in (sampled, exact.assign(**{"extra.no_option": 1 - exact["score"]})):
        with collect_notes() as notes:
            robustness(normalize(rows))
        assert "no readable answer 0% to 100% of the time" in notes[0]


def test_settings_are_never_pooled():
    frames = [
        table_of(dict.fromkeys("abc", letters), mode=mode)
        for mode, letters in (("greedy", "AA"), ("exact", "BB"))
    ]
    spread = robustness(normalize(pd.concat(frames)))["spread"]
    assert dict(zip(spread["mode"], spread["score"], strict=True)) == {"exact": 0, "greedy": 1}


def test_one_format_gives_nothing_and_another_scale_is_refused():
    assert robustness(normalize(table_of(dict.fromkeys("abc", "A")))) == {}
    with pytest.raises(UserError, match="from 0 to 1"):
        robustness(normalize(table_of(dict.fromkeys("abc", "AB"), score=7.0)))


def test_what_holds_for_several_models_is_noted_once():
    full, few = table_of(dict.fromkeys("abc", "A-")), table_of({"a": "AB"})
    models = {"m": full, "n": full, "x": few, "y": few}
    with collect_notes() as notes:
        robustness(normalize(pd.concat(rows.assign(model=name) for name, rows in models.items())))
    left_out, unanswered = notes
    assert "left out x, y." in left_out
    assert "from m, 0% to 100% of the time from n." in unanswered
