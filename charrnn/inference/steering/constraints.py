"""All that a steered sample must meet."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from charrnn.inference.beam import Ban
from charrnn.inference.continuation import Continuation
from charrnn.inference.generation import Piece
from charrnn.inference.novelty import Novelty
from charrnn.inference.steering.bans import Avoided, Copies, Repeats
from charrnn.inference.steering.pattern import START, Automaton, Pattern
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.text.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class Constraints:
    novelty: Novelty
    match: Automaton | None = None
    min_length: int = 0
    avoid: Avoided | None = None
    max_copy: Copies | None = None
    max_repeat: int | None = None

    @property
    def steers(self) -> bool:
        """Whether there is more to do than to drop the samples that are not new."""
        return any(option not in ("--unique", "--novel-against") for option, _ in self.loosened())

    def fewest_characters(self) -> float:
        return self.match.fewest_characters(self.min_length) if self.match else self.min_length

    def bans(self, prefix: str) -> list[Ban]:
        repeats = None if self.max_repeat is None else Repeats(self.max_repeat, prefix)
        return [ban for ban in (self.avoid, self.max_copy, repeats) if ban]

    def met_by(self, samples: Sequence[Piece], c: Continuation) -> Array:
        """The places of the samples that meet them all."""
        texts, bans = [sample[len(c.prefix) :] for sample in samples], self.bans(c.prefix)

        def holds(text: str, is_whole: bool) -> bool:
            if len(text) < self.min_length:
                return False
            if self.match and not (is_whole and self.match.accepts(c.vocabulary.encode(text))):
                return False
            starts = [text[:n] for n in range(len(text))] if bans else []
            return not any(any(map(str.__contains__, ban(starts), text)) for ban in bans)

        places = np.flatnonzero([*map(holds, texts, (s.ending == "stop" for s in samples))])
        return places[self.novelty.may_be_new(c.opening, [texts[place] for place in places])]

    def loosened(self) -> Iterator[tuple[str, Self]]:
        """Each option that was given, with the constraints that remain without it."""
        novelty = self.novelty
        changes = {
            "--min-distance": {"novelty": Novelty(novelty.known, False)},
            "--novel-against": {"novelty": Novelty((), False)},
            "--avoid": {"avoid": None},
            "--max-copy": {"max_copy": None},
            "--max-repeat": {"max_repeat": None},
            "--min-length": {"min_length": 0},
            "--match": {"match": None},
        }
        given = (
            novelty.min_distance > 1, novelty.known, self.avoid, self.max_copy,
            self.max_repeat is not None, self.min_length, self.match,
        )  # fmt: skip
        for (option, change), is_given in zip(changes.items(), given, strict=True):
            if is_given:
                yield option, dataclasses.replace(self, **change)  # type: ignore[arg-type]


def spellable(
    pattern: Pattern, tokenizer: Tokenizer, prefix: str, stops: Sequence[str], least: int, most: int
) -> Automaton:
    """The automaton for the new characters. If no text can match, the error says why."""
    known, ends = tokenizer.vocabulary.characters, {*stops, tokenizer.options.boundary}
    automaton = pattern.automaton(prefix, [None, *(None if c in ends else c for c in known)])
    if automaton.distances[START] == np.inf:
        raise UsageError(
            f"No sample can meet --match: {_why_not(pattern, tokenizer, prefix, ends)}"
        )
    if (fewest := automaton.fewest_characters(least)) == np.inf:
        raise UsageError(f"--match allows no sample as long as --min-length {least}.")
    if fewest > most:
        raise UsageError(f"--match needs {fewest:,.0f} new characters, and --length is {most:,}.")
    return automaton


def _why_not(pattern: Pattern, tokenizer: Tokenizer, prefix: str, ends: set[str | None]) -> str:
    known = tokenizer.vocabulary.characters
    if pattern.automaton(prefix, [None, *known]).distances[START] < np.inf:
        needed = [c for c in pattern.literals if c in ends] or [c for c in known if c in ends]
        return f"it needs {needed[0]!r}, which ends a sample and is not part of it."
    if prefix and pattern.automaton("", [None, *known, *set(prefix)]).distances[START] < np.inf:
        return "no match starts with the prefix. The pattern is for the whole sample."
    if pattern.automaton(prefix, [None, *known, *known.upper()]).distances[START] < np.inf:
        return "the model cannot spell it, since it lacks those capitals. Use lower case."
    missing = [c for c in reversed(pattern.literals) if c not in known][:10]
    listed = f", and has never seen {', '.join(map(repr, missing))}" if missing else ""
    return f"the model cannot spell it with its {len(known):,} characters{listed}."
