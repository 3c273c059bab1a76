"""Puts the evidence into a graph, which then falls into components that each get their own method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from worldsum.errors import ImpossibleEvidence, TooLarge
from worldsum.factors.graph import FactorGraph, GraphBuilder
from worldsum.factors.groups import components
from worldsum.factors.parts import subgraph
from worldsum.inference.approximate.wide import check_fits
from worldsum.inference.evidence import Findings, no_findings
from worldsum.inference.exact.engine import Engine, with_evidence
from worldsum.inference.exact.plans import Task
from worldsum.runtime.arrays import Bytes, Ints
from worldsum.runtime.budget import Budget
from worldsum.runtime.tasks import run_tasks

Answer = TypeVar("Answer")

_NARROW_BITS = 16
_VARIABLES_AT_ONCE = 30_000
_MOST_HALVINGS = 4
_SELECTING_BYTES = 96  # for each factor, while those that matter are picked out


class Part(NamedTuple):
    graph: FactorGraph
    variables: Ints  # their numbers in the whole graph
    roles: Bytes

    def no_findings(self) -> Findings:
        return no_findings(len(self.variables))

    def halves(self) -> list[Part]:
        """Each with half of the components; none if there is just one."""
        _, starts, legs = self.graph.scopes
        labels = components(self.graph.scopes)
        leaders = np.unique(labels)
        if len(leaders) < 2:
            return []
        is_early = labels[legs[starts[1:-1]]] < leaders[len(leaders) // 2]
        unobserved = self.no_findings().states[:, 0]
        parts = [subgraph(self.graph, 1 + np.flatnonzero(chosen), unobserved) for chosen in (is_early, ~is_early)]
        return [Part(graph, self.variables[own], self.roles[own]) for graph, own in parts]


Solver: TypeAlias = Callable[[Part, Budget], Answer]


class Split:
    """`states` has what is observed or follows from that, and `log_constant` the weight outside the parts so far."""

    def __init__(self, engine: Engine, task: Task, findings: Findings, budget: Budget) -> None:
        held = 2 * engine.graph.bytes  # with its parts
        check_fits(engine.graph, budget, held + _SELECTING_BYTES * len(engine.graph))
        if len(findings.weights):
            builder = GraphBuilder(base=engine.graph)
            for variable, start in enumerate(findings.weight_starts.tolist()):
                if start >= 0:
                    builder.add([variable], findings.weights[start : start + builder.sizes[variable], 0])
            engine, findings = Engine(builder.build()), Findings(findings.states)
        task = task._replace(anchored=False)
        findings = engine.propagated(with_evidence(task, findings), findings)
        self.states, self._budget = findings.states[:, 0], budget._replace(held=held)
        self.log_constant = 0.0
        self._engine, self._task = engine, with_evidence(task, findings)

    def whole(self) -> Part:
        return self._part(self._engine.planner.select(self._task).factors)

    def answers(self, exact: Solver[Answer], estimate: Solver[Answer]) -> Iterator[tuple[Part, Answer]]:
        """Each group of components with its answer. The wide ones share the time that is left by their sizes."""
        budget = self._budget
        parts = map(self._part, self._groups()) if budget.method == "auto" else [self.whole()]
        wide = [part for part in parts if len(part.variables)]
        if budget.method == "auto" and wide:
            attempts = self._attempts(exact, wide)
            yield from ((part, found) for part, found in attempts if found is not None)
            wide = [part for part, found in attempts if found is None]
        sizes = [len(part.graph.scopes.variables) for part in wide]
        for number, (part, size) in enumerate(zip(wide, sizes)):
            seed = None if budget.seed is None else budget.seed * len(wide) + number
            # Its work is planned from the whole budget, which no clock has a say in.
            own = budget.part(size / sum(sizes[number:]))._replace(
                seconds=budget.seconds * size / sum(sizes), seed=seed
            )
            yield part, estimate(part, own)

    def _attempts(self, exact: Solver[Answer], parts: list[Part]) -> list[tuple[Part, Answer | None]]:
        """The parts, some of them cut smaller, each with its exact answer if it is narrow."""
        count, (*others, largest) = sum(len(part.variables) for part in parts), parts
        attempt = partial(_exact_where_possible, exact, self._budget, count)
        attempts = [pair for pairs in run_tasks(attempt, others, 1, self._budget.executor) for pair in pairs]
        # If all else is narrow and this is most of the graph, it is why the whole was refused.
        if 2 * len(largest.variables) > count and all(found is not None for _, found in attempts):
            return [*attempts, (largest, None)]
        return attempts + attempt(largest)

    def _part(self, factors: Ints) -> Part:
        graph, variables = subgraph(self._engine.graph, factors, self.states)
        self.log_constant += graph.log_constant
        if self.log_constant == -math.inf:
            raise ImpossibleEvidence
        return Part(graph, variables, self._task.roles[variables])

    def _groups(self) -> list[Ints]:
        """The factors that are numbers, components many at a time from small to large, and the largest alone."""
        factors, scopes, *_ = self._engine.planner.select(self._task)
        sizes, starts, legs = scopes
        labels, present = components(scopes), np.bincount(legs, minlength=len(sizes)) > 0
        bits = np.bincount(labels, present * (np.log2(sizes) + 1e-9))
        leaders = np.flatnonzero(bits)
        leaders = leaders[np.argsort(bits[leaders], kind="stable")]
        batches = 2 * (np.cumsum(np.bincount(labels)[leaders]) // _VARIABLES_AT_ONCE) + (bits[leaders] > _NARROW_BITS)
        batches[-1:] = batches.max(initial=0) + 1
        batch_of = np.zeros(len(labels), np.int32)
        batch_of[leaders] = batches + 1
        owners = np.zeros(len(factors), np.int32)
        has_legs = starts[1:] > starts[:-1]
        owners[has_legs] = batch_of[labels][legs[starts[:-1][has_legs]]]
        return [factors[owners == batch] for batch in np.unique(np.append(batches + 1, 0)).tolist()]


def _exact_where_possible(
    exact: Solver[Answer], budget: Budget, count: int, part: Part, halvings: int = _MOST_HALVINGS
) -> list[tuple[Part, Answer | None]]:
    """It may take half of its share of the time, out of `count` variables. A wide part has no answer."""
    seconds = budget.seconds * max(len(part.variables) / count / 2, 0.02)
    try:
        return [(part, exact(part, budget._replace(seconds=seconds)))]
    except TooLarge:
        halves = part.halves() if halvings else []
    found = [pair for half in halves for pair in _exact_where_possible(exact, budget, count, half, halvings - 1)]
    return found or [(part, None)]
