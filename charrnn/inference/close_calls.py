"""The network settles the close calls of the bag of n-grams.

Say the bag gives "Marten" 0.45 for Dutch and 0.40 for English: a lead of ln(0.45 / 0.40) = 0.12.
The network finds the name 2 nats likelier under English. At a weight of 0.3, the lead becomes
0.12 − 0.3 × 2 = −0.48, and the two labels share their 0.85 anew, as 0.32 and 0.53.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.bag.bag import Bag
from charrnn.bag.fitting import scored_part
from charrnn.inference.calibration import OVERHEAD
from charrnn.inference.scoring import Scorer
from charrnn.network.checkpoint import Checkpoint, checking
from charrnn.system.arrays import Array
from charrnn.text.corpus import Corpus

LONGEST = 32  # characters. A longer text has n-grams enough, and the network adds little to them.
WIDEST_LEAD = 2.0  # The network seldom overturns a larger one.
# The network is slower than the bag. So it reads only as many texts as cost this much on average,
# in multiply-adds a character and label.
WORK = 10_000

CASES = ("mixed", "lower", "upper", "none")
USUAL_CASE = 0.1  # The network knows a letter case if this fraction of the examples has it.
WEIGHTS = np.arange(21) / 20
USUAL_WEIGHT, WEIGHT_PRIOR = 0.25, 10.0  # A few held-out examples cannot move far from it.


def case_of(text: str) -> str:
    if text == text.lower():
        return "none" if text == text.upper() else "lower"
    return "upper" if text == text.upper() else "mixed"


class CloseCalls(NamedTuple):
    """Which texts the network reads, and how much it counts."""

    weight: float = 0.0
    lead: float = 0.0  # A smaller lead than this is a close call.
    # It reads letters as they are written, so it is kept from capitals if it has seen few.
    cases: Sequence[str] = ()

    @classmethod
    def of(cls, saved: Checkpoint) -> Self:
        """There are none until a run has ended."""
        with checking(saved.path):
            self = cls(**(saved.calibration or {}).get("close_calls") or {})
            if not (0 <= self.weight <= 1 and self.lead >= 0 and set(self.cases) <= set(CASES)):
                raise ValueError("its calibration holds an impossible value")
        return self

    def among(self, texts: Sequence[str], leads: Array) -> Array:
        """The places of the close calls."""
        places = np.flatnonzero(leads < self.lead).tolist()
        short = (at for at in places if len(texts[at]) <= LONGEST)
        return np.array([at for at in short if case_of(texts[at]) in self.cases], np.intp)


def network_leads(scorer: Scorer, texts: Sequence[str], pairs: Array) -> Array:
    """ln P(text | first label) − ln P(text | second label), for `pairs` (text, 2) of labels."""
    nats = scorer.under_labels(texts, pairs)[:, :, 2]
    return nats[:, 1] - nats[:, 0]


def settle(probabilities: Array, rows: Array, pairs: Array, leads: Array) -> None:
    """Each pair of columns in these rows shares its probability, so as to have this lead."""
    places = rows[:, None], pairs
    shares = np.exp(-np.logaddexp(0, leads[:, None] * (-1, 1)))
    probabilities[places] = probabilities[places].sum(axis=1, keepdims=True) * shares


def fit_close_calls(scorer: Scorer, bag: Bag, corpus: Corpus) -> CloseCalls:
    """The weight is that which makes the true labels of the held-out examples likeliest."""
    spans = corpus.held_out[scored_part(len(corpus.held_out))]
    if spans.labels is None or len(np.unique(corpus.examples.labels)) < len(bag.counts):  # type: ignore[arg-type]
        return CloseCalls()
    texts, leads = corpus.texts(spans), bag.held_out.lead
    counts = Counter(map(case_of, texts))
    cases = sorted(case for case, count in counts.items() if count >= USUAL_CASE * len(texts))
    calls = CloseCalls(0, WIDEST_LEAD, cases).among(texts, leads[: len(texts)])
    if not len(calls):
        return CloseCalls()

    pairs = bag.held_out.pairs(calls)
    true = spans.labels[calls]
    signs = np.select([true == pairs[:, 0], true == pairs[:, 1]], [1, -1], default=0)
    second_opinion = network_leads(scorer, [texts[at] for at in calls], pairs)
    costs = np.logaddexp(0, -signs * (leads[calls] + WEIGHTS[:, None] * second_opinion)).sum(axis=1)
    weight = float(WEIGHTS[np.argmin(costs + WEIGHT_PRIOR * (WEIGHTS - USUAL_WEIGHT) ** 2)])
    fraction = WORK / (OVERHEAD + scorer.predictor.saved.weights.config.count())
    lead = min(WIDEST_LEAD, float(np.quantile(leads, fraction)))
    return CloseCalls(weight, lead, cases) if weight else CloseCalls()
