"""Expectation-maximisation: counts that rows with gaps are expected to have, then tables from those counts."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from worldsum.errors import ImpossibleEvidence
from worldsum.formats.files import note
from worldsum.inference.exact.gradients import ReversePass
from worldsum.learning.settings import Settings
from worldsum.learning.tables import Tables
from worldsum.learning.tally import Tally
from worldsum.runtime.arrays import Floats
from worldsum.runtime.progress import report

_ITERATIONS, _RESTARTS = 1000, 4
_USUAL_PASSES = 20
_LEAP_GROWTH = 4.0


class Point(NamedTuple):
    """Some numbers for the tables, how good they are, and the numbers that one step of EM makes of them."""

    values: Floats
    log_likelihood: float
    objective: float
    following: Floats


class Climb(NamedTuple):
    end: Point
    history: tuple[float, ...]
    converged: bool


def best_tables(tables: Tables, tally: Tally, settings: Settings, has_hidden: bool) -> Climb:
    """With no gaps, the counts give them at once. Raises a bare ImpossibleEvidence if the zeros rule out a row."""
    iterations = _ITERATIONS if settings.iterations is None else settings.iterations
    restarts = _RESTARTS * has_hidden if settings.restarts is None else settings.restarts
    objective = _Objective(tables, tally, settings, min(iterations + 1, _USUAL_PASSES) * (restarts + 1))
    first = objective.at(tables.graph.values if tally.gaps else tables.normalised(tally.counts + settings.prior))
    if first.log_likelihood == -math.inf:
        raise ImpossibleEvidence
    if tally.gaps is None:
        return Climb(first, (first.objective,), True)
    random, least_gain = np.random.default_rng(settings.budget.seed), settings.tolerance * tally.weight
    best = objective.climb(first, iterations, least_gain, "EM")
    for restart in range(restarts):
        start = objective.at(tables.normalised(random.exponential(size=tables.graph.cells)))
        other = objective.climb(start, iterations, least_gain, f"EM, restart {restart + 1} of {restarts}")
        # A hidden variable keeps the meaning that the user gave its states, unless another fit is really better.
        best = other if other.end.objective > best.end.objective + 100 * least_gain else best
    if not best.converged and settings.iterations is None:
        note(f"EM did not converge in {iterations:,} iterations; raise `iterations`")
    return best


class _Objective:
    """The log-likelihood of the rows, and of `prior` more cases of each free entry. It is run about `passes` times."""

    def __init__(self, tables: Tables, tally: Tally, settings: Settings, passes: int) -> None:
        self._tables, self._counts, self._prior = tables, tally.counts, settings.prior * tables.free
        self._reverse = None
        if tally.gaps:
            findings, self._weights = tally.gaps
            self._reverse = ReversePass(
                tables.graph, findings, settings.budget, self._weights, passes, drop_barren=True
            )

    def at(self, values: Floats) -> Point:
        counts, log_likelihood = self._counts + self._prior, _weighted_logs(self._counts, values)
        if self._reverse:
            log_totals, expected = self._reverse.counts(self._tables.with_values(values))
            counts += expected
            log_likelihood += float((self._weights * log_totals).sum())
        objective = log_likelihood + _weighted_logs(self._prior, values)
        return Point(values, log_likelihood, objective, self._tables.normalised(counts))

    def climb(self, point: Point, iterations: int, least_gain: float, activity: str) -> Climb:
        """Every two steps are followed by a leap."""
        history, longest = [point.objective], 1.0
        while len(history) <= iterations:
            report(activity, len(history))
            before, point = point, self.at(point.following)
            history.append(point.objective)
            if len(history) > 2 and history[-1] - history[-3] <= least_gain:
                return Climb(point, tuple(history), True)
            if len(history) % 2 == 0 and len(history) <= iterations:
                point, longest = self._leap(before, point, longest)
                history.append(point.objective)
        return Climb(point, tuple(history), False)

    def _leap(self, before: Point, point: Point, longest: float) -> tuple[Point, float]:
        """Along the curve of the last two steps (SQUAREM), or a plain step if that loses. Also the next limit."""
        # Square roots keep every entry positive, however far the leap goes.
        first, second, third = np.sqrt([before.values, point.values, point.following])
        step, bend = second - first, third - 2 * second + first
        length = min(max(math.sqrt((step**2).sum() / ((bend**2).sum() or math.inf)), 1.0), longest)
        if length == 1:
            return self.at(point.following), max(longest, _LEAP_GROWTH)
        leap = self.at(self._tables.normalised((first + 2 * length * step + length**2 * bend) ** 2))
        if leap.objective >= point.objective:
            return leap, max(longest, length * _LEAP_GROWTH)
        return self.at(point.following), max(length / _LEAP_GROWTH, 1.0)


def _weighted_logs(counts: Floats, values: Floats) -> float:
    used = counts > 0
    with np.errstate(divide="ignore"):
        return float((counts[used] * np.log(values[used])).sum())
