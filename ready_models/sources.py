"""Fetching the novels, and keeping each as AUTHOR-NUMBER or NUMBER-AUTHOR in a .txt.xz file.

Such a file has a blank line between paragraphs, and no line break inside one.
"""

import lzma
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from languages import Language
from text import Book

HOST = "https://github.com"
TEI = "{http://www.tei-c.org/ns/1.0}"
PARAGRAPHS = {f"{TEI}p", f"{TEI}l", f"{TEI}head"}


def fetch(language: Language, folder: Path) -> None:
    """Fill `folder`, which must not exist yet. It appears only when it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        clone, books = Path(temporary, "clone"), Path(temporary, "books")
        subprocess.run(["git", "clone", "-qn", f"{HOST}/{language.repository}", clone], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "-q", language.commit], check=True)
        books.mkdir()
        for number, path in enumerate(sorted(clone.glob(language.files))):
            if path.suffix == ".xml":
                name = path.stem.replace("_", "-")
                [body] = ElementTree.parse(path).iter(f"{TEI}body")
                paragraphs = list(_paragraphs(body))
            else:
                name = f"{path.parent.name}-{number:03}"
                paragraphs = path.read_text("utf-8").splitlines()
            text = "\n\n".join(" ".join(one.split()) for one in paragraphs if one.strip())
            (books / f"{name}.txt.xz").write_bytes(lzma.compress(text.encode()))
        books.rename(folder)


def read_books(language: Language, folder: Path) -> Iterator[Book]:
    for path in sorted(folder.glob("*.txt.xz")):
        author = re.sub(r"^\w+\d-|-\d+$", "", path.name.removesuffix(".txt.xz"))
        if not any(name in author for name in language.test_authors):
            yield Book(author, lzma.decompress(path.read_bytes()).decode().split("\n\n"))


def _paragraphs(element: ElementTree.Element) -> Iterator[str]:
    if element.tag in PARAGRAPHS:
        yield "".join(element.itertext())
    else:
        for child in element:
            yield from _paragraphs(child)
