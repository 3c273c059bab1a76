"""Satisfiability of clauses, by PySAT."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Any

from worldsum.errors import TooLarge
from worldsum.runtime.progress import report
from worldsum.runtime.tasks import checkpoint

_PROPAGATIONS_BETWEEN_CHECKS = 1_000_000
_GLANCE = 0.01  # seconds


def solve(
    clauses: Iterable[list[int]], seconds: float, preferred: Sequence[int] = (), hoped: Sequence[int] = ()
) -> list[int] | None:
    """The literals of a solution, or None if there is none. It has all the `hoped` literals, if any solution does.

    Variables are 1, 2, ..., and a negative number is a negated one. The `preferred` literals are tried first.
    """
    from pysat.solvers import Minisat22

    deadline = time.monotonic() + seconds
    with Minisat22(bootstrap_with=clauses) as solver:
        solver.set_phases(preferred)
        for assumed in [list(hoped), []] if hoped else [[]]:
            if satisfiable_under(solver, assumed, deadline, seconds):
                return solver.get_model() or []
    return None


def cheapest(clauses: list[list[int]], soft: list[list[int]], costs: list[int], seconds: float) -> list[int] | None:
    """The literals of a solution that breaks the least cost of `soft` clauses; None if none is proved so."""
    from concurrent.futures import ThreadPoolExecutor, wait

    from pysat.examples.rc2 import RC2Stratified
    from pysat.formula import WCNF

    deadline, formula = time.monotonic() + seconds, WCNF()
    formula.extend(clauses)
    formula.extend(soft, costs)
    solver = RC2Stratified(formula, solver="g4", adapt=True, exhaust=True, minz=True, blo="full")
    with solver, ThreadPoolExecutor(1) as pool:
        search = pool.submit(solver.compute, expect_interrupt=True)
        try:
            while time.monotonic() < deadline and not wait([search], _GLANCE).done:
                checkpoint()
            return search.result() if search.done() else None
        finally:
            while not wait([search], _GLANCE).done:
                solver.interrupt()


def satisfiable_under(solver: Any, assumed: list[int], deadline: float, seconds: float) -> bool:
    while True:
        # Short turns, without the solver's own signal handler, leave Ctrl-C to Python.
        solver.prop_budget(_PROPAGATIONS_BETWEEN_CHECKS)
        satisfiable: bool | None = solver.solve_limited(assumed, expect_interrupt=True)
        if satisfiable is not None:
            return satisfiable
        check_time(deadline, seconds)
        report("Searching for a world")


def check_time(deadline: float, seconds: float) -> None:
    if time.monotonic() > deadline:
        raise TooLarge(f"the logic was not decided in the {seconds:g} s allowed; raise `seconds`")
    checkpoint()
