"""The words of --words-from. A word is a run of letters, and letter case does not count."""

import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from charrnn.files.decoding import is_mark
from charrnn.jobs.write.steering.bans import folded
from charrnn.predict.prompt import Prompt
from charrnn.system.errors import UsageError
from charrnn.system.limits import require_memory

LONGEST_WORD = 100  # A longer run of letters is from a language that has no spaces.
WORD_BYTES = 150
LAST_CHARACTER = chr(0x10FFFF)


def _word_pattern(characters: Iterable[str]) -> re.Pattern[str]:
    """It finds the words of a text that has only these characters. Marks count as letters."""
    letters = "".join(char for char in set(characters) if char.isalpha() or is_mark(char))
    return re.compile(f"[{letters}]+" if letters else "(?!)")


def words_of(chunks: Iterable[str]) -> set[str]:
    """The distinct words of a text, in one letter case."""
    words, unfinished = set[str](), ""
    for chunk in itertools.chain(chunks, " "):
        text = unfinished + folded(chunk)
        found = _word_pattern(text).findall(text)
        unfinished = found.pop() if found and text.endswith(found[-1]) else ""
        unfinished = unfinished[: LONGEST_WORD + 1]
        words.update(found)
        require_memory(WORD_BYTES * len(words), "--words-from", "Give it fewer words.")
    return words


class WordList:
    """The words are kept in order. So those that start alike stand together, as in a trie."""

    def __init__(self, words: Iterable[str], prompt: Prompt) -> None:
        """`words` are from `words_of`. Those of the prefix join them."""
        prefix, vocabulary = prompt.prefix, prompt.vocabulary
        self.pattern = _word_pattern(vocabulary.characters + prefix)
        self._letters = defaultdict[str, list[str]](list)  # by the start of their folded form
        for letter in filter(self.pattern.match, vocabulary.characters):
            self._letters[folded(letter)[0]].append(letter)
        alphabet = "".join(map(folded, itertools.chain(*self._letters.values())))
        can_spell = re.compile(f"[{alphabet} ]{{1,{LONGEST_WORD}}}").fullmatch
        self._sorted = sorted(filter(can_spell, words))
        if not self._sorted:
            raise UsageError("--words-from has no word that this model's letters can spell.")
        self._sorted = sorted([*self._sorted, *filter(can_spell, words_of([prefix]))])
        self._characters = vocabulary.characters
        self.others = self.pattern.sub("", vocabulary.characters)
        self.begun = self.last_letters(prompt.own_prefix)  # A sample may go on with this word.
        self.is_word = functools.lru_cache(1 << 16)(self._is_word)
        self.banned_after = functools.lru_cache(1 << 12)(self._banned_after)

    def __len__(self) -> int:
        return len(self._sorted)

    def last_letters(self, text: str) -> str:
        """The word that `text` ends in, as far as it has got."""
        found = self.pattern.match(text[: -LONGEST_WORD - 2 : -1])
        return found[0][::-1] if found else ""

    def unfinished(self, new_text: str) -> str:
        """The letters at the end of a sample's new text, unless they are a whole word."""
        letters = self.last_letters(self.begun + new_text[-LONGEST_WORD:])
        return "" if not letters or self.is_word(letters) else letters

    def __call__(self, texts: Sequence[str]) -> list[str]:
        """For each new text, the characters that may not come next."""
        tails = (self.begun + text[-LONGEST_WORD - 1 :] for text in texts)
        return [self.banned_after(self.last_letters(tail)) for tail in tails]

    def begins_a_word(self, letters: str) -> bool:
        start = folded(letters)
        return self._first_from(start).startswith(start) or letters == self.begun

    def _is_word(self, letters: str) -> bool:
        word = folded(letters)
        return self._first_from(word) == word or letters == self.begun

    def _first_from(self, start: str) -> str:
        at = bisect.bisect_left(self._sorted, start)
        return self._sorted[at] if at < len(self._sorted) else ""

    def _banned_after(self, letters: str) -> str:
        start = folded(letters)
        allowed = set(self.others if not letters or self.is_word(letters) else "")
        word = self._first_from(start + "\0")
        while word and word.startswith(start):  # One pass for each letter that goes on.
            following = word[len(start)]
            allowed.update(
                letter
                for letter in self._letters[following]
                if self.begins_a_word(letters + letter)
            )
            word = self._first_from(start + following + LAST_CHARACTER)
        return "".join([char for char in self._characters if char not in allowed])
