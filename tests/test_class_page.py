"""The page for a class, with real Pyodide: the lesson in every engine, and rarer cases in one.

Run `python docs/class/build.py OUT`, and set CHARRNN_CLASS_PAGE to the full path of OUT.
"""

import contextlib
import json
import os
import re
import runpy
import time
from pathlib import Path

import pytest

from tests.engines import PlainHost, browser, every_engine, served
from tests.support import CORPORA

FOLDER = os.environ.get("CHARRNN_CLASS_PAGE")
SOURCE = Path(__file__).parents[1] / "docs" / "class"
MARKUP = "<img src=x onerror=window.ran=1>"
MINE = "h = tanh(Wh @ x + Uh @ h_prev)  # mine"
ENTER, DOWN = "\ue007", "\ue015"

IN_PYODIDE = """
  const { loadPyodide } = await import("/class/pyodide/pyodide.js");
  const { default: createPyodideModule } = await import("/class/pyodide/pyodide.asm.js");
  WebAssembly.instantiateStreaming = async (response, imports) =>
    WebAssembly.instantiate(await (await response).arrayBuffer(), imports);
  const python = await loadPyodide({ indexURL: "/class/pyodide/", createPyodideModule });
  const { wheels } = await (await fetch("/class/setup.json")).json();
  await python.loadPackage(wheels.map(name => `${location.origin}/class/${name}`));
  python.globals.set("text", values[1]);
  python.runPython(values[0]);
  return python.globals.get("answer");
"""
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
FILL_STORAGE = """
  for (let size = 1 << 22, key = 0; size; size >>= 1) {
    try { for (;;) localStorage.setItem(key++, "x".repeat(size)); } catch {}
  }
"""
BLOCK_STORAGE = b"""
  for (const name of ["localStorage", "sessionStorage"]) Object.defineProperty(
    window, name, { get() { throw new DOMException("Blocked", "SecurityError"); } });
"""


def needs_page(test):
    return pytest.mark.slow(pytest.mark.skipif(not FOLDER, reason="needs CHARRNN_CLASS_PAGE")(test))


class Page:
    def __init__(self, driver, address, replaced):
        """`replaced` maps the start of a file's name to the bytes to serve, or to None for 404."""
        self.driver, self.address, self.replaced = driver, address, replaced

    def run(self, script, *values):
        script = f"return (async (...values) => {{ {script} }})(...arguments)"
        return self.driver.execute_script(script, *values)

    def every(self, selector, field="textContent"):
        script = "return [...document.querySelectorAll(values[0])].map(one => one[values[1]])"
        return self.run(script, selector, field)

    def text(self, selector):
        return "".join(self.every(selector))

    def value(self, selector):
        return self.every(selector, "value")[0]

    def wait(self, condition):
        for _ in range(1800):
            if result := condition():
                return result
            time.sleep(0.1)
        pytest.fail(f"The page stays at: {self.text('[role=status], .problem')}")

    def load(self):
        """Opens the page, or reloads it."""
        if self.driver.current_url == self.address:
            assert self.errors() == []
            self.driver.refresh()
        else:
            self.driver.get(self.address)
        self.wait(lambda: self.every("#save[aria-disabled=false]"))
        self.run("window.thrown = []; onerror = error => { thrown.push(error); }")

    def errors(self):
        return self.run("return window.thrown ?? []")

    def keys(self, selector, keys):
        self.driver.find_element("css selector", selector).send_keys(keys)

    def fill(self, selector, value, event="input"):
        script = """const box = document.querySelector(values[0]);
            box.value = values[1]; box.dispatchEvent(new Event(values[2]));"""
        self.run(script, selector, value, event)

    def choose(self, selector, start):
        options = f"{selector} option"
        choices = zip(self.every(options), self.every(options, "value"), strict=True)
        self.fill(selector, next(id for words, id in choices if words.startswith(start)), "change")

    def press(self, button):
        """Presses it by keyboard, and returns the problems that are shown once Python answers."""
        self.keys(button, ENTER)
        self.wait(lambda: self.every("#train[aria-disabled=false]") or self.text("#python-problem"))
        return self.text(".problem")

    def work(self):
        """Returns all that should last."""
        boxes = self.every("textarea, [type=number], article .name", "value")
        return boxes, self.text("#legend, .runs, .sample, .equations, #verdict")

    def saved(self):
        """Returns the file that the page gives the browser. WebKit's driver cannot download."""
        self.run("HTMLAnchorElement.prototype.click = () => {}")
        self.run("URL.createObjectURL = blob => { window.saved = blob; return '#'; }")
        self.keys("#save", ENTER)
        return self.run("return window.saved.text()")

    def open(self, content):
        script = """const files = new DataTransfer(), input = document.getElementById("file");
            files.items.add(new File([values[0]], "mine.json"));
            input.files = files.files; input.dispatchEvent(new Event("change"));"""
        self.run(script, content)
        return self.wait(lambda: self.text("#file-status, #file-problem"))


