"""The losses at the defaults, and of the textbook's recipe.

python benchmarks/quality.py FOLDER [defaults] [cells] [d2l]
"""

import math

from measure import Bench, charrnn, heading, row, run_parts

CORPORA = {
    "timemachine.txt": "",
    "quijote.txt": "",
    "sanguo.txt": "",
    "names.txt": "--lines",
    "smiles.txt": "--lines",
}
D2L = {"gru": "", "lstm": "", "rnn": "--lr 1 --epochs 100"}


class Quality(Bench):
    def defaults(self) -> None:
        self.runs([(self.corpora / name, options) for name, options in CORPORA.items()])

    def cells(self) -> None:
        self.runs([(self.corpora / "tinyshakespeare.txt", f"--cell {c}") for c in D2L], "--adapt")

    def d2l(self) -> None:
        heading("cell", "seconds", "final perplexity", "greedy sample")
        file, greedy = self.corpora / "timemachine.txt", "sample --length 20 --temperature 0 -m"
        for cell, options in D2L.items():
            run = self.train(file, f"--preset d2l --cell {cell} {options}")
            sample = charrnn(greedy, self.model, "--prefix", "it has").out.rstrip("\n")
            row(cell, f"{run.seconds:.0f}", f"{math.exp(run.json['last_val_loss']):.2f}", sample)


if __name__ == "__main__":
    run_parts(Quality, ["defaults", "cells", "d2l"], __doc__, *(f"--cell {c}" for c in D2L))
