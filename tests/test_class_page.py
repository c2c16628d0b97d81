"""The page for a class, with real Pyodide in headless Chromium.

Run `python docs/class/build.py OUT`, and set CHARRNN_CLASS_PAGE to the full path of OUT.
"""

import functools
import json
import os
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests import browser
from tests.support import CORPORA

FOLDER = os.environ.get("CHARRNN_CLASS_PAGE")
pytestmark = [*browser.MARKS, pytest.mark.skipif(not FOLDER, reason="needs CHARRNN_CLASS_PAGE")]
MARKUP = "<img src=x onerror=window.ran=1>"

IN_PYODIDE = """async ([source, text]) => {
  const { loadPyodide } = await import("/class/pyodide/pyodide.js");
  const { default: createPyodideModule } = await import("/class/pyodide/pyodide.asm.js");
  WebAssembly.instantiateStreaming = async (response, imports) =>
    WebAssembly.instantiate(await (await response).arrayBuffer(), imports);
  const python = await loadPyodide({ indexURL: "/class/pyodide/", createPyodideModule });
  const { wheels } = await (await fetch("/class/setup.json")).json();
  await python.loadPackage(wheels.map(name => `${location.origin}/class/${name}`));
  python.globals.set("text", text);
  python.runPython(source);
  return python.globals.get("answer");
}"""
# NumPy's default integer has 32 bits in Pyodide, and this text is long enough to overflow it.
FIGURES = """
import json, charrnn
figures = []
for settings in [{}, {"ngrams": True}, {"lookback": 256}, {"imitation": 0.5}]:
    model = charrnn.train(text=text, hidden=8, steps=5, seed=1, backend="numpy", **settings)
    figures += [model.score(text[:500]).loss, *model.gates("it").layers[0]["z"][-1].tolist()]
figures += charrnn.compare(text=text, hidden=8, steps=1, seed=1).baselines.values()
words = text.split()[:600]
model = charrnn.train(text=words, labels=[len(word) > 3 for word in words], steps=5, seed=1)
figures += sorted(model.classify("ladder")[0]["probabilities"].values())
answer = json.dumps(figures)
"""


class PlainHost(SimpleHTTPRequestHandler):
    """It knows only the commonest types of file, and serves the page from a subfolder."""

    def guess_type(self, path):
        types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
        return types.get(Path(path).suffix, "application/octet-stream")

    def translate_path(self, path):
        return super().translate_path(path[len("/class") :] if path[:7] == "/class/" else "/none")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def address():
    handler = functools.partial(PlainHost, directory=FOLDER)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(address):
    """A phone's screen. The page must make no error, and ask no other host for anything."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = playwright.chromium.launch(executable_path=browser.CHROMIUM, args=[offline])
        page = chromium.new_page(viewport={"width": 390, "height": 800})
        page.set_default_timeout(180_000)
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.context.on("request", lambda request: requests.append(request.url))
        yield page
        chromium.close()
    assert errors == []
    assert any(url.endswith(".whl") for url in requests)  # So the worker's requests are among them.
    assert [url for url in requests if not url.removeprefix("blob:").startswith(address)] == []


def press(page, button):
    """Presses it by keyboard, and returns the problems that are shown once Python has answered."""
    page.press(button, "Enter")
    page.wait_for_selector("#train[aria-disabled=false], .problem:has-text('Python has stopped')")
    return "".join(page.locator(".problem").all_text_contents())


def check_gradients_and_make_mistakes(page):
    equations = page.input_value("#cell")
    for cell, words in [
        ("h = tanh(Wh @ x + Uh @ g)", "line 1"),
        ("h = sqrt(Wh @ x - 9)", "The check fails for Wh"),
        ("", "needs an equation"),
        (f"h = {MARKUP}", "line 1"),
    ]:
        page.fill("#cell", cell)
        assert words in press(page, "#check")
    page.fill("#cell", equations.replace("tanh", "softplus"))
    assert press(page, "#check") == ""
    assert "all 9 parameters match" in page.text_content("#check-status")
    assert page.locator("#errors td:last-child").all_text_contents() == ["ok"] * 9
    page.press("#report summary", "Enter")
    assert "δ" in page.inner_text("#derivatives")
    page.fill("#cell", equations)


def train_to_the_end(page):
    page.fill("#steps", "60")
    assert press(page, "#train") == ""
    assert page.text_content("#train-status").startswith("Finished")
    assert page.text_content("#step") == "step 60 of 60"
    points = page.get_attribute("polyline.training", "points").split()
    heights = [float(point.split(",")[1]) for point in points]
    assert heights[0] < heights[-1]  # In SVG, y grows downwards.
    assert float(page.text_content("#validation")) < 3  # Guessing gives 3.9.
    sample = page.text_content("#sample")
    assert len(sample) == 240 and set(sample) <= set(page.input_value("#text"))


def stop_a_long_run_and_write(page):
    page.fill("#text", "")
    assert "The box has no text" in press(page, "#train")
    page.fill("#text", f"{MARKUP} año 😀\n" * 100)
    page.fill("#steps", "20000")
    page.press("#train", "Enter")
    page.wait_for_selector("#sample:not(:empty)")
    page.fill("#prefix", MARKUP)  # The page answers while Python is busy.
    assert page.text_content("#train-status") == "Training…"
    assert press(page, "#stop") == ""
    assert page.text_content("#train-status").startswith("Stopped")
    assert int(re.search(r"\d+", page.text_content("#step"))[0]) < 20000
    assert press(page, "#write") == ""
    assert page.text_content("#sample").startswith(MARKUP)


def test_a_student_checks_trains_stops_and_reads(page, address):
    """It is one test, since Python takes several seconds to load."""
    page.goto(f"{address}class/")
    page.wait_for_selector("#check[aria-disabled=false]")
    check_gradients_and_make_mistakes(page)
    train_to_the_end(page)
    stop_a_long_run_and_write(page)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_pyodide_trains_scores_and_reads_gates_as_this_python_does(page, address):
    here = {"text": (CORPORA / "stories.txt").read_text("utf-8")[:40_000]}
    exec(FIGURES, here)
    page.goto(f"{address}class/wheels/")  # Unlike the page, this listing may run any script.
    there = json.loads(page.evaluate(IN_PYODIDE, [FIGURES, here["text"]]))
    assert there == pytest.approx(here["figures"], abs=1e-3)


def test_a_missing_file_is_reported(page, address):
    page.context.route("**/numpy-*.whl", lambda route: route.fulfill(status=404))
    page.goto(f"{address}class/")
    problem = page.wait_for_selector("#python-problem:not(:empty)").text_content()
    assert re.search(r"numpy-.*whl is missing", problem)
    assert page.get_attribute("#train", "aria-disabled") == "true"
