"""Turns a reply into the program that it offers: the function, with what that needs and no demo."""

import ast
import re
import textwrap
from collections.abc import Iterable
from functools import lru_cache

from coupled.graders.code.fences import Block, fenced_blocks, parse, statements

Nodes = list[ast.stmt]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef, *_IMPORTS)
# Names that mark a statement as a demo.
_INPUT_OUTPUT = {"print", "input", "open", "stdin", "argv"}
_EXITS = {"exit", "quit", "_exit", "SystemExit"}
_TEST_RUNNERS = {"unittest", "doctest", "pytest"}


def extract(text: str, prompt: str, entry_point: str, chat: bool = True) -> str | None:
    """The code to run after the prompt's own, or None if the reply offers no such function."""
    text = text.replace("\r\n", "\n")
    try:
        nodes = _continued(text, prompt, entry_point, chat) or _written_out(text, prompt, entry_point)
        return "\n".join(map(ast.unparse, nodes)) if nodes else None
    except (RecursionError, ValueError):  # nested too deeply, or a number too long to print
        return None


@lru_cache(maxsize=4096)
def context(prompt: str) -> str:
    """The prompt's imports and helpers."""
    for source in (prompt, f"{prompt}\n    pass"):
        if parse(source) is not None:
            return source
    kinds = (*_DEFINITIONS, ast.Assign)
    return "\n".join(ast.unparse(node) for node in statements(prompt) if isinstance(node, kinds))


def _continued(text: str, prompt: str, entry_point: str, chat: bool) -> Nodes | None:
    """A reply that goes on where the prompt stops. A base model's ends with its first function."""
    body = re.split(r"(?m)^(?:```|~~~)", text, maxsplit=1)[0]
    first = re.search(r"(?m)^([ \t]*)[^\s#].*", body)
    if not first or not first[1] or _header(entry_point).match(first[0]):
        return None
    if chat and _header(entry_point).search(text, len(body)):
        return None
    nodes = statements(prompt + body if prompt.endswith("\n") or not chat else f"{prompt}\n{body}")
    versions = [node for node in nodes if _offers(node, entry_point)]
    if not versions:
        return None
    return _without_demo([node for node in nodes if chat or node not in versions[1:]], entry_point)


def _written_out(text: str, prompt: str, entry_point: str) -> Nodes | None:
    """The last block that has the function, with what it needs from the other blocks."""
    blocks = list(fenced_blocks(text))
    holders = [block for block in blocks if _header(entry_point).search(block.code)]
    if any(not block.foreign for block in holders):
        blocks = [block for block in blocks if not block.foreign]
    if not holders:
        blocks.append(Block(re.sub(r"</?code>|\[/?PYTHON\]", "\n", text), closed=False))
    named = entry_point in text
    parsed = [statements(_flush_left(block.code, entry_point)) if named else [] for block in blocks]
    for index in reversed(range(len(blocks))):
        block, nodes = blocks[index], parsed[index]
        if any(_offers(node, entry_point) for node in nodes):
            return _with_helpers(parsed, index, entry_point)
        has_header = re.search(rf"(?m)^def {re.escape(entry_point)}\(", block.code)
        if block.closed and has_header and not any(entry_point in _bound(node) for node in nodes):
            return None  # the final version does not parse, and a draft must not stand in for it
    for block in reversed(blocks[:-1][-5:] or blocks):
        if found := _as_body(block.code, prompt, entry_point):
            return found
    return None


def _as_body(code: str, prompt: str, entry_point: str) -> Nodes | None:
    """The function's body alone: flush left, with its first indent lost, or indented amid prose."""
    if _header(entry_point).search(code) or not re.search(r"\b(?:return|yield)\b", code):
        return None
    if re.search(r"(?m)^def ", code) and not re.search(r"(?m)^return\b", code):  # under another name
        return None
    bodies = [textwrap.indent(textwrap.dedent(code), "    "), "    " + code.lstrip()]
    led_in = re.search(r":\n((?:[ \t].*\n?|\n)+)", code)
    if led_in and not parse(f"{code[: led_in.start()]}: pass"):  # the colon ends prose, not an `if`
        bodies.append(led_in[1])
    for body in bodies:
        if parse(f"{prompt}\n{body}") and (found := _continued(body, prompt, entry_point, True)):
            return found
    return None


def _header(entry_point: str) -> re.Pattern[str]:
    return re.compile(rf"(?m)^[ \t]*(?:async )?(?:def|class) {re.escape(entry_point)}\b")


def _flush_left(code: str, entry_point: str) -> str:
    """Undo an indent of the whole block, of its first line, or of the code between lines of prose."""
    code = textwrap.dedent(code).lstrip()
    indents = [found[0].removesuffix(found[0].lstrip()) for found in _header(entry_point).finditer(code)]
    if indents and all(indents) and parse(code) is None:
        return re.sub(f"(?m)^{indents[0]}", "", code)
    return code


