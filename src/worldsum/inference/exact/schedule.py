"""Turns a tree into a list of operations: forward for values, then in reverse for gradients.

The gradient of the total with respect to a table is one more contraction, and a table times its
gradient holds the marginals of its variables. Only what the question needs is scheduled, so a single
marginal costs about one pass.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.simplify import FIXED, JOINT, MAXIMISED, WANTED, Leaves
from worldsum.inference.exact.tree import Forest, grow
from worldsum.runtime.arrays import Bytes, Ints
from worldsum.runtime.kernel import as_ints, helper, kernel

# An operation is (kind, out, x, y).
LOAD = 0  # out = factor x, at the states of its fixed variables
UNIT = 1  # out = the evidence on variable x
SUM = 2  # out = tables x and y contracted
MAX = 3
TOTAL = 4  # report the sum of table x
REPORT = 5  # report table x, normalised, from result cell y on
REPORT_STATE = 6  # the same for the fixed variable x, which has `out` states

ONE = 0  # the leaf, and table, that holds the number 1

_LARGE_STEP = 2.0**18
_SMALL_RESULT = 2.0**15
_PIECE = 2.0**23


class Schedule(NamedTuple):
    tables: Scopes  # each table's variables, in the order in which they are summed out
    operations: Ints  # four numbers each
    summed_at: Ints  # for each variable, a number that grows with the step that sums it out
    choices: (
        Ints  # from the root down, three numbers a step: its two tables, and how many variables it removes
    )
    places: Ints  # where each wanted variable's marginal starts among the result cells
    result_cells: int


@kernel
def schedule(leaves: Leaves, pairs: Ints, roles: Bytes, walked: bool) -> Schedule:
    """With `walked`, the steps at which a world is chosen are listed too."""
    sizes = leaves.scopes.sizes
    forest, joint_leaf = _with_units(leaves, pairs, roles)
    starts, legs, cells, full = forest.starts, forest.legs, forest.cells, forest.pairs
    nodes = len(cells)
    first_unit = len(leaves.factors)
    first_step = first_unit + len(leaves.units)
    root = nodes - 1
    summed_at = _sort_legs(forest)
    order, parents = _top_down(full, first_step)

    # Each marginal is read from the smallest table that has its variable.
    source = np.full(len(sizes), -1, np.int64)
    for node in range(nodes):
        for index in range(starts[node], starts[node + 1]):
            variable = legs[index]
            if roles[variable] & WANTED and (source[variable] < 0 or cells[node] < cells[source[variable]]):
                source[variable] = node
    needs_value, needs_gradient = np.full(nodes, False), np.full(nodes, False)
    for node in source:
        if node >= 0:
            needs_value[node] = needs_gradient[node] = True
    if joint_leaf >= 0:
        needs_gradient[joint_leaf] = True
    for node in range(root):
        needs_gradient[parents[node]] |= needs_gradient[node]
    needs_value[root] = not needs_gradient[root]
    for node in range(root, first_step - 1, -1):
        first, second = full[2 * (node - first_step)], full[2 * (node - first_step) + 1]
        needs_value[first] |= needs_value[node] or needs_gradient[second]
        needs_value[second] |= needs_value[node] or needs_gradient[first]

    operations = [LOAD, ONE, 0, 0]
    for node in order[::-1]:
        if needs_value[node] and node >= first_step:
            first, second = full[2 * (node - first_step)], full[2 * (node - first_step) + 1]
            removed = _removed(forest, summed_at, node, first)
            kind = MAX if removed > 0 and roles[legs[starts[first]]] & MAXIMISED else SUM
            _contract(forest, summed_at, operations, kind, node, first, second)
        elif needs_value[node] and node >= first_unit:
            _append(operations, UNIT, node, leaves.units[node - first_unit], 0)
        elif needs_value[node] and node != ONE:
            _append(operations, LOAD, node, leaves.factors[node], 0)

    places = np.zeros(len(sizes), np.int64)
    result_cells = maximising = 0
    for variable in range(len(sizes)):
        maximising |= roles[variable] & MAXIMISED
        if roles[variable] & WANTED:
            places[variable] = result_cells
            result_cells += sizes[variable]
            if roles[variable] & FIXED:
                _append(operations, REPORT_STATE, sizes[variable], variable, places[variable])

    answer = root
    gradients = np.full(nodes, ONE, np.int64)
    choices = [0 for _ in range(0)]
    for node in order:
        if needs_gradient[node] and node != root:
            parent = parents[node]
            sibling = full[2 * (parent - first_step)] + full[2 * (parent - first_step) + 1] - node
            gradients[node] = sibling
            if parent != root:
                gradients[node] = _new_table(forest, legs[starts[node] : starts[node + 1]])
                _contract(forest, summed_at, operations, SUM, gradients[node], gradients[parent], sibling)
            for index in range(starts[node], starts[node + 1]):
                if source[legs[index]] == node:
                    answer = _new_table(forest, legs[index : index + 1])
                    _contract(forest, summed_at, operations, SUM, answer, node, gradients[node])
                    _append(operations, REPORT, 0, answer, places[legs[index]])
        if walked and node >= first_step:
            first, second = full[2 * (node - first_step)], full[2 * (node - first_step) + 1]
            removed = _removed(forest, summed_at, node, first)
            if removed > 0 and roles[legs[starts[first]]] & MAXIMISED == maximising:
                choices.append(first)
                choices.append(second)
                choices.append(removed)
    if joint_leaf >= 0:
        answer, result_cells = gradients[joint_leaf], int(cells[joint_leaf])
        _append(operations, REPORT, 0, answer, 0)
    _append(operations, TOTAL, 0, answer, 0)
    tables = Scopes(sizes, as_ints(starts), as_ints(legs))
    return Schedule(tables, as_ints(operations), summed_at, as_ints(choices), places, result_cells)


@helper
def _append(operations: list[int], kind: int, out: int, x: int, y: int) -> None:
    for field in (kind, out, x, y):
        operations.append(field)


@helper
def _with_units(leaves: Leaves, pairs: Ints, roles: Bytes) -> tuple[Forest, int]:
    """The tree with each unit multiplied into its home first, and the leaf of the joint table or -1."""
    count, units = len(leaves.factors), len(leaves.units)
    starts, legs = list(leaves.scopes.starts), list(leaves.scopes.variables)
    has_joint = False
    for index in range(starts[-2], starts[-1]):
        has_joint = has_joint or roles[legs[index]] & JOINT > 0
    renamed = np.arange(2 * count - 1)
    for node in range(count, 2 * count - 1):
        renamed[node] += 2 * units
    full = [0 for _ in range(0)]
    for unit in range(units):
        if not roles[leaves.units[unit]] & FIXED:
            legs.append(leaves.units[unit])
        starts.append(len(legs))
        full.append(renamed[leaves.homes[unit]])
        full.append(count + unit)
        renamed[leaves.homes[unit]] = count + units + unit
    for node in pairs:
        full.append(renamed[node])
    forest = grow(Scopes(leaves.scopes.sizes, as_ints(starts), as_ints(legs)), as_ints(full))
    return forest, count - 1 if has_joint else -1


@helper
def _sort_legs(forest: Forest) -> Ints:
    """Put every table's variables in the order in which they are summed out, and return that order.

    Two tables then agree on the order of their common axes, and what a step sums is outermost in both.
    """
    starts, legs = forest.starts, forest.legs
    count = len(forest.sizes)
    first_step = len(forest.cells) - len(forest.costs)
    summed_at = np.zeros(count, np.int64)
    for step in range(len(forest.costs)):
        child = forest.pairs[2 * step]
        for index in range(starts[child], starts[child + 1]):
            summed_at[legs[index]] = (first_step + step) * count + legs[index]
    for node in range(len(forest.cells)):
        for index in range(starts[node] + 1, starts[node + 1]):
            while index > starts[node] and summed_at[legs[index - 1]] > summed_at[legs[index]]:
                legs[index - 1], legs[index] = legs[index], legs[index - 1]
                index -= 1
    return summed_at


@helper
def _removed(forest: Forest, summed_at: Ints, node: int, child: int) -> int:
    """How many of a child's first variables the step that makes `node` removes."""
    removed = 0
    for index in range(forest.starts[child], forest.starts[child + 1]):
        removed += summed_at[forest.legs[index]] < (node + 1) * len(summed_at)
    return removed


