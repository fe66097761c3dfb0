import json
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coupled.graders.number import parse_target, read_number
from coupled.graders.quantities import format_number

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def read(text, **more):
    value = read_number(text, **more)
    return None if value is None else format_number(value)


SPELLINGS = {
    "1,234,567.50": "1234567.5",
    "1 234 567": "1234567",
    "1'234": "1234",
    "12,34,567": "1234567",
    "1.234,50": "1234.5",
    "3,5": "3.5",
    "\\$1,\\!200": "1200",
    "$-40": "-40",
    "-£3.20": "-3.2",
    "–7": "-7",
    "negative 7": "-7",
    "minus 7": "-7",
    "-0": "0",
    "+5": "5",
    "USD 30": "30",
    "30€": "30",
    "$12$": "12",
    "$5k": "5000",
    "1.5 million": "1500000",
    "7 dozen": "7",
    "40 %": "40",
    "90°": "90",
    "90^\\circ": "90",
    "12 m^2": "12",
    "60 km/h": "60",
    "5th": "5",
    "*18*": "18",
    "１８": "18",
    "1/3": "1/3",
    "-6/8": "-0.75",
    "2½": "2.5",
    "¾": "0.75",
    "2\\frac{1}{2}": "2.5",
    "-2 1/2": "-2.5",
    "2 and 1/2": "2.5",
    "2 and a half": "2.5",
    "\\frac12": "0.5",
    "2.5e-2": "0.025",
    "2.5 × 10⁻²": "0.025",
    "10^3": "1000",
    "twenty-one": "21",
    "one hundred and five": "105",
    "two thousand three hundred": "2300",
    "three quarters": "0.75",
    "zero": "0",
    "$2.5M": "2500000",
    "3 hundred thousand": "300000",
    "5 dollars and 5 cents": "5.05",
    "2 hours 30 minutes": None,
    "0.\\overline{3}": None,
    "1/0": None,
    "3:30": None,
    "10-12": None,
    "10 to 12": None,
    "between 10 and 12": None,
    "14 or 16": None,
    "1,2,3": None,
    "1.2.3": None,
    "2\\pi": None,
    "3\\sqrt{2}": None,
    "\\frac{x}{2}": None,
    "2^x": None,
    "6 × 15": None,
    "1e999999": None,
    "9" * 5000: None,
}


