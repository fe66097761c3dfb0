import numpy as np
import pandas as pd
import pytest

from benchmarks.audit import label_rates
from coupled.analysis.audit.flags import audit, cautions, checkable
from coupled.analysis.audit.suspects import suspects
from coupled.records.errors import UserError, collect_notes
from coupled.store.rows import normalize

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")


def replies(question, answers, model="m", **columns):
    """One reply per letter; A is the label, and "-" is unparsed."""
    return pd.DataFrame(
        {"model": model, "base": model.split("+")[0], "question_id": question, "seed": range(len(answers))}
        | {"answer": [None if each == "-" else each for each in answers], "target": "A"}
        | {"score": [float(each == "A") for each in answers], **columns}
    )


def by_question(*frames, **settings):
    return audit(pd.concat(frames), **settings).set_index("question_id")


@pytest.mark.parametrize("known", [(0.9, 1.0), (0.9, 0.9)])
def test_planted_labels_are_found_and_few_others(known):
    found, others = label_rates(3, known=known, seeds=50)
    assert found >= 0.85 and others < 0.05


def test_only_steady_wrong_answers_are_flagged():
    cases = {"steady": "B" * 10, "edge": "A" + "B" * 9, "often right": "AA" + "B" * 8, "lost": "BCD" * 4}
    cases |= {"unparsed": "-" * 10, "nine seeds": "B" * 9, "two unparsed": "B" * 8 + "--"}
    table = by_question(*(replies(name, answers) for name, answers in cases.items()))
    assert set(table.index[table["flagged"]]) == {"steady", "edge", "two unparsed"}
    assert table["consistency"]["unparsed"] == pytest.approx(-np.log(10))
    assert table["consistency"]["two unparsed"] == pytest.approx(0.8 * np.log(0.8) + 0.2 * np.log(0.1))
    assert table.loc["edge", ["p_correct", "answer", "answer_share"]].tolist() == [0.1, "B", 0.9]
    assert table["ci_low"]["steady"] == 0 and 0.27 < table["ci_high"]["steady"] < 0.28


def test_the_limits_can_be_moved():
    frames = replies("often right", "AA" + "B" * 8), replies("lost", "BCD" * 4)
    assert by_question(*frames, max_correct=0.2)["flagged"].to_dict() == {"lost": False, "often right": True}
    assert by_question(*frames, min_consistency=-1.2)["flagged"].to_dict() == {
        "lost": True,
        "often right": False,
    }
    for wrong in ({"max_correct": 10}, {"min_consistency": 0.8}):
        with pytest.raises(UserError):
            by_question(*frames, **wrong)


def test_modes_are_not_pooled_and_greedy_repeats_are_no_seeds():
    modes = [
        replies("q", "B" * n, mode=mode) for mode, n in (("coupled", 5), ("independent", 5), ("greedy", 10))
    ]
    with collect_notes() as notes:
        assert not by_question(*modes)["flagged"].any()
    assert "at least 10 sampled seeds" in notes[0]
    assert checkable(normalize(pd.concat(modes))).empty


def test_an_ungraded_reply_is_left_out_and_not_counted_as_unparsed():
    rows = replies("q", "B" * 10 + "-" * 10, score=[0.0] * 10 + [np.nan] * 10)
    with collect_notes() as notes:
        assert by_question(rows).loc["q", ["samples", "consistency", "flagged"]].tolist() == [10, 0, True]
    assert notes == ["Left out 10 samples of default with no score (m)."]


@pytest.mark.parametrize("chances", [(0.25, 0.75, 0.0), (0.001, 0.003, 0.0)])
def test_exact_rows_give_the_consistency_of_their_options_shares(chances):
    rows = replies("q", "B", mode="exact", score=chances[0], probabilities=[chances])
    found = by_question(rows, rows.assign(question_id="r", probabilities=None))
    assert found["consistency"]["q"] == pytest.approx(0.25 * np.log(0.25) + 0.75 * np.log(0.75))
    assert found["answer_share"]["q"] == chances[1] and np.isnan(found["consistency"]["r"])


def test_scores_alone_give_no_consistency_and_no_flags():
    with collect_notes() as notes:
        table = by_question(replies("q", "B" * 10).drop(columns="answer"))
    assert table["p_correct"]["q"] == 0 and table["consistency"].isna().all() and not table["flagged"].any()
    assert "column `answer`" in notes[0]


