"""Groups the constants that neither the rules nor the evidence tell apart."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, TypeAlias

from worldsum.grounding.facts import GroundAtom
from worldsum.inference.lifted.program import NotLiftable, Program

LogWeights: TypeAlias = tuple[float, float]  # of an atom's being false, and true

UNKNOWN = (0.0, 0.0)
KNOWN = ((0.0, -math.inf), (-math.inf, 0.0))  # to be false, and true
MOST_SINGLED = 24


class Sort(NamedTuple):
    """One constant that is singled out, by a rule or by evidence on a link; or, with no name, any other."""

    type: str
    name: str | None


class Profile(NamedTuple):
    sort: Sort
    evidence: tuple[LogWeights, ...]  # on each of its own atoms


class Census:
    """The evidence on every atom, and how many constants have each profile. It never changes."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._weights: ChainMap[GroundAtom, LogWeights] = ChainMap()
        self._singled: set[tuple[str, str]] = set()
        self.groups = Counter({self.profile(type_, None): len(them) for type_, them in program.theory.domains.items()})
        facts: dict[GroundAtom, LogWeights] = {}
        singled = set(program.named)
        # Pairs go first, since many of those end the attempt.
        for table in sorted(program.theory.facts.tables, key=lambda table: -table.rows.shape[1]):
            for atom in program.theory.facts.atoms(table):
                facts[atom] = _times(facts.get(atom, UNKNOWN), KNOWN[table.truth])
                self._single_out(atom, facts[atom], singled)
        self._update(facts, singled)

    def given(self, evidence: Iterable[tuple[GroundAtom, LogWeights]]) -> Census:
        changes: dict[GroundAtom, LogWeights] = {}
        singled = set(self._singled)
        for atom, weights in evidence:
            changes[atom] = _times(changes.get(atom) or self.weights(atom), weights)
            self._single_out(atom, changes[atom], singled)
        other = copy(self)
        other._update(changes, singled)
        return other

    def weights(self, atom: tuple[str, tuple[str | None, ...]]) -> LogWeights:
        """None stands for a constant of which nothing is known."""
        usual = KNOWN[False] if atom[0] in self.program.theory.closed else UNKNOWN
        return self._weights.get(atom, usual)  # type: ignore[arg-type]

    def profile(self, type_: str, name: str | None) -> Profile:
        predicates = self.program.theory.predicates
        evidence = tuple(self.weights((own, (name,) * len(predicates[own]))) for own in self.program.own[type_])
        return Profile(Sort(type_, name if (type_, name) in self._singled else None), evidence)

    def constants_in(self, atom: GroundAtom) -> set[tuple[str, str]]:
        return set(zip(self.program.theory.predicates[atom[0]], atom[1]))

    def _single_out(self, atom: GroundAtom, weights: LogWeights, singled: set[tuple[str, str]]) -> None:
        if len(atom[1]) == 2 and len(pair := self.constants_in(atom)) == 2 and weights != self.weights(atom):
            singled |= pair
            if len(singled) > MOST_SINGLED:
                raise NotLiftable(f"evidence on pairs, as on '{atom[0]}', tells over {MOST_SINGLED} constants apart")

    def _update(self, changes: dict[GroundAtom, LogWeights], singled: set[tuple[str, str]]) -> None:
        # Sorted, since the order of the groups decides the last digit of a sum.
        moved = sorted(singled.union(*map(self.constants_in, changes)))
        staying = self.groups - Counter(self.profile(*constant) for constant in moved)
        self._weights, self._singled = self._weights.new_child(changes), singled
        self.groups = staying + Counter(self.profile(*constant) for constant in moved)


def _times(one: LogWeights, other: LogWeights) -> LogWeights:
    return one[0] + other[0], one[1] + other[1]
