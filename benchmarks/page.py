"""How soon the page of a model suggests characters, in each browser engine that is installed.

It needs Selenium and pytest. Give it pages to compare, or it exports that of `english`.
"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest
from measure import charrnn, heading, row

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT))
from tests import engines  # noqa: E402

ROUNDS = 3
# `type` gives the seconds from an edit to the first frame that has its suggestions.
TOOLS = """
const box = document.getElementById("prompt");
const frame = () => new Promise(resume => requestAnimationFrame(() => setTimeout(resume)));
const until = async selector => {
  do await frame(); while (!document.querySelector(selector));
};
const suggested = () => until("#choices[aria-busy=false] button");
const rested = () => until("#gates[aria-busy=false]");
async function type(text) {
  const start = performance.now();
  box.value = text;
  box.dispatchEvent(new Event("input"));
  await suggested();
  return (performance.now() - start) / 1000;
}
"""
OPENING = "return suggested().then(() => performance.now() / 1000);"
TYPING = """return (async ([start, keys]) => {
  const paste = await type(start), times = [];
  await rested();
  for (const key of keys) times.push(await type(box.value + key));
  await type("");
  return [paste, times];
})(arguments);"""


def measure(driver: Any, page: Path) -> list[str]:
    story = (ROOT / "corpora" / "stories.txt").read_text("utf-8")
    openings = []
    for _ in range(ROUNDS):
        driver.get("about:blank")
        driver.get(page.resolve().as_uri())
        openings.append(driver.execute_script(TOOLS + OPENING))
    _, short = driver.execute_script(TOOLS + TYPING, story[:40], story[40:49])
    paste, long = driver.execute_script(TOOLS + TYPING, story[:3000], story[3000:3009])
    seconds = [*map(statistics.median, (openings, short, long)), paste]
    return [f"{x:.2f}" for x in seconds]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pages = list(map(Path, sys.argv[1:]))
        if not pages:
            pages = [Path(scratch) / "english.html"]
            charrnn("export -m english --format html --out", pages[0])
        print("Seconds to fresh suggestions. All but the paste are medians.")
        columns = "opening", "a key after 40 characters", "a key after 3,000", "pasting 3,000"
        heading("engine", "page", "MB", *columns)
        for engine in engines.PROGRAMS:
            try:
                with engines.browser(engine) as driver:
                    for page in pages:
                        megabytes = f"{page.stat().st_size / 1e6:.1f}"
                        row(engine, page.name, megabytes, *measure(driver, page))
            except pytest.skip.Exception as missing:
                print(f"{engine} {missing}", file=sys.stderr)


if __name__ == "__main__":
    main()
