"""Marginals, log Z and samples of one wide graph: tries the samplers, and keeps the better answer."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from worldsum.inference.approximate.blocks import Blocks
from worldsum.inference.approximate.chains import Chains
from worldsum.inference.approximate.estimate import Estimate, Goal
from worldsum.inference.approximate.importance import Importance
from worldsum.inference.approximate.loopy import beliefs
from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import States
from worldsum.runtime.kernel import clock
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import OutOfTime, until

_BOUND_BITS = 16


def estimate_sums(wide: Wide, goal: Goal) -> Estimate:
    """Its log Z and bounds leave out the graph's constant."""
    if wide.budget.method == "bp":
        wide.repaired(np.zeros(len(wide.graph.sizes), np.int32))  # beliefs cannot tell that no world is possible
        estimate = _last(wide, beliefs(wide))
        return estimate if goal.cells is not None else estimate._replace(bounds=_bounds(wide, estimate))
    estimate = _sampled(wide, goal)[1]
    if goal.cells is not None:
        return estimate
    low, high = _bounds(wide, estimate)
    log_z = estimate.log_z if math.isfinite(estimate.log_z) else _last(wide, beliefs(wide)).log_z
    error = estimate.log_z_error
    if not estimate.trusted or not low - error <= log_z <= high + error:
        # By Markov's inequality, an unbiased estimate of Z is seldom 20 times too large.
        unbiased = estimate.method == "importance" and estimate.log_z >= low
        error = max(high - log_z, min(3.0, log_z - low) if unbiased else log_z - low)
    log_z = min(max(log_z, low), high)
    return estimate._replace(log_z=log_z, log_z_error=min(error, max(high - log_z, log_z - low)), bounds=(low, high))


def draw_worlds(wide: Wide, count: int) -> States:
    """A row for each world, from whichever sampler estimates the marginals better."""
    share = wide.budget._replace(samples=wide.budget.samples or 2000)
    sampler, _ = _sampled(Wide(wide.graph, share), Goal(np.ones(wide.first_cells[-1], np.bool_)))
    return sampler.worlds(count)


def _sampled(wide: Wide, goal: Goal) -> tuple[Chains | Importance, Estimate]:
    """Chains are the cheaper where they mix. Particles do not need to mix, and give log Z and a bound."""
    chains, particles, method = Chains(wide, goal), Importance(wide, goal), wide.budget.method
    if method == "gibbs" or (method != "importance" and not particles.is_affordable()):
        return chains, _last(wide, chains.estimates())
    if (
        method != "importance"
        and goal.cells is not None
        and not wide.has_zeros
        and len(wide.variables) > 64
        and chains.trial().trusted
    ):
        estimate = _last(wide, chains.estimates(), unless_untrusted=True)
        if estimate.trusted:
            return chains, estimate
    first = _last(wide, particles.estimates(), unless_untrusted=method != "importance")
    if first.trusted or (method == "importance" and first.world is not None):
        return particles, first
    second = _last(wide, chains.estimates())._replace(bounds=first.bounds)
    if first.world is None or second.trusted:
        return chains, second
    if goal.cells is None:
        return particles, first
    # Neither can be trusted. Particles weigh the modes that they find, which chains do not.
    return particles, first._replace(
        errors=np.minimum(first.errors, second.errors + abs(second.probabilities - first.probabilities))
    )


def _last(wide: Wide, estimates: Iterable[Estimate], unless_untrusted: bool = False) -> Estimate:
    """The last estimate before the deadline, and at least the first. May leave time for another method."""
    estimates, budget = iter(estimates), wide.budget
    last = next(estimates)
    with suppress(OutOfTime):
        while True:
            report("Estimating", budget.seconds - (budget.deadline - clock()), budget.seconds)
            with until(budget.deadline - (0.25 * budget.seconds if unless_untrusted and not last.trusted else 0)):
                estimate = next(estimates, None)
            if estimate is None:
                break
            last = estimate
    return last


def _bounds(wide: Wide, estimate: Estimate) -> tuple[float, float]:
    """Below: the worlds that differ from a possible one only within a narrow block, summed exactly."""
    everything = np.ones(len(wide.graph.sizes), np.bool_)
    world = wide.repaired(np.zeros(len(everything), np.int32) if estimate.world is None else estimate.world).copy()
    low = wide.log_weight(world)
    blocks, random = Blocks(wide, 0, everything), wide.stream(6)
    plans = [blocks.random_plan(_BOUND_BITS, random) for _ in range(12 if wide.legs < wide.work_allowed / 1e6 else 0)]
    for plan in filter(None, plans[-3:]):
        logs = wide.factor_logs(world)
        low = max(low, float(logs.sum() - logs[plan.leaves.factors].sum()) + blocks.solve(plan, world, random))
    return low - 1e-11 * (1 + abs(low)), min(estimate.bounds[1], wide.loose_bound(everything) + 1e-11 * (1 + abs(low)))
