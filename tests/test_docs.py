import re

import pytest

from docs.make_reference import PAGE, reference
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "corpora" / "README.md"]
PAGES += sorted((ROOT / "docs").glob("*.md"))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]


def test_the_command_reference_is_what_help_prints():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: python docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_use_real_options(page):
    text = page.read_text(encoding="utf-8")
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
    helps = dict(
        re.findall(r"## charrnn (?!inspect\n)([\w ]+)\n\n```\n(.*?)\n```\n", reference(), re.DOTALL)
    )
    for command, rest in re.findall(rf"charrnn ({'|'.join(helps)}) ([^\n`|&]*)", text):
        for option in re.findall(r"(?<!\S)--[a-z-]+", rest):
            assert re.search(rf"{option}\b", helps[command]), f"{command} {option}"


def test_the_manual_stays_short():
    manual = sorted((ROOT / "docs").glob("*.md"))
    written = [page.read_text("utf-8") for page in manual if page != PAGE]
    assert len(manual) <= 13 and len(" ".join(written).split()) <= 16_000


def test_ci_runs_the_readmes_two_commands_in_order():
    def commands(path):
        return re.findall(r"^python3 -m venv .* && .*$", path.read_text("utf-8"), re.MULTILINE)

    assert len(commands(PAGES[0])) == 2
    assert commands(PAGES[0]) == commands(ROOT / ".ci" / "run")


def test_the_windows_commands_are_the_same_two():
    text = PAGES[0].read_text("utf-8")
    usual = re.findall(r"^python3 (-m venv .*)$", text, re.MULTILINE)
    windows = re.findall(r"^py (-m venv .*)$", text, re.MULTILINE)
    assert windows == [line.replace(".venv/bin/", ".venv\\Scripts\\") for line in usual]
