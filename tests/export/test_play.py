"""`export --format html` and `charrnn play`."""

import re
from pathlib import Path

import pytest

import charrnn
from charrnn.text.tokenizer import TextOptions
from charrnn.web import pages
from tests import browser
from tests.support import TINY, as_model, random_model

MARKUP = "</script><script>window.ran=1</script><img><!--"


def percents(cells):
    return [float(cell.removesuffix("%")) / 100 for cell in cells]


class TestInABrowser:
    pytestmark = browser.MARKS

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
        assert len(seen["again"]) == 506 and not seen["again"].startswith(seen["stopped"])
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
    assert ("No browser" in outcome.err) != has_browser


def test_a_model_that_is_too_large_for_a_page_is_refused(cli, monkeypatch):
    monkeypatch.setattr("charrnn.export.to_js.MOST_IN_A_PAGE", 100)
    as_model(random_model()).save("m")
    for command in ("play", "export --format html --out page.html"):
        assert cli(f"{command} -m m").refused(2, "too large for a page", "--format js")
    assert not Path("page.html").exists()
