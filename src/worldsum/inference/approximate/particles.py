"""Importance sampling with resampling: many worlds are drawn together, and heavy ones replace light ones."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import Floats, Ints, States

RUNS_AT_ONCE = 8
EVEN = 0.6  # the share of the particles that their weights must be worth


class Particles(NamedTuple):
    """What one run found."""

    log_z: float  # exp of this is an unbiased estimate of Z
    worlds: States  # a row for each that is possible
    weights: Floats  # summing to 1
    independent: float  # how many unrelated worlds they are worth


class Source(ABC):
    """A way to draw particles. It starts cheap, and can grow while its runs disagree."""

    method: str
    count: int  # particles in a run
    work: float  # for each
    spent = 0.0  # on growing and on trials

    def __init__(self, wide: Wide) -> None:
        self.wide = wide

    @abstractmethod
    def draw(self, random: np.random.Generator) -> Particles: ...

    @abstractmethod
    def grow(self, allowed: float) -> bool:
        """Improve the runs, if that and a trial of them keep `spent` within `allowed`."""

    def draw_at_least(self, count: int) -> None:
        """Set the particles in a run."""
        self.count = count

    @property
    def trial_work(self) -> float:
        return RUNS_AT_ONCE * self.count * self.work

    @property
    def memory(self) -> int:
        return 16 * self.count * len(self.wide.graph.sizes)

    def _more_particles(self, factor: int, allowed: float) -> bool:
        fits = self.spent + factor * self.trial_work <= allowed and self.wide.budget.holds(4 * factor * self.memory)
        self.count *= factor if fits else 1
        return fits


class Population:
    """The weights of a run's particles while they are being drawn."""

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
        if 1 / (weights**2).sum() > EVEN * len(weights):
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
        total = weights.sum()
        return self._log_z + peak + math.log(total / len(weights)), weights / total


def resample(weights: Floats, count: int, random: np.random.Generator) -> Ints:
    """Indices in proportion to the weights, at even spacing, which adds less noise than independent draws."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + 1 - random.random()) / count * cumulative[-1])
