"""Percentiles, and `score --above` and `--below` as filters."""

from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.checkpoint.calibration import Calibration
from charrnn.jobs.score.percentiles import Percentiles
from tests.support import CORPORA, ROOT, SMALL, finish, spawn

NAMES = (CORPORA / "names.txt").read_text().split()


@pytest.fixture(scope="module")
def namer(tmp_path_factory):
    path = tmp_path_factory.mktemp("filter") / "m"
    options = SMALL | {"batch": 32, "steps": 200, "val_fraction": 0.5}
    charrnn.train(text="\n".join(NAMES), lines=True, out=path, **options)
    return path


def test_about_one_line_in_a_hundred_is_above_99_at_every_length():
    """Short lines have a higher mean loss and a wider spread, as real ones do."""

    def lines(count, seed):
        random = np.random.default_rng(seed)
        lengths = 2 + random.poisson(random.gamma(3, 4, count))
        return lengths.tolist(), (1 + (3 + random.gamma(2 * lengths)) / lengths).tolist()

    percentiles = Percentiles(Calibration(*lines(3000, 0)), np.ones(1), None, "typed")
    lengths, losses = map(np.array, lines(30_000, 1))
    found = percentiles.of(lengths, losses)
    assert 0.005 < (found > 99).mean() < 0.015
    for group in (lengths <= 3, lengths == 12, lengths > 35):
        assert 0.02 < (found[group] > 95).mean() < 0.08
        assert 0.42 < (found[group] > 50).mean() < 0.58


def test_the_rate_holds_for_rare_labels_whose_losses_are_higher_and_wider():
    prior = np.array([0.6, 0.3] + [0.005] * 20)

    def lines(labels, seed):
        random = np.random.default_rng(seed)
        losses = random.normal(np.where(labels < 2, 2, 3), np.where(labels < 2, 0.2, 0.5))
        return random.integers(5, 10, len(labels)), losses

    labels = np.random.default_rng(0).choice(len(prior), 3000, p=prior)
    lengths, losses = (one.tolist() for one in lines(labels, 1))
    calibration = Calibration(lengths, losses, labels.tolist(), losses)
    for label in (0, 1, 2, 21):
        found = Percentiles(calibration, prior, label, "typed").of(*lines(np.full(4000, label), 2))
        assert 0.02 < (found > 95).mean() < 0.1


def test_a_threshold_finer_than_the_held_out_lines_gets_a_note(cli, namer):
    Path("in.txt").write_text("maria")
    for options, is_noted in {"--above 99": 0, "--above 99.9": 1, "--below 0.1": 1}.items():
        assert cli(f"score in.txt {options} -m", namer).err.count("too few held-out") == is_noted


def test_exact_case_is_refused_or_noted_where_it_has_no_effect(cli, namer):
    Path("in.txt").write_text("MARIA\n")
    assert cli("score in.txt --exact-case -m", namer).refused(2, "--per-line")
    exact = cli("score in.txt --exact-case --above 99 -m", namer)
    assert exact.out == "MARIA\n" and "no effect" not in exact.err
    assert cli("score in.txt --above 99 -m", namer).out == ""
    charrnn.train(text="\n".join(NAMES), lines=True, lower=True, steps=1, out="m", **SMALL)
    assert "no effect" in cli("score in.txt --exact-case --per-line -m m").err


def test_the_worst_line_is_not_one_that_is_only_in_capitals(cli, namer):
    Path("in.txt").write_text("MARIA\nqxzkwj\n")
    assert "qxzkwj" in cli("score in.txt --worst 1 -m", namer).out
    assert "MARIA" in cli("score in.txt --worst 1 --exact-case -m", namer).out


def test_a_model_with_no_labels_names_the_option_that_gave_some(cli, namer):
    Path("in.txt").write_text("maria")
    refusal = cli("score in.txt --label-by-file -m", namer)
    assert refusal.refused(2, "Leave out --label-by-file.")


