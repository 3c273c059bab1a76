"""Estimates from independent runs of particles. Each run counts by its own estimate of Z."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from worldsum.inference.approximate import gibbs
from worldsum.inference.approximate.bounds import Relaxation
from worldsum.inference.approximate.buckets import PARTITION_WORK, elimination_order, partition
from worldsum.inference.approximate.estimate import Estimate, Goal, mean_of_logs, student, unseen, widest_errors
from worldsum.inference.approximate.particles import Particles, draw_particles, particle_work, resample
from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import Floats, States

_RUNS_AT_ONCE, _FEWEST_RUNS = 8, 24
_FIRST_CELLS, _GROWTH = 2**8, 8
_FIRST_COUNT = 256
_SHORTEST_RUN = 3e6  # operations, below which Python's share of a run would show
_PASSES = 4
_GOOD_SPREAD, _WORST_SPREAD = 0.25, 1.5  # standard deviations of a run's log Z


class Importance:
    def __init__(self, wide: Wide, goal: Goal) -> None:
        self._wide, self._goal = wide, goal
        self._count = _FIRST_COUNT
        self._runs = 0
        self.relaxation: Relaxation | None = None

    def is_affordable(self) -> bool:
        wide = self._wide
        return PARTITION_WORK * wide.legs < wide.work_allowed / 8 and wide.budget.holds(6000 * wide.legs)

    def estimates(self) -> Iterator[Estimate]:
        """Better and better ones, until the goal is met. Ends early if the weights stay too uneven."""
        wide, goal, samples = self._wide, self._goal, self._wide.budget.samples
        for trial in self._trials():
            yield trial._replace(trusted=False)
        self._count = max(self._count, int(min(_SHORTEST_RUN, wide.work_allowed / 400) / self._work_each(goal)))
        runs = math.inf
        if samples is not None:
            runs = max(_FEWEST_RUNS, math.ceil(samples / self._count))
            self._count = math.ceil(samples / runs)
        tally = _Tally(wide)
        while len(tally.log_zs) < runs:
            self._add_runs(tally, goal)
            estimate = self._bounded(tally)
            yield estimate
            work = len(tally.log_zs) * self._count * self._work_each(goal)
            if len(tally.log_zs) >= _FEWEST_RUNS and (
                tally.spread == math.inf or (samples is None and goal.is_met(estimate, work))
            ):
                return

    def worlds(self, count: int) -> States:
        """About `count` worlds' worth of runs, resampled by weight and then moved by a few sweeps."""
        wide, random = self._wide, self._wide.stream(2)
        runs = wide.run(self._particles, self._next_runs(max(_FEWEST_RUNS, math.ceil(2 * count / self._count))))
        peak = max(run.log_z for run in runs)
        weights = np.concatenate([run.weights * math.exp(run.log_z - peak) for run in runs])
        worlds = np.concatenate([run.worlds for run in runs])[random.permutation(resample(weights, count, random))]
        gibbs.sample(wide, worlds, np.ones(count), 3, random, np.zeros(wide.first_cells[-1]))
        return worlds

    def _trials(self) -> Iterator[Estimate]:
        """Enlarge the mini-buckets, and then the runs, until runs agree or no more is affordable."""
        wide = self._wide
        summed = np.zeros(len(wide.graph.sizes), np.bool_)
        order = elimination_order(wide, summed, wide.work_allowed / 30)
        cells, spread, spent = _FIRST_CELLS, math.inf, 0.0
        while spread > _GOOD_SPREAD:
            buckets = partition(wide, order, cells)
            spent += PARTITION_WORK * wide.legs + _PASSES * buckets.work
            if self.relaxation and (spent > wide.work_allowed / 2.5 or not wide.budget.holds(2 * buckets.memory)):
                break
            self.relaxation = None  # to free its tables first
            self.relaxation = Relaxation(wide, buckets, summed)
            self.relaxation.tighten(_PASSES)
            spread, estimate = self._trial()
            yield estimate
            spent += _RUNS_AT_ONCE * self._count * self._work_each(Goal(None))
            if buckets.is_exact or spent + _PASSES * buckets.work * _GROWTH / 2 > wide.work_allowed / 2.5:
                break
            cells *= _GROWTH
        threads = 4  # a fixed number, so that no answer depends on the real one
        while spread > 2 * _GOOD_SPREAD and wide.budget.holds(4 * self._count * threads * 16 * len(wide.graph.sizes)):
            if 4 * self._count * self._work_each(self._goal) * _FEWEST_RUNS > wide.work_allowed / 2:
                break
            self._count *= 4
            spread, estimate = self._trial()
            yield estimate

    def _trial(self) -> tuple[float, Estimate]:
        tally = _Tally(self._wide)
        self._add_runs(tally, self._goal, most_tallied=32)
        return tally.spread, self._bounded(tally, doubtful=True)

    def _work_each(self, goal: Goal) -> float:
        assert self.relaxation
        return particle_work(self.relaxation.buckets) + (0 if goal.cells is None else self._wide.sweep_work)

    def _next_runs(self, count: int) -> range:
        self._runs += count
        return range(self._runs - count, self._runs)

    def _particles(self, number: int) -> Particles:
        assert self.relaxation
        return draw_particles(self.relaxation, self._count, self._wide.stream(0, number))

    def _run(self, goal: Goal, most_tallied: float, number: int) -> tuple[Particles, Floats]:
        """A Gibbs sweep of each particle gives chances in place of counts, and draws the barren variables."""
        particles, random = self._particles(number), self._wide.stream(1, number)
        worlds, weights = particles.worlds, particles.weights
        probabilities = np.zeros(self._wide.first_cells[-1])
        if len(worlds) > most_tallied:
            worlds, weights = (
                worlds[resample(weights, int(most_tallied), random)],
                np.full(int(most_tallied), 1 / most_tallied),
            )
        if goal.cells is not None:
            gibbs.sample(self._wide, worlds, weights, 1, random, probabilities)
        return particles._replace(worlds=worlds[:1].copy(), weights=weights[:0]), probabilities

    def _add_runs(self, tally: _Tally, goal: Goal, most_tallied: float = math.inf) -> None:
        for particles, probabilities in self._wide.run(
            partial(self._run, goal, most_tallied),
            self._next_runs(_RUNS_AT_ONCE),
            16 * self._count * len(self._wide.graph.sizes),
        ):
            tally.add(particles, probabilities)

    def _bounded(self, tally: _Tally, doubtful: bool = False) -> Estimate:
        assert self.relaxation
        estimate = tally.estimate()._replace(bounds=(-math.inf, self.relaxation.bound))
        if doubtful or not estimate.trusted:
            return estimate._replace(trusted=False, errors=widest_errors(estimate.probabilities))
        return estimate


