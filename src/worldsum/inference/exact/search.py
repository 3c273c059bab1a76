"""Looks for a cheap tree, for no longer than a cheaper one could save.

Effort is counted in operations, not timed, so the same job always gets the same tree.
"""

from __future__ import annotations

from worldsum.factors.graph import Scopes
from worldsum.inference.exact.elimination import min_fill
from worldsum.inference.exact.tree import MOST_BITS, Tree
from worldsum.runtime.arrays import Flags
from worldsum.runtime.progress import report

# What each method costs, in operations of the kernel that runs a plan.
_MIN_FILL_LEG = 400
_PAIRING_LEG = 500
_ANNEALING_MOVE = 100
_FEWEST_SWEEPS = 24
_MOST_SWEEPS = 4096


def first_tree(leaves: Scopes, late: Flags, most_bits: float = MOST_BITS) -> Tree:
    work = len(leaves.variables) * _MIN_FILL_LEG
    return min_fill.sized(work / 20)(leaves, late, float(most_bits))


class Search:
    """A search in rounds of growing length, which can be taken up again."""

    def __init__(self, leaves: Scopes, late: Flags, start: Tree) -> None:
        self.best = start
        self.spent = 0.0
        self._leaves, self._late = leaves, late
        self._rounds = 0

    def improve(self, runs: float, most: float) -> Tree:
        """Search until the effort is that of `runs` runs of the best tree, or `most` operations."""
        steps = len(self.best.pairs) // 2
        while steps > 2:
            sweeps = min(_FEWEST_SWEEPS * 2**self._rounds, _MOST_SWEEPS)
            price = sweeps * steps * _ANNEALING_MOVE
            allowed = min(runs * self.best.cost, most)
            if self.spent + price > allowed:
                break
            report("Planning", self.spent, allowed)
            self._rounds += 1
            self._round(sweeps, price)
        return self.best

    def _round(self, sweeps: int, price: float) -> None:
        from worldsum.inference.exact.annealing import anneal
        from worldsum.inference.exact.pairing import greedy_pairing

        leaves, late, seed = self._leaves, self._late, 1000 * self._rounds
        trial_price = len(leaves.variables) * _PAIRING_LEG
        # Greedy pairing knows nothing of the order that `late` variables impose.
        for trial in range(0 if late.any() else int(price / 4 / trial_price)):
            self._consider(greedy_pairing.sized(trial_price)(leaves, seed + trial, self.best.cost))
            self.spent += trial_price
        self._consider(anneal.sized(price)(leaves, late, self.best, sweeps, 3.0, 15.0, seed))
        self.spent += price

    def _consider(self, tree: Tree) -> None:
        if tree.cost < self.best.cost:
            self.best = tree
