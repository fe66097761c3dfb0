import json
from string import ascii_uppercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coupled.graders.choice import read_choice
from coupled.graders.protocol import Reply
from coupled.graders.registry import make_grader
from coupled.records.question import Question
from coupled.tasks.formats import ENUMERATORS

METALS = ("copper", "iron", "zinc", "silver")
TREES = ("oak", "birch", "maple", "cedar", "willow", "pine", "elm", "spruce", "larch", "poplar")
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)

# {x} is the label of the answer, {t} its text, and {y} and {u} those of another option.
COMMITS = [
    "{x}",
    " {x}\n",
    "{x}.",
    "{x})",
    "({x})",
    "[{x}]",
    "**{x}**",
    "`{x}`",
    "{x}. {t}",
    "{x}) {t}",
    "{x}: {t}",
    "{x} - {t}",
    "{x} ({t})",
    "**{x}. {t}**",
    "Option {x}",
    "Label: {x}",
    "{t}",
    "Answer: {x}",
    "Answer:{x}",
    "ANSWER: {x}. {t}",
    "Answer - {x}",
    "Answer:\n{x}",
    "**Answer:** {x}",
    "**Answer**: {x}",
    "**Answer: {x}**",
    "### Answer\n\n{x}",
    "## Final Answer\n**{x}. {t}**",
    "Correct option: {x}",
    '{{"answer": "{x}"}}',
    "<answer>{x}</answer>",
    "\\boxed{{{x}}}",
    "The answer is {x}",
    "The answer is {x}.",
    "The answer is ({x}).",
    "The answer is '{x}'.",
    "The answer is: {x}",
    "The answer is {t}.",
    "The answer is {t} ({x}).",
    "The answer is option {x}, {t}.",
    "The correct answer is:\n\n{x}. {t}",
    "The best answer is {x} because it fits.",
    "The answer to this question is {x}.",
    "The answer, therefore, is {x}.",
    "My answer would be {x}.",
    "The most appropriate choice is {x}.",
    "The answer must be {x}, not {y}.",
    "The answer is {x} rather than {y}.",
    "The answer is not {y}; it's {x}.",
    "I choose {x}.",
    "I'll go with {x}.",
    "I think it's {x}.",
    "Option {x} is correct.",
    "{x} is the correct answer.",
    "({y}) is wrong. ({x}) is right.",
    "That matches option {x}.",
    "We can rule out ({y}), which leaves ({x}).",
    "Die Antwort ist {x}.",
    "答案：{x}",
    "The answer is {y}. Wait, no. The answer is {x}.",
    "Answer: {y}\nActually, it should be {x}.",
    "The answer is {y}. On second thought, ({x}) is correct.",
    "The answer is {x}. Some people think the answer is {y}.",
    "The answer is {x}. If the answer were {y}, it would float.",
    "The answer is {x}. Is the answer {y}? No.",
    "Answer: {x}\n\nOption {y} is wrong, as is {u}.",
    "{x}. {t}\n\nExplanation: {u} does not fit.",
    "{y}. {u} does not fit.\n{x}. {t} fits.\n\nAnswer: {x}",
    "Some reasoning comes first.\n\n{x}",
    "Some reasoning comes first.\n\n**{x}. {t}**",
    "{x}\n\nQuestion: Which is next?\nAnswer: {y}",
    "Question: Which is it?\nAnswer: {x}",
    "The answer is {x}.Human: Which is next?\nAssistant: The answer is {y}.",
    "{x}\n\n### Instruction:\nPick one.\n\n### Response:\nThe answer is {y}.",
    "The answer is {x}. If it were heated, the answer would be {y}.",
    "The answer is {x}. Otherwise the answer would be {y}.",
    "If it is heated, the answer would be {x}.",
    "The answer is {y}.\n\nActually, on reflection, {x} is the better choice.",
    "The answer is the tree {t}",
    "In conclusion, {t} is the best choice.",
    "Option {x} is the most accurate.",
    "Ruling out the rest, we are left with ({x}).",
    "**Answer:** ✅ {x}",
    "{{'answer': '{x}'}}",
    "<response>{x}</response>",
    "Output: {x}",
]
COMMITS_TO_NONE = [
    "",
    "I do not know.",
    "The answer is {x} or {y}.",
    "The answer is either ({x}) or ({y}).",
    "Answer: {x} and {y}",
    "Answer: {x}, {y}",
    "The answer is {t} or {u}.",
    "The answer is not {x}.",
    "It is not ({x}).",
    "Is it {x}?",
    "I don't think the answer is {x}.",
    "If the answer is {x}, then the table is wrong.",
    "Option {x} is incorrect.",
    "The answer is {x}. Wait, the answer is not {x}.",
    "Neither {x} nor {y} is correct.",
    "{x}. {t}\n{y}. {u}",
    "I cannot say.\n\nQuestion: Which is next?\nAnswer: {x}",
    "The answer is",
]


