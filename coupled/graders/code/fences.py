"""Finds the Python in a reply: its fenced blocks, and the statements among prose."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

FILENAME = "<reply>"
MAX_JOINS = 40  # how many unindented lines a string or a bracket may span, among prose

_FENCE = re.compile(r"(?P<lead> *|[^`\n]*[:.] ?)(?P<mark>`{3,}|~{3,})(?P<rest>.*)")
_TAG = re.compile(
    r" ?(?:(?P<python>i?py(?:thon)?[\d.]*)\b(?: *(?:title=.*|:\S+|\{.*))? *|(?P<other>[\w+#-]+) *$)?", re.I
)
_CONTINUES = re.compile(r"[\s#)\]}]|$|(?:else|elif|except|finally)\b")
_UNFINISHED = re.compile("never closed|unterminated triple")


@dataclass(frozen=True)
class Block:
    code: str
    closed: bool
    foreign: bool = False  # tagged as something other than Python


def parse(source: str) -> list[ast.stmt] | None:
    try:
        return ast.parse(source, FILENAME).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def fenced_blocks(text: str) -> Iterator[Block]:
    """The blocks, whatever their tag, with the indent of their fence taken off."""
    lines: list[str] = []
    mark, indent, foreign = "", 0, False
    for line in text.split("\n"):
        if not mark:
            fence = _FENCE.fullmatch(line)
            if not fence:
                continue
            tag = _TAG.match(fence["rest"])
            assert tag
            mark, indent, lines = fence["mark"], len(line) - len(line.lstrip(" ")), []
            foreign = bool(tag["other"])
            if not (line := fence["rest"][tag.end() :]):
                continue
            line = " " * indent + line
        code = line.rstrip()
        deep = len(line) - len(line.lstrip()) > indent + 3
        alone = code.lstrip().startswith(mark) and not deep
        if alone or (
            code.endswith(mark) and code.strip(mark[0] + " \t") and code.count(mark) == 1 and "#" not in code
        ):
            lines += [] if alone else [code.rstrip(mark[0])]
            yield Block(_unindent(lines, indent), closed=True, foreign=foreign)
            reopens = alone and re.fullmatch(r"(?i)py(?:thon)?3?", code.strip(mark[0] + " "))
            mark, lines, foreign = (mark if reopens else ""), [], False
        else:
            lines.append(line)
    if mark:
        yield Block(_unindent(lines, indent), closed=False, foreign=foreign)


def statements(source: str) -> list[ast.stmt]:
    """The top-level statements that parse. Prose and a half-written last one are left out."""
    whole = parse(source)
    if whole is not None:
        return whole
    pieces = _pieces(source)
    found: list[ast.stmt] = []
    start = 0
    while start < len(pieces):
        nodes, used = _parse_from(pieces, start)
        found += nodes
        start += used
    return found


def _pieces(source: str) -> list[str]:
    """Each unindented line, with the lines that belong to it."""
    pieces: list[list[str]] = []
    for line in source.split("\n"):
        if pieces and (_CONTINUES.match(line) or pieces[-1][-1].startswith("@")):
            pieces[-1].append(line)
        else:
            pieces.append([line])
    return ["\n".join(piece) for piece in pieces]


def _parse_from(pieces: list[str], start: int) -> tuple[list[ast.stmt], int]:
    source, unclosed = "", 0
    for used, piece in enumerate(pieces[start : start + MAX_JOINS], 1):
        source += f"{piece}\n"
        unclosed += sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
        if used > 1 and unclosed > 0 and '"""' not in piece and "'''" not in piece:
            continue
        try:
            return ast.parse(source, FILENAME).body, used
        except SyntaxError as error:
            if not _UNFINISHED.search(error.msg):
                break
        except (ValueError, RecursionError, MemoryError):
            break
    return [], 1


def _unindent(lines: list[str], indent: int) -> str:
    code = "\n".join(lines)
    return textwrap.dedent(code) if indent else code
