"""Decides what is possible by logic alone, from the zeros of a factor graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from worldsum.errors import ImpossibleEvidence
from worldsum.factors.graph import FactorGraph
from worldsum.inference.evidence import Findings
from worldsum.logic.cores import core
from worldsum.logic.sat import cheapest, solve
from worldsum.runtime.arrays import Ints, States, starts_of

ALWAYS, IGNORED = -1, -2  # in place of the premise that a zero belongs to
COST_UNIT = 1e-14


class PossibleWorlds:
    """The worlds that neither a zero of the graph nor the findings rule out.

    Each state of each variable is a literal. The two states of a binary variable share one.
    """

    def __init__(self, graph: FactorGraph, findings: Findings | None, seconds: float) -> None:
        self._graph, self._findings, self._seconds = graph, findings, seconds
        self._starts = starts_of(graph.sizes)
        self._literals = np.arange(1, self._starts[-1] + 1)
        binary = self._starts[:-1][graph.sizes == 2]
        self._literals[binary] = -self._literals[binary + 1]
        self.zeros = np.flatnonzero(graph.zeros)
        self.factors = self._factors_of(self.zeros)  # of each zero

    def find(self, states: dict[int, int], near: States | None = None) -> list[int] | None:
        """A possible world that has these states. The search starts from `near`."""
        wanted = [[self._literals.item(self._starts[variable] + state)] for variable, state in states.items()]
        preferred = -self._literals
        if near is not None:
            preferred[self._starts[:-1] + near] *= -1
        return self._world(
            solve(chain(self._clauses, wanted), self._seconds, () if near is None else preferred.tolist())
        )

    def counterexample(self, claim: int) -> list[int] | None:
        """A possible world in which this binary variable is 0. Raises ImpossibleEvidence if no world is possible."""
        world = self._world(solve(self._clauses, self._seconds, hoped=[self._literals.item(self._starts[claim])]))
        if world is None:
            raise ImpossibleEvidence
        return None if world[claim] else world

    def heaviest(self) -> list[int] | None:
        """By MaxSAT, to within COST_UNIT for each factor; None if the time did not prove one."""
        logs, starts = self._graph.log_values, self._graph.value_starts
        costs = np.repeat(np.maximum.reduceat(logs, starts[:-1]), np.diff(starts)) - logs
        cells = np.flatnonzero((costs >= COST_UNIT) & (costs < np.inf))
        # In the order in which their clauses come.
        cells = cells[np.argsort(np.diff(self._graph.scopes.starts)[self._factors_of(cells)], kind="stable")]
        whole_costs = [round(cost / COST_UNIT) for cost in costs[cells].tolist()]
        return self._world(cheapest(self._clauses, list(self._forbidding(cells)), whole_costs, self._seconds))

    def _factors_of(self, cells: Ints) -> Ints:
        return np.searchsorted(self._graph.value_starts, cells, "right") - 1

    def _world(self, solution: list[int] | None) -> list[int] | None:
        if solution is None:
            return None
        literals, true = np.array(solution, np.int64), np.zeros(len(self._literals) + 1, bool)
        true[literals[literals > 0]] = True
        holds = true[np.abs(self._literals)] == (self._literals > 0)
        firsts = np.minimum.reduceat(np.where(holds, np.arange(len(holds)), len(holds)), self._starts[:-1])
        return (firsts - self._starts[:-1]).tolist()

    def conflict(self, premises: Ints, minimal: bool = True) -> list[int] | None:
        """Premises whose zeros together leave no world, given the premise of each of `zeros`."""
        first = len(self._literals) + 1  # from here on, a literal switches a premise on
        clauses = [*self._domains(), *self._forbidding(self.zeros[premises == ALWAYS])]
        clauses += self._forbidding(self.zeros[premises >= 0], first + premises[premises >= 0])
        found = core(clauses, (first + np.unique(premises[premises >= 0])).tolist(), self._seconds, minimal)
        return None if found is None else [literal - first for literal in found]

    @cached_property
    def _clauses(self) -> list[list[int]]:
        return [*self._domains(), *self._forbidding(self.zeros)]

    def _domains(self) -> Iterator[list[int]]:
        # Every other clause only forbids states, so "at least one state" is enough: where a
        # solution gives a variable several, any of them will do.
        literals, sizes = self._literals, self._graph.sizes
        unshared = np.flatnonzero(sizes != 2)
        spans = map(slice, self._starts[unshared].tolist(), self._starts[unshared + 1].tolist())
        yield from map(literals.tolist().__getitem__, spans)
        if findings := self._findings:
            states = np.arange(len(literals)) - np.repeat(self._starts[:-1], sizes)
            observed = np.repeat(findings.states[:, 0], sizes)
            denied = (observed >= 0) & (observed != states)
            if len(findings.weight_starts):
                firsts = np.repeat(findings.weight_starts, sizes)
                denied[firsts >= 0] |= findings.weights[(firsts + states)[firsts >= 0], 0] == 0
            yield from (-self._literals[denied, None]).tolist()

    def _forbidding(self, entries: Ints, switches: Ints | None = None) -> Iterator[list[int]]:
        """A clause against each of these entries of the graph, those of narrower factors first."""
        graph, owners = self._graph, self._factors_of(entries)
        widths = np.diff(graph.scopes.starts)[owners]
        for width in np.unique(widths).tolist():
            alike = widths == width
            factors = owners[alike]
            cells = entries[alike] - graph.value_starts[factors]
            literals = np.empty((len(cells), width), np.int64)
            for axis in reversed(range(width)):
                variables = graph.scopes.variables[graph.scopes.starts[factors] + axis]
                cells, states = np.divmod(cells, graph.sizes[variables])
                literals[:, axis] = self._literals[self._starts[variables] + states]
            yield from (-(literals if switches is None else np.column_stack([literals, switches[alike]]))).tolist()
