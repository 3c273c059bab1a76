"""A contraction tree: which two tables are contracted at each step.

With m leaves, nodes 0 to m - 1 are the leaves and node m + i is the result of step i. A variable is
summed out at the step that brings its last two holders together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.runtime.arrays import Floats, Ints
from worldsum.runtime.kernel import as_ints, helper, kernel

RANDOM_RANGE = 2**31 - 1


class Tree(NamedTuple):
    pairs: Ints  # step i contracts nodes pairs[2 * i] and pairs[2 * i + 1]
    cost: float  # multiplications; infinite if no tree was found


class Forest(NamedTuple):
    """A tree under construction."""

    sizes: Ints
    starts: list[int]
    legs: list[int]  # the variables of each node
    cells: list[float]  # the size of each node's table
    costs: list[float]  # the multiplications of each step
    pairs: list[int]
    holders: Ints  # for each variable, how many roots have it
    marks: Ints


@helper
def plant(leaves: Scopes) -> Forest:
    holders = np.zeros(len(leaves.sizes), np.int64)
    cells = [1.0] * (len(leaves.starts) - 1)
    for leaf in range(len(cells)):
        for index in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
            holders[leaves.variables[index]] += 1
            cells[leaf] *= leaves.sizes[leaves.variables[index]]
    marks = np.full(len(leaves.sizes), -1, np.int64)
    costs, pairs = [0.0 for _ in range(0)], [0 for _ in range(0)]
    return Forest(
        leaves.sizes, list(leaves.starts), list(leaves.variables), cells, costs, pairs, holders, marks
    )


@helper
def join(forest: Forest, first: int, second: int) -> int:
    """Contract two roots, and return the new one."""
    sizes, starts, legs, cells, costs, pairs, holders, marks = forest
    node = len(cells)
    for index in range(starts[first], starts[first + 1]):
        marks[legs[index]] = node
    kept = 1.0
    for index in range(starts[second], starts[second + 1]):
        variable = legs[index]
        if marks[variable] == node:
            holders[variable] -= 1
        else:
            legs.append(variable)
            kept *= sizes[variable]
    costs.append(kept * cells[first])
    for index in range(starts[first], starts[first + 1]):
        variable = legs[index]
        if holders[variable] > 1:
            legs.append(variable)
            kept *= sizes[variable]
    starts.append(len(legs))
    cells.append(kept)
    pairs.append(first)
    pairs.append(second)
    return node


@helper
def harvest(forest: Forest) -> Tree:
    total = 0.0
    for cost in forest.costs:
        total += cost
    return Tree(as_ints(forest.pairs), total)


@helper
def grow(leaves: Scopes, pairs: Ints) -> Forest:
    forest = plant(leaves)
    for index in range(0, len(pairs), 2):
        join(forest, pairs[index], pairs[index + 1])
    return forest


@helper
def next_random(state: int) -> int:
    """The next number below RANDOM_RANGE of a Lehmer generator: the same compiled or not."""
    return state * 48271 % RANDOM_RANGE


@kernel
def restrict(pairs: Ints, leaves: Scopes, places: Ints) -> Tree:
    """A tree for `leaves` out of a tree for more, in which they stood at `places`."""
    forest = plant(leaves)
    count = len(pairs) // 2 + 1
    renamed = np.full(2 * count - 1, -1, np.int64)
    for leaf in range(len(places)):
        renamed[places[leaf]] = leaf
    for step in range(count - 1):
        first, second = renamed[pairs[2 * step]], renamed[pairs[2 * step + 1]]
        renamed[count + step] = join(forest, first, second) if min(first, second) >= 0 else max(first, second)
    return harvest(forest)


@kernel
def memory_by_variable(leaves: Scopes, pairs: Ints) -> tuple[Floats, float]:
    """The cells that fixing each variable would save over all tables, and the size of the largest table."""
    forest = grow(leaves, pairs)
    saved = np.zeros(len(leaves.sizes))
    largest = 1.0
    for node in range(len(forest.cells)):
        largest = max(largest, forest.cells[node])
        for index in range(forest.starts[node], forest.starts[node + 1]):
            variable = forest.legs[index]
            saved[variable] += forest.cells[node] * (1 - 1 / leaves.sizes[variable])
    return saved, largest
