"""Every example in the manual is run, page by page and in order.

Small texts stand in for the public ones, and each run is cut short. So this shows that the examples
work, and not what they print. Those that need the network must be in `.ci/run` instead.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import charrnn
from tests.support import CORPORA, ROOT, SMALL, town_rows

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", CORPORA / "README.md"]
PAGES += sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs" / "commands.md"})
NEEDS_NETWORK = re.compile(
    r'^python3 -m venv .*|^pip install ("[^"]*")|^python (docs/class/build.py)'
)
SHORT_RUNS = """
import sys
from charrnn.settings.recipe import Recipe

whole = Recipe.total_steps
Recipe.total_steps = lambda *arguments: whole(*arguments) and min(whole(*arguments), 30)
for option in {"--time", "--seeds"} & set(sys.argv):
    sys.argv[sys.argv.index(option) + 1] = "1"
"""
PROGRAM = f"#!{sys.executable}\n{SHORT_RUNS}\nfrom charrnn.cli.main import main\nmain()\n"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs bash")]


def examples(page):
    """(language, code) for each block, and then for each whole command inside a sentence."""
    text = page.read_text("utf-8")
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "console":
            language, code = "sh", "\n".join(re.findall(r"^\$ (.*)", code, re.MULTILINE))
        yield language, code
    for command in re.findall(r"`(charrnn [^`]*)`", text):
        has_placeholder = re.search(r"\b[A-Z]{2,}\b", command)
        if not has_placeholder and command.split()[-1] not in (
            "train",
            "compare",
            "restore",
            "score",
        ):
            yield "sh", command


def make_the_files_that_the_examples_name():
    shutil.copytree(CORPORA, "corpora", copy_function=shutil.copyfile)
    stories, (towns, _) = (CORPORA / "stories.txt").read_text(), town_rows()
    Path("corpora/stories.txt").write_text(stories[:30_000])
    log = "".join(f"12:{n % 60} user {towns[n]} got {n}f3a9c0d1\n" for n in range(300))
    files = {"corpus.txt": stories[:20_000], "monday.log": log}
    files["later.log"] = log.replace("got", "lost")
    files["timemachine.txt"] = stories  # A lesson names a unit that a shorter text would not get.
    files["genes.fa"] = ">one\r\nACGT\r\nTTGA\r\n>two\r\nGGCA\r\n"
    files["film.srt"] = "1\r\n00:00:01,000 --> 00:00:02,000\r\nGood day.\r\n\r\n"
    for name, text in files.items():
        Path(name).write_text(text, "utf-8", newline="")

    shutil.copyfile(ROOT / "tests" / "data" / "format-5.safetensors", "old.safetensors")
    model = charrnn.train("corpora/stories.txt", cell="lstm", steps=2, **SMALL)
    model.export("state.safetensors", "torch")
    Path("vocab.json").write_text(json.dumps(model.vocabulary))
    model.save("checkpoints/stories-gru.safetensors")  # for a page that needs some newest model


def without_what_needs_the_network(script):
    lines = []
    for line in script.splitlines():
        if found := NEEDS_NETWORK.match(line):
            assert (found[1] or found[2] or found[0]) in (ROOT / ".ci" / "run").read_text()
        elif line == "source .venv/bin/activate":  # The tests' own environment stands in for it.
            continue
        elif "http.server" in line:  # It serves until it is stopped.
            lines.append(f"timeout 2 {line} --bind 127.0.0.1 0 || test $? = 124")
        else:
            lines.append(line)
    return "\n".join(lines)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.stem
)
def test_every_example_runs(page, tmp_path):
    for module in re.findall("pandas|sklearn|(?<=backend )jax", page.read_text("utf-8")):
        pytest.importorskip(module)
    make_the_files_that_the_examples_name()
    Path("bin").mkdir()
    Path("bin/charrnn").write_text(PROGRAM)
    Path("bin/charrnn").chmod(0o755)
    path = os.pathsep.join(
        [str(tmp_path / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]
    )
    env = os.environ | {
        "PATH": path,
        "PYTHONPATH": str(ROOT),
        "BROWSER": "true",
        "TMPDIR": str(tmp_path),
    }

    def run(*command, **more):
        result = subprocess.run(
            command, env=env | more, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stderr[-2000:]}"

    python = ""
    for language, code in examples(page):
        if language == "sh":
            home = {"HOME": str(tmp_path)} if "--install-completion" in code else {}
            run(
                "bash",
                "-e",
                "-o",
                "pipefail",
                "-c",
                without_what_needs_the_network(code) + "\ntrue",
                **home,
            )
        elif language == "js":
            run("node", "--input-type=module", "-e", code)
        elif language == "python":
            python += code
        elif language == "cell":
            Path("mgu.cell").write_text(code)
        else:  # test_docs.py checks that the commands for Windows are those that CI runs.
            assert language in ("bat", "text"), code
    if python:
        run(sys.executable, "-c", SHORT_RUNS + python)
