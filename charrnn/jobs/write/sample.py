"""The choice of a way to sample: a plain draw, a draw that drops what is not new, or a search."""

import functools
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np

from charrnn.jobs.write.drafts import Piece, whole_samples
from charrnn.jobs.write.generation import new_samples, plain_pieces
from charrnn.jobs.write.guidance import Classifier, guidance_for
from charrnn.jobs.write.side_files import SideFiles
from charrnn.jobs.write.steering import prose
from charrnn.jobs.write.steering.constraints import Constraints, Steering, constraints_for
from charrnn.jobs.write.steering.examples import steered_samples
from charrnn.jobs.write.steering.spelling import spelled_pieces
from charrnn.jobs.write.writer import Writer
from charrnn.predict.predictor import DECODED_ROWS
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler
from charrnn.settings.options import CANDIDATES, LENGTHS, TRIAL_LENGTH
from charrnn.system.errors import UsageError

TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # of a sample, for choosing a backend
TRIALS = 128  # samples that show which labels go with a prefix
FEW_WORDS = 1000

Way = Callable[[Writer, Constraints, int], Iterator[Piece]]


def sample(
    prompt: Prompt,
    files: SideFiles,
    sampler: Sampler,
    steering: Steering,
    count: int,
    each_label: bool,
    asked_guidance: float | None,
    classifier: Classifier,
) -> Generator[Piece, None, None]:
    """Load the backend now, and write the samples as their pieces are asked for.

    Each way pauses the workers while the caller has a piece. A pause takes as long as a short
    sample does, so there is one for all the pieces that are ready together.
    """
    predictor, labels = prompt.predictor, prompt.predictor.tokenizer.labels
    if each_label and prompt.label is not None:
        raise UsageError("--label and --each-label cannot go together. Choose one.")
    if each_label and not labels:
        raise UsageError("This model has no labels. Leave out --each-label.")
    guidance = guidance_for(asked_guidance, prompt, each_label, sampler, classifier)
    constraints = constraints_for(prompt, files, steering)
    way = _way_for(constraints)
    rows_each = prose.WIDTH if way is prose.steered_prose else CANDIDATES if guidance else 1
    typical = TYPICAL_LENGTHS.get(predictor.options.mode, prompt.length)
    length = LENGTHS["text"] if prompt.is_passage else min(prompt.length, typical)
    characters = count * rows_each * length * (len(labels) if each_label else 1)
    rows = rows_each if way is prose.steered_prose else min(count * rows_each, DECODED_ROWS)
    workers = predictor.start_writing(characters, rows, sampler.temperature)

    def pieces(own: Constraints) -> Iterator[Piece]:
        return way(Writer(own.prompt, sampler, guidance, own.allows), own, count)

    def on_workers() -> Generator[Piece, None, None]:
        with workers:
            if not each_label:
                _follow_the_prefix(prompt, sampler, classifier)
                yield from pieces(constraints)
            for label in labels if each_label else ():
                novelty = constraints.novelty.afresh()
                try:
                    yield from pieces(
                        replace(constraints, prompt=prompt.under(label), novelty=novelty)
                    )
                except UsageError as error:  # Other labels may still have samples.
                    predictor.note(f"For the label {label}: {error}")

    return on_workers()


def _way_for(constraints: Constraints) -> Way:
    prompt, words = constraints.prompt, constraints.words_from
    if not constraints.steers:
        return _drawn
    if prompt.boundary or constraints.match:
        return steered_samples
    if not words or replace(constraints, words_from=None).steers:
        return prose.steered_prose
    # Only a search foresees that a phrase has no known word to go on with, or that a stop which
    # starts with a letter would cut a word in two.
    needs_foresight = len(words) < FEW_WORDS or any(map(words.pattern.match, prompt.stops))
    return prose.steered_prose if needs_foresight else _drawn


def _drawn(writer: Writer, constraints: Constraints, count: int) -> Iterator[Piece]:
    words, novelty = constraints.words_from, constraints.novelty
    pieces = functools.partial(spelled_pieces, words) if words else plain_pieces
    return new_samples(writer, pieces, novelty, count) if novelty else pieces(writer, count)


def _follow_the_prefix(prompt: Prompt, sampler: Sampler, classifier: Classifier) -> None:
    """Let the bag say how likely each label is after the prefix. A small network hardly knows.

    The bag has learned from whole examples, so it is given the prefix with some trial endings.
    """
    if not (prompt.own_prefix and prompt.predictor.saved.bag and sampler.temperature != 1):
        return
    if len(prompt.start.log_posterior) > 1:
        trial = Prompt(prompt.predictor, prompt.own_prefix, TRIAL_LENGTH)
        writer = Writer(trial, Sampler(seed=int(sampler.random.integers(2**32))))
        shares = classifier(list(whole_samples(plain_pieces(writer, TRIALS)))).mean(axis=0)
        with np.errstate(divide="ignore"):
            prompt.start = prompt.start._replace(log_posterior=np.log(shares / shares.sum()))
