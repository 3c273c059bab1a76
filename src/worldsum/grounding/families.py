"""Rules that differ only in their constants, as those of a fitted `+x` template do, are ground as one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import pack
from worldsum.grounding.theory import HARD, Rule
from worldsum.grounding.typed import Apply, Leaf, Term, Typed, applied_in, with_atoms
from worldsum.runtime.arrays import Floats

_FEWEST_MEMBERS = 8
_MOST_COPIES_A_MEMBER = 16  # the copies that no member stands for are ground too, and then dropped


class Family(NamedTuple):
    rule: Rule
    weights: Floats  # for each copy: each choice of constants for the rule's +variables


def families_of(numbering: Numbering, rules: Iterable[Rule]) -> list[Family]:
    alike = defaultdict(list)
    for rule in rules:
        formula, constants = _lifted(rule.formula, numbering)
        alike[formula.body, formula.types, formula.free, rule.weight == HARD].append((rule, constants))
    return [family for members in alike.values() for family in _joined(members, numbering)]


def _joined(members: list[tuple[Rule, list[tuple[str, str]]]], numbering: Numbering) -> Iterator[Family]:
    first, constants = members[0]
    varying = [place for place, constant in enumerate(constants) if any(its[place] != constant for _, its in members)]
    sizes = [len(numbering.theory.domains[constants[place][0]]) for place in varying]
    if first.weight == HARD or len(members) < max(_FEWEST_MEMBERS, math.prod(sizes) / _MOST_COPIES_A_MEMBER):
        for rule, _ in members:
            yield Family(rule._replace(formula=rule.formula._replace(per_constant=())), np.array([rule.weight]))
        return
    rows = [[numbering.places(its[place][0])[its[place][1]] for place in varying] for _, its in members]
    weights = np.zeros(math.prod(sizes))
    with np.errstate(over="ignore"):
        np.add.at(weights, pack(np.array(rows, np.int64), sizes), [rule.weight or 0.0 for rule, _ in members])
    formula = _lifted(first.formula, numbering, [constants[place] for place in varying])[0]
    yield Family(first._replace(formula=formula), weights)


def _lifted(
    formula: Typed, numbering: Numbering, constants: list[tuple[str, str]] | None = None
) -> tuple[Typed, list[tuple[str, str]]]:
    """The formula with a +variable for each of these (type, constant) among its arguments; by default, for all."""
    predicates = numbering.theory.predicates
    if constants is None:
        atoms = applied_in(formula.body)
        arguments = [pair for atom in atoms for pair in zip(predicates[atom.predicate], atom.terms)]
        constants = list(dict.fromkeys((type_, term) for type_, term in arguments if isinstance(term, str)))
    new: dict[tuple[str, Term], int] = {pair: len(formula.types) + place for place, pair in enumerate(constants)}

    def lift(atom: Leaf) -> Leaf:
        if not isinstance(atom, Apply):
            return atom
        pairs = zip(predicates[atom.predicate], atom.terms)
        return Apply(atom.predicate, tuple(new.get((type_, term), term) for type_, term in pairs))

    body, added = with_atoms(formula.body, lift), tuple(new.values())
    types = (*formula.types, *(type_ for type_, _ in constants))
    return Typed(body, types, formula.free + added, (), (), added), constants
