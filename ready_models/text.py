"""From a language's books to the text that its model trains on, and the text that it holds out."""

import re
from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from languages import Language
from renaming import Names
from styles import in_one_form, styled

PASSAGE = 50_000  # characters, on average. Each has one style, and one name for each person.
COPIES = 3  # of each book, all typed differently. A run reads the whole about once.
HELD_OUT_SHARE = 0.01
HELD_OUT_PASSAGE = 20_000


class Book(NamedTuple):
    author: str
    paragraphs: list[str]


def cleaned(book: Book, language: Language) -> Book:
    unfit = re.compile(f"[^ -~“”„«»‘’—{language.letters}]|(?i:{language.slurs})")
    paragraphs = filter(None, map(in_one_form, language.mend(book.paragraphs)))
    return Book(book.author, [one for one in paragraphs if not unfit.search(one)])


def split(books: list[Book]) -> tuple[list[Book], list[Book]]:
    """Returns the books to train on, and those held out: all by the authors who wrote least."""
    sizes = Counter[str]()
    for book in books:
        sizes[book.author] += sum(map(len, book.paragraphs))
    held_out, room = set[str](), HELD_OUT_SHARE * sizes.total()
    for author, size in reversed(sizes.most_common()):
        room -= size
        if size and (room > 0 or not held_out):
            held_out.add(author)
    training = [book for book in books if book.author not in held_out]
    return training, [book for book in books if book.author in held_out]


def training_text(books: list[Book], language: Language) -> Iterator[str]:
    random = Random(0)
    names = Names(("\n".join(book.paragraphs) for book in books), language.kinds_of_name)
    for _ in range(COPIES):
        passages = [one for book in books for one in _passages(book, PASSAGE, random)]
        random.shuffle(passages)
        for passage in passages:
            yield styled(names.renamed(passage, random), language.numerals, random)


def held_out_text(books: list[Book], language: Language) -> Iterator[str]:
    random = Random(1)
    for book in books:
        for passage in list(_passages(book, HELD_OUT_PASSAGE, random))[:2]:
            yield styled(passage, language.numerals, random)


def _passages(book: Book, mean: int, random: Random) -> Iterator[list[str]]:
    passage: list[str] = []
    room = random.uniform(0.25, 1.75) * mean
    for paragraph in book.paragraphs:
        passage.append(paragraph)
        room -= len(paragraph)
        if room < 0:
            yield passage
            passage, room = [], random.uniform(0.25, 1.75) * mean
    if passage:
        yield passage
