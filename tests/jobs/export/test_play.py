"""`export --format html` and `charrnn play`."""

import json
import os
import re
from pathlib import Path

import pytest

import charrnn
from charrnn.files.text_options import TextOptions
from charrnn.web import pages
from tests import browser
from tests.support import SMALL, TINY, as_model, finish, random_model, spawn, town_rows

MARKUP = "</script><script>window.ran=1</script><img><!--"


def percents(cells):
    return [float(cell.removesuffix("%")) / 100 for cell in cells]


class TestInABrowser:
    pytestmark = browser.MARKS

    def test_a_model_with_no_network_classifies(self):
        names, countries = town_rows()
        model = charrnn.train(text=names[::4], labels=countries[::4], classify_only=True)
        model.export("page.html", "html")
        seen = browser.use(
            "page.html", 'await set("#prompt", "Kemijoki"); seen.cells = texts("td");'
        )
        [expected] = model.classify("Kemijoki")
        assert seen["cells"][:2] == [expected["label"], f"{expected['probability']:.1%}"]

    def test_writing_prose(self, cli, story):
        cli(f"train story.txt {TINY} --cell lstm --layers 2 --preset best --steps 60 --out m")
        cli("export -m m --format html --out page.html")
        seen = browser.use(
            "page.html",
            """await set("#prompt", "it ha");
            seen.choices = texts("#choices small");
            one("#choices button").click();
            await wait();
            seen.clicked = one("#prompt").value;
            await set("#prompt", "it has");
            press("ArrowLeft");
            press("ArrowLeft", "#prompt");
            press("ArrowRight", "canvas");
            press("ArrowRight", "canvas");
            [seen.status, seen.captions] = [texts("#status")[0], texts("figcaption")];
            await set("#temperature", 0);
            press("Enter", "#prompt", { ctrlKey: true });
            await wait(200);
            press("Escape");
            seen.stopped = texts("#written")[0];
            await wait(1000);
            [seen.later, seen.inspected] = [texts("#written")[0], texts("#text")[0]];
            await set("#temperature", 1.5);
            one("#write").click();
            await wait(10000);
            seen.again = texts("#written")[0];
            one("#keep").click();
            seen.kept = one("#prompt").value;
            await set("#prompt", "newer");
            one("#keep").click();
            seen.newer = one("#prompt").value;""",
        )
        model = charrnn.load("m")
        likeliest = model.next("it ha")
        assert percents(seen["choices"]) == pytest.approx([*likeliest.values()][:8], abs=1e-3)
        assert seen["clicked"] == "it ha" + next(iter(likeliest))

        gates = model.gates("it has")
        assert seen["status"].startswith("Character 5 of 6: a ") and "Unit 1 " in seen["status"]
        figures = [float(x) for x in re.findall(r"-?\d\.\d\d", seen["status"])]
        assert figures == pytest.approx([gates.surprise[4], gates.layers[0]["i"][4, 1]], abs=0.01)
        means = [values[4].mean() for layer in gates.layers for values in layer.values()]
        assert [float(c.split()[-1]) for c in seen["captions"]] == pytest.approx(means, abs=0.01)

        assert 10 < len(seen["stopped"]) < 500 and seen["later"] == seen["stopped"]
        assert seen["stopped"][:10] == model.sample("it has", length=4, temperature=0)
        assert seen["inspected"].replace("↵", "") == seen["stopped"]
        assert 506 <= len(seen["again"]) <= 1206 and not seen["again"].startswith(seen["stopped"])
        assert (seen["kept"], seen["newer"]) == (seen["again"], "newer")

    def test_a_list_with_labels_where_all_text_stays_text(self, cli):
        characters, labels = "".join(dict.fromkeys("\n😀" + MARKUP)), {MARKUP: 5, "__proto__": 3}
        model = as_model(random_model(characters, TextOptions("lines"), labels))
        model.save(name := "&lt;img&gt;'.safetensors")
        cli("export --format html --out page.html -m", name)
        seen = browser.use(
            "page.html",
            f"""await set("#prompt", {pages.literal(MARKUP)});
            [seen.title, seen.classes] = [texts("h1")[0], texts("#classes td")];
            await set("#prompt", "😀");
            await set("#label", "1", "change");
            await set("#temperature", 1);
            press("Enter", "#prompt");
            await wait(30000);
            seen.names = texts("#written button");
            one("#written button:last-child").click();
            await wait();
            [seen.inspected, seen.under] = [texts("#text")[0], texts("#shown")[0]];""",
        )
        expected = model.classify(MARKUP)[0]["probabilities"]
        assert (seen["title"], seen["classes"][::3]) == ("&lt;img&gt;'", list(expected))
        assert percents(seen["classes"][1::3]) == pytest.approx([*expected.values()], abs=1e-3)
        assert len(seen["names"]) == 20 and len(set(seen["names"])) > 10
        assert all(name.startswith("😀") for name in seen["names"])
        assert seen["inspected"] == seen["names"][-1] and "__proto__" in seen["under"]

    @pytest.mark.parametrize("size", [(1280, 800), (390, 720)], ids=["desktop", "phone"])
    def test_copying_names_stopping_keeping_and_a_long_paste(self, size):
        names, countries = town_rows()
        options = SMALL | {"hidden": 48, "steps": 150, "lr": 0.03}
        charrnn.train(text=names, labels=countries, **options).export("page.html", "html")
        seen = browser.use(
            "page.html",
            f"""document.body.style.width = "{size[0] - 32}px";  // No window is narrower than 500.
            const isOff = id => one(id).getAttribute("aria-disabled") === "true";
            navigator.clipboard.writeText = async text => {{ seen.copied = text; }};
            one("#write").click();
            await wait(9000);
            seen.names = texts("#written button");
            seen.hidden = one("#written").scrollHeight - one("#written").clientHeight;
            one("#copy").click();
            await wait();
            navigator.clipboard.writeText = () => Promise.reject(new Error("not allowed"));
            one("#copy").click();
            await wait();
            seen.offered = !one("#plain").hidden && one("#plain").value;
            await set("#prompt", "x");
            seen.keep = [isOff("#keep"), one("#written").classList.contains("old")];
            await set("#prompt", "");
            seen.keep.push(isOff("#keep"));
            one("#write").click();
            await wait(250);
            one("#stop").click();
            seen.halves = texts(".unfinished").length;
            one("#prompt").value = "Kemi\\n" + "Osaka".repeat(35000);
            one("#prompt").dispatchEvent(new Event("input"));
            await wait(9000);
            seen.paste = [texts("#warning")[0], texts("#classes td")[0], one("#classes").ariaBusy];
            const grid = one("canvas"), {{ right, bottom }} = grid.getBoundingClientRect();
            const corner = {{ clientX: right - 4, clientY: bottom - 4 }};
            grid.dispatchEvent(new MouseEvent("click", corner));
            seen.spare = [texts("#shading")[0], document.activeElement.id];""",
            size,
        )
        assert len(seen["names"]) > 15 and seen["hidden"] == 0
        assert seen["copied"] == seen["offered"] == "\n".join(seen["names"])
        assert (seen["keep"], seen["halves"]) == ([True, True, False], 0)
        assert "last 1000" in seen["paste"][0] and seen["paste"][1:] == ["Japan", "false"]
        assert seen["spare"] == ["surprise", "text"]  # The 49th place of the grid is no unit.


