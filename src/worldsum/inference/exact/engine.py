"""Sums over the worlds of one factor graph, each through the cheapest plan for it."""

from __future__ import annotations

import numpy as np

from worldsum.errors import TooLarge
from worldsum.factors.graph import FactorGraph
from worldsum.inference.exact.execution import Findings, Results, execute
from worldsum.inference.exact.planner import Costly, Plan, Planner, Task
from worldsum.inference.exact.simplify import FIXED, JOINT, MAXIMISED, WANTED, WEIGHTED
from worldsum.runtime.arrays import Bytes, Ints
from worldsum.runtime.budget import Budget, format_bytes

_WORTH_PROPAGATING = 50  # operations of a plan for each entry of the model


class Engine:
    def __init__(self, graph: FactorGraph) -> None:
        self.graph = graph
        self.planner = Planner(graph)
        self.unobserved = np.full(len(graph.sizes), -1, np.int32)
        self._worth_propagating = _WORTH_PROPAGATING * len(graph.values) if graph.has_zeros.any() else np.inf

    def marginals(
        self, findings: Findings, wanted: list[int] | range, budget: Budget
    ) -> tuple[Results, Ints]:
        """The results, and where each variable's marginal starts in them."""
        plan = self.planner.general(WANTED, budget, prunable=8 * len(wanted) <= len(findings.states))
        if plan is None:
            plan, findings = self.plan(self.marginals_task(wanted), findings, budget)
        return execute(self.graph, plan, findings, budget), plan.program.places

    def total(self, findings: Findings, budget: Budget) -> Results:
        """The weight of all worlds, leaving out the graph's constant."""
        plan = self.planner.general(0, budget, prunable=True)
        if plan is None:
            plan, findings = self.plan(self.total_task(), findings, budget)
        return execute(self.graph, plan, findings, budget)

    def joint(self, findings: Findings, variables: list[int], budget: Budget) -> tuple[Results, list[int]]:
        """The joint table of distinct variables, and the order of its axes."""
        needed = 48 * np.prod(self.graph.sizes[variables], dtype=float)
        if not budget.holds(needed):
            raise TooLarge(
                f"this joint table needs about {format_bytes(budget.needed_for(needed))} of memory, "
                f"and {format_bytes(budget.total_bytes())} is allowed; ask for fewer variables"
            )
        plan, findings = self.plan(Task(self.roles(JOINT, variables)), findings, budget)
        axes = sorted(variables, key=plan.program.summed_at.item)
        return execute(self.graph, plan, findings, budget), axes

    def marginals_task(self, wanted: list[int] | range) -> Task:
        return Task(self.roles(WANTED, wanted))

    def total_task(self) -> Task:
        return Task(self.roles(), needs_total=True)

    def best_task(self, over: list[int] | None) -> Task:
        roles = self.roles(MAXIMISED, range(len(self.graph.sizes)) if over is None else over)
        return Task(roles, needs_total=True, walked=over != [], anchored=over is not None)

    def roles(self, role: int = 0, variables: list[int] | range = range(0)) -> Bytes:
        roles = np.zeros(len(self.graph.sizes), np.uint8)
        roles[slice(variables.stop) if isinstance(variables, range) else variables] = role
        return roles

    def plan(
        self, task: Task, findings: Findings, budget: Budget, effort: float | None = None
    ) -> tuple[Plan, Findings]:
        """A special plan for one row, and the findings to run it on, which may include implied states."""
        observed = with_evidence(task, findings)
        try:
            return self.planner.special(
                observed, budget, effort=effort, most_cost=self._worth_propagating
            ), findings
        except Costly:
            findings = self._propagated(observed, findings)
            return self.planner.special(with_evidence(task, findings), budget, effort=effort), findings

    def _propagated(self, task: Task, findings: Findings) -> Findings:
        from worldsum.inference.exact.propagation import propagate

        graph = self.graph
        factors = self.planner.select(task).factors
        factors = factors[graph.has_zeros[factors]]
        states = findings.states.copy()
        propagate.sized(10 * len(graph.values))(
            graph.scopes, graph.value_starts, graph.zeros, factors, states[:, 0]
        )
        return findings._replace(states=states)


def with_evidence(task: Task, findings: Findings) -> Task:
    """A variable observed in every row is fixed, unless it is an axis of the answer; in some, weighted."""
    observed = findings.states >= 0
    if observed.shape[1] == 1:
        roles = task.roles | observed[:, 0].view(np.uint8)
    else:
        roles = task.roles | np.where(observed.all(axis=1), FIXED, WEIGHTED * observed.any(axis=1)).astype(
            np.uint8
        )
    if len(findings.weight_starts):
        roles[findings.weight_starts >= 0] |= WEIGHTED
    pinned = roles & (JOINT | FIXED) == JOINT | FIXED
    roles[pinned] = JOINT | WEIGHTED
    return task._replace(roles=roles)
