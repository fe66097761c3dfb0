import pytest

from coupled.graders.protocol import Grade, Reply
from coupled.graders.registry import make_grader
from coupled.records.question import Question


def grade(text, target, **spec):
    return make_grader(spec).grade([Reply(Question("q", "Which?", target=target), text)])[0]


@pytest.mark.parametrize(
    "text",
    [
        "New York",
        " new  york.\n",
        '**"New York"**',
        "<think>Boston?</think>New York",
        "It is large. The answer is **New York**.",
        "**Answer:** New York\nIt is large.",
        "**Answer: New York**",
        "\\boxed{\\text{New York}}",
        "New York\n\nQuestion: And in France?\nAnswer: Paris",
    ],
)
def test_text_is_the_whole_reply_or_its_stated_answer(text):
    assert grade(text, "New York", name="text") == Grade("new york", 1)


@pytest.mark.parametrize(
    ("text", "target"),
    [("Not New York", "New York"), ("York", "New York"), ("C", "C++"), ("7", "007"), ("", "")],
)
def test_a_part_of_the_text_is_no_match(text, target):
    assert grade(text, target, name="text").score == 0


def test_case_can_count():
    assert grade("CO", "Co", name="text", ignore_case=False) == Grade("CO", 0)


def test_regex_compares_the_group_of_the_last_match():
    spec = {"name": "regex", "pattern": r"^mood: (\w+)"}
    assert grade("mood: sad\nmood: glad", "glad", **spec) == Grade("glad", 1)
    assert grade("mood: glad\nmood: sad", "glad", **spec) == Grade("sad", 0)
    assert grade("Mood: GLAD", "glad", **spec) == Grade(None, 0)
    assert grade("Mood: GLAD", "glad", **spec, ignore_case=True) == Grade("glad", 1)


def test_regex_with_no_target_asks_only_for_a_match():
    assert [grade(text, None, name="regex", pattern=r"\d*").score for text in ("a 12 b", "none")] == [1, 0]


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("Yes", "true", Grade("true", 1)),
        ("**No**, that is not true.", "False", Grade("false", 1)),
        ("No - it has no wings.", "True", Grade("false", 0)),
        ("It flies, so the answer is true.", "yes", Grade("yes", 1)),
        ("Yes. Wait, it is extinct. Answer: No", "False", Grade("false", 1)),
        ("No one knows.", "False", Grade("no one knows", 0)),
        ("Yes and no.", "True", Grade("yes and no", 0)),
        ("Yes, or no.", "True", Grade("yes, or no", 0)),
        ("Yes. Sorry, it does not.", "True", Grade("yes. sorry, it does not", 0)),
        ("Yes", "Paris", Grade("yes", 0)),
    ],
)
def test_yes_and_no_stand_for_true_and_false(text, target, expected):
    assert grade(text, target, name="text") == expected


def test_a_heading_is_no_stated_answer():
    assert grade("Answer: Paris\n\n#### Why not Lyon\nIt is smaller.", "Paris", name="text").score == 1
