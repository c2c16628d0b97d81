"""Whole samples that meet constraints, as likely as if all others had been drawn and thrown away.

Say that "Ann" has a probability of 0.002, "Abe" 0.001, and nothing else meets the constraints. Then
two samples in three should be "Ann". Drawing plain samples and throwing the rest away gives just
that, but takes 333 draws for each. A search finds both names at once, with their probabilities.

1. `steered_samples` draws plain samples, for as long as that is the cheaper way.
2. Otherwise `_search` collects a pool of texts. Each has a weight, which is its probability plus
   that of the texts which the search dropped in its favour.
3. `_draws` takes samples from the pool by weight, until more would show the pool's gaps.
"""

import bisect
import heapq
import itertools
import math
from collections.abc import Iterator

import numpy as np

from charrnn.jobs.write.drafts import Piece, whole_samples
from charrnn.jobs.write.generation import plain_pieces
from charrnn.jobs.write.steering.constraints import Constraints
from charrnn.jobs.write.steering.particles import Ended, Particles
from charrnn.jobs.write.writer import Writer
from charrnn.predict.sampler import Sampler, log_sum
from charrnn.system.errors import UsageError

SEARCH_WORK = 1e10  # multiply-adds in one search, which sets its width
NARROWEST, WIDEST = 256, 4096
SEARCH_COST = 2.0  # in plain samples, for each unit of its width
RESOLUTION = 4  # A search looks at no text lighter than all that it found, over this × its width.
TOLERANCE = 0.03  # the share of a pool's draws that may be unlike independent ones
UNLIKELY = 12  # nats: two independent samples hardly ever share a start that is this improbable


def steered_samples(writer: Writer, constraints: Constraints, count: int) -> Iterator[Piece]:
    """`count` samples, or fewer if they must be unique and no more can be found."""
    prompt, novelty = constraints.prompt, constraints.novelty
    prefix, fewest = prompt.prefix, constraints.fewest_characters()
    wanted, tries, typical, width = count, 8, 1.0, WIDEST
    per_try, per_search = np.inf, float(count)  # how many samples each way has lately given

    def claimed(samples: Iterator[Piece]) -> list[Piece]:
        new = (sample for sample in samples if novelty.claim(sample[len(prefix) :]))
        return list(itertools.islice(new, wanted))

    while wanted:
        if per_try * SEARCH_COST * width >= min(wanted, per_search):
            tries = min(2 * tries, 2 * WIDEST, 16 + int(1.1 * wanted / per_try))
            drawn = list(whole_samples(plain_pieces(writer, tries)))
            found = claimed(constraints.meeting(drawn))
            typical = 1 + sum(map(len, drawn)) / tries - len(prefix)
            affordable = SEARCH_WORK / (max(typical, fewest) * prompt.cost)
            width = int(np.clip(affordable, NARROWEST, WIDEST))
            per_try, per_search = (len(found) + 0.2) / tries, min(per_search, width / 4)
        elif pool := _search(writer, constraints, width, typical):
            draws = _draws(pool, writer.sampler.random, novelty.unique, RESOLUTION * width)
            found = claimed(Piece(prefix + new, new.ending, new.label) for new in draws)
            per_search = max(1, len(found))
        elif wanted < count:
            return
        else:
            raise _none_found(writer, constraints, typical)
        wanted -= len(found)
        with prompt.predictor.workers.paused():
            yield from found


