"""A heavy world of a wide graph, by large-neighbourhood search, and a bound on the heaviest.

Each round anneals fresh worlds, improves them block by block with the exact engine, and merges into
the best world every separate patch in which they beat it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from worldsum.errors import TooLarge
from worldsum.factors.groups import components
from worldsum.inference.approximate import gibbs
from worldsum.inference.approximate.blocks import Blocks
from worldsum.inference.approximate.bounds import Relaxation
from worldsum.inference.approximate.buckets import PARTITION_WORK, elimination_orders, partition
from worldsum.inference.approximate.particles import guided_particles
from worldsum.inference.approximate.wide import Wide
from worldsum.inference.exact.simplify import MAXIMISED
from worldsum.runtime.arrays import Flags, States
from worldsum.runtime.kernel import clock
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import OutOfTime, until

_SEARCHERS = 2
_GAP = 1e-9
_FIRST_SWEEPS = 50
_BITS = (13, 16, 14, 19)
_SOFTNESS = (0.3, 0.1, 0.03, 0.01)


class Found(NamedTuple):
    log_weight: float
    world: States


def best_world(wide: Wide) -> tuple[Found, float]:
    """The best found by the deadline, and an upper bound. Both leave out the graph's constant."""
    search, budget = _Search(wide), wide.budget
    bounds = search.bounds()
    with suppress(OutOfTime), until(budget.deadline):
        for number in count() if budget.samples is None else range(budget.samples):
            report("Searching", budget.seconds - (budget.deadline - clock()), budget.seconds)
            search.one_round(number)
            if number & (number + 1) == 0:
                next(bounds, None)
            if search.bound - search.best.log_weight <= _GAP * (1 + abs(search.bound)):
                return search.best, search.best.log_weight
    return search.best, max(search.bound, search.best.log_weight)


class _Search:
    def __init__(self, wide: Wide) -> None:
        self._wide = wide
        self._maximised = wide.roles == MAXIMISED
        self._mixed = not self._maximised[wide.variables].all()
        self._blocks = [Blocks(wide, MAXIMISED, self._maximised) for _ in range(_SEARCHERS)]
        self._sum = self._blocks[0].plan(wide.variables[:0], math.log2(wide.work_allowed / 20)) if self._mixed else None
        if self._mixed and self._sum is None:
            raise TooLarge(
                "even with the variables of `over` fixed, the rest are too wide to sum; name more of them, or raise "
                "`seconds` or `memory`"
            )
        self._least_bits = math.log2(self._sum.tree.cost + 1) + 2 if self._sum else 0
        spans = wide.spans[wide.spans > 1e-9]
        self._coldest = 1.0 if self._mixed or not len(spans) else 12 / float(np.quantile(spans, 0.3))
        self.bound = wide.loose_bound(~self._maximised)
        self.best = self._annealed(
            min(_FIRST_SWEEPS, max(4, int(wide.work_allowed / 20 / wide.sweep_work))), wide.stream(0)
        )

    def one_round(self, number: int) -> None:
        self._settle(self._wide.run(partial(self._search, number), range(_SEARCHERS)))

    def bounds(self) -> Iterator[None]:
        """Each turn tightens the bound with larger mini-buckets, and tries the worlds that they suggest."""
        wide = self._wide
        spent, cells = float(PARTITION_WORK * wide.legs), 2**8
        if spent > wide.work_allowed / 10 or not wide.budget.holds(6000 * wide.legs):
            return
        order = elimination_orders(wide, self._maximised & self._mixed, wide.work_allowed / 100)[0]
        while True:
            buckets = partition(wide, order, cells)
            spent += PARTITION_WORK * wide.legs + 4 * len(_SOFTNESS) * buckets.work
            if spent > wide.work_allowed / 5 or not wide.budget.holds(buckets.memory):
                return
            relaxation = Relaxation(wide, buckets, self._maximised)
            for softness in _SOFTNESS:
                relaxation.tighten(3, softness * (1 if self._mixed else min(12 / self._coldest, 3)))
            relaxation.tighten(1)
            self.bound = min(self.bound, relaxation.bound)
            guesses = guided_particles(
                relaxation, 64, wide.stream(1, cells), greed=1 if self._mixed else 4 * self._coldest
            )
            if len(guesses.worlds):
                guess = self._weighed(guesses.worlds[guesses.weights.argmax()])
                self._settle([self._improved(guess, self._blocks[0], _BITS[0], wide.stream(2, cells))])
            yield
            cells *= 16

    def _search(self, number: int, searcher: int) -> Found:
        """Fresh starts take longer as rounds go on. Some turns go to the best world, with larger blocks."""
        wide, random = self._wide, self._wide.stream(3, number, searcher)
        if (number + searcher) % 3 == 0:
            return self._improved(self.best, self._blocks[searcher], _BITS[number // 3 % len(_BITS)] + 1, random)
        sweeps = int(min(_FIRST_SWEEPS * 1.5 ** min(number, 40), wide.work_allowed / 150 / wide.sweep_work)) + 4
        return self._improved(self._annealed(sweeps, random), self._blocks[searcher], _BITS[0], random)

    def _annealed(self, sweeps: int, random: np.random.Generator) -> Found:
        world = np.zeros(len(self._maximised), np.int32)
        gibbs.anneal(self._wide, world, self._coldest, sweeps, random)
        return self._weighed(self._wide.repaired(world))

    def _weighed(self, world: States) -> Found:
        return Found(self._blocks[0].solve(self._sum, world) if self._sum else self._wide.log_weight(world), world)

    def _improved(
        self, found: Found, blocks: Blocks, bits: float, random: np.random.Generator, among: Flags | None = None
    ) -> Found:
        """Solve one random block after another, until several in a row gain nothing."""
        failures, allowed = 0, self._wide.work_allowed / 40
        with suppress(OutOfTime):
            while (
                failures < 8
                and allowed > 0
                and (plan := blocks.random_plan(max(bits, self._least_bits), random, among))
            ):
                world = found.world.copy()
                log_total = blocks.solve(plan, world)
                better = Found(log_total, world) if self._mixed else self._weighed(world)
                failures = 0 if better.log_weight > found.log_weight + _GAP else failures + 1
                found = better if better.log_weight >= found.log_weight - _GAP / 1000 else found
                allowed -= plan.work + 300 * self._wide.legs
        return found

    def _settle(self, candidates: list[Found]) -> None:
        for other in candidates:
            best, other = (self.best, other) if self.best.log_weight > other.log_weight else (other, self.best)
            differing = (best.world != other.world) & self._maximised
            if differing.any() and self._mixed:
                best = self._improved(
                    best, self._blocks[0], _BITS[1], self._wide.stream(4, int(differing.sum())), differing
                )
            elif differing.any():
                best = self._crossed(best, other, differing)
            self.best = best

    def _crossed(self, best: Found, other: Found, differing: Flags) -> Found:
        """Patches of differing variables share no factor, so each can take the better side by itself."""
        wide = self._wide
        _, starts, legs = wide.graph.scopes
        patches = np.where(differing, components(wide.graph.scopes, differing), -1)
        factor_patches = np.maximum.reduceat(patches[legs], starts[1:-1])
        gains = np.bincount(
            factor_patches + 1, (wide.factor_logs(other.world) - wide.factor_logs(best.world))[1:], len(patches) + 1
        )
        return self._weighed(np.where(gains[patches + 1] > 0, other.world, best.world))
