"""A whole world for each of many rows of findings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from worldsum.errors import ImpossibleEvidence
from worldsum.inference.evidence import Findings
from worldsum.inference.exact.engine import Engine
from worldsum.inference.exact.groups import row_groups
from worldsum.inference.exact.plans import Plan, Task
from worldsum.inference.exact.run import MANTISSA
from worldsum.inference.exact.running import Run
from worldsum.inference.exact.simplify import WEIGHTED
from worldsum.inference.exact.walk import complete_batch
from worldsum.inference.exact.worlds import best_worlds, sample_worlds
from worldsum.runtime.arrays import Flags, States
from worldsum.runtime.budget import Budget
from worldsum.runtime.progress import report, reporting_to


def complete_rows(
    engine: Engine, findings: Findings, wanted: list[int], budget: Budget, random: np.random.Generator | None = None
) -> tuple[States, Flags]:
    """Each row's likeliest states of the `wanted` variables, or with `random` a draw; and which rows are possible.

    The other variables are summed out, and their states mean nothing.
    """
    worlds, possible = np.empty_like(findings.states), np.empty(findings.states.shape[1], np.bool_)
    over = None if len(wanted) == len(engine.graph.sizes) else wanted
    task = Task(engine.roles(WEIGHTED, wanted), needs_total=True, walked=True) if random else engine.best_task(over)
    done = 0
    for rows, plan, _ in row_groups(engine.graph, engine.planner, task, findings, budget):
        own = findings.columns(rows)
        completed = own.states.copy()
        if plan and not plan.sliced:
            batches = _side_by_side(engine, plan, own, completed, budget, random)
        else:
            batches = _one_by_one(engine, over, own, completed, budget, random)
        flags = []
        for batch in batches:
            flags.append(batch)
            report("Filling rows", done := done + len(batch), len(possible))
        worlds[:, rows], possible[rows] = completed, np.concatenate(flags)
    return worlds, possible


def _side_by_side(
    engine: Engine, plan: Plan, findings: Findings, worlds: States, budget: Budget, random: np.random.Generator | None
) -> Iterator[Flags]:
    """Fills in `worlds` a batch at a time, and says which rows of the batch are possible."""
    program, run, count = plan.program, Run(engine.graph, plan, findings), worlds.shape[1]
    choices = program.choices.reshape(-1, 3)
    complete = complete_batch.sized(min(20 * len(choices) * count, 1e8))
    for row in range(0, count, plan.batch):
        with reporting_to(None):
            arena, logs = run.one_row(budget, row)
        uniforms = random.random((len(choices), plan.batch)) if random else np.empty((0, 0))
        last = min(row + plan.batch, count)
        complete(program.scopes, program.tables, choices, arena, logs, uniforms, worlds, row, last)
        yield run.results[MANTISSA, row:last] > 0


def _one_by_one(
    engine: Engine,
    over: list[int] | None,
    findings: Findings,
    worlds: States,
    budget: Budget,
    random: np.random.Generator | None,
) -> Iterator[Flags]:
    """The same, with a plan for each row."""
    for row in range(worlds.shape[1]):
        alone, possible = findings.row(row), np.zeros(1, np.bool_)
        with reporting_to(None), suppress(ImpossibleEvidence):
            if random:
                worlds[:, row] = sample_worlds(engine, alone, 1, random, budget)[:, 0]
            else:
                worlds[:, row] = best_worlds(engine, alone, over, 1, budget)[0].world
            possible[0] = True
        yield possible
