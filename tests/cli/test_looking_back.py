"""--lookback and --preset best, with everything else that a user may do."""

import re
from pathlib import Path

import numpy as np
import pytest

import charrnn
from charrnn.predict.tempering import Tempering
from tests.support import CORPORA, SMALL, TINY, same_tensors

STORIES = CORPORA / "stories.txt"
LETTERS = "abcdefgh"
GUESSING = np.log(len(LETTERS))


def random_texts(count, length, seed=0):
    letters = np.random.default_rng(seed).choice(list(LETTERS), (count, length))
    return ["".join(row) for row in letters]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("lookback") / "m"
    charrnn.train(STORIES, preset="best", hidden=48, steps=500, lookback=2048, seed=1, out=path)
    return path


@pytest.mark.slow
class TestOnRandomText:
    """A model does better than guessing only if it can see a copy of what it must predict."""

    def losses(self, texts, **options):
        options = SMALL | {"batch": 16, "steps": 150, "lookback": 256, "lr": 0.02} | options
        figures = charrnn.train(text=texts, **options).training
        return figures["train_loss"], figures["val_loss"]

    def test_it_learns_nothing_from_one_text(self):
        assert min(self.losses(random_texts(1, 60_000))) > GUESSING - 0.03

    def test_it_learns_to_copy_what_is_in_reach_and_no_more(self):
        text = "".join(part * 2 for part in random_texts(300, 100))
        assert max(self.losses(text)) < 0.8 * GUESSING
        assert min(self.losses(text, lookback=99)) > GUESSING - 0.03

    def test_it_does_not_copy_from_the_file_before(self):
        files = [part + "\n" for part in random_texts(300, 100) for _ in range(2)]
        assert self.losses(files, val_fraction=0)[0] > GUESSING - 0.03

    def test_it_does_not_copy_from_the_example_before(self):
        text = "".join(f"{part}\n" * 2 for part in random_texts(300, 100))
        assert min(self.losses(text, lines=True)) > GUESSING - 0.03

    def test_imitation_never_shows_it_an_earlier_pass_over_the_same_text(self):
        options = {"imitation": 0.1, "lookback": 4096, "hidden": 2, "val_fraction": 0}
        assert self.losses(random_texts(1, 600), **options)[0] > GUESSING - 0.2


@pytest.mark.slow
class TestSamples:
    PREFIX = "Tolvane saw Brisca. Brisca laughed at Tolvane, and Tolvane took Brisca by the hand. "

    def figures(self, model):
        """The share of continuations with a name; and of repeated runs of 20, when cold."""
        short = model.samples(100, self.PREFIX, length=300, seed=1)
        long = model.samples(5, length=2000, temperature=0.5, seed=1)
        names = [re.search("Tolvane|Brisca", text[len(self.PREFIX) :]) for text in short]
        runs = [len({text[i : i + 20] for i in range(1981)}) / 1981 for text in long]
        return np.mean([bool(name) for name in names]), 1 - np.mean(runs)

    def test_they_use_the_names_of_the_prefix_and_do_not_loop(self, trained, monkeypatch):
        names, repeats = self.figures(model := charrnn.load(trained))
        assert names >= 0.2 and repeats < 0.05
        monkeypatch.setattr(Tempering, "at", lambda temperature: Tempering())
        untempered = self.figures(model)
        assert untempered[0] < names and untempered[1] > 0.05

    def test_steering_inspecting_adapting_and_the_weights_export(self, cli, trained):
        model, text = charrnn.load(trained), self.PREFIX * 3
        assert model.gates(text).surprise.sum() == pytest.approx(model.score(text).nats, 1e-4)
        memory = cli("inspect memory --span 5 --json --text", text, "-m", trained).json
        assert 0 < memory["gradient"][5] < memory["gradient"][1]
        for word, is_written in ("ж", True), ("brisca", False):
            samples = model.samples(20, text, length=300, avoid=word, seed=1)
            assert any("brisca" in sample[len(text) :].lower() for sample in samples) == is_written
        assert next(iter(model.complete(text + "Then Tolv"))).endswith("Tolvane")
        strange = (CORPORA / "cuentos.txt").read_text("utf-8")[:3000]
        assert model.score(strange, adapt=True).loss < model.score(strange).loss - 0.02
        cli("export --format weights --out w -m", trained)
        assert charrnn.load("w").sample(seed=1) == model.sample(seed=1)


def test_info_shows_it_and_every_total_has_its_gates(cli, story):
    cli(f"train story.txt {TINY} --steps 1 --lookback 1000")
    document = cli("info --json").json
    counts = document["parameters"]
    assert (document["lookback"], counts["lookback"]) == (1000, 20 * 16 + 20)
    assert counts.pop("total") == sum(counts.values())
    assert "lookback 1,000" in cli("info").out
    cli(f"train story.txt {TINY} --steps 1 --lookback 0 --out plain")
    assert cli("info --json -m plain").json["lookback"] == 0


