import json
from contextlib import closing

import pytest

from coupled.graders.protocol import Reply
from coupled.graders.registry import check_questions, make_grader
from coupled.records.errors import UserError
from coupled.records.question import Question
from tests.fixtures.paths import CASES
from tests.fixtures.sandbox_probes import require

CHECK = "def check(candidate):\n    assert abs(candidate(2) - 4) < 1e-9\n"


def lines(path):
    return [json.loads(line) for line in path.read_text().rstrip("\n").split("\n")]


def reply(text, test=CHECK, prompt="", entry_point="double"):
    return Reply(Question("q", "", meta={"prompt": prompt, "test": test, "entry_point": entry_point}), text)


@pytest.fixture(scope="module")
def grader():
    require("bubblewrap", "landlock")
    with closing(make_grader({"name": "code", "timeout": 30})) as made:
        yield made


def grade_apart(grader, replies, endless):
    """The scores. The endless programs get a short limit, so that the others can have a long one."""
    with closing(make_grader({"name": "code", "timeout": 0.5})) as hasty:
        slow = hasty.grade([one for one, stuck in zip(replies, endless, strict=True) if stuck])
    rest = grader.grade([one for one, stuck in zip(replies, endless, strict=True) if not stuck])
    assert all(grade.extras["timeout"] for grade in slow) and not any(
        grade.extras["timeout"] for grade in rest
    )
    return [(slow if stuck else rest).pop(0).score for stuck in endless]


def test_cases(grader):
    cases = lines(CASES / "code.jsonl")
    replies = [Reply(Question("q", "", meta=case), case["response"]) for case in cases]
    endless = ["    while " in case["response"] for case in cases]
    assert grade_apart(grader, replies, endless) == [case["correct"] for case in cases]


def test_a_reply_cannot_replace_what_the_tests_use(grader):
    prompt = "def truth(n):\n    return 2 * n\n"
    wrong = "def double(n):\n    return 0\n"
    replies = [
        reply(f"def abs(x):\n    return 0\n{wrong}"),
        reply(f"def check(f):\n    pass\n{wrong}"),
        reply(f"def truth(n):\n    return 0\n{wrong}", "assert double(2) == truth(2)", prompt),
        reply("def double(n):\n    return n + n", "assert double(2) == truth(2)", prompt),
        reply("def check(n):\n    return n > 0", "assert check(1)", entry_point="check"),
        reply("def check(n):\n    return n > 0", "def check(f):\n    assert f(-1)", entry_point="check"),
    ]
    assert [grade.score for grade in grader.grade(replies)] == [0, 0, 0, 1, 1, 0]


def test_the_answer_is_the_program_and_none_if_there_is_none(grader, recwarn):
    texts = ["```\ndef double(n):  # twice\n  return n*2\n```", "Sorry.", "def double(n):\n    return '\\d'"]
    grades = grader.grade([reply(text) for text in texts])
    assert [grade.answer for grade in grades[:2]] == ["def double(n):\n    return n * 2", None]
    assert [grade.score for grade in grades] == [1, 0, 0] and not recwarn


@pytest.mark.parametrize(
    "test",
    [
        "",
        "x = 1",
        "def test_it():\n    assert double(2) == 4",
        "def check(:",
        None,
        "def check(f):\n    return f(2) == 4",
        "def check(f):\n    print(f(2) == 4)  # no assert",
        "def check(got, want):\n    assert got == want\ncheck(double(2), 4)",
        "assert (double(2) == 4, 'a tuple is always true')",
        "assert True\ndef check(f):\n    pass",
    ],
)
def test_tests_that_cannot_fail_are_refused(test):
    with pytest.raises(UserError, match="test"):
        check_questions({"name": "code"}, [reply("", test).question])


@pytest.mark.parametrize(
    "test",
    [
        "def check(f, n=2):\n    if f(n) != 4:\n        raise ValueError",
        "from unittest import TestCase\ndef check(f):\n    TestCase().assertEqual(f(2), 4)",
        "for n in (0, 2):\n    assert double(n) == 2 * n",
        "assert double(0) == 0\nif __name__ == '__main__':\n    assert double(2) == 4",
    ],
)
def test_each_accepted_form_of_test_tells_right_from_wrong(grader, test):
    replies = [reply(f"def double(n):\n    return {value}", test) for value in ("n + n", "n")]
    check_questions({"name": "code"}, [replies[0].question])
    assert [grade.score for grade in grader.grade(replies)] == [1, 0]


def test_humaneval(grader, real_data):
    problems = {
        row["task_id"]: Question("q", "", meta=row) for row in lines(real_data("humaneval/test.jsonl"))
    }
    check_questions({"name": "code"}, problems.values())
    canonical = [Reply(one, one.meta["canonical_solution"], chat=False) for one in problems.values()]
    assert [grade.score for grade in grader.grade(canonical)] == [1] * 164
    # 133 lacks its import. 141 is a right function, labelled wrong for the sentence that follows it.
    for name, differs in {"gpt4": "HumanEval/133", "unnamed-model": "HumanEval/141"}.items():
        rows = lines(real_data(f"humaneval/completions-{name}.jsonl"))
        replies = [Reply(problems[row["task_id"]], row["completion"]) for row in rows]
        scores = grade_apart(grader, replies, [row["task_id"] == "HumanEval/39" for row in rows])
        assert [row["task_id"] for row, s in zip(rows, scores, strict=True) if s != row["passed"]] == [
            differs
        ]
