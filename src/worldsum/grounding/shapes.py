"""Ground formulas in bulk. Those that differ only in their variables share a shape, so logic runs once a shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from worldsum.grounding.rows import Codes, groups
from worldsum.logic.propositions import IS_TRUE, Proposition, Test, connect, negation, renamed, sizes_in


class Block(NamedTuple):
    """Some of many ground formulas, which have one shape."""

    shape: int
    places: Codes  # which of the many
    scopes: Codes  # (formulas, the shape's width)


class Ground(NamedTuple):
    """Formula i has the shape `shapes[i]`, over the `variables` from `starts[i]` on."""

    shapes: Codes
    starts: Codes
    variables: Codes


def gathered(blocks: Iterable[Block], count: int) -> Ground:
    shapes, starts, end = np.empty(count, np.int32), np.empty(count, np.int64), 0
    variables: list[Codes] = [np.zeros(0, np.int32)]
    for shape, places, scopes in blocks:
        shapes[places], starts[places] = shape, end + scopes.shape[1] * np.arange(len(places))
        variables.append(scopes.ravel())
        end += scopes.size
    return Ground(shapes, starts, np.concatenate(variables))


class Shapes:
    """Propositions over the variables 0, 1, ... in order of appearance. The first three are an atom's truths."""

    def __init__(self) -> None:
        self.propositions: list[Proposition] = [False, True, Test(0, IS_TRUE)]
        self.widths = [0, 0, 1]
        self._numbers = {proposition: number for number, proposition in enumerate(self.propositions)}

    def of(self, proposition: Proposition) -> tuple[int, list[int]]:
        """Its shape and its variables."""
        scope = list(sizes_in(proposition))
        shape = renamed(proposition, {variable: place for place, variable in enumerate(scope)})
        if shape not in self._numbers:
            self._numbers[shape] = len(self.propositions)
            self.propositions.append(shape)
            self.widths.append(len(scope))
        return self._numbers[shape], scope

    def negated(self, shape: int) -> int:
        return self.of(negation(self.propositions[shape]))[0]

    def connected(self, operator: str, parts: Ground, members: Codes) -> Iterable[Block]:
        """Apply the operator to the parts that each row of `members` lists."""
        for shapes, places in groups(parts.shapes[members]):
            widths = [self.widths[shape] for shape in shapes]
            owners = np.repeat(np.arange(len(widths)), widths)
            offsets = np.array([offset for width in widths for offset in range(width)], np.int64)
            scopes = parts.variables[parts.starts[members[places][:, owners]] + offsets]
            for firsts, alike in groups(_first_places(scopes)):
                shape, columns = self.of(connect(operator, self._laid_out(shapes, firsts)))
                yield Block(shape, places[alike], scopes[alike][:, columns])

    def _laid_out(self, shapes: Sequence[int], variables: Sequence[int]) -> Iterable[Proposition]:
        start = 0
        for shape in shapes:
            yield renamed(self.propositions[shape], variables[start : start + self.widths[shape]])
            start += self.widths[shape]


def _first_places(scopes: Codes) -> Codes:
    """For each cell, the first column of its row with the same variable: one atom may be in several parts."""
    columns = np.arange(scopes.shape[1], dtype=np.int32)
    firsts = np.tile(columns, (len(scopes), 1))
    if len(columns) <= 4:
        for column in columns[1:]:
            for earlier in columns[:column][::-1]:
                firsts[scopes[:, column] == scopes[:, earlier], column] = earlier
        return firsts
    order = np.argsort(scopes, axis=1, kind="stable")
    fresh = np.diff(np.take_along_axis(scopes, order, axis=1), axis=1, prepend=-1) != 0
    run_starts = np.maximum.accumulate(np.where(fresh, columns, 0), axis=1)
    np.put_along_axis(firsts, order, np.take_along_axis(order, run_starts, axis=1), axis=1)
    return firsts