@helper
def _top_down(pairs: list[int], first_step: int) -> tuple[Ints, Ints]:
    """Nodes depth first, and their parents. The smaller branch goes first, so that few tables wait."""
    nodes = 2 * first_step - 1
    parents, weights = np.zeros(nodes, np.int64), np.full(nodes, 1, np.int64)
    for index in range(len(pairs)):
        parents[pairs[index]] = first_step + index // 2
        weights[first_step + index // 2] += weights[pairs[index]]
    order = np.zeros(nodes, np.int64)
    pending = [nodes - 1]
    for place in range(nodes):
        node = order[place] = pending.pop()
        if node >= first_step:
            index = 2 * (node - first_step)
            index += weights[pairs[index]] < weights[pairs[index + 1]]
            pending.append(pairs[index])
            pending.append(pairs[index ^ 1])
    return order, parents


@helper
def _new_table(forest: Forest, variables: list[int]) -> int:
    cells = 1.0
    for variable in variables:
        forest.legs.append(variable)
        cells *= forest.sizes[variable]
    forest.starts.append(len(forest.legs))
    forest.cells.append(cells)
    return len(forest.cells) - 1


@helper
def _contract(
    forest: Forest, summed_at: Ints, operations: list[int], kind: int, out: int, x: int, y: int
) -> None:
    """A large step with a small result keeps its outermost axes at first, to split into short tasks."""
    starts, legs, cells = forest.starts, forest.legs, forest.cells
    if cells[out] < _SMALL_RESULT and cells[x] * cells[y] >= _LARGE_STEP:
        kept = legs[starts[out] : starts[out + 1]]
        axes, work = [0 for _ in range(0)], 1.0
        left, right = starts[x], starts[y]
        while left < starts[x + 1] or right < starts[y + 1]:
            from_left = right == starts[y + 1] or (
                left < starts[x + 1] and summed_at[legs[left]] <= summed_at[legs[right]]
            )
            variable = legs[left] if from_left else legs[right]
            left += left < starts[x + 1] and legs[left] == variable
            right += right < starts[y + 1] and legs[right] == variable
            axes.append(variable)
            work *= forest.sizes[variable]
        partial, pieces = [0 for _ in range(0)], 1.0
        for variable in axes:
            if pieces < max(8.0, work / _PIECE) or variable in kept:
                partial.append(variable)
                pieces *= forest.sizes[variable]
        if len(partial) > len(kept) and work >= max(_LARGE_STEP, 32 * pieces):
            table = _new_table(forest, partial)
            _append(operations, kind, table, x, y)
            x, y = table, ONE
    _append(operations, kind, out, x, y)