@pytest.mark.slow
def test_the_filters_print_rows_unchanged_and_together_give_them_all(cli, namer):
    Path("in.txt").write_bytes(b" maria \r\nqxzkwj\r\n\r\nelena\r\nzzqqxxv")
    above = cli("score in.txt --above 99 -m", namer)
    assert (above.out, "rough" in above.err) == ("qxzkwj\r\nzzqqxxv\n", True)
    assert cli("score in.txt --per-line --below 99 -m", namer).out == " maria \r\nelena\r\n"
    assert cli("score in.txt --above 100 -m", namer).out == ""
    assert cli("score in.txt --above 99 --below 50 -m", namer).out.count("\n") == 4
    assert cli("score in.txt --above 50 --below 99 -m", namer).out == ""
    rows = cli("score in.txt --per-line --json -m", namer).json_lines
    assert cli("score in.txt --above 99 --json -m", namer).json_lines == [rows[1], rows[4]]
    scores = charrnn.load(namer).score_lines(files="in.txt")
    assert [row["percentile"] for row in rows] == [score.percentile for score in scores]
    assert rows[2]["percentile"] is None


def test_a_filtered_table_keeps_its_header(cli, namer):
    Path("in.csv").write_text('id;name\n1;maria\n2;"qxz;kwj"\n3;\n')
    out = cli("score in.csv in.csv --column name --above 99 -m", namer).out
    assert out.splitlines() == ["id;name", '2;"qxz;kwj"', '2;"qxz;kwj"']
    assert [
        r["line"] for r in cli("score in.csv --column name --per-line --json -m", namer).json_lines
    ] == [2, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--column name"])
def test_a_filter_answers_each_row_of_a_pipe_as_it_comes(namer, options):
    process = spawn(f"score - --above 99 {options} -m", namer)
    header = b"id,name\n" if options else b""
    for row in (header + b"maria\n1,qxzkwj\n", b"2,zzqqxxv\n"):
        process.stdin.write(row)
        process.stdin.flush()
        while (line := process.stdout.readline()) == header:
            pass
        assert row.endswith(line) and line
    assert finish(process)[:2] == (0, "")


def test_a_model_of_prose_has_percentiles_and_several_models_have_losses(cli, story):
    for name in ("a", "b"):
        charrnn.train(
            text=story, steps=20 if name == "a" else 1, val_fraction=0.5, out=name, **SMALL
        )
    Path("in.txt").write_text("and then she went to the house\nQZXQJ ZZXQ JQXZ")
    usual, odd = cli("score in.txt --per-line --json -m a -m b").json_lines
    assert usual["percentile"] < 90 < odd["percentile"]
    assert usual["losses"]["a"] == usual["loss"] < usual["losses"]["b"]


def test_an_old_model_has_no_percentiles_until_it_is_resumed(cli):
    old = ROOT / "tests" / "data" / "format-1-list.safetensors"
    Path("in.txt").write_text("maria")
    assert cli("score in.txt --per-line --json -m", old).json_lines[0]["percentile"] is None
    assert cli("score in.txt --above 99 -m", old).refused(1, "--resume")
    cli("train --out m --resume", old, old.with_name("list.txt"))
    assert cli("score in.txt --per-line --json -m m").json_lines[0]["percentile"] is not None


def test_a_model_with_a_separator_judges_and_prints_whole_records(cli):
    records = [f"Name:\n{name}\n%\n" for name in NAMES]
    Path("seen.txt").write_text("".join(records[::2]))
    Path("unseen.txt").write_text("".join(records[1::2]), newline="")
    cli("train seen.txt --record-separator % --hidden 16 --steps 80 --val-fraction 0.5 --seed 1")
    printed = cli("score unseen.txt --above 50").out.split("%\n")[:-1]
    assert 140 < len(printed) < 260 and {record + "%\n" for record in printed} < set(records)


@pytest.mark.slow
def test_a_row_with_a_rare_label_or_none_is_judged_too(cli):
    rows = "".join(f"{name},{'rare' if n < 20 else 'usual'}\n" for n, name in enumerate(NAMES))
    options = SMALL | {"batch": 32, "steps": 60, "val_fraction": 0.3, "out": "m"}
    charrnn.train(text="w,k\n" + rows, column="w", label_column="k", **options)
    table = "w,k\nqqzzx,usual\nqqzzx,rare\nqqzzx,\n"
    Path("in.csv").write_text(table + "maria,usual\nmaria,rare\nmaria,\n", newline="")
    assert cli("score in.csv --column w --label-column k --above 90 -m m").out == table
