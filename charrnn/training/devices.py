"""This file chooses between the usual trainer and that of `--backend jax`, in `xla/`."""

import functools
import importlib.util
from collections.abc import Callable

from charrnn.backends.ranks import Ranks
from charrnn.settings.recipe import Settings
from charrnn.system.errors import Note, ResourceError, UsageError, missing_extra
from charrnn.text.batches import Batches
from charrnn.training.step import Trainer


def check_for_jax(settings: Settings, asked: Settings, ranks: Ranks, note: Note) -> None:
    """Refuse what that backend lacks."""
    if settings.get("backend") != "jax":
        return
    lacks = {
        "--precision mixed": settings.get("precision") == "mixed",
        "--negatives": settings.get("negatives"),
        "--mpi": ranks.size > 1,
    }
    for option in filter(lacks.get, lacks):
        raise UsageError(f"--backend jax has no {option}. Use --backend compiled, or leave it out.")
    if not importlib.util.find_spec("jax"):
        raise ResourceError(f"{missing_extra('jax', '--backend jax')}\nOr use --backend auto.")
    if "threads" in asked:
        note("--threads has no effect on --backend jax, which has threads of its own.")


def trainer_kind(backend: str, batches: Batches) -> Callable[..., Trainer]:
    if backend != "jax":
        return Trainer
    try:
        from charrnn.training.xla.trainer import XlaTrainer
    except (ImportError, RuntimeError) as error:  # JAX checks its own parts and the processor.
        raise ResourceError(f"JAX cannot be loaded: {error}\nUse --backend auto.") from error
    return functools.partial(XlaTrainer, longest=batches.longest)
