"""A model's variables and links, and the part of them that one picture can hold."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, combinations, islice

import numpy as np

from worldsum.errors import Error, TooLarge
from worldsum.grounding.facts import UNKNOWN, Facts
from worldsum.grounding.plain import ground_atoms
from worldsum.models.logical import LogicalModel
from worldsum.models.model import Model
from worldsum.models.vocabulary import Names

MOST_WHOLE = 150  # a model with more variables is drawn in part
MOST_NEAR = 40  # variables that join the chosen ones
MOST_CHOSEN = 2_000
MOST_LINKS = 20_000
_MOST_REGROUND = 1_000_000  # atoms in all groundings

Link = tuple[int, int]


class Graph:
    """Arrows from parent to child, or lines between the variables of each potential or ground rule."""

    def __init__(self, model: Model) -> None:
        self._words, arrows = model._vocabulary, _before_facts(model)._arrows
        self.count, self._parents, self._children = arrows.count, arrows.parents, arrows.children
        self.is_directed = len(arrows.parents) == arrows.count  # any further node is the child of a group

    def neighbours(self, variable: int) -> set[int]:
        found = set(self._parents[variable])
        for child in self._children[variable]:
            found.update(self._parents[child] if child >= self.count else (child,))
        return found - {variable}

    def links(self, shown: Collection[int]) -> list[Link]:
        members = set(shown)
        links = {(parent, child) for child in members for parent in self._parents[child] if parent in members}
        for group in {child for variable in members for child in self._children[variable] if child >= self.count}:
            if len(links) <= MOST_LINKS:
                links.update(combinations(sorted(members.intersection(self._parents[group])), 2))
        if len(links) > MOST_LINKS:
            raise TooLarge(f"a picture holds at most {MOST_LINKS:,} links; draw around fewer variables")
        return sorted(links)

    def find(self, names: Names) -> list[int]:
        chosen = self._words.targets(names)
        variables = [variable for variable in chosen.values() if variable < self.count]
        if chosen and not variables:
            raise Error(f"{next(iter(chosen))} is an atom of a closed predicate, so it is no variable and is not drawn")
        return variables

    def part(self, around: Collection[int], depth: int, observed: Iterable[int] = ()) -> list[int]:
        """The chosen variables and the nearest of those within `depth` links.

        With none chosen: all of a small model, and of a large one what is nearest to the evidence or to a hub.
        """
        if len(around) > MOST_CHOSEN:
            raise TooLarge(f"a picture holds at most {MOST_CHOSEN:,} chosen variables, not {len(around):,}")
        if not around:
            if self.count <= MOST_WHOLE:
                return list(range(self.count))
            linked = (variable for variable in observed if variable < self.count and self.neighbours(variable))
            around, depth = list(islice(linked, MOST_NEAR)) or self._hub(), MOST_NEAR
        return sorted({*around, *islice(self._outwards(set(around), depth), MOST_NEAR)})

    def _hub(self) -> Collection[int]:
        """The variable in most arrows and groups, or if nothing is linked, the first few."""
        if self.is_directed:
            ties = np.add(list(map(len, self._parents)), list(map(len, self._children)))
        else:
            groups = (group for group in self._parents[self.count :] if len(group) > 1)
            ties = np.bincount(np.fromiter(chain.from_iterable(groups), np.int64))
        return [int(ties.argmax())] if ties.any() else range(MOST_NEAR)

    def _outwards(self, ring: set[int], depth: int) -> Iterator[int]:
        seen = set(ring)
        while ring and (depth := depth - 1) >= 0:
            ring = set().union(*map(self.neighbours, ring)) - seen
            seen |= ring
            yield from sorted(ring)


def _before_facts(model: Model) -> Model:
    """Grounding drops the links of an observed atom, and they are what shows why it matters."""
    if not isinstance(model, LogicalModel):
        return model
    theory = model._theory
    kept = tuple(table for table in theory.facts.tables if table.predicate in theory.closed or table.truth == UNKNOWN)
    size = ground_atoms(theory)
    if len(kept) == len(theory.facts.tables) or (len(model.variables) > MOST_WHOLE and size > _MOST_REGROUND):
        return model
    return model._rebuilt(_theory=theory._replace(facts=Facts(kept, theory.facts._domains)))
