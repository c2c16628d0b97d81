import numpy as np
import pytest

import charrnn
from charrnn.files.text_options import TextOptions
from charrnn.jobs.write.drafts import Draft
from charrnn.predict import passages
from charrnn.predict.prompt import Prompt
from tests.support import as_model, predictor_for, random_model

FILLER = "and so on " * 200
# The length before the text, the text, and what is kept of it
ENDS = [
    (500, "It rained. It poured.\nThen", "It rained. It poured."),
    (500, "“Why?” he asked. “So.” She left", "“Why?” he asked. “So.”"),
    (600, "Mr. Grey met J. Doe at 3.5 miles. Then", "Mr. Grey met J. Doe at 3.5 miles."),
    (600, "x = 1\ny = 2\n\nz", "x = 1\ny = 2"),
    (600, "他说：「好！」众人", "他说：「好！」"),
    (1000, "a line\nmore", "a line"),
    (1100, "word by word", "word"),
]


@pytest.mark.parametrize(("before", "text", "kept"), ENDS)
@pytest.mark.parametrize("block", [1, 7, 64])
def test_a_passage_ends_at_the_first_good_place_however_it_is_cut(exact, before, text, kept, block):
    prompt = Prompt(predictor_for(random_model("\n a."), exact), "", None, is_passage=True)
    draft, start = Draft(prompt, 0), "One.\n\n" + "x" * (before - 7) + "_"
    whole = start + text + FILLER
    while not draft.ending:
        draft.extend(whole[draft.written : draft.written + block], is_last=False)
    assert draft.take() == start + kept


@pytest.mark.parametrize("steering", [{}, {"avoid": "aaaa"}])
def test_a_sample_streams_to_the_end_of_a_sentence_unless_it_has_a_length(steering):
    model = as_model(random_model("\n ab."))
    pieces = list(model.stream(seed=1, temperature=2, **steering))
    text = "".join(pieces)
    assert len(pieces) > 5 and pieces[-1].ending == "length"
    assert 500 <= len(text) < 700 and text.endswith(".") and not text.startswith("\n")
    assert len(model.sample(length=500, seed=1, **steering)) == 500


def test_text_with_no_sentences_ends_with_a_word_and_with_no_words_at_the_limit():
    letters = as_model(random_model(" ab", TextOptions(letters_only=True)))
    assert all(600 <= len(text) < 650 for text in letters.samples(5, seed=1, temperature=2))
    assert len(as_model(random_model("ab")).sample()) == passages.LONGEST


def test_the_default_temperature_suits_the_kind_of_text():
    chinese = "".join(map(chr, range(0x4E00, 0x5200)))
    kinds = (
        ("text", "ab", 0.6),
        ("text", chinese, 0.8),
        ("lines", "ab", 0.8),
        ("records", "ab", 0.8),
    )
    for mode, letters, temperature in kinds:
        model = as_model(random_model("\r\n " + letters, TextOptions(mode)))
        options = {"length": 30, "seed": 1}
        assert model.samples(9, **options) == model.samples(9, temperature=temperature, **options)


@pytest.mark.slow
def test_english_starts_and_ends_its_samples_as_a_book_does(ready_models):
    samples = charrnn.load("english").samples(30, seed=1)
    assert np.mean([text.lstrip("'\"‘“_")[0].isupper() for text in samples]) > 0.9
    assert np.mean([text.rstrip("'\"’”")[-1] in ".!?" for text in samples]) > 0.85
