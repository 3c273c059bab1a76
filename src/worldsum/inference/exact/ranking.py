"""A tournament among numbered items, in which a key changes in logarithmic time."""

from __future__ import annotations

import math
from typing import NamedTuple

from worldsum.runtime.arrays import Floats, Ints
from worldsum.runtime.kernel import floats, helper, inner, ints


class Ranking(NamedTuple):
    keys: Floats  # infinite for an item that is out
    winners: Ints  # `winners[1]` has the least key, and the least number among equals


@helper
def empty_ranking(count: int) -> Ranking:
    return Ranking(floats(count + 1, math.inf), ints(2 * count + 2, count))


@inner
def rank(ranking: Ranking, item: int, key: float) -> None:
    keys, winners = ranking
    place = len(keys) + item
    keys[item], winners[place] = key, item
    while place > 1:
        one, other = winners[place], winners[place ^ 1]
        winner = one if keys[one] < keys[other] or (keys[one] == keys[other] and one < other) else other
        place >>= 1
        if winner != item and winner == winners[place]:
            break
        winners[place] = winner
