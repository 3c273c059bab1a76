"""Satisfiability of clauses, by PySAT."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

from worldsum.errors import TooLarge
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import checkpoint

_PROPAGATIONS_BETWEEN_CHECKS = 1_000_000


def solve(clauses: Iterable[list[int]], seconds: float, preferred: Sequence[int] = ()) -> set[int] | None:
    """The true variables of a solution, or None if there is none.

    Variables are 1, 2, ..., and a negative number is a negated one. The `preferred` literals are tried first.
    """
    from pysat.solvers import Minisat22

    deadline = time.monotonic() + seconds
    with Minisat22(bootstrap_with=clauses) as solver:
        solver.set_phases(preferred)
        while True:
            # Short turns, without the solver's own signal handler, leave Ctrl-C to Python.
            solver.prop_budget(_PROPAGATIONS_BETWEEN_CHECKS)
            satisfiable = solver.solve_limited(expect_interrupt=True)
            if satisfiable is not None:
                return {literal for literal in solver.get_model() if literal > 0} if satisfiable else None
            if time.monotonic() > deadline:
                raise TooLarge(f"the logic was not decided in the {seconds:g} s allowed; raise `seconds`")
            report("Searching for a world")
            checkpoint()
