"""Training data in one form, whether it came as rows or as databases."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from worldsum.errors import ImpossibleEvidence, listing
from worldsum.grounding.numbering import Numbering
from worldsum.learning.weights.features import BROKEN, Features
from worldsum.learning.weights.sites import Sites
from worldsum.runtime.arrays import Flags, Floats, Ints, States

_CELLS_AT_ONCE = 2**20


class Example(NamedTuple):
    """Worlds over one set of variables: the rows of a table, or a database as a single row."""

    place: Callable[[int], str]  # of a row, for messages
    sizes: Ints
    sites: Sites
    features: list[Features]
    states: States  # (variables, rows), with -1 where unknown
    row_weights: Floats
    predicted: Flags  # the variables whose likelihood counts
    hidden: Flags  # those of a predicate or column that the data never gives
    numbering: Numbering | None  # of the atoms, in Markov logic

    @property
    def free(self) -> Flags:
        """The variables that are not evidence in every row."""
        return self.predicted | (self.states < 0).any(axis=1)

    def without_constants(self) -> Example:
        """Only the features that the evidence leaves open."""
        free = self.free
        marked = [(features, free[features.scopes].any(axis=1)) for features in self.features]
        return self._replace(features=[some if kept.all() else some.some(kept) for some, kept in marked if kept.any()])

    def pieces(self, rows: int) -> Iterator[Features]:
        """The features, few enough at a time to be worked out for so many rows."""
        for features in self.features:
            span = max(1, _CELLS_AT_ONCE // (rows * max(features.scopes.shape[1], 1)))
            for start in range(0, len(features.scopes), span):
                yield features.some(slice(start, start + span))

    def links(self) -> Iterator[Features]:
        """The features that join two sites which the evidence leaves open."""
        free = self.free
        for features in self.pieces(1):
            leaders, is_free = self.sites.leaders[features.scopes.T], free[features.scopes.T]
            last = np.max(leaders, axis=0, where=is_free, initial=0)
            if (joins := np.any(is_free & (leaders < last), axis=0)).any():
                yield features.some(joins)

    def has_gaps(self) -> bool:
        return bool(np.any(self.states < 0))

    def has_independent_sites(self) -> bool:
        """Whether the evidence leaves each site on its own, and wholly known or unknown."""
        unknown = self.states < 0
        if self.sites.grouped.any() and np.any((self.sites.totals(unknown) > 0) & ~unknown):
            return False
        return next(self.links(), None) is None


def check_possible(example: Example, names: Sequence[str]) -> None:
    """No weights could make up for data that breaks a hard rule."""
    states, sites = example.states, example.sites

    def refuse(what: str, variables: Any, row: int) -> NoReturn:
        at = f", at {listing([names[variable] for variable in variables.tolist()])}" if len(variables) else ""
        raise ImpossibleEvidence(f"{example.place(row)} is ruled out by {what}{at}")

    for features in example.pieces(states.shape[1]):
        if np.any(features.numbers == BROKEN):
            own = states[features.scopes.T].swapaxes(1, 2)
            numbers, amounts = features.terms(own.clip(0).__getitem__)
            for row, place in np.argwhere((numbers == BROKEN) & (amounts > 0) & (own >= 0).all(axis=0))[:1]:
                refuse(features.origin, features.scopes[place], row)
    if sites.grouped.any():
        too_many = sites.totals(states == 1) > 1
        for variable, row in np.argwhere(too_many | (sites.needs_one[:, None] & (sites.totals(states != 0) == 0)))[:1]:
            mark = "!" if sites.needs_one[variable] else "?"
            refuse(f"the {mark} in a declaration", np.flatnonzero(sites.leaders == sites.leaders[variable]), row)
