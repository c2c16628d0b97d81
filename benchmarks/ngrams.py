"""What n-gram tables and imitation gain.

python benchmarks/ngrams.py FOLDER [quarter] [longer] [trials] [small]
"""

from measure import Bench, heading, row, run_parts, summary

TRIALS = [
    "", "--ngram-order 5", "--ngram-order 12", "--ngram-lr 0.4", "--ngram-lr 2.5",
    "--ngram-decay 0", "--ngram-decay 12",
]  # fmt: skip


class Ngrams(Bench):
    def quarter(self) -> None:
        files = [self.corpora / name for name in ("tinyshakespeare.txt", "quijote.txt")]
        self.runs([(file, how) for file in files for how in ("--ngrams --time 15", "--time 60")])

    def longer(self) -> None:
        file = self.corpora / "tinyshakespeare.txt"
        self.runs([(file, "--ngrams --time 10m"), (file, "--time 10m")])

    def trials(self) -> None:
        file, usual = self.corpora / "quijote.txt", "--ngrams --hidden 96 --steps 2800"
        self.runs([(file, f"{usual} {change}") for change in TRIALS])

    def small(self) -> None:
        heading("text", "6-gram", "--imitation 0", "defaults")
        for name in ("timemachine.txt", "tinyshakespeare.txt", "turgenev.txt"):
            file = self.cut(name, 3_000)
            ngram = self.train(file, "--steps 1").json["baselines"]["ngram"]
            both = ([self.loss(file, o, s) for s in self.seeds] for o in ("--imitation 0", ""))
            row(file.name, f"{ngram:.3f}", *map(summary, both))


if __name__ == "__main__":
    run_parts(Ngrams, ["quarter", "longer", "trials", "small"], __doc__, "--ngrams")
