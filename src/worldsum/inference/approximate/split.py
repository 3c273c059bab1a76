"""Puts the evidence into a graph, which then falls into components that each get their own method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from worldsum.errors import ImpossibleEvidence, TooLarge
from worldsum.factors.graph import FactorGraph, GraphBuilder
from worldsum.factors.groups import components
from worldsum.factors.parts import subgraph
from worldsum.inference.exact.engine import Engine, with_evidence
from worldsum.inference.exact.execution import Findings
from worldsum.inference.exact.plans import Task
from worldsum.runtime.arrays import Flags, Ints
from worldsum.runtime.budget import Budget

Answer = TypeVar("Answer")

_NARROW_BITS = 16
_VARIABLES_AT_ONCE = 30_000
_MOST_HALVINGS = 4
# At the peak: the graph, its copy without the evidence, and the samplers' indexes.
_CELL_BYTES, _LEG_BYTES, _FACTOR_BYTES = 44, 96, 88


class Part(NamedTuple):
    graph: FactorGraph
    variables: Ints  # their numbers in the whole graph

    def within(self, chosen: Flags) -> Part:
        """Some whole components."""
        _, starts, legs = self.graph.scopes
        if chosen.all():
            return self
        factors = np.append(0, 1 + np.flatnonzero(chosen[legs[starts[1:-1]]]))
        graph, variables = subgraph(self.graph, factors, np.full(len(chosen), -1, np.int32))
        return Part(graph, self.variables[variables])


class Split:
    """`states` has what is observed or follows from that, and `log_constant` the weight that it decides."""

    def __init__(self, engine: Engine, task: Task, findings: Findings, budget: Budget) -> None:
        whole = engine.graph
        size = _CELL_BYTES * len(whole.values) + _LEG_BYTES * len(whole.scopes.variables) + _FACTOR_BYTES * len(whole)
        budget.check_fits(
            size, f"an estimate over {len(whole):,} factors needs", "raise `memory`, or use a smaller model"
        )
        if len(findings.weights):
            builder = GraphBuilder(base=engine.graph)
            for variable, start in enumerate(findings.weight_starts.tolist()):
                if start >= 0:
                    builder.add([variable], findings.weights[start : start + builder.sizes[variable], 0])
            engine, findings = Engine(builder.build()), Findings(findings.states)
        task = task._replace(anchored=False)
        findings = engine.propagated(with_evidence(task, findings), findings)
        self.states, self._budget = findings.states[:, 0], budget
        self.whole = Part(
            *subgraph(engine.graph, engine.planner.select(with_evidence(task, findings)).factors, self.states)
        )
        self.log_constant = self.whole.graph.log_constant
        if self.log_constant == -math.inf:
            raise ImpossibleEvidence

    def answers(
        self, exact: Callable[[Part, Engine, Findings, Budget], Answer], estimate: Callable[[Part, Budget], Answer]
    ) -> Iterator[tuple[Part, Answer]]:
        """Each group of components with its answer. The wide ones share the time that is left by their sizes."""
        budget = self._budget
        wide = [self.whole] if len(self.whole.variables) else []
        if budget.method == "auto" and wide:
            wide = []
            for part, is_most in self._groups():
                if is_most and not wide:  # all else is narrow, so this is why the whole was refused
                    wide.append(part)
                else:
                    yield from self._exact_where_possible(part, exact, wide, _MOST_HALVINGS)
        sizes = [len(part.graph.scopes.variables) for part in wide]
        for number, part in enumerate(wide):
            seed = None if budget.seed is None else budget.seed * len(wide) + number
            seconds = budget.seconds * sizes[number] / sum(sizes)
            yield (
                part,
                estimate(part, budget.part(sizes[number] / sum(sizes[number:]))._replace(seconds=seconds, seed=seed)),
            )

    def _groups(self) -> Iterator[tuple[Part, bool]]:
        """Components many at a time, from small to large, and last the largest alone: is it most of the graph?"""
        graph = self.whole.graph
        labels = components(graph.scopes)
        bits = np.bincount(labels, np.log2(graph.sizes) + 1e-9)
        leaders = np.flatnonzero(bits)
        leaders = leaders[np.argsort(bits[leaders], kind="stable")]
        counts = np.bincount(labels)[leaders]
        batches = 2 * (np.cumsum(counts) // _VARIABLES_AT_ONCE) + (bits[leaders] > _NARROW_BITS)
        batches[-1] = batches.max() + 1
        batch_of = np.zeros(len(labels), np.int64)
        batch_of[leaders] = batches
        for batch in np.unique(batches).tolist():
            yield self.whole.within(batch_of[labels] == batch), batch == batches[-1] and counts[-1] > len(labels) / 2

    def _exact_where_possible(
        self, part: Part, exact: Callable[[Part, Engine, Findings, Budget], Answer], wide: list[Part], halvings: int
    ) -> Iterator[tuple[Part, Answer]]:
        engine, share = Engine(part.graph), len(part.variables) / len(self.whole.variables)
        budget = self._budget._replace(seconds=self._budget.seconds * max(share / 2, 0.02))
        try:
            answer = exact(part, engine, Findings(engine.unobserved[:, None]), budget)
        except TooLarge:
            labels = components(part.graph.scopes)
            leaders = np.unique(labels)
            if len(leaders) == 1 or not halvings:
                wide.append(part)
                return
            first_half = labels < leaders[len(leaders) // 2]
            for half in (first_half, ~first_half):
                yield from self._exact_where_possible(part.within(half), exact, wide, halvings - 1)
        else:
            yield part, answer
