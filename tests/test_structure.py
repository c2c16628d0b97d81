"""The rules of docs/architecture.md."""

import ast
import functools
import graphlib
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import charrnn
from charrnn.settings.options import OPTIONS
from charrnn.system.words import flag
from tests.support import ROOT

FOLDERS = [
    "system",
    "engine",
    "files",
    "corpus",
    "settings",
    "ready",
    "checkpoint",
    "predict",
    "web",
    "jobs",
    "api",
    "cli",
]
JOBS = ["train", "write", "score", "classify", "restore", "inspect", "export"]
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


@pytest.mark.parametrize("job", JOBS)
def test_no_job_imports_another(job):
    assert {path.parent.name for path in PACKAGE.glob("jobs/*/__init__.py")} == set(JOBS)
    modules = {f"{module}.{name}" for _, module, name in imports(f"jobs/{job}/**/*.py")}
    assert {one.split(".")[2] for one in modules if one.startswith("charrnn.jobs")} == {job}


def test_the_engine_knows_no_flag_file_or_bag():
    """It reads only its own built-in cells, and its cache of compiled kernels."""
    flags = "|".join(map(flag, OPTIONS))
    for path in PACKAGE.glob("engine/**/*.py"):
        source = path.read_text(encoding="utf-8")
        assert not re.search(rf"({flags})\b|\b([Bb]ag|Scorer)\b", source), path
    on_disk = r"\b(open|read_text|read_bytes|write_text|write_bytes)\("
    users = {
        path
        for path, node in nodes("engine/**/*.py")
        if isinstance(node, ast.Call) and re.search(on_disk, ast.unparse(node))
    }
    assert users == {"engine/backends/compiled/cache.py", "engine/cells/__init__.py"}


def test_only_the_checkpoint_folder_knows_a_formats_number():
    knows = re.compile(r"\bFORMAT\b|[Ff]ormats? \d|\[.(format|training|split|checksums).\]")
    paths = [path for path in PACKAGE.rglob("*.py") if knows.search(path.read_text("utf-8"))]
    assert {path.parent.name for path in paths} == {"checkpoint"}


def test_a_run_is_built_only_when_it_starts_or_resumes():
    calls = [(path, ast.unparse(n.func)) for path, n in nodes("**/*.py") if isinstance(n, ast.Call)]
    assert {path for path, name in calls if name == "Run"} == {
        "jobs/train/start.py",
        "jobs/train/resume.py",
    }


def functions_called_by(work):
    """The functions of jobs/ that this thread enters, as "job.name"."""
    called = set()

    def watch(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if event == "call" and module.startswith("charrnn.jobs."):
            called.add(f"{module.split('.')[2]}.{frame.f_code.co_name}")

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return called


TABLE = {"column": "town", "label_column": "country"}
COLUMNS = "t.csv --column town --label-column country"
FRONTS = {
    "train.train": (
        f"train {COLUMNS} --steps 1",
        lambda m: charrnn.train("t.csv", steps=1, **TABLE),
    ),
    "train.compare": (
        f"compare {COLUMNS} --steps 1",
        lambda m: charrnn.compare("t.csv", steps=1, **TABLE),
    ),
    "write.sample": ("sample", lambda m: m.sample()),
    "write.completions": ("complete --length 2", lambda m: m.complete(length=2)),
    "write.next_characters": ("next", lambda m: m.next()),
    "score.score": ("score t.csv --column town", lambda m: m.score("Kemi")),
    "score.score_rows": ("score t.csv --per-line", lambda m: m.score_lines(files="t.csv")),
    "classify.classify": ("classify t.csv --column town", lambda m: m.classify("Kemi")),
    "classify.evaluate": (f"classify {COLUMNS}", lambda m: m.evaluate("t.csv", **TABLE)),
    "restore.restore": ("restore t.csv --case", lambda m: m.restore("kemi", case=True)),
    "inspect.read_gates": ("inspect gates --text Kemi", lambda m: m.gates("Kemi")),
    "inspect.gradient_flow": ("inspect memory --text Kemi", lambda m: m.memory("Kemi")),
    "inspect.cell_report": ("cell rnn", lambda m: charrnn.check_cell("rnn")),
    "export.export": ("export --format js --out a", lambda m: m.export("b", "js")),
}


@pytest.mark.parametrize("front", FRONTS)
def test_a_command_and_the_api_call_the_same_front_function(cli, front):
    Path("t.csv").write_text("town,country\nKemi,Finland\nRoma,Italy\nOulu,Finland\n")
    model = charrnn.train("t.csv", steps=1, hidden=4, out="m", **TABLE)
    command, call = FRONTS[front]
    assert front in functions_called_by(lambda: cli(command))
    assert front in functions_called_by(lambda: call(model))


def module_of(path):
    return "charrnn." + path.removesuffix(".py").replace("/", ".").removesuffix(".__init__")


def test_there_is_no_circle_of_imports():
    """An import inside a function, or one for type checkers alone, counts too."""
    modules, needs = {module_of(path) for path, _ in nodes("*/**/*.py")}, defaultdict(set)
    for path, module, name in imports("*/**/*.py"):
        if module == "charrnn" and name not in ("__version__", "ready"):
            module = getattr(charrnn, name).__module__ if name else "charrnn.api.comparing"
        needs[module_of(path)].add(f"{module}.{name}" if f"{module}.{name}" in modules else module)
    order = list(graphlib.TopologicalSorter(needs).static_order())  # It raises at a circle.
    assert order.index("charrnn.engine.network.network") < order.index("charrnn.api.model")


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
    assert [path for path, name in calls if name == "training_loop"] == ["jobs/train/train.py"]


def test_the_engine_leaves_products_and_allocation_to_the_backend():
    files = (
        "engine/*.py",
        "engine/network/**/*.py",
        "engine/cells/*.py",
        "predict/decoder.py",
        "jobs/train/run.py",
    )
    banned = {"matmul", "dot", "vdot", "einsum", "tensordot", "exp"}
    banned |= {f + like for f in ("zeros", "ones", "empty", "full") for like in ("", "_like")}
    for path, node in nodes(*files):
        assert not isinstance(node, ast.MatMult), path
        if isinstance(node, ast.Call) and not re.search(
            "np.u?int", call := ast.unparse(node)
        ):  # not ids
            if path == "engine/network/lookback.py" and call.startswith(
                "np.exp"
            ):  # in rules for `each`
                continue
            assert call.partition("(")[0] not in {f"np.{name}" for name in banned}, (path, call)


@pytest.mark.parametrize(
    ("packages", "home"),
    [
        ({"typer", "rich"}, "cli/"),
        ({"numba", "llvmlite"}, "engine/backends/compiled/"),
        ({"mpi4py"}, "jobs/train/mpi.py"),
        ({"jax"}, "jobs/train/xla/"),
    ],
)
def test_a_framework_stays_in_its_folder(packages, home):
    users = [path for path, module, _ in imports("**/*.py") if module.split(".")[0] in packages]
    assert {path.startswith(home) for path in users} == {True}