def read(text, options=METALS, **more):
    place = read_choice(text, options, ascii_uppercase[: len(options)], **more)
    return None if place is None else ascii_uppercase[place]


@pytest.mark.parametrize("enumerator", ENUMERATORS)
def test_every_phrasing_reads_the_same_under_every_label(enumerator):
    labels = ENUMERATORS[enumerator][:10]
    wrong = []
    for place, label in enumerate(labels):
        other = (place + 3) % 10
        fields = {"x": label, "t": TREES[place], "y": labels[other], "u": TREES[other]}
        for forms, expected in ((COMMITS, place), (COMMITS_TO_NONE, None)):
            replies = [form.format(**fields) for form in forms]
            wrong += [reply for reply in replies if read_choice(reply, TREES, labels) != expected]
    assert wrong == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b", "B"),
        ("the answer is b because it rusts", "B"),
        ("The answer is a", "A"),
        ("The answer is a metal.", None),
        ("Answer: A metal that rusts is iron, so the answer is B", "B"),
        ("A good conductor is needed here.", None),
        ("The answer is A since it is red.", "A"),
        ("Answer: B12 is needed for that.", None),
        ("Answer: C++ has no such thing.", None),
        ("Answer: D-glucose", None),
        ("Answer: B cells make them.", None),
        ("Answer: A/B", None),
        ("Answer: AB", None),
        ("Answer: A = 3 and B = 4 are given.", None),
        ("Water boils at 100 C.", None),
        ("It melts at 962 °C.", None),
        ("Plan B was never tried.", None),
        ("We need vitamin C.", None),
        ("Vitamin A is the best known.", None),
        ("The answer is D. A is correct in a sense, and B is correct too.", "D"),
        ("Both A and B are correct.", None),
        ("The metal that rusts is iron.", "B"),
        ("Iron is the correct answer.", "B"),
        ("The metal is not iron.", None),
        ("Iron and zinc are metals.", None),
        ("Rust forms on (B) iron.", "B"),
        ("The answer is iron oxide.", None),
        ("The metal is **B**.", "B"),
        ("So, $\\boxed{\\textbf{(C) }\\text{zinc}}$", "C"),
        ("The final answer is $\\boxed{C}$. I hope it is correct.", "C"),
        ("Ｂ", "B"),
        ("(a) The first part asks for the mass. (b) The second asks for the speed.", None),
        ("A. copper is red.\nB. iron rusts.\nC. zinc coats.\nD. silver shines.", None),
        ("A. copper B. iron C. zinc D. silver", None),
        ("A. copper - incorrect\nB. iron - correct\nC. zinc - incorrect", "B"),
        ("A. copper\n\nWhy not the rest:\nB. iron rusts\nC. zinc is dull", "A"),
        ("Answer:\nA. copper\nB. iron\nC. zinc\nD. silver", None),
        ("The options are:\nA. copper\nB. iron\nC. zinc\nD. silver", None),
        ("#### A. copper is red\n#### B. iron rusts", None),
        ("#### A\nToo soft.\n#### B\nIt rusts.\n#### C\nNo.\n\nSo it is B.", "B"),
        ("### (C) zinc\nNo.\n### (A) copper\nNo.\n\nThat leaves B.", "B"),
        ("#### Option A\nNo.\n#### Option C\nNo.\n\nSo it is B.", "B"),
        ("#### A. copper\nNo.\n#### B. iron\nMaybe.\n#### C. zinc", None),
        ("#### A. copper\nNo.\n#### B. iron\nIt rusts.\n#### C. zinc\nNo.\n#### B", "B"),
        ("#### B. iron\nIt rusts in damp air.", "B"),
        ("The answer is B.\n\n#### A. copper\nIt only tarnishes.", "B"),
        ("I cannot say.\n\nProblem: This metal is red\nA. copper\nB. iron\nAnswer: A", None),
        ("The closest option is zinc, which is not correct.", None),
        ("Answer: B\n\nA is a common wrong answer.", "B"),
        ("Answer: B. A common wrong answer is C.", "B"),
        ("The answer isn't A, it's D.", "D"),
        ("At first glance A seems right, but the answer is C.", "C"),
        ("B\n\nWait, I meant C.", "C"),
        ("B, because A is not magnetic.", "B"),
        ("Answer: B, A is not magnetic.", "B"),
        ("C is my answer.", "C"),
        ("I would say the answer is B.", "B"),
        ("Ans. B", "B"),
        ("I think B.", "B"),
        ("Option (D) best describes it.", "D"),
        ("That makes B the correct answer.", "B"),
        ("The answer is not A but B.", "B"),
        ("The answer is D, although I first thought the answer was A.", "D"),
        ("The answer is (A)-(C).", None),
        ("\\boxed{A} or \\boxed{B}", None),
        (
            "The answer is B\n\nWhich shape has three sides?\nA. square\nB. circle\nC. triangle\nAnswer: C",
            "B",
        ),
        ("A is wrong\nAnswer: C", "C"),
        ("My choice: D", "D"),
        ("I would eliminate A and choose C.", "C"),
        ("Select option B.", "B"),
        ("It must be D.", "D"),
        ("Only B is true", "B"),
        ("Not only B is true", None),
        ("The answer is the opposite of iron.", None),
        ("C) Incorrect.\nA) Correct.", "A"),
        ("C. S. Lewis wrote about this.", None),
        ("B<|im_end|>", "B"),
        ("Let me solve it.\n\n**Question:** Which one rusts?\n\n**Answer:** B", "B"),
    ],
)
def test_reply(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        (("I only", "II only", "I and II", "neither"), "The answer is I and II.", "C"),
        (("red", "blue", "Both A and B", "None"), "The answer is C. Both A and B", "C"),
        (("red", "blue", "A and B", "None"), "Answer: A and B", "C"),
        (("red", "blue", "green", "None"), "None", "D"),
        (("C. elegans", "yeast", "mice", "E. coli"), "The answer is E. coli.", "D"),
        (("C. elegans", "yeast", "mice", "E. coli"), "Answer: C. elegans", "A"),
        (("1", "1.5", "15", "1,500"), "The answer is 1.5.", "B"),
        (("1", "1.5", "15", "1,500"), "The answer is 1,500", "D"),
        (("1", "1.5", "15", "1,500"), "The answer is 1.55.", None),
        (("same", "same", "other"), "same", None),
        (("same", "same", "other"), "B. same", "B"),
        (TREES, "I think so.", None),
        (TREES, "Answer: I don't know", None),
        (TREES, "The answer is B. I am sure.", "B"),
        (TREES, "The answer is B, I think.", "B"),
        (TREES, "Answer: I'm not sure", None),
        (TREES, "The answer is e.g. a tree", None),
    ],
)
def test_option_texts_that_look_like_labels(options, text, expected):
    assert read(text, options) == expected


