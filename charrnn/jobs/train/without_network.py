"""`train --classify-only` fits the bag of n-grams, and no network."""

import time

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.log import RunLog
from charrnn.checkpoint.saving import save_checkpoint
from charrnn.files.reading import LABEL_FLAGS, LABELLING
from charrnn.jobs.train.autosave import NO_RECORDS
from charrnn.jobs.train.material import read_corpus
from charrnn.jobs.train.provenance import note_what_is_learned
from charrnn.jobs.train.request import Request
from charrnn.settings.recipe import WITHOUT_NETWORK, Recipe
from charrnn.settings.yaml_files import PRESETS
from charrnn.system.errors import UsageError, working_folder
from charrnn.system.words import flag


def train_without_network(request: Request, always_save: bool = False) -> Checkpoint:
    """`always_save` takes a new name in checkpoints/, if the request names no output."""
    # 1. Check the options.
    asked = request.asked
    unfit = [
        key for key, value in asked.items() if key not in WITHOUT_NETWORK and value is not False
    ]
    if any(path.startswith(str(PRESETS)) for path in request.configs):
        unfit.insert(0, "preset")
    if request.resume:
        unfit.insert(0, "resume")
    if request.ranks.size > 1:
        unfit.insert(0, "mpi")
    if unfit:
        raise UsageError(
            f"{flag(unfit[0])} is for a network, and --classify-only fits none. Leave one out."
        )
    if not any(map(asked.get, LABELLING)):
        raise UsageError(f"--classify-only needs labels: {LABEL_FLAGS}.")
    for key in sorted(asked.keys() & {"seed", "threads"}):
        request.note(f"{flag(key)} has no effect: a bag is always fitted alike, on one thread.")
    output = request.claim_out(request.inputs(request.files, asked))

    # 2. Read the text, and fit the bag.
    corpus = read_corpus(request.files, asked, request.reader, base=None)
    options = corpus.tokenizer.options
    as_read = {options.mode: True, "record_separator": options.record_separator}
    log = RunLog(
        Recipe.of(asked | as_read),
        asked,
        files=list(map(str, request.files)),
        digest=corpus.digest,
        train_characters=len(corpus.train),
        steps_per_epoch=0,
        folder=working_folder(),
    )
    note_what_is_learned(log, corpus, None, request.note)
    bag = request.others.learn_bag(corpus, asked, request.note)
    log.seconds = time.perf_counter() - request.monitor.began

    # 3. Save it.
    output = output or request.claim_unnamed("classifier", always_save)
    saved = Checkpoint(None, corpus.tokenizer, log, path=output.path if output else None, bag=bag)
    if output and not save_checkpoint(saved, output):
        request.note(NO_RECORDS)
    return saved
