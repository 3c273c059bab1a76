"""Importance sampling with resampling: many worlds are drawn together, and heavy ones replace light ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from worldsum.inference.approximate.bounds import Relaxation, message_of
from worldsum.inference.approximate.buckets import Buckets
from worldsum.inference.approximate.gibbs import cool, cooling, draw_state
from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import Floats, Ints, States
from worldsum.runtime.kernel import floats, kernel, room_for, unsigned
from worldsum.runtime.tasks import checkpoint

_TURN = 5e7
_EVEN = 0.6  # the share of the particles that their weights must be worth


class Particles(NamedTuple):
    log_z: float  # exp of this is an unbiased estimate of Z
    worlds: States  # a row for each that is possible
    weights: Floats  # summing to 1
    independent: float  # how many unrelated worlds they are worth


def particle_work(buckets: Buckets) -> float:
    """Operations for one world."""
    sizes = buckets.tables.sizes[buckets.order]
    legs = len(buckets.tables.variables) - buckets.tables.starts[-len(buckets.cell_starts)]
    return float(2 * legs + sizes @ (14 + 3 * np.diff(buckets.first_buckets)) + 30 * len(sizes) + 20)


def guided_particles(relaxation: Relaxation, count: int, random: np.random.Generator, greed: float = 1.0) -> Particles:
    """Draw a variable at a time. Mini-buckets look ahead to the others, so the weights mend only their splits.

    With `greed` above 1, all weights are raised to that power, which favours the heaviest worlds.
    """
    buckets = relaxation.buckets
    states = np.zeros((len(buckets.tables.sizes), count), np.int32)
    population = _Population(count, relaxation.total)
    turn, work = len(buckets.order), particle_work(buckets) * count
    while turn > 0 and population.is_alive:
        checkpoint()
        stop = max(0, turn - math.ceil(len(buckets.order) * _TURN / work))
        turn = _advance.sized(min(work, _TURN))(
            buckets, relaxation.cells, turn, stop, states, population.log_weights, float(greed), random
        )
        if turn > 0 and (chosen := population.survivors(random)) is not None:
            states[buckets.order[turn:]] = states[buckets.order[turn:]].take(chosen, axis=1)
    return population.particles(states.T)


def annealed_particles(wide: Wide, count: int, sweeps: int, random: np.random.Generator) -> Particles:
    """Start from uniformly random worlds, and cool them together."""
    worlds = random.integers(wide.graph.sizes, size=(count, len(wide.graph.sizes)), dtype=np.int32)
    population = _Population(count, float(np.log(wide.graph.sizes[wide.free]).sum()))
    betas, step = cooling(wide, 1.0, sweeps), max(2, sweeps // 60) if count > 1 else sweeps
    for done in range(0, sweeps, step):
        if (chosen := population.survivors(random)) is not None:
            worlds = worlds[chosen]
        cool(wide, worlds, population.log_weights, betas[done : done + step + 1], random)
    if wide.has_zeros:
        population.log_weights[[wide.log_weight(world) == -math.inf for world in worlds]] = -math.inf
    return population.particles(worlds)


class _Population:
    def __init__(self, count: int, log_z: float) -> None:
        self.log_weights, self._ancestors, self._log_z = np.zeros(count), np.arange(count), log_z

    @property
    def is_alive(self) -> bool:
        return bool(self.log_weights.max() + self._log_z > -math.inf)

    def survivors(self, random: np.random.Generator) -> Ints | None:
        """If the weights have grown uneven, the particles that are to go on, with equal weights."""
        if not self.is_alive:
            return None
        log_z, weights = self._weighed()
        if len(weights) * (weights**2).sum() * _EVEN < 1:
            return None
        chosen = resample(weights, len(weights), random)
        self.log_weights[:], self._ancestors, self._log_z = 0.0, self._ancestors[chosen], log_z
        return chosen

    def particles(self, worlds: States) -> Particles:
        if not self.is_alive:
            return Particles(-math.inf, worlds[:0].copy(), np.zeros(0), 0.0)
        log_z, weights = self._weighed()
        independent = 1 / float((np.bincount(self._ancestors, weights) ** 2).sum())
        return Particles(log_z, worlds[weights > 0].copy(), weights[weights > 0], independent)

    def _weighed(self) -> tuple[float, Floats]:
        peak = float(self.log_weights.max())
        weights = np.exp(self.log_weights - peak)
        return self._log_z + peak + math.log(weights.mean()), weights / weights.sum()


def resample(weights: Floats, count: int, random: np.random.Generator) -> Ints:
    """Indices in proportion to the weights, at even spacing, which adds less noise than independent draws."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + 1 - random.random()) / count * cumulative[-1])


@kernel
def _advance(
    buckets: Buckets,
    cells: Floats,
    turn: int,
    stop: int,
    states: States,
    log_weights: Floats,
    greed: float,
    random: np.random.Generator,
) -> int:
    """Draw the variables before `turn`, back to `stop` or until the weights grow uneven. Returns the turn reached."""
    sizes, starts, legs = buckets.tables
    count = len(log_weights)
    rows = room_for(count)
    sums, scores, chances = floats(count * sizes.max(), 0.0), floats(sizes.max(), 0.0), floats(sizes.max(), 0.0)
    while turn > stop:
        turn -= 1
        variable = buckets.order[turn]
        size, first, end = sizes[variable], buckets.first_buckets[turn], buckets.first_buckets[turn + 1]
        for bucket in range(first, end):
            message, at = message_of(buckets, bucket), buckets.cell_starts[bucket]
            for particle in range(count):
                rows[particle] = 0
            for leg in range(starts[message], starts[message + 1]):
                other, other_size = unsigned(legs[leg]), sizes[legs[leg]]
                for particle in range(count):
                    rows[particle] = rows[particle] * other_size + states[other, particle]
            for particle in range(count):
                for state in range(size):
                    earlier = sums[unsigned(particle * size + state)] if bucket > first else 0.0
                    sums[unsigned(particle * size + state)] = (
                        earlier + cells[unsigned(at + rows[particle] * size + state)]
                    )
        for particle in range(count):
            peak = -math.inf
            for state in range(size):
                scores[state] = sums[unsigned(particle * size + state)]
                peak = max(peak, scores[state])
            states[variable, particle], total = draw_state(scores, size, greed, random.random(), chances)
            if end - first > 1:
                log_weights[particle] += greed * peak + math.log(total)
        if end - first > 1:
            peak, total, squares = -math.inf, 0.0, 0.0
            for particle in range(count):
                peak = max(peak, log_weights[particle])
            for particle in range(count if peak > -math.inf else 0):
                weight = math.exp(log_weights[particle] - peak)
                total, squares = total + weight, squares + weight * weight
            if total * total <= _EVEN * count * squares:
                break
    return turn
