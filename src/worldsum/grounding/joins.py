"""Finds, counts and sizes the constants that meet a case's conditions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from worldsum.grounding.cases import Condition, is_identity, variables_in
from worldsum.grounding.facts import ANY_TRUTH, FALSE, TRUE
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.rows import Codes, pack
from worldsum.grounding.scans import Given, Join, Values, scan
from worldsum.grounding.typed import Apply, Equal, Typed

if TYPE_CHECKING:
    from worldsum.grounding.sql import Database


class Joiner:
    """DuckDB starts at the first join that is too large to scan, with the bytes that `memory` then gives."""

    def __init__(self, numbering: Numbering, memory: Callable[[], int]) -> None:
        self._numbering, self._theory, self._memory = numbering, numbering.theory, memory
        self._database: Database | None = None

    def close(self) -> None:
        if self._database:
            self._database.close()

    def rows(
        self, formula: Typed, conditions: Sequence[Condition], kept: Sequence[int], given: Given | None = None
    ) -> tuple[Values, Codes, set[int]]:
        """The distinct values of the `kept` variables, how often each comes, and the variables that were joined."""
        sources = [condition for condition in conditions if self._is_source(condition)]
        join = Join(formula, sources, [condition for condition in conditions if condition not in sources], kept, given)
        if found := scan(self._numbering, join):
            return *found, join.variables
        if self._database is None:
            from worldsum.grounding.sql import Database

            self._database = Database(self._numbering, self._memory())
        return *self._database.join(join), join.variables

    def count(self, formula: Typed, conditions: Sequence[Condition]) -> Any:
        """How many groundings meet the conditions: a Python integer for each copy of the formula."""
        if difference := self._as_difference(conditions):
            return self.count(formula, difference[0]) - self.count(formula, difference[1])
        return self.by_copy(formula, *self.rows(formula, conditions, formula.per_constant))[1]

    def by_copy(self, formula: Typed, values: Values, counts: Codes, joined: set[int]) -> tuple[Codes, Any]:
        """Given `rows`: the copy of the formula that each belongs to, and how many groundings they make of each copy.

        A copy is the constants of the +variables, packed as one number.
        """
        sizes = [self._theory.combinations(formula, [variable]) for variable in formula.per_constant]
        copies: Codes = np.broadcast_to(0, len(counts))
        if sizes:
            copies = pack(np.column_stack([values[variable] for variable in formula.per_constant]), sizes)
        sums = np.bincount(copies, counts, self._theory.combinations(formula, formula.per_constant))
        return copies, sums.astype(np.int64).astype(object) * self._theory.combinations(
            formula, {*formula.free} - joined
        )

    def guess(self, formula: Typed, conditions: Sequence[Condition]) -> float:
        """Roughly the work of `count`, were the conditions independent."""
        if difference := self._as_difference(conditions):
            return sum(self.guess(formula, part) for part in difference)
        work = float(min(self._theory.combinations(formula, variables_in(conditions)), 10**300))
        for atom, truths in self._narrowing(formula, conditions):
            if isinstance(atom, Apply):
                work *= self._numbering.count_with(atom.predicate, truths) / self._numbering.totals[atom.predicate]
            else:
                work /= self._theory.combinations(formula, [int(atom.left)]) or 1
        return work

    def bound(
        self, formula: Typed, conditions: Sequence[Condition], kept: Sequence[int], given: Given | None = None
    ) -> tuple[int, int]:
        """At most how many rows the join goes through, and how many it gives. Nothing is crossed to find out."""
        _, counts, joined = self.rows(formula, self._narrowing(formula, conditions), (), given)
        work = counts.item() * self._theory.combinations(formula, {*variables_in(conditions), *kept} - joined)
        most = counts.item() * self._theory.combinations(formula, set(kept) - joined)
        apart = self._theory.combinations(formula, set(kept).difference(given.variables if given else ()))
        return work, min(most, apart * (len(given.rows) if given else 1))

    def _narrowing(self, formula: Typed, conditions: Sequence[Condition]) -> list[Condition]:
        """Those that spare a join the rows that do not meet them."""
        return [
            condition
            for condition in conditions
            if self._is_source(condition) or (TRUE in condition.truths and is_identity(formula, condition.atom))
        ]

    def _as_difference(self, conditions: Sequence[Condition]) -> tuple[list[Condition], list[Condition]] | None:
        """Without a condition that most rows meet, over variables that nothing joins; and with its opposite."""
        joined = variables_in(filter(self._is_source, conditions))
        for condition in conditions:
            atom, truths = condition
            wide = isinstance(atom, Apply) or (isinstance(atom, Equal) and TRUE not in truths)
            if wide and not self._is_source(condition) and len(variables_in([condition]) - joined) > 1:
                others = [other for other in conditions if other is not condition]
                return others, [*others, Condition(atom, ANY_TRUTH - truths)]
        return None

    def _is_source(self, condition: Condition) -> bool:
        """Whether to join the atoms that meet the condition, rather than rule out those that do not."""
        atom, truths = condition
        if not isinstance(atom, Apply):
            return False
        if atom.predicate in self._numbering.closed:
            return FALSE not in truths
        return 2 * self._numbering.count_with(atom.predicate, truths) <= self._numbering.totals[atom.predicate]
