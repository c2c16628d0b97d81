"""The rules of docs/architecture.md."""

import ast
import functools
import importlib
import inspect

import pytest

from tests.support import ROOT

ORDER = "system web text backends cells network inference settings training analysis export api cli"
FOLDERS = ORDER.split()
PACKAGE = ROOT / "charrnn"


@functools.cache
def parsed(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def nodes(*patterns):
    paths = [path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))]
    assert paths, patterns
    for path in paths:
        name = path.relative_to(PACKAGE).as_posix()
        yield from ((name, node) for node in parsed(path))


def imports(*patterns):
    """(file, module, name), where name is None for a plain `import`."""
    for path, node in nodes(*patterns):
        if isinstance(node, ast.Import):
            yield from ((path, alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((path, node.module, alias.name) for alias in node.names)


def test_every_folder_has_a_place_in_the_order():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_before_it(folder):
    later = tuple(f"charrnn.{name}" for name in FOLDERS[FOLDERS.index(folder) + 1 :])
    found = imports(f"{folder}/**/*.py")
    assert [path for path, module, name in found if f"{module}.{name}".startswith(later)] == []


def test_commands_reach_the_rest_only_through_the_api():
    doors = ("charrnn.api", "charrnn.cli", "charrnn.system.errors", "charrnn.settings.options")
    doors += ("charrnn.web", "charrnn.system.escaping")  # These only show what they are given.
    for path, module, name in imports("cli/**/*.py"):
        if module == "charrnn":
            assert name in (*importlib.import_module(module).__all__, "__version__"), path
        elif module.startswith("charrnn."):
            assert module.startswith(doors), (path, module)
            value = getattr(importlib.import_module(module), name, None)
            if inspect.isfunction(value):  # The API may pass on a type from below, but no work.
                assert value.__module__.startswith(doors), (path, name)


def test_commands_touch_nothing_private():
    for path, node in nodes("cli/**/*.py"):
        if isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_":
            assert ast.unparse(node.value) in ("self", "os"), (path, node.attr)


def test_there_is_one_model_class_and_one_caller_of_the_training_loop():
    found = list(nodes("**/*.py"))
    classes = [path for path, n in found if isinstance(n, ast.ClassDef) and n.name == "Model"]
    calls = [(path, ast.unparse(n.func)) for path, n in found if isinstance(n, ast.Call)]
    assert classes == ["api/model.py"]
    assert [path for path, name in calls if name == "training_loop"] == ["api/training.py"]


def test_the_engine_leaves_products_and_allocation_to_the_backend():
    files = ("network/*.py", "cells/*.py", "inference/decoder.py", "training/adapting.py")
    files += tuple(f"training/{name}.py" for name in ("step", "parallel", "optimizers", "state"))
    banned = {"matmul", "dot", "vdot", "einsum", "tensordot", "exp"}
    banned |= {f + like for f in ("zeros", "ones", "empty", "full") for like in ("", "_like")}
    for path, node in nodes(*files):
        if path == "network/ngrams.py":  # Its arrays hold the numbers of n-grams.
            continue
        assert not isinstance(node, ast.MatMult), path
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "np":
            assert node.attr not in banned, (path, node.attr)


@pytest.mark.parametrize(
    ("packages", "home"),
    [
        ({"typer", "rich"}, "cli/"),
        ({"numba", "llvmlite"}, "backends/compiled/"),
        ({"mpi4py"}, "backends/ranks.py"),
    ],
)
def test_a_framework_stays_in_its_folder(packages, home):
    users = [path for path, module, _ in imports("**/*.py") if module.split(".")[0] in packages]
    assert {path.startswith(home) for path in users} == {True}
