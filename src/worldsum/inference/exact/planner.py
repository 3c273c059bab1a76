"""Makes plans that fit the budget, and remembers them."""

from __future__ import annotations

import math
import threading
from functools import cached_property
from typing import NamedTuple

import numpy as np

from worldsum.errors import TooLarge
from worldsum.factors.graph import FactorGraph, Scopes
from worldsum.inference.exact.layout import lay_out
from worldsum.inference.exact.steps import MOST_TABLE_CELLS, Program
from worldsum.inference.exact.search import Search, first_tree
from worldsum.inference.exact.simplify import FIXED, JOINT, MAXIMISED, WANTED, WEIGHTED, Leaves, select_leaves
from worldsum.inference.exact.tree import MOST_BITS, Tree, memory_by_variable, restrict
from worldsum.runtime.arrays import Bytes, Flags, starts_of
from worldsum.runtime.budget import Budget, format_bytes, format_seconds
from worldsum.runtime.cache import Cache

OPERATION_SECONDS = 0.5e-9

# Making a special plan costs about this many operations, and this many more for each leaf.
_PLAN_OVERHEAD = 120_000
_LEAF_OVERHEAD = 2_000
# How many runs of a plan the search for it may cost. The whole graph's tree serves all later calls.
_SPECIAL_EFFORT = 0.25
_SHARED_EFFORT = 24.0
_SHARE_OF_TIME = 0.1
_KEPT_PLANS = 12


class Costly(Exception):
    """The task is worth simplifying further before it is planned."""


class Task(NamedTuple):
    """What is asked, apart from the evidence."""

    roles: Bytes
    needs_total: bool = False
    walked: bool = False  # worlds are chosen from the tables afterwards
    anchored: bool = False  # some variables are maximised and others summed


class Plan(NamedTuple):
    """A program, to be run once for each combination of states of the `sliced` variables."""

    program: Program
    leaves: Leaves
    tree: Tree
    task: Task
    sliced: tuple[int, ...] = ()
    batch: int = 1  # rows that one run answers

    @property
    def slices(self) -> int:
        return math.prod(int(self.program.scopes.sizes[variable]) for variable in self.sliced)

    @property
    def work(self) -> float:
        return float(self.program.work[-1]) * self.slices

    @property
    def memory(self) -> int:
        return 8 * self.program.arena_cells


