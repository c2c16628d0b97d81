"""Uses that could harm a file, mislead, or run for ever."""

import csv
import random
import re
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.corpus.loading import load_corpus
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions
from charrnn.jobs.score.calibration import characters_to_calibrate
from charrnn.jobs.write import generation
from charrnn.settings.cell_files import config_for
from tests.support import CORPORA, SMALL, TINY, as_model, finish, random_model, spawn, town_rows

NAMES, COUNTRIES = town_rows()
RNN = "h = tanh(W @ x + U @ h_prev + b)"


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    path = tmp_path_factory.mktemp("towns") / "m"
    options = SMALL | {"column": "town", "label_column": "country", "lr": 0.03, "batch": 32}
    charrnn.train(CORPORA / "towns.csv", steps=200, out=path, **options)
    return path


@pytest.mark.parametrize(
    "command",
    ["inspect gates --text ab --cell", "inspect memory --cell", "compare story.txt --cell gru,"],
)
def test_a_cells_file_is_never_an_output(cli, story, command):
    Path("mine.cell").write_text(RNN)
    words = f"{command} mine.cell".replace(", ", ",")
    assert cli(f"{words} --html mine.cell --force").refused(2, "also an input")
    assert Path("mine.cell").read_text() == RNN


@pytest.mark.slow
@pytest.mark.parametrize("command", ["classify", "score --below 100"])
def test_rows_are_not_appended_to_the_file_that_they_come_from(towns, command):
    Path("f.txt").write_text("Kemi\n")
    with open("f.txt", "a") as out:
        status, _, err = finish(spawn(f"{command} f.txt -m", towns, stdout=out))
    assert (status, Path("f.txt").read_text()) == (2, "Kemi\n") and "also the output" in err


def test_a_models_own_table_is_read_by_its_column_to_find_new_samples():
    words = [a + b for a in "ab" for b in "abc"]
    Path("t.csv").write_text("w,n\n" + "".join(f"{word},1\n" for word in words[:4]))
    Path("list.csv").write_text("\n".join(words[:4]))
    model = charrnn.train("t.csv", column="w", steps=20, **SMALL)
    assert set(model.samples(100, seed=1)) & set(words[:4])
    for name in ("t.csv", "list.csv"):
        new = model.samples(100, seed=1, novel_against=name)
        assert len(new) == 100 and not set(new) & set(words[:4])


def test_letter_case_is_no_edit():
    model = as_model(random_model("\nabAG", TextOptions("lines")))
    Path("known").write_text("Ab\n")
    options = {"novel_against": "known", "min_distance": 2, "seed": 1, "unique": True}
    assert model.samples(2, match="Gab|GGG", **options) == ["GGG"]


@pytest.mark.parametrize("pattern", [r"a$\n", r"a$\nb?", r"(?m)a$\nb", r"a\Z\n?", r"a$\n$"])
def test_a_dollar_may_stand_before_the_last_line_break(pattern):
    model = as_model(random_model("\r\nab", TextOptions("records")))
    expected = {text for text in ("a", "a\n", "a\nb") if re.fullmatch(pattern, text)}
    assert set(model.samples(30, match=pattern, seed=1)) == expected


def test_unique_gives_up_once_nothing_new_has_come_for_long(monkeypatch):
    monkeypatch.setattr(generation, "MOST_TRIES_IN_VAIN", 2000)
    model = as_model(random_model("abc"))
    samples = model.samples(10**9, length=1, unique=True, seed=1, backend="numpy")
    assert sorted(samples) == ["a", "b", "c"]


@pytest.mark.slow
def test_percentiles_hold_for_new_draws_from_a_list_that_repeats(cli):
    draw = random.Random(0)
    text = "\n".join(draw.choices(NAMES[::4], k=8000))
    options = {"hidden": 48, "steps": 300, "lr": 0.03, "dropout": 0, "seed": 1, "backend": "numpy"}
    model = charrnn.train(text=text, lines=True, out="m", **options)
    ranks = np.array(
        [one.percentile for one in model.score_lines(draw.choices(NAMES[::4], k=2000))]
    )
    assert np.mean(ranks > 95) < 0.1 and 0.35 < np.mean(ranks < 50) < 0.65
    Path("in.txt").write_text("Kemi\n")
    assert re.search(r"rough.* 1\d\d different", cli("score in.txt --per-line -m m").err)


