"""Marginals, log Z and samples of one wide graph: tries the samplers, and keeps the better answer."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, takewhile
from operator import attrgetter

import numpy as np

from worldsum.inference.approximate.blocks import Blocks
from worldsum.inference.approximate.chains import Chains
from worldsum.inference.approximate.estimate import Estimate, Goal, student
from worldsum.inference.approximate.importance import Importance
from worldsum.inference.approximate.loopy import beliefs
from worldsum.inference.approximate.sources import Annealed, Guided
from worldsum.inference.approximate.wide import Wide
from worldsum.runtime.arrays import States
from worldsum.runtime.kernel import clock
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import OutOfTime, until

_BOUND_BITS = 16
_FEW_VARIABLES = 64
_GOOD_ENOUGH = 0.4  # a spread of the runs' log Z


def estimate_sums(wide: Wide, goal: Goal) -> Estimate:
    """Its log Z and bounds leave out the graph's constant."""
    if wide.budget.method == "bp":
        wide.repaired(np.zeros(len(wide.graph.sizes), np.int32))  # beliefs cannot tell that no world is possible
        estimate = _last(wide, beliefs(wide))
        return estimate if goal.cells is not None else estimate._replace(bounds=_bounds(wide, estimate))
    sampler, estimate = _sampled(wide, goal)
    if goal.cells is not None or isinstance(sampler, Chains):
        return estimate
    low, high = _bounds(wide, estimate)
    log_z, error, logs = estimate.log_z, estimate.log_z_error, np.array(sampler.tally.log_zs)
    if (
        not estimate.trusted
        and estimate.method == Annealed.method
        and not wide.has_zeros
        and Chains(wide, goal).trial().trusted
    ):
        # Where chains mix, the runs' logs are near normal, and fall short of log Z by half their variance.
        variance = float(logs.var(ddof=1))
        log_z = float(logs.mean()) + variance / 2
        error = (
            student(len(logs) - 1) * math.sqrt(variance / len(logs) + variance**2 / (2 * len(logs) - 2)) + variance / 4
        )
    elif not estimate.trusted:
        # By Markov's inequality, an unbiased estimate of Z is seldom 20 times too large.
        log_z, below = (log_z, 3.0) if log_z >= low else (_last(wide, beliefs(wide)).log_z, math.inf)
        error = max(high - log_z, below)
    if not low - error <= log_z <= high + error:
        error = math.inf
    log_z = min(max(log_z, low), high)
    return estimate._replace(log_z=log_z, log_z_error=min(error, max(high - log_z, log_z - low)), bounds=(low, high))


def draw_worlds(wide: Wide, count: int) -> States:
    """A row for each world, from whichever sampler estimates the marginals better."""
    share = wide.budget._replace(samples=wide.budget.samples or 2000)
    sampler, _ = _sampled(Wide(wide.graph, share), Goal(np.ones(wide.first_cells[-1], np.bool_)))
    return sampler.worlds(count)


def _sampled(wide: Wide, goal: Goal) -> tuple[Chains | Importance, Estimate]:
    """Chains are the cheapest where they mix. Particles need not mix, and give log Z too."""
    method, for_marginals = wide.budget.method, goal.cells is not None
    chains, is_free = Chains(wide, goal), method in ("auto", "estimate")
    guidable = Guided.is_affordable(wide)
    if for_marginals and (method == "gibbs" or (is_free and not guidable)):
        return chains, _last(wide, chains.estimates())
    if (
        for_marginals
        and is_free
        and not wide.has_zeros
        and len(wide.variables) > _FEW_VARIABLES
        and chains.trial().trusted
    ):
        estimate = _last(wide, takewhile(attrgetter("trusted"), chains.estimates()))
        if goal.is_met(estimate, math.inf) or clock() >= wide.budget.deadline:
            return chains, estimate

    tried: list[tuple[Importance, Estimate]] = []
    for source in (Guided, Annealed):
        wanted = (method == Guided.method or (is_free and guidable)) if source is Guided else method != Guided.method
        if wanted and not (tried and (tried[0][0].tally.spread <= _GOOD_ENOUGH or clock() >= wide.budget.deadline)):
            sampler = Importance(wide, goal, source(wide))
            tried.append((sampler, _last(wide, sampler.trials(0.3))))
    # Runs that miss the heavy worlds come out low, and can agree with each other in doing so.
    highest = max(estimate.log_z for _, estimate in tried)
    sampler, estimate = min(tried, key=lambda pair: (pair[1].log_z < highest - 2, pair[0].tally.spread))
    if estimate.world is None and for_marginals:
        return chains, _last(wide, chains.estimates())
    return sampler, _last(wide, chain([estimate], sampler.estimates() if estimate.world is not None else ()))


def _last(wide: Wide, estimates: Iterable[Estimate]) -> Estimate:
    """The last estimate before the deadline, and at least the first."""
    estimates, budget = iter(estimates), wide.budget
    last = next(estimates)
    with suppress(OutOfTime), until(budget.deadline):
        for last in estimates:  # noqa: B007
            report("Estimating", budget.seconds - (budget.deadline - clock()), budget.seconds)
    return last


def _bounds(wide: Wide, estimate: Estimate) -> tuple[float, float]:
    """Below: the worlds that differ from a possible one only within a narrow block, summed exactly."""
    everything = np.ones(len(wide.graph.sizes), np.bool_)
    world = wide.repaired(np.zeros(len(everything), np.int32) if estimate.world is None else estimate.world).copy()
    low = wide.log_weight(world)
    blocks, random = Blocks(wide, 0, everything), wide.stream(6)
    plans = [blocks.random_plan(_BOUND_BITS, random) for _ in range(4 if wide.legs < wide.work_allowed / 1e6 else 0)]
    for plan in filter(None, plans):
        logs = wide.factor_logs(world)
        low = max(low, float(logs.sum() - logs[plan.leaves.factors].sum()) + blocks.solve(plan, world, random))
    return low - 1e-11 * (1 + abs(low)), min(wide.upper_bound, wide.loose_bound(everything) + 1e-11 * (1 + abs(low)))
