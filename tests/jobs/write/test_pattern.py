import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn import UsageError
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.jobs.write.steering.pattern import Pattern

VOCABULARY = Vocabulary("aB é\n")
TEXTS = ["".join(t) for n in range(4) for t in itertools.product(VOCABULARY.characters, repeat=n)]
ATOMS = [
    "a",
    "b",
    "B",
    ".",
    r"\w",
    r"\W",
    r"\s",
    "[^a]",
    "[a-z]",
    r"\b",
    r"\B",
    "^",
    r"\Z",
    "É",
    "",
]
WRAPPERS = [
    "({})*",
    "(?:{})+?",
    "({})?",
    "({}){{2}}",
    "({}){{1,3}}",
    "(?i:{})",
    "(?s:{})",
    "(?m:{})",
]
expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda parts: st.one_of(
        st.builds(str.format, st.sampled_from(["{}{}", "(?:{}|{})"]), parts, parts),
        st.builds(str.format, st.sampled_from([*WRAPPERS, "(?a:{})"]), parts),
    ),
    max_leaves=6,
)


def assert_agrees_with_re(expression, prefix):
    automaton = Pattern(expression).automaton(prefix, [None, *VOCABULARY.characters])
    accepted = [text for text in TEXTS if automaton.accepts(VOCABULARY.encode(text))]
    assert accepted == [text for text in TEXTS if re.fullmatch(expression, prefix + text)]
    for least in range(3):
        if lengths := [len(text) for text in accepted if len(text) >= least]:
            assert automaton.fewest_characters(least) == min(lengths)


@given(expressions, st.sampled_from(["", "a", "z "]))
def test_the_automaton_accepts_what_fullmatch_does(expression, prefix):
    assert_agrees_with_re(expression, prefix)


@pytest.mark.parametrize(
    "expression",
    ["^a.*$", "(?m)a$\n^B", "(?i)b+", "(?x) a B  # note", "a|aB", r"(?a)\w\b.", "(a*)*"],
)
def test_flags_and_anchors_mean_what_they_do_in_re(expression):
    assert_agrees_with_re(expression, "")


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("(a", "not a valid"),
        ("*ov", "not a valid"),
        (r"(a)\1", "backreference"),
        ("(?!a).*", "use --avoid"),
        ("(?<=a)B", "lookbehind"),
        ("a*+", "possessive"),
        ("[[:alpha:]]+", "List the characters"),
        ("a{99999999999}", "too large"),
        ("(" * 2000 + ")" * 2000, "too large"),
        *(
            pytest.param(large, "too large", marks=pytest.mark.slow)
            for large in (".*a.{30}", "(a{1000}){1000}", "(){1000000000}", "(a?){3000}")
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_pattern_that_cannot_be_used_is_refused_with_the_cause(expression, words):
    with pytest.raises(UsageError, match=words):
        Pattern(expression).automaton("", [None, *VOCABULARY.characters])
