"""What a graph's tables say without any sampling: a world's weight, their spans, and limits on the marginals.

All of it reads the entries as they are stored, since a copy of their logs might not fit the memory.
"""

from __future__ import annotations

import math

import numpy as np

from worldsum.factors.graph import FactorGraph, Scopes
from worldsum.runtime.arrays import Flags, Floats, Ints, States, starts_of
from worldsum.runtime.kernel import floats, inner, kernel, unsigned


def factor_logs(graph: FactorGraph, factors: Ints, world: States) -> Floats:
    """The log in a world of each of the `factors`, and 0 for the others."""
    read = _factor_logs.sized(5 * len(graph.scopes.variables))
    return read(graph.scopes, graph.value_starts, *graph.stored(), factors, world)


def spans(graph: FactorGraph, factors: Ints) -> Floats:
    """For each of the `factors`, how far apart the logs of its entries other than zero lie."""
    return _spans.sized(2 * graph.cells + 20 * len(graph))(graph.value_starts, *graph.stored(), factors)


def chance_limits(graph: FactorGraph, barren: Ints) -> tuple[Floats, Floats]:
    """The least and the greatest chance that each cell can have, whatever states the other variables are in.

    A marginal is a mean of such chances, so it lies between the two for certain.
    """
    first_cells, is_barren = starts_of(graph.sizes), np.bincount(barren, minlength=len(graph)) > 0
    find = _chance_limits.sized(20 * graph.cells + 100 * first_cells[-1])
    return find(graph.scopes, graph.value_starts, *graph.stored(), is_barren, first_cells)


@inner
def log_at(entries: Floats, are_logs: bool, place: int) -> float:
    entry = entries[unsigned(place)]
    return entry if are_logs else math.log(entry) if entry > 0 else -math.inf


@inner
def entry_of(graph: Scopes, first_leg: int, end_leg: int, world: States) -> int:
    """Where a world falls in a table over these legs."""
    entry = 0
    for leg in range(first_leg, end_leg):
        variable = unsigned(graph.variables[unsigned(leg)])
        entry = entry * graph.sizes[variable] + world[variable]
    return entry


@kernel
def _factor_logs(
    graph: Scopes, value_starts: Ints, entries: Floats, are_logs: bool, factors: Ints, world: States
) -> Floats:
    logs = floats(len(value_starts) - 1, 0.0)
    for factor in factors:
        entry = entry_of(graph, graph.starts[factor], graph.starts[factor + 1], world)
        logs[factor] = log_at(entries, are_logs, value_starts[factor] + entry)
    return logs


@kernel
def _spans(value_starts: Ints, entries: Floats, are_logs: bool, factors: Ints) -> Floats:
    spans, zero = floats(len(factors), 0.0), -math.inf if are_logs else 0.0
    for place in range(len(factors)):
        low, high = math.inf, zero
        for entry in entries[value_starts[factors[place]] : value_starts[factors[place] + 1]]:
            low, high = min(low, entry) if entry > zero else low, max(high, entry)
        if high > low:
            spans[place] = high - low if are_logs else math.log(high) - math.log(low)
    return spans


@kernel
def _chance_limits(
    graph: Scopes, value_starts: Ints, entries: Floats, are_logs: bool, is_barren: Flags, first_cells: Ints
) -> tuple[Floats, Floats]:
    """A state is likeliest if each of its factors is at its best for it, and at its worst for the other states."""
    worst, best = floats(first_cells[-1], 0.0), floats(first_cells[-1], 0.0)
    for factor in range(len(is_barren)):
        first, end, stride = graph.starts[factor], graph.starts[factor + 1], 1
        # A barren table bears only on its child, which is its last variable.
        for leg in range(end - 1, end - 2 if is_barren[factor] else first - 1, -1):
            variable = graph.variables[leg]
            size = graph.sizes[variable]
            for state in range(size):
                low = high = value_starts[factor] + state * stride
                for run in range(low, value_starts[factor + 1], size * stride):
                    for place in range(run, run + stride):
                        low = place if entries[unsigned(place)] < entries[unsigned(low)] else low
                        high = place if entries[unsigned(place)] > entries[unsigned(high)] else high
                worst[first_cells[variable] + state] += log_at(entries, are_logs, low)
                best[first_cells[variable] + state] += log_at(entries, are_logs, high)
            stride *= size
    least, greatest = floats(len(worst), 0.0), floats(len(worst), 0.0)
    for variable in range(len(graph.sizes)):
        _find_chances(worst, best, first_cells[variable], first_cells[variable + 1], least)
        _find_chances(best, worst, first_cells[variable], first_cells[variable + 1], greatest)
    return least, greatest


@inner
def _find_chances(own: Floats, others: Floats, first: int, end: int, chances: Floats) -> None:
    """For each cell of one variable, its chance if it has its log in `own` and all the rest have theirs in `others`."""
    before = after = -math.inf
    for cell in range(first, end):
        chances[cell], before = before, np.logaddexp(before, others[cell])
    for cell in range(end - 1, first - 1, -1):
        rest, after = np.logaddexp(chances[cell], after), np.logaddexp(after, others[cell])
        chances[cell] = 1 / (1 + np.exp(rest - own[cell])) if own[cell] > -math.inf else 0.0
