import re

import pytest

import charrnn
from charrnn.jobs.restore.kept import not_language
from charrnn.jobs.restore.letters import bare
from tests.support import CORPORA, as_model, random_model

ALL = {"accents": True, "case": True, "spaces": True}
NEWS = (
    "Nvidia unveiled a smartphone chipset in Taipei on Tuesday, said Jensen Okonkwo of NASA.\n"
    "MARKETS CLOSE HIGHER AS THE BANK SAYS THAT IT MAY CUT ITS RATE AGAIN\n"
    "The startup Brightwater sells cybersecurity software, and its webinar had 4,000 signups.\n"
    "See example.com or write to Ann.Other@example.org about the iPhone, which weighs 5 mg.\n"
)


def eager_model():
    """It would put an accent on every a."""
    parts = random_model("\n aá")
    parts.weights["output.W"][...], parts.weights["output.b"][...] = 0, 0
    parts.weights["output.b"][parts.vocabulary.encode("á")] = 8
    return as_model(parts)


@pytest.mark.parametrize(
    "token",
    [
        *("https://a.org/a?a=a", "a@a.org", "a.a", "/a", "a/a", "C:\\a", "a_a", "a2", "aA", "#a"),
        *(
            "a()",
            "a(a)",
            "a::a",
            ".a",
            "<a>",
            "{a}",
            "\na = a\n",
            "a->a",
            "5 mA",
            "5 kPa",
            "\nif (a == a) a\n",
        ),
    ],
)
def test_what_is_not_language_stays_in_damaged_text(token):
    assert eager_model().restore(f"a {token} a", accents=True) == f"á {token} á"


def test_ordinary_punctuation_leaves_a_word_language():
    text = "a-a a's “a,” (a) _a_ a--a a...a a—a a,a ¿a?"
    assert not len(not_language(text, None))
    assert eager_model().restore(text, accents=True) == text.replace("a", "á")


def test_keep_takes_patterns_and_holds_for_gaps_too(cli):
    model = eager_model()
    assert model.restore("a <a> ba", accents=True, keep=["<.*?>", r"\bb\w"]) == "á <a> ba"
    assert model.restore("a? www.a.org/?a <?>", fill="?", keep="<.>") == "aá www.a.org/?a <?>"
    assert model.restore("a = a_", accents=True, fill="_") == "a = aá"
    with pytest.raises(charrnn.UsageError, match="--keep has a mistake"):
        model.restore("a", accents=True, keep="(")


@pytest.mark.slow
@pytest.mark.usefixtures("ready_models")
class TestWithReadyModels:
    def test_right_text_stays_right_with_every_option(self):
        assert charrnn.load("english").restore(NEWS, **ALL) == NEWS
        story = (CORPORA / "cuentos.txt").read_text("utf-8")[:3000]
        assert charrnn.load("spanish").restore(story, **ALL) == story

    @pytest.mark.parametrize("damage", [str.lower, str.upper, lambda text: text.replace(" ", "")])
    def test_only_the_damaged_passage_changes(self, damage):
        passage = (
            "The old man walked home. It was late, and I could not see the way to the house.\n"
        )
        restored = charrnn.load("english").restore(NEWS + damage(passage) + NEWS, **ALL)
        assert restored == NEWS + passage + NEWS

    def test_an_address_stays_where_the_spaces_are_lost(self):
        restore = charrnn.load("english").restore
        assert (
            restore("theoldmanwalkedhome.itwaslate.", **ALL)
            == "The old man walked home. It was late."
        )
        text = restore("shepaid1,250.75andthensawhttps://example.org/openhours", spaces=True)
        assert re.fullmatch(
            r"she paid ?1,250\.75 and then saw ?https://example.org/openhours", text
        )
        assert restore("example.com", **ALL) == "example.com"
        text = restore("itwaslate.hewrotetoann@example.organdthenhewenthome", spaces=True)
        assert text.endswith("ann@example.org and then he went home")

    def test_an_abbreviation_does_not_end_a_sentence(self):
        text = "It costs approx. ten pounds. Acme Inc. said no. The cat vs. the dog. See p. iv."
        assert charrnn.load("english").restore(text, case=True) == text

    def test_a_name_that_is_spelt_in_full_once_is_restored_everywhere(self):
        restore, damaged = (
            charrnn.load("spanish").restore,
            "Al fin llego a Zubiarre, y alli durmio.",
        )
        assert "Zúbiarre" not in restore(damaged, accents=True)
        text = "El niño salió después hacia Zúbiarre con su tía.\n\n" + damaged
        assert restore(text, accents=True).count("Zúbiarre") == 2
        english = (
            "She met Thistle Down at the gate.\n\nhe came. it was late, and thistle down was gone."
        )
        assert charrnn.load("english").restore(english, case=True).count("Thistle Down") == 2

    def test_a_word_that_keeps_standing_where_a_name_would_gets_its_capital(self, monkeypatch):
        lines = [
            "'I do not know,' said the Gryphon, and looked at the door.",
            "The old man turned to the Gryphon, who had been silent for some time.",
            "'You are quite right,' replied the Gryphon, with a smile.",
            "It was late in the evening when the Gryphon came back to the house.",
            "'And what will you do now?' asked the Gryphon.",
            "She was sorry for the Gryphon, and told him so at once.",
            "'Nothing at all,' said the Gryphon.",
        ]
        text, restore = "\n\n".join(lines), charrnn.load("english").restore
        assert restore(text.lower(), case=True) == text
        monkeypatch.setattr("charrnn.jobs.restore.names.recurring_names", lambda *_: [])
        assert restore(text.lower(), case=True) != text

    def test_a_story_gets_its_accents_back(self):
        story = (CORPORA / "cuentos.txt").read_text("utf-8")[:6000]
        found = charrnn.load("spanish").restore("".join(map(bare, story)), accents=True)
        wrong = sum(a != b for a, b in zip(found.split(), story.split(), strict=True))
        assert wrong < 0.015 * len(story.split())
