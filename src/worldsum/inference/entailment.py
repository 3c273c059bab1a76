"""Decides what is possible by logic alone, from the zeros of a factor graph."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from worldsum.factors.graph import FactorGraph
from worldsum.inference.exact.execution import Findings
from worldsum.logic.sat import solve
from worldsum.runtime.arrays import States, starts_of


class PossibleWorlds:
    """The worlds that neither a zero of the graph nor the findings rule out.

    Each state of each variable is a literal. The two states of a binary variable share one.
    """

    def __init__(self, graph: FactorGraph, findings: Findings, seconds: float) -> None:
        self._graph = graph
        self._starts = starts_of(graph.sizes)
        self._literals = np.arange(1, self._starts[-1] + 1)
        binary = self._starts[:-1][graph.sizes == 2]
        self._literals[binary] = -self._literals[binary + 1]
        self._clauses, self._seconds = list(self._encode(findings)), seconds

    def find(self, states: dict[int, int], near: States | None = None) -> list[int] | None:
        """A possible world that has these states. The search starts from `near`."""
        wanted = [[self._of(variable)[state]] for variable, state in states.items()]
        preferred = -self._literals
        if near is not None:
            preferred[self._starts[:-1] + near] *= -1
        true = solve(chain(self._clauses, wanted), self._seconds, () if near is None else preferred.tolist())
        if true is None:
            return None
        holds = np.isin(np.abs(self._literals), list(true)) == (self._literals > 0)
        firsts = np.minimum.reduceat(np.where(holds, np.arange(len(holds)), len(holds)), self._starts[:-1])
        return (firsts - self._starts[:-1]).tolist()

    def _of(self, variable: int) -> list[int]:
        return self._literals[self._starts[variable] : self._starts[variable + 1]].tolist()

    def _encode(self, findings: Findings) -> Iterator[list[int]]:
        # Every clause of a zero only forbids states, so "at least one state" is enough: where a
        # solution gives a variable several, any of them will do.
        graph = self._graph
        for variable, state in enumerate(findings.states[:, 0].tolist()):
            literals = self._of(variable)
            yield literals
            allowed = np.full(len(literals), True) if state < 0 else np.arange(len(literals)) == state
            if len(findings.weight_starts) and (start := findings.weight_starts[variable]) >= 0:
                allowed &= findings.weights[start : start + len(literals), 0] > 0
            yield from ([-literal] for literal, stays in zip(literals, allowed) if not stays)
        for factor in np.flatnonzero(graph.has_zeros).tolist():
            scope = graph.scope(factor)
            states = np.argwhere(graph.zeros[graph.entries(factor)].reshape(graph.sizes[scope]))
            yield from (-self._literals[self._starts[scope] + states]).tolist()
