"""The page of `inspect gates --html`, in the browsers that are installed."""

import numpy as np
import pytest

import charrnn
from tests import engines
from tests.support import TINY

pytestmark = pytest.mark.slow
drivers, engine, tab = engines.drivers, engines.engine, engines.tab  # fixtures
TEXT = "it</script><script>window.ran=1</script><img><!--has"
READER = """return arguments[0].map(key => {
  const all = selector => [...document.querySelectorAll(selector)];
  one("#text").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return {
    text: one("#text").textContent,
    here: all("#text span").findIndex(span => span.className === "here"),
    captions: all("figcaption").map(caption => caption.textContent),
    likeliest: all("#next td")[1].textContent,
    squares: one("canvas").toDataURL(),
  };
});"""


def after_each_key(tab, page, keys):
    tab.open(page)
    assert tab.find("#text").is_displayed()
    return tab.run(READER, keys)


@pytest.mark.parametrize(
    ("engine", "cell", "slabs"),
    [("chromium", "gru", "zrnh"), ("firefox", "lstm", "ifgoch"), ("webkit", "gru", "zrnh")],
)
def test_arrow_keys_step_through_the_models_own_values_and_text_stays_text(
    cli, story, tab, cell, slabs
):
    cli(f"train story.txt {TINY} --cell {cell} --steps 30 --out m")
    assert cli("inspect gates -m m --html g.html --text", TEXT).status == 0
    trace, last = charrnn.load("m").gates(TEXT), len(TEXT) - 1
    keys = ["ArrowLeft", "ArrowRight", "ArrowRight", "ArrowLeft", "End", "ArrowRight", "Home"]
    views = after_each_key(tab, "g.html", keys)

    assert [view["here"] for view in views] == [0, 1, 2, 1, last, last, 0]
    assert views[1]["squares"] == views[3]["squares"] != views[2]["squares"]
    for view in views:
        assert view["text"] == TEXT
        means = {caption[0]: float(caption.split()[-1]) for caption in view["captions"]}
        expected = {slab: np.mean(trace.layers[0][slab][view["here"]]) for slab in slabs}
        assert means == pytest.approx(expected, abs=0.01)
        probability = float(view["likeliest"].removesuffix("%")) / 100
        assert probability == pytest.approx(trace.next[view["here"], 1:].max(), abs=0.001)


def test_a_mean_just_below_zero_has_no_minus_sign(cli, tab):
    text = "the quick brown fox"
    cli("inspect gates --cell gru --init-std 0.07 --html g.html --text", text)
    means = cli("inspect gates --cell gru --init-std 0.07 --json --text", text).json
    assert any(-0.004 < mean < -0.001 for mean in means["layers"][0]["values"]["h"])
    views = after_each_key(tab, "g.html", ["ArrowRight"] * len(text))
    assert "-0.00" not in str([view["captions"] for view in views])
