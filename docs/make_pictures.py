"""Makes the README's two pictures, from a real run. It needs tmux, Chromium and Selenium."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text
from selenium import webdriver

HERE = Path(__file__).resolve().parent
COLUMNS, ROWS = 100, 60
COMMANDS = [
    "charrnn train corpora/stories.txt --init-from english --seed 1",
    "charrnn sample --prefix 'When Fennick came home, Ilsabet was asleep.' --seed 1 | fold -sw 99",
]
PROMPT = "The old man opened the door, and "
SCREEN = """<!doctype html><meta charset="utf-8">
<pre style="margin:0;padding:1.2em;width:max-content;font:15px/1.3 'DejaVu Sans Mono',monospace;
color:{foreground};background:{background}">{code}</pre>"""


def terminal_screen(folder: Path) -> str:
    """Type the commands into a shell. Returns its screen, with the codes of its colours."""

    def tmux(*words: str) -> str:
        command = ["tmux", "-u", "-S", str(folder / "tmux"), *words]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout.decode()

    shutil.copytree(HERE.parent / "corpora", folder / "corpora")
    tmux("new", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "PS1='$ ' bash --norc")
    for command in COMMANDS:
        tmux("send-keys", command, "Enter")
        time.sleep(1)
        while not tmux("capture-pane", "-p").rstrip().endswith("\n$"):
            time.sleep(0.5)
    screen = tmux("capture-pane", "-p", "-e").rstrip().removesuffix("$").rstrip()
    tmux("kill-server")
    return screen


def picture_terminal(browser: Any, folder: Path) -> None:
    console = Console(record=True, width=COLUMNS)
    console.print(Text.from_ansi(terminal_screen(folder)))
    page = folder / "terminal.html"
    console.save_html(str(page), theme=MONOKAI, code_format=SCREEN, inline_styles=True)
    browser.get(page.as_uri())
    browser.find_element("tag name", "pre").screenshot(str(HERE / "pictures" / "terminal.png"))


def picture_page(browser: Any, folder: Path) -> None:
    page = folder / "english.html"
    subprocess.run(
        ["charrnn", "export", "-m", "english", "--format=html", "--out", page], check=True
    )
    browser.get(page.as_uri())
    browser.find_element("id", "prompt").send_keys(PROMPT)
    browser.find_element("id", "write").click()
    time.sleep(15)  # The page writes slowly, so that one can watch.
    browser.execute_script("scrollTo(0, 0)")
    browser.save_screenshot(str(HERE / "pictures" / "play.png"))


def main() -> None:
    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--hide-scrollbars")
    options.add_argument("--window-size=1100,990")
    if os.geteuid() == 0:  # Chromium has no sandbox for root.
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with tempfile.TemporaryDirectory() as folder, webdriver.Chrome(options, service) as browser:
        picture_terminal(browser, Path(folder))
        picture_page(browser, Path(folder))


if __name__ == "__main__":
    main()
