"""Whether a run will fit in memory."""

from charrnn.backends.ranks import Ranks
from charrnn.cells import CELLS
from charrnn.errors import UsageError
from charrnn.memory import require_memory
from charrnn.model.config import MAX_PARAMETERS, ModelConfig


def require_room(config: ModelConfig, rows: int, time: int, threads: int, ranks: Ranks) -> None:
    if config.count() > MAX_PARAMETERS:
        raise UsageError(
            f"This model has {config.count():,} parameters, over the limit of {MAX_PARAMETERS:,}. "
            "Lower --hidden or --layers."
        )
    # A gradient for each thread; latest, best, two moments, two packed forms and a dropout mask;
    # and a save's two copies of four of those.
    copies = ranks.threads(threads) + 15
    slabs = len(CELLS[config.cell].slabs._fields)
    width = config.hidden * ((slabs + 3) * config.layers + slabs) + config.vocab_size + 32
    floats = copies * config.count() + (time + 1) * -(-rows // ranks.size) * width
    require_memory(4 * floats, "This run", "Lower --hidden, --layers, --batch or --seq-len.")
