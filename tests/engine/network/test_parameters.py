import numpy as np
import pytest

from charrnn.engine.backends.backend import NUMPY
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.loss import surprise
from charrnn.engine.network.parameters import Parameters, initial_parameters


@pytest.mark.parametrize(
    ("cell", "groups", "extra"),
    [
        ("rnn", 1, 0),
        ("lstm", 4, 0),
        ("gru", 3, 0),
        ("gru-reset-after", 3, 10),
        ("gru-reset-only", 2, 0),
        ("gru-update-only", 2, 0),
    ],
)
def test_a_layer_has_one_bias_a_gate(cell, groups, extra):
    config = ModelConfig(cell, vocab_size=28, hidden=10, layers=2, embed=0)
    assert config.count("layers.0.") == groups * (100 + 10 * 28 + 10) + extra
    assert config.count("layers.1.") == groups * (100 + 100 + 10) + extra
    assert config.count() == config.count("layers.") + 28 * 10 + 28


def test_named_views_cover_the_flat_buffer_once_with_biases_last():
    weights = Parameters(ModelConfig("lstm", 5, 4, 2, 3))
    for name, view in weights.named.items():
        view += 2 if name.endswith(".b") else 1
    assert set(weights.flat[: weights.first_bias]) == {1}
    assert set(weights.flat[weights.first_bias :]) == {2}


@pytest.mark.parametrize(("cell", "biases"), [("gru", [3, 0, 0]), ("lstm", [0, 3, 0, 0])])
def test_keep_bias_and_init_std_set_the_first_weights(cell, biases):
    weights = initial_parameters(ModelConfig(cell, 30, 64, 2, 16), 0, init_std=0.01, keep_bias=3)
    assert weights["layers.1.b"].mean(axis=1).tolist() == biases
    assert weights["layers.0.U"].std() == pytest.approx(0.01, rel=0.05)


def test_the_loss_survives_huge_logits():
    losses = surprise(
        NUMPY, np.array([[-99, 1e4, 0], [-99, 1e4, 0], [-99, 0, 0]], "f4"), np.array([1, 2, 2])
    )
    np.testing.assert_allclose(losses, [0, 1e4, np.log(2)])


def test_dropout_drops_its_fraction_keeps_the_mean_and_changes_each_step():
    masks, later = np.empty((2, 2, 50, 10, 33), "f4")
    NUMPY.dropout_mask(masks, 0.3, (1, 0))
    NUMPY.dropout_mask(later, 0.3, (1, 1))
    assert (masks == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert masks.mean() == pytest.approx(1, abs=0.015)
    assert ((masks == 0) & (later == 0)).mean() == pytest.approx(0.09, abs=0.01)
