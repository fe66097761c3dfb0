"""Scores a reply 1 if the function that it offers passes the question's tests."""

import ast
import re
import warnings
from collections.abc import Sequence

from coupled.graders.code.blocks import FILENAME, parse
from coupled.graders.code.extract import context, extract
from coupled.graders.code.sandbox import Program, Sandbox
from coupled.graders.records import Grade, Reply
from coupled.graders.thinking import strip_thinking
from coupled.tasks.question import Question


class CodeGrader:
    """The sandbox starts with the first call of `grade`, even one with no replies."""

    def __init__(self, version: str, timeout: float, memory_mb: int, unsafe: bool) -> None:
        self.version = version
        self._settings = (timeout, memory_mb, unsafe)
        self._sandbox: Sandbox | None = None

    def grade(self, replies: Sequence[Reply]) -> list[Grade]:
        self._sandbox = self._sandbox or Sandbox(*self._settings)
        programs = [to_program(reply) for reply in replies]
        distinct = list(dict.fromkeys(filter(None, programs)))  # coupled variants often write the same
        outcomes: dict[Program | None, str] = dict(zip(distinct, self._sandbox.run(distinct), strict=True))
        return [
            Grade(
                program.code if program else None,
                float(outcomes.get(program) == "passed"),
                {"timeout": float(outcomes.get(program) == "timeout")},
            )
            for program in programs
        ]

    def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            sandbox.close()


def to_program(reply: Reply) -> Program | None:
    warnings.filterwarnings("ignore", module=re.escape(FILENAME))  # about a reply's escape sequences
    meta = reply.question.meta
    prompt = meta.get("prompt") or ""
    text = strip_thinking(reply.text, reply.thinking_open) or ""
    code = extract(text, prompt, meta["entry_point"], reply.chat)
    return None if code is None else Program(context(prompt), code, meta["test"], meta["entry_point"])


def problem(question: Question) -> str | None:
    """Why the question cannot be graded, if it cannot. Tests that never run would pass any reply."""
    meta = question.meta
    test, entry_point = meta.get("test"), meta.get("entry_point")
    if not (
        isinstance(test, str) and isinstance(entry_point, str) and isinstance(meta.get("prompt") or "", str)
    ):
        return "it needs the text fields `test` and `entry_point`."
    if not entry_point.isidentifier():
        return f"its entry_point {entry_point!r} is no Python name. Give the name of the function to test."
    nodes = parse(test)
    if nodes is None:
        return "its test is not valid Python."
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            if node.name == "check" and entry_point != "check":
                return None if node.args.args else "its `check` must take the function as an argument."
        elif isinstance(node, ast.Assert | ast.For | ast.With) and "assert " in ast.unparse(node):
            return None
    return "its test neither defines check(candidate) nor has an assert at the top level, so it cannot fail."