def test_free_text_is_clustered_by_its_embedding_without_the_thinking():
    texts = ["cats purr", "<think>dogs</think>cats nap", "dogs bark", "", "<think>cats"]
    rows = replies("q", "-" * 5, response=texts, grader="instructions-1")

    def embed(batch):
        return np.array([[text.count("cats"), text.count("dogs")] for text in batch])

    found = by_question(rows, embed=embed).loc["q"]
    assert found["consistency"] == pytest.approx(0.4 * np.log(0.4) + 0.6 * np.log(0.2))
    assert found["answer"] == "cats purr"


def test_many_flags_and_two_options_each_bring_a_warning():
    def warnings(wrong, options):
        rows = pd.concat(replies(str(n), "AB"[n < wrong] * 10, options=[options] * 10) for n in range(20))
        return cautions(audit(rows), normalize(rows))

    assert warnings(1, ("x", "y", "z")) == []
    assert ["m (10.0%)" in text for text in warnings(2, ("x", "y", "z"))] == [True]
    assert ["two options" in text for text in warnings(1, ("x", "y"))] == [True]


def test_suspects_go_by_agreement_and_copies_count_once():
    models = ["a", "a+rtn8", "a+rtn4", "b", "c"]
    answers = {"copies": "BBBAA", "two": "AAACC", "split": "BBBCD", "all": "DDDDD", "fine": "AAAAA"}
    rows = pd.concat(
        replies(question, letter * 10, model)
        for question, letters in answers.items()
        for model, letter in zip(models, letters, strict=True)
    )
    listed = suspects(audit(rows), normalize(rows))
    assert listed["question_id"].tolist() == ["all", "two", "split", "copies"]
    assert listed["models_agree"].tolist() == [3, 2, 1, 1]
    assert listed.loc[1, ["gold", "models_answer", "models_checked", "flagged_by"]].tolist() == [
        "A",
        "C",
        3,
        "b, c",
    ]


def test_a_bare_table_shows_copies_by_their_names_and_the_gold_answer_by_its_score():
    said = {"a": "B" * 10, "a+bnb4": "B" * 10, "c++": "B" * 9 + "A"}
    rows = pd.concat(replies("q", answers, model) for model, answers in said.items())
    rows = normalize(rows.drop(columns=["base", "target"]))
    assert suspects(audit(rows), rows).loc[0, ["models_agree", "gold"]].tolist() == [2, "A"]


@pytest.mark.parametrize(
    ("sampling", "sampled"),
    [("T=0 max=9", False), ("T=0.7 top_k=1 max=9", False), ("T=0.7 top_k=10 max=9", True)],
)
def test_seeds_that_cannot_differ_flag_nothing(sampling, sampled):
    rows = normalize(replies("q", "B" * 10, mode="coupled", sampling=sampling))
    assert audit(rows)["flagged"].item() == (len(checkable(rows)) > 0) == sampled


def graded_by_score_alone(question, texts):
    columns = {"response": texts, "answer": texts, "score": 0.0, "grader": "custom-0123456789abcdef"}
    return pd.DataFrame({"model": "m", "question_id": question, "seed": range(len(texts)), **columns})


@pytest.mark.parametrize("dropped", [[], ["response"]])
def test_a_grader_that_gives_only_a_score_is_audited_or_the_gap_is_named(dropped):
    said = {
        "same": ["It is Lyon, surely."] * 10,
        "stated": [f"Guess {n}. The answer is **Lyon**." for n in range(7)] + ["Lyon", "lyon.", "LYON"],
        "prose": [f"It is Lyon, for {n} reasons." for n in range(10)],
        "lost": [f"Town{n}" for n in range(10)],
        "rambles": [f"It is Town{n}, surely." for n in range(10)],
    }
    frames = [graded_by_score_alone(*each).drop(columns=dropped) for each in said.items()]
    with collect_notes() as notes:
        table = by_question(*frames)
    assert set(table.index[table["flagged"]]) == {"same", "stated"}
    assert set(table.index[~table["checked"]]) == {"prose", "rambles"}
    assert notes[0].startswith("2 results") and "could not be checked" in notes[0]

    def embed(texts):
        return np.eye(len(texts))[[0 if "lyon" in text else n for n, text in enumerate(texts)]]

    table = by_question(*frames, embed=embed)
    assert table["flagged"]["prose"] and set(table.index[~table["checked"]]) == {"rambles"}


def test_a_custom_grader_s_own_answers_are_trusted():
    rows = graded_by_score_alone("q", [f"New Town{n}" for n in range(10)]).assign(response="Let me see.")
    assert by_question(rows).loc["q", ["checked", "flagged"]].tolist() == [True, False]
