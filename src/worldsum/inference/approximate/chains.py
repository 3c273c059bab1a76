"""Estimates from Markov chains that start far apart, and say so if they stay apart."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from worldsum.inference.approximate import gibbs
from worldsum.inference.approximate.blocks import Blocks
from worldsum.inference.approximate.estimate import Estimate, Goal, student, unseen
from worldsum.inference.approximate.wide import Wide
from worldsum.inference.exact.plans import Plan
from worldsum.runtime.arrays import Floats, States

_FIRST_SWEEPS = 32
_BLOCK_BITS, _MOST_BLOCKS, _MOST_LEGS_IN_BLOCKS = 13, 16, 200_000


class Chains:
    """One chain starts with every variable in its first state, one in its last, and the rest are annealed.

    Each tallies two halves of its run. Chains disagree if they differ by more than their own halves do.
    """

    def __init__(self, wide: Wide, goal: Goal, hints: Sequence[States] = (), start: States | None = None) -> None:
        """Some chains begin at the `hints`. With `start`, all begin there, and explore only its surroundings."""
        self._wide, self._goal, self._start = wide, goal, start
        affordable = wide.work_allowed / wide.sweep_work
        self._count = 16 if affordable > 200_000 else 8 if affordable > 1000 else 4
        self._hints = hints[: self._count - 3]
        self._randoms = [wide.stream(3, chain) for chain in range(self._count)]
        self._worlds = np.zeros((self._count, len(wide.graph.sizes)), np.int32)
        self._sweeps = int(np.clip(wide.work_allowed / 12 / self._count / wide.sweep_work, 2, _FIRST_SWEEPS))
        self._first: Estimate | None = None

    def trial(self) -> Estimate:
        """A short run from fresh starts, which tells whether the chains mix."""
        if self._first is None:
            self._first = self._restart()
        return self._first

    def estimates(self) -> Iterator[Estimate]:
        """Better and better ones, until the goal is met."""
        wide, samples = self._wide, self._wide.budget.samples
        estimate = self.trial()
        yield estimate
        while (
            self._start is None
            and not estimate.trusted
            and 6 * self._sweeps * self._count * self._sweep_work < wide.work_allowed / 4
        ):
            self._sweeps *= 2
            estimate = self._restart()
            yield estimate
        tallies, done, spent = np.zeros((self._count, 2, wide.first_cells[-1]), np.float32), 0, 0.0
        wanted = math.ceil(samples / 2 / self._count) if samples else sys.maxsize  # sweeps in each half
        round_work = 2 * self._count * self._sweep_work
        while done < wanted and not (done and not samples and self._goal.is_met(estimate, spent)):
            if not estimate.trusted and not samples and spent < wide.work_allowed / 2:
                tallies[:], done = 0, 0  # the chains may still be leaving their starts
            longest = max(2, int(wide.work_allowed / 10 / round_work))
            sweeps = min(max(self._sweeps, int(spent / round_work / 3)), longest, wanted - done)
            wide.run(partial(self._tally_halves, tallies, sweeps), range(self._count), self._chain_bytes)
            done, spent = done + sweeps, spent + sweeps * round_work
            estimate = self._summary(tallies, done)
            yield estimate

    def worlds(self, count: int) -> States:
        """The chains' states in turn, as many sweeps apart as the time allows, up to a limit."""
        wide = self._wide
        apart = int(np.clip(wide.work_allowed / 3 / max(count, 1) / self._sweep_work, 1, self._sweeps))

        def follow(chain: int) -> list[States]:
            scratch = np.zeros(wide.first_cells[-1])
            return [self._advance(chain, apart, scratch).copy() for _ in range(math.ceil(count / self._count))]

        worlds = np.array(wide.run(follow, range(self._count)), np.int32)
        return worlds.reshape(-1, len(wide.graph.sizes))[
            wide.stream(2).permutation(worlds.shape[0] * worlds.shape[1])[:count]
        ]

    @property
    def _chain_bytes(self) -> int:
        return 8 * (len(self._wide.graph) + int(self._wide.first_cells[-1]))

    @cached_property
    def _blocks(self) -> tuple[Blocks, list[Plan]]:
        """Zeros can leave no variable free to change alone, so blocks of them are drawn together as well."""
        wide, random = self._wide, self._wide.stream(4)
        blocks = Blocks(wide, 0, np.ones(len(wide.graph.sizes), np.bool_))
        wanted = (wide.has_zeros or self._start is not None) and wide.legs < min(
            _MOST_LEGS_IN_BLOCKS, wide.work_allowed / 1e5
        )
        plans = [blocks.random_plan(_BLOCK_BITS, random) for _ in range(_MOST_BLOCKS if wanted else 0)]
        whole = [plan for plan in plans if plan and len(plan.leaves.scopes.variables) == wide.legs]
        return blocks, list(filter(None, whole[:1] or plans))

    @cached_property
    def _block_work(self) -> float:
        return max((1e5 + 2 * plan.work for plan in self._blocks[1]), default=0.0)

    @cached_property
    def _between_blocks(self) -> int:
        """Sweeps, for about as much work as a block."""
        return int(np.clip(self._block_work / self._wide.sweep_work, 2, 8))

    @property
    def _sweep_work(self) -> float:
        return self._wide.sweep_work + self._block_work / self._between_blocks

    def _restart(self) -> Estimate:
        wide = self._wide
        self._worlds[0], self._worlds[1] = 0, wide.graph.sizes - 1
        wide.run(
            lambda chain: gibbs.anneal(wide, self._worlds[chain], 1.0, self._sweeps, self._randoms[chain]),
            range(2, self._count if self._start is None else 0),
            self._chain_bytes,
        )
        for world, hint in zip(self._worlds[2:], self._hints):
            world[:] = hint
        for world in self._worlds:
            world[:] = gibbs.settled(wide, world) if self._start is None else self._start
        tallies = np.zeros((self._count, 2, wide.first_cells[-1]), np.float32)
        _ = self._blocks  # planned here, before the threads start
        wide.run(
            lambda chain: self._advance(chain, self._sweeps, np.zeros(wide.first_cells[-1])),
            range(2 + len(self._hints)),
            self._chain_bytes,
        )
        wide.run(partial(self._tally_halves, tallies, self._sweeps), range(self._count), self._chain_bytes)
        return self._summary(tallies, self._sweeps)

    def _advance(self, chain: int, sweeps: int, tally: Floats) -> States:
        (blocks, plans), random = self._blocks, self._randoms[chain]
        step = self._between_blocks if plans else sweeps
        for done in range(0, sweeps, step):
            if plans:
                blocks.solve(plans[random.integers(len(plans))], self._worlds[chain], random)
            gibbs.sample(
                self._wide, self._worlds[chain : chain + 1], np.ones(1), min(step, sweeps - done), random, tally
            )
        return self._worlds[chain]

    def _tally_halves(self, tallies: Any, sweeps: int, chain: int) -> None:
        for half in range(2):
            tally = np.zeros(tallies.shape[2])
            self._advance(chain, sweeps, tally)
            tallies[chain, half] += tally

    def _summary(self, tallies: Any, sweeps: int) -> Estimate:
        count = self._count
        means = tallies.sum(axis=(0, 1), dtype=np.float64) / (2 * count * sweeps)
        between, within, farthest = np.zeros((3, len(means)))
        for first, second in tallies:
            offset = np.abs((first + second) / (2 * sweeps) - means)
            between += offset**2 / (count - 1)
            within += ((first - second) / (2 * sweeps)) ** 2 / count
            np.maximum(farthest, offset, out=farthest)
        errors = student(count - 1) * np.sqrt(between / count)
        # Chains that stay apart say nothing of the weights of their modes: the truth may be at any of them.
        apart = between > 6 * within + 1e-10
        stuck = (between > 40 * within) & (between > 0.02)
        trusted = bool(between.sum() <= 2 * within.sum() + 1e-9 and np.count_nonzero(stuck) <= len(means) // 2000)
        errors += np.where(apart | (not trusted), farthest, 0.0)
        independent = np.full(len(means), count * sweeps / 4 if trusted else count)
        if self._wide.has_zeros:  # a state that never had a chance may just be walled off
            independent[(means <= 0) | (means >= 1 - 1e-6)] = (
                count * sweeps / 4 if self._blocks[1] and trusted else count / 2
            )
        probabilities, errors = unseen(self._wide, means, errors, independent)
        return Estimate("gibbs", trusted, probabilities, errors, world=self._worlds[-1].copy())