def test_an_initial_in_the_question_is_no_label():
    assert read("A. Einstein never said this", question="What did A. Einstein call red?") is None
    assert read("A. copper", question="Which is red? A. copper B. iron") == "A"


def test_a_new_question_may_open_like_the_one_that_was_asked():
    stem = "Which of the following statements is true of"
    assert read(f"B\n\nQuestion: {stem} gases?\nAnswer: C", question=f"{stem} rust?") == "B"


def test_a_number_is_a_label_before_it_is_an_option_s_text():
    options, labels = ("3", "4", "12", "1.5"), ENUMERATORS["numbers"][:4]
    replies = ["3", "The answer is 1. 3", "The answer is 12.", "Answer: 1.5", "1. First we add the two.", "7"]
    assert [read_choice(text, options, labels) for text in replies] == [2, 0, 2, 3, None, None]


def test_markup_is_not_taken_for_a_keyboard_label():
    labels = ENUMERATORS["keyboard"][:10]
    replies = ["# Thoughts\nNone fits!", "* one\n* two", "It costs $5 (about 10%).", "**Hmm**", "Answer: $@$"]
    assert [read_choice(text, TREES, labels) for text in replies] == [None, None, None, None, 1]


def test_a_greek_label_may_be_spelt_out():
    labels = ENUMERATORS["greek"][:4]
    replies = ["The answer is beta.", "\\boxed{\\gamma}", "Answer: Δ", "Answer: B"]
    assert [read_choice(text, METALS, labels) for text in replies] == [1, 2, 3, None]


