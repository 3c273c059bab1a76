"""Small joins, in NumPy: starting DuckDB would take longer than trying every row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from worldsum.grounding.cases import Condition, variables_in
from worldsum.grounding.facts import TRUE, is_among
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes, distinct
from worldsum.grounding.typed import ORDERS, Apply, Compare, Equal, Term, Typed, number_in, terms_of
from worldsum.runtime.arrays import Flags, Floats

Values: TypeAlias = "dict[int, Codes]"  # a column of constants for each logical variable

MOST_LOOKUPS = 100_000


class Given(NamedTuple):
    """Values to start from: a column for each variable."""

    variables: Sequence[int]
    rows: Codes


class Join(NamedTuple):
    """Asks for the distinct values of the `kept` variables that meet the conditions, and how often each comes."""

    formula: Typed
    sources: list[Condition]  # few atoms meet these, so they give rows
    tests: list[Condition]  # these rule rows out
    kept: Sequence[int]
    given: Given | None

    @property
    def variables(self) -> set[int]:
        return {*variables_in(self.sources + self.tests), *self.kept, *(self.given.variables if self.given else ())}


def scan(numbering: Numbering, join: Join) -> tuple[Values, Codes] | None:
    """Crosses one table with the domains of the other variables, and tests each row. None if those are too many."""
    formula, sources, tests, kept, given = join
    first = None if given else min(sources, key=lambda source: _size(numbering, source), default=None)
    tests = [condition for condition in sources + tests if condition is not first]
    crossed = join.variables.difference(given.variables if given else variables_in([first] if first else []))
    sizes = sorted((numbering.theory.combinations(formula, [variable]), variable) for variable in crossed)
    is_grouped = 0 < len(kept) < len(join.variables)
    rows = len(given.rows) if given else _size(numbering, first) if first else 1
    if rows * math.prod(size for size, _ in sizes) * (len(tests) + is_grouped) > MOST_LOOKUPS:
        return None

    values: Values = dict(zip(given.variables, given.rows.T)) if given else {}
    if first and isinstance(first.atom, Apply):
        values, rows = bindings(numbering, first.atom, numbering.rows_with(first.atom.predicate, first.truths))
    for size, variable in sizes:
        values = {other: np.repeat(column, size) for other, column in values.items()}
        values[variable], rows = np.tile(np.arange(size, dtype=np.int32), rows), rows * size
    for condition in tests:
        meets = _meeting(numbering, formula, condition, values, rows)
        values, rows = {variable: column[meets] for variable, column in values.items()}, int(meets.sum())
    if not kept:
        return {}, np.array([rows])
    if not is_grouped:
        return values, np.ones(rows, np.int64)
    found, places = distinct(np.column_stack([values[variable] for variable in kept]))
    return dict(zip(kept, found.T)), np.bincount(places)


def bindings(numbering: Numbering, atom: Apply, rows: Codes) -> tuple[Values, int]:
    """The values of the atom's variables that give it these rows of constants, and how many rows it can have."""
    for place, (term, type_) in enumerate(zip(atom.terms, numbering.theory.predicates[atom.predicate])):
        if isinstance(term, str):
            rows = rows[rows[:, place] == numbering.places(type_)[term]]
        elif (earlier := atom.terms.index(term)) < place:
            rows = rows[rows[:, place] == rows[:, earlier]]
    return {term: column for term, column in zip(atom.terms, rows.T) if isinstance(term, int)}, len(rows)


def comparison(numbering: Numbering, formula: Typed, atom: Equal | Compare, values: Values, count: int) -> Flags:
    """Whether it holds in each of `count` rows."""
    left, right = (
        compared(numbering, formula, atom, term)[0 if isinstance(term, str) else values[term]]
        for term in terms_of(atom)
    )
    return np.broadcast_to(left == right if isinstance(atom, Equal) else ORDERS[atom.operator](left, right), count)


def compared(numbering: Numbering, formula: Typed, atom: Equal | Compare, term: Term) -> Floats:
    """For each constant that the term can be, a number to compare."""
    constants = (term,) if isinstance(term, str) else numbering.theory.domains[formula.types[term]]
    if isinstance(atom, Compare):
        return np.array([number_in(constant) for constant in constants], np.float64)
    types = [formula.types[side] for side in atom if isinstance(side, int)]
    if isinstance(term, int) and formula.types[term] == types[0]:
        return np.arange(len(constants), dtype=np.float64)
    places = numbering.places(types[0]) if types else {str(atom.left): 0}
    return np.array([places.get(constant, -1) for constant in constants], np.float64)


def _size(numbering: Numbering, source: Condition) -> int:
    assert isinstance(source.atom, Apply)
    return numbering.count_with(source.atom.predicate, source.truths)


def _meeting(numbering: Numbering, formula: Typed, condition: Condition, values: Values, count: int) -> Flags:
    atom, truths = condition
    if not isinstance(atom, Apply):
        return comparison(numbering, formula, atom, values, count) == (TRUE in truths)
    return is_among(numbering.truths_of(atom.predicate, numbering.keys_of(atom, values, count)), truths)
