"""A view of a model's own mapping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

Value = TypeVar("Value")


class ReadOnly(Mapping[str, Value]):
    """Unlike a MappingProxyType, it can be pickled."""

    def __init__(self, mapping: Mapping[str, Value]) -> None:
        self._mapping = mapping

    def __getitem__(self, name: str) -> Value:
        return self._mapping[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._mapping)

    def __len__(self) -> int:
        return len(self._mapping)

    def __repr__(self) -> str:
        return repr(self._mapping)
