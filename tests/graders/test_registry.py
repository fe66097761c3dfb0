import pytest

from coupled.graders.protocol import Grade, Reply
from coupled.graders.registry import check_grader, check_questions, make_grader
from coupled.records.errors import UserError
from coupled.records.question import Question


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "numbr"}, "Did you mean 'number'"),
        ({"name": "choice", "pattern": "x"}, "no setting 'pattern'"),
        ({"name": "regex"}, "needs the setting 'pattern'"),
        ({"name": "regex", "pattern": "("}, "no regular expression"),
        ({"name": "code", "timeout": 0}, "above 0"),
        ({"name": "code", "unsafe": "false"}, "true or false"),
        ({"name": "custom"}, "_target_"),
    ],
)
def test_a_bad_spec_is_refused(spec, message):
    with pytest.raises(UserError, match=message):
        check_grader(spec)


def test_the_version_follows_what_decides_a_grade():
    same = [{}, {"timeout": 10}, {"timeout": None}, {"unsafe": True}]
    versions = [make_grader({"name": "code", **more}).version for more in [*same, {"timeout": 3}]]
    assert len(set(versions[:4])) == 1 and versions[4] != versions[0]


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("choice", Question("q", "", options=("a", "b"), target="C")),
        ("choice", Question("q", "", target="A")),
        ("number", Question("q", "", target="many")),
        ("code", Question("q", "")),
        ("instructions", Question("q", "")),
    ],
)
def test_a_question_that_could_only_be_marked_wrong_is_refused(name, question):
    with pytest.raises(UserError, match=f"{name} grader cannot grade question q"):
        check_questions({"name": name}, [question])


@pytest.mark.parametrize(("name", "text"), [("choice", "B"), ("number", "7"), ("text", "b")])
def test_unfinished_thinking_is_no_answer_and_no_target_is_no_score(name, text):
    question = Question("q", "", options=("x", "y"), target=text)
    replies = [
        Reply(question, text),
        Reply(question, text, thinking_open=True),
        Reply(Question("q", "", "", ("x", "y")), text),
    ]
    assert make_grader({"name": name}).grade(replies) == [Grade(text, 1), Grade(None, 0), Grade(text, None)]
