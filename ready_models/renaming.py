"""Giving the people of each passage other names.

A network that meets Mr. Dombey on every page learns his name by heart. If he is someone else in
each passage, it must find the name by looking back, which also works for a user's own names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from random import Random

NAME = re.compile(r"\b[A-ZÁÉÍÓÚ][a-záéíóúñü]{2,}\b")
WIDESPREAD = 0.3  # A word in this share of the books, such as London or Monday, is the language's.
FEWEST_USES = 12  # A rarer name is hardly learned, and its kind is unclear.


class Names:
    """The names of some books, sorted by what they can stand for."""

    def __init__(self, books: Iterable[str], kinds: dict[str, str]) -> None:
        """`kinds` has a pattern with NAME in it for each kind. A "noun" is never renamed."""
        books, in_books, words = list(books), Counter[str](), Counter[str]()
        votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for book in books:
            in_books.update(set(NAME.findall(book)))
            words.update(re.findall(r"\w+", book))
            for kind, pattern in kinds.items():
                for name in re.findall(pattern.replace("NAME", f"({NAME.pattern})"), book):
                    votes[name][kind] += 1

        self._kind: dict[str, str] = {}
        self._of_kind: defaultdict[str, list[str]] = defaultdict(list)
        for name, counts in sorted(votes.items()):
            is_a_word = words[name.lower()] > max(3, words[name] / 20)
            is_someone = words[name] >= FEWEST_USES and counts.total() >= FEWEST_USES / 3
            if is_someone and not is_a_word and in_books[name] < WIDESPREAD * len(books):
                [(kind, _)] = counts.most_common(1)
                if kind != "noun":
                    self._kind[name] = kind
                    self._of_kind[kind].append(name)

    def renamed(self, paragraphs: list[str], random: Random) -> list[str]:
        others: dict[str, str] = {}

        def other(found: re.Match[str]) -> str:
            name = found[0]
            if name in self._kind and name not in others:
                others[name] = random.choice(self._of_kind[self._kind[name]])
            return others.get(name, name)

        return [NAME.sub(other, paragraph) for paragraph in paragraphs]
