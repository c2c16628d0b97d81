"""What a notebook shows."""

import re

import pytest

import charrnn
from tests.support import SMALL, as_model, random_model


def test_a_model_shows_its_parts_and_its_curves(story):
    model = charrnn.train("story.txt", steps=20, ngrams=True, **SMALL)
    shown = model._repr_html_()
    assert f"<td>{model.parameters:,}</td>" in shown and "<td>n-gram tables</td>" in shown
    assert "<svg" in shown and "validation" in shown
    assert "<svg" not in as_model(random_model())._repr_html_()


def test_gates_show_each_character_as_text_above_its_values():
    gates = as_model(random_model(layers=1)).gates("a<b\n")
    cells = re.findall(r'<td title="(.*?)".*?>(.*?)</td>', gates._repr_html_())
    assert [text for _, text in cells[:4]] == ["a", "&lt;", "b", "↵"]
    expected = [*gates.surprise, *gates.layers[0]["z"].mean(axis=1)]
    assert [float(value) for value, _ in cells[:8]] == pytest.approx(expected, abs=0.006)
    assert "first 500 of 600" in as_model(random_model()).gates("ab" * 300)._repr_html_()


def test_a_comparison_shows_its_table_and_its_curves(story):
    runs = charrnn.compare("story.txt", cell=["rnn", "gru"], steps=10, prefix="<b>", **SMALL)
    shown = runs._repr_html_()
    assert "<td>rnn</td>" in shown and "<td>gru</td>" in shown and "<svg" in shown
    assert "&lt;b&gt;" in shown and "<b>" not in shown
