"""Satisfiability of clauses, by PySAT."""

from __future__ import annotations

import time
from collections.abc import Iterable

from worldsum.errors import TooLarge
from worldsum.runtime.progress import report

_PROPAGATIONS_BETWEEN_CHECKS = 1_000_000


class Clauses:
    """Clauses over variables 1, 2, ..., in which a negative number is a negated variable."""

    def __init__(self, clauses: Iterable[list[int]], seconds: float) -> None:
        from pysat.solvers import Minisat22

        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._solver = Minisat22()
        for clause in clauses:
            self._solver.add_clause(clause)

    def solve(self, assumptions: list[int]) -> set[int] | None:
        """The true variables of a solution, or None if there is none."""
        while True:
            # Short turns, without the solver's own signal handler, leave Ctrl-C to Python.
            self._solver.prop_budget(_PROPAGATIONS_BETWEEN_CHECKS)
            satisfiable = self._solver.solve_limited(assumptions, expect_interrupt=True)
            if satisfiable is not None:
                return {literal for literal in self._solver.get_model() if literal > 0} if satisfiable else None
            if time.monotonic() > self._deadline:
                raise TooLarge(f"the logic was not decided in the {self._seconds:g} s allowed; raise `seconds`")
            report("Searching for a world")