@contextlib.contextmanager
def opened(engine, has_python=True, **options):
    """The page is served from a subfolder. Without Python, it loads at once."""
    replaced = {} if has_python else {"worker.js": b""}

    class Host(PlainHost):
        def translate_path(self, path):
            return super().translate_path(path[6:] if path.startswith("/class/") else "/none")

        def do_GET(self):
            starts = [start for start in replaced if Path(self.path).name.startswith(start)]
            if not starts:
                return super().do_GET()
            if replaced[starts[0]] is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", self.guess_type(self.path))
            self.end_headers()
            self.wfile.write(replaced[starts[0]])

        def end_headers(self):
            self.send_header("Cache-Control", "no-store")
            super().end_headers()

    with served(FOLDER, Host) as address, browser(engine, **options) as driver:
        page = Page(driver, f"{address}class/", replaced)
        page.load()
        yield page
        assert page.errors() == []


def remove_the_reset_gate(page):
    page.fill("#cell", re.sub(r"\nr = .*", "", page.value("#cell")))
    assert page.press("#train").startswith("Line 2: r is never assigned")
    assert page.text("#lines .wrong").startswith("n = tanh")
    assert page.run("return document.activeElement.id") == "cell"
    assert page.every("#legend .name") == ["gru"]
    page.fill("#cell", page.value("#cell").replace("(r * h_prev)", "h_prev"))
    assert page.every("#lines .wrong") == []

    assert page.press("#check") == ""
    assert "all 6 parameters match" in page.text("#check-status")
    assert page.every("#errors td:last-child") == ["ok"] * 6
    page.keys("#cell", " ")
    assert page.text("#check-status") == "" and page.every("#report", "hidden") == [True]


def read_the_comparison(page):
    assert page.every("#legend .name") == ["gru", "my cell"]
    page.fill("article .name", MARKUP)
    gru, mine = map(float, page.every("#legend .best"))
    assert max(gru, mine) < 3  # Guessing gives 3.9.
    assert len(set(page.every("polyline.validation", "outerHTML"))) == 2
    winner, gap = re.search(r"of (.*) is lower by (\d\.\d+)", page.text("#reasons")).groups()
    assert winner == ("gru" if gru < mine else MARKUP)
    assert float(gap) == pytest.approx(abs(gru - mine), abs=0.002)
    samples = page.every(".sample")
    assert [len(sample) for sample in samples] == [240, 240]
    assert set("".join(samples)) <= set(page.value("#text"))
    page.fill("#prefix", "Once")
    assert page.press("#write") == ""
    assert [sample[:4] for sample in page.every(".sample")] == ["Once", "Once"]


@needs_page
@every_engine
def test_a_student_removes_a_gate_compares_and_keeps_the_work(engine):
    """It is one test, since Python takes several seconds to load."""
    with opened(engine) as page:
        page.fill("#hidden", "16")
        page.fill("#steps", "60")
        assert page.press("#train") == ""
        assert page.text("#train-status, #step") == "Finished.step 60 of 60"
        remove_the_reset_gate(page)
        assert page.press("#train") == ""
        read_the_comparison(page)

        page.fill("#text", f"{MARKUP} año 😀\n" * 9 + page.value("#text"))
        page.fill("#steps", "20000")
        page.keys("#train", ENTER)
        page.wait(lambda: len(page.every(".sample:not(:empty)")) == 3)
        assert page.press("#stop") == ""
        assert "stopped at step" in page.every(".runs")[0]
        assert "not a fair test" in page.text("#verdict")
        assert "different texts, and 20000 steps against 60" in page.text("#reasons")

        page.replaced["worker.js"] = b""
        page.keys("article .again", ENTER)
        page.wait(lambda: "reached step" in page.every(".runs")[0])
        boxes, _ = page.work()
        page.load()  # in mid-run
        assert page.work()[0] == boxes and len(page.every("article")) == 3
        assert page.every(".runs")[0].count("Seed") == 2

        work, file = page.work(), page.saved()
        page.run("window.confirm = () => true; window.isOld = true")
        page.keys("#clear", ENTER)
        page.wait(lambda: page.run("return !window.isOld && !!document.querySelector('#cells *')"))
        assert page.every("article") == [] and MARKUP not in page.value("#text")
        assert "added 4 runs" in page.open(file)
        assert page.work() == work
        assert page.every("img") == []


