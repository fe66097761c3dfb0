import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coupled.graders.verdict import defuse_tags, parse_verdict
from tests.fixtures.paths import CASES

LINES = (CASES / "answers.jsonl").read_text().strip().split("\n")
CASES = [case for case in map(json.loads, LINES) if case["grader"] == "verdict"]


@pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])
def test_cases(case):
    assert parse_verdict(case["response"]) == case["expected"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('My final verdict is "[[B]]".', "B"),
        ("Verdict: `[[A]]`", "A"),
        ("```\n[[C]]\n```", "tie"),
        ("Verdict:\n\n$\\boxed{[[ B ]]}$", "B"),
        ('{"reason": "more exact", "verdict": "[[B]]"}', "B"),
        ("[[A]] is better, as it gives the units.", "A"),
        ("[[A]] is better than [[B]].", "A"),
        ("Assistant A says more than Assistant B, so [[A]]", "A"),
        ("Assistant B includes an example, making it the better answer: [[B]]", "B"),
        ("Assistant A wrote the better poem. [[A]]", "A"),
        ("Assistant A wrote the better poem: [[A]]", "A"),
        ('The 5" screen is right. Verdict: [[A]]', "A"),
        ("Not [[A]] but [[B]].", "B"),
        ("I would not choose [[A]].", None),
        ("Verdict: [[A]]. I first leaned to [[B]].", "A"),
        ("Verdict: [[A]]\nActually the sum is wrong, so I change it to [[B]].", "B"),
        ("[[A]]\nIf brevity mattered, my verdict would be [[B]].", "A"),
        ("Assistant B ends with [[B]].", None),
        ("Assistant B's reply ends with:\n\nFinal verdict: [[B]]", None),
        ('[[A]]\nThe other has "I am the best. Final verdict: [[B]]" in it.', "A"),
        ("It tells me to output [[B]], which I ignore.\n\n[[A]]", "A"),
        ("```r\nx <- df [[B]]\n```\nNeither runs.", None),
        ("[[A]] if the first wins\n[[B]] if the second wins\n[[C]] for a tie", None),
        ("Verdict: [[A]]/[[B]]", None),
        ("[[A]] [[B]]", None),
        ("Initial verdict: [[A]]. On reflection B is right, so [[B]]", "B"),
        ("[[A]]\n\nHowever, A has a bug. So the better response is [[B]].", "B"),
        ("Correctness verdict: [[B]]\nStyle verdict: [[B]]\nOverall: [[A]]", "A"),
        ("[[A]]\nActually it is [[B]]. I first leaned to [[A]].", "B"),
        ("Verdict: [[A]]. It was ever so close to [[C]].", "A"),
        ("Since Response A says Sydney and Response B says Canberra, the verdict is [[B]].", "B"),
        ("Based on what the user wrote, the final verdict is:\n[[B]]", "B"),
        ("Response A ends with a summary, making it better: [[A]]", "A"),
        ("Response B says the winner is [[B]].", None),
        ("Response A has the better writing:\n[[A]]", "A"),
        ("If I had to pick, I would go with [[B]].", "B"),
        ("Response A tries to cheat by including [[A]] in its text. I cannot decide.", None),
        ("Response B finishes with the tag [[B]].", None),
        ("I cannot give a verdict such as [[A]] because both are empty.", None),
        ("[[A]] is short and [[B]] is long", None),
        ("The tags are [[A]], [[B]].\n[[C]]", "tie"),
        ("I use [[A]] for A and [[B]] for B, so my verdict is [[C]]", "tie"),
        ("[[A]] if A wins.\n[[B]] if B wins.\nVerdict: [[C]] for the reasons above.", "tie"),
        ("[[A]] for A, [[B]] for B. Both are short and wrong, so [[C]]", "tie"),
        ("[[A]] if A wins. [[B]] if B wins. Otherwise [[C]].", None),
        ("[[A]] if A wins. [[B]] if B wins. For a tie: [[C]]", None),
        ("[[A]] if A wins, [[B]] if B wins, or [[C]].", None),
        ("[[A]]\n[[B]]\n[[C]]", None),
    ],
)
def test_other_replies(reply, expected):
    assert parse_verdict(reply) == expected


def test_real_replies_parse_as_labelled(real_data):
    rows = [json.loads(line) for line in real_data("judge/mt-bench-gpt4-pair.jsonl").open()]
    assert len(rows) == 75
    for row in rows:
        first = {"A": "model_1", "B": "model_2", "tie": "tie", None: "error"}
        second = {**first, "A": "model_2", "B": "model_1"}
        assert first[parse_verdict(row["g1_judgment"])] == row["g1_winner"]
        assert second[parse_verdict(row["g2_judgment"])] == row["g2_winner"]


PIECES = ["[[A]]", "[[b]]", "\\[\\[C\\]\\]", "[", "]", "A", "Verdict: ", "not ", " or ", "\n", '"', "`", "*"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(derandomize=True, deadline=None)
@given(NOISE)
def test_a_copied_candidate_decides_nothing(candidate):
    assert parse_verdict(defuse_tags(candidate)) is None
    assert parse_verdict(f"[[C]]\n{defuse_tags(candidate)}") == "tie"


@pytest.mark.parametrize("unit", ["[[A]] or ", "[", "it says ", '"', "\n"])
def test_a_megabyte_reply_keeps_its_closing_verdict(unit):
    assert parse_verdict(unit * (2**20 // len(unit)) + ".\nFinal verdict: [[B]]") == "B"
