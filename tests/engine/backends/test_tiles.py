import os
import subprocess
import sys

import pytest

from charrnn.engine.backends.compiled.host import TILE, TILES
from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, tile in TILES.items() if tile != TILE and "amx" not in name]
)
def test_another_processors_tile_gives_the_right_results_here(name):
    """LLVM lowers vectors of any width to what this processor has."""
    tests = [
        "tests/engine/backends/test_compiled_primitives.py",
        "tests/engine/backends/test_mixed.py",
        "tests/engine/backends/test_agreement.py::test_compiled_equals_numpy[2-gru]",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider", *tests],
        cwd=ROOT,
        env=os.environ | {"CHARRNN_TILE": name},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "deselected" not in result.stdout, result.stdout