@needs_page
@every_engine
@pytest.mark.parametrize("storage", ["full", "blocked"])
def test_work_survives_a_reload_without_storage(engine, storage):
    with opened(engine, has_python=False) as page:
        if storage == "full":
            page.run(FILL_STORAGE)
        else:
            page.replaced["dom.js"] = BLOCK_STORAGE + (SOURCE / "dom.js").read_bytes()
            page.load()
        page.fill("#text", "My own text.")
        page.fill("#cell", MINE)
        assert "Save to a file" in page.text("#storage-problem")
        assert json.loads(page.saved())["cell"] == MINE
        page.wait(lambda: page.run("return history.state?.records.length == 2"))
        page.load()
        assert page.every("textarea", "value") == ["My own text.", MINE]


@needs_page
def test_what_was_typed_can_be_had_back_in_either_of_two_tabs():
    with opened("chromium", has_python=False) as page:
        first, stories = page.driver.current_window_handle, page.value("#text")
        page.fill("#cell", "")
        page.keys("#cell", MINE)
        page.choose("#cells", "lstm")
        assert "c_prev" in page.value("#cell")
        assert len(page.every("#cells option")) == 5  # One version, and not one for each key.
        page.keys("#cells", DOWN * 3)
        assert page.value("#cell") == MINE

        page.driver.switch_to.new_window("tab")
        page.load()
        assert page.value("#cell") == MINE
        page.keys("#cell", " too")
        page.fill("#text", "A text that is about to be typed over.")
        page.run("document.getElementById('text').focus(); document.activeElement.select()")
        page.keys("#text", "Oops")
        assert page.value("#text") == "Oops"

        page.driver.switch_to.window(first)
        page.wait(lambda: len(page.every("#cells option")) == 6)
        page.load()
        assert page.every("textarea", "value") == [stories, MINE]
        page.choose("#cells", "yours 2")
        page.choose("#texts", "yours 1")
        expected = ["A text that is about to be typed over.", f"{MINE} too"]
        assert page.every("textarea", "value") == expected


def damaged(file, kind, /, **changes):
    work = json.loads(file)
    next(record for record in work["records"] if record["kind"] == kind).update(changes)
    return json.dumps(work)


@needs_page
def test_failures_and_bad_files_lose_nothing(tmp_path):
    with opened("chromium", downloads=tmp_path) as page:
        page.fill("#hidden", "8")
        page.fill("#steps", "20")
        page.fill("#cell", MINE)
        assert page.press("#train") == ""
        page.replaced["worker.js"] = b""
        page.driver.switch_to.new_window("tab")
        page.load()
        page.fill("article .name", "named in the other tab")
        page.driver.switch_to.window(page.driver.window_handles[0])
        page.wait(lambda: page.every("#legend .name") == ["named in the other tab"])
        assert page.press(".again") == ""
        first, second = re.findall(r"Seed \d: best loss ([\d.]+)", page.text(".runs"))
        assert first != second and "mean of 2 runs" in page.text("#legend")
        runs = page.work()[1]
        for cell, words in [("h = sqrt(Wh @ x - 9)", "diverged"), (f"h = {MARKUP}", "Line 1")]:
            page.fill("#cell", cell)
            assert words in page.press("#train")
            assert page.work()[1] == runs
        page.fill("#cell", "h = sqrt(Wh @ x - 9)")
        assert "The check fails for Wh" in page.press("#check")

        page.fill("#cell", MINE)
        page.run("""const box = document.getElementById("cell");
            document.getElementById("check").click(); box.value += "!"; box.oninput();""")
        page.wait(lambda: page.every("#check[aria-disabled=false]"))
        assert page.text("#check-status") == ""  # The answer was about the old equations.

        page.keys(".remove", ENTER)
        assert page.every("article") == []
        page.driver.switch_to.active_element.send_keys(ENTER)
        assert page.work()[1] == runs

        page.keys("#save", ENTER)
        path = tmp_path / "charrnn-lesson.json"
        page.wait(path.exists)
        file, work = path.read_text("utf-8"), page.work()
        for content, words in [
            *((content, "It is not from") for content in ["", MARKUP, "null", '{"records": []}']),
            (file[:-9], "cut short"),
            (file.replace('"version":1', '"version":2'), "newer"),
            (damaged(file, "run", validation=[[1, "2"]]), "damaged"),
            (damaged(file, "experiment", id='"] img'), "damaged"),
            (damaged(file, "cell", kind="constructor"), "damaged"),
        ]:
            assert words in page.open(content)
            assert page.work() == work

        page.fill("#cell", "h = later")
        path.write_text(json.dumps(json.loads(file), indent=1), "utf-8-sig", newline="\r\n")
        page.keys("#file", str(path))
        assert "added 0 runs" in page.wait(lambda: page.text("#file-status"))
        assert page.work() == work
        page.fill("#cells", page.every("#cells option", "value")[-1], "change")
        assert page.value("#cell") == "h = later"

        page.fill("article .name", "W" * 40)
        phone = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        assert page.run("return document.documentElement.scrollWidth") <= 360


