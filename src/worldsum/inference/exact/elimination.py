"""A first tree, by weighted min-fill elimination."""

from __future__ import annotations

import math
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.tree import Forest, Tree, harvest, join, plant
from worldsum.runtime.arrays import Flags, Floats, Ints
from worldsum.runtime.kernel import helper, kernel

_LATE = 1e15  # more than any fill


class _Neighbours(NamedTuple):
    """The graph of variables that share a table, with each one's fill kept up to date."""

    sizes: Ints
    edges: set[int]
    heads: Ints  # each variable's latest link; a link is a neighbour and the link before it
    links: list[int]
    degrees: Ints
    weights: Floats  # the sum of the neighbours' sizes
    fills: Floats  # the sum of size x size over pairs of neighbours with no edge
    gone: Flags
    changed: list[int]


@kernel
def min_fill(leaves: Scopes, late: Flags, most_bits: float) -> Tree:
    """Eliminate the variable whose neighbours lack the fewest edges, the `late` ones after all others.

    Gives up, at an infinite cost, on meeting a step of more than 2 ** most_bits multiplications.
    """
    forest = plant(leaves)
    position = _order(leaves, late, most_bits)
    if len(position) < len(leaves.sizes):
        return Tree(position, np.inf)
    # A table waits in the bucket of its first variable to go, and the two smallest there go first.
    heap = [(0.0, 0.0, 0) for _ in range(0)]
    for leaf in range(len(forest.cells)):
        heappush(heap, _in_bucket(forest, position, leaf))
    while len(heap) > 1:
        first = heappop(heap)[2]
        heappush(heap, _in_bucket(forest, position, join(forest, first, heappop(heap)[2])))
    return harvest(forest)


@helper
def _in_bucket(forest: Forest, position: Ints, node: int) -> tuple[float, float, int]:
    bucket = len(position)
    for index in range(forest.starts[node], forest.starts[node + 1]):
        bucket = min(bucket, position[forest.legs[index]])
    return float(bucket), forest.cells[node], node


@helper
def _order(leaves: Scopes, late: Flags, most_bits: float) -> Ints:
    """When each variable is eliminated; empty on giving up."""
    count = len(leaves.sizes)
    graph = _Neighbours(
        leaves.sizes,
        {-1},
        np.full(count, -1, np.int64),
        [0 for _ in range(0)],
        np.zeros(count, np.int64),
        np.zeros(count),
        np.zeros(count),
        np.full(count, False),
        list(leaves.variables),
    )
    position = np.zeros(count, np.int64)
    scanned = 0
    for leaf in range(len(leaves.starts) - 1):
        for index in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
            for other in range(leaves.starts[leaf], index):
                scanned += _connect(graph, leaves.variables[index], leaves.variables[other])
        # The lesser degree of an edge averages at most twice the width, so a dense graph shows early.
        if scanned > 2 * most_bits * len(graph.edges):
            return position[:0]

    heap = [(0.0, 0.0, 0) for _ in range(0)]
    queued_at = np.full(count, -1, np.int64)
    around = [0 for _ in range(0)]
    for turn in range(count):
        for variable in graph.changed:
            if queued_at[variable] != turn and not graph.gone[variable]:
                queued_at[variable] = turn
                heappush(heap, _rank(graph, late, variable))
        graph.changed.clear()
        chosen = -1
        while chosen < 0 and len(heap) > 0:
            entry = heappop(heap)
            if not graph.gone[entry[2]] and entry == _rank(graph, late, entry[2]):
                chosen = entry[2]
        if chosen < 0:
            break
        position[chosen] = turn
        around.clear()
        cells = float(graph.sizes[chosen])
        link = graph.heads[chosen]
        while link >= 0:
            if not graph.gone[graph.links[link]]:
                around.append(graph.links[link])
                cells *= graph.sizes[graph.links[link]]
            link = graph.links[link + 1]
        if math.log2(cells) > most_bits:
            return position[:0]
        _eliminate(graph, chosen, around)
    return position


@helper
def _rank(graph: _Neighbours, late: Flags, variable: int) -> tuple[float, float, int]:
    return graph.fills[variable] + _LATE * late[variable], graph.weights[variable], variable


@helper
def _eliminate(graph: _Neighbours, variable: int, around: list[int]) -> None:
    sizes, weights = graph.sizes, graph.weights
    for index in range(len(around)):
        if graph.fills[variable] > 0:
            for other in range(index):
                _connect(graph, around[index], around[other])
    graph.gone[variable] = True
    for neighbour in around:
        strangers = weights[neighbour] - sizes[variable] - (weights[variable] - sizes[neighbour])
        graph.fills[neighbour] -= sizes[variable] * strangers
        weights[neighbour] -= sizes[variable]
        graph.changed.append(neighbour)


@helper
def _connect(graph: _Neighbours, first: int, second: int) -> int:
    """Add an edge if it is new. Returns how many neighbours were scanned."""
    sizes, edges, heads, links, degrees, weights, fills, gone, changed = graph
    count = len(sizes)
    if min(first, second) * count + max(first, second) in edges:
        return 0
    if degrees[first] > degrees[second]:
        first, second = second, first
    scanned = degrees[first]
    common = 0.0
    link = heads[first]
    while link >= 0:
        other = links[link]
        if not gone[other] and min(other, second) * count + max(other, second) in edges:
            common += sizes[other]
            fills[other] -= sizes[first] * sizes[second]
            changed.append(other)
        link = links[link + 1]
    edges.add(min(first, second) * count + max(first, second))
    for variable, neighbour in ((first, second), (second, first)):
        fills[variable] += sizes[neighbour] * (weights[variable] - common)
        weights[variable] += sizes[neighbour]
        degrees[variable] += 1
        links.append(neighbour)
        links.append(heads[variable])
        heads[variable] = len(links) - 2
    return int(scanned)
