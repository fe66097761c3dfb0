import json
import random

import pytest

from coupled.graders.instructions import prose
from coupled.graders.instructions.checks import CHECKS
from coupled.graders.instructions.grader import verdicts
from coupled.graders.protocol import Grade, Reply
from coupled.graders.registry import check_questions, make_grader
from coupled.records.errors import UserError
from coupled.records.question import Question

ENGLISH, GERMAN = "the weather is very fine this morning", "das wetter ist heute morgen sehr schön"

# Each instruction's arguments, a reply that follows it, and one that does not.
EXAMPLES = {
    "keywords:existence": ({"keywords": ["C++", "cat"]}, "A Cat likes c++", "A cat likes C"),
    "keywords:frequency": ({"keyword": "a.b", "relation": "at least", "frequency": 2}, "a.b A.B", "a.b axb"),
    "keywords:forbidden_words": ({"forbidden_words": ["cat"]}, "a category", "a Cat."),
    "keywords:letter_frequency": (
        {"letter": "#", "let_relation": "less than", "let_frequency": 2.0},
        "#a",
        "#a #b",
    ),
    "language:response_language": ({"language": "de"}, GERMAN, ENGLISH),
    "length_constraints:number_sentences": (
        {"relation": "less than", "num_sentences": 3},
        "Dr. J. Smith paid 3.50 in the U.S. today. Was it much?",
        'One. "Two!" Three',
    ),
    "length_constraints:number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb", "a\n***\n***\nb"),
    "length_constraints:number_words": ({"relation": "at least", "num_words": 3}, "a b c", "a - b"),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "then"},
        'a\n\n"Then, b',
        "then\n\nthence",
    ),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a] [b\n]"),
    "detectable_content:postscript": ({"postscript_marker": "P.S."}, "a\np. s. b", "a\nPASS"),
    "detectable_format:number_bullet_lists": ({"num_bullets": 2}, "**a**\n* b\n - c", "* a\n* b\n* c"),
    "detectable_format:constrained_response": ({}, "My answer is no.", "No."),
    "detectable_format:number_highlighted_sections": ({"num_highlights": 2}, "*a* **b**", "*a* * *"),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Day", "num_sections": 2},
        "Day 1 Day 2",
        "Day 1",
    ),
    "detectable_format:json_format": ({}, '```json\n{"a": 1}\n```', "[" * 100_000),
    "detectable_format:title": ({}, "<<A>>\nb", "<< >>"),
    "combination:two_responses": ({}, "a\n******\nb", "a\n******\na"),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi."}, "say hi. Hi", "Hi. Say hi."),
    "startend:end_checker": ({"end_phrase": "Bye."}, '"So bye."\n', "Bye. Now"),
    "startend:quotation": ({}, ' "a" ', '"'),
    "change_case:capital_word_frequency": (
        {"capital_relation": "at least", "capital_frequency": 2},
        "AB,CD",
        "AB-CD e",
    ),
    "change_case:english_capital": ({}, ENGLISH.upper(), ENGLISH.title()),
    "change_case:english_lowercase": ({}, ENGLISH, GERMAN),
    "punctuation:no_comma": ({}, "a b", "a, b"),
}


def question(*instructions):
    kinds, arguments = map(list, zip(*instructions, strict=True))
    return Question("q", "", meta={"instruction_id_list": kinds, "kwargs": arguments})


@pytest.mark.parametrize("kind", CHECKS)
def test_each_instruction_can_be_followed_and_missed(kind):
    arguments, follows, misses = EXAMPLES[kind]
    asked = question((kind, {"unused": None, **arguments}))
    assert [verdicts(asked, text)[0] for text in (follows, misses, " ")] == [[True], [False], [False]]


def test_loose_grading_forgives_a_preamble_and_thinking_never_counts():
    asked = question(("startend:quotation", {}), ("punctuation:no_comma", None))
    texts = ['Sure:\n**"Hi"**', '<think>well, now</think>\n"Hi"', '<think>"Hi"']
    counts = ("loose", "instructions", "followed_strict", "followed_loose")
    assert make_grader({"name": "instructions"}).grade([Reply(asked, text) for text in texts]) == [
        Grade("missed startend:quotation", 0, dict(zip(counts, (1, 2, 1, 2), strict=True))),
        Grade("followed", 1, dict(zip(counts, (1, 2, 2, 2), strict=True))),
        Grade(None, 0, dict(zip(counts, (0, 2, 0, 0), strict=True))),
    ]


@pytest.mark.parametrize(
    "instruction",
    [
        ("keywords:rhyme", {}),
        ("length_constraints:number_words", {"relation": "at least"}),
        ("length_constraints:number_words", {"relation": "about", "num_words": 3}),
        ("language:response_language", {"language": "German"}),
        ("keywords:existence", {"keywords": "cat"}),
    ],
)
def test_an_argument_is_never_made_up(instruction):
    with pytest.raises(UserError, match=instruction[0]):
        check_questions({"name": "instructions"}, [question(instruction)])


def test_a_text_on_the_edge_of_two_languages_always_gets_the_same_one():
    texts = ["Otec matka syn", "la casa roja la porta", "hotel radio taxi"]
    seen = set()
    for seed in range(12):
        random.Random(seed).shuffle(texts)
        prose._language.cache_clear()
        seen |= {(text, prose._language(text)) for text in texts}
    assert len(seen) == 3


def test_the_reference_verdicts_are_reproduced(real_data):
    def by_key(name):
        lines = real_data(f"ifeval/{name}.jsonl").read_text().rstrip("\n").split("\n")
        return {row["key"]: row for row in map(json.loads, lines)}

    responses, reference = by_key("gpt4-responses"), by_key("gpt4-verdicts")
    differ = [
        key
        for key, row in by_key("input").items()
        if verdicts(Question("q", "", meta=row), responses[key]["response"])
        != (reference[key]["strict"], reference[key]["loose"])
    ]
    assert differ == [1122, 1129]  # the reference has no verdict on counting "#" and "!"
