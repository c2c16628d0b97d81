"""Where a run's steps are computed: its backend, its memory, and its kind of trainer."""

import functools
import importlib.util
import math
from collections.abc import Callable

from charrnn.corpus.batches import Batches
from charrnn.engine.backends.backend import NUMPY, Backend
from charrnn.engine.backends.ranks import Ranks
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.config import MAX_PARAMETERS, ModelConfig
from charrnn.engine.network.lookback import bytes_to_look_back
from charrnn.engine.network.parameters import in_miniature
from charrnn.engine.step import Trainer, rehearse_step
from charrnn.jobs.train.request import Request
from charrnn.settings.hardware import Hardware, hardware_in
from charrnn.settings.recipe import Settings
from charrnn.system.errors import ResourceError, UsageError, missing_extra
from charrnn.system.limits import require_memory


def check_for_jax(settings: Settings, request: Request) -> None:
    """Refuse what `--backend jax` lacks."""
    if settings.get("backend") != "jax":
        return
    lacks = {
        "--precision mixed": settings.get("precision") == "mixed",
        "--negatives": settings.get("negatives"),
        "--mpi": request.ranks.size > 1,
    }
    for option in filter(lacks.get, lacks):
        raise UsageError(f"--backend jax has no {option}. Use --backend compiled, or leave it out.")
    if not importlib.util.find_spec("jax"):
        raise ResourceError(f"{missing_extra('jax', '--backend jax')}\nOr use --backend auto.")
    if "threads" in request.asked:
        request.note("--threads has no effect on --backend jax, which has threads of its own.")


def require_memory_to_train(
    config: ModelConfig, batches: Batches, threads: int, ranks: Ranks
) -> None:
    if config.parameters > MAX_PARAMETERS:
        options = (
            "--ngram-rows, --hidden or --layers" if config.ngram_rows else "--hidden or --layers"
        )
        raise UsageError(
            f"This model has {config.parameters:,} parameters, over the limit of "
            f"{MAX_PARAMETERS:,}. Lower {options}."
        )
    # A gradient for each thread; latest, best, two moments, two packed forms and a dropout
    # mask; and a save's two copies of four of those.
    copies = ranks.threads(threads) + 15
    slabs = config.definition.slab_count
    width = config.hidden * ((slabs + 3) * config.layers + slabs) + config.vocab_size + 32
    rows = math.ceil(batches.rows / ranks.size)
    positions = (batches.longest + 1) * rows
    size = 4 * (copies * config.count() + positions * width)
    size += 4 * 6 * config.ngram_parameters  # latest, best, and a save's two copies of both
    size += bytes_to_look_back(config, positions, rows)
    options = "--hidden, --layers, --batch or --seq-len"
    if config.lookback:
        options = f"--lookback, {options}"
    require_memory(size, "This run", f"Lower {options}.")


def load_backend(config: ModelConfig, settings: Settings, request: Request) -> Backend:
    """Load the backend of these settings, or NumPy if that cannot run and the user left it open."""
    check_for_jax(settings, request)
    name = settings["backend"]
    if name == "jax":  # The processor then only searches for n-grams.
        name = "compiled" if config.ngram_rows else "numpy"
    step = functools.partial(rehearse_step, settings["optimizer"])
    rehearse = functools.partial(in_miniature, step, config)

    def load(hardware: Hardware) -> Backend:
        return hardware.load(name, settings["precision"], rehearse, request.note, config.hidden)

    # Once a grid's first run has begun, Ctrl-C only sets `stop`. `map` raises Stopped for that.
    with Workers(NUMPY, 1, request.monitor.stop) as workers:
        return workers.map(load, [hardware_in(request.asked)])[0]


def trainer_kind(backend: str, batches: Batches) -> Callable[..., Trainer]:
    """Returns what builds the trainer: `Trainer`, or its subclass in `xla/`."""
    if backend != "jax":
        return Trainer
    try:
        from charrnn.jobs.train.xla.trainer import XlaTrainer
    except (ImportError, RuntimeError) as error:  # JAX checks its own parts and the processor.
        raise ResourceError(f"JAX cannot be loaded: {error}\nUse --backend auto.") from error
    return functools.partial(XlaTrainer, longest=batches.longest)
