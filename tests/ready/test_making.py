"""ready_models/, on a repository of tiny novels."""

import importlib
import re
import subprocess
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

import charrnn
from tests.support import CORPORA, ROOT

PARAGRAPHS = (CORPORA / "stories.txt").read_text()[:30_000].split("\n\n")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "ready_models")
    names = "make", "languages", "sources", "text", "styles", "mending", "renaming"
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


def novel(paragraphs):
    body = "".join(f"<p>{one}</p>" for one in paragraphs)
    return (
        '<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader><p>Licence</p></teiHeader>'
        f"<text><body><div><head>Chapter\n  <hi>I</hi></head>{body}</div></body></text></TEI>"
    )


def committed(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, "utf-8")
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in ("init -q", "add .", "commit -qm novels", "tag novels"):
        subprocess.run([*git, *command.split()], check=True)


@pytest.mark.slow
def test_it_goes_from_a_repository_to_a_model(script, monkeypatch, tmp_path):
    english = script.languages.ENGLISH._replace(
        commit="novels", settings={"hidden": 32, "steps": 3}
    )
    files = {
        "level1/ENG1_Long.xml": novel([*PARAGRAPHS[10:], "The Chinaman came."]),
        "level1/ENG2_Short.xml": novel(PARAGRAPHS[:10]),
        "level1/ENG3_Wells.xml": novel(["The Morlocks came."] * 900),
    }
    committed(tmp_path / "host" / english.repository, files)
    monkeypatch.setattr(script.sources, "HOST", str(tmp_path / "host"))
    monkeypatch.setitem(script.languages.LANGUAGES, "english", english)
    monkeypatch.setattr(charrnn.ready, "FOLDER", tmp_path)
    monkeypatch.setattr("sys.argv", ["make.py", "english", "work"])
    script.make.main()

    text = Path("work/english-novels.txt").read_text("utf-8")
    assert text.count("Chapter I") == script.text.COPIES
    assert not re.search("Licence|Morlocks|Chinaman", text)
    assert 0 < len(Path("work/english-held-out.txt").read_text("utf-8")) < len(text) / 10
    assert charrnn.load("english").training["steps"] == 3


def test_books_come_to_one_form(script):
    typed = "`Don't--' she said , \"it's 'odd'…\" -"
    assert script.styles.in_one_form(typed) == "‘Don’t—’ she said, “it’s ‘odd’...” —"


def test_a_passage_has_one_kind_of_quote_and_of_dash(script):
    passage = ["“Wait—no,” he said, and went down the long road to the sea. " * 3] * 5
    texts = [script.styles.styled(passage, "none", Random(seed)) for seed in range(60)]
    kinds = [re.search("Wait(.*?)no", text, re.DOTALL)[1].strip() for text in texts]
    assert set(kinds) == {"—", "--", "–", "-"}
    assert {('"' in text, "“" in text) for text in texts} == {(True, False), (False, True)}
    assert all(text.count(kind) == 15 for text, kind in zip(texts, kinds, strict=True))
    assert {max(map(len, text.splitlines())) < 90 for text in texts} == {True, False}


def test_a_person_has_one_name_in_a_passage_and_others_in_the_next(script):
    books = [
        f"The Vicar met Mr. {name} in London. " * 20 for name in ("Ash", "Bell", "Cole", "Dunn")
    ]
    names = script.renaming.Names(books, script.languages.ENGLISH.kinds_of_name)
    passages = {names.renamed(books[:1], Random(seed))[0] for seed in range(30)}
    assert passages == set(books)


def test_spanish_gets_todays_accents_and_dashes(script):
    mend = script.mending.spanish
    assert mend(["Había", "-Fué á casa ó no -dijo él-."])[1] == "—Fue a casa o no —dijo él—."
    assert mend(["No habia nadie."]) == []


def test_russian_lines_are_joined_into_paragraphs(script):
    lines = ['Он сказал "да" и', "пошёл к caf&#233;[1] и", "сел.", "Она ушла за ним и", "села."]
    assert script.mending.russian(lines)[:2] == [
        " Он сказал «да» и пошёл к café и сел.",
        " Она ушла за ним и села.",
    ]
