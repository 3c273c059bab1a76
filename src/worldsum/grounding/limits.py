"""What grounding may use. A model is ground when it is first needed, within the options of the call that needs it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from worldsum.errors import TooLarge
from worldsum.runtime.budget import Budget, budget_from, format_seconds
from worldsum.runtime.kernel import clock
from worldsum.runtime.tasks import OutOfTime, checkpoint, until

LEAST_SECONDS = 1.0  # importing DuckDB can take a good part of this

_options: ContextVar[Mapping[str, object] | None] = ContextVar("options", default=None)


@contextmanager
def limited_by(options: Mapping[str, object]) -> Iterator[None]:
    """The outermost call decides, since those that it makes may have only shares of its time."""
    outer = _options.get()
    token = _options.set(options if outer is None else outer)
    try:
        yield
    finally:
        _options.reset(token)


@contextmanager
def grounding_budget(subject: str = "the rules were") -> Iterator[Budget]:
    """Only `seconds` that the caller gave set a deadline: the default ones are for the answer."""
    options = _options.get() or {}
    budget = budget_from({name: options.get(name) for name in ("memory", "seconds")})
    seconds = math.inf if options.get("seconds") is None else max(budget.seconds, LEAST_SECONDS)
    try:
        with until(clock() + seconds):
            yield budget
    except OutOfTime:
        checkpoint()  # the deadline may have been another's
        raise TooLarge(
            f"{subject} not ground in {format_seconds(seconds)}; raise `seconds`, close a predicate or use fewer "
            "constants"
        ) from None