class _Tally:
    """Running sums over runs of w, w², w·p, w²·p and w²·p², where w is a run's Z and p its probabilities."""

    def __init__(self, wide: Wide) -> None:
        self._sizes = wide.graph.sizes
        self.log_zs: list[float] = []
        self._level = -math.inf
        self._sums = np.zeros((3, wide.first_cells[-1]))
        self._independent = 0.0
        self._world: States | None = None

    @property
    def spread(self) -> float:
        alive = [log_z for log_z in self.log_zs if log_z > -math.inf]
        return float(np.std(alive, ddof=1) + 2 * (1 - len(alive) / len(self.log_zs))) if len(alive) > 1 else math.inf

    def add(self, particles: Particles, probabilities: Floats) -> None:
        self.log_zs.append(particles.log_z)
        if particles.log_z > self._level:
            self._sums *= math.exp(self._level - particles.log_z) ** np.array([[1], [2], [2]])
            self._level, self._world = particles.log_z, particles.worlds[0]
        if particles.log_z > -math.inf:
            weighted = math.exp(particles.log_z - self._level) * probabilities
            self._sums += [weighted, math.exp(particles.log_z - self._level) * weighted, weighted**2]
            self._independent += particles.independent

    def estimate(self) -> Estimate:
        logs = np.array(self.log_zs)
        log_z, log_z_error, worth = mean_of_logs(logs)
        weights = np.exp(logs - self._level) if worth else np.ones(len(logs))
        means = self._sums[0] / weights.sum()
        squares = self._sums[2] - 2 * means * self._sums[1] + means**2 * (weights**2).sum()
        errors = student(worth - 1) * np.sqrt(np.maximum(squares, 0) * worth / max(worth - 1, 0.1)) / weights.sum()
        probabilities, errors = unseen(means, errors, self._sizes, self._independent * worth / len(logs))
        # With log-normal weights of spread s, about exp(s²) runs are worth one.
        trusted = worth >= 5 and (self.spread <= _WORST_SPREAD or math.log(len(logs) / 5) > self.spread**2)
        return Estimate("importance", trusted, probabilities, errors, log_z, log_z_error, world=self._world)
