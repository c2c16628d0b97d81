"""The page of a model: its main jobs in every engine, and rarer cases in Chromium."""

import functools
import re

import pytest

import charrnn
from charrnn.files.text_options import TextOptions
from tests import engines
from tests.engines import every_engine
from tests.support import SMALL, TINY, as_model, random_model, town_rows, with_lookback

pytestmark = pytest.mark.slow
drivers, engine, tab = engines.drivers, engines.engine, engines.tab  # fixtures
MARKUP = "</script><script>window.ran=1</script><img><!--"
BACKSPACE, ENTER, CONTROL, ESCAPE, LEFT, RIGHT = "\ue003\ue007\ue009\ue00c\ue012\ue014"  # WebDriver
LONG_LABEL = "balance_not_updated_after_cheque_or_cash_deposit"


@functools.cache
def towns(classify_only=False):
    names, countries = town_rows()
    labels = [LONG_LABEL if country == "Italy" else country for country in countries]
    network = SMALL | {"hidden": 48, "steps": 150, "lr": 0.03}
    options = {"classify_only": True} if classify_only else network
    return charrnn.train(text=names, labels=labels, **options)


def show(tab, model, **frame):
    model.export("page.html", "html", force=True)
    tab.open("page.html", **frame)
    return model


def percents(cells):
    return [float(cell.removesuffix("%")) / 100 for cell in cells]


def require_suggestions(tab, model, text):
    expected = [*model.next(text).values()][:8]
    assert percents(tab.texts("#choices small")) == pytest.approx(expected, abs=1e-3)


def write_a_little(tab):
    tab.run("one('#write').click()")
    tab.wait_until("one('#written .given + span')?.textContent.length > 10")
    tab.type("#prompt", ESCAPE)
    return tab.text("#written .given + span")


def copied(tab):
    tab.run("navigator.clipboard.writeText = async text => { window.copied = text; }")
    tab.click("#copy")
    return tab.run("return window.copied")


@every_engine
def test_prose_is_suggested_inspected_written_and_kept_over_a_reload(cli, story, tab):
    cli(f"train story.txt {TINY} --cell lstm --layers 2 --preset best --steps 60 --out m")
    model = show(tab, charrnn.load("m"))
    tab.type("#prompt", "it hex", BACKSPACE, BACKSPACE, "a")
    require_suggestions(tab, model, "it ha")
    tab.click("#choices button")
    assert tab.value("#prompt") == "it ha" + next(iter(model.next("it ha")))

    tab.set("#prompt", "it has")
    tab.type("#text", LEFT)
    tab.type("#prompt", LEFT)  # That moves only the caret.
    tab.type("canvas", RIGHT, RIGHT)
    gates, status = model.gates("it has"), tab.text("#status")
    assert status.startswith("Character 5 of 6: a ") and "Unit 1 " in status
    figures = [float(x) for x in re.findall(r"-?\d\.\d\d", status)]
    assert figures == pytest.approx([gates.surprise[4], gates.layers[0]["i"][4, 1]], abs=0.01)
    means = [values[4].mean() for layer in gates.layers for values in layer.values()]
    assert [float(c.split()[-1]) for c in tab.texts("figcaption")] == pytest.approx(means, abs=0.01)

    tab.set("#temperature", 0)
    whole = "it has" + write_a_little(tab)
    assert whole[:10] == model.sample("it has", length=4, temperature=0)
    assert tab.text("#text").replace("↵", "") == whole == copied(tab)
    tab.reload()
    assert (tab.value("#prompt"), tab.value("#temperature")) == ("it has", "0")
    assert tab.text("#written") == whole
    tab.click("#keep")
    tab.reload()
    assert tab.value("#prompt") == whole
    require_suggestions(tab, model, whole)


