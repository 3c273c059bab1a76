"""Improves a tree by simulated annealing over rotations: ((a, b), c) becomes ((a, c), b)."""

from __future__ import annotations

import math

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.tree import Tree, join_all, next_random, plant
from worldsum.runtime.arrays import Flags, Floats, Ints, States
from worldsum.runtime.kernel import helper, inner, ints, kernel, unsigned

_SPARE_LEGS = 6
_ODDS = 64
# Steps that cost less than this share of the whole are left as they are.
_NEGLIGIBLE = 1e-5


@kernel
def anneal(leaves: Scopes, late: Flags, tree: Tree, sweeps: int, hot: float, cold: float, seed: int) -> Tree:
    """The best tree seen while cooling from inverse temperature `hot` to `cold`.

    A rotation is judged by the log of the cost of its own two steps, so every part of the tree
    anneals at once. No rotation moves a sum above a step that has only `late` variables.
    """
    forest = plant(leaves, 0)
    join_all(forest, tree.pairs)
    count = len(leaves.starts) - 1
    nodes = 2 * count - 1
    widths = np.zeros(nodes + 1, np.int64)
    most = 0
    for node in range(nodes):
        widths[node] = forest.starts[node + 1] - forest.starts[node]
        most = max(most, widths[node] + _SPARE_LEGS)
    legs = np.zeros((nodes + 1, 2 * most), np.int32)  # the last row is scratch
    cells, costs = np.ones(nodes), np.zeros(nodes)
    summing = np.full(nodes, False)
    for node in range(nodes):
        cells[node] = forest.cells[node]
        for leg in range(widths[node]):
            legs[node, leg] = forest.legs[forest.starts[node] + leg]
    pairs = tree.pairs.copy()
    for step in range(count - 1):
        costs[count + step] = forest.costs[step]
        for leg in range(widths[pairs[2 * step]]):
            summing[count + step] |= not late[legs[pairs[2 * step], leg]]
        for leg in range(widths[pairs[2 * step + 1]]):
            summing[count + step] |= not late[legs[pairs[2 * step + 1], leg]]

    sizes = leaves.sizes * 1.0
    marks = np.zeros(len(sizes), np.int64)
    tolerances = np.zeros(_ODDS)
    best, best_cost, total = tree.pairs, tree.cost, tree.cost
    state, stamp = next_random(seed), 0
    for sweep in range(sweeps):
        if sweep % 8 == 0:
            beta = hot + (cold - hot) * sweep / sweeps
            for draw in range(_ODDS):
                tolerances[draw] = math.pow((draw + 0.5) / _ODDS, -math.log(2) / beta)
        floor, total = total * _NEGLIGIBLE, 0.0
        for parent in range(count, nodes):
            if costs[parent] < floor:
                continue
            state = next_random(state)
            upper = 2 * (parent - count) + (state >> 8 & 1)
            if pairs[upper] < count:
                upper ^= 1
            child = pairs[upper]
            if child < count or summing[child] != summing[parent]:
                continue
            lower = 2 * (child - count) + (state >> 9 & 1)
            stays, leaves_child, enters = pairs[lower ^ 1], pairs[lower], pairs[upper ^ 1]
            stamp += 4
            kept, child_cost, parent_cost = _rotated(
                legs, widths, sizes, marks, stamp, parent, stays, leaves_child, enters
            )
            child_cost *= cells[stays]
            parent_cost *= cells[parent]
            allowed = (costs[child] + costs[parent]) * tolerances[state >> 10 & (_ODDS - 1)]
            if child_cost + parent_cost <= allowed and widths[nodes] <= most:
                pairs[lower], pairs[upper ^ 1] = enters, leaves_child
                cells[child], costs[child], costs[parent] = kept, child_cost, parent_cost
                widths[child] = widths[nodes]
                for leg in range(widths[nodes]):
                    legs[child, leg] = legs[nodes, leg]
        for node in range(count, nodes):
            total += costs[node]
        if total < best_cost:
            best, best_cost = pairs.copy(), total
    return Tree(_children_first(best), best_cost)


@inner
def _rotated(
    legs: States, widths: Ints, sizes: Floats, marks: Ints, stamp: int, parent: int, a: int, b: int, c: int
) -> tuple[float, float, float]:
    """Write the legs of (a, c) into the scratch row.

    Returns its cells, the cells that c adds to a, and the cells that b adds to the parent.
    A mark is `stamp` for a variable needed outside (a, c), and `stamp + 1` for one of a.
    """
    scratch = len(widths) - 1
    kept = added_by_c = added_by_b = 1.0
    width = 0
    for leg in range(widths[parent]):
        marks[unsigned(legs[parent, leg])] = stamp
    for leg in range(widths[b]):
        variable = unsigned(legs[b, leg])
        added_by_b *= 1.0 if marks[variable] == stamp else sizes[variable]
        marks[variable] = stamp
    for leg in range(widths[a]):
        variable = unsigned(legs[a, leg])
        needed = marks[variable] == stamp
        legs[scratch, unsigned(width)] = variable
        width += needed
        kept *= sizes[variable] if needed else 1.0
        marks[variable] = stamp + 1
    for leg in range(widths[c]):
        variable = unsigned(legs[c, leg])
        new = marks[variable] == stamp
        legs[scratch, unsigned(width)] = variable
        width += new
        added_by_c *= sizes[variable] if new else 1.0
    widths[scratch] = width
    return kept * added_by_c, added_by_c, added_by_b


@helper
def _children_first(pairs: Ints) -> Ints:
    """Number the steps again, so that each comes after the two that it contracts."""
    count = len(pairs) // 2 + 1
    order, ordered = ints(count, 2 * count - 2), ints(len(pairs), 0)
    found = 1
    for place in range(count - 1):
        for side in range(2):
            child = pairs[2 * (order[place] - count) + side]
            if child >= count:
                order[found], child = child, 2 * count - 2 - found
                found += 1
            ordered[2 * (count - 2 - place) + side] = child
    return ordered
