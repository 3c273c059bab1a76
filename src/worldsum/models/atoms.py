"""The vocabulary of a logical model, whose variables are ground atoms."""

from __future__ import annotations

from itertools import product

from worldsum.errors import ParseError, unknown
from worldsum.grounding.plain import Grounding
from worldsum.grounding.theory import GroundAtom, Theory
from worldsum.grounding.typed import Apply, Typed, check_types
from worldsum.logic.parser import parse_formula
from worldsum.logic.propositions import Proposition
from worldsum.logic.syntax import Formula, Source, atom_text
from worldsum.models.states import BOOLEAN
from worldsum.models.vocabulary import Names, Vocabulary, name_list, source_of


class Atoms(Vocabulary):
    def __init__(self, theory: Theory) -> None:
        self.grounding = Grounding(theory)
        names = [atom_text(*atom) for atom in self.grounding.variables]
        super().__init__(names, [BOOLEAN] * (len(names) + 2 * bool(theory.closed)))
        self.predicates = theory.predicates
        self._theory = theory
        self._constants: dict[str | None, dict[str, None]] = {
            type_: dict.fromkeys(domain) for type_, domain in theory.domains.items()
        }
        self._constants[None] = {constant: None for domain in theory.domains.values() for constant in domain}

    def variable(self, name: object) -> tuple[str, int]:
        if isinstance(name, str) and name in self.numbers:
            return name, self.numbers[name]
        atom, typed, source = read_atom(name, self._theory)
        self._check_constants(typed, source)
        return atom_text(*atom), self.grounding.variable_of(atom)

    def targets(self, targets: Names) -> dict[str, int]:
        """A predicate stands for all its atoms."""
        chosen: dict[str, int] = {}
        for name in name_list(targets, "targets"):
            if name in self.predicates:
                domains = [self._theory.domains[type_] for type_ in self._theory.predicates[name]]
                chosen |= {
                    atom_text(name, constants): self.grounding.variable_of((name, constants))
                    for constants in product(*domains)
                }
            else:
                chosen.update([self.variable(name)])
        return chosen

    def proposition(self, formula: Formula, source: Source) -> Proposition:
        typed = check_types(formula, source, self._theory.predicates, in_rule=False)
        self._check_constants(typed, source)
        return self.grounding.proposition(typed)

    def _check_constants(self, typed: Typed, source: Source) -> None:
        for type_, name in typed.constants:
            if name.text not in self._constants[type_]:
                error = unknown("constant", name.text, self._constants[type_], f"type {type_}" if type_ else "")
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