@pytest.mark.slow
def test_percentiles_of_cells_fit_records_and_not_lines(cli):
    poems = [f"{name}\n{name}" for name in NAMES]
    charrnn.train(text=poems, labels=COUNTRIES, steps=1, out="m", **SMALL)
    Path("in.txt").write_text("Kemi\nKemi\n%\nOulu\nOulu\n")
    assert "not of lines" in cli("score in.txt --per-line -m m").err
    assert "not of" not in cli("score in.txt --per-line --record-separator % -m m").err


def test_weights_alone_are_not_told_to_resume(cli, story):
    def stop(progress):
        if progress.validated:
            progress.model().save("whole")
            progress.stop()

    charrnn.train(text=story, steps=9, val_every=2, on_progress=stop, **SMALL)
    cli("export -m whole --format weights --out weights")
    assert cli("score story.txt --above 99 -m whole").refused(1, "--resume")
    assert cli("score story.txt --above 99 -m weights").refused(1, "export it again")


def test_a_short_time_limits_the_scoring_under_many_labels():
    Path("t.csv").write_text("w,k\n" + "".join(f"w{n},{n % 200}\n" for n in range(20_000)))
    reader = Reader(column="w", label_column="k")
    corpus = load_corpus(["t.csv"], TextOptions("lines"), reader, 0.1)
    timed, untimed = (
        characters_to_calibrate(corpus, config_for("gru", hidden=150), seconds)
        for seconds in (0.5, None)
    )
    assert corpus.held_out_characters <= timed < untimed / 3


def test_each_validation_is_announced_once_and_the_csv_has_seconds(cli, story):
    seen = []
    model = charrnn.train(
        text=story, steps=6, val_every=2, on_progress=seen.append, out="m", **SMALL
    )
    assert [(p.step, p.val_loss) for p in seen if p.validated] == list(
        zip([2, 4, 6], model.history["val_loss"], strict=True)
    )
    cli("inspect training -m m --csv t.csv")
    seconds = [
        float(row["seconds"]) for row in csv.DictReader(Path("t.csv").read_text().splitlines())
    ]
    assert seconds == sorted(set(seconds)) and seconds[-1] <= model.training["seconds"]


def test_python_checks_a_cell_trains_its_equations_and_measures_its_memory(cli, story):
    Path("mine.cell").write_text(equations := f"# a comment\r\n{RNN}\n", newline="")
    report = charrnn.check_cell(equations)
    assert report | {"cell": "mine.cell"} == cli("cell mine.cell --json").json
    assert charrnn.check_cell(Path("mine.cell"))["cell"] == "mine.cell"
    model = charrnn.train("story.txt", cell=equations, steps=2, out="m", **SMALL)
    cli(f"train story.txt {TINY} --cell mine.cell --steps 2 --out other")
    assert model.score("it has") == charrnn.load("other").score("it has")
    assert charrnn.train(resume="m", cell=RNN, steps=3).cell == "equations.cell"
    with pytest.raises(charrnn.UsageError, match="others"):
        charrnn.train(resume="m", cell=RNN.replace("tanh", "relu"))
    printed = cli("inspect memory -m other --span 5 --json").json["models"][0]
    assert {"model": "other"} | model.memory(span=5) == printed


def test_an_older_cell_may_have_values_named_max_and_softplus():
    errors = charrnn.check_cell(
        "max = W @ x\nsoftplus = U @ h_prev\nh = max(softplus(max), softplus)"
    )
    assert max(errors["gradient_errors"].values()) < 1e-4


def test_a_page_of_gates_names_its_label(cli):
    as_model(random_model(text=TextOptions("lines"), labels={"Italy": 2, "Japan": 1})).save("m")
    cli("inspect gates --text ab --label Japan --html g.html -m m")
    assert "under the label Japan" in Path("g.html").read_text("utf-8")


def test_a_chart_without_its_svg_shows_a_sentence_and_no_digits(story):
    model = charrnn.train(text=story, steps=4, val_every=2, **SMALL)
    chart = model._repr_html_().partition('<div style="font-size:0">')[2]
    assert re.match(r'<svg [^>]*font-size="12".*Trust this notebook.*</svg></div>', chart)
