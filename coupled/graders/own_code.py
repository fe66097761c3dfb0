"""Finds the user's own modules behind a custom grader, so that an edit to any of them makes grades stale."""

import ast
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType


class OwnCode:
    """Takes over its process's imports: the user's files are read once, and never run from a .pyc.

    So the code that grades is the code in the version, whatever is edited meanwhile.
    """

    def __init__(self, path: str) -> None:
        self._loaded: dict[str, str] = {}  # files, by module name
        self._covered: set[str] = set()
        usual = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if not _is_own(loader.path):
                return usual(loader, name)
            self._loaded[name] = loader.path
            return compile(_read(loader.path), loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
        self._named = list(_specs(path.partition(":")[0]))[-1:]
        if self._named and (package := self._named[0].name.rpartition(".")[0]):
            importlib.import_module(package)  # counts only if the grader's module imports from it
            self._loaded.clear()

    def behind(self, module: ModuleType | None) -> tuple[str, list[tuple[str, str]]]:
        """The text of the function's module, and the name and hash of each other module that it may run."""
        home = getattr(module, "__file__", None) or ""
        files, self._loaded = self._loaded, {}
        files |= {spec.name: spec.origin for spec in self._named if spec.origin and _is_own(spec.origin)}
        waiting = list(files)
        for name in waiting:
            for spec in (spec for wanted in _imports(name, files[name]) for spec in _specs(wanted)):
                if spec.name not in files and spec.origin and _is_own(spec.origin):
                    files[spec.name] = spec.origin
                    waiting.append(spec.name)
        self._covered = set(files.values())
        hashes = [
            (name, hashlib.sha256(_read(file)).hexdigest()) for name, file in files.items() if file != home
        ]
        return _read(home).decode(errors="replace") if os.path.isfile(home) else "", sorted(hashes)

    def unforeseen(self) -> list[str]:
        """The user's modules that were loaded since the last call, and that the version does not cover."""
        loaded, self._loaded = self._loaded, {}
        return [name for name, file in loaded.items() if file not in self._covered]


def _imports(name: str, file: str) -> Iterator[str]:
    """The dotted names that a module imports anywhere in its text. Some end in an attribute."""
    try:
        tree = ast.parse(_read(file))
    except (SyntaxError, ValueError):  # compiled code, or a module that fails if it is ever imported
        return
    package = name if Path(file).stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import with no package around it
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _specs(dotted: str) -> Iterator[ModuleSpec]:
    """The packages and the module along a dotted name, found without running any of them."""
    top, *rest = dotted.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return
    while spec:
        yield spec
        if not rest or not spec.submodule_search_locations:
            return
        name = f"{spec.name}.{rest[0]}"
        # By its last part alone, since a namespace package would look for its parent among the imported.
        if spec := PathFinder.find_spec(rest.pop(0), list(spec.submodule_search_locations)):
            spec.name = name


@cache
def _read(file: str) -> bytes:
    return Path(file).read_bytes()


@cache
def _is_own(file: str) -> bool:
    """False for the standard library, installed packages and this package."""
    path = Path(os.path.abspath(file))
    shipped = any(path.is_relative_to(home) for home in (Path(os.__file__).parent, Path(__file__).parents[1]))
    return not (shipped or _in_site(path)) and path.is_file() and path not in _installed_elsewhere()


def _in_site(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def _installed_elsewhere() -> set[Path]:
    """The files of packages that were installed into a folder on the path, as by pip's --target."""
    folders = [Path(os.path.abspath(entry)) for entry in sys.path if not _in_site(Path(entry))]
    return {
        folder / line.rsplit(",", 2)[0]
        for folder in folders
        for record in folder.glob("*.dist-info/RECORD")
        for line in record.read_text(errors="replace").splitlines()
    }
