"""Puts a question and its evidence into the form that an engine takes."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from worldsum.errors import ImpossibleEvidence, TooLarge, unknown
from worldsum.factors.graph import FactorGraph, GraphBuilder
from worldsum.inference.evidence import Evidence, Weights, evidence_from
from worldsum.inference.exact.engine import Engine
from worldsum.inference.exact.execution import Findings, Results
from worldsum.inference.exact.plans import OPERATION_SECONDS
from worldsum.inference.exact.run import LOG_SCALE, MANTISSA, PROBABILITIES, TINY
from worldsum.logic.propositions import IS_TRUE, Proposition, Test, factors_of
from worldsum.runtime.arrays import Floats, Ints, States
from worldsum.runtime.budget import Budget, format_bytes, make_budget
from worldsum.runtime.cache import Cache

METHODS = ("auto", "exact")
_OPTIONS = ("memory", "seconds", "threads", "seed", "method")
_DEFAULT_BUDGET = Budget()


def budget_from(options: Mapping[str, object]) -> Budget:
    """The budget that a call's options give. An exact answer needs no `seed`."""
    if not options:
        return _DEFAULT_BUDGET
    for option in options:
        if option not in _OPTIONS:
            raise unknown("option", option, _OPTIONS)
    if options.get("method", "auto") not in METHODS:
        raise unknown("method", options["method"], METHODS)
    return make_budget(options.get("memory"), options.get("seconds"), options.get("threads"))


class Problem(NamedTuple):
    """An engine whose graph includes the formulas of a question, and the rest of the evidence."""

    engine: Engine
    findings: Findings
    defined: list[int]  # for each formula asked about, a variable that is 1 where it holds


