"""Lowers propositions to small factors, over auxiliary variables where they are wide."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from worldsum.factors.graph import GraphBuilder
from worldsum.logic.propositions import IS_TRUE, Gate, Proposition, Test, factors_of, sizes_in
from worldsum.runtime.arrays import Flags

_MOST_CELLS = 64
_OPERATIONS = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def require(builder: GraphBuilder, proposition: Proposition) -> None:
    """Make the worlds where `proposition` fails impossible."""
    for part in factors_of(proposition):
        scope, truth = _tabulate(builder, part)
        builder.add(scope, truth.astype(np.float64))


def reward(builder: GraphBuilder, proposition: Proposition, weight: float) -> None:
    """Multiply the worlds where `proposition` holds by exp(weight)."""
    scope, truth = _tabulate(builder, proposition)
    builder.add_logs(scope, np.where(truth, weight, 0.0))


def define(builder: GraphBuilder, proposition: Proposition) -> int:
    """A new variable that is in state 1 exactly when `proposition` holds."""
    scope, truth = _tabulate(builder, proposition)
    variable = builder.add_variable(2)
    builder.add([*scope, variable], np.stack([~truth, truth], axis=-1).astype(np.float64), child=variable)
    return variable


def _tabulate(builder: GraphBuilder, proposition: Proposition) -> tuple[list[int], Flags]:
    if isinstance(proposition, bool):
        return [], np.array(proposition)
    proposition = _narrowed(builder, proposition)
    scope = list(sizes_in(proposition))
    return scope, _truth(proposition, scope)


def _narrowed(builder: GraphBuilder, proposition: Test | Gate) -> Test | Gate:
    """An equivalent proposition with a small table. A wide gate becomes a chain of narrow ones."""
    if isinstance(proposition, Test) or math.prod(sizes_in(proposition).values()) <= _MOST_CELLS:
        return proposition
    # Variables with near numbers tend to be near in the graph, and a chain that follows it stays narrow.
    parts = sorted(proposition.parts, key=lambda part: min(sizes_in(part)))
    chain = _as_test(builder, parts[0])
    for part in parts[1:-1]:
        chain = _as_test(builder, Gate(proposition.operator, (chain, _as_test(builder, part))))
    return Gate(proposition.operator, (chain, _as_test(builder, parts[-1])))


def _as_test(builder: GraphBuilder, proposition: Test | Gate) -> Test:
    return proposition if isinstance(proposition, Test) else Test(define(builder, proposition), IS_TRUE)


def _truth(proposition: Test | Gate, scope: list[int]) -> Flags:
    if isinstance(proposition, Gate):
        return reduce(_OPERATIONS[proposition.operator], [_truth(part, scope) for part in proposition.parts])
    shape = [-1 if variable == proposition.variable else 1 for variable in scope]
    return np.array(proposition.allowed).reshape(shape)