def _offers(node: ast.stmt, entry_point: str) -> bool:
    """Whether a statement defines the function, as more than a signature with a docstring."""
    if isinstance(node, _FUNCTIONS):
        body = [s for s in node.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
        return node.name == entry_point and not all(isinstance(s, ast.Pass) for s in body)
    ignored = isinstance(node, _IMPORTS) or _is_main_guard(node) or _overwrites(node, entry_point)
    return not ignored and entry_point in _bound(node)


def _overwrites(node: ast.stmt, entry_point: str) -> bool:
    """A demo that keeps its result under the function's own name: `total = total([1, 2])`."""
    call = node.value if isinstance(node, ast.Assign) else None
    calls_it = isinstance(call, ast.Call) and ast.unparse(call.func) == entry_point
    return calls_it and entry_point in _bound(node)


def _with_helpers(parsed: list[Nodes], main: int, entry_point: str) -> Nodes:
    own = _without_demo(parsed[main], entry_point)
    if len(parsed) == 1:
        return own
    taken = set().union(*map(_bound, own))

    def usable(node: ast.stmt, later: bool) -> bool:
        mends_helper = later and isinstance(node, _FUNCTIONS) and node.name != entry_point
        return not _is_main_guard(node) and (mends_helper or not taken & _bound(node))

    before = [node for nodes in parsed[:main] for node in nodes if usable(node, later=False)]
    after = [node for nodes in parsed[main + 1 :] for node in nodes if usable(node, later=True)]
    needed = _reached(set().union(*map(_used, own)) | {"*"}, [*before, *after])
    before, after = ([node for node in nodes if _changed(node) & needed] for nodes in (before, after))
    imports = [node for node in [*own, *after] if isinstance(node, _IMPORTS)]
    imports.sort(key=lambda node: getattr(node, "module", "") != "__future__")
    before = [node for node in before if getattr(node, "module", "") != "__future__"]
    rest = [node for node in [*own, *after] if not isinstance(node, _IMPORTS)]
    return _without_demo([*imports, *before, *rest], entry_point)


def _without_demo(nodes: Nodes, entry_point: str) -> Nodes:
    """Leave out main guards, and statements that try the function out, print, read input or exit."""
    if all(isinstance(node, _DEFINITIONS) for node in nodes):
        return nodes
    nodes = [node for node in nodes if not _is_main_guard(node) and not _overwrites(node, entry_point)]
    needed = _reached({entry_point}, nodes)
    demo, kept = _INPUT_OUTPUT | _EXITS | _TEST_RUNNERS | {entry_point}, []
    for node in nodes:
        inner = list(ast.walk(node))
        mentioned = _used(node) | {part.attr for part in inner if isinstance(part, ast.Attribute)}
        is_demo = bool(mentioned & demo) or any(isinstance(part, ast.Assert | ast.Return) for part in inner)
        if _bound(node) & needed:
            kept.append(node)
        elif isinstance(node, _DEFINITIONS):
            kept.append(node)
            demo |= _bound(node) if mentioned & demo else set()
        elif is_demo or isinstance(node, ast.AnnAssign) and node.value is None:
            demo |= _bound(node)
        elif not isinstance(node, ast.Expr) or isinstance(node.value, ast.Call):  # a lone word is prose
            kept.append(node)
    return kept


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in _used(node.test)


def _reached(names: set[str], nodes: Iterable[ast.stmt]) -> set[str]:
    """These names, and all that their definitions use in turn."""
    uses: dict[str, list[set[str]]] = {}
    for node in nodes:
        used = _used(node)
        for name in _bound(node):
            uses.setdefault(name, []).append(used)
    reached, waiting = set(names), list(names)
    while waiting:
        for used in uses.pop(waiting.pop(), []):
            waiting += used - reached
            reached |= used
    return reached


def _bound(node: ast.AST) -> set[str]:
    """The module's names that a top-level statement binds."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return {node.name}
    if isinstance(node, _IMPORTS):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.comprehension):
        return set()
    return set().union(*map(_bound, ast.iter_child_nodes(node)))


def _changed(node: ast.stmt) -> set[str]:
    """The names that a statement binds, or may fill as a loop fills a table."""
    return _bound(node) | (_used(node) if isinstance(node, ast.For) else set())


def _used(node: ast.AST) -> set[str]:
    """The module's names that a statement reads."""
    parts = list(ast.walk(node))
    names = [part for part in parts if isinstance(part, ast.Name)]
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    declared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    if isinstance(node, _FUNCTIONS):
        local = {name.id for name in names if not isinstance(name.ctx, ast.Load)}
        local |= {part.arg for part in parts if isinstance(part, ast.arg)}
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        return (read - local).union(declared, *map(_used, defaults))
    return read | declared
