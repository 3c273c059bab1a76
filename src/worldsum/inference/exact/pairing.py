"""A tree by randomised greedy pairing, which wins where min-fill goes astray, as on pedigrees."""

from __future__ import annotations

import math
from typing import NamedTuple

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.ranking import Ranking, empty_ranking, rank
from worldsum.inference.exact.tree import RANDOM_RANGE, Forest, Tree, cost_of, join, next_random, plant
from worldsum.runtime.arrays import Ints
from worldsum.runtime.kernel import inner, ints, kernel, room_for

_PARTNERS = 12  # tried through each variable, so that a hub does not cost quadratic time
_USED = -2


class _Holders(NamedTuple):
    """For each variable, a linked list through the legs of the tables that have it, latest first."""

    heads: Ints
    earlier: Ints
    owners: Ints
    partners: Ints  # each table's best, or _USED once it has been contracted
    seen: Ints  # for each variable, the table whose partner is being looked for


@kernel
def greedy_pairing(leaves: Scopes, seed: int, most_cost: float) -> Tree:
    """Contract the pair that shrinks the most, give or take some noise. Gives up past `most_cost`."""
    forest = plant(leaves, 0)
    nodes, variables, legs = len(forest.cells), len(leaves.sizes), len(forest.legs)
    holders = _Holders(ints(variables, -1), room_for(legs), room_for(legs), ints(nodes, -1), ints(variables, -1))
    finished = _pair_up(forest, holders, empty_ranking(nodes), seed, most_cost)
    return Tree(forest.pairs, cost_of(forest) if finished else math.inf)


@inner
def _pair_up(forest: Forest, holders: _Holders, ranking: Ranking, seed: int, most_cost: float) -> bool:
    heads, earlier, owners, partners, _ = holders
    state = next_random(next_random(seed))
    greed = 0.1 + 3.9 * state / RANDOM_RANGE
    state = next_random(state)
    noise = math.exp(-7.0 * state / RANDOM_RANGE)
    entered, total = 0, 0.0
    while total < most_cost:
        node = entered
        if entered < forest.tally[0]:
            for index in range(forest.starts[node], forest.starts[node + 1]):
                owners[index], earlier[index] = node, heads[forest.legs[index]]
                heads[forest.legs[index]] = index
            entered += 1
        else:
            node = ranking.winners[1]
            if ranking.keys[node] == math.inf:
                break
            partner = partners[node]
            if partners[partner] != _USED:
                for used in (node, partner):
                    partners[used] = _USED
                    rank(ranking, used, math.inf)
                total += forest.costs[join(forest, node, partner) - forest.tally[1]]
                continue
        state = next_random(state)
        rank(
            ranking,
            node,
            _find_partner(forest, holders, node, greed) + noise * math.log(-math.log(state / RANDOM_RANGE)),
        )

    root = -1
    for node in range(entered if total < most_cost else 0):
        if partners[node] != _USED:
            root = node if root < 0 else join(forest, root, node)
    return total < most_cost


@inner
def _find_partner(forest: Forest, holders: _Holders, node: int, greed: float) -> float:
    """Note a table's best partner among earlier ones. Returns by how much the pair would grow, on a log scale."""
    earlier, owners, partners, seen = holders.earlier, holders.owners, holders.partners, holders.seen
    starts, legs = forest.starts, forest.legs
    for index in range(starts[node], starts[node + 1]):
        seen[legs[index]] = node
    least = math.inf
    for index in range(starts[node], starts[node + 1]):
        link = index
        for _ in range(_PARTNERS):
            while earlier[link] >= 0 and partners[owners[earlier[link]]] == _USED:
                earlier[link] = earlier[earlier[link]]
            link = earlier[link]
            if link < 0:
                break
            partner, cells = owners[link], forest.cells[node]
            for leg in range(starts[partner], starts[partner + 1]):
                if seen[legs[leg]] != node:
                    cells *= forest.sizes[legs[leg]]
                elif forest.holders[legs[leg]] == 2:
                    cells /= forest.sizes[legs[leg]]
            growth = cells / greed - greed * (forest.cells[node] + forest.cells[partner])
            if growth < least:
                least, partners[node] = growth, partner
    return math.copysign(math.log1p(abs(least)), least)
