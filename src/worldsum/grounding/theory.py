"""A rule file, checked: domains, predicates and rules, and the facts observed since."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from worldsum.errors import Error, ModelError, unknown
from worldsum.grounding.typed import Typed, check_types, is_variable
from worldsum.logic.statements import Statement, parse_statements
from worldsum.logic.syntax import Atom, Name, Source, atoms_of, is_truth_constant

GroundAtom: TypeAlias = tuple[str, tuple[str, ...]]
Fact: TypeAlias = tuple[GroundAtom, bool]

HARD = math.inf
_ONLY_TYPE = "thing"


class Rule(NamedTuple):
    formula: Typed
    weight: float | None  # HARD for a hard rule, None for one that has no weight yet
    text: str
    offset: int


class Theory(NamedTuple):
    source: Source
    domains: dict[str, tuple[str, ...]]
    predicates: dict[str, tuple[str, ...]]
    rules: tuple[Rule, ...]
    closed: tuple[str, ...]
    facts: tuple[Fact, ...] = ()

    def with_constants(self, constants: Iterable[tuple[str | None, str]]) -> Theory:
        """Each constant joins its type's domain, if it is new there."""
        domains = {type_: dict.fromkeys(domain) for type_, domain in self.domains.items()}
        for type_, constant in constants:
            if type_ is not None:
                domains[type_][constant] = None
        theory = self._replace(domains={type_: tuple(domain) for type_, domain in domains.items()})
        for rule in self.rules:
            for type_, name in rule.formula.lone:
                theory._check_not_a_constant(type_, name)
        return theory

    def with_closed(self, close: Iterable[str], reopen: Iterable[str]) -> Theory:
        close, reopen = list(close), list(reopen)
        for name in close + reopen:
            if name not in self.predicates:
                raise unknown("predicate", name, self.predicates)
            if name in close and name in reopen:
                raise Error(f"'{name}' cannot be both closed and open")
        closed = {*self.closed, *close}.difference(reopen)
        return self._replace(closed=tuple(name for name in self.predicates if name in closed))

    def _check_not_a_constant(self, type_: str, name: Name) -> None:
        """`Smokes(anna)` would be about everyone. One letter, as `x` beside `X`, is surely a variable."""
        for constant in self.domains[type_]:
            if constant == name.text or (len(constant) > 1 and constant.lower() == name.text.lower()):
                message = (
                    f"'{name.text}' starts in lower case, so it is a variable, yet it occurs once and is spelled "
                    f'like a constant; write "{constant}" in quotes for the constant, or rename the variable'
                )
                raise self.source.locate(ModelError(message), name.offset)


def read_theory(source: Source, all_hard: bool) -> Theory:
    """With `all_hard`, a formula needs no full stop and may have no weight."""
    listed, statements = parse_statements(source)
    domains: dict[str, tuple[str, ...]] = {}
    for name, constants in listed:
        domains[name.text] = (*domains.get(name.text, ()), *(constant.text for constant in constants))
    predicates, closed, formulas = _declarations(source, statements, domains, all_hard)
    predicates |= _undeclared(source, formulas, domains, predicates)
    domains |= {type_: () for types in predicates.values() for type_ in types if type_ not in domains}

    rules = []
    for statement in formulas:
        if all_hard and statement.weight is not None:
            message = "a knowledge base has no weights, since every formula in it is hard; use MarkovLogic"
            raise source.locate(ModelError(message), statement.offset)
        weight = HARD if all_hard or statement.stopped else statement.weight
        rules.append(
            Rule(
                check_types(statement.formula, source, predicates, in_rule=True),
                weight,
                statement.text,
                statement.offset,
            )
        )
    theory = Theory(source, domains, predicates, tuple(rules), tuple(closed))
    return theory.with_constants((type_, name.text) for rule in rules for type_, name in rule.formula.constants)


def _declarations(
    source: Source, statements: list[Statement], domains: Mapping[str, tuple[str, ...]], all_hard: bool
) -> tuple[dict[str, tuple[str, ...]], list[str], list[Statement]]:
    """The declared predicates, the closed ones among them, and the statements that are formulas."""
    predicates: dict[str, tuple[str, ...]] = {}
    closed, formulas = [], []
    used: set[str] = set()
    for statement in statements:
        atom = statement.formula
        bare = statement.weight is None and not statement.stopped
        if not (bare and isinstance(atom, Atom) and atom.values is None and atom.name.text not in predicates):
            declares = False
        elif all_hard and not statement.starred:
            # In a knowledge base, `Rain` and `Human(Socrates)` are facts.
            declares = bool(atom.arguments) and all(
                is_variable(name) or name.text in domains for name in atom.arguments
            )
            if declares and atom.name.text in used and not all(name.text in domains for name in atom.arguments):
                message = (
                    "this could declare the predicate or be a rule: move a declaration above the rules, or end a "
                    "rule with a full stop"
                )
                raise source.locate(ModelError(message), statement.offset)
        else:
            declares = True
        if declares and isinstance(atom, Atom):
            predicates[atom.name.text] = tuple(_type_named(source, name, domains) for name in atom.arguments)
            closed += [atom.name.text] * statement.starred
        elif statement.starred:
            raise source.fault("'*' goes before a predicate's declaration, to close it", statement.offset)
        else:
            formulas.append(statement)
            used.update(part.name.text for part in atoms_of(atom))
    return predicates, closed, formulas


def _type_named(source: Source, name: Name, domains: Mapping[str, tuple[str, ...]]) -> str:
    """A type needs no listed domain, but a name that is a slip for one would quietly get an empty one."""
    if name.text not in domains:
        if any(name.text in constants for constants in domains.values()):
            message = f"this declares a predicate, but '{name.text}' is a constant; end a fact with a full stop"
            raise source.locate(ModelError(message), name.offset)
        if any(name.text.lower() in (type_.lower(), type_.lower().removesuffix("s")) for type_ in domains):
            raise source.locate(unknown("type", name.text, domains), name.offset)
    return name.text


def _undeclared(
    source: Source,
    formulas: list[Statement],
    domains: Mapping[str, tuple[str, ...]],
    declared: Mapping[str, tuple[str, ...]],
) -> dict[str, tuple[str, ...]]:
    """Propositions need no declaration. Nor do predicates, if none has one: there is then one type."""
    typed = any(declared.values())
    found: dict[str, tuple[str, ...]] = {}
    for statement in formulas:
        for atom in atoms_of(statement.formula):
            name, arguments, values = atom
            if name.text in declared or is_truth_constant(atom):
                continue
            if arguments and not typed:
                if len(domains) > 1:
                    message = f"there are several domains, so declare '{name.text}' with the types of its arguments"
                    raise source.locate(ModelError(message), name.offset)
                found.setdefault(name.text, (next(iter(domains), _ONLY_TYPE),) * len(arguments))
            elif not arguments and (values is None or _tests_truth(name, values)):
                found.setdefault(name.text, ())
            if name.text in found and name.text[0] in "0123456789.+-" and not name.quoted:
                raise source.fault(
                    f"'{name.text}' is neither a weight nor a predicate; put a space after a weight", name.offset
                )
    return found


def _tests_truth(name: Name, values: tuple[Name, ...]) -> bool:
    """`Rain=1` rather than `x = y`."""
    return not is_variable(name) and all(value.text.lower() in ("0", "1", "true", "false") for value in values)
