"""Running text of known words alone, at half the speed of a plain sample or more.

Say that "cat" is a word, and the decoder writes "the caz sat". Then it goes back to "the ", and
draws another word. So each word is as likely as the model finds it among the known ones. After a
few tries it keeps "ca" instead, and bans the letters that cannot follow. That always gets on.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from charrnn.engine.network.state import State
from charrnn.jobs.write.drafts import Draft, Piece, ready_pieces
from charrnn.jobs.write.generation import batch_sizes
from charrnn.jobs.write.steering.words import WordList
from charrnn.jobs.write.writer import Writer
from charrnn.predict.decoder import Trail
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError

TRIES = 4  # at a whole word
FEWEST_STEPS, MOST_STEPS = 6, 96  # new characters in a block
BLOCK_COST = 5_000_000  # Starting a block takes about as long as so many multiply-adds.
MOST_ROWS = 128


class Speller:
    """One sample. Its draft ends where a word starts, and `letters` are kept of that word."""

    def __init__(self, writer: Writer, words: WordList) -> None:
        self.draft, self._words, self._length = Draft(writer.prompt, 0), words, writer.prompt.length
        self._most_tries = 0 if writer.sampler.is_greedy else TRIES
        self._alphabet_size = len(writer.prompt.vocabulary.characters)
        self.letters, self.tries = "", 0

    @property
    def _begun(self) -> str:
        """The first word may have begun in the prefix."""
        return "" if self.draft.written else self._words.begun

    def banned(self) -> str:
        """What cannot follow the letters. A word that was refused is replaced by a word."""
        letters = self._begun + self.letters
        banned = self._words.banned_after(letters)
        if len(banned) == self._alphabet_size:
            raise UsageError("--words-from left no way to finish the text. Allow more.")
        return banned + self._words.others if self.tries and not letters else banned

    def accept(self, new: str) -> int:
        """Add the known words at the start of `new` to the draft, and return their length."""
        words, begun, room = self._words, self._begun, self._length - self.draft.written
        text, end, word = begun + new[:room], len(begun + new), ""
        for found in words.pattern.finditer(text):
            if found.end() == len(text) or not words.is_word(found[0]):
                end, word = found.start(), found[0]
                break
        is_open = not word or (end + len(word) == len(text) and words.begins_a_word(word))
        is_at_the_end = is_open and len(new) >= room
        if is_at_the_end:  # A last word that has no room is left out.
            end = len(text) if not word or words.is_word(word) else end
        kept = max(0, end - len(begun))
        self.draft.extend(new[:kept], is_last=is_at_the_end)

        self.tries = 0 if kept else self.tries
        if not is_open:
            self.tries += 1
            word = word if self.tries > self._most_tries else ""
            while not words.begins_a_word(word):
                word = word[:-1]
        self.letters = word if kept else word[len(begun) :]
        return kept


def spelled_pieces(words: WordList, writer: Writer, count: int) -> Iterator[Piece]:
    """`count` samples, one after another, each starting with the prefix."""
    for size in batch_sizes(writer.prompt, count):
        for done in range(0, size, MOST_ROWS):
            yield from _batch(words, writer, min(MOST_ROWS, size - done))


def _batch(words: WordList, writer: Writer, rows: int) -> Iterator[Piece]:
    prompt, encode = writer.prompt, writer.prompt.vocabulary.encode
    state, ids = prompt.start.state.rows(np.zeros(rows, np.intp)), np.full(rows, prompt.start.last)
    live = [Speller(writer, words) for _ in range(rows)]
    waiting, written, refused = deque(one.draft for one in live), 50, 1
    while live:
        # 1. A long block wastes steps after a refused word, and a short one wastes Python's time.
        start_cost = 3 + BLOCK_COST / (len(live) * prompt.cost)
        steps = int(
            np.clip(math.sqrt(2 * start_cost * written / refused), FEWEST_STEPS, MOST_STEPS)
        )
        steps = max(steps, 2 + max(len(one.letters) for one in live))

        # 2. Make each row write its kept letters again, and then one that may follow them.
        noise = writer.sampler.noise((steps, len(live), len(prompt.vocabulary)))
        for row, one in enumerate(live):
            kept = len(one.letters)
            if kept:
                noise[:kept, row] = -np.inf
                noise[np.arange(kept), row, encode(one.letters)] = 0
            elif not one.draft.written:
                noise[0, row, writer.unfit_first] = -np.inf
            if one.tries:
                noise[kept, row, encode(one.banned())] = -np.inf

        # 3. Write on, and take each row back to the start of its first unknown or unfinished word.
        layers, carried, _, hidden = state.slabs.shape
        slabs = np.empty((layers, carried, steps, len(live), hidden), state.slabs.dtype)
        trail = Trail(slabs, np.empty((steps, len(live)), np.intp))
        block = writer.draw(state.copy(), ids, noise, [one.draft.recent for one in live], trail)
        text = prompt.vocabulary.decode(block[1:].T)
        for row, one in enumerate(live):
            kept = one.accept(text[row * steps : (row + 1) * steps])
            _move_on(state, row, trail, block[:kept, row])
            ids[row] = block[kept, row]
            written, refused = written + kept, refused + bool(one.tries)

        going = np.flatnonzero([not one.draft.ending for one in live])
        if len(going) < len(live):
            live, state, ids = [live[row] for row in going], state.rows(going), ids[going]
        with prompt.predictor.workers.paused():
            yield from ready_pieces(waiting)


def _move_on(state: State, row: int, trail: Trail, read: Array) -> None:
    """Give this row the state that it had on the trail, once it had read these ids."""
    if len(read):
        state.slabs[:, :, row] = trail.slabs[:, :, len(read) - 1, row]
        state.contexts[row] = trail.contexts[len(read) - 1, row]
        state.past_ids[row] = np.concatenate([state.past_ids[row], read])[len(read) :]
