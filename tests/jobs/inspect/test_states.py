import numpy as np
import pytest

import charrnn
from charrnn.files.text_options import TextOptions
from tests.support import as_model, random_model


@pytest.mark.parametrize("mode", ["text", "lines"])
def test_the_mean_is_that_of_the_outputs_after_each_character(mode):
    model = as_model(random_model(text=TextOptions(mode)))
    texts = ["a", "abcd" * 400, "ca b"]  # The long one takes several passes.
    expected = [model.gates(text).layers[-1]["h"].mean(axis=0) for text in texts]
    means = model.states([*texts, ""], pool="mean", threads=2)
    np.testing.assert_allclose(means[:-1], expected, atol=1e-5)
    np.testing.assert_allclose(means[-1], model.states("")[0], atol=1e-6)
    assert model.states([], pool="mean").shape == (0, 5)


def test_another_pool_is_refused():
    with pytest.raises(charrnn.UsageError, match="last, mean"):
        as_model(random_model()).states("a", pool="max")
