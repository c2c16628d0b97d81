"""The rules of docs/architecture.md."""

import ast
import functools
import graphlib
import re
from collections import defaultdict

import pytest

import charrnn
from tests.support import ROOT

FOLDERS = [
    "system", "web", "text", "backends", "cells", "ngrams", "bag", "network", "settings",
    "inference", "training", "analysis", "export", "api", "cli",
]  # fmt: skip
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


def module_of(path):
    return "charrnn." + path.removesuffix(".py").replace("/", ".").removesuffix(".__init__")


def test_there_is_no_circle_of_imports():
    """An import inside a function, or one for type checkers alone, counts too."""
    modules, needs = {module_of(path) for path, _ in nodes("*/**/*.py")}, defaultdict(set)
    for path, module, name in imports("*/**/*.py"):
        if module == "charrnn" and name != "__version__":
            module = getattr(charrnn, name).__module__ if name else "charrnn.api.comparing"
        needs[module_of(path)].add(f"{module}.{name}" if f"{module}.{name}" in modules else module)
    order = list(graphlib.TopologicalSorter(needs).static_order())  # It raises at a circle.
    assert order.index("charrnn.network.network") < order.index("charrnn.api.model")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_nothing_private_is_used_from_outside_its_own_file():
    """A named tuple's own methods start with _ too. So do a few of the standard library's."""
    theirs = {"_replace", "_asdict", "_make", "_fields", "_exit", "_getvalue"}
    theirs |= {"_cache", "_load_overload"}  # Numba's, for a quick start
    found = list(nodes("**/*.py"))
    own = {
        (path, node.attr)
        for path, node in found
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
    }
    for path, node in found:
        if isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr not in theirs:
            assert (path, node.attr) in own or ast.unparse(node.value) == "super()", (
                path,
                node.attr,
            )
    assert [path for path, _, name in imports("**/*.py") if name and is_private(name)] == []


def test_there_is_one_model_class_and_one_caller_of_the_training_loop():
    found = list(nodes("**/*.py"))
    classes = [path for path, n in found if isinstance(n, ast.ClassDef) and n.name == "Model"]
    calls = [(path, ast.unparse(n.func)) for path, n in found if isinstance(n, ast.Call)]
    assert classes == ["api/model.py"]
    assert [path for path, name in calls if name == "training_loop"] == ["api/training.py"]


def test_the_engine_leaves_products_and_allocation_to_the_backend():
    files = ("network/**/*.py", "cells/*.py", "inference/decoder.py")
    files += tuple(f"training/{name}.py" for name in ("step", "parallel", "optimizers", "run"))
    banned = {"matmul", "dot", "vdot", "einsum", "tensordot", "exp"}
    banned |= {f + like for f in ("zeros", "ones", "empty", "full") for like in ("", "_like")}
    for path, node in nodes(*files):
        assert not isinstance(node, ast.MatMult), path
        if isinstance(node, ast.Call) and not re.search(
            "np.u?int", call := ast.unparse(node)
        ):  # not ids
            if path == "network/lookback.py" and call.startswith("np.exp"):  # in rules for `each`
                continue
            assert call.partition("(")[0] not in {f"np.{name}" for name in banned}, (path, call)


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
