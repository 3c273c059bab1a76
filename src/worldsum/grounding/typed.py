"""First-order formulas with their names resolved and their variables typed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from worldsum.errors import ModelError, unknown
from worldsum.logic.syntax import Atom, Formula, Name, Source, is_truth_constant, truth_of

Term: TypeAlias = int | str  # a logical variable's number, or a constant


class Apply(NamedTuple):
    predicate: str
    terms: tuple[Term, ...]


class Equal(NamedTuple):
    left: Term
    right: Term


class Connect(NamedTuple):
    """A connective, or a quantifier over the variables `bound`."""

    operator: str
    parts: tuple[Node, ...]
    bound: tuple[int, ...] = ()


Node: TypeAlias = bool | Apply | Equal | Connect


class Typed(NamedTuple):
    body: Node
    types: tuple[str, ...]  # of each logical variable
    free: tuple[int, ...]
    constants: tuple[tuple[str | None, Name], ...]  # each use of a constant, with its type if that is known
    lone: tuple[tuple[str, Name], ...]  # the free variables that occur once, with their types


def is_variable(name: Name) -> bool:
    return not name.quoted and name.text[0].islower()


def check_types(formula: Formula, source: Source, predicates: Mapping[str, tuple[str, ...]], in_rule: bool) -> Typed:
    """Only a rule has free variables. Elsewhere, a name that is not quantified is a constant."""
    checker = _Checker(source, predicates, in_rule)
    return checker.finish(checker.node(formula, {}))


class _Checker:
    def __init__(self, source: Source, predicates: Mapping[str, tuple[str, ...]], in_rule: bool) -> None:
        self._source, self._predicates, self._in_rule = source, predicates, in_rule
        self._names: list[Name] = []
        self._types: dict[int, str] = {}
        self._free: dict[str, int] = {}
        self._uses: Counter[int] = Counter()
        self._constants: list[tuple[str | None, Name]] = []
        self._equalities: list[tuple[Term, Term, Name]] = []

    def node(self, formula: Formula, scope: dict[str, int]) -> Node:
        if isinstance(formula, Atom):
            return self._atom(formula, scope)
        bound = {name.text: self._new_variable(name) for name in formula.variables}
        parts = [self.node(part, scope | bound if bound else scope) for part in formula.parts]
        return Connect(formula.operator, tuple(parts), tuple(bound.values()))

    def finish(self, body: Node) -> Typed:
        for _ in self._names:
            for one, other, _ in self._equalities:
                if isinstance(one, int) and isinstance(other, int) and other in self._types:
                    self._types.setdefault(one, self._types[other])
        all_types = {type_ for types in self._predicates.values() for type_ in types}
        for variable, name in enumerate(self._names):
            if variable not in self._types:
                if len(all_types) != 1 or variable in self._free.values():
                    message = f"the variable '{name.text}' has no type, since it is no predicate's argument"
                    raise self._source.locate(ModelError(message), name.offset)
                self._types[variable] = next(iter(all_types))
        for one, other, name in self._equalities:
            if isinstance(one, str):
                self._constants.append((self._types[other] if isinstance(other, int) else None, name))
        free = tuple(self._free.values())
        lone = tuple((self._types[variable], self._names[variable]) for variable in free if self._uses[variable] == 1)
        types = tuple(self._types[variable] for variable in range(len(self._names)))
        return Typed(body, types, free, tuple(self._constants), lone)

    def _new_variable(self, name: Name) -> int:
        self._names.append(name)
        return len(self._names) - 1

    def _term(self, name: Name, scope: dict[str, int]) -> Term:
        if not name.quoted and name.text in scope:
            return scope[name.text]
        if not (self._in_rule and is_variable(name)):
            return name.text
        if name.text not in self._free:
            self._free[name.text] = self._new_variable(name)
        self._uses[self._free[name.text]] += 1
        return self._free[name.text]

    def _atom(self, atom: Atom, scope: dict[str, int]) -> Node:
        name, arguments, values = atom
        types = self._predicates.get(name.text)
        if values and not arguments and (types != () or name.text in scope):
            return Connect("or", tuple(self._equal(name, value, scope) for value in values))
        if types is None:
            if is_truth_constant(atom):
                return name.text.lower() == "true"
            raise self._source.locate(unknown("predicate", name.text, self._predicates), name.offset)
        if len(types) != len(arguments):
            expected = f"{name.text}({', '.join(types)})" if types else name.text
            message = (
                f"'{name.text}' takes {len(types)} argument{'s' * (len(types) != 1)}, as in {expected}, not "
                f"{len(arguments)}"
            )
            raise self._source.locate(ModelError(message), name.offset)
        applied = Apply(name.text, tuple(self._argument(*pair, scope) for pair in zip(arguments, types)))
        if values is None:
            return applied
        for value in values:
            if truth_of(value.text) is None:
                raise self._source.locate(unknown("state", value.text, ["False", "True"], name.text), value.offset)
        return Connect("or", tuple(applied if truth_of(value.text) else Connect("not", (applied,)) for value in values))

    def _argument(self, name: Name, type_: str, scope: dict[str, int]) -> Term:
        term = self._term(name, scope)
        if isinstance(term, str):
            self._constants.append((type_, name))
        elif self._types.setdefault(term, type_) != type_:
            message = f"the variable '{name.text}' is used as a {self._types[term]} and as a {type_}"
            raise self._source.locate(ModelError(message), name.offset)
        return term

    def _equal(self, left: Name, right: Name, scope: dict[str, int]) -> Equal:
        equal = Equal(self._term(left, scope), self._term(right, scope))
        self._equalities += [(equal.left, equal.right, left), (equal.right, equal.left, right)]
        return equal
