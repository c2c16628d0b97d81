"""The rules of docs/architecture.md."""

import ast

import pytest

from tests.support import ROOT

ORDER = [
    "text",
    "backends",
    "cells",
    "model",
    "inference",
    "training",
    "analysis",
    "export",
    "api",
    "cli",
]
SOURCES = sorted((ROOT / "charrnn").glob("*/**/*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_imports_only_from_those_before_it(folder):
    later = ORDER[ORDER.index(folder) + 1 :]
    for path in (ROOT / "charrnn" / folder).rglob("*.py"):
        for package, *rest in imports(path):
            assert not (package == "charrnn" and rest and rest[0] in later), path


@pytest.mark.parametrize(
    ("packages", "home"), [({"typer", "rich"}, "cli"), ({"numba", "llvmlite"}, "compiled")]
)
def test_a_framework_stays_in_its_folder(packages, home):
    users = {
        home in path.parts for path in SOURCES for name, *_ in imports(path) if name in packages
    }
    assert users == {True}
