import pytest

from coupled.graders.thinking import strip_thinking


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
    ],
)
def test_only_what_follows_finished_thinking_is_kept(text, opened, expected):
    assert strip_thinking(text, opened) == expected
