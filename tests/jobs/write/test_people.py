import re

import numpy as np
import pytest

import charrnn
from charrnn.predict import people
from tests.support import as_model, random_model, with_lookback

PREFIX = "b, Abb a"


@pytest.fixture
def model():
    return as_model(with_lookback(random_model("\n ,Aab")))


def test_a_name_is_lifted_only_between_the_temperatures_0_and_1(model, monkeypatch):
    def drawn():
        return [model.samples(20, PREFIX, length=300, temperature=t, seed=1) for t in (0, 1, 0.6)]

    lifted = drawn()
    monkeypatch.setattr("charrnn.jobs.write.writer.names_in", lambda *_: [])
    plain = drawn()
    assert lifted[:2] == plain[:2]
    assert "".join(lifted[2]).count("Abb") > 20 + "".join(plain[2]).count("Abb")


@pytest.mark.slow
def test_a_search_lifts_as_a_plain_draw_does(model, monkeypatch):
    monkeypatch.setattr(people, "RISING", 10)
    shares = [
        np.mean([text.count("Abb") for text in model.samples(400, PREFIX, length=9, seed=1, **way)])
        for way in ({}, {"avoid": "?"})
    ]
    assert shares[0] > 1.3 and shares[1] == pytest.approx(shares[0], abs=0.12)


@pytest.mark.slow
def test_titles_and_common_words_are_no_names(ready_models):
    predictor = charrnn.load("english")._predictor("numpy", 1)
    text = "Nobody saw Captain Vorlane. Drevik met Mr. Grey and Rose. “Where?” I said. Only Anna."
    with predictor.start(1, 1):
        assert {*people.names_in(text, predictor)} == {"Vorlane", "Drevik", "Grey", "Rose", "Anna"}


@pytest.mark.slow
def test_english_keeps_the_people_of_its_prompt_and_spells_them(ready_models):
    model, prompt = charrnn.load("english"), "When Fennick came home, Ilsabet was already asleep."
    texts = [text[len(prompt) :] for text in model.samples(40, prompt, length=300, seed=1)]
    assert np.mean([bool(re.search("Fennick|Ilsabet", text)) for text in texts]) > 0.5
    assert np.mean(["asleep" in text for text in texts]) < 0.2
    assert not re.search(r"(Fennick|Ilsabet)[a-z]", " ".join(texts))
    avoiding = model.sample(prompt, length=400, avoid=["fennick", "ilsabet"], seed=1)
    assert not re.search("Fennic|Ilsabe", avoiding[len(prompt) :])
