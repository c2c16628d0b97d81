"""A cell that is only added to the table works everywhere, or is refused by name."""

from typing import NamedTuple

import pytest

from charrnn.backends.primitives import each
from charrnn.cells import CELLS
from charrnn.cells.cell import Cell
from charrnn.cells.gru import blend, blend_back
from tests.support import TINY


class Slabs(NamedTuple):
    z: object
    n: object
    h: object


def forward(U, now, before):
    each(blend, (now.z, now.n, before.h), (now.z, now.n, now.h))


def backward(Ut, now, before, d_now, d_before):
    each(blend_back, (d_now.h, now.z, now.n, before.h, d_before.h), (d_now.z, d_now.n, d_before.h))


NO_U = Cell(Slabs, ("z", "n"), ("z", "n"), {}, ("h",), {"z": "update"}, "n", "z", forward, backward)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_cell_with_no_recurrent_matrix(cli, story, monkeypatch, backend):
    monkeypatch.setitem(CELLS, "no-u", NO_U)
    options = f"--cell no-u --layers 2 --weight-dropout 0.1 --steps 60 --backend {backend}"
    assert cli(f"train story.txt {TINY} {options} --out m --json").json["val_loss"] < 3
    assert len(cli(f"sample -m m --length 9 --backend {backend}").out) == 10
    assert "2(h·d + h)," in cli("info -m m").out
    memory = cli("inspect memory -m m --json").json
    assert memory["spectral_radius"] == [] and 0 < memory["gradient"][1] < 1
    assert "direct" in cli("inspect memory -m m").out
    assert "z update" in cli("inspect gates -m m --text abc").out
    assert cli("export -m m --format torch --out x").refused(2, "no-u")
    pytest.importorskip("onnx")
    assert cli("export -m m --format onnx --out x").refused(2, "no-u")