@pytest.mark.parametrize("form", ["The answer is {}.", "#### {}", "So \\boxed{{{}}}", "In the end it is {}."])
def test_each_spelling_is_read_whole_or_not_at_all(form):
    assert {text[:30]: read(form.format(text)) for text in SPELLINGS} == {
        t[:30]: v for t, v in SPELLINGS.items()
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("18", "18"),
        ("18.", "18"),
        ("18\n\nShe sells 9 eggs at $2 each.", "18"),
        ("18\n\nWait, that is wrong. It is 20.", "20"),
        ("16 eggs\n16 - 7 = 9\n9 * 2 = 18", "18"),
        ("She earns **$18** a day. That is 9 eggs at $2 each.", "18"),
        ("She earns **$18**.\n\n16 - 7 = 9 eggs, at 2 each", "18"),
        ("16 - 7 = **9** eggs.\n9 * 2 = 18 dollars.", "18"),
        ("**Step 1:** 16 - 7 = 9\n**Step 2:** 9 * 2 = 18", "18"),
        ("Therefore, Tom has 30 apples after 5 days.", "30"),
        ("After 5 days, Tom has 30 apples.", "30"),
        ("So he pays $45 for 3 shirts.", "45"),
        ("He buys 3 shirts for $45.", "45"),
        ("The total is 24 (3 boxes of 8).", "24"),
        ("She has 24 because each of 3 boxes holds 8.", "24"),
        ("Since each of 3 boxes holds 8, she has 24.", "24"),
        ("We add 5 and 7, which gives 12.", "12"),
        ("5 + 7 = 12. Let me know if you need 1 more example!", "12"),
        ("5 + 7 = 12.\nCheck: 12 - 7 = 5.", "12"),
        ("20 - 5 = 15", "15"),
        ("20 -5 = 15", "15"),
        ("5 - 20 = -15", "-15"),
        ("Answer: Janet has 16 eggs. She uses 7, so 9 are left. She makes $18.", "18"),
        ("Answer: 16 - 7 = 9 eggs.\n9 * 2 = 18 dollars.", "18"),
        ("Answer:\n1. She has 16 eggs.\n2. She sells 9 for 18 dollars.", "18"),
        ("#### 1. Count the eggs\n16 - 7 = 9\n#### 2. Sell them\n9 * 2 = 18", "18"),
        ("#### Step 1\n16 - 7 = 9\n#### Step 2\n9 * 2 = 18", "18"),
        ("Final answer: She makes $18 from 9 eggs.\n\nThat took 2 steps.", "18"),
        ("**Answer:** Tom has 30 apples.", "30"),
        ("The answer is 18 dollars for 9 eggs.", "18"),
        ("The answer is 18 (9 × 2 = 18).", "18"),
        ("The answer is 18, since 9 × 2 = 18 and 16 - 7 = 9.", "18"),
        ("The answer is (2 + 3) × 4 = 20.", "20"),
        ("The answer is x = 4.", "4"),
        ("The answer is approximately 3.14.", "3.14"),
        ("The answer is 90 minutes, or 1.5 hours.", "90"),
        ("The answer is 25% or 0.25.", "25"),
        ("The answer is 1/2 or 0.5.", "0.5"),
        ("The answer is 18. I hope this answers all 3 of your questions.", "18"),
        ("The answer is 18. If the answer were 20, she would need 10 eggs.", "18"),
        ("The answer is 18. Let me recheck: 9 * 2 = 18, and 16 - 7 = 9. Yes.", "18"),
        ("The answer is 18. Wait, 16 - 7 = 9. Yes, that holds.", "18"),
        ("The answer is 18. Sorry, I meant 20.", "20"),
        ("The answer is 18. No, it should be 20.", "20"),
        ("The answer is not 12, it is 15.", "15"),
        ("The answer is not 12.", None),
        ("42 is the answer, as 6 rows hold 7.", "42"),
        ('{"answer": 42, "confidence": 0.9}', "42"),
        ("<answer>42</answer> in 3 steps", "42"),
        ("The answer is:\n\n$$42$$\n\nIt took 3 steps.", "42"),
        ("\\boxed{\\textbf{42}}", "42"),
        ("\\boxed{42\\text{ apples}}", "42"),
        ("\\boxed{6 \\times 7 = 42}", "42"),
        ("3 + 4 = 7, so \\boxed{\\text{none}}", None),
        ("She has twelve apples.", "12"),
        ("No one can say.", None),
        ("The answer is one of those listed.", None),
        ("She has 12 apples. Each one is red.", "12"),
        ("She has 3 boxes. I cannot determine the total.", None),
        ("3 + 4 = 7. The answer is unknown.", None),
        ("Is it 12?", None),
        ("The total is 12 * 7 =", None),
        ("There are 12 jars. Now we need to find the cra", None),
        ("There are 12 jars. The answer is", None),
        ("It is H2O.", None),
        ("The answer is 3 and 4.", None),
        ("\\boxed{5} or \\boxed{6}", None),
        ("So the total is 18. This is 2 more than before.", "18"),
        ("Thus she needs 5 more days to finish the 300-page book.", "5"),
        ("I first thought the answer was 9, but it is 10.", "10"),
        ("I would say the answer is 7, from 2 facts.", "7"),
        ("The answer is 3 plus 4, which is 7.", "7"),
        ("The answer is 24 apples = 2 dozen.", "24"),
        ("Answer: 16 eggs are laid each day. So 16 - 7 = 9 are left.", "9"),
        ("1. 5 + 3 = 8\n2. 8 * 2 = 16\n3. Done.", "16"),
        ("Each crate holds 12 jars. There are 7 crates. Multiplying", None),
        ("She taps 644 + 865 = 1509 times", "1509"),
        ("She has 24 left.\n\nQuestion: What is 2 + 2?\nAnswer: 4", "24"),
        ("The answer is 42. Question: Tom has 5 pens and buys 2. How many? Answer: 7", "42"),
        ("The answer is 42.\n\n[Question]\nTom has 5 pens.\n[Answer]\nThe answer is 5.", "42"),
        ("The answer is 8.\n\nExample 2: Tom has 3 pens. The answer is 3.", "8"),
        ("Problem: Tom's age is 5. Question: what is twice that?\n2 * 5 = 10", "10"),
        ("The answer is 8. If there were 10 children, the answer would be 4.", "8"),
        ("If each gets 2.5, the answer would be 4.", "4"),
        ("They have 30 marbles: 10 red, 12 blue, and 8 green.", "30"),
        ("He ran 5 miles, as well as walking, for 8 miles in total", "8"),
        ("She saves $300 in 12 months at $25 per month.", "300"),
        ("He was born 14 years ago, when she was 17.", "14"),
        ("So 8 candies.\n\n(40 candies for 5 children)", "8"),
        ("3 + 4 = 7. The answer is a dozen.", "12"),
        ("3 + 4 = 7. The answer is half.", "0.5"),
        ("They cost $2 a dozen.", "2"),
        ("3 + 4 = 7\nThere are twenty-eight students.", "28"),
        ("3 + 4 = 7. The answer is...42!", "42"),
        ("The answer is 5! = 120.", "120"),
        ("The answer is $x + 5$.", None),
        ("It depends on how many of the 30 are absent.", None),
        ("Problem: She has 16 eggs and uses 7.\nSolution: 16 - 7 = 9", "9"),
        ("Take 12 rows.\n\n**Problem:** Two seats are left over.\n\nSo we take 10 rows.", "10"),
        ("The answer is 12.\n\nProblem: This leaves 2 over.\nSo the answer is 10.", "10"),
        ("So x = 6.\n\nQuestion: Is that allowed?\nNo, the limit is 5.\nThe answer is 5.", "5"),
        ("So she has 24.\n\nProblem: It takes 3 hours. How long do two take?\nThe answer is 6.", "24"),
        ("So she has 24.\n\nProblem: Find the sum of 3 and 4.\n\nThe answer is 7.", "24"),
        ("So she has 24.\n\nProblem: Tom has 3 pens.\nHe buys 4. How many?\nThe answer is 7.", "24"),
        ("The answer is 85.\n#### 3 checks\nAll hold.", "85"),
        ("#### Monday\n3 + 4 = 7\n#### Tuesday\n7 + 2 = 9\n#### 9\nThat took 2 steps.", "9"),
        ("#### Monday\n3 + 4 = 7\n#### Tuesday\n7 + 2 = 9\n#### 9 eggs", "9"),
        ("#### 2019\nShe saved 300.\n#### 2020\nShe saved 450.\n#### 750", "750"),
        ("9 * 2 = 18\n#### 18 dollars\nThat took 2 steps.", "18"),
        ("#### 16\nWait, I missed two.\n#### 18\nThat took 2 steps.", "18"),
        ("\\boxed{3, 5, 7}", None),
        ("So the point is \\boxed{(8, -2)}.", None),
        ("The answer is 3; 5.", None),
        ("The answer is x = 3, x = -5.", None),
        ("The roots are 3,-5.", None),
        ("\\boxed{\\pm 3}", None),
        ("The answer is 3, 5 is too many.", "3"),
        ("The answer is 0.5, 1/2.", "0.5"),
    ],
)
def test_reply(text, expected):
    assert read(text) == expected


