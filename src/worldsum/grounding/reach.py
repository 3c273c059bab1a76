"""Finds the unknown atoms that can affect some given ones, by joining outward from those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing

import numpy as np

from worldsum.grounding.cases import cases_of
from worldsum.grounding.facts import UNKNOWN, Table
from worldsum.grounding.joins import Joiner
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes, distinct, unpack
from worldsum.grounding.scans import Given, bindings
from worldsum.grounding.theory import HARD, Theory
from worldsum.grounding.typed import Apply, Node, Typed, applied_in
from worldsum.runtime.tasks import checkpoint

# A search that goes further than this is likely to reach most of the model.
_MOST_ROUNDS, _MOST_ATOMS, _MOST_SHARE, _MOST_JOINED_ROWS = 40, 200_000, 0.1, 5_000_000
_DATABASE_BYTES = 10**9


class _TooFar(Exception):
    pass


def around(numbering: Numbering, variables: Collection[int]) -> Theory | None:
    """A theory in which only the atoms that can affect these are unknown; None if that would save little.

    The others are made false. No undecided grounding has atoms of both kinds, so that changes no probability.
    """
    # Rules about propositions alone take less time to ground than to search.
    if not (numbering.theory.domains and _any_atom_may_be_false(numbering)):
        return None
    starts = defaultdict(list)
    for variable in variables:
        if variable < numbering.count:
            atom = numbering.atom_of(variable)
            starts[atom[0]].append(numbering.key(atom))
    try:
        with closing(Joiner(numbering, lambda: _DATABASE_BYTES)) as joiner:
            reached = _search({name: numbering.as_keys(name, keys) for name, keys in starts.items()}, numbering, joiner)
    except _TooFar:
        return None
    tables = [Table(name, unpack(keys, numbering.sizes[name]), UNKNOWN) for name, keys in reached.items()]
    return numbering.theory.with_tables(tables).with_closed(numbering.theory.predicates, ())


def _search(frontier: dict[str, Codes], numbering: Numbering, joiner: Joiner) -> dict[str, Codes]:
    """The keys of the unknown atoms that undecided groundings link to the frontier's."""
    reached: dict[str, Codes] = {}
    rules = [(rule.formula, set(rule.predicates)) for rule in numbering.theory.rules if rule.weight]
    for _ in range(_MOST_ROUNDS):
        fresh = {}
        for name, keys in frontier.items():
            known = reached.get(name, keys[:0])
            if len(keys := np.setdiff1d(keys[numbering.truths_of(name, keys) == UNKNOWN], known)):
                fresh[name], reached[name] = keys, np.union1d(known, keys)
        if not fresh:
            return reached
        if sum(map(len, reached.values())) > min(_MOST_ATOMS, _MOST_SHARE * numbering.count):
            break
        found = defaultdict(list)
        for formula, predicates in rules:
            for name, keys in () if predicates.isdisjoint(fresh) else _neighbours(formula, fresh, numbering, joiner):
                found[name].append(keys)
        frontier = {name: np.concatenate(keys) for name, keys in found.items()}
    raise _TooFar


def _any_atom_may_be_false(numbering: Numbering) -> bool:
    """Hard rules about unknown atoms must be ground whole, since anywhere they might make the evidence impossible."""
    theory = numbering.theory
    if any(numbering.tallies[name][UNKNOWN] for name in theory.exclusive):
        return False
    return not any(_varying(rule.formula.body, numbering) for rule in theory.rules if rule.weight in (HARD, None))


def _varying(node: Node, numbering: Numbering) -> list[Apply]:
    atoms = [atom for atom in applied_in(node) if numbering.tallies[atom.predicate][UNKNOWN]]
    return list(dict.fromkeys(atoms))


def _neighbours(
    formula: Typed, frontier: dict[str, Codes], numbering: Numbering, joiner: Joiner
) -> Iterator[tuple[str, Codes]]:
    """Keys of atoms, among them all that share an undecided grounding with one of the frontier."""
    checkpoint()
    for conditions, rest in cases_of(formula.body, formula, numbering):
        atoms = _varying(rest, numbering)
        for start in atoms:
            if start.predicate not in frontier:
                continue
            given = _matches(start, frontier[start.predicate], formula, numbering)
            for atom in atoms if len(given.rows) else ():
                kept = sorted({term for term in atom.terms if isinstance(term, int)})
                if atom is start and set(kept) <= set(formula.free):
                    continue
                if max(joiner.bound(formula, conditions, kept, given)) > _MOST_JOINED_ROWS:
                    raise _TooFar
                values, counts, _ = joiner.rows(formula, conditions, kept, given)
                yield atom.predicate, numbering.keys_of(atom, values, int(np.count_nonzero(counts)))


def _matches(atom: Apply, keys: Codes, formula: Typed, numbering: Numbering) -> Given:
    """The values of the formula's free variables that make the atom one of these."""
    values, count = bindings(numbering, atom, unpack(keys, numbering.sizes[atom.predicate]))
    free = [variable for variable in formula.free if variable in values]
    return Given(
        free, distinct(np.array([values[variable] for variable in free], np.int32).reshape(len(free), count).T)[0]
    )
