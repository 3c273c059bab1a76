"""Minimal sets of clauses that cannot all hold."""

from __future__ import annotations

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from worldsum.logic.sat import check_time, satisfiable_under
from worldsum.runtime.tasks import checkpoint


def core(clauses: list[list[int]], assumed: list[int], seconds: float, minimal: bool) -> list[int] | None:
    """Some of the `assumed` literals that cannot all hold, or None if all can. If `minimal`, none can be spared.

    Each is a switch: its negation is the last literal of the clauses that it turns on, and it is in no others.
    """
    from pysat.solvers import Minisat22

    deadline = time.monotonic() + seconds
    with Minisat22(bootstrap_with=clauses) as solver:
        if satisfiable_under(solver, assumed, deadline, seconds):
            return None
        needed, pending = set[int](), set(solver.get_core() or ())
        candidates = sorted(pending) if minimal else []
        # A walk may show all that lies on one side of its start, so neighbours in a chain should not come in turn.
        random.Random(0).shuffle(candidates)
        walk = _Walk(clauses if candidates else [], set(assumed), pending)
        for candidate in filter(pending.__contains__, candidates):
            pending.remove(candidate)
            if satisfiable_under(solver, sorted(needed | pending), deadline, seconds):
                needed |= {candidate, *walk.needed_near(solver.get_model(), candidate, needed | pending)}
                pending -= needed
            else:
                pending.intersection_update(solver.get_core() or ())
            check_time(deadline, seconds)
        return sorted(needed | pending)


class _Walk:
    """Model rotation. A switch is needed if some assignment breaks its clauses and no others.

    Flipping one variable of such an assignment often gives another, which spares a call of the solver.
    """

    def __init__(self, clauses: list[list[int]], switches: set[int], kept: set[int]) -> None:
        self._literals: list[list[int]] = []
        self._switches: list[int] = []  # 0 for a clause that is always on
        self._with_literal: dict[int, list[int]] = defaultdict(list)
        self._with_switch: dict[int, list[int]] = defaultdict(list)
        self._visited: set[int] = set()  # each clause is walked from once, so all walks together take linear time
        for clause in clauses:
            switch = -clause[-1] if clause and -clause[-1] in switches else 0
            if not switch or switch in kept:
                number = len(self._literals)
                self._literals.append(literals := clause[:-1] if switch else clause)
                self._switches.append(switch)
                self._with_switch[switch].append(number)
                for literal in literals:
                    self._with_literal[literal].append(number)

    def needed_near(self, model: list[int], start: int, others: set[int]) -> set[int]:
        """Those of the `others` that are found from a model of them, which breaks only clauses of `start`."""
        true, on, found = set(model), {0, start, *others}, set[int]()

        def steps(broken: list[int]) -> Iterator[list[int]]:
            """What each flip that mends a clause breaks. The flip stands until the next is asked for."""
            for literal in self._literals[broken[0]]:
                true.symmetric_difference_update((literal, -literal))
                if now_broken := self._broken(chain(broken[1:], self._with_literal[-literal]), true, on):
                    yield now_broken
                true.symmetric_difference_update((literal, -literal))

        path = [steps([clause for clause in self._with_switch[start] if true.isdisjoint(self._literals[clause])])]
        while path:
            if broken := next(path[-1], None):
                checkpoint()
                found.add(self._switches[broken[0]])
                self._visited.update(broken)
                path.append(steps(broken))
            else:
                path.pop()
        return found - {0}

    def _broken(self, clauses: Iterable[int], true: set[int], on: set[int]) -> list[int]:
        """Those that are broken, if they have one switch and are new to the walk."""
        broken: list[int] = []
        for clause in clauses:
            if self._switches[clause] in on and true.isdisjoint(self._literals[clause]):
                if clause in self._visited or (broken and self._switches[clause] != self._switches[broken[0]]):
                    return []
                broken.append(clause)
        return broken
