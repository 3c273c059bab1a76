"""Cuts a factor graph down to the part that one question needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.runtime.arrays import Bytes, Flags, Ints
from worldsum.runtime.kernel import as_ints, helper, kernel

# A question gives each variable a role, made of these bits. A plan depends on nothing else.
FIXED = 1  # its state is known when the plan runs, so tables are read at that state only
WEIGHTED = 2  # evidence may weigh its states
WANTED = 4  # its marginal is asked for
MAXIMISED = 8
JOINT = 16  # it is an axis of the one joint table asked for


class Leaves(NamedTuple):
    """The tables from which a contraction starts.

    A *unit* is a vector over one variable. It carries that variable's evidence, or sums out a variable
    that only one leaf has, and is multiplied into its *home* leaf before anything else.
    """

    factors: Ints  # the factor that each leaf is read from; 0 with variables is a table of ones
    scopes: Scopes  # their variables that are not fixed
    core: Scopes  # the same once the units are in
    units: Ints
    homes: Ints
    barren: Ints  # conditional tables that were dropped since they sum to 1, children first


@kernel
def select_leaves(
    graph: Scopes, children: Ints, has_zeros: Flags, roles: Bytes, needs_total: bool, anchored: bool
) -> Leaves:
    """Without `needs_total`, parts that cannot move the answer or make it impossible are dropped.

    With `anchored`, each maximised variable gets a leaf of ones, which keeps it open until every
    sum round it is done. A joint table gets such a leaf too, the last one: its gradient is the answer.
    """
    sizes = graph.sizes
    kept, barren = _drop_barren(graph, children, roles)
    if not needs_total:
        _drop_separated(graph, has_zeros, roles, kept)

    factors, starts = [0], [0, 0]
    legs = [0 for _ in range(0)]
    for factor in range(1, len(children)):
        if kept[factor]:
            for index in range(graph.starts[factor], graph.starts[factor + 1]):
                if not roles[graph.variables[index]] & FIXED:
                    legs.append(graph.variables[index])
            factors.append(factor)
            starts.append(len(legs))
    if anchored:
        for variable in range(len(sizes)):
            if roles[variable] & (MAXIMISED | FIXED) == MAXIMISED:
                legs.append(variable)
                factors.append(0)
                starts.append(len(legs))
    real_leaves = len(factors)
    for variable in range(len(sizes)):
        if roles[variable] & JOINT:
            legs.append(variable)
    if len(legs) > starts[-1]:
        factors.append(0)
        starts.append(len(legs))

    holders = np.zeros(len(sizes), np.int64)
    home = np.zeros(len(sizes), np.int64)
    home_cells = np.full(len(sizes), np.inf)
    for leaf in range(len(factors)):
        cells = 1.0
        for index in range(starts[leaf], starts[leaf + 1]):
            cells *= sizes[legs[index]]
        for index in range(starts[leaf], starts[leaf + 1]):
            variable = legs[index]
            holders[variable] += 1
            if cells < home_cells[variable] and leaf < real_leaves:
                home[variable], home_cells[variable] = leaf, cells

    units = [
        variable for variable in range(len(sizes)) if holders[variable] == 1 or roles[variable] & WEIGHTED
    ]
    core_starts = np.zeros(len(starts), np.int64)
    core_legs = [0 for _ in range(0)]
    for leaf in range(len(factors)):
        for index in range(starts[leaf], starts[leaf + 1]):
            if holders[legs[index]] > 1:
                core_legs.append(legs[index])
        core_starts[leaf + 1] = len(core_legs)
    return Leaves(
        as_ints(factors),
        Scopes(sizes, as_ints(starts), as_ints(legs)),
        Scopes(sizes, core_starts, as_ints(core_legs)),
        as_ints(units),
        as_ints([home[variable] for variable in units]),
        as_ints(barren),
    )


@helper
def _drop_barren(graph: Scopes, children: Ints, roles: Bytes) -> tuple[Flags, list[int]]:
    """A conditional table sums to 1 if nothing else mentions its child."""
    holders = np.zeros(len(roles), np.int64)
    for variable in graph.variables:
        holders[variable] += 1
    table_of = np.zeros(len(roles), np.int64)
    barren = [0 for _ in range(0)]
    for factor in range(len(children)):
        child = children[factor]
        if child >= 0 and roles[child] == 0:
            table_of[child] = factor
            if holders[child] == 1:
                barren.append(factor)
    kept = np.full(len(children), True)
    done = 0
    while done < len(barren):
        factor = barren[done]
        done += 1
        kept[factor] = False
        for index in range(graph.starts[factor], graph.starts[factor + 1]):
            variable = graph.variables[index]
            holders[variable] -= 1
            if holders[variable] == 1 and table_of[variable] > 0:
                barren.append(table_of[variable])
    return kept, barren


@helper
def _drop_separated(graph: Scopes, has_zeros: Flags, roles: Bytes, kept: Flags) -> None:
    """Keep the components that are asked about, and those whose zeros might rule the evidence out."""
    count = len(kept)
    group = np.arange(count + len(roles))  # factors, then variables; the group of factor 0 is kept
    for factor in range(count):
        if kept[factor]:
            if has_zeros[factor]:
                _unite(group, 0, factor)
            for index in range(graph.starts[factor], graph.starts[factor + 1]):
                if not roles[graph.variables[index]] & FIXED:
                    _unite(group, factor, count + graph.variables[index])
    for variable in range(len(roles)):
        if roles[variable] & (WANTED | JOINT | WEIGHTED):
            _unite(group, 0, count + variable)
    for factor in range(count):
        if _leader(group, factor) != 0:
            kept[factor] = False


@helper
def _leader(group: Ints, member: int) -> int:
    while group[member] != member:
        group[member] = group[group[member]]
        member = group[member]
    return member


@helper
def _unite(group: Ints, first: int, second: int) -> None:
    first, second = _leader(group, first), _leader(group, second)
    group[max(first, second)] = min(first, second)
