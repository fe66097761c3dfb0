import pandas as pd
import pytest

from coupled.analysis.audit.corrections import correct, movement
from coupled.analysis.audit.review_file import read_corrections, write_review
from coupled.records.errors import UserError, collect_notes

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")

OPTIONS = ("Rome", "None", "3", "Oslo")


def results(target, answers, **columns):
    """Question 007 with these answers, and another question that is always right."""
    rows = pd.DataFrame({"question_id": "007", "answer": answers, "target": target})
    other = pd.DataFrame({"question_id": ["other"], "answer": target, "target": target})
    rows = pd.concat([rows, other], ignore_index=True)
    extra = {name: [value] * len(rows) for name, value in columns.items()}
    return rows.assign(**{"model": "m", "score": (rows["answer"] == target).astype(float), **extra})


@pytest.fixture
def review(tmp_path):
    def read(text, name="review.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding, newline="")
        return read_corrections(tmp_path / name)

    return read


@pytest.mark.parametrize("typed", ["B", "b", "(B)", "None", "b. none", "Ｎone."])
def test_an_option_is_named_by_letter_or_text(review, typed):
    rows = results("A", ["A", "B", None], options=OPTIONS)
    assert correct(rows, review(f"question_id,correction\n007,{typed}\n"))["score"].tolist() == [0, 1, 0, 1]
    assert rows["score"].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("typed", "answer"), [("1200.50", "1200.5"), ("1.200,5", "1200.5"), ("$18", "18"), ("1/2", "0.5")]
)
def test_a_number_is_compared_by_value(review, typed, answer):
    corrected = correct(results("4", ["4", answer]), review(f"question_id;correction\n007;{typed}\n"))
    assert corrected["score"].tolist() == [0, 1, 1]


def test_text_follows_the_graders_letter_case(review):
    fix = review("question_id,correction\n007,Paris.\n")
    assert correct(results("rome", ["rome", "paris"]), fix)["score"].tolist() == [0, 1, 1]
    assert correct(results("Rome", ["paris", "Paris"]), fix)["score"].tolist() == [0, 1, 1]


def test_exact_scores_become_the_new_options_probability(review):
    rows = results("A", ["B"], options=OPTIONS, mode="exact", score=0.1, probabilities=(0.1, 0.6, 0.2, 0.1))
    assert correct(rows, review("question_id,correction\n007,C\n"))["score"].tolist() == [0.2, 0.1]


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (
            "My review\r\n\r\nQuestion ID;Correction;Exclude\r\n;;\r\n007;;Yes\r\nother;;no\r\n",
            "a.csv",
            "utf-16",
        ),
        ("id,exclude\n007,x\nother,\n", "a.csv", "utf-8-sig"),
        (
            '{"question_id": "007", "exclude": true}\n{"question_id": "other", "correction": null}',
            "a.jsonl",
            "utf-8",
        ),
    ],
)
def test_exclusions_in_the_forms_that_people_save(review, text, name, encoding):
    assert correct(results("A", ["B"]), review(text, name, encoding))["question_id"].tolist() == ["other"]


@pytest.mark.parametrize(
    ("rows", "lines", "message"),
    [
        (results("A", ["B"], options=OPTIONS), "007,2,", "does not name one option"),
        (results("A", ["B"], options=OPTIONS), "007,E,", "from A to D"),
        (results("A", ["B"]), "007,Paris,", "by its letter"),
        (results("4", ["5"]), "007,five or six,", "no answer of its kind"),
        (results("4", ["5"]), '007,"1,200",', "could be 1.2 or 1200"),
        (results("A", ["B"]), "007,B,\n007,C,", "two different verdicts"),
        (results("A", ["B"]), "007,B,\n007,,yes", "two different verdicts"),
        (results("A", ["B"]), "007,B,yes", "both corrects and excludes"),
        (results("A", ["B"]), "007,,maybe", "Write yes or no"),
        (results("A", ["B"]), "007,,", "corrects nothing"),
        (results("A", ["B"]), ",B,", "has no question_id"),
        (results("A", ["B"]), "7,B,", "took an id for a number"),
        (results("A", ["B"]), "007,,x\nother,,x", "every question"),
        (results("A", ["B"], score=1.0), "007,B,", "not a match"),
        (results("pass", ["return"], grader="code-1"), "007,return,", "not a match"),
        (results("A", ["B"], score=0.5), "007,B,", "not a match"),
        (results("A", ["B"]).drop(columns="answer"), "007,B,", "not a match"),
        (results("A", ["B"], mode="exact", score=0.3), "007,B,", "each option's probability"),
        (pd.concat(results("A", ["B"], dataset=name) for name in "xy"), "007,B,", "column `dataset`"),
    ],
)
def test_what_would_give_a_wrong_score_is_refused(review, rows, lines, message):
    with pytest.raises(UserError, match=message):
        correct(rows, review(f"question_id,correction,exclude\n{lines}\n"))


def test_a_dataset_narrows_a_correction_and_strays_are_counted(review):
    rows = pd.concat(results("A", ["B"], dataset=name) for name in "xy")
    with collect_notes() as notes:
        corrected = correct(rows, review("dataset,question_id,correction\nY,007,B\ny,gone,C\n"))
    assert corrected["score"].tolist() == [0, 1, 1, 1]
    assert "1 of 2 corrections" in notes[0] and "gone" in notes[0]


def test_a_correction_that_no_reply_gives_is_pointed_out(review):
    with collect_notes() as notes:
        correct(results("rome", ["paris"]), review("question_id,correction\n007,Parris\n"))
    assert "No reply gives the corrected answer to 007" in notes[0]


def test_scores_and_ranks_move(review):
    rows = pd.concat([results("A", ["A"], model="lucky"), results("A", ["B"], model="right")])
    moved = movement(rows, correct(rows, review("question_id,correction\n007,B\n"))).set_index("model")
    assert moved.loc["right", ["score_before", "score", "rank_before", "rank"]].tolist() == [0.5, 1, 2, 1]
    assert moved["change"]["lucky"] == -0.5


def test_a_review_in_progress_is_never_overwritten(tmp_path):
    path, listed = tmp_path / "review.csv", pd.DataFrame({"question_id": ["q"], "models_answer": "B"})
    write_review(listed, path)
    write_review(listed, path)
    for verdict in ("q,B,B,", "q,B,,perhaps", 'q,B,"B,'):
        path.write_text(text := f"question_id,models_answer,correction,exclude\n{verdict}\n")
        with pytest.raises(UserError, match="another name"):
            write_review(listed, path)
        assert path.read_text() == text


def test_related_questions_are_noted_once_and_with_no_flag_that_audit_lacks():
    rows = results("A", ["A", "B"], group="one passage")
    with collect_notes() as notes:
        movement(rows, rows)
    (text,) = [text for text in notes if "passage" in text]
    assert "--cluster" not in text
