"""The equations, one file a cell. A new cell is a new file and a line in this table."""

from charrnn.cells import gru, gru_reset_after, gru_reset_only, gru_update_only, lstm, rnn

CELLS = {
    "rnn": rnn.CELL,
    "lstm": lstm.CELL,
    "gru": gru.CELL,
    "gru-reset-after": gru_reset_after.CELL,
    "gru-reset-only": gru_reset_only.CELL,
    "gru-update-only": gru_update_only.CELL,
}
