"""A wide graph with no evidence left in it, and what all the methods need to know about it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from worldsum.errors import ImpossibleEvidence
from worldsum.factors.graph import FactorGraph
from worldsum.inference.exact.execution import Findings
from worldsum.inference.exact.simplify import Leaves, select_leaves
from worldsum.runtime.arrays import Bytes, Flags, Floats, Ints, States, starts_of
from worldsum.runtime.budget import Budget
from worldsum.runtime.tasks import Outcome, run_tasks

if TYPE_CHECKING:
    from worldsum.inference.entailment import PossibleWorlds

_ANY_SPAN = 700.0
_CACHED_LEGS = 2_000_000  # past this, a sweep waits on memory


class Uses(NamedTuple):
    """Where each variable occurs in the core. Those of variable v are from `starts[v]` to `starts[v + 1]`."""

    starts: Ints
    factors: Ints
    strides: Ints
    feeds_gate: Flags


class Wide:
    """The *core* is what remains without the barren tables. Those are drawn afterwards, parents first,
    so a formula that is only asked about never slows a sampler. A *gate* is a table of the core that decides
    its child; samplers draw the *free* variables, and gates follow. Weights here leave out the graph's constant.
    """

    def __init__(self, graph: FactorGraph, budget: Budget, roles: Bytes | None = None) -> None:
        self.graph, self.budget = graph, budget
        self.roles = np.zeros(len(graph.sizes), np.uint8) if roles is None else roles
        select = select_leaves.sized(10 * len(graph.scopes.variables))
        self.leaves: Leaves = select(*graph.scopes, graph.children, graph.has_zeros, self.roles, True, False)
        self.core = self.leaves.factors[1:]
        self.barren = self.leaves.barren[::-1].copy()
        self.variables = np.flatnonzero(np.bincount(self.leaves.scopes.variables, minlength=len(graph.sizes)))
        self.gates = self.core[_are_gates(graph)[self.core]]
        self.decided = np.full(len(graph), -1, np.int32)  # the variable that each gate decides
        self.decided[self.gates] = graph.children[self.gates]
        self.free = np.setdiff1d(self.variables, graph.children[self.gates], assume_unique=True)
        self.has_zeros = np.count_nonzero(graph.has_zeros[self.core]) > len(self.gates)  # other than in gates
        self.first_cells = starts_of(graph.sizes)
        self.legs = len(self.leaves.scopes.variables)
        # Effort is planned in operations of about a nanosecond, and never by the clock, so a seed fixes it.
        self.work_allowed = 1e9 * budget.seconds
        self.sweep_work = 2.5 * float(graph.sizes[graph.scopes.variables].sum()) + 12.0 * int(self.first_cells[-1]) + 50
        self.upper_bound = math.inf  # the least that mini-buckets have shown
        self.sweep_work *= 3 if self.legs > _CACHED_LEGS else 1
        self._entropy = np.random.SeedSequence(budget.seed).entropy

    def stream(self, *key: int) -> np.random.Generator:
        """Random numbers for one task, whichever thread runs it."""
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=key))

    def run(self, task: Callable[[int], Outcome], items: range, bytes_each: int = 0) -> list[Outcome]:
        threads = self.budget.workers()
        while threads > 1 and not self.budget.holds(2 * threads * bytes_each):
            threads -= 1
        return run_tasks(task, items, threads)

    @cached_property
    def in_core(self) -> Flags:
        return np.bincount(self.core, minlength=len(self.graph)) > 0

    @cached_property
    def uses(self) -> Uses:
        sizes, starts, variables = self.graph.scopes
        factors = np.repeat(np.arange(len(self.graph)), np.diff(starts))
        legs = np.flatnonzero(self.in_core[factors])
        legs = legs[np.argsort(variables[legs], kind="stable")]
        feeds_gate = np.bincount(variables[self.decided[factors] >= 0], minlength=len(sizes)) > 0
        return Uses(
            starts_of(np.bincount(variables[legs], minlength=len(sizes))),
            factors[legs],
            self._strides[legs],
            feeds_gate,
        )

    @cached_property
    def _strides(self) -> Ints:
        sizes, starts, variables = self.graph.scopes
        strides = np.ones(len(variables), np.int64)
        widths = np.diff(starts)
        for back in range(2, widths.max() + 1):
            legs = starts[1:][widths >= back] - back
            strides[legs] = strides[legs + 1] * sizes[variables[legs + 1]]
        return strides

    @cached_property
    def spans(self) -> Floats:
        """For each factor of the core, how far apart the logs of its entries other than zero lie."""
        logs, starts = self.graph.log_values, self.graph.value_starts[:-1]
        lows = np.minimum.reduceat(np.where(logs > -np.inf, logs, np.inf), starts)
        return np.maximum(np.maximum.reduceat(logs, starts) - lows, 0.0)[self.core]

    @cached_property
    def sways(self) -> Floats:
        """For each variable, by what part of itself the others can at most raise the chance of one of its states."""
        starts, variables = self.graph.scopes[1:]
        spans = np.full(len(self.graph), _ANY_SPAN)
        spans[self.core] = np.where(
            self.graph.has_zeros[self.core], _ANY_SPAN, self.spans * (np.diff(starts)[self.core] > 1)
        )
        # A barren table sways only its child.
        is_child = variables == np.repeat(self.graph.children, np.diff(starts))
        legs = np.repeat(spans, np.diff(starts)) * (np.repeat(self.in_core, np.diff(starts)) | is_child)
        return np.expm1(np.minimum(2 * np.bincount(variables, legs, len(self.graph.sizes)), _ANY_SPAN))

    @cached_property
    def largest_span(self) -> float:
        return float(self.spans.max(initial=0.0))

    @cached_property
    def penalty(self) -> float:
        """What a zero costs while annealing: so much that a cold world seldom has one."""
        return 1.5 * self.largest_span + 3 + math.log(len(self.graph))

    def factor_logs(self, world: States) -> Floats:
        """Each core factor's log in a world; 0 for the others."""
        starts, variables = self.graph.scopes[1:]
        entries = self.graph.value_starts[:-1] + np.diff(starts_of(world[variables] * self._strides)[starts])
        return np.where(self.in_core, self.graph.log_values[entries], 0.0)

    def log_weight(self, world: States) -> float:
        return float(self.factor_logs(world).sum())

    def loose_bound(self, summed: Flags) -> float:
        """Every factor at its largest, for each state of the `summed` variables."""
        peaks = np.maximum.reduceat(self.graph.log_values, self.graph.value_starts[:-1])
        return float(peaks[self.core].sum() + np.log(self.graph.sizes[self.variables][summed[self.variables]]).sum())

    def repaired(self, world: States) -> States:
        """The world if it is possible, or else one that is, found by starting the SAT solver from it."""
        if not (self.has_zeros or len(self.gates)) or self.log_weight(world) > -math.inf:
            return world
        found = self._possible.find({}, near=world)
        if found is None:
            raise ImpossibleEvidence
        return np.array(found, np.int32)

    @cached_property
    def _possible(self) -> PossibleWorlds:
        from worldsum.inference.entailment import PossibleWorlds

        return PossibleWorlds(
            self.graph, Findings(np.full((len(self.graph.sizes), 1), -1, np.int32)), self.budget.seconds
        )


def _are_gates(graph: FactorGraph) -> Flags:
    """The conditional tables that leave their child one state in each row."""
    gates = (graph.children >= 0) & graph.has_zeros
    if gates.any():
        lengths, zeros = (
            np.diff(graph.value_starts),
            np.add.reduceat(graph.zeros, graph.value_starts[:-1], dtype=np.int32),
        )
        gates &= (lengths - zeros) * graph.sizes[graph.children] == lengths
    return gates
