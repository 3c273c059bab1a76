"""Features give both kinds of model one form: a world's log weight is linear in the weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from worldsum.grounding.rows import Codes
from worldsum.logic.propositions import Proposition, truth_by
from worldsum.runtime.arrays import Flags, Floats

BROKEN = 0  # in place of a weight's number: counts the hard rules and zero entries that a world breaks

# The states at one place of the scopes. Its last axis runs over the features, or has length 1.
StatesAt: TypeAlias = Callable[[int], Any]


class Formulas(NamedTuple):
    """Ground formulas of one shape. Where one is true, it adds its count to its weight's total."""

    scopes: Codes
    numbers: Codes  # of their weights
    counts: Floats
    shape: Proposition
    origin: str = ""  # for a hard rule, whose shape is its negation

    def terms(self, states_at: StatesAt) -> tuple[Any, Any]:
        """Which weight each feature adds to, and how much."""
        holds = truth_by(lambda test: states_at(test.variable) == int(test.allowed[1]), self.shape)
        return self.numbers, self.counts * holds

    def some(self, chosen: Any) -> Formulas:
        return self._replace(scopes=self.scopes[chosen], numbers=self.numbers[chosen], counts=self.counts[chosen])


class Potentials(NamedTuple):
    """Tables of one shape, with a weight for each entry."""

    scopes: Codes
    numbers: Codes  # (potentials, entries)
    sizes: tuple[int, ...]
    origin: str = "a zero entry of a potential"

    def terms(self, states_at: StatesAt) -> tuple[Any, Any]:
        entry = reduce(lambda entry, place: entry * self.sizes[place] + states_at(place), range(len(self.sizes)), 0)
        return self.numbers[np.arange(len(self.numbers)), entry], 1.0

    def some(self, chosen: Any) -> Potentials:
        return self._replace(scopes=self.scopes[chosen], numbers=self.numbers[chosen])


Features: TypeAlias = Formulas | Potentials


def weights_in(features: Iterable[Features], among: Flags) -> Flags:
    """Which of some weights the features add to."""
    used = np.zeros_like(among)
    for some in features:
        used[some.numbers] = True
    return used & among