@pytest.mark.parametrize("has_browser", [False, True])
def test_play_opens_the_exported_page_from_a_temporary_file(cli, monkeypatch, has_browser):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or has_browser)
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    as_model(random_model()).save("m")
    outcome = cli("play -m m --json")
    cli("export -m m --format html --out page.html")
    path = Path(outcome.json["path"])
    assert opened == [path.as_uri()] and path.read_bytes() == Path("page.html").read_bytes()
    assert ("No browser" in outcome.err) != has_browser and "--format html" in outcome.err


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="the browser here is a shell script")
def test_what_a_browser_prints_stays_out_of_stdout():
    Path("browser").write_text("#!/bin/sh\necho starting\n")
    Path("browser").chmod(0o755)
    as_model(random_model()).save("m")
    env = {"BROWSER": str(Path("browser").resolve()), "TMPDIR": str(Path.cwd())}
    _, out, err = finish(spawn("play -m m --json", env=env))
    assert "starting" in err and list(json.loads(out)) == ["path"]


def test_a_model_that_is_too_large_for_a_page_is_refused(cli, monkeypatch):
    monkeypatch.setattr("charrnn.jobs.export.to_js.MOST_IN_A_PAGE", 100)
    as_model(random_model()).save("m")
    for command in ("play", "export --format html --out page.html"):
        assert cli(f"{command} -m m").refused(2, "too large for a page", "--format js")
    assert not Path("page.html").exists()
