"""The vocabulary of a logical model, whose variables are ground atoms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from worldsum.errors import Error, ParseError, unknown
from worldsum.grounding import plain
from worldsum.grounding.facts import GroundAtom
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes
from worldsum.grounding.theory import Theory
from worldsum.grounding.typed import Apply, Typed, check_types
from worldsum.logic.parser import parse_formula
from worldsum.logic.propositions import Proposition
from worldsum.logic.syntax import Formula, Source, atom_text
from worldsum.models.atom_sets import AllAtoms, AtomNames, AtomSet, ByAtom, Repeated, all_keys, find_atom
from worldsum.models.states import BOOLEAN, State
from worldsum.models.vocabulary import Names, Vocabulary, name_list, source_of


class Atoms(Vocabulary):
    def __init__(self, theory: Theory) -> None:
        self.numbering = Numbering(theory)
        self.names = AtomNames(self.numbering)
        self.states = Repeated(BOOLEAN, self.numbering.count + 2 * bool(theory.closed))
        self.numbers: AtomSet = AllAtoms(self.numbering)
        self.labels = ByAtom(self.numbers, Repeated(BOOLEAN.labels, self.numbering.count).__getitem__)
        self.predicates = theory.predicates
        self._theory = theory

    def variable(self, name: object) -> tuple[str, int]:
        name, predicate, key = self._find(name)
        return name, self.numbering.variable(predicate, key)

    def targets(self, targets: Names) -> AtomSet:
        """A predicate stands for all its atoms."""
        names = dict.fromkeys(name_list(targets, "targets"))
        parts: dict[object, tuple[str, Codes]] = {}
        for name in names:
            if name in self.predicates:
                parts[name] = name, all_keys(self.numbering, name)
                continue
            _, predicate, key = self._find(name)
            if predicate not in names:
                parts[predicate, key] = predicate, self.numbering.as_keys(predicate, [key])
        return AtomSet(self.numbering, list(parts.values()))

    def labelled(self, chosen: Mapping[str, int], world: Sequence[int]) -> Mapping[str, State]:
        assert isinstance(chosen, AtomSet)
        return ByAtom(chosen, np.array(world, bool).item)

    def proposition(self, formula: Formula, source: Source) -> Proposition:
        return plain.proposition(self.numbering, self.typed(formula, source))

    def typed(self, formula: Formula, source: Source) -> Typed:
        typed = check_types(formula, source, self._theory.predicates, False, self._theory.functions)
        self._check_constants(typed, source)
        for type_ in typed.types:
            if not self._theory.domains[type_]:  # `forall` would hold of anything, even a contradiction
                raise Error(
                    f"the {source.name} ranges over the type '{type_}', which has no constants; list or observe some"
                )
        return typed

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
    typed = check_types(parse_formula(source), source, theory.predicates, in_rule=False)
    if not isinstance(typed.body, Apply):
        raise ParseError(f"'{name}' is a formula, and one ground atom is needed here")
    return (typed.body.predicate, tuple(map(str, typed.body.terms))), typed, source
