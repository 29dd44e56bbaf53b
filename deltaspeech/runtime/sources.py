"""Digests of source code and library versions, by which caches detect outdated entries."""

import ast
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from os.path import isfile
from pathlib import Path
from typing import NamedTuple

_DEFINITION = re.compile(rb"\n\n\n(?:def |class |@)")


class ModuleSource(NamedTuple):
    digest: bytes  # of its source file
    imports: tuple[str, ...]  # absolute names of the modules that it imports from its own package
    libraries: frozenset[str]  # top-level names of all else that it imports


@cache
def source_digest(module: str) -> str:
    """Return a digest of a loaded module and of its transitive imports from its own package."""
    digests = (imported.digest for imported in find_imported_modules(module).values())
    return hashlib.sha256(b"".join(digests)).hexdigest()


def find_imported_modules(module: str) -> dict[str, ModuleSource]:
    """Return the loaded `module` and its transitive imports from its own package, by name."""
    path = Path(inspect.getfile(sys.modules[module]))
    root = str(path.parents[module.count(".") + (path.stem == "__init__")])
    names = [module]
    for name in names:
        names += [other for other in _parse_module(root, name).imports if other not in names]
    return {name: _parse_module(root, name) for name in names}


@cache
def _parse_module(root: str, module: str) -> ModuleSource:
    path = Path(_find_source(root, module) or module)
    source = path.read_bytes()
    parent = module if path.stem == "__init__" else module.rpartition(".")[0]
    # Parsing the definitions after the last import would add 0.1 s to every command.
    definition = _DEFINITION.search(source, source.rfind(b"import ") + 1)
    statements = ast.parse(source[: definition.start()] if definition else source).body
    names = set(find_imports(statements, parent))
    package = module.partition(".")[0]
    internal = sorted(name for name in names if name.partition(".")[0] == package)
    return ModuleSource(
        hashlib.sha256(source).digest(),
        tuple(name for name in internal if _find_source(root, name)),
        frozenset(name.partition(".")[0] for name in names) - {package},
    )


def find_imports(statements: list[ast.stmt], parent: str) -> Iterator[str]:
    """Yield each absolute name that `statements` import, at any depth, in the package `parent`.

    ``from a import b`` yields ``a`` and ``a.b``, since ``b`` may be a module.
    """
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), parent)
            yield origin
            yield from (f"{origin}.{alias.name}" for alias in statement.names)
        else:
            for block in "body", "orelse", "finalbody", "handlers", "cases":
                yield from find_imports(getattr(statement, block, []), parent)


def _find_source(root: str, module: str) -> str | None:
    stem = f"{root}/{module.replace('.', '/')}"
    return next(filter(isfile, [f"{stem}.py", f"{stem}/__init__.py"]), None)