class Reasoner:
    """Answers about one factor graph. Raises ImpossibleEvidence, with no message, for the caller to word."""

    def __init__(self, graph: FactorGraph) -> None:
        self.graph = graph
        self._engine = Engine(graph)
        self._extended: Cache[object, tuple[Engine, list[int]]] = Cache(max(2, min(32, 1_000_000 // len(graph.values))))

    def problem(
        self, evidence: Evidence, formulas: Sequence[Proposition] = (), weighted: Container[int] = ()
    ) -> Problem:
        """The variables in `weighted` are left free to take other weights."""
        weights: dict[int, tuple[float, ...]] = {}
        repeated: list[Weights] = []  # multiplied together, these could underflow
        for variable, vector in evidence.weights:
            if variable in weights or variable in weighted:
                repeated.append((variable, vector))
            else:
                weights[variable] = vector
        engine, defined = self._engine, list[int]()
        if formulas or repeated or evidence.constraints:
            key = (tuple(formulas), tuple(repeated), evidence.constraints)
            engine, defined = self._extended.get(key) or self._extended.keep(key, self._extend(*key))

        states = engine.unobserved.copy()
        for variable, state in evidence.states.items():
            states[variable] = state
        if not weights:
            return Problem(engine, Findings(states[:, None]), defined)
        starts = np.full(len(states), -1, np.int64)
        flat: list[float] = []
        for variable, vector in weights.items():
            starts[variable] = len(flat)
            flat += vector
        return Problem(engine, Findings(states[:, None], starts, np.array(flat)[:, None]), defined)

    def _extend(
        self, formulas: Sequence[Proposition], weights: Sequence[Weights], constraints: Sequence[Proposition]
    ) -> tuple[Engine, list[int]]:
        from worldsum.factors.gates import define, require

        builder = GraphBuilder(base=self.graph)
        for constraint in constraints:
            require(builder, constraint)
        for variable, vector in weights:
            builder.add([variable], np.array(vector))
        defined = [define(builder, formula) for formula in formulas]
        return Engine(builder.build()), defined

    def probability(self, event: Proposition, evidence: Evidence, budget: Budget) -> tuple[float, float]:
        """P(event | evidence), and its log."""
        if isinstance(event, Test):
            engine, findings, _ = self.problem(evidence)
            variable, allowed = event
        elif all(isinstance(part, Test | bool) for part in factors_of(event)):
            return self._ratio(evidence.merged(evidence_from([event])), evidence, budget)
        else:
            engine, findings, (variable,) = self.problem(evidence, [event])
            allowed = IS_TRUE
        results, places = engine.marginals(findings, [variable], budget)
        first = places.item(variable)
        shares = _possible(results).cells[PROBABILITIES + first : PROBABILITIES + first + len(allowed), 0].tolist()
        inside = shares[allowed.index(True)] if sum(allowed) == 1 else sum(compress(shares, allowed)) / sum(shares)
        if inside >= TINY:
            return inside, math.log(inside)
        return inside, float(np.logaddexp.reduce(results.logs()[first : first + len(allowed), 0][list(allowed)]))

    def _ratio(self, part: Evidence, whole: Evidence, budget: Budget) -> tuple[float, float]:
        """A conjunction is cheapest as more evidence, which narrows the graph where a gate would widen it."""
        below, above = (_possible(self._total(whole, budget)).cells[:, 0], self._total(part, budget).cells[:, 0])
        if above[MANTISSA] == 0:
            return 0.0, -math.inf
        shift = above.item(LOG_SCALE) - below.item(LOG_SCALE)
        log = min(math.log(above[MANTISSA]) - math.log(below[MANTISSA]) + shift, 0.0)
        return min(above.item(MANTISSA) / below.item(MANTISSA), 1.0) if shift == 0 else math.exp(log), log

    def _total(self, evidence: Evidence, budget: Budget) -> Results:
        engine, findings, _ = self.problem(evidence)
        return engine.total(findings, budget)

    def log_z(self, evidence: Evidence, budget: Budget) -> float:
        return self.log_total(evidence, budget) + self.graph.log_constant

    def log_total(self, evidence: Evidence, budget: Budget) -> float:
        """log Z without the graph's constant, which would only cost digits in a ratio."""
        return self._total(evidence, budget).log_totals().item()

    def marginals(self, wanted: list[int] | range, evidence: Evidence, budget: Budget) -> tuple[Results, Ints]:
        engine, findings, _ = self.problem(evidence)
        results, places = engine.marginals(findings, wanted, budget)
        return _possible(results), places

    def joint(self, variables: list[int], evidence: Evidence, budget: Budget) -> tuple[Floats, Floats]:
        """Probabilities and their logs, with an axis for each of the binary or distinct `variables`."""
        repeats = [place for place, variable in enumerate(variables) if variable in variables[:place]]
        engine, findings, copies = self.problem(evidence, [Test(variables[place], IS_TRUE) for place in repeats])
        copy_at = dict(zip(repeats, copies))
        variables = [copy_at.get(place, variable) for place, variable in enumerate(variables)]
        results, axes = engine.joint(findings, variables, budget)
        shape, order = engine.graph.sizes[axes], [axes.index(variable) for variable in variables]
        probabilities, logs = _possible(results).probabilities, results.logs()
        return probabilities.reshape(shape).transpose(order), logs.reshape(shape).transpose(order)

    def best(
        self, over: list[int] | None, count: int, evidence: Evidence, budget: Budget
    ) -> list[tuple[float, States]]:
        from worldsum.inference.exact.worlds import best_worlds

        engine, findings, _ = self.problem(evidence)
        worlds = best_worlds(engine, findings, over, count, budget)
        if not worlds:
            raise ImpossibleEvidence
        return [(log_weight + self.graph.log_constant, world) for log_weight, world in worlds]

    def sample(self, count: int, seed: int | None, evidence: Evidence, budget: Budget) -> States:
        from worldsum.inference.exact.worlds import sample_worlds

        engine, findings, _ = self.problem(evidence)
        if not budget.holds(needed := count * (5 * len(findings.states) + 40)):
            raise TooLarge(
                f"{count:,} samples need about {format_bytes(budget.needed_for(needed))} of memory, and "
                f"{format_bytes(budget.total_bytes())} is allowed; draw fewer at a time"
            )
        worlds = sample_worlds(engine, findings, count, np.random.default_rng(seed), budget)
        if worlds is None:
            raise ImpossibleEvidence
        return worlds

    def counterexample(self, claim: Proposition, evidence: Evidence, budget: Budget) -> list[int] | None:
        """A possible world in which the claim fails."""
        from worldsum.inference.entailment import PossibleWorlds

        engine, findings, (holds,) = self.problem(evidence, [claim])
        worlds = PossibleWorlds(engine.graph, findings, budget.seconds)
        world = worlds.find({holds: 0})
        if world is None and worlds.find({}) is None:
            raise ImpossibleEvidence
        return world

    def cost(
        self, question: str, wanted: list[int] | None, evidence: Evidence, budget: Budget, search_seconds: float | None
    ) -> tuple[float, int, float, int]:
        """The multiplications, bytes, seconds and slices of a question's plan."""
        engine, findings, _ = self.problem(evidence)
        effort = None if search_seconds is None else make_budget(seconds=search_seconds).seconds / OPERATION_SECONDS
        if question == "marginals":
            plans = [plan for plan, _ in engine.marginal_plans(findings, wanted or [], budget, effort)]
        elif question in ("log_z", "most_likely"):
            task = engine.total_task() if question == "log_z" else engine.best_task(wanted)
            plans = [engine.plan(task, findings, budget, effort)[0]]
        else:
            raise unknown("question", question, ["marginals", "log_z", "most_likely"])
        multiplications = float(sum(plan.program.multiplications * plan.slices for plan in plans))
        seconds = sum(plan.work for plan in plans) * OPERATION_SECONDS
        return (multiplications, max(plan.memory for plan in plans), seconds, max(plan.slices for plan in plans))


def _possible(results: Results) -> Results:
    if results.cells.item(MANTISSA, 0) == 0:
        raise ImpossibleEvidence
    return results
