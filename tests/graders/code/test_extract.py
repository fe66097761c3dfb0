import ast
import symtable

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coupled.graders.code.extract import context, extract

PROMPT = 'import math\n\n\ndef half(n):\n    """Half of n, rounded up."""\n'
RIGHT = "def half(n):\n    return math.ceil(n / 2)\n"
WRONG = "def half(n):\n    return 0\n"


def fenced(code, tag="python"):
    return f"```{tag}\n{code}```\n"


def half_of_five(reply, prompt=PROMPT, chat=True):
    """Runs the program, which is this file's own text."""
    code = extract(reply, prompt, "half", chat)
    if code is None:
        return None
    names = {"__name__": "__main__", "print": None, "input": None}
    exec(context(prompt), names)
    exec(code, names)
    return names["half"](5)


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f" {RIGHT}",
        RIGHT.replace("\n", "\r\n"),
        f"Sure, here it is:\n\n{RIGHT}\nIt's short (and exact.",
        f"{RIGHT}\nDone",
        f"{RIGHT}\nComplexity: O(1)\nNote: simple",
        f"{RIGHT}```\nThat was the end of a block that the prompt opened.",
        "Here:\n\n    def half(n):\n        return math.ceil(n / 2)\n\nThat is all.",
        f"<code>{RIGHT}</code>",
        *(
            fenced(RIGHT, tag)
            for tag in ("", "py", "Python", " python", "python3", "python title=a.py", "text")
        ),
        f"~~~python\n{RIGHT}~~~",
        f"````python\n{RIGHT}````",
        f"```python\n{RIGHT}",
        f"```{RIGHT}```",
        f"```python {RIGHT}```",
        f"```python\n{RIGHT.rstrip()}```",
        f"Here it is: ```python\n{RIGHT}```",
        "1. The code:\n   ```python\n   def half(n):\n       return math.ceil(n / 2)\n   ```\n",
        fenced(
            'def half(n):\n    """Use:\n    ```\n    half(5)\n    ```\n    """\n    return (n + 1) // 2\n'
        ),
        "    return math.ceil(n / 2)",
        "\treturn math.ceil(n / 2)",
        "    return helper(n)\n\ndef helper(n):\n    return (n + 1) // 2\n\nprint(half(",
        "    return math.ceil(n / 2)\n```\nThat completes it.",
        fenced("    return math.ceil(n / 2)\n"),
        fenced("n += 1\nreturn n // 2\n"),
        "n += 1\n    return n // 2",
        "Here is the body:\n\n    return math.ceil(n / 2)\n\nThat is all.",
        fenced("def up(x):\n    return math.ceil(x)\nreturn up(n / 2)\n"),
        fenced(RIGHT + "half = half(4)\nprint(half)\n"),
        fenced(RIGHT) + "Use it so:\n" + fenced("half = half(4)\n"),
        fenced(RIGHT + "with open('no such file') as file:\n    n = file.read()\nprint(half(n))\n"),
        fenced(WRONG) + "No, rather:\n" + fenced(RIGHT),
        fenced(RIGHT) + "The signature was:\n" + fenced("def half(n):\n    ...\n"),
        fenced(RIGHT) + "Or else:\n```python\ndef half(n):\n    return (n +",
        fenced(RIGHT) + fenced("import no_such_module\nfrom solution import half\nassert half(2) == 9\n"),
        fenced(RIGHT) + fenced("def half(n: Int): Int = (n + 1) / 2\n", "scala"),
        fenced(RIGHT + "assert half(2) == 9\nprint(half(3))\nresult = half(None)\nother = result + 1\n"),
        fenced(RIGHT + "def main():\n    half(int(input()))\nmain()\n"),
        fenced(RIGHT + "n = int(input())\nfor i in range(n):\n    pass\nraise SystemExit\n"),
        fenced(RIGHT + ">>> half(5)\n3\n"),
        fenced(RIGHT + "if __name__ == '__main__':\n    half = None\n"),
        fenced("T = {}\nfor i in range(9):\n    T[i] = (i + 1) // 2\ndef half(n):\n    return T[n]\n"),
        fenced("def half(n):\n    return (n + 1) // TWO\n") + "with\n" + fenced("TWO = 2\nprint(half(1))\n"),
        fenced("from operator import floordiv\n") + fenced("def half(n):\n    return floordiv(n + 1, 2)\n"),
        fenced("TWO = 2\ndef half(n):\n    return (n + 1) // TWO\n") + fenced("TWO = 1\n"),
        fenced("import functools\n" + RIGHT + "half = functools.cache(half)\n"),
        fenced("half = lambda n: (n + 1) // 2\n"),
        'Text first.\nS = """\nnot code\n"""\n@(lambda f: f)\n'
        "def half(n):\n    return len(S.split()) + 1\nBye now.",
    ],
)
def test_the_function_on_offer_is_found(reply):
    assert half_of_five(reply) == 3


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot do that.",
        "    I cannot do that.",
        fenced(PROMPT),
        fenced("def other(n):\n    return 3\n"),
        "Here it is:\n\ndef other(n):\n    return 3\n",
        fenced("def other(n):\n    return 3\nprint(other(5))\n"),
        fenced(RIGHT) + "Better:\n" + fenced("def half(n):\n    return (n +\n"),
        "    if n:\n        return 3\n    return (n +",
        fenced("def half(n):\n    return " + "(" * 5000 + "3" + ")" * 5000 + "\n"),
        fenced("def half(n):\n    return 3\0\n"),
    ],
)
def test_a_reply_with_no_whole_function_offers_nothing(reply):
    assert half_of_five(reply) is None


def test_a_base_model_s_answer_is_its_first_function_and_a_chat_model_s_its_last():
    reply = f"    return 1\n\n{RIGHT}"
    assert (half_of_five(reply, chat=False), half_of_five(reply)) == (1, 3)


def test_a_prompt_may_be_a_bare_signature_or_prose():
    assert half_of_five("    return 3", prompt="def half(n):\n") == 3
    assert half_of_five(fenced("def half(n):\n    return 3\n"), prompt="Write half(n), please.") == 3


PIECES = [
    "```",
    "python",
    "\n",
    "    ",
    RIGHT,
    "def half(",
    "return ",
    "x",
    " = ",
    '"""',
    "(",
    "@",
    "#",
    "\0",
    ":",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.booleans())
def test_any_reply_gives_a_program_that_defines_the_function_or_none(reply, chat):
    if (code := extract(reply, PROMPT, "half", chat)) is not None:
        assert symtable.symtable(code, "reply", "exec").lookup("half").is_namespace()
        bodies = [node.body for node in ast.parse(code).body if getattr(node, "name", "") == "half"]
        assert any(
            not isinstance(getattr(line, "value", 0), ast.Constant) for body in bodies for line in body
        )


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([p for p in PIECES if p != "```"]), max_size=20).map("".join))
def test_a_last_block_with_the_function_is_the_program_whatever_comes_before(before):
    last = "def half(n):\n    return (n + 1) // 2"
    assert extract(f"{before}\n\n```python\n{last}\n```", PROMPT, "half") == last
