"""A small cache that threads may share."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Cache(dict[Key, Value]):
    """A dictionary that forgets its oldest entries. Reading costs what a dictionary costs."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity

    def keep(self, key: Key, value: Value) -> Value:
        if len(self) >= self._capacity:
            with suppress(KeyError, RuntimeError, StopIteration):  # another thread got there first
                del self[next(iter(self))]
        self[key] = value
        return value
