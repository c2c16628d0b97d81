"""Restoring, for `Model.restore` and for the command."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from charrnn.files.reading import Reader
from charrnn.jobs.classify.classify import likeliest_labels
from charrnn.jobs.restore.damage import Damage
from charrnn.jobs.restore.files import Stretch, apart, restore_files
from charrnn.jobs.restore.restore import Restorer
from charrnn.jobs.restore.targets import targets
from charrnn.predict.predictor import Predictor
from charrnn.system.errors import UsageError, ignore

NOTHING_TO_FORCE = "--force replaces the output of --out. Name one, or leave it out."


def restorer_for(
    predictor: Predictor, damage: Damage, label: str | None = None, keep: Sequence[str] = ()
) -> Restorer:
    """With no `label`, it reads each text under the one that `classify` gives it."""
    predictor.tokenizer.label_id(label)  # A wrong one is refused before any text is read.
    return Restorer(predictor, damage, keep, functools.partial(likeliest_labels, predictor, label))


def restored(
    restorer: Restorer,
    reader: Reader,
    inputs: Sequence[str],
    changes: bool,
    out: str | None,
    force: bool,
) -> str | list[dict[str, Any]] | None:
    """What `Model.restore` returns."""
    found = list[dict[str, Any]]()
    if out is not None:
        watch = (lambda stretch: found.extend(stretch.changes())) if changes else ignore
        restore_into(out, force, restorer, reader, inputs, watch)
        return found if changes else None
    if force:
        raise UsageError(NOTHING_TO_FORCE)
    stretches = restore_files(restorer, reader, reader.files(inputs), is_annotated=not changes)
    if changes:
        return [change for stretch in stretches for change in stretch.changes()]
    return "".join(stretch.output for stretch in apart(stretches))


def restore_into(
    out: str,
    force: bool,
    restorer: Restorer,
    reader: Reader,
    inputs: Sequence[str],
    watch: Callable[[Stretch], object],
) -> None:
    """Save the restored text of each input. `watch` is called with each stretch of it."""

    def blocks(stretches: Iterable[Stretch]) -> Iterator[bytes]:
        for stretch in stretches:
            watch(stretch)
            yield stretch.output.encode()

    reader.files(inputs)  # It refuses an --include that has no folder.
    with targets(out, inputs, reader.include, force, restorer.predictor.saved.path) as pairs:
        for path, output in pairs:
            output.write(blocks(restore_files(restorer, reader, [path])))
