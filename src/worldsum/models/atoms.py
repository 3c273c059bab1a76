"""The vocabulary of a logical model, whose variables are ground atoms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from worldsum.errors import ParseError, TooLarge, unknown
from worldsum.grounding import plain
from worldsum.grounding.facts import UNKNOWN, GroundAtom
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes
from worldsum.grounding.theory import Theory
from worldsum.grounding.typed import Apply, Typed, check_types
from worldsum.logic.parser import parse_formula
from worldsum.logic.propositions import Proposition
from worldsum.logic.syntax import Formula, Source, atom_text
from worldsum.models.atom_sets import AtomNames, AtomSet, ByAtom, Repeated, find_atom
from worldsum.models.states import BOOLEAN, State
from worldsum.models.vocabulary import Names, Vocabulary, name_list, source_of

MOST_LISTED_ATOMS = 200_000_000


class Atoms(Vocabulary):
    def __init__(self, theory: Theory) -> None:
        self.numbering = Numbering(theory)
        self.names = AtomNames(self.numbering)
        self.states = Repeated(BOOLEAN, self.numbering.count + 2 * bool(theory.closed))
        self.predicates = theory.predicates
        self._theory = theory

    @cached_property
    def numbers(self) -> AtomSet:  # type: ignore[override]
        closed, listed = self._theory.closed, self.numbering.listed
        parts = [(name, listed[name].unknown if name in closed else self._all_keys(name)) for name in self.predicates]
        return AtomSet(self.numbering, parts)

    @cached_property
    def labels(self) -> Mapping[str, tuple[State, ...]]:  # type: ignore[override]
        return ByAtom(self.numbers, self._labels_of)

    @cached_property
    def unknown(self) -> AtomSet:
        """The atoms that the facts leave undecided."""
        numbering = self.numbering
        return AtomSet(
            numbering,
            [
                (name, keys[numbering.truths[numbering.variables(name, keys)] == UNKNOWN])
                for name, keys in self.numbers.parts
            ],
        )

    def variable(self, name: object) -> tuple[str, int]:
        name, predicate, key = self._find(name)
        return name, self.numbering.variable(predicate, key)

    def targets(self, targets: Names) -> AtomSet:
        """A predicate stands for all its atoms."""
        names = name_list(targets, "targets")
        parts: dict[object, tuple[str, Codes]] = {}
        for name in names:
            if name in self.predicates:
                parts[name] = name, self._all_keys(name)
                continue
            _, predicate, key = self._find(name)
            if predicate not in names:
                parts[predicate, key] = predicate, np.array([key], self.numbering.listed[predicate].keys.dtype)
        return AtomSet(self.numbering, list(parts.values()))

    def labelled(self, chosen: Mapping[str, int], world: Sequence[int]) -> Mapping[str, State]:
        assert isinstance(chosen, AtomSet)
        return ByAtom(chosen, np.array(world, bool).item)

    def proposition(self, formula: Formula, source: Source) -> Proposition:
        typed = check_types(formula, source, self._theory.predicates, False, self._theory.functions)
        self._check_constants(typed, source)
        return plain.proposition(self.numbering, typed)

    def _labels_of(self, variable: int) -> tuple[State, ...]:
        return BOOLEAN.labels

    def _all_keys(self, predicate: str) -> Codes:
        if (count := self.numbering.totals[predicate]) > MOST_LISTED_ATOMS:
            raise TooLarge(
                f"'{predicate}' has {count:,} ground atoms, and at most {MOST_LISTED_ATOMS:,} can be listed; ask for "
                "other targets" + ", or close that predicate" * (predicate not in self._theory.closed)
            )
        return np.arange(count)

    def _find(self, name: object) -> tuple[str, str, int]:
        """An atom's own name, its predicate and its key."""
        if found := find_atom(self.numbering, name):
            return str(name), *found
        atom, typed, source = read_atom(name, self._theory)
        self._check_constants(typed, source)
        return atom_text(*atom), atom[0], self.numbering.key(atom)

    def _check_constants(self, typed: Typed, source: Source) -> None:
        for type_, name in typed.constants:
            domains = [self.numbering.places(each) for each in ([type_] if type_ else self._theory.domains)]
            if not any(name.text in domain for domain in domains):
                known = [constant for domain in domains for constant in domain]
                error = unknown("constant", name.text, known, f"type {type_}" if type_ else "")
                hint = (
                    "a variable needs `forall` or `exists` here"
                    if name.text[:1].islower()
                    else "only observe, or --evidence, adds constants"
                )
                raise source.locate(type(error)(f"{error} ({hint})"), name.offset)


def read_atom(name: object, theory: Theory) -> tuple[GroundAtom, Typed, Source]:
    source = source_of(name, "atom")
    if theory.predicates.get(source.text) == ():
        return (source.text, ()), Typed(True, (), (), (), ()), source
    typed = check_types(parse_formula(source), source, theory.predicates, in_rule=False)
    if not isinstance(typed.body, Apply):
        raise ParseError(f"'{name}' is a formula, and one ground atom is needed here")
    return (typed.body.predicate, tuple(map(str, typed.body.terms))), typed, source
