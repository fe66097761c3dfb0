import string

import pytest

from coupled.graders.protocol import Reply
from coupled.graders.registry import make_grader
from coupled.records.errors import UserError
from coupled.records.question import Question
from coupled.tasks.formats import ENUMERATORS, ORDERS, PromptFormat, PromptSpec, present, prompt_hash
from coupled.tasks.render import render
from coupled.tasks.templates import templates

pytestmark = pytest.mark.filterwarnings("ignore::coupled.records.errors.Note")

CITY = Question(
    "id", "Which is a city?", options=("oak", "Zurich", "blue"), target="B", subject="world_facts"
)


def test_a_prompt_in_full():
    example = Question("e", "Which is a tree?", options=("elm", "Rome"), target="A", subject="world_facts")
    fmt = PromptFormat("plain", "roman", "semicolon", "reversed", shots=1, system="Be brief.")
    prompt = render(CITY, [example], fmt, "choice")
    shot = "Question: Which is a tree?\nI. Rome; II. elm\nAnswer:"
    asked = "Question: Which is a city?\nI. blue; II. Zurich; III. oak\nAnswer:"
    assert prompt.messages == (("system", "Be brief."), ("user", shot), ("assistant", "II"), ("user", asked))
    assert prompt.text == f"Be brief.\n\n{shot} II\n\n{asked}" and "\nQuestion:" in prompt.stop


@pytest.mark.parametrize(
    ("order", "shown"),
    [
        ("source", (0, 1, 2)),
        ("reversed", (2, 1, 0)),
        ("shortest_first", (0, 2, 1)),
        ("longest_first", (1, 2, 0)),
        ("alphabetical", (2, 0, 1)),
        ("reverse_alphabetical", (1, 0, 2)),
        ("correct_first", (1, 0, 2)),
        ("correct_last", (0, 2, 1)),
    ],
)
def test_orders(order, shown):
    assert present(CITY, PromptFormat(order=order)) == (("A", "B", "C"), shown)


@pytest.mark.parametrize("enumerator", ENUMERATORS)
def test_the_label_shown_beside_an_option_is_graded_as_that_option(enumerator):
    grader = make_grader({"name": "choice"})
    for order in ORDERS:
        fmt = PromptFormat(enumerator=enumerator, order=order)
        labels, shown = present(CITY, fmt)
        for line in render(CITY, [], fmt, "choice").messages[0][1].split("\n\n")[1].split("\n"):
            label, option = line.split(". ")
            (grade,) = grader.grade([Reply(CITY, label, labels=labels, order=shown)])
            assert grade.answer == string.ascii_uppercase[CITY.options.index(option)]


@pytest.mark.parametrize("kind", ["choice", "number", "text", "open"])
def test_every_template_differs_and_interpolates_nothing(kind):
    text = "Is ${oc.env:HOME} or {choices} \\1 {0} %s?"
    question = Question("id", text, "A story.", ("{question}", "b") if kind == "choice" else ())
    prompts = [render(question, [], PromptFormat(name), kind) for name in templates(kind)]
    assert len(set(map(prompt_hash, prompts))) == len(prompts)
    for prompt in prompts:
        assert f"A story.\n\n{text}" in prompt.messages[0][1]
        assert "{" not in prompt.text.replace(text, "").replace("A. {question}", "")


def test_a_base_model_continues_the_stub_and_a_chat_model_is_asked(load, write):
    stub, test = 'def f(x):\n    """Double x."""\n', "def check(f):\n    assert f(1) == 2\n"
    task = load("file", write([{"prompt": p, "test": test, "entry_point": "f"} for p in (stub, "Double x.")]))
    (fmt,) = task.formats(PromptSpec(template="cot"))
    prompts = {q.meta["prompt"]: task.render(q, fmt) for q in task.questions}
    assert prompts[stub].text == stub and f"```python\n{stub}```" in prompts[stub].messages[0][1]
    assert "function named f" in prompts[""].messages[0][1]


def test_examples_show_their_working_only_where_the_template_asks_for_it(load, write):
    write([{"question": "2 + 2?", "answer": "2 + 2 = <<2+2=4>>4\n#### 4"}], "train.jsonl")
    task = load("gsm8k", write([{"question": "1 + 1?", "answer": "#### 2"}]))
    replies = [
        task.render(task.questions[0], PromptFormat(t, shots=1)).messages[1][1] for t in ("cot", "bare")
    ]
    assert replies == ["2 + 2 = 4\nThe answer is 4.", "4"]


def test_which_shots_and_their_order_are_separate_axes(load):
    task = load("demo")

    def shots(question=0, **axes):
        return task.render(task.questions[question], PromptFormat(shots=4, **axes)).messages[:-1:2]

    assert shots() == shots(question=1)
    assert shots(shot_order=1) != shots() and set(shots(shot_order=1)) == set(shots())
    assert set(shots(shot_set=1)) != set(shots())


def test_a_question_is_never_its_own_example(load, write):
    path = write([{"question": f"Q{n}", "answer": n} for n in range(3)])
    task = load("file", path, shots_path=str(path))
    (fmt,) = task.formats(PromptSpec(shots=2))
    assert all(task.render(q, fmt).text.count(q.text) == 1 for q in task.questions)
    with pytest.raises(UserError, match="only 2 examples"):
        task.formats(PromptSpec(shots=3))


def test_the_digest_follows_the_examples_and_not_the_questions(load, write):
    def digest(question, example):
        write([{"question": "E", "answer": example}], "train.jsonl")
        return load("file", write([{"question": question, "answer": 1}])).format_digest(PromptFormat(shots=1))

    assert digest("Q", 1) == digest("R", 1) != digest("Q", 2)