@needs_page
def test_a_winner_is_named_only_in_a_fair_test_and_beyond_noise():
    def experiment(name, losses, ending="finished", seeds=(1, 2, 3), **changes):
        runs = [
            {"seed": seed, "ending": ending, "parameters": 9, "validation": [[1, loss], [2, 9]]}
            for seed, loss in zip(seeds, losses, strict=False)
        ]
        usual = {"id": name, "name": name, "text": "t", "hidden": 8, "steps": 20, "runs": runs}
        return usual | changes

    # Against [2.10, 2.12], two runs 0.02 apart need a gap of 4.30 * 0.01414 = 0.061.
    cases = [
        ([2.1], experiment("mine", [2.06]), "within noise"),
        ([2.1], experiment("mine", [2.0]), "mine probably beat gru"),
        ([2.1], experiment("mine", [2.2]), "gru probably beat mine"),
        ([6.1], experiment("mine", [6.0]), "within noise"),
        ([2.1, 2.12], experiment("mine", [2.04, 2.06]), "within noise.* up to 0.061"),
        ([2.1, 2.12], experiment("mine", [2.03, 2.05]), "mine beat gru"),
        ([2.1, 2.12], experiment("mine", [2.0, 2.0], seeds=(1, 1)), "probably"),
        ([2.1], experiment("mine", [1], hidden=9), "not a fair.*8 units against 9"),
        ([2.1], experiment("mine", [1], steps=30), "not a fair.*20 steps against 30"),
        ([2.1], experiment("mine", [1], text="u"), "not a fair.*different texts"),
        ([2.1], experiment("mine", [1], "stopped"), "not a fair.*mine has no run"),
        ([2.1], experiment("mine", [1], "diverged"), "mine diverged"),
    ]
    script = "return (await import('./verdict.js')).verdict(...values).join(' ')"
    with opened("chromium", has_python=False) as page:
        for gru, mine, words in cases:
            assert re.search(words, page.run(script, experiment("gru", gru), mine))


@needs_page
def test_a_failed_download_is_reported_and_the_work_is_still_shown():
    with opened("chromium", has_python=False) as page:
        page.fill("#cell", MINE)
        for name in ["numpy-", "python_stdlib", "pyodide.asm.wasm", "setup.json", "pyodide.js"]:
            page.replaced.clear()
            page.replaced[name] = None
            page.load()
            problem = page.wait(lambda: page.text("#python-problem"))
            assert re.match(f"The download of ({name}|Python).* failed", problem)
            assert page.every("#train[aria-disabled=true]") and page.value("#cell") == MINE


@needs_page
def test_pyodide_trains_scores_and_reads_gates_as_this_python_does():
    here = {"text": (CORPORA / "stories.txt").read_text("utf-8")[:40_000]}
    exec(FIGURES, here)
    with opened("chromium", has_python=False) as page:
        page.driver.get(f"{page.address}wheels/")  # Unlike the page, this may run any script.
        there = json.loads(page.run(IN_PYODIDE, FIGURES, here["text"]))
    assert there == pytest.approx(here["figures"], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cell", "words"),
    [
        ("", MINE, "Box 1 has no text"),
        ("ab", MINE, "Use more text."),
        ("{}" + "Ã©Ã¨ â€™" * 30, MINE, "unlike the rest"),
        ("{}\0\ud83d", MINE + "\0\ud83d", '"trained"'),
        ("{}", "# h = 1", "needs an equation"),
        ("{}", MINE * 999, "Make it shorter"),
        ("{}", "h = sqrt(Wh @ x - 9)", "Try a cell whose"),
        ("{}", "\n# x\nh = Wh @ x_t", 'Write x for x_t.", "line": 3'),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_messages_name_no_flag_or_file(text, cell, words):
    replies = []
    lesson = runpy.run_path(SOURCE / "lesson.py")["Lesson"](replies.append, lambda: False)
    text = text.format((CORPORA / "stories.txt").read_text("utf-8")[:4000])
    request = {"action": "train", "run": "a", "text": text, "cell": cell, "hidden": 4, "steps": 2}
    lesson.answer(json.dumps(request | {"seed": 1, "writing": {"prefix": "", "temperature": 1}}))
    said = "".join(reply for reply in replies if json.loads(reply)["kind"] != "sample")
    assert words in said
    assert not re.search(r"--\w|\.cell|<text>|terminal", said)