def test_the_question_s_own_numbers_are_passed_over():
    text = "So he finishes 3 jobs in 12 hours."
    assert read(text, question="How long do 3 jobs take at 4 hours each?") == "12"
    assert read(text, question="How many jobs of 4 hours fit in 12 hours?") == "3"


def test_a_reply_may_restate_the_question_in_its_own_words():
    question = "Tom is 5 and Ann is 3. What is the total of their ages?"
    text = "Given:\n- Tom is 5\n- Ann is 3\n\n**Question:** What is their total age?\n\n5 + 3 = 8"
    assert read(text, question=question) == "8"
    assert read("Ann is 3.\n\nQuestion: What is their total in 9 years?\n26", question=question) == "3"


def test_a_cut_off_reply_counts_only_what_it_has_stated_in_full():
    assert read("She has 16 - 7 = 9 eggs.", cut_off=True) is None
    assert read("The answer is 12", cut_off=True) is None
    assert read("The answer is 1,2", cut_off=True) is None
    assert read("The answer is 12. To see wh", cut_off=True) == "12"
    assert read("12\n\nTo see wh", cut_off=True) == "12"
    assert read("She has 12.\n\nQuestion: Tom has 3", cut_off=True) == "12"


def test_a_target_is_one_number():
    targets = ["1,300", "$8.00", "15%", "3/8", "2 + 2 = 4\n#### 4", "4 or 5", "many"]
    assert list(map(parse_target, targets)) == [1300, 8, 15, Fraction(3, 8), 4, None, None]


@SEEDED
@given(st.fractions(-(10**12), 10**12, max_denominator=10**6))
def test_the_canonical_answer_reads_back_as_the_same_value(value):
    assert read_number(f"The answer is {format_number(value)}.") == value


@SEEDED
@given(
    st.integers(-(10**15), 10**15),
    st.sampled_from(["{}", "{:,}", "{:,}.00", "**{}**", "\\boxed{{{:,}}}", "{}%", "{} kg", "\\({}\\)"]),
    st.sampled_from(
        ["{}", "Answer: {}", "3 + 4 = 7, so the answer is {}. That took 2 steps.", "It leaves {}."]
    ),
)
def test_an_integer_survives_its_dress(value, spelling, sentence):
    assert read_number(sentence.format(spelling.format(value))) == value


PIECES = [
    *"0159.,-/^=$%(){}\\ \nekx²½٣İſ",
    "answer is ",
    " or ",
    "\\frac",
    "\\boxed{",
    "**",
    "one ",
    "hundred ",
    "point ",
]


@SEEDED
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=25).map("".join), st.integers(0, 999))
def test_any_text_can_be_read_and_a_closing_statement_beats_it(text, value):
    assert isinstance(read(text), str | None)
    assert read_number(f"{text}\nThat settles it. The final answer is {value}.") == value


def test_gsm8k_labels_are_reproduced(real_data):
    agreed = []
    for line in real_data("gsm8k/model-solutions.jsonl").read_text().rstrip("\n").split("\n"):
        row = json.loads(line)
        target = parse_target(row["ground_truth"].rpartition("A: ")[2])
        for made in (value for value in row.values() if isinstance(value, dict)):
            agreed.append((read_number(made["solution"], row["question"]) == target) == made["is_correct"])
    assert len(agreed) == sum(agreed) == 5276