@np.errstate(under="ignore")
def _search(
    writer: Writer,
    constraints: Constraints,
    width: int,
    typical: float,
    is_one_enough: bool = False,
) -> list[Ended]:
    """A pool of texts that meet the constraints. `typical` is the length of a plain sample."""
    particles, pool = Particles(writer, constraints), list[Ended]()
    total = recent = -np.inf  # ln of the weight found: in all, and in the last few steps
    fewest, at_fewest = constraints.fewest_characters(), 0.0
    while True:
        step, floor = particles.beam.step, total - np.log(RESOLUTION * width)
        ended = particles.ended(floor)
        pool += ended
        found = float(log_sum(np.array([one.log_weight for one in ended])))
        total, recent = np.logaddexp(total, found), np.logaddexp(recent - 1, found)

        # The beam narrows when few texts are this long, unless much is still being found. Far
        # beyond any likely length it narrows to nothing, so that a hopeless search ends.
        live = float(log_sum(particles.log_weights))
        at_fewest = live if step <= fewest else at_fewest
        log_share_left = min(0, max(live - at_fewest, recent - total if pool else -np.inf))
        places = min(
            width * min(1, (fewest + 2 * typical + 8) / (step + 1)) ** 4,
            NARROWEST / 4 + 3 * width * np.exp(log_share_left / 2),
        )
        if (pool and is_one_enough) or places < 1 or not particles.advance(int(places), floor):
            return pool


def _draws(
    pool: list[Ended], random: np.random.Generator, unique: bool, most: int
) -> Iterator[Piece]:
    """As many draws as this pool is good for, and at least one.

    Picture plain samples being drawn without end: one of probability p then turns up at random
    times, at the rate p. A text of the pool also stands for some that were dropped, so its *first*
    turn comes sooner, at the rate of its weight. Its later turns come at its own rate, so it is not
    repeated more often than it should be. Once too many such texts have had their turn, the pool
    would favour those that are left.
    """
    # 1. Draw the time of each text's first turn.
    log_weights, log_p = np.array([(one.log_weight, one.log_p) for one in pool]).T
    total = log_sum(log_weights)
    with np.errstate(all="ignore"):
        weights = np.exp(log_weights - total)
        own_share = np.exp(np.minimum(log_p - log_weights, 0)).clip(1e-12, 1 - 1e-12)
        rates = own_share * weights
        times = -np.log1p(-own_share * random.random(len(pool))) / rates
        latest = -np.log1p(-own_share) / rates

    # 2. Find the time at which the pool is used up.
    order = np.argsort(latest)
    used_up = (weights - rates)[order].cumsum() > TOLERANCE
    end = max(times.min(), min(most, latest[order][used_up].min(initial=np.inf)))
    turns = sorted((time, place, True) for place, time in enumerate(times.tolist()) if time <= end)

    # 3. Give the turns before then, in order.
    given, passed_over = list[str](), 0
    while turns and turns[0][0] <= end and passed_over <= TOLERANCE * len(given):
        time, place, is_first = heapq.heappop(turns)
        sample = pool[place].sample
        if is_first and log_p[place] < total - UNLIKELY:
            # Long texts of one search often grew from one start. Only one of those is given.
            start = sample[: math.ceil(len(sample) * (total - UNLIKELY) / log_p[place])]
            at = bisect.bisect_left(given, start)
            if at < len(given) and given[at].startswith(start):
                passed_over += 1
                continue
        bisect.insort(given, sample)
        yield sample
        if not unique:
            heapq.heappush(turns, (time + random.exponential() / rates[place], place, False))


def _none_found(writer: Writer, constraints: Constraints, typical: float) -> UsageError:
    """The error names the first option without which a narrow search finds a sample."""
    prompt, others = constraints.prompt, list(constraints.loosened())
    options = [option for option, _ in reversed(others)]
    trials = [(option, writer, rest) for option, rest in others if option != options[0]]
    _, top_k, top_p = writer.sampler.draw_settings
    cuts = [option for option, value in (("--top-k", top_k), ("--top-p", top_p)) if value]
    if cuts:
        trials.insert(0, (" with ".join(cuts), Writer(prompt, Sampler()), constraints))
    for option, loose_writer, rest in trials:
        if _search(loose_writer, rest, NARROWEST // 4, typical, is_one_enough=True):
            remaining = " and ".join(other for other in options if other != option)
            return UsageError(
                f"{option} rules out every sample that was found for {remaining}. Loosen it."
            )
    stops = ["ends before --stop"] if prompt.longest_stop > 1 else []
    conditions = " and ".join([f"meets {' and '.join(options + cuts)}", *stops])
    return UsageError(f"No sample was found that {conditions}, within --length {prompt.length:,}.")
