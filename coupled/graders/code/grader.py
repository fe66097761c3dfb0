"""Scores a reply 1 if the function that it offers passes the question's tests."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from coupled.graders.code.extract import context, extract
from coupled.graders.code.fences import FILENAME, parse
from coupled.graders.code.sandbox import Program, Sandbox
from coupled.graders.kind import Fields, GraderKind
from coupled.graders.protocol import Grade, Reply
from coupled.graders.thinking import lost_its_marks, strip_thinking
from coupled.records.question import Question


class CodeGrader:
    """The sandbox starts with the first call of `grade`, even one with no replies."""

    def __init__(self, version: str, timeout: float, memory_mb: int, unsafe: bool) -> None:
        self.version = version
        self._settings = (timeout, memory_mb, unsafe)
        self._sandbox: Sandbox | None = None

    def grade(self, replies: Sequence[Reply]) -> list[Grade]:
        warnings.filterwarnings("ignore", module=re.escape(FILENAME))  # about a reply's escape sequences
        self._sandbox = self._sandbox or Sandbox(*self._settings)
        programs: list[Program | None] = []
        distinct: dict[Program, None] = {}  # coupled variants often write the same

        def extracted() -> Iterator[Program]:
            """One at a time, so that the first programs run while the later ones are read."""
            for program in map(to_program, replies):
                programs.append(program)
                if program and program not in distinct:
                    distinct[program] = None
                    yield program

        results = self._sandbox.run(extracted())
        outcomes: dict[Program | None, str] = dict(zip(distinct, results, strict=True))
        return [
            Grade(None, None)
            if lost_its_marks(reply)
            else Grade(
                program.code if program else None,
                float(outcomes.get(program) == "passed"),
                {"timeout": float(outcomes.get(program) == "timeout")},
            )
            for reply, program in zip(replies, programs, strict=True)
        ]

    def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            sandbox.close()


def to_program(reply: Reply) -> Program | None:
    meta = reply.question.meta
    prompt = meta.get("prompt") or ""
    text = strip_thinking(reply.text, reply.thinking_open) or ""
    code = extract(text, prompt, meta["entry_point"], reply.chat)
    return None if code is None else Program(context(prompt), code, meta["test"], meta["entry_point"])


def _check(question: Question) -> None:
    """Tests that never run would pass any reply."""
    meta = question.meta
    test, entry_point, prompt = meta.get("test"), meta.get("entry_point"), meta.get("prompt") or ""
    if not (isinstance(test, str) and isinstance(entry_point, str) and isinstance(prompt, str)):
        raise ValueError("it needs the text fields `test` and `entry_point`.")
    if not entry_point.isidentifier():
        raise ValueError(
            f"its entry_point {entry_point!r} is no Python name. Give the name of the function to test."
        )
    nodes = parse(test)
    if nodes is None:
        raise ValueError("its test is not valid Python.")
    check = next((node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == "check"), None)
    if check and entry_point != "check":
        arguments = len(check.args.posonlyargs + check.args.args)
        if not arguments - len(check.args.defaults) <= 1 <= arguments:
            raise ValueError("the `check` of its test must take the function as its one argument.")
    else:
        nodes = [node for node in nodes if isinstance(node, ast.Assert | ast.For | ast.With)]
    if not any(_can_fail(part) for node in nodes for part in ast.walk(node)):
        raise ValueError("its test cannot fail. It needs an assert in check(candidate) or at the top level.")


def _can_fail(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert):  # `assert (a == b, "why")` always holds
        return not isinstance(node.test, ast.Tuple) and getattr(node.test, "value", None) is not True
    if isinstance(node, ast.Call):
        return "assert" in ast.unparse(node.func)
    return isinstance(node, ast.Raise)


def _meta(prompt: str, cells: Fields) -> Fields:
    entry_point = cells["entry_point"].strip()
    if not entry_point.isidentifier():
        raise ValueError(f"the entry point {entry_point!r} is not the name of a function")
    is_stub = re.search(rf"^(async )?def {entry_point}\(", prompt, re.MULTILINE)
    stub = prompt if prompt.endswith("\n") else f"{prompt}\n"
    return {"prompt": stub if is_stub else "", "test": cells["test"], "entry_point": entry_point}


CODE = GraderKind(
    name="code",
    version=2,
    make=CodeGrader,
    settings={"timeout": 10.0, "memory_mb": 2048, "unsafe": False},
    roles=("test", "entry_point"),
    meta=_meta,
    check=_check,
    templates="code",
    answers="free text",
)
