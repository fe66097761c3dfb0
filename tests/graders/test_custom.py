import sys

import pytest

from coupled.errors import UserError
from coupled.graders.records import Grade, Reply
from coupled.graders.registry import make_grader
from coupled.tasks.question import Question

QUESTION = Question("q7", "Say it.", target="yes", meta={"weight": 2})


@pytest.fixture
def custom(tmp_path, monkeypatch):
    """Makes a grader from the text of a module in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def make(source, **settings):
        (tmp_path / "own_rules.py").write_text(source)
        sys.modules.pop("own_rules", None)
        return make_grader({"_target_": "own_rules.score", **settings})

    yield make
    sys.modules.pop("own_rules", None)


def test_the_function_sees_the_reply_without_its_thinking(custom):
    grader = custom("def score(response, target): return response == target")
    texts = ["<think>no</think>yes", "no", "<think>yes"]
    assert grader.grade([Reply(QUESTION, text) for text in texts]) == [
        Grade("yes", 1),
        Grade("no", 0),
        Grade(None, 0),
    ]


def test_it_may_take_the_question_and_settings_and_give_more_than_a_score(custom):
    source = (
        "def score(r, t, question, by): return dict(score=None, answer=1, size=by * question.meta['weight'])"
    )
    assert custom(source, by=3).grade([Reply(QUESTION, "")]) == [Grade("1", None, {"size": 6})]


def test_an_edit_or_another_setting_changes_the_version(custom):
    source = "def score(r, t, by=1): return {}"
    versions = [
        custom(source.format(n), **more).version for n, more in [(0, {}), (0, {}), (1, {}), (0, {"by": 2})]
    ]
    assert versions[0] == versions[1] and len(set(versions)) == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def other(): pass", "cannot be imported"),
        ("def score(response): pass", r"takes \(response, target\)"),
        ("score = 3", "must be a function"),
        ("def score(r, t): return 1 / 0", "failed on question q7: ZeroDivisionError"),
        ("def score(r, t): pass", "gave None"),
        ("def score(r, t): return 'yes'", "gave 'yes'"),
        ("def score(r, t): return float('nan')", "gave nan"),
        ("def score(r, t): return {'right': 1}", "dict with 'score'"),
    ],
)
def test_a_faulty_function_is_named_and_never_scored(custom, source, message):
    with pytest.raises(UserError, match=message):
        custom(source).grade([Reply(QUESTION, "yes")])
