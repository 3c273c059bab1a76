"""Importance sampling with resampling: many worlds are drawn together, a variable at a time.

Mini-buckets are the proposal. They look ahead to the variables not yet drawn, and make a draw's weight
at most 1, so that what is lost where a bucket was split is all that the weights have to mend.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from worldsum.inference.approximate.bounds import Relaxation, message_of
from worldsum.inference.approximate.buckets import Buckets
from worldsum.inference.approximate.gibbs import draw_state
from worldsum.runtime.arrays import Floats, Ints, States
from worldsum.runtime.kernel import floats, kernel, room_for, unsigned
from worldsum.runtime.tasks import checkpoint

_TURN = 5e7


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


def draw_particles(relaxation: Relaxation, count: int, random: np.random.Generator, greed: float = 1.0) -> Particles:
    """With `greed` above 1, draws lean to the heaviest states, and the weights are only a guide."""
    buckets = relaxation.buckets
    states = np.zeros((len(buckets.tables.sizes), count), np.int32)
    log_weights, ancestors = np.zeros(count), np.arange(count)
    log_z, turn, work = relaxation.total, len(buckets.order), particle_work(buckets) * count
    weights = np.full(count, 1 / count)
    while turn > 0:
        checkpoint()
        stop = max(0, turn - math.ceil(len(buckets.order) * _TURN / work))
        turn = _advance.sized(min(work, _TURN))(
            buckets, relaxation.cells, turn, stop, states, log_weights, float(greed), random
        )
        peak = log_weights.max()
        if peak == -math.inf:
            return Particles(-math.inf, states.T[:0].copy(), weights[:0], 0.0)
        weights = np.exp(log_weights - peak)
        log_mean = peak + math.log(weights.mean())
        log_z += log_mean
        log_weights -= log_mean
        weights /= weights.sum()
        if turn > stop:
            chosen = resample(weights, count, random)
            drawn = buckets.order[turn:]
            states[drawn], ancestors, log_weights[:] = states[drawn].take(chosen, axis=1), ancestors[chosen], 0.0
    alive = np.flatnonzero(weights > 0)
    return Particles(
        log_z, states.T[alive].copy(), weights[alive], 1 / float((np.bincount(ancestors, weights) ** 2).sum())
    )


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
                log_weights[particle] += peak + math.log(total)
        if end - first > 1:
            peak, total, squares = -math.inf, 0.0, 0.0
            for particle in range(count):
                peak = max(peak, log_weights[particle])
            for particle in range(count if peak > -math.inf else 0):
                weight = math.exp(log_weights[particle] - peak)
                total, squares = total + weight, squares + weight * weight
            if total * total <= 0.6 * count * squares:
                break
    return turn
