"""Particles that are whole worlds, cooled together by Gibbs sweeps. Best where the graph is dense or frustrated."""

from __future__ import annotations

import math

import numpy as np

from worldsum.inference.approximate.gibbs import cooling
from worldsum.inference.approximate.lockstep import fastest_mover
from worldsum.inference.approximate.movers import Singly
from worldsum.inference.approximate.particles import RUNS_AT_ONCE, Particles, Population, Source
from worldsum.inference.approximate.wide import Wide

_FIRST_SWEEPS, _FIRST_PARTICLES, _GROWTH = 50, 32, 3
_FEWEST_FOR_TEAMS = 4
_FEWEST_STAGES, _MOST_STAGES = 10, 60  # between which the particles may be resampled
_STAGE_WORK = 3e5  # below which Python's share of a stage would show


class Annealed(Source):
    method = "annealing"

    def __init__(self, wide: Wide) -> None:
        super().__init__(wide)
        first_work = wide.work_allowed / 100 / RUNS_AT_ONCE  # of a run
        # With work for only a few particles, one that cools slowly does better than a team that cools fast.
        is_roomy = first_work > _FEWEST_FOR_TEAMS * _FIRST_SWEEPS * wide.sweep_work
        self._mover = fastest_mover(wide) if is_roomy else Singly(wide, with_blocks=False)
        affordable = first_work / self._mover.sweep_work
        self._sweeps = int(np.clip(affordable, 4, _FIRST_SWEEPS))
        self.draw_at_least(int(np.clip(affordable / self._sweeps, 1, _FIRST_PARTICLES)))
        self.work = self._sweeps * self._mover.sweep_work

    def draw_at_least(self, count: int) -> None:
        self.count = math.ceil(count / self._mover.team_size) * self._mover.team_size

    def draw(self, random: np.random.Generator) -> Particles:
        wide, count, sweeps = self.wide, self.count, self._sweeps
        worlds = random.integers(wide.graph.sizes, size=(count, len(wide.graph.sizes)), dtype=np.int32)
        population = Population(count, float(np.log(wide.graph.sizes[wide.free]).sum()))
        stages = int(np.clip(count * self.work / _STAGE_WORK, _FEWEST_STAGES, _MOST_STAGES)) if count > 1 else 1
        betas, step = cooling(wide, 1.0, sweeps), max(2, sweeps // stages)
        for done in range(0, sweeps, step):
            if (chosen := population.survivors(random)) is not None:
                worlds = worlds[chosen]
            self._mover.cool(worlds, population.log_weights, betas[done : done + step + 1], random)
        if wide.has_zeros:
            population.log_weights[[wide.log_weight(world) == -math.inf for world in worlds]] = -math.inf
        return population.particles(worlds)

    def grow(self, allowed: float) -> bool:
        """Slower cooling and more particles, in step."""
        if self._sweeps > 8 * self.count and self.count >= 8:
            return self._more_particles(_GROWTH, allowed)
        if self.spent + _GROWTH * self.trial_work > allowed:
            return False
        self._sweeps, self.work = _GROWTH * self._sweeps, _GROWTH * self.work
        return True
