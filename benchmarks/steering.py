"""How quick steered sampling is, and how close it comes to drawing samples and throwing most away.

python benchmarks/steering.py names.txt NAMES_MODEL LARGE_TEXT PROSE_MODEL
"""

import re
import sys
from collections import Counter

from measure import charrnn, heading, row

from charrnn import load

PATTERNS = (".*a", ".*ie", "[a-z]{3,7}z", ".*q.*", ".*ov", ".*x.*x.*x", ".*zq.*x", ".*vsky")
PLAIN, STEERED = 3_000_000, 5000
ENOUGH = 2000  # matches among the plain samples, for their lengths to be worth comparing


def total_variation(first: Counter[int], second: Counter[int]) -> float:
    a, b = first.total(), second.total()
    return sum(abs(first[key] / a - second[key] / b) for key in first | second) / 2


def patterns(path: str) -> None:
    model = load(path)
    plain = model.samples(PLAIN, seed=0)
    heading("`--match`", "plain samples that match", "20 unique", "1,000", "total variation")
    for pattern in PATTERNS:
        kept = Counter(len(name) for name in plain if re.fullmatch(pattern, name))
        few = charrnn("sample --seed 1 --count 20 --unique -m", path, "--match", pattern)
        many = charrnn("sample --seed 1 --count 1000 -m", path, "--match", pattern)
        distance = "-"
        if kept.total() >= ENOUGH:
            steered = Counter(map(len, model.samples(STEERED, match=pattern, seed=1)))
            distance = f"{total_variation(kept, steered):.3f}"
        share = f"{kept.total():,} in {PLAIN:,}"
        row(f"`{pattern}`", share, f"{few.seconds:.1f} s", f"{many.seconds:.1f} s", distance)


def files(names: str, names_model: str, text: str, prose_model: str) -> None:
    heading("`sample`", "seconds", "MB")
    for options, model, file in (
        ("--count 1000 --min-distance 2", names_model, names),
        ("--count 20 --min-distance 4", names_model, names),
        ("--length 5000", prose_model, None),
        ("--length 5000 --max-repeat 15", prose_model, None),
        ("--length 5000 --max-copy 20", prose_model, text),
    ):
        against = ("--novel-against", file) if file else ()
        result = charrnn(f"sample --seed 1 {options} -m", model, *against)
        row(f"`{options}`", f"{result.seconds:.1f}", f"{result.megabytes:.0f}")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        raise SystemExit(__doc__)
    files(*sys.argv[1:])  # First, while this process is small: a child starts with its peak size.
    patterns(sys.argv[2])