class Planner:
    """A small graph gets one general plan, in which evidence is a vector. A large one gets a special
    plan for each pattern of evidence, from which observed and irrelevant variables are gone."""

    def __init__(self, graph: FactorGraph) -> None:
        self._graph = graph
        self._none_late = np.zeros(len(graph.sizes), np.bool_)
        self._general: dict[tuple[int, bool], Plan | None] = {}
        self._special: Cache[tuple[object, ...], Plan] = Cache(_KEPT_PLANS)
        self._shared: Search | None = None
        self._work_planned = 0.0
        self._lock = threading.Lock()

    def overhead(self, leaves: int) -> float:
        return _PLAN_OVERHEAD + _LEAF_OVERHEAD * leaves

    def general(self, role: int, budget: Budget, prunable: bool) -> Plan | None:
        """The plan for any evidence in which every variable has `role`, unless a special one is cheaper.

        That of a `prunable` question would have few leaves, and be quick to make and to run.
        """
        if (role, prunable) not in self._general:
            leaves = (
                len(self._graph) // 8 if prunable and self._graph.children.max() >= 0 else len(self._graph)
            )
            affordable = self.overhead(leaves) * (1 if prunable else 2) / (3 if role == WANTED else 1)
            plan = self._general.get((role, not prunable))
            if len(self._graph.values) > affordable or self._first_tree.cost > 2 * affordable:
                plan = None
            elif plan is None:
                tree = Search(self._all_leaves.core, self._none_late, self._first_tree).improve(
                    _SHARED_EFFORT, affordable
                )
                task = Task(
                    np.full(len(self._graph.sizes), WEIGHTED | role, np.uint8), walked=role == MAXIMISED
                )
                plan = self._compile(self._all_leaves, tree, task) if tree.cost <= affordable else None
            self._general[role, prunable] = plan
        plan = self._general[role, prunable]
        return plan if plan and budget.holds(plan.memory) else None

    def special(
        self,
        task: Task,
        budget: Budget,
        runs: float = 1.0,
        effort: float | None = None,
        most_cost: float = math.inf,
    ) -> Plan:
        """`runs` says how often the plan will run. `effort` overrides the operations spent on search.

        Raises Costly, before any search, if the first tree costs more than `most_cost`.
        """
        key = (
            task.roles.tobytes(),
            *task[1:],
            math.ceil(math.log(runs, 16)),
            effort,
            most_cost,
            budget.memory,
        )
        plan = self._special.get(key)
        if plan is None or not budget.holds(plan.memory):
            plan = self._special.keep(key, self._make(task, budget, runs, effort, most_cost))
        if plan.work * OPERATION_SECONDS > budget.seconds:
            raise _too_slow(plan.work, budget)
        return plan

    def batched(self, plan: Plan, rows: int) -> Plan:
        return self._compile(plan.leaves, plan.tree, plan.task, rows)

    def select(self, task: Task) -> Leaves:
        graph = self._graph
        select = select_leaves.sized(10 * len(graph.scopes.variables))
        return select(
            *graph.scopes, graph.children, graph.has_zeros, task.roles, task.needs_total, task.anchored
        )

    @cached_property
    def _all_leaves(self) -> Leaves:
        return self.select(Task(np.full(len(self._graph.sizes), WEIGHTED, np.uint8), needs_total=True))

    @cached_property
    def _first_tree(self) -> Tree:
        """The whole graph's, if it is narrow enough for a general plan."""
        return first_tree(
            self._all_leaves.core, self._none_late, math.log2(4 * self.overhead(len(self._graph)))
        )

    def _make(self, task: Task, budget: Budget, runs: float, effort: float | None, most_cost: float) -> Plan:
        leaves = self.select(task)
        late = task.roles & MAXIMISED > 0 if task.anchored else self._none_late
        passes = 3 if np.count_nonzero(task.roles & WANTED) > 1 else 1
        most = budget.seconds * _SHARE_OF_TIME / OPERATION_SECONDS
        # Ties and samples depend on the tree, so theirs must not depend on earlier calls.
        shareable = not task.walked and effort is None and leaves.factors[-1] > 0
        tree = self._shared_tree(leaves, most) if shareable else None
        if tree is None or tree.cost * passes * runs > self.overhead(len(leaves.factors)):
            fresh = first_tree(leaves.core, late)
            tree = fresh if tree is None or fresh.cost < tree.cost else tree
        if tree.cost > most_cost:
            raise Costly
        if tree.cost == math.inf:
            raise TooLarge(
                f"the model is too wide for an exact answer: the plans found need a table of more than "
                f"{format_bytes(8 * 2**MOST_BITS)} of memory, and {format_bytes(budget.total_bytes())} is allowed"
            )
        search = Search(leaves.core, late, tree)
        tree = (
            search.improve(_SPECIAL_EFFORT * passes * runs, most)
            if effort is None
            else search.improve(math.inf, effort)
        )
        if shareable:
            self._work_planned += min(
                tree.cost * passes * runs + _LEAF_OVERHEAD * len(leaves.factors) / 2, most
            )
        return self._fit(task, leaves, tree, late, passes, budget)

    def _shared_tree(self, leaves: Leaves, most: float) -> Tree | None:
        """The whole graph's tree, cut down to `leaves`. It improves as the work done on the graph grows."""
        if self._work_planned < self.overhead(len(self._graph)):
            return None
        with self._lock:
            if self._shared is None:
                core = self._all_leaves.core
                self._shared = Search(core, self._none_late, first_tree(core, self._none_late))
            tree = self._shared.improve(_SHARED_EFFORT, min(most, self._work_planned / 2))
        if tree.cost == math.inf:
            return None
        return restrict.sized(10 * len(tree.pairs))(tree.pairs, leaves.core, leaves.factors)

    def _fit(self, task: Task, leaves: Leaves, tree: Tree, late: Flags, passes: int, budget: Budget) -> Plan:
        """Fix one variable after another, to be summed over outside the program, until the tables fit."""
        if tree.cost <= MOST_TABLE_CELLS and budget.holds(8 * tree.cost / 64):
            plan = self._compile(leaves, tree, task)
            if budget.holds(plan.memory):
                return plan
        most_work = budget.seconds / OPERATION_SECONDS
        sliceable = task.roles & JOINT == 0
        if task.anchored:
            sliceable &= late
        room = budget.table_bytes() / 2  # two slices can then run side by side
        sliced: list[int] = []
        slices, unsliced_work, needed = 1, tree.cost * passes, 0.0
        while True:
            saved, largest = memory_by_variable.sized(50 * len(tree.pairs))(leaves.core, tree.pairs)
            needed = needed or 16 * largest
            if slices * tree.cost > most_work:
                if unsliced_work > most_work:
                    raise _too_slow(unsliced_work, budget, needed)
                raise _too_wide(needed, budget, "and cutting it into slices that fit would take too long")
            if largest <= min(room / 4, MOST_TABLE_CELLS):
                plan = self._compile(leaves, tree, task)._replace(sliced=tuple(sliced))
                needed = needed if sliced else plan.memory
                if plan.memory <= (room if sliced else 2 * room):
                    return plan
            variable = int(np.argmax(saved * sliceable))
            if saved[variable] * sliceable[variable] <= 0 or 8 * largest * len(leaves.factors) < room / 64:
                raise _too_wide(needed, budget, "and no slicing makes it fit")
            sliced.append(variable)
            slices *= int(self._graph.sizes[variable])
            task = task._replace(roles=task.roles.copy())
            task.roles[variable] |= FIXED
            leaves, tree = self._slice(task, leaves, tree)
            tree = Search(leaves.core, late, tree).improve(
                _SPECIAL_EFFORT * slices / 8, most_work * _SHARE_OF_TIME / 16
            )

    def _slice(self, task: Task, leaves: Leaves, tree: Tree) -> tuple[Leaves, Tree]:
        """The same leaves and tree, less the variables that are now fixed."""
        fixed = task.roles & FIXED > 0

        def without_fixed(scopes: Scopes) -> Scopes:
            kept = ~fixed[scopes.variables]
            return Scopes(scopes.sizes, starts_of(kept)[scopes.starts], scopes.variables[kept])

        leaves = leaves._replace(scopes=without_fixed(leaves.scopes), core=without_fixed(leaves.core))
        places = np.arange(len(leaves.factors))
        return leaves, restrict.sized(10 * len(tree.pairs))(tree.pairs, leaves.core, places)

    def _compile(self, leaves: Leaves, tree: Tree, task: Task, rows: int = 1) -> Plan:
        graph = self._graph
        program = lay_out.sized(800 * len(leaves.factors))(
            graph.scopes,
            graph.value_starts,
            leaves.factors,
            leaves.scopes,
            leaves.homes,
            tree.pairs,
            task.roles,
            task.walked,
            rows,
        )
        return Plan(program, leaves, tree, task, (), rows)


def _too_wide(needed: float, budget: Budget, reason: str) -> TooLarge:
    return TooLarge(
        f"an exact answer needs about {format_bytes(budget.needed_for(needed))} of memory, "
        f"{format_bytes(budget.total_bytes())} is allowed, {reason}; raise `memory`"
    )


def _too_slow(work: float, budget: Budget, needed: float = 0.0) -> TooLarge:
    memory = f" and {format_bytes(budget.needed_for(needed))} of memory" if needed else ""
    return TooLarge(
        f"an exact answer needs about {format_seconds(work * OPERATION_SECONDS)}{memory}; the budget is "
        f"{format_seconds(budget.seconds)} and {format_bytes(budget.total_bytes())}. Raise `seconds` or `memory`"
    )
