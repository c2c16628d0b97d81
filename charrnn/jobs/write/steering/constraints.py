"""All that a steered sample must meet."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from charrnn.files.decoding import clean
from charrnn.files.text_options import RECORD_MARK
from charrnn.jobs.write.drafts import Piece
from charrnn.jobs.write.novelty import Novelty, RunningText
from charrnn.jobs.write.side_files import SideFiles
from charrnn.jobs.write.steering.automaton import START, Automaton
from charrnn.jobs.write.steering.bans import Avoided, Copies, Repeats
from charrnn.jobs.write.steering.words import WordList
from charrnn.predict.beam import Ban
from charrnn.predict.prompt import Prompt
from charrnn.settings.arguments import Texts
from charrnn.settings.options import LENGTHS
from charrnn.system.errors import UsageError
from charrnn.system.words import first_few, flag


@dataclass(frozen=True)
class Constraints:
    """They apply to the new characters of a sample, and not to its prefix."""

    prompt: Prompt
    novelty: Novelty
    match: Automaton | None = None
    min_length: int = 0
    avoid: Avoided | None = None
    max_copy: Copies | None = None
    max_repeat: int | None = None
    words_from: WordList | None = None

    @property
    def steers(self) -> bool:
        """Whether there is more to do than to drop the samples that are not new."""
        return any(option != "--novel-against" for option, _ in self.loosened())

    def fewest_characters(self) -> float:
        return self.match.fewest_characters(self.min_length) if self.match else self.min_length

    def bans(self) -> list[Ban]:
        prefix = self.prompt.prefix
        repeats = None if self.max_repeat is None else Repeats(self.max_repeat, prefix)
        return [ban for ban in (self.avoid, self.max_copy, repeats, self.words_from) if ban]

    def allows(self, word: str) -> bool:
        """Whether the bans let a sample have this word."""
        return _passes(replace(self, words_from=None).bans(), word)

    def unfinished_word(self, new_text: str) -> str:
        """The part of a word at its end, in which --words-from lets no sample end."""
        return self.words_from.unfinished(new_text) if self.words_from else ""

    def meeting(self, samples: Sequence[Piece]) -> Iterator[Piece]:
        """Yields those of these plain samples that meet every constraint."""
        bans, skip = self.bans(), len(self.prompt.prefix)

        def meets(sample: Piece) -> bool:
            text, encode = sample[skip:], self.prompt.vocabulary.encode
            if len(text) < self.min_length or self.unfinished_word(text):
                return False
            if self.match and not (sample.ending == "stop" and self.match.accepts(encode(text))):
                return False
            return _passes(bans, text)

        kept = list(filter(meets, samples))
        return itertools.compress(kept, self.novelty.may_be_new([one[skip:] for one in kept]))

    def loosened(self) -> Iterator[tuple[str, Self]]:
        """Each option that was given, with the constraints that remain without it."""
        novelty, own_prefix = self.novelty, self.prompt.own_prefix
        if novelty.min_distance > 1:
            yield "--min-distance", replace(self, novelty=Novelty(own_prefix, novelty.known))
        if novelty.known:
            yield "--novel-against", replace(self, novelty=Novelty())
        for key in ("avoid", "max_copy", "max_repeat", "min_length", "words_from", "match"):
            absent = getattr(Constraints, key)
            if getattr(self, key) != absent:
                yield flag(key), replace(self, **{key: absent})


def _passes(bans: Sequence[Ban], text: str) -> bool:
    starts = [text[:length] for length in range(len(text))] if bans else []
    return not any(any(map(str.__contains__, ban(starts), text)) for ban in bans)


class Steering(NamedTuple):
    """The options of `sample` that steer it, as the user gave them."""

    match: str | None
    min_length: int
    avoid: Texts
    unique: bool
    min_distance: int | None
    max_copy: int | None
    max_repeat: int | None

    @property
    def allows_a_passage(self) -> bool:
        """Whether running text may end where `passages.py` chooses."""
        return self.match is None and self.min_length <= LENGTHS["text"]


def constraints_for(prompt: Prompt, files: SideFiles, steering: Steering) -> Constraints:
    """Check the options, and then read their files. So a mistake need not wait for a large one."""
    is_prose, vocabulary = not prompt.boundary, prompt.vocabulary
    match, min_length, avoid, unique, min_distance, max_copy, max_repeat = steering
    if max_copy is not None and not files.known:
        raise UsageError("--max-copy needs --novel-against, the text to compare with.")
    if min_distance is not None and not (files.known or unique):
        raise UsageError("--min-distance needs --novel-against or --unique, to compare with.")
    if is_prose and min_distance:
        raise UsageError("--min-distance is for lines and records. For prose, use --max-copy.")
    if min_length > prompt.length:
        raise UsageError(f"--min-length {min_length} is over --length {prompt.length}. Raise that.")
    if prompt.boundary and not prompt.own_prefix and prompt.longest_stop > 1:
        # `Writer.unfit_first` can keep only a stop of one character from leaving it empty.
        min_length = max(min_length, min(1, prompt.length))
    automaton = None if match is None else _automaton(match, prompt, min_length)

    words, known, note = files.avoided(avoid), files.known_text(), prompt.predictor.note
    size_if_empty = len(RECORD_MARK) if is_prose else 0  # A running text ends with that mark.
    if files.known and len(known) <= size_if_empty:
        note("Warning: --novel-against has no text to compare with.")
    if is_prose and files.known and max_copy is None:
        note(
            "--novel-against drops only a sample that is in the file as a whole. It does not check "
            "for copied passages: add --max-copy 30 for that."
        )
    listed, copies = files.listed_words(), None
    if max_copy is not None:
        text = known if isinstance(known, RunningText) else RunningText([[RECORD_MARK.join(known)]])
        copies = Copies(max_copy, text, vocabulary)
    return Constraints(
        prompt,
        Novelty(prompt.own_prefix, known, unique, min_distance or 1),
        match=automaton,
        min_length=min_length,
        avoid=Avoided(words, vocabulary) if words else None,
        max_copy=copies,
        max_repeat=max_repeat,
        words_from=None if listed is None else WordList(listed, prompt),
    )


def _automaton(match: str, prompt: Prompt, least: int) -> Automaton:
    """The automaton for the new characters. If no text can match, the error says why."""
    from charrnn.jobs.write.steering.pattern import Pattern  # It needs private parts of `re`.

    pattern, known = Pattern(clean(match, "--match")), prompt.vocabulary.characters
    prefix, stops, most = prompt.prefix, prompt.stops, prompt.length
    if not any(set(stop) <= set(known) for stop in stops):
        raise UsageError(
            "With running text, --match needs a --stop that the model can write, to say where "
            r"a sample ends. Try --stop . or --stop '\n'."
        )

    def can_match(start: str, characters: Iterable[str]) -> bool:
        return pattern.automaton(start, [None, *characters]).distances[START] < math.inf

    writable = [None if char in stops else char for char in known]
    automaton = pattern.automaton(prefix, [None, *writable])
    if automaton.distances[START] == math.inf:
        if can_match(prefix, known):
            needed = next(char for char in (*pattern.literals, *known) if char in stops)
            why = f"it needs {needed!r}, which ends a sample and is not part of it."
        elif prefix and can_match("", {*known, *prefix}):
            why = "no match starts with the prefix. The pattern is for the whole sample."
        elif can_match(prefix, known + known.upper()):
            why = "the model cannot spell it, since it lacks those capitals. Use lower case."
        else:
            missing = [repr(char) for char in reversed(pattern.literals) if char not in known]
            listed = f", and has never seen {first_few(missing, 10)}" if missing else ""
            why = f"the model cannot spell it with its {len(known):,} characters{listed}."
        raise UsageError(f"No sample can meet --match: {why}")
    fewest = automaton.fewest_characters(least)
    if fewest == math.inf:
        raise UsageError(f"--match allows no sample as long as --min-length {least}.")
    if fewest > most:
        raise UsageError(f"--match needs {fewest:,.0f} new characters, and --length is {most:,}.")
    return automaton
