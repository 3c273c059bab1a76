"""The one place that decides between an exact answer and an estimate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from worldsum.errors import TooLarge
from worldsum.runtime.budget import Budget
from worldsum.runtime.kernel import clock

Answer = TypeVar("Answer")

_SHARE_TO_WORK = 0.96  # the rest is for putting the answer together


def decide(budget: Budget, exact: Callable[[], Answer], estimate: Callable[[Budget], Answer]) -> Answer:
    """The exact engine goes first. If it refuses, `estimate` gets what is left of the time.

    That splits the graph into components, and still answers the narrow ones exactly.
    """
    started = clock()
    if budget.tries_exact:
        try:
            return exact()
        except TooLarge:
            if budget.method == "exact":
                raise
    return estimate(budget._replace(deadline=started + _SHARE_TO_WORK * budget.seconds))
