"""Runs a plan over its slices and rows, here or on a cluster."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from worldsum.factors.graph import FactorGraph
from worldsum.inference.evidence import Findings
from worldsum.inference.exact.plans import Plan
from worldsum.inference.exact.results import Results, merged
from worldsum.inference.exact.running import Run
from worldsum.inference.exact.slicing import WORTH_SENDING, spread
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget
from worldsum.runtime.resident import Held
from worldsum.runtime.tasks import checkpoint, run_tasks

_SLICES_AT_ONCE = 256
_SLICE_BYTES_AT_ONCE = 32_000_000


def execute(graph: FactorGraph, plan: Plan, findings: Findings, budget: Budget) -> Results:
    if budget.executor is None and not plan.sliced:
        return Results(Run(graph, plan, findings).all_rows(budget))
    if budget.executor is not None and findings.states.shape[1] == 1:
        plan = spread(graph, plan, budget)
    all_rows = partial(_all_rows, graph, Held(plan), budget)
    if not plan.sliced:
        return Results(all_rows(findings))
    # Merging holds a few copies of each slice's probabilities and logs.
    slice_bytes = 80 * plan.program.places.item(-1) + findings.states.nbytes + findings.weights.nbytes
    at_once = max(1, min(_SLICES_AT_ONCE, min(_SLICE_BYTES_AT_ONCE, budget.table_bytes()) // max(slice_bytes, 1)))
    so_far = None
    for slices in slices_of(plan, findings, at_once):
        checkpoint()
        results = all_rows(slices)
        so_far = merged(Results(results if so_far is None else np.hstack([so_far.cells, results])))
    assert so_far is not None
    return so_far


def _all_rows(graph: FactorGraph, shared: Held[Plan], budget: Budget, findings: Findings) -> Floats:
    """Rows are answered apart from one another, so sharing them out changes no digit."""
    plan, rows = shared.content, findings.states.shape[1]
    if budget.executor is None or rows < 2:
        return Run(graph, plan, findings).all_rows(budget)
    span = plan.batch * math.ceil(WORTH_SENDING / plan.program.work.item(-1))
    parts = findings.in_parts(span)
    return np.hstack(run_tasks(partial(_all_rows, graph, shared, budget), parts, 1, budget.executor))


def slices_of(plan: Plan, findings: Findings, at_once: int = _SLICES_AT_ONCE) -> Iterator[Findings]:
    """One row of findings as many: a row for each slice."""
    sizes = plan.leaves.scopes.sizes[list(plan.sliced)]
    for first in range(0, plan.slices, at_once):
        numbers = np.arange(first, min(first + at_once, plan.slices))
        slices = findings.columns(np.zeros_like(numbers))
        if plan.sliced:
            slices.states[list(plan.sliced)] = np.unravel_index(numbers, tuple(sizes))
        yield slices