@every_engine
def test_a_list_is_drawn_and_classified_and_all_text_stays_text(cli, tab):
    characters, labels = "".join(dict.fromkeys("\n😀" + MARKUP)), {MARKUP: 5, "__proto__": 3}
    parts = random_model(characters, TextOptions("lines"), labels)
    parts.weights["output.b"][1] += 3  # So the lines are short.
    as_model(parts).save(name := "&lt;img&gt;'.safetensors")
    model = show(tab, charrnn.load(name))
    tab.set("#prompt", MARKUP)
    expected, cells = model.classify(MARKUP)[0]["probabilities"], tab.texts("#classes td")
    assert (tab.text("h1"), cells[::3]) == ("&lt;img&gt;'", list(expected))
    assert percents(cells[1::3]) == pytest.approx([*expected.values()], abs=1e-3)
    require_suggestions(tab, model, MARKUP)
    tab.set("#prompt", f"{MARKUP}\n😀")
    assert tab.texts("#classes td")[::3] == [MARKUP, "😀"]

    tab.set("#label", "1")
    tab.type("#prompt", ENTER)
    names = tab.texts("#written button")
    assert len(names) == 20 and len(set(names)) > 1 and all(n.startswith("😀") for n in names)
    tab.reload()
    assert (tab.texts("#written button"), tab.value("#label")) == (names, "1")
    tab.click("#written button:last-child")
    assert tab.text("#text") == names[-1] and "__proto__" in tab.text("#shown")


@every_engine
def test_a_classifier_gives_one_line_its_likeliest_labels_and_several_one_each(tab):
    model, lines = show(tab, towns(classify_only=True)), ["Kemijoki", "Osaka", "Bergamo"]
    rows = [[one["label"], f"{one['probability']:.1%}"] for one in model.classify(lines)]
    tab.type("#prompt", lines[0])
    assert tab.texts("#classes td")[:2] == rows[0]
    tab.set("#prompt", "\n \n".join(lines) + "\n")
    tab.reload()
    assert tab.text("#classified").startswith("3 lines, each")
    expected = [cell for line, row in zip(lines, rows, strict=True) for cell in (line, *row)]
    assert tab.texts("#classes td") == expected


@every_engine
@pytest.mark.parametrize("size", [(360, 640), (740, 340)], ids=["upright", "on its side"])
def test_on_a_phone_results_are_near_their_box_and_no_button_moves(tab, size):
    show(tab, towns(), size=size)
    place = "const { x, y } = one('#copy').getBoundingClientRect(); return [x, y + scrollY]"
    first = tab.run(place)
    tab.set("#prompt", "Agrigento☃")
    box = tab.box("#prompt")
    assert tab.box("#classes")["top"] - box["bottom"] < 80
    assert tab.box("#written")["top"] - box["bottom"] < 300
    tab.run("one('#write').click()")
    tab.wait_until("one('#written button:nth-child(3)')")
    tab.run("navigator.clipboard.writeText = async () => {}; one('#copy').click()")
    tab.settle()
    assert tab.run(place) == pytest.approx(first, abs=1)
    assert tab.run("return document.documentElement.scrollWidth") <= size[0]
    lines_of_each_word = """return [...one("#classes td").childNodes].filter(node => node.data).map(word => {
      const range = new Range();
      range.selectNode(word);
      return [...range.getClientRects()].filter(part => part.width).length;
    })"""  # noqa: E501
    assert tab.text("#classes td") == LONG_LABEL and tab.run(lines_of_each_word) == [1] * 8
    tab.run("one('#layers').scrollIntoView()")
    assert tab.box("#reader")["bottom"] < size[1] / 2


def test_after_a_long_prompt_a_key_takes_one_step_and_copy_has_it_all(tab):
    model, story = show(tab, as_model(with_lookback(random_model()))), "abc dab\ncab ba " * 300
    tab.set("#prompt", story)
    assert "last 1000" in tab.text("#warning")
    # Each step of the network checks its logits with `every`.
    tab.run("""window.steps = 0;
      Float32Array.prototype.every = function (test) {
        steps++;
        return Array.prototype.every.call(this, test);
      };""")
    tab.type("#prompt", "abd", BACKSPACE, "c")
    assert 3 <= tab.run("return steps") <= 4
    require_suggestions(tab, model, story[-1000:] + "abc")
    tab.set("#prompt", story := story[:-3] + "dd ")
    require_suggestions(tab, model, story[-1000:])
    text = write_a_little(tab)
    assert copied(tab) == story + text


def test_a_whole_passage_is_written_by_its_keys_and_kept_only_for_its_prompt(tab):
    show(tab, as_model(random_model()))
    tab.type("#prompt", "ab", CONTROL, ENTER)
    assert 502 <= len(tab.text("#written")) <= 1202
    tab.set("#prompt", "newer")
    tab.click("#keep")
    assert tab.value("#prompt") == "newer"


