"""The total weights of ground events, all costed before any is summed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from worldsum.errors import TooLarge
from worldsum.grounding.facts import GroundAtom
from worldsum.inference.lifted.cells import counting_sums, scoring_work
from worldsum.inference.lifted.census import KNOWN, Census
from worldsum.inference.lifted.counting import CountingSum, Work, log_sum
from worldsum.inference.lifted.program import NotLiftable
from worldsum.logic.propositions import Proposition, Test, connect, equivalence, negation, sizes_in
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget, format_bytes, format_seconds

MOST_SPLIT_ATOMS = 64
_GROUP_BYTES = 1000  # of a sum that waits for its turn


def log_totals(
    census: Census, events: Sequence[Proposition], atom_of: Callable[[int], GroundAtom], budget: Budget
) -> Floats:
    """The log weight of each event, but for the program's constant."""
    scoring = scoring_work(census)
    _check_fits(Work(len(events) * scoring.seconds, scoring.memory), budget, "its tables")
    seconds, waiting, terms = 0.0, 0, 0

    def charge(work: Work) -> None:
        nonlocal seconds
        seconds += work.seconds
        what = f"its {min(terms, 1e300):.3g} terms" if terms else "its tables"
        _check_fits(Work(seconds, waiting + work.memory), budget, what)

    sums: list[list[CountingSum]] = []
    for event in events:
        if len(sizes_in(event)) > MOST_SPLIT_ATOMS:
            raise NotLiftable(f"the formulas of the question hold more than {MOST_SPLIT_ATOMS} atoms")
        sums.append([])
        for states in _cases(event):
            case = census.given((atom_of(variable), KNOWN[state]) for variable, state in states.items())
            charge(scoring_work(case))
            for counting in counting_sums(case):
                terms += counting.terms
                waiting += _GROUP_BYTES * (len(case.groups) + 1)
                charge(counting.work())
                sums[-1].append(counting)
    return np.array([log_sum(np.array([counting.log_total() for counting in its_sums])) for its_sums in sums])


def _check_fits(work: Work, budget: Budget, what: str) -> None:
    if work.seconds > budget.seconds:
        needed, allowed = format_seconds(work.seconds), format_seconds(budget.seconds)
    elif not budget.holds(work.memory):
        needed, allowed = format_bytes(budget.needed_for(work.memory)), format_bytes(budget.total_bytes())
    else:
        return
    raise TooLarge(f"lifted inference needs at least {needed} for {what}, and {allowed} is allowed")


def _cases(event: Proposition) -> Iterator[dict[int, bool]]:
    """States for some of its variables that make the event true; no world agrees with two of them."""
    if event is True:
        yield {}
    elif event is not False:
        variable = next(iter(sizes_in(event)))
        for state in (False, True):
            yield from ({variable: state, **rest} for rest in _cases(_assuming(event, variable, state)))


def _assuming(event: Proposition, variable: int, state: bool) -> Proposition:
    if isinstance(event, bool):
        return event
    if isinstance(event, Test):
        return event.allowed[state] if event.variable == variable else event
    parts = [_assuming(part, variable, state) for part in event.parts]
    if event.operator == "xor":
        return equivalence(parts) if len(parts) % 2 else negation(equivalence(parts))
    return connect(event.operator, parts)
