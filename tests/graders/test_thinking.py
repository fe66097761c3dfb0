import pytest

from coupled.graders.protocol import Grade, Reply
from coupled.graders.registry import make_grader
from coupled.graders.thinking import strip_thinking
from coupled.records.errors import collect_notes
from coupled.records.question import Question


@pytest.mark.parametrize(
    ("text", "opened", "expected"),
    [
        ("  plain\n", False, "  plain\n"),
        ("<think>draft</think>\n\nreply", False, "reply"),
        ("<Thinking>a</Thinking>one <think>b</think>two", False, "one two"),
        ("[THINK]draft[/THINK] reply", False, " reply"),
        ("draft</think>\n    return 1", False, "    return 1"),
        ("draft</think>reply", True, "reply"),
        ("<think>a</think>draft</think>reply", False, "reply"),
        ("<think>a<think>b</think>", False, ""),
        ("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", False, "b"),
        ("<|channel|>analysis<|message|>draft", False, None),
        ("<|START_THINKING|>a<|END_THINKING|><|START_RESPONSE|>b<|END_RESPONSE|>", False, "b"),
        ("<|begin_of_thought|>a<|end_of_thought|><|begin_of_solution|>b<|end_of_solution|>", False, "b"),
        ("<scratchpad>draft</scratchpad>reply", False, "reply"),
        ("<think>draft", False, None),
        ("<think>a</think>reply<think>more", False, None),
        ("draft", True, None),
        ("<|channel>thought\ndraft<channel|>reply", False, "reply"),
        ("<|channel>thought\ndraft", False, None),
        ("<|channel|>analysis", False, None),
        (
            "<|channel|>commentary<|message|>a<|end|><|channel|>final <|constrain|>json<|message|>b",
            False,
            "b",
        ),
        ("analysisWe add.assistantfinal4", False, "4"),
        ("analysisWe think the answer is 4", False, None),
        ("analysis of variance", False, "analysis of variance"),
        ("analysisResult = 4", False, "analysisResult = 4"),
    ],
)
def test_only_what_follows_finished_thinking_is_kept(text, opened, expected):
    assert strip_thinking(text, opened) == expected


@pytest.mark.parametrize("spec", [{"name": "number"}, {"_target_": "operator.contains"}])
def test_a_thought_channel_that_lost_its_marks_gets_no_score(spec):
    question = Question("q", "", target="18")
    with collect_notes() as notes:
        grades = make_grader(spec).grade([Reply(question, "thought\nThe answer is 18. No.There are 20.")])
    assert grades == [Grade(None, None)] and "Generate them again" in notes[0]


def test_the_word_thought_can_be_an_answer():
    replies = [Reply(Question("q", "", target="thought"), "thought\nAnswer: thought")]
    replies += [Reply(Question("q", "", target="idea"), text) for text in ("thought\n", "thought\n\nIt is.")]
    assert [grade.score for grade in make_grader({"name": "text"}).grade(replies)] == [1, 0, 0]
