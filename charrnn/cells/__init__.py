"""The equations, one file a cell: by hand in Python, or as an equation file in `files/`."""

from pathlib import Path

from charrnn.cells import gru, gru_reset_after, gru_reset_only, gru_update_only, lstm, rnn

CELLS = {  # the hand-written ones
    "rnn": rnn.CELL,
    "lstm": lstm.CELL,
    "gru": gru.CELL,
    "gru-reset-after": gru_reset_after.CELL,
    "gru-reset-only": gru_reset_only.CELL,
    "gru-update-only": gru_update_only.CELL,
}
BUILT_IN = (*CELLS, "mingru", "lstm-peephole", "lstm-layer-norm")
SUFFIX = ".cell"


def built_in_file(name: str) -> Path:
    """The hand-written cells have one too, to show and to start a cell of one's own from."""
    return Path(__file__).parent / "files" / (name + SUFFIX)