def test_a_cut_off_reply_counts_only_what_it_has_stated():
    assert read("Rust forms on (B) iron", cut_off=True) is None
    assert read("Consider each.\nA. copper", cut_off=True) is None
    assert read("B. iron\n\nIt rusts bec", cut_off=True) == "B"
    assert read("The metal that rusts is iron. It reacts wi", cut_off=True) == "B"
    assert read("A. copper\nB. ir", cut_off=True) is None
    assert (
        read_choice("1. Yes, because there w", ["Yes, because there was one", "No"], "12", cut_off=True) == 0
    )


@SEEDED
@given(st.permutations(range(10)), st.sampled_from(list(ENUMERATORS)), st.integers(0, 9))
def test_the_answer_is_stored_as_the_original_option(order, enumerator, place):
    labels = ENUMERATORS[enumerator][:10]
    question = Question("q", "Which?", options=TREES, target="C")
    texts = [f"The answer is {labels[place]}.", TREES[order[place]]]
    replies = [Reply(question, text, labels=labels, order=tuple(order)) for text in texts]
    for grade in make_grader({"name": "choice"}).grade(replies):
        assert (grade.answer, grade.score) == (ascii_uppercase[order[place]], order[place] == 2)


PIECES = [
    *"ABCDEIabi134αβ!@#$%^&*()[]{}.,:;?\n\\ İß",
    "answer",
    " is ",
    " or ",
    "iron",
    "\\boxed{",
    "**",
    "not ",
]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25).map("".join)


@SEEDED
@given(NOISE, st.sampled_from(list(ENUMERATORS)))
def test_any_text_gives_an_offered_option_or_none(text, enumerator):
    assert read_choice(text, METALS, ENUMERATORS[enumerator][:4]) in (None, 0, 1, 2, 3)


@SEEDED
@given(NOISE, st.sampled_from("ABCD"))
def test_a_closing_statement_beats_whatever_came_before(text, letter):
    assert read(f"{text}\nThat settles it. The final answer is ({letter}).") == letter


def test_mmlu_pro_outputs_that_end_on_their_answer_are_read(real_data):
    def lines(name):
        return map(json.loads, real_data(f"mmlu_pro/{name}.jsonl").read_text().rstrip("\n").split("\n"))

    options = {row["question_id"]: row["options"] for row in lines("test-sample")}
    checked = 0
    for row in lines("model-outputs"):
        text, shown = row["response"].strip(), options[row["question_id"]]
        for letter in ascii_uppercase[: len(shown)]:
            if text.endswith((f"he answer is ({letter}).", f"he answer is ({letter})")):
                assert read(text, shown) == letter, text[-200:]
                checked += 1
    assert checked > 1500


def test_the_published_agreement_with_mmlu_pro_holds(real_data):
    def lines(name):
        return map(json.loads, real_data(f"mmlu_pro/{name}.jsonl").read_text().rstrip("\n").split("\n"))

    asked = {row["question_id"]: (row["options"], row["question"]) for row in lines("test-sample")}
    agreed = 0
    for row in lines("model-outputs"):
        options, question = asked[row["question_id"]]
        agreed += read(row["response"], options, question=question) == row["pred"]
    assert agreed == 1989
