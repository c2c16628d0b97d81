"""Running a page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--virtual-time-budget=60000",
    "--user-data-dir=profile",
]
MARKS = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

# It goes after the page's own script, and acts as a user would.
USER = """<script type="module">
const one = selector => document.querySelector(selector);
const texts = selector => [...document.querySelectorAll(selector)].map(node => node.textContent);
const wait = (milliseconds = 300) => new Promise(resume => setTimeout(resume, milliseconds));
const press = (key, where = "body", more = {}) =>
  one(where).dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, ...more }));
async function set(selector, value, event = "input") {
  one(selector).value = value;
  one(selector).dispatchEvent(new Event(event));
  await wait();
}
const seen = {}, problems = [];
addEventListener("error", event => problems.push(event.message));
addEventListener("securitypolicyviolation", event => problems.push(event.blockedURI));
try { await wait(); %s } catch (error) { problems.push(error.stack); }
if ("ran" in window || document.images.length) problems.push("text was taken for markup");
problems.push(...performance.getEntriesByType("resource").map(entry => entry.name));
document.body.dataset.seen = JSON.stringify([seen, problems]);
</script>"""


def use(page, script, size=(1280, 800)):
    """Returns what the script has put in `seen`. The page must make no error and no request."""
    copy = Path("used.html")
    copy.write_text(Path(page).read_text("utf-8") + USER % script, "utf-8")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium has no sandbox for root.
    window = ["--window-size={},{}".format(*size), *["--no-sandbox"] * as_root]
    command = [CHROMIUM, *FLAGS, *window, "--dump-dom", copy.resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen, problems = json.loads(html.unescape(re.search(r'data-seen="(.*?)"', dom)[1]))
    assert problems == []
    return seen
