"""How time and memory grow with the model, the batch and the file.

python benchmarks/scale.py [shapes] [files] [tables]
"""

import functools
import gc
import sys
import tempfile
import timeit
from pathlib import Path

from measure import charrnn, heading, row

from charrnn.corpus.loading import load_corpus
from charrnn.files.reading import Reader
from charrnn.files.text_options import TextOptions

STORIES = Path(__file__).parent.parent / "corpora" / "stories.txt"
USUAL = {"batch": 32, "seq-len": 64, "hidden": 256}
SHORT = "--dropout 0 --val-fraction 0 --backend compiled --json --force"


def shapes(scratch: Path) -> None:
    heading("GRU", "ms a step", "over the usual", "peak MB")
    usual = None
    for key, factor in [("batch", 1), *((key, n) for key in USUAL for n in (2, 4, 10))]:
        sizes = USUAL | {key: USUAL[key] * factor}
        options = " ".join(f"--{name} {size}" for name, size in sizes.items())
        steps = max(8, 200 // factor ** (2 if key == "hidden" else 1))
        run = charrnn(f"train {options} --steps {steps} {SHORT} --out", scratch / "m", STORIES)
        step = 1000 * sizes["batch"] * sizes["seq-len"] / run.json["chars_per_second"]
        usual = usual or step
        name = f"`--{key} {sizes[key]}` ({factor}×)" if factor > 1 else "256 units, batch 32 × 64"
        row(name, f"{step:,.0f}", f"{step / usual:.1f}×", f"{run.megabytes:,.0f}")


def files(scratch: Path) -> None:
    heading("file", "seconds to a first step and save", "peak MB", "score: seconds", "peak MB")
    text, file, model = STORIES.read_bytes(), scratch / "large.txt", scratch / "m"
    for megabytes in (30, 300, 1000):
        with file.open("wb") as out:
            out.writelines([text] * (megabytes * 10**6 // len(text)))
        runs = [charrnn(f"train --hidden 256 --steps 1 {SHORT} --out", model, file)]
        if megabytes < 1000:
            charrnn(f"train --hidden 4 --steps 1 {SHORT} --out", model, STORIES)
            runs.append(charrnn("score --window 256 -m", model, file))
        cells = [f"{x:,.1f}" if x < 100 else f"{x:,.0f}" for r in runs for x in r[1:]]
        row(f"{megabytes:,} MB", *cells, *[""] * (4 - len(cells)))


def tables(scratch: Path) -> None:
    heading("table", "MB a second")
    header, _, rows = (STORIES.parent / "towns.csv").read_bytes().partition(b"\n")
    (file := scratch / "large.csv").write_bytes(header + b"\n" + rows * (10**7 // len(rows)))
    reader = Reader(column="town", label_column="country", in_memory=True)
    read = functools.partial(load_corpus, [str(file)], TextOptions("lines"), reader, 0.1)
    row("towns.csv, repeated", f"{10 / min(timeit.repeat(read, gc.enable, number=1)):.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ("shapes", "files", "tables"):
            {"shapes": shapes, "files": files, "tables": tables}[part](Path(folder))
