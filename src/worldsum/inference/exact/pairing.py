"""A tree by randomised greedy pairing, which wins where min-fill goes astray (pedigrees)."""

from __future__ import annotations

import math
from heapq import heappop, heappush

import numpy as np

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.tree import RANDOM_RANGE, Forest, Tree, cost_of, join, next_random, plant
from worldsum.runtime.arrays import Ints
from worldsum.runtime.kernel import inner, kernel

_PARTNERS = 12  # offered to a table through each variable, so that a hub does not cost quadratic time


@kernel
def greedy_pairing(leaves: Scopes, seed: int, cost_to_beat: float) -> Tree:
    """Contract the pair that shrinks the most, give or take some noise that `seed` decides."""
    state = next_random(next_random(seed))
    greed = 0.1 + 3.9 * state / RANDOM_RANGE
    state = next_random(state)
    noise = math.exp(-7.0 * state / RANDOM_RANGE)

    forest = plant(leaves, 0)
    count = forest.count[1]
    used = np.full(2 * count, False)
    # For each variable, a linked list through the legs of the tables that have it, latest first.
    heads = np.full(len(leaves.sizes), -1, np.int64)
    owners, earlier = [0 for _ in range(0)], [0 for _ in range(0)]
    offered = np.full(2 * count, -1, np.int64)
    seen = np.full(len(leaves.sizes), -1, np.int64)
    heap = [(0.0, 0, 0) for _ in range(0)]
    node, total = 0, 0.0
    while node < forest.count[0]:
        for index in range(forest.starts[node], forest.starts[node + 1]):
            seen[forest.legs[index]] = node
        for index in range(forest.starts[node], forest.starts[node + 1]):
            owners.append(node)
            earlier.append(heads[forest.legs[index]])
            heads[forest.legs[index]] = link = index
            for _ in range(_PARTNERS):
                while earlier[link] >= 0 and used[owners[earlier[link]]]:
                    earlier[link] = earlier[earlier[link]]
                link = earlier[link]
                if link < 0:
                    break
                partner = owners[link]
                if offered[partner] != node:
                    offered[partner] = node
                    state = next_random(state)
                    score = _growth(forest, seen, node, partner, greed) + noise * math.log(
                        -math.log(state / RANDOM_RANGE)
                    )
                    heappush(heap, (score, node, partner))
        node += 1
        while node == forest.count[0] and len(heap) > 0:
            _, first, second = heappop(heap)
            if not (used[first] or used[second]):
                used[first] = used[second] = True
                total += forest.costs[join(forest, first, second) - count]
        if total >= cost_to_beat:
            return Tree(forest.pairs, np.inf)

    root = -1
    for part in range(node):
        if not used[part]:
            root = part if root < 0 else join(forest, root, part)
    return Tree(forest.pairs, cost_of(forest))


@inner
def _growth(forest: Forest, seen: Ints, node: int, partner: int, greed: float) -> float:
    """On a log scale, how much larger the contraction of two tables is than they are."""
    cells = forest.cells[node]
    for index in range(forest.starts[partner], forest.starts[partner + 1]):
        variable = forest.legs[index]
        if seen[variable] != node:
            cells *= forest.sizes[variable]
        elif forest.holders[variable] == 2:
            cells /= forest.sizes[variable]
    growth = cells / greed - greed * (forest.cells[node] + forest.cells[partner])
    return math.copysign(math.log1p(abs(growth)), growth)
