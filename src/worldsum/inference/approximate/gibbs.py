"""Gibbs sweeps: each variable in turn is drawn given all the others."""

from __future__ import annotations

import math

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.approximate.wide import Uses, Wide
from worldsum.runtime.arrays import Floats, Ints, States
from worldsum.runtime.kernel import floats, inner, kernel, room_for, unsigned
from worldsum.runtime.tasks import checkpoint

_TURN = 4e7
_NO_TALLY = np.zeros(0)


def sample(
    wide: Wide, worlds: States, weights: Floats, sweeps: int, random: np.random.Generator, tally: Floats
) -> None:
    """Move each possible world on, adding its weight to `tally` at each sweep, spread as each draw's chances."""
    turn = max(1, int(_TURN / wide.sweep_work))
    for first in range(0, len(worlds), turn):
        some = slice(first, first + turn)
        step = max(4, turn // len(worlds[some]))
        for done in range(0, sweeps, step):
            _call(wide, worlds[some], weights[some], np.ones(min(step, sweeps - done) + 1), -math.inf, random, tally)


def anneal(wide: Wide, world: States, coldest: float, sweeps: int, random: np.random.Generator) -> float:
    """Cool a uniformly random world to the inverse temperature `coldest`, with zeros as large penalties.

    Returns the log of its importance weight: at `coldest` 1, its mean over possible worlds is Z.
    """
    largest = max(float(wide.spans.max(initial=0.0)), 0.1)
    penalty = 1.5 * largest + 3 + math.log(len(wide.graph))
    hottest = min(0.05 / (penalty if wide.has_zeros else largest), 0.01 * coldest)
    ramp = np.linspace(0, 1, sweeps + 1)
    betas = (
        hottest * ((coldest / hottest + 1) ** ramp - 1) if coldest * largest > 3 or wide.has_zeros else coldest * ramp
    )
    world[:] = random.integers(wide.graph.sizes)
    log_weight = float(np.log(wide.graph.sizes[wide.variables]).sum())
    step = max(4, int(_TURN / wide.sweep_work))
    for done in range(0, sweeps, step):
        log_weight += _call(wide, world[None], np.ones(1), betas[done : done + step + 1], -penalty, random, _NO_TALLY)
    return log_weight if not wide.has_zeros or wide.log_weight(world) > -math.inf else -math.inf


def _call(
    wide: Wide, worlds: States, weights: Floats, betas: Floats, floor: float, random: np.random.Generator, tally: Floats
) -> float:
    checkpoint()
    graph = wide.graph
    return _sweep.sized(wide.sweep_work * len(worlds) * len(betas))(
        graph.scopes, graph.value_starts, graph.log_values, wide.uses, wide.core, wide.variables, wide.barren,
        wide.first_cells, worlds, weights, betas, floor, random, tally,
    )  # fmt: skip


@kernel
def _sweep(
    graph: Scopes, value_starts: Ints, logs: Floats, uses: Uses, core: Ints, variables: Ints, barren: Ints,
    first_cells: Ints, worlds: States, weights: Floats, betas: Floats, floor: float, random: np.random.Generator,
    tally: Floats,
) -> float:  # fmt: skip
    """A sweep at each of `betas` but the first, with no log below `floor`. Returns the annealing's log weight."""
    sizes, starts, legs = graph
    use_starts, use_factors, use_strides = uses
    entries = room_for(len(value_starts))
    scores, chances = floats(sizes.max(), 0.0), floats(sizes.max(), 0.0)
    log_weight = 0.0
    for row in range(len(worlds)):
        energy = 0.0
        for factor in core:
            entries[factor] = value_starts[factor] + _entry(
                sizes, legs, starts[factor], starts[factor + 1], worlds, row
            )
            energy += max(logs[entries[factor]], floor)
        for sweep in range(1, len(betas)):
            log_weight += (betas[sweep] - betas[sweep - 1]) * energy
            for variable in variables:
                size, old = sizes[variable], worlds[row, variable]
                for state in range(size):
                    score = 0.0
                    for use in range(use_starts[variable], use_starts[variable + 1]):
                        entry = (
                            entries[unsigned(use_factors[unsigned(use)])] + (state - old) * use_strides[unsigned(use)]
                        )
                        score += max(logs[unsigned(entry)], floor)
                    scores[state] = score
                new, total = draw_state(scores, size, betas[sweep], random.random(), chances)
                for state in range(size if len(tally) else 0):
                    tally[unsigned(first_cells[variable] + state)] += weights[row] * chances[state] / total
                if new != old:
                    worlds[row, variable] = new
                    energy += scores[new] - scores[old]
                    for use in range(use_starts[variable], use_starts[variable + 1]):
                        entries[unsigned(use_factors[unsigned(use)])] += (new - old) * use_strides[unsigned(use)]
            for factor in barren[: len(barren) if len(tally) else 0]:
                child = legs[starts[factor + 1] - 1]
                first = value_starts[factor] + sizes[child] * _entry(
                    sizes, legs, starts[factor], starts[factor + 1] - 1, worlds, row
                )
                for state in range(sizes[child]):
                    scores[state] = logs[first + state]
                worlds[row, child], total = draw_state(scores, sizes[child], 1.0, random.random(), chances)
                for state in range(sizes[child]):
                    tally[first_cells[child] + state] += weights[row] * chances[state] / total
    return log_weight


@inner
def _entry(sizes: Ints, legs: Ints, start: int, end: int, worlds: States, row: int) -> int:
    entry = 0
    for leg in range(start, end):
        entry = entry * sizes[unsigned(legs[unsigned(leg)])] + worlds[row, unsigned(legs[unsigned(leg)])]
    return entry


@inner
def draw_state(scores: Floats, size: int, beta: float, uniform: float, chances: Floats) -> tuple[int, float]:
    """A state drawn in proportion to exp(beta * score). Also the sum of `chances`, of which the largest is 1."""
    peak = -math.inf
    for state in range(size):
        peak = max(peak, scores[state])
    total = 0.0
    for state in range(size):
        chances[state] = 1.0 if scores[state] == peak else math.exp(beta * (scores[state] - peak))
        total += chances[state]
    left, state = uniform * total - chances[0], 0
    while state < size - 1 and left >= 0:
        state += 1
        left -= chances[state]
    while chances[state] == 0:  # rounding ran past the last possible state
        state -= 1
    return state, total
