"""Rebuild a ready model from its public sources.

    python ready_models/make.py english WORK_FOLDER

It fetches the novels, makes the text, trains, and writes the model into charrnn/ready/. Each stage
leaves its result in the work folder, so after an interruption the same command goes on.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from languages import LANGUAGES, Language
from sources import fetch, read_books
from text import cleaned, held_out_text, split, training_text

import charrnn
from charrnn import ready
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.checkpoint.log import new_id
from charrnn.checkpoint.records import without_record
from charrnn.checkpoint.saving import serialize

# docs/ready.md says how these were chosen.
SETTINGS: dict[str, Any] = {
    "layers": 2,
    "ngrams": True,
    "ngram_order": 6,
    "ngram_rows": 125_000,
    "ngram_decay": 2,
    "lookback": 32_768,
    "batch": 48,
    "seq_len": 96,
    "lr": 0.0025,
    "weight_decay": 0.08,
    "dropout": 0,
    "save_every": "5m",
    "seed": 1,
}


def make_texts(language: Language, novels: Path, text: Path, held_out: Path) -> None:
    if not novels.exists():
        fetch(language, novels)
    training, others = split([cleaned(book, language) for book in read_books(language, novels)])
    _write(held_out, held_out_text(others, language))
    _write(text, training_text(training, language))


def _write(path: Path, passages: Iterable[str]) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("w", encoding="utf-8") as file:
        file.writelines(passages)
    partial.replace(path)


def pack(run: Path, out: Path) -> None:
    """Write the best weights in eight bits, with no training state and no private record."""
    saved = load_checkpoint(run)
    assert saved.log
    log = replace(without_record(saved.log), id=new_id())
    out.write_bytes(serialize(saved._replace(log=log, state=None), in_eight_bits=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=LANGUAGES)
    parser.add_argument("work", type=Path, help="a folder for the novels, the text and the run")
    arguments = parser.parse_args()
    name, work, language = arguments.name, arguments.work, LANGUAGES[arguments.name]

    text, held_out = work / f"{name}-novels.txt", work / f"{name}-held-out.txt"
    if not text.exists():
        make_texts(language, work / name, text, held_out)

    run = work / f"{name}-run.safetensors"
    if run.exists():
        charrnn.train(resume=run, progress=True)
    else:
        settings = SETTINGS | language.settings
        charrnn.train(text, val_file=held_out, out=run, progress=True, **settings)
    pack(run, ready.file_of(name))


if __name__ == "__main__":
    main()
