"""Long work reports how far it is to whoever listens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(activity: str, done: float = 0, total: float | None = None) -> None:
    if listener := _listener.get():
        listener(activity, done, total)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """Send this thread's reports to `listener`, or to nobody."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
