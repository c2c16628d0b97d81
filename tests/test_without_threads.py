"""The package as Pyodide has it: with no threads, and without most of its requirements."""

import json
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT

MISSING = [
    "filelock", "numba", "platformdirs", "psutil", "rapidfuzz", "rich", "safetensors",
    "threadpoolctl", "typer", "yaml",
]  # fmt: skip
LIKE_PYODIDE = f"""
import sys, threading
sys.modules.update(dict.fromkeys({MISSING}))
threading.Thread.start = None
import charrnn.system.limits
charrnn.system.limits.IN_BROWSER = True
"""
WORK = r"""
import json, charrnn
text = open("story.txt", encoding="utf-8").read()
cell, notes = "h = tanh(Wh @ x + Uh @ h_prev + bh)", []
model = charrnn.train(
    text=text, cell=cell, hidden=8, steps=20, seed=1, threads=2, progress=True, on_note=notes.append
)
seen = {
    "sample": model.sample("The", length=30, seed=1),
    "loss": model.score(text, threads=2).loss,
    "gates": model.gates("it has").layers[0]["h"].tolist(),
    "errors": charrnn.check_cell(cell)["gradient_errors"],
    "notes": notes,
}
"""
MORE = """
long = charrnn.train(
    text=text, hidden=8, steps=10**6, on_progress=lambda now: now.stop(), on_note=notes.append
)
seen["backend"] = long.training["settings"]["backend"]
model.export("model.js", "js")
namer = charrnn.train(text="ann\\nbob\\ncy\\n" * 9, lines=True, hidden=8, steps=2)
seen["refusals"] = []
for attempt in [
    lambda: model.save("model.safetensors"),
    lambda: model.export("state", "torch"),
    lambda: charrnn.load("story.txt"),
    lambda: charrnn.train(text=text, out="run", on_progress=lambda _: sys.exit("It trained.")),
    lambda: charrnn.train(text=text, preset="char-rnn"),
    lambda: charrnn.train(text=text, backend="compiled"),
    lambda: namer.samples(2, novel_against="story.txt", min_distance=2),
]:
    try:
        attempt()
    except charrnn.ResourceError as error:
        seen["refusals"].append(str(error))
charrnn.system.limits.require_memory(2 * charrnn.system.limits.SURELY_FITS, "This", "")
"""


def seen_by(script):
    command = [sys.executable, "-W", "error", "-c", script + "print(json.dumps(seen))"]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.slow
def test_results_are_the_same_and_what_cannot_work_names_the_missing_package(story, tmp_path):
    seen = seen_by(LIKE_PYODIDE + WORK + MORE)
    assert seen.pop("backend") == "numpy"
    causes = [*["safetensors"] * 4, "yaml", "numba", "rapidfuzz"]
    for cause, message in zip(causes, seen.pop("refusals"), strict=True):
        assert cause in message
    assert {path.name for path in tmp_path.iterdir()} == {"story.txt", "model.js"}
    assert seen == seen_by(WORK)


def test_a_browser_needs_only_numpy_and_two_packages_of_pure_python():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = [
        one.name
        for one in map(Requirement, project["dependencies"])
        if not one.marker or one.marker.evaluate({"sys_platform": "emscripten"})
    ]
    assert needed == ["numpy", "tqdm", "webencodings"]