def test_mistakes(cli, story):
    cli(f"train story.txt {TINY} --steps 2 --lookback 50 --out m")
    cli(f"train story.txt {TINY} --steps 2 --out plain")
    assert cli("train story.txt --lookback 65537").refused(2, "--lookback", "65,536")
    Path("a").write_text("\n")
    Path("b").write_text("b")
    assert cli("train a b --val-fraction 0 --lookback 8 --steps 1").refused(1, "two characters")
    assert cli("train story.txt --lookback 0 --init-from m").refused(2, "--lookback")
    for kind in ("onnx", "torch"):
        assert cli(f"export --format {kind} --out x -m m").refused(2, "looking back", "--lookback")
    assert cli("train --resume m --lookback 60").refused(2, "--lookback")
    assert cli("train --resume plain --preset best").refused(2, "--preset")
    assert cli("train --resume plain --lookback 0 --steps 3 --json").json["steps"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("cuentos.txt", {"backend": "compiled", "cell": "lstm", "layers": 2, "ngrams": True}),
        ("cuentos.txt", {"imitation": 0.5, "cell": "gru-residual", "layers": 3}),
        ("names.txt", {"lines": True, "seq_len": 3}),
        ("towns.csv", {"column": "town", "label_column": "country", "preset": "best"}),
    ],
)
def test_a_run_resumes_bit_for_bit(file, options):
    options = SMALL | {"lookback": 200, "dropout": 0.2, "steps": 40, "threads": 2} | options
    whole = charrnn.train(CORPORA / file, out="whole", **options)
    charrnn.train(
        CORPORA / file, out="m", on_progress=lambda p: p.step == 7 and p.stop(), **options
    )
    charrnn.train(resume="m", **options)
    assert same_tensors("whole", "m") and whole.weights["lookback.W"].any()


def test_fine_tuning_can_add_it_keep_it_or_change_its_reach(story):
    def tuned(model, text, **options):
        return charrnn.train(text=text, init_from=model, steps=1, lr=1e-9, **options)

    plain = charrnn.train("story.txt", steps=20, **SMALL)
    added = charrnn.train("story.txt", init_from=plain, lookback=100, steps=20)
    kept, longer = tuned(added, story + "ж"), tuned(added, story, lookback=300)
    assert [m.training["settings"]["lookback"] for m in (kept, longer)] == [100, 300]
    assert longer.score(story[:99]).nats == pytest.approx(added.score(story[:99]).nats, 1e-5)
    np.testing.assert_allclose(kept.weights["lookback.W"], added.weights["lookback.W"], atol=1e-6)


def test_compare_takes_a_list_and_varies_a_switch(cli, story):
    runs = cli(f"compare story.txt {TINY} --steps 2 --lookback 0,64 --vary ngrams --json").json
    points = {(run["settings"]["lookback"], run["settings"]["ngrams"]) for run in runs["runs"]}
    assert points == {(0, False), (0, True), (64, False), (64, True)}
    assert len({run["parameters"] for run in runs["runs"]}) == 4
    Path("c.yaml").write_text("ngram-order: 3")
    options = SMALL | {"config": "c.yaml", "ngram_rows": [50, 99], "steps": 1}
    runs = [run["settings"] for run in charrnn.compare("story.txt", vary="ngrams", **options)]
    tables = [(settings.get("ngram_rows"), settings.get("ngram_order")) for settings in runs]
    assert tables == [(None, None), (50, 3), (99, 3)]
    assert cli("compare story.txt --vary lower").refused(2, "--vary", "ngrams")
    assert cli("compare story.txt --vary ngrams --ngrams").refused(2, "--vary", "--ngrams")


class TestThePreset:
    def chosen(self, cli, words, file):
        cli(f"train --preset best {TINY} --steps 1 --force --out m {words}", file)
        settings = cli("info --json -m m").json["training"]["settings"]
        return settings.get("ngrams"), settings.get("lookback")

    def test_it_follows_the_text_and_any_flag_overrides_it(self, cli, story):
        assert self.chosen(cli, "", "story.txt") == (True, 256)
        assert self.chosen(cli, "--lines", CORPORA / "names.txt") == (True, None)
        Path("long.txt").write_text("\n".join(random_texts(50, 100)))
        assert self.chosen(cli, "--lines", "long.txt") == (True, 128)
        assert self.chosen(cli, "--no-ngrams --lookback 7", "story.txt") == (False, 7)
        assert self.chosen(cli, "--lookback 0", "story.txt") == (True, 0)

    def test_a_run_records_what_it_chose(self, cli, story):
        cli(f"train story.txt --preset best {TINY} --steps 9 --out first")
        Path("c.yaml").write_text(config := cli("info --show-config -m first").out)
        cli("train story.txt --config c.yaml --out second")
        assert "preset" not in config and same_tensors("first", "second")

    @pytest.mark.parametrize("text", ["ab", "abc\n" * 3])
    def test_it_trains_on_the_smallest_texts(self, text):
        model = charrnn.train(text=text, preset="best", steps=3, val_fraction=0)
        assert len(model.sample(length=5)) == 5