def test_a_suggestion_for_an_earlier_text_cannot_be_chosen(tab):
    show(tab, as_model(random_model(hidden=300)))
    tab.run("""one("#prompt").value = "abc".repeat(333);
      one("#prompt").dispatchEvent(new Event("input"));
      one("#choices button").click();""")
    assert tab.value("#prompt") == "abc" * 333


def test_a_model_of_letters_keeps_the_space_that_a_mark_stood_for(tab):
    parts = random_model(" abcd", TextOptions("text", letters_only=True))
    parts.weights["output.b"][1] = -30  # It never writes a space.
    show(tab, as_model(parts))
    tab.set("#prompt", "ab,")
    sign = tab.text("#choices b")
    tab.click("#choices button")
    assert tab.value("#prompt") == f"ab, {sign}"
    tab.set("#prompt", "ab.")
    text = write_a_little(tab)
    assert copied(tab) == f"ab. {text}"
    tab.click("#keep")
    assert tab.value("#prompt") == f"ab. {text}"


def test_each_model_has_its_own_work(tab):
    first, second = (as_model(random_model(seed=seed)) for seed in (1, 2))
    show(tab, first)
    tab.set("#prompt", "mine")
    show(tab, second)
    assert tab.value("#prompt") == ""
    tab.run("sessionStorage.clear()")  # as in a new tab
    show(tab, first)
    assert tab.value("#prompt") == "mine"


def test_with_storage_blocked_it_works_and_says_so(tab):
    model = show(tab, as_model(random_model()), size=(800, 600), sandbox="allow-scripts")
    tab.set("#prompt", "ab")
    require_suggestions(tab, model, "ab")
    assert "cannot save" in tab.text("#storage")


def test_a_model_that_would_rather_write_nothing_still_gives_twenty(tab):
    parts = random_model("\n\u200da", TextOptions("lines"))
    parts.weights["output.b"][1] += 8
    show(tab, as_model(parts))
    assert "‹ZWJ›" in tab.texts("#choices b")
    tab.click("#write")
    assert len([name for name in tab.texts("#written button") if name]) == 20
    tab.set("#prompt", "a\u200d\u2060")
    assert tab.text("#text") == "a‹ZWJ›‹U+2060›"


@pytest.mark.parametrize("how", [{"isComposing": True}, {"keyCode": 229}])
def test_the_enter_of_an_input_method_draws_nothing(tab, how):
    show(tab, towns())
    press = "one('#prompt').dispatchEvent(new KeyboardEvent('keydown', arguments[0]))"
    tab.run(press, {"key": "Enter", "bubbles": True} | how)
    assert tab.text("#write") == "Draw 20"
    tab.run(press, {"key": "Enter", "bubbles": True})
    assert tab.text("#write") == "Draw again"


def test_copying_names_stopping_and_a_long_paste(tab):
    show(tab, towns())
    tab.click("#write")
    names = "\n".join(tab.texts("#written button"))
    assert copied(tab) == names
    tab.run("navigator.clipboard.writeText = () => Promise.reject(new Error('not allowed'))")
    tab.click("#copy")
    assert tab.find("#plain").is_displayed() and tab.value("#plain") == names
    tab.run("one('#write').click(); one('#stop').click()")
    assert tab.texts(".unfinished") == []

    tab.set("#prompt", "Kemi\n" * 600 + "Osaka" * 35_000)
    assert "last 1000" in tab.text("#warning") and "500 of 601" in tab.text("#classified")
    tab.run("one('#write').click()")
    tab.wait_until("one('#written button:nth-child(3)')")
    assert tab.run("return document.body.scrollHeight") < 2000
    assert copied(tab).startswith("Osaka" * 35_000)
    tab.run("""const grid = one("canvas"), { right, bottom } = grid.getBoundingClientRect();
      grid.dispatchEvent(new MouseEvent("click", { clientX: right - 4, clientY: bottom - 4 }));""")
    assert tab.text("#shading") == "surprise"  # The 49th place of the grid is no unit.


def test_records_are_classified_whole_and_the_page_says_so(tab):
    options = TextOptions("records", record_separator="%")
    model = show(tab, as_model(random_model("\n\r abcd", options, {"x": 1, "y": 1})))
    tab.set("#prompt", "ab\ncd")
    assert "as one text. A line of just %" in tab.text("#classified")
    require_suggestions(tab, model, "ab\ncd")
    tab.set("#prompt", "ab\ncd\n%\nba")
    assert tab.texts("#classes td")[::3] == ["ab\ncd", "ba"]
    require_suggestions(tab, model, "ba")
