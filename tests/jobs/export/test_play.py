"""`export --format html` and `charrnn play`. test_play_page.py uses the page in browsers."""

import json
import os
from pathlib import Path

import pytest

import charrnn
from tests.support import as_model, finish, random_model, spawn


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


def test_a_ready_model_takes_a_byte_a_weight_in_short_elements(ready_models):
    """WebKit takes half a minute over one element of 16 MB."""
    model = charrnn.load("english")
    model.export("page.html", "html")
    page = Path("page.html").read_text("utf-8")
    assert len(page) < 1.1 * model.parameters * 4 / 3  # Base 64 adds a third.
    assert max(map(len, page.split("</script>"))) < 100_000
